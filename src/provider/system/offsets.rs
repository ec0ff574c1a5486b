//! `t$offsets`: how far each source of a table's writers has been applied.

use std::sync::Arc;

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::metadata::offsets::split_offset_name;
use headwater_core::realtime::{RealtimeFolder, stored_offsets};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::SystemTable;
use super::definition::Rows;
use crate::provider::row;

pub static TABLE: SystemTable = SystemTable {
    name: "offsets",
    columns: &[
        ("source", TypeKind::STRING),
        ("source_key", TypeKind::STRING),
        ("last_offset", BigInt),
        ("snapshot_offset", BigInt),
    ],
    rows: |table, realtime| rows(table, realtime).boxed(),
};

async fn rows(table: Table, realtime: Arc<RealtimeFolder>) -> Result<Rows> {
    let (table, unflushed) = realtime.unflushed(&table).await?;
    let in_snapshot = stored_offsets(&table, None).await?;
    let rows = stored_offsets(&table, unflushed.as_ref()).await?.into_iter().map(|(name, last)| {
        let (source, key) = split_offset_name(&name);
        row![source, key, last, in_snapshot.get(&name).copied()]
    });
    Ok(rows.collect())
}
