//! Creates and drops a BTree index, and first gives the table the layout that one needs.

use headwater_base::{Error, Result};
use headwater_spec::options::{ChangelogProducer, MergeEngine, keys};
use headwater_spec::{BucketMode, DataField, Options, SchemaChange, TableSchema, check_mutable};

use super::alter_table;
use super::create::check_schema;
use crate::commit::last_foreign_snapshot;
use crate::maintenance::{buckets_for, reindex};
use crate::scan::ScanFilter;
use crate::table::Table;
use crate::warehouse::Warehouse;

impl Warehouse {
    pub async fn create_index(&self, table: &Table, field: &DataField) -> Result<()> {
        let options = missing_options(table).await?;
        let changes = changes_for(&options, field);
        changed_schema(table, &changes)?;
        if changes.len() > 1 {
            check_is_ours_alone(table).await?;
        }
        if options.get(keys::bucket).is_some() {
            self.maintenance.wait_for_rounds(Some(table)).await;
            self.maintenance.rescale_to(table, &options, &ScanFilter::default()).await?;
        }
        // The writers of a realtime table wait for the new schema, but not for the payloads.
        let altered = alter_table(&self.maintenance.flushed(table).await?, &changes).await?;
        let built = reindex(&altered, std::slice::from_ref(field)).await.map(drop);
        built.map_err(|e| e.context("the index is defined, but waits for CALL rebuild_index"))
    }

    pub async fn drop_index(&self, table: &Table, column: &str) -> Result<()> {
        let changes = [SchemaChange::DropIndex(column.to_owned())];
        let altered = alter_table(&self.maintenance.flushed(table).await?, &changes).await?;
        reindex(&altered, &[]).await.map(drop)
    }
}

/// The schema that a table with no rows would have had with an index.
pub async fn schema_with_index(table: &Table, field: &DataField) -> Result<TableSchema> {
    changed_schema(table, &changes_for(&missing_options(table).await?, field))
}

fn changes_for(options: &Options, field: &DataField) -> Vec<SchemaChange> {
    let set = |(key, value): (&str, &str)| SchemaChange::SetOption {
        key: key.to_owned(),
        value: value.to_owned(),
    };
    options.iter().map(set).chain([SchemaChange::AddIndex(field.name.clone())]).collect()
}

/// Checks it too, since nothing is to be converted for the sake of an index that cannot be.
fn changed_schema(table: &Table, changes: &[SchemaChange]) -> Result<TableSchema> {
    let checked = || {
        let mut schema = TableSchema::clone(table.schemas().latest());
        changes.iter().try_for_each(|change| change.apply(&mut schema))?;
        if table.snapshot().is_some() {
            let old = table.options().clone().with(keys::bucket, schema.options.bucket()?);
            check_mutable(&old, &schema.options)?;
        }
        check_schema(table.storage(), table.root(), &schema).map(|()| schema)
    };
    checked().map_err(|error| table.context(error))
}

/// The options that a key table lacks for an index.
async fn missing_options(table: &Table) -> Result<Options> {
    let (present, mut options) = (table.options(), Options::default());
    if !table.schema().has_primary_key() {
        return Ok(options);
    }
    if present.merge_engine()? == MergeEngine::FirstRow {
        return Err(table.context(Error::unsupported(
            "an index needs deletion vectors, which Paimon does not allow under 'merge-engine' = \
             'first-row': copy the rows to a table without that option",
        )));
    }
    if table.schema().bucket_mode()? == BucketMode::Dynamic {
        options.add_default_buckets(present);
        let limit = options.max_bucket_size()?.or(present.max_bucket_size()?);
        options.set(keys::bucket, buckets_for(&*table.files().await?, limit).to_string());
    }
    if !present.deletion_vectors()? {
        options.set(keys::deletion_vectors, "true");
        options.add_lookup_defaults(present);
    }
    if present.deletion_vectors_merge_on_read()? {
        options.set(keys::deletion_vectors_merge_on_read, "false");
    }
    // It stores the same changes sooner, and Java allows it beside vectors.
    if present.changelog_producer()? == ChangelogProducer::FullCompaction {
        options.set(keys::changelog_producer, "lookup");
    }
    Ok(options)
}

/// A running job goes on under the options that it began with, and its rows would be lost from sight.
async fn check_is_ours_alone(table: &Table) -> Result<()> {
    let (now, name) = (table.storage().now_millis(), table.name());
    let since = now.saturating_sub(table.options().other_engines_quiet_period()?.0);
    let Some(snapshot) = last_foreign_snapshot(table, since).await?.filter(|_| since < now) else {
        return Ok(());
    };
    Err(table.context(Error::invalid(format!(
        "an index needs fixed buckets and deletion vectors, and another engine committed snapshot \
         {} only {} s ago, so nothing was changed: a job that is still running would go on writing \
         the old layout. Once it has stopped, run: ALTER TABLE {name} SET TBLPROPERTIES \
         ('commit.other-engines.quiet-period' = '0 s')",
        snapshot.id,
        now.saturating_sub(snapshot.time_millis).max(0) / 1000,
    ))))
}
