//! `t$manifests`: a row for each manifest of the snapshot.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::SystemTable;
use super::definition::Rows;
use super::files::values;
use crate::provider::row;

pub static TABLE: SystemTable = SystemTable {
    name: "manifests",
    columns: &[
        ("file_name", TypeKind::STRING),
        ("file_size", BigInt),
        ("num_added_files", BigInt),
        ("num_deleted_files", BigInt),
        ("schema_id", BigInt),
        ("min_partition_stats", TypeKind::STRING),
        ("max_partition_stats", TypeKind::STRING),
        ("min_row_id", BigInt),
        ("max_row_id", BigInt),
    ],
    rows: |table, _| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
    let Some(snapshot) = table.snapshot() else { return Ok(Rows::new()) };
    let fields = table.schema().partition_fields()?;
    let bound = |row| values(row, &fields).map(|values| format!("{{{values}}}"));
    let manifests = table.manifests().manifests(snapshot).await?;
    let rows = manifests.iter().map(|manifest| {
        Ok(row![
            &manifest.file_name,
            manifest.file_size,
            manifest.num_added_files,
            manifest.num_deleted_files,
            manifest.schema_id,
            bound(&manifest.partition_stats.min)?,
            bound(&manifest.partition_stats.max)?,
            manifest.min_row_id,
            manifest.max_row_id,
        ])
    });
    rows.collect()
}
