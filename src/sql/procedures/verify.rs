//! `CALL verify`: fails unless every live file is present and consistent.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::maintenance::verify;
use headwater_spec::TypeKind::BigInt;

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure =
    Procedure { name: "verify", parameters: &[], run: |arguments| run(arguments).boxed() };

async fn run(arguments: Arguments) -> Result<Report> {
    let table = arguments.table().await?;
    let checked = verify(&table).await?;
    arguments.session.warehouse().realtime.verify(&table).await?;
    let columns = [
        ("snapshot_id", BigInt),
        ("data_files", BigInt),
        ("index_files", BigInt),
        ("record_count", BigInt),
    ];
    let row = row![checked.snapshot_id, checked.data_files, checked.index_files, checked.records];
    Ok(Report::new(&columns, vec![row]))
}
