//! `ALTER TABLE`: writes a table's next schema, once its stored rows are fit for it.
//!
//! Creating `schema-<n+1>` if it is absent is the commit. Whatever comes before it is a compaction,
//! which changes no row, so a statement that fails or is killed has changed nothing. The table's
//! lock keeps a write from landing between the last look at the rows and the new schema.

mod backfill;
mod full_compaction;
mod retype;

use headwater_base::{Error, Result};
use headwater_spec::{
    SchemaChange, TableSchema, check_indexed_columns_stay, check_java_accepts, check_mutable,
};
use itertools::Itertools;

use super::create::{check_expressions, check_schema, missing_fallback};
use crate::commit::redo;
use crate::maintenance::{FlushedTable, TagCopies};
use crate::read::Retyped;
use crate::table::Table;
use crate::write::Constraints;

/// Applies all the changes or none, on top of the latest schema. Returns the table as it then is.
pub async fn alter_table(table: &FlushedTable, changes: &[SchemaChange]) -> Result<Table> {
    // The long work is first tried beside other writers. If none commits meanwhile, it counts.
    let latest = table.latest().await?;
    let schema = changed(&latest, changes).map_err(|error| table.context(error))?;
    if schema == **latest.schemas().latest() {
        return Ok(latest);
    }
    table.check_is_not_read_only()?;
    table.check_may_set(latest.options(), &schema.options)?;
    if let Some(branch) = schema.options.fallback_branch()?
        && !branch.trim().is_empty()
        && latest.options().fallback_branch()?.as_ref() != Some(&branch)
        && latest.find_branch(&branch).await?.is_none()
    {
        return Err(table.context(missing_fallback(&branch)));
    }
    let gets_vectors =
        schema.options.deletion_vectors()? && !latest.options().deletion_vectors()?;
    let tags = match gets_vectors {
        true => Some(TagCopies::prepare(&latest.in_schema(schema.clone().into())).await?),
        false => None,
    };
    let prepared = &prepare_files(&latest, &schema).await?;
    let attempt = |table: Table, _| async move {
        let schema = changed(&table, changes).map_err(|error| table.context(error))?;
        if schema == **table.schemas().latest() {
            return table.latest().await.map(Some);
        }
        let is_prepared = prepared.as_ref().is_some_and(|prepared| {
            prepared.is_at(&table) && prepared.schemas().latest() == table.schemas().latest()
        });
        let (id, time_millis) = (schema.id + 1, table.storage().now_millis());
        if !is_prepared && prepare_files(&table, &schema).await?.is_none() {
            return Ok(None);
        }
        let next = TableSchema { id, time_millis, ..schema };
        if backfill::is_needed(table.schema(), &next) && table.files().await?.num_files() > 0 {
            table.check_writable()?;
            backfill::commit(&table.latest().await?, next).await?;
            return table.latest().await.map(Some);
        }
        let committed = table.catalog().commit_schema(table.name(), table.schema_store(), &next);
        match committed.await.map_err(Error::in_doubt)? {
            true => table.latest().await.map(Some),
            false => Ok(None),
        }
    };
    // Only another engine can get in the way now.
    let locked = |table: Table| async move {
        let altered = redo(table, attempt).await?;
        if let Some(tags) = tags {
            tags.publish(&altered).await?;
        }
        Ok(altered)
    };
    table.exclusively(locked).await
}

/// The table with files that are fit for `schema`. `None` if a write came that was not checked.
async fn prepare_files(table: &Table, schema: &TableSchema) -> Result<Option<Table>> {
    let retyped = retype::changed_columns(table.schema(), schema).map_err(|e| table.context(e))?;
    let compacts = full_compaction::is_needed(table.schema(), schema)?;
    let is_new = |check| !table.schema().checks().contains(&check);
    // Rows that are written anew are checked on the way.
    let checks_rows = schema.checks().any(is_new) && !backfill::is_needed(table.schema(), schema);
    let prepared = async {
        let compacted = match compacts {
            true => full_compaction::compact_fully(table, schema).await?,
            false => Some(table.clone()),
        };
        let Some(table) = compacted else { return Ok(None) };
        let Some(table) = retype::prepare(table, &retyped).await? else { return Ok(None) };
        if checks_rows {
            Constraints::check_table(&table.in_schema(schema.clone().into())).await?;
        }
        Ok(Some(table))
    };
    let Some(table) = table.unless_expired(prepared.await).await?.flatten() else {
        return Ok(None);
    };
    let suits_any_write = !compacts && !checks_rows && !retyped.iter().any(Retyped::may_narrow);
    Ok((suits_any_write || table.latest().await?.is_at(&table)).then_some(table))
}

/// The latest schema with the changes made, under the same id.
fn changed(table: &Table, changes: &[SchemaChange]) -> Result<TableSchema> {
    let mut schema = TableSchema::clone(table.schemas().latest());
    let set = changes.iter().filter_map(|change| match change {
        SchemaChange::SetOption { key, .. } => Some(key.as_str()),
        _ => None,
    });
    schema.options.drop_defaults_for(&set.collect::<Vec<_>>());
    for change in changes {
        let before = schema.options.clone();
        change.apply(&mut schema)?;
        // An option that follows a renamed column means what it did.
        if table.snapshot().is_some() && !matches!(change, SchemaChange::RenameColumn(..)) {
            check_mutable(&before, &schema.options)?;
        }
    }
    let old = table.schemas().latest();
    schema.options.respell();
    check_indexed_columns_stay(old, &schema)?;
    check_schema(table.storage(), table.root(), &schema)?;
    check_expressions(&table.in_schema(schema.clone().into()))?;
    let mut added = schema.fields.iter().filter(|field| old.field_by_id(field.id).is_none());
    if let Some(field) = added.find(|f| !f.data_type.nullable && !schema.has_default(f)) {
        return Err(Error::invalid(format!(
            "the new column '{}' cannot be NOT NULL, since older rows have no value for it: give \
             it a DEFAULT",
            field.name
        )));
    }
    // A table that Java refuses already may take several statements to mend.
    check_java_accepts(&schema)
        .or_else(|error| check_java_accepts(old).map_or(Ok(()), |()| Err(error)))?;
    if old.options.only_widens_types()?
        && let Some(Retyped { old, .. }) =
            Retyped::all(old, &schema)?.iter().find(|r| !r.holds_every_value())
    {
        return Err(Error::invalid(format!(
            "under 'disable-explicit-type-casting', column '{}' can only change to a wider type",
            old.name
        )));
    }
    Ok(schema)
}
