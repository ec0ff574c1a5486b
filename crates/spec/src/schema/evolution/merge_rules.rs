//! Whether the same unmerged files come to the same rows in two schemas.

use headwater_base::Result;
use itertools::Itertools;

use crate::options::{MergeEngine, Names};
use crate::{DataField, TableSchema};

const FIELD_OPTIONS: [&str; 4] =
    ["aggregate-function", "distinct", "ignore-retract", "list-agg-delimiter"];

/// A setting by which the versions of a key merge otherwise in `new` than in `old`, if there is one.
pub fn changed_merge_option(old: &TableSchema, new: &TableSchema) -> Result<Option<String>> {
    let mut rules = merge_rules(old, old, new)?.into_iter().zip(merge_rules(new, old, new)?);
    Ok(rules.find(|(old, new)| old.1 != new.1).map(|(_, (name, _))| name))
}

/// The columns whose types matter, as their values order or combine versions: before, and after.
pub fn merged_types<'a>(
    old: &'a TableSchema,
    new: &'a TableSchema,
) -> Result<impl Iterator<Item = (&'a DataField, &'a DataField)>> {
    let (folds, sequence) = (folds(new)?, new.options.sequence_field()?.0);
    let merged = new.fields.iter().filter(move |field| folds || sequence.contains(&field.name));
    Ok(merged.filter_map(|field| Some((old.field_by_id(field.id)?, field))))
}

fn folds(schema: &TableSchema) -> Result<bool> {
    Ok(!matches!(schema.options.merge_engine()?, MergeEngine::Deduplicate | MergeEngine::FirstRow))
}

/// The name and the effect of each setting of `schema`, for the columns that both `old` and `new`
/// have. Columns go by their ids, since a rename changes nothing.
fn merge_rules(
    schema: &TableSchema,
    old: &TableSchema,
    new: &TableSchema,
) -> Result<Vec<(String, String)>> {
    let options = &schema.options;
    let is_kept = |id: i32| old.field_by_id(id).and(new.field_by_id(id)).is_some();
    let ids = |names: Names| -> Result<Vec<i32>> {
        Ok(schema.fields_named(&names.0)?.iter().map(|field| field.id).collect())
    };
    let mut groups = Vec::new();
    for (order, columns) in options.sequence_groups() {
        let order = ids(order)?;
        let columns = ids(columns)?.into_iter().filter(|id| is_kept(*id));
        groups.extend(columns.map(|id| format!("{id} by {order:?}")));
    }
    let has_whole_rows = folds(schema)? && options.lookup_stores_whole_rows()?;
    let mut rules = vec![
        ("changelog-producer".into(), has_whole_rows.to_string()),
        ("ignore-delete".into(), options.ignore_delete()?.to_string()),
        ("sequence.field".into(), ids(options.sequence_field()?)?.iter().join(",")),
        ("fields.….sequence-group".into(), groups.iter().sorted().join(",")),
    ];
    for key in ["fields.default-aggregate-function", "sequence.field.sort-order"] {
        rules.push((key.into(), options.get(key).unwrap_or_default().into()));
    }
    let kept = schema.fields.iter().filter(|f| is_kept(f.id)).sorted_by_key(|field| field.id);
    for (field, name) in kept.cartesian_product(FIELD_OPTIONS) {
        let value: Option<String> = options.of_field(&field.name, name)?;
        rules.push((format!("fields.{}.{name}", field.name), format!("{value:?}")));
    }
    Ok(rules)
}
