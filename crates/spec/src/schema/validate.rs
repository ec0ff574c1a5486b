//! The rules that a new schema must meet. Each error says what to change.

use headwater_base::{Error, Result};

use crate::checks::{no_repeats, require};
use crate::options::{BucketFunction, ChangelogProducer, MergeEngine, TagPeriods};
use crate::{BucketMode, DataField, DataType, Options, TableSchema, TypeKind};

const MAX_COLUMNS: usize = 10_000;
/// A schema file spends three levels of JSON on each `ROW`, and is read to a depth of 128.
pub const MAX_NESTING: usize = 32;
const MAX_BUCKETS: i32 = 100_000;
const RESERVED_NAMES: [&str; 5] =
    ["_SEQUENCE_NUMBER", "_VALUE_KIND", "_LEVEL", "rowkind", "_ROW_ID"];

/// Checks that columns, keys and options fit together. The merge engines check their own options.
pub fn validate_schema(schema: &TableSchema) -> Result<()> {
    columns(schema)?;
    keys(schema)?;
    buckets(schema)?;
    field_options(schema)?;
    match schema.has_primary_key() {
        true => key_table_options(schema)?,
        false => append_table_options(schema)?,
    }
    super::validate_indexes(schema)?;
    let expires = schema.options.partition_expiration_time()?.is_some();
    require(!expires || !schema.partition_keys.is_empty(), || {
        "option 'partition.expiration-time' needs a table that is PARTITIONED BY a column".into()
    })?;
    limits(&schema.options)
}

fn columns(schema: &TableSchema) -> Result<()> {
    require((1..=MAX_COLUMNS).contains(&schema.fields.len()), || {
        format!("a table has from 1 to {MAX_COLUMNS} columns")
    })?;
    for DataField { name, .. } in &schema.fields {
        require(!RESERVED_NAMES.contains(&name.as_str()) && !name.starts_with("_KEY_"), || {
            format!("the column name '{name}' is reserved by Paimon: choose another")
        })?;
        require(!name.starts_with("_REALTIME_") || !schema.options.realtime_enabled()?, || {
            format!("the column name '{name}' is reserved in a realtime table: choose another")
        })?;
    }
    row_fields(&schema.fields, 0)
}

fn row_fields(fields: &[DataField], depth: usize) -> Result<()> {
    require(!fields.is_empty(), || "a ROW needs at least one field".into())?;
    no_repeats("the column list", fields.iter().map(|field| &field.name))?;
    fields.iter().try_for_each(|field| {
        require(!field.name.trim().is_empty(), || "a column's name cannot be blank".into())?;
        nested_rows(field.kind(), depth)
    })
}

fn nested_rows(kind: &TypeKind, depth: usize) -> Result<()> {
    require(depth <= MAX_NESTING, || format!("types nest at most {MAX_NESTING} deep"))?;
    let inside = |of: &DataType| nested_rows(&of.kind, depth + 1);
    match kind {
        TypeKind::Row(fields) => row_fields(fields, depth + 1),
        TypeKind::Array(element) | TypeKind::Multiset(element) => inside(element),
        TypeKind::Map(key, value) => inside(key).and(inside(value)),
        _ => Ok(()),
    }
}

/// The columns that a list names, which must be distinct scalars.
fn scalar_columns(schema: &TableSchema, list: &str, names: &[String]) -> Result<Vec<DataField>> {
    no_repeats(list, names.iter())?;
    let fields = schema.fields_named(names).map_err(|error| error.context(list))?;
    for field in &fields {
        require(!field.kind().is_nested(), || {
            format!("{list} cannot have '{}', which is {}", field.name, field.kind())
        })?;
    }
    Ok(fields)
}

fn keys(schema: &TableSchema) -> Result<()> {
    scalar_columns(schema, "PRIMARY KEY", &schema.primary_keys)?;
    for field in scalar_columns(schema, "PARTITIONED BY", &schema.partition_keys)? {
        let name = &field.name;
        require(!field.kind().is_binary() || !schema.options.partition_legacy_name()?, || {
            format!("the binary partition column '{name}' needs 'partition.legacy-name' = 'false'")
        })?;
    }
    require(!schema.has_primary_key() || !schema.key_fields()?.is_empty(), || {
        "the PRIMARY KEY needs a column that is not a partition column".into()
    })
}

fn buckets(schema: &TableSchema) -> Result<()> {
    let bucket_key = schema.options.bucket_key()?.0;
    let fields = scalar_columns(schema, "option 'bucket-key'", &bucket_key)?;
    let count = match schema.bucket_mode()? {
        BucketMode::Fixed(count) => count,
        BucketMode::Postpone => {
            return Err(Error::unsupported(
                "postponed buckets ('bucket' = '-2') cannot be written: use -1 or a number above 0",
            ));
        }
        BucketMode::CrossPartition => {
            return Err(Error::unsupported(
                "cross-partition upsert cannot be written: add every partition column to the \
                 PRIMARY KEY",
            ));
        }
        BucketMode::Dynamic | BucketMode::Unaware => {
            return require(fields.is_empty(), || {
                "option 'bucket-key' needs 'bucket' set to a number above 0".into()
            });
        }
    };
    require(count <= MAX_BUCKETS, || format!("option 'bucket' is at most {MAX_BUCKETS}"))?;
    require(schema.has_primary_key() || !fields.is_empty(), || {
        "a table with fixed buckets and no PRIMARY KEY needs the option 'bucket-key'".into()
    })?;
    for name in &bucket_key {
        require(!schema.partition_keys.contains(name), || {
            format!("option 'bucket-key' cannot have the partition column '{name}'")
        })?;
    }
    for name in bucket_key.iter().chain(&schema.partition_keys).filter(|_| schema.has_primary_key())
    {
        require(schema.primary_keys.contains(name), || {
            format!("with fixed buckets, the PRIMARY KEY must include '{name}'")
        })?;
    }
    let is_one_integer = matches!(&schema.bucket_key_fields()?[..], [only]
        if matches!(only.kind(), TypeKind::Int | TypeKind::BigInt));
    require(is_one_integer || schema.options.bucket_function()? != BucketFunction::Mod, || {
        "'bucket-function.type' = 'mod' needs a bucket key of one INT or BIGINT column".into()
    })
}

fn field_options(schema: &TableSchema) -> Result<()> {
    for (key, _) in schema.options.iter() {
        let Some((columns, _)) = Options::split_field_option(key) else { continue };
        for column in columns.split(',') {
            schema.position(column.trim()).map_err(|e| e.in_option(key))?;
        }
    }
    Ok(())
}

fn key_table_options(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    let (engine, producer) = (options.merge_engine()?, options.changelog_producer()?);
    let sequence = scalar_columns(schema, "option 'sequence.field'", &options.sequence_field()?.0)?;
    if let Some(name) = options.rowkind_field()? {
        let fields = scalar_columns(schema, "option 'rowkind.field'", std::slice::from_ref(&name))?;
        require(fields.iter().all(|field| field.kind().is_string()), || {
            format!("option 'rowkind.field' needs a string column, which '{name}' is not")
        })?;
    }
    if engine == MergeEngine::FirstRow {
        let is_fit = matches!(producer, ChangelogProducer::None | ChangelogProducer::Lookup);
        let excluded = [
            ("'sequence.field'", !sequence.is_empty()),
            ("'deletion-vectors.enabled'", options.deletion_vectors()?),
            ("this 'changelog-producer'", !is_fit),
        ];
        for (option, is_set) in excluded {
            require(!is_set, || format!("'merge-engine' = 'first-row' cannot go with {option}"))?;
        }
    }
    require(producer != ChangelogProducer::FullCompaction || !options.needs_lookup()?, || {
        "'changelog-producer' = 'full-compaction' cannot go with 'deletion-vectors.enabled' or \
         'force-lookup': use 'lookup'"
            .into()
    })
}

fn append_table_options(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    let of_key_tables = [
        ("merge-engine", options.merge_engine()? != MergeEngine::Deduplicate),
        ("changelog-producer", options.changelog_producer()? != ChangelogProducer::None),
        ("sequence.field", !options.sequence_field()?.0.is_empty()),
        ("rowkind.field", options.rowkind_field()?.is_some()),
    ];
    of_key_tables.iter().try_for_each(|(key, is_set)| {
        require(!is_set, || format!("option '{key}' needs a table with a PRIMARY KEY"))
    })
}

fn limits(options: &Options) -> Result<()> {
    TagPeriods::new(options)?;
    require(options.snapshots_retained_min()?.0 <= options.snapshots_retained_max()?.0, || {
        "option 'snapshot.num-retained.max' cannot be below 'snapshot.num-retained.min', which is \
         10 unless set"
            .into()
    })?;
    require(options.num_levels()?.is_none_or(|levels| levels.0 >= 2), || {
        "option 'num-levels' is at least 2".into()
    })?;
    require(matches!(options.dynamic_bucket_max_buckets()?, -1 | 1..=32768), || {
        "option 'dynamic-bucket.max-buckets' is -1, or from 1 to 32768".into()
    })?;
    require((1..=22).contains(&options.zstd_level()?), || {
        "option 'file.compression.zstd-level' is from 1 to 22".into()
    })
}
