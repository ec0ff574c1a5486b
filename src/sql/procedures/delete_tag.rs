//! `CALL delete_tag`: deletes a tag, and the files that only it kept.

use futures::FutureExt;

use super::{Arguments, Procedure};
use crate::error::Result;
use crate::format::TypeKind::{self, BigInt};
use crate::maintenance::delete_tag;
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure =
    Procedure { name: "delete_tag", parameters: &["tag"], run: |arguments| run(arguments).boxed() };

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, tag) = (arguments.table().await?, arguments.required::<String>("tag")?);
    let files = delete_tag(&table, &tag).await?;
    let columns = [("tag_name", TypeKind::STRING), ("files_deleted", BigInt)];
    Ok(Report::new(&columns, vec![row![tag, files]]))
}
