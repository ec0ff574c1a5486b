//! The system tables that also see what is not in a snapshot yet.

use std::sync::Arc;

use headwater_base::Result;
use headwater_core::metadata::offsets::split_offset_name;
use headwater_core::realtime::{RealtimeFolder, stored_offsets};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::definition::{SystemTable, system_table};
use crate::provider::Report;

/// What a table's store holds. It has a row only where the store is.
pub static REALTIME: SystemTable = system_table! {
    name: "realtime",
    rows: |table, realtime| realtime.unflushed(&table).await?.1.into_iter(),
    columns: |unflushed| {
        let summary = unflushed.summary();
        "unflushed_rows": BigInt = unflushed.count(),
        "unflushed_bytes": BigInt = summary.map_or(0, |summary| summary.bytes),
        "memory_bytes": BigInt = unflushed.store.rows.memory_usage(),
        "committed_offset": BigInt = unflushed.first_offset,
        "next_offset": BigInt = unflushed.next_offset(),
        "oldest_row_time": Report::TIME = summary.and_then(|summary| summary.oldest_millis),
        "folder": TypeKind::STRING = unflushed.store.folder().display().to_string(),
    }
};

/// How far each source of a table's writers has been applied.
pub static OFFSETS: SystemTable = system_table! {
    name: "offsets",
    rows: |table, realtime| offsets(&table, &realtime).await?,
    columns: |(in_snapshot, name, last)| {
        "source": TypeKind::STRING = split_offset_name(&name).0,
        "source_key": TypeKind::STRING = split_offset_name(&name).1,
        "last_offset": BigInt = last,
        "snapshot_offset": BigInt = in_snapshot,
    }
};

/// Each offset in the latest snapshot, its name, and the last one that was applied.
async fn offsets(
    table: &Table,
    realtime: &Arc<RealtimeFolder>,
) -> Result<Vec<(Option<i64>, String, i64)>> {
    let (table, unflushed) = realtime.unflushed(table).await?;
    let in_snapshot = stored_offsets(&table, None).await?;
    let latest = stored_offsets(&table, unflushed.as_ref()).await?.into_iter();
    Ok(latest.map(|(name, last)| (in_snapshot.get(&name).copied(), name, last)).collect())
}
