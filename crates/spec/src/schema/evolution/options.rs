//! Options under a schema change: those that name columns, and those that stored rows depend on.

use headwater_base::{Error, Result};
use itertools::Itertools;

use crate::options::Names;
use crate::schema::java_rules::file_index_option;
use crate::{IndexDefinition, Options};

/// Options that cannot change once a table has been written to, with their defaults.
const IMMUTABLE: &[(&str, &str)] = &[
    ("aggregation.remove-record-on-delete", "false"),
    ("bucket-function.type", "default"),
    ("bucket-key", ""),
    ("data-evolution.enabled", "false"),
    ("data-file.path-directory", ""),
    ("dynamic-bucket.initial-buckets", ""),
    ("force-lookup", "false"),
    ("index-file-in-data-file-dir", "false"),
    ("manifest.format", "avro"),
    ("merge-engine", "deduplicate"),
    ("partial-update.remove-record-on-delete", "false"),
    ("partial-update.remove-record-on-sequence-group", ""),
    ("partition.default-name", "__DEFAULT_PARTITION__"),
    ("partition.legacy-name", "true"),
    ("pk-clustering-override", "false"),
    ("primary-key.nullable", "false"),
    ("row-tracking.enabled", "false"),
    ("rowkind.field", ""),
    ("sequence.snapshot-ordering", "false"),
    ("type", "table"),
];

const SEQUENCE_GROUP: &str = ".sequence-group";

/// Refuses to take a table that has been written to from the options `old` to `new`.
pub fn check_mutable(old: &Options, new: &Options) -> Result<()> {
    let refuse = |key: &str, change: &str| {
        Err(Error::invalid(format!(
            "option '{key}' cannot change{change} on a table that has data: copy the rows to a \
             new table instead"
        )))
    };
    for (key, default) in IMMUTABLE {
        let value = |options: &Options| match options.get(key).unwrap_or(default) {
            // Only the options that take words have a default in lower case.
            text if default.starts_with(char::is_lowercase) => text.trim().to_lowercase(),
            text => text.to_owned(),
        };
        if value(old) != value(new) {
            return refuse(key, "");
        }
    }
    if old.bucket()? != new.bucket()? && old.bucket()?.min(new.bucket()?) < 1 {
        return refuse("bucket", " to or from -1");
    }
    if old.deletion_vectors()? != new.deletion_vectors()? && !old.deletion_vectors_modifiable()? {
        return refuse(
            "deletion-vectors.enabled",
            " under 'deletion-vectors.modifiable' = 'false'",
        );
    }
    // Files may hold the rows that these options have been hiding.
    for (key, was, is) in [
        ("ignore-delete", old.ignore_delete()?, new.ignore_delete()?),
        ("ignore-update-before", old.ignore_update_before()?, new.ignore_update_before()?),
    ] {
        if was && !is {
            return refuse(key, " from true to false");
        }
    }
    Ok(())
}

/// Makes every option that names the column `old` name `new`.
pub fn rename_column(options: &mut Options, old: &str, new: &str) -> Result<()> {
    let renamed = |list: &str| match has(list, old) {
        true => Names::split(list).0.iter().map(|n| if n == old { new } else { n }).join(","),
        false => list.to_owned(),
    };
    let follow = |(key, value): (&str, &str)| {
        let value = if Options::lists_columns(key) { renamed(value) } else { value.to_owned() };
        let key = match (field_option(key, old), file_index_option(key)) {
            (Some((columns, name)), _) => format!("fields.{}.{name}", renamed(columns)),
            (_, Some((index, of, name))) if of == old => format!("file-index.{index}.{new}.{name}"),
            _ => key.to_owned(),
        };
        (key, value)
    };
    let followed: Options = options.iter().map(follow).collect();
    if followed != *options && !has(new, new) {
        return Err(Error::invalid(format!(
            "options name the column '{old}', so its new name cannot have a comma or outer spaces"
        )));
    }
    *options = followed;
    Ok(())
}

/// Removes a column's own options. One that orders, places or indexes rows by it is an error.
pub fn drop_column(options: &mut Options, column: &str) -> Result<()> {
    for (key, value) in options.clone().iter() {
        let is_group = key.ends_with(SEQUENCE_GROUP);
        let is_own = field_option(key, column).is_some();
        let is_listed = Options::lists_columns(key) && has(value, column);
        let others = Names::split(value).0.into_iter().filter(|name| name != column).join(",");
        match (is_group, is_own, is_listed) {
            (_, false, false) => {}
            (true, false, true) if !others.is_empty() => options.set(key, others),
            (true, false, true) | (false, true, _) => drop(options.remove(key)),
            _ => {
                return Err(Error::invalid(format!(
                    "cannot drop column '{column}' while the option '{key}' uses it"
                )));
            }
        }
    }
    Ok(())
}

/// Refuses to change the type of a column whose stored bytes place rows, or are kept in an index
/// that only another engine could drop.
pub fn check_retypable(options: &Options, column: &str) -> Result<()> {
    let is_foreign = |key: &str| key.ends_with(".index.columns") && key != IndexDefinition::COLUMNS;
    let binds = |key: &str| key == "bucket-key" || is_foreign(key);
    match options.iter().find(|(key, value)| binds(key) && has(value, column)) {
        Some((key, _)) => Err(Error::invalid(format!(
            "cannot change the type of column '{column}' while the option '{key}' uses it"
        ))),
        None => Ok(()),
    }
}

fn has(list: &str, column: &str) -> bool {
    list.split(',').any(|name| name.trim() == column)
}

/// The columns and the name of `fields.<columns>.<name>`, if `column` is among them.
fn field_option<'a>(key: &'a str, column: &str) -> Option<(&'a str, &'a str)> {
    let of_another_engine = || key.strip_prefix("fields.")?.split_once('.');
    Options::split_field_option(key).or_else(of_another_engine).filter(|(all, _)| has(all, column))
}
