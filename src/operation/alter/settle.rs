//! Compacts a table before a change that would make its unmerged files read differently.

use itertools::Itertools;

use crate::error::Result;
use crate::format::TypeKind;
use crate::maintenance::Eagerness;
use crate::metadata::TableSchema;
use crate::metadata::options::{MergeEngine, Names};
use crate::operation::{CompactRequest, compact};
use crate::table::Table;

/// The table just after a full compaction that no other commit overtook.
pub async fn compact_fully(table: &Table) -> Result<Option<Table>> {
    if table.snapshot().is_none() {
        return Ok(Some(table.clone()));
    }
    let done = compact(table, &CompactRequest::new(Eagerness::Full)).await?;
    let commits = i64::from(done.files_removed > 0);
    Ok((done.table.snapshot_id() == table.snapshot_id() + commits).then_some(done.table))
}

/// Whether only a fully compacted table is sure to give the same rows in `new` as in `old`.
pub fn is_needed(old: &TableSchema, new: &TableSchema) -> Result<bool> {
    if old.has_primary_key() {
        return Ok(merge_rules(old, old, new)? != merge_rules(new, old, new)?);
    }
    // With the option off, other engines no longer look for vectors.
    Ok(old.options.deletion_vectors()? && !new.options.deletion_vectors()?)
}

/// All that decides which row the versions of a key come to.
#[derive(PartialEq)]
struct MergeRules {
    switches: [bool; 4],
    options: [Option<String>; 2],
    /// The types in which versions are compared or combined, if that is done at all.
    types: Vec<TypeKind>,
    sequence_fields: Vec<i32>,
    /// The ids of the ordering columns, with each column that they order.
    groups: Vec<(Vec<i32>, i32)>,
    field_options: Vec<Option<String>>,
}

/// The rules of `schema`, for the columns that both `old` and `new` have.
fn merge_rules(schema: &TableSchema, old: &TableSchema, new: &TableSchema) -> Result<MergeRules> {
    let options = &schema.options;
    let is_kept = |id: i32| old.field_by_id(id).and(new.field_by_id(id)).is_some();
    let ids = |names: Names| -> Result<Vec<i32>> {
        Ok(schema.fields_named(&names.0)?.iter().map(|field| field.id).collect())
    };
    let mut groups = Vec::new();
    for (order, columns) in options.sequence_groups() {
        let order = ids(order)?;
        groups.extend(ids(columns)?.into_iter().map(|id| (order.clone(), id)));
    }
    let kept = schema.fields.iter().filter(|f| is_kept(f.id)).sorted_by_key(|field| field.id);
    let sequence_fields = ids(options.sequence_field()?)?;
    let folds =
        !matches!(options.merge_engine()?, MergeEngine::Deduplicate | MergeEngine::FirstRow);
    let merged = kept.clone().filter(|field| folds || sequence_fields.contains(&field.id));
    let types = merged.map(|field| field.kind().clone()).collect();
    let field_options = kept.cartesian_product([
        "aggregate-function",
        "distinct",
        "ignore-retract",
        "list-agg-delimiter",
    ]);
    Ok(MergeRules {
        switches: [
            options.deletion_vectors()?,
            options.needs_lookup()?,
            schema.hides_level_0()?,
            options.ignore_delete()?,
        ],
        options: ["fields.default-aggregate-function", "sequence.field.sort-order"]
            .map(|key| options.get(key).map(Into::into)),
        types,
        sequence_fields,
        groups: groups.into_iter().filter(|(_, id)| is_kept(*id)).sorted().collect(),
        field_options: field_options
            .map(|(field, name)| options.of_field(&field.name, name))
            .try_collect()?,
    })
}
