//! Gives a table its next schema and all its rows in one step, as `CREATE OR REPLACE TABLE` does.
//!
//! The schema waits in a [pending note](Pending::Redefine), and counts from the moment that a
//! snapshot names it. So no query finds the old rows in the new columns, or the reverse.

use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::options::keys;
use headwater_spec::{Options, TableSchema};
use itertools::Itertools;

use super::create::checked;
use crate::catalog::Pending;
use crate::table::Table;
use crate::warehouse::Warehouse;

/// Options that say where a partition's files are. Expiry finds the old ones by the latest schema.
const PLACING: [&str; 5] = [
    "data-file.path-directory",
    "index-file-in-data-file-dir",
    "manifest.format",
    "partition.default-name",
    "partition.legacy-name",
];

impl Warehouse {
    /// Replaces a table's definition and rows, and keeps its history. `fill` is given the table as it
    /// is and as it is to be, and overwrites the whole of the second.
    pub async fn replace_table<'a>(
        &'a self,
        table: &Table,
        schema: TableSchema,
        fill: impl FnOnce(Table, Table) -> BoxFuture<'a, Result<()>> + Send + 'a,
    ) -> Result<()> {
        table.check_is_not_read_only()?;
        let schema = checked(self, table.name(), schema)?;
        let flushed = self.maintenance.flushed(table).await?;
        let replace = |old: Table| async move {
            check_same_places(old.schema(), &schema).map_err(|error| old.context(error))?;
            let next = schema.succeeding(old.schemas().latest());
            let whole = Options::default().with(keys::dynamic_partition_overwrite, false);
            redefine(&old.clone(), next, |new| fill(old, new.with_options(&whole))).await
        };
        flushed.exclusively(replace).await
    }
}

/// `table` holds the exclusive lock, and has nothing unflushed. `fill` commits a write, and
/// [publishes](Table::publish) the schema.
pub(super) async fn redefine<'a>(
    table: &Table,
    next: TableSchema,
    fill: impl FnOnce(Table) -> BoxFuture<'a, Result<()>>,
) -> Result<()> {
    let old = table.schemas().latest();
    let in_files = Options::default().with(keys::realtime_enabled, false);
    if next
        == (TableSchema { id: next.id, time_millis: next.time_millis, ..TableSchema::clone(old) })
    {
        return fill(table.clone().with_options(&in_files)).await;
    }
    let next = TableSchema { time_millis: table.storage().now_millis(), ..next };
    let (branch, schema) = (table.name().branch.clone(), Arc::new(next.clone()));
    let note = Pending::Redefine { branch, schema };
    let new = table.in_unpublished(next).await?.with_options(&in_files);
    note.write(table.root()).await?;
    let filled = fill(new).await;
    if let Err(error) = note.finish(table.storage(), table.root()).await {
        tracing::warn!(
            "table {}: the next statement to change it tidies up: {error}",
            table.name()
        );
    }
    filled
}

fn check_same_places(old: &TableSchema, new: &TableSchema) -> Result<()> {
    let partitioning = |schema: &TableSchema| {
        let fields = schema.partition_fields()?;
        Result::<_>::Ok(fields.iter().map(|f| format!("{} {}", f.name, f.kind())).join(", "))
    };
    let (was, differs) =
        (partitioning(old)?, |key: &&str| old.options.get(key) != new.options.get(key));
    let what = match PLACING.into_iter().find(differs) {
        _ if was == partitioning(new)? && !PLACING.iter().any(differs) => return Ok(()),
        Some(key) => format!("its option '{key}'"),
        None if was.is_empty() => "that it has no partitions".to_owned(),
        None => format!("its partition columns ({was}), which PARTITIONED BY must name"),
    };
    Err(Error::unsupported(format!(
        "CREATE OR REPLACE cannot change {what}, since its history lies in the same folders: keep \
         that, or DROP TABLE first"
    )))
}
