//! What the optimizer is told about a scan. It answers `COUNT(*)` from an exact figure without
//! reading, so a figure is exact only when no merge or filter can change it.

use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use headwater_base::Result;
use headwater_core::scan::{Predicate, Split};
use headwater_spec::options::MergeEngine;
use headwater_spec::{ColumnStats, DataField, Datum, TableSchema, TypeKind};

/// Beyond this many files, decoding their bounds would slow planning more than it helps.
const MAX_FILES_FOR_BOUNDS: usize = 256;
const VARIABLE_WIDTH_BYTES: usize = 32;

pub fn estimate(
    schema: &TableSchema,
    fields: &[DataField],
    predicate: &Predicate,
    splits: &[Split],
) -> Result<Statistics> {
    let exact: Option<i64> = splits.iter().map(Split::exact_rows).sum();
    let files = || splits.iter().flat_map(Split::files);
    let physical: usize = files().map(|file| file.meta.row_count.max(0) as usize).sum();
    let keys = matching_keys(schema, predicate)?;
    let num_rows = match (exact, keys) {
        (Some(rows), _) if predicate.is_true() || splits.is_empty() => {
            Precision::Exact(rows.max(0) as usize)
        }
        (_, Some(keys)) => Precision::Inexact(physical.min(keys.saturating_mul(splits.len()))),
        _ => Precision::Inexact(physical),
    };
    let width = |field: &DataField| {
        field.kind().to_arrow().primitive_width().unwrap_or(VARIABLE_WIDTH_BYTES)
    };
    let row_bytes: usize = fields.iter().map(width).sum();
    // A merge that aggregates gives values that no file has.
    let picks_rows =
        matches!(schema.options.merge_engine()?, MergeEngine::Deduplicate | MergeEngine::FirstRow);
    let wants_bounds = keys.is_none()
        && (picks_rows || splits.iter().all(|split| !split.needs_merge))
        && files().count() <= MAX_FILES_FOR_BOUNDS;
    let column =
        |field| wants_bounds.then(|| bounds(schema, field, splits)).flatten().unwrap_or_default();
    Ok(Statistics {
        num_rows,
        total_byte_size: num_rows.map(|rows| rows.saturating_mul(row_bytes)).to_inexact(),
        column_statistics: fields.iter().map(column).collect(),
    })
}

/// How many keys can match, if the predicate lists the values of every key column.
pub fn matching_keys(schema: &TableSchema, predicate: &Predicate) -> Result<Option<usize>> {
    let count = |field: &DataField| Some(predicate.values_of(field.id).points()?.len());
    let key = schema.key_fields()?;
    let keys = key.iter().try_fold(1, |n: usize, field| n.checked_mul(count(field)?));
    Ok(keys.filter(|_| !key.is_empty()))
}

/// The range of a number or date, if every file has one. DataFusion guesses from it how selective a
/// filter is, and drops the sort of a column that a filter narrows to one value.
fn bounds(schema: &TableSchema, field: &DataField, splits: &[Split]) -> Option<ColumnStatistics> {
    let kind = field.kind();
    if !kind.is_integer() && !matches!(kind, TypeKind::Date | TypeKind::Decimal { .. }) {
        return None;
    }
    let mut ends = Vec::new();
    for file in splits.iter().flat_map(Split::files) {
        let stats =
            (file.meta.schema_id == schema.id).then(|| file.meta.column_stats(schema, field))?;
        let has_bounds = !stats.min.is_null() && !stats.max.is_null();
        if !has_bounds && stats.null_count != Some(file.meta.row_count) {
            return None;
        }
        ends.extend([stats.min, stats.max]);
    }
    // One value would be taken for a constant, even beside NULLs.
    let ColumnStats { min, max, .. } =
        Some(ColumnStats::of(ends.iter())).filter(|all| all.min != all.max)?;
    let scalar = |value: &Datum| {
        let array = Datum::to_array(kind, [value]).ok().filter(|_| !value.is_null())?;
        ScalarValue::try_from_array(&array, 0).ok().map(Precision::Inexact)
    };
    let (min, max) = (scalar(&min)?, scalar(&max)?);
    Some(ColumnStatistics::new_unknown().with_min_value(min).with_max_value(max))
}
