//! What Java asks of a schema although we could do without, so that DDL never leaves a table that
//! it refuses to open or to write.

use headwater_base::{Error, Result};
use itertools::Itertools;

use crate::checks::require;
use crate::options::{ChangelogProducer, Names, OptionValue};
use crate::{BucketMode, Options, TableSchema, TypeKind};

pub fn check_java_accepts(schema: &TableSchema) -> Result<()> {
    combinations(schema)?;
    named_columns(schema)?;
    aggregates(schema)?;
    file_indexes(schema)
}

fn combinations(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    let producer = options.changelog_producer()?;
    let is_unfit =
        producer == ChangelogProducer::Lookup || schema.bucket_mode()? == BucketMode::Unaware;
    require(!is_unfit || options.full_compaction_delta_commits()?.is_none(), || {
        "option 'full-compaction.delta-commits' cannot go with 'changelog-producer' = 'lookup', \
         nor with a table that has neither a PRIMARY KEY nor buckets"
            .into()
    })?;
    let is_fit = schema.has_primary_key()
        && matches!(producer, ChangelogProducer::None | ChangelogProducer::Input);
    let reads_overwrites = options.get("streaming-read-overwrite").and_then(bool::parse);
    require(is_fit || reads_overwrites != Some(true), || {
        "option 'streaming-read-overwrite' needs a PRIMARY KEY, and 'changelog-producer' = 'none' \
         or 'input'"
            .into()
    })
}

fn named_columns(schema: &TableSchema) -> Result<()> {
    for (key, value) in schema.options.iter() {
        let context = |error: Error| error.in_option(key);
        if Options::lists_columns(key) && !key.starts_with("file-index.") {
            schema.fields_named(&Names::split(value).0).map_err(context)?;
        }
        if let Some((columns, _)) = Options::split_field_option(key) {
            require(!columns.contains('.'), || {
                format!("option '{key}' cannot name a column with a dot in its name: rename it")
            })?;
        }
    }
    let Some(name) = schema.options.get("record-level.time-field") else { return Ok(()) };
    let kind = schema.fields[schema.position(name)?].kind();
    require(matches!(kind, TypeKind::Int | TypeKind::BigInt | TypeKind::Timestamp { .. }), || {
        format!("option 'record-level.time-field' needs an INT, BIGINT or TIMESTAMP, not {kind}")
    })
}

fn aggregates(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    let ordering = options.ordering_columns()?;
    for field in &schema.fields {
        let (name, kind) = (&field.name, field.kind());
        let own = options.of_field::<String>(name, "aggregate-function")?;
        require(own.is_none() || !ordering.contains(name), || {
            format!("column '{name}' orders the rows, so it cannot have an aggregate function")
        })?;
        let is_exempt = schema.primary_keys.contains(name) || ordering.contains(name);
        let function = own.or(options.default_aggregate_function()?).filter(|_| !is_exempt);
        require(function.as_deref() != Some("listagg") || *kind == TypeKind::STRING, || {
            format!("column '{name}' is {kind}, and 'listagg' needs a STRING")
        })?;
    }
    Ok(())
}

/// The parts of `file-index.<index>.<column>.<name>`.
pub fn file_index_option(key: &str) -> Option<(&str, &str, &str)> {
    key.strip_prefix("file-index.")?.split('.').collect_tuple()
}

fn file_indexes(schema: &TableSchema) -> Result<()> {
    for (key, value) in schema.options.iter() {
        let index = key.strip_prefix("file-index.").and_then(|key| key.strip_suffix(".columns"));
        if let Some(index) = index {
            let checked = value.split(',').try_for_each(|name| indexed(schema, index, name.trim()));
            checked.map_err(|error| error.in_option(key))?;
        } else if let Some((index, column, _)) = file_index_option(key) {
            let list = format!("file-index.{index}.columns");
            let names = Names::split(schema.options.get(&list).unwrap_or_default()).0;
            let is_column = |name: &String| name == column || map_of(name) == Some(column);
            require(names.iter().any(is_column), || {
                format!("option '{key}' needs '{column}' among '{list}'")
            })?;
        }
    }
    Ok(())
}

/// The map of `map[key]`.
fn map_of(name: &str) -> Option<&str> {
    Some(name.strip_suffix(']')?.split_once('[')?.0)
}

fn indexed(schema: &TableSchema, index: &str, name: &str) -> Result<()> {
    use TypeKind::*;
    let column = &schema.fields[schema.position(map_of(name).unwrap_or(name))?];
    let kind = match (map_of(name), column.kind()) {
        (Some(_), Map(key, value)) if key.kind.is_string() => &value.kind,
        (Some(map), _) => {
            return Err(Error::invalid(format!("'{map}' is no MAP with string keys")));
        }
        (None, kind) => kind,
    };
    let fits = match (index, kind) {
        ("bloom-filter", Boolean | Decimal { .. }) => false,
        ("bloom-filter", _) => true,
        ("bitmap" | "bsi" | "range-bitmap", Binary(_) | VarBinary(_)) => false,
        ("bitmap", kind) => !matches!(kind, Decimal { .. }),
        ("bsi" | "range-bitmap", Decimal { precision, .. }) => *precision <= 18,
        ("bsi", kind) => !kind.is_string() && !kind.is_float() && *kind != Boolean,
        ("range-bitmap", kind) => !matches!(kind, Timestamp { precision: 7.., .. }),
        _ => return Err(Error::invalid("use bloom-filter, bitmap, bsi or range-bitmap")),
    };
    require(fits && !kind.is_nested(), || format!("'{name}' is {kind}, which it does not take"))
}
