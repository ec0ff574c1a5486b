//! `CALL delete_tag`: deletes a tag, and the files that only it kept.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::maintenance::delete_tag;
use headwater_spec::TypeKind::{self, BigInt};

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure =
    Procedure { name: "delete_tag", parameters: &["tag"], run: |arguments| run(arguments).boxed() };

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, tag) = (arguments.table().await?, arguments.required::<String>("tag")?);
    let files = delete_tag(&table, &tag).await?;
    let columns = [("tag_name", TypeKind::STRING), ("files_deleted", BigInt)];
    Ok(Report::new(&columns, vec![row![tag, files]]))
}
