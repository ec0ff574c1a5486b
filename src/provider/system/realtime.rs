//! The system tables that also see what is not in a snapshot yet.

use std::sync::Arc;

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::metadata::offsets::split_offset_name;
use headwater_core::realtime::{RealtimeFolder, Unflushed, stored_offsets};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::definition::{Rows, SystemTable};
use crate::provider::{Report, row};

/// What a table's store holds. It has a row only where the store is.
pub static REALTIME: SystemTable = SystemTable {
    name: "realtime",
    columns: &[
        ("unflushed_rows", BigInt),
        ("unflushed_bytes", BigInt),
        ("memory_bytes", BigInt),
        ("committed_offset", BigInt),
        ("next_offset", BigInt),
        ("oldest_row_time", Report::TIME),
        ("folder", TypeKind::STRING),
    ],
    rows: |table, folder| realtime(table, folder).boxed(),
};

async fn realtime(table: Table, realtime: Arc<RealtimeFolder>) -> Result<Rows> {
    let row = |unflushed: Unflushed| {
        let summary = unflushed.summary();
        row![
            unflushed.count(),
            summary.map_or(0, |summary| summary.bytes),
            unflushed.store.rows.memory_usage(),
            unflushed.first_offset,
            unflushed.next_offset(),
            summary.and_then(|summary| summary.oldest_millis),
            unflushed.store.folder().display().to_string(),
        ]
    };
    Ok(realtime.unflushed(&table).await?.1.map(row).into_iter().collect())
}

/// How far each source of a table's writers has been applied.
pub static OFFSETS: SystemTable = SystemTable {
    name: "offsets",
    columns: &[
        ("source", TypeKind::STRING),
        ("source_key", TypeKind::STRING),
        ("last_offset", BigInt),
        ("snapshot_offset", BigInt),
    ],
    rows: |table, realtime| offsets(table, realtime).boxed(),
};

async fn offsets(table: Table, realtime: Arc<RealtimeFolder>) -> Result<Rows> {
    let (table, unflushed) = realtime.unflushed(&table).await?;
    let in_snapshot = stored_offsets(&table, None).await?;
    let rows = stored_offsets(&table, unflushed.as_ref()).await?.into_iter().map(|(name, last)| {
        let (source, key) = split_offset_name(&name);
        row![source, key, last, in_snapshot.get(&name).copied()]
    });
    Ok(rows.collect())
}
