//! `CALL flush`: puts a realtime table's unflushed rows in a snapshot.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::maintenance::Flushed;
use headwater_spec::TypeKind::BigInt;

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "flush",
    parameters: &["take_over"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let table = arguments.table().await?;
    table.check_writable()?;
    let Flushed { table, rows } = match arguments.optional("take_over")? {
        Some(true) => arguments.maintenance().take_over(&table).await?,
        _ => arguments.maintenance().flush(&table).await?,
    };
    let snapshot = (rows > 0).then(|| table.snapshot_id());
    let columns = [("snapshot_id", BigInt), ("rows_flushed", BigInt)];
    Ok(Report::new(&columns, vec![row![snapshot, rows]]))
}
