//! Compacts a table before a change that would make its unmerged files read differently.

use headwater_base::Result;
use headwater_spec::options::keys;
use headwater_spec::{DataField, Options, TableSchema, changed_merge_option, merged_types};

use crate::maintenance::{CompactRequest, Eagerness, compact};
use crate::read::merger_of_totals;
use crate::table::Table;

/// The table just after a full compaction that no other commit overtook.
pub async fn compact_fully(table: &Table, next: &TableSchema) -> Result<Option<Table>> {
    if table.snapshot().is_none() {
        return Ok(Some(table.clone()));
    }
    let levels = Options::default().with(keys::num_levels, next.options.top_level()? + 1);
    let request = CompactRequest::new(Eagerness::Full);
    let done = compact(&table.clone().with_options(&levels), &request).await?;
    let commits = i64::from(done.files_removed() > 0);
    Ok((done.table.snapshot_id() == table.snapshot_id() + commits)
        .then(|| table.at(done.table.snapshot().cloned())))
}

/// Whether only a fully compacted table is sure to give the same rows in `new` as in `old`.
pub fn is_needed(old: &TableSchema, new: &TableSchema) -> Result<bool> {
    if old.has_primary_key() {
        // Only a wider type lets a total that has outgrown its column be compacted.
        let totals = merger_of_totals(old).ok().flatten().map(|merger| merger.totals());
        let totals = totals.unwrap_or_default();
        let merges_alike = |old: &DataField, new: &DataField| {
            old.kind() == new.kind()
                || totals.iter().any(|total| total.field.id == old.id && total.fits_in(new))
        };
        return Ok(level_rules(old)? != level_rules(new)?
            || changed_merge_option(old, new)?.is_some()
            || merged_types(old, new)?.any(|(old, new)| !merges_alike(old, new)));
    }
    // With the option off, other engines no longer look for vectors.
    Ok(old.options.deletion_vectors()? && !new.options.deletion_vectors()?)
}

/// What decides how the levels of a bucket are read.
fn level_rules(schema: &TableSchema) -> Result<[bool; 3]> {
    let options = &schema.options;
    Ok([options.deletion_vectors()?, options.needs_lookup()?, schema.hides_level_0()?])
}
