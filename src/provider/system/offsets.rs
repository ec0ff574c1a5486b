//! `t$offsets`: how far each source of a table's writers has been applied.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::metadata::offsets::split_offset_name;
use headwater_core::realtime::{Unflushed, stored_offsets};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::{Rows, SystemTable};
use crate::provider::row;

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
