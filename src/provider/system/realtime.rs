//! `t$realtime`: what a table's store holds. It has a row only where the store is.

use futures::FutureExt;

use super::{Rows, SystemTable};
use crate::error::Result;
use crate::format::TypeKind::{self, BigInt};
use crate::provider::{Report, row};
use crate::realtime::Unflushed;
use crate::table::Table;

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
    rows: |table| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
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
    Ok(Unflushed::load(&table).await?.1.map(row).into_iter().collect())
}
