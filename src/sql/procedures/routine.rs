//! The procedures that bring a table up to date, and check it.

use headwater_base::{Error, Result};
use headwater_core::maintenance::{self, Flushed};
use itertools::Itertools;

use super::arguments::{Arguments, Rows};
use crate::provider::row;

/// Puts a realtime table's unflushed rows in a snapshot.
pub async fn flush(arguments: Arguments) -> Result<Rows> {
    let table = arguments.table().await?;
    table.check_writable()?;
    let Flushed { table, rows } = match arguments.optional("take_over")? {
        Some(true) => arguments.maintenance().take_over(&table).await?,
        _ => arguments.maintenance().flush(&table).await?,
    };
    let snapshot = (rows > 0).then(|| table.snapshot_id());
    Ok(vec![row![snapshot, rows]])
}

/// The maintenance that a writer would do, for a table or a database.
pub async fn maintain(arguments: Arguments) -> Result<Rows> {
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    // One table's trouble does not keep the others from being maintained.
    for name in arguments.table_names().await? {
        let maintained = async {
            let table = arguments.session.table(&name).await?;
            let done = arguments.maintenance().catch_up(&table).await?;
            Ok::<_, Error>((table.name().to_string(), done))
        };
        match maintained.await {
            Ok((name, done)) => rows.push(row![
                name,
                done.files_compacted,
                done.partitions_expired,
                done.consumers_expired,
                done.expired.snapshots,
                done.expired.files
            ]),
            Err(error) => failures.push(error),
        }
    }
    if let Some(first) = failures.first() {
        return Err(Error::new(first.kind(), failures.iter().join("\n")));
    }
    Ok(rows)
}

/// Fails unless every live file is present and consistent.
pub async fn verify(arguments: Arguments) -> Result<Rows> {
    let table = arguments.table_to_read().await?;
    let checked = maintenance::verify(&table).await?;
    arguments.session.warehouse().realtime.verify(&table).await?;
    let row = row![checked.snapshot_id, checked.data_files, checked.index_files, checked.records];
    Ok(vec![row])
}
