//! `t$offsets`: how far each source of a table's writers has been applied.

use futures::FutureExt;

use super::{Rows, SystemTable};
use crate::error::Result;
use crate::format::TypeKind::{self, BigInt};
use crate::metadata::offsets::split_offset_name;
use crate::provider::row;
use crate::realtime::{Unflushed, stored_offsets};
use crate::table::Table;

pub static TABLE: SystemTable = SystemTable {
    name: "offsets",
    columns: &[
        ("source", TypeKind::STRING),
        ("source_key", TypeKind::STRING),
        ("last_offset", BigInt),
        ("snapshot_offset", BigInt),
    ],
    rows: |table| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
    let (table, unflushed) = Unflushed::load(&table).await?;
    let in_snapshot = stored_offsets(&table, None).await?;
    let rows = stored_offsets(&table, unflushed.as_ref()).await?.into_iter().map(|(name, last)| {
        let (source, key) = split_offset_name(&name);
        row![source, key, last, in_snapshot.get(&name).copied()]
    });
    Ok(rows.collect())
}
