//! `t$realtime`: what a table's store holds. It has a row only where the store is.

use std::sync::Arc;

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::realtime::{RealtimeFolder, Unflushed};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::SystemTable;
use super::definition::Rows;
use crate::provider::{Report, row};

pub static TABLE: SystemTable = SystemTable {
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
    rows: |table, realtime| rows(table, realtime).boxed(),
};

async fn rows(table: Table, realtime: Arc<RealtimeFolder>) -> Result<Rows> {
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
