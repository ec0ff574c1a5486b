//! Makes a table's files fit for a change of type, by rewriting the buckets that are not.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use headwater_base::{Error, Result};
use headwater_spec::{DataField, TableSchema, TypeKind};

use crate::maintenance::{CompactRequest, Eagerness, compact_buckets};
use crate::read::{Retyped, conform_exactly};
use crate::table::Table;

/// The columns that change type, or an error if one cannot, whatever its rows.
pub fn changed_columns(old: &TableSchema, new: &TableSchema) -> Result<Vec<Retyped>> {
    let changed = Retyped::all(old, new)?;
    for Retyped { new, .. } in &changed {
        check_default(new).map_err(|error| error.in_column(&new.name))?;
    }
    Ok(changed)
}

fn check_default(field: &DataField) -> Result<()> {
    let Some(text) = field.default_text() else { return Ok(()) };
    let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let checked = conform_exactly(&text, &TypeKind::STRING, field.kind());
    checked.map(drop).map_err(|error| error.context("change or drop its DEFAULT first"))
}

/// The table, with files from which the new types read every live value unchanged. `None` if
/// another writer got in the way.
pub async fn prepare(mut table: Table, columns: &[Retyped]) -> Result<Option<Table>> {
    for column in columns {
        let buckets = column.unfit_buckets(&table).await?;
        if buckets.is_empty() {
            continue;
        }
        if let Some(misfit) = column.find_misfit(&table, &buckets).await? {
            return Err(table.context(Error::invalid(format!(
                "column '{}' cannot change to {}: {misfit}. Update or delete that row first",
                column.old.name,
                column.new.kind()
            ))));
        }
        let (rewriting, request) =
            (table.clone().rewriting_all_files(), CompactRequest::new(Eagerness::Full));
        let done = compact_buckets(&rewriting, buckets, &request, |_, _| false).await?;
        if !done.conflicted.is_empty() || done.table.snapshot_id() != table.snapshot_id() + 1 {
            return Ok(None);
        }
        table = table.at(done.table.snapshot().cloned());
    }
    Ok(Some(table))
}
