//! How a user narrows and tunes maintenance: partitions by their values, and option overrides.

use arrow::array::{ArrayRef, StringArray};
use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::{Datum, Options};
use itertools::Itertools;

use crate::scan::{Predicate, ValueSet};
use crate::table::Table;
use crate::write::check_column;

/// Matches the partitions that have all the values of any one spec, or all if there is no spec.
pub fn partition_predicate(table: &Table, specs: &[Vec<(String, String)>]) -> Result<Predicate> {
    let fields = table.schema().partition_fields()?;
    let default_name = table.options().partition_default_name()?;
    let term = |(name, text): &(String, String)| {
        let field = fields.iter().find(|field| field.name == *name).ok_or_else(|| {
            let known = fields.iter().map(|field| &field.name).join(", ");
            table.context(Error::invalid(format!(
                "'{name}' is not among the partition columns ({known})"
            )))
        })?;
        if *text == default_name {
            return Ok(Predicate::column(field.id, ValueSet::NULL));
        }
        let text: ArrayRef = std::sync::Arc::new(StringArray::from(vec![text.as_str()]));
        let value = check_column(field, &text).map_err(|e| e.with_kind(ErrorKind::Invalid))?;
        Ok::<_, Error>(Predicate::column(field.id, ValueSet::only(Datum::at(&value, 0)?)))
    };
    let spec = |spec: &Vec<_>| spec.iter().map(term).process_results(|terms| Predicate::and(terms));
    match specs {
        [] => Ok(Predicate::TRUE),
        _ => specs.iter().map(spec).process_results(|specs| Predicate::or(specs)),
    }
}

/// The table with options that tune one compaction. None may change what its rows mean.
pub fn with_overrides(table: &Table, overrides: &Options) -> Result<Table> {
    const TUNABLE: [&str; 11] = [
        "compaction.",
        "target-file-",
        "file.",
        "parquet.",
        "num-sorted-run.",
        "source.split.",
        "sink.",
        "write-",
        "metadata.stats-",
        "data-file.external-paths",
        "deletion-vector.index-file.",
    ];
    overrides.check_definition()?;
    table.check_may_set(table.options(), overrides)?;
    match overrides.iter().find(|(key, _)| !TUNABLE.iter().any(|prefix| key.starts_with(prefix))) {
        Some((key, _)) => Err(Error::invalid(format!(
            "option '{key}' cannot be set for one compaction: use ALTER TABLE"
        ))),
        None => Ok(table.clone().with_options(overrides)),
    }
}
