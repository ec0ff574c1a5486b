//! What a table must be like to have BTree indexes. Each error says what to set.

use headwater_base::{Error, Result};
use itertools::Itertools;

use crate::btree::is_indexable;
use crate::checks::{no_repeats, require};
use crate::options::Names;
use crate::{BucketMode, DataField, IndexDefinition, Options, TableSchema};

const OTHER_FAMILIES: [&str; 4] = ["pk-bitmap", "pk-multivalue", "pk-vector", "pk-full-text"];

pub fn validate_indexes(schema: &TableSchema) -> Result<()> {
    let Some(list) = schema.options.get(IndexDefinition::COLUMNS) else { return Ok(()) };
    let checked = columns(schema, list).and_then(|()| prerequisites(schema));
    checked.map_err(|error| error.in_option(IndexDefinition::COLUMNS))?;
    // A relative path would mean another folder to each writer.
    let is_relative = |url: &String| !url.contains(":/") && !url.starts_with('/');
    if let Some(url) = schema.options.index_external_path()?.filter(is_relative) {
        return Err(Error::invalid(format!(
            "option 'global-index.external-path' cannot be '{url}': use a URL such as file:///… \
             or s3://…"
        )));
    }
    schema.indexes().map(drop)
}

/// Adds a column to the list of indexed ones, or takes it off together with its options.
pub fn set_indexed(options: &mut Options, column: &str, is_indexed: bool) -> Result<()> {
    let mut names = options.btree_columns()?.0;
    if !is_indexed {
        names.retain(|name| name != column);
        options.remove(&format!("fields.{column}.{}", IndexDefinition::OPTIONS));
    } else if Names::split(column).0 != [column] {
        return Err(Error::invalid(format!(
            "an option lists the indexed columns, so '{column}' needs a name without a comma or \
             outer spaces"
        )));
    } else {
        names.push(column.to_owned());
    }
    match names.is_empty() {
        true => drop(options.remove(IndexDefinition::COLUMNS)),
        false => options.set(IndexDefinition::COLUMNS, names.iter().unique().join(",")),
    }
    Ok(())
}

/// Payloads hold a column's values in its type, and the definition knows it by its name.
pub fn check_indexed_columns_stay(old: &TableSchema, new: &TableSchema) -> Result<()> {
    let stays = |field: &DataField| {
        new.field_by_id(field.id)
            .is_some_and(|now| now.name == field.name && now.kind() == field.kind())
    };
    match old.indexed_fields().into_iter().find(|field| !stays(field)) {
        Some(DataField { name, .. }) => Err(Error::invalid(format!(
            "the indexed column '{name}' cannot be renamed, dropped or retyped: DROP INDEX first"
        ))),
        None => Ok(()),
    }
}

fn columns(schema: &TableSchema, list: &str) -> Result<()> {
    let Names(names) = Names::split(list);
    no_repeats("it", names.iter())?;
    for name in &names {
        let kind = schema.fields[schema.position(name)?].kind();
        require(is_indexable(kind), || {
            format!("'{name}' is {kind}, and binary and nested columns cannot be indexed")
        })?;
        for option in OTHER_FAMILIES.map(|family| format!("{family}.index.columns")) {
            let Names(others) = Names::split(schema.options.get(&option).unwrap_or_default());
            require(!others.contains(name), || {
                format!("'{name}' is also in '{option}', and a column has one index: remove either")
            })?;
        }
    }
    Ok(())
}

fn prerequisites(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    let has_fixed_buckets =
        matches!(schema.bucket_mode()?, BucketMode::Fixed(_) | BucketMode::Postpone);
    let needs = [
        (schema.has_primary_key(), "a table with a PRIMARY KEY"),
        (has_fixed_buckets, "fixed buckets: set 'bucket' to a number above 0"),
        (options.deletion_vectors()?, "deletion vectors: set 'deletion-vectors.enabled' = 'true'"),
        (!options.deletion_vectors_merge_on_read()?, "'deletion-vectors.merge-on-read' = 'false'"),
    ];
    let unmet = needs.iter().filter(|(is_met, _)| !is_met).map(|(_, need)| need).join("; and ");
    require(unmet.is_empty(), || format!("an index needs {unmet}"))
}
