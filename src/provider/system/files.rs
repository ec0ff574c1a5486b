//! The system tables of a snapshot's data files.

use std::sync::Arc;

use headwater_base::Result;
use headwater_core::scan::SplitFile;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt, Int};
use headwater_spec::{
    BinaryRow, Bucket, BucketId, ColumnStats, DataField, FileSource, Files, TableSchema,
};
use itertools::Itertools;

use super::definition::{SystemTable, system_table};
use crate::provider::Report;

/// A row for each live data file.
pub static FILES: SystemTable = system_table! {
    name: "files",
    rows: |table, _| each_of(&*table.files().await?, |bucket| &bucket.files),
    columns: |(id, _, file)| {
        let schema = table.schema();
        let written = table.schemas().get(file.schema_id).await?;
        let fields = written.key_fields()?;
        let text = |key| schema.has_primary_key().then(|| format!("[{key}]"));
        let key = |row| values(row, &fields).map(text);
        let stats = |show| stats_text(schema, &|field| file.column_stats(&written, field), show);
        "partition": TypeKind::STRING = partition_text(&id.partition, schema)?,
        "bucket": Int = id.bucket,
        "file_path": TypeKind::STRING = table.paths().data_file(id, file)?.to_string(),
        "file_format": TypeKind::STRING = file.file_name.rsplit('.').next(),
        "schema_id": BigInt = file.schema_id,
        "level": Int = file.level,
        "record_count": BigInt = file.row_count,
        "file_size_in_bytes": BigInt = file.file_size,
        "min_key": TypeKind::STRING = key(&file.min_key)?,
        "max_key": TypeKind::STRING = key(&file.max_key)?,
        "null_value_counts": TypeKind::STRING = stats(|of, _| Ok(count_text(of.null_count)))?,
        "min_value_stats": TypeKind::STRING = stats(|of, kind| of.min.display(kind))?,
        "max_value_stats": TypeKind::STRING = stats(|of, kind| of.max.display(kind))?,
        "min_sequence_number": BigInt = file.min_sequence_number,
        "max_sequence_number": BigInt = file.max_sequence_number,
        "creation_time": Report::TIME = file.creation_time,
        "deleteRowCount": BigInt = file.delete_row_count,
        "file_source": TypeKind::STRING = file.file_source.map(source_name),
    }
};

/// One kind of file of every bucket.
pub fn each_of<T>(live: &Files, files: fn(&Bucket) -> &[T]) -> Vec<(&BucketId, &Bucket, &T)> {
    let all = live
        .iter()
        .flat_map(|(id, bucket)| files(bucket).iter().map(move |file| (id, &**bucket, file)));
    all.collect()
}

pub fn count_text(count: Option<i64>) -> String {
    count.map_or("null".into(), |count| count.to_string())
}

fn stats_text(
    schema: &TableSchema,
    stats: &dyn Fn(&DataField) -> ColumnStats,
    show: fn(ColumnStats, &TypeKind) -> Result<String>,
) -> Result<String> {
    let fields = schema.fields.iter().sorted_by_key(|field| &field.name);
    let entries = fields.map(|f| show(stats(f), f.kind()).map(|text| format!("{}={text}", f.name)));
    entries.process_results(|mut entries| format!("{{{}}}", entries.join(", ")))
}

fn source_name(source: FileSource) -> &'static str {
    if source == FileSource::Append { "APPEND" } else { "COMPACT" }
}

/// A partition's values as Java prints them, such as `{2024, eu}`.
pub fn partition_text(partition: &BinaryRow, schema: &TableSchema) -> Result<String> {
    Ok(format!("{{{}}}", values(partition, &schema.partition_fields()?)?))
}

/// A row's values, separated by commas.
fn values(row: &BinaryRow, fields: &[DataField]) -> Result<String> {
    let values = row.decode(fields)?.into_iter().zip(fields);
    let shown = values.map(|(value, field)| value.display(field.kind()));
    shown.process_results(|mut shown| shown.join(", "))
}

/// A row for each partition that has files. The counts are of stored rows.
pub static PARTITIONS: SystemTable = system_table! {
    name: "partitions",
    rows: |table, _| by_partition(&*table.files().await?),
    columns: |(partition, buckets)| {
        let files = buckets.iter().flat_map(|bucket| SplitFile::all(bucket)).collect_vec();
        let stored = files.iter().map(|file| file.meta.row_count).sum::<i64>();
        let live = files.iter().map(SplitFile::live_rows).sum::<Option<i64>>();
        "partition": TypeKind::STRING = partition_path(partition, &table)?,
        "record_count": BigInt = stored,
        "file_size_in_bytes": BigInt = files.iter().map(|file| file.meta.file_size).sum::<u64>(),
        "file_count": BigInt = files.len(),
        "last_update_time": Report::TIME = files.iter().filter_map(|f| f.meta.creation_time).max(),
        "total_buckets": Int = buckets.iter().map(|bucket| bucket.total_buckets).max(),
        "deleted_record_count": BigInt = live.map(|live| stored - live),
    }
};

fn by_partition(live: &Files) -> Vec<(&BinaryRow, Vec<&Arc<Bucket>>)> {
    let buckets = live.iter().filter(|(_, bucket)| !bucket.files.is_empty());
    let runs = buckets.chunk_by(|(id, _)| &id.partition);
    runs.into_iter().map(|(partition, run)| (partition, run.map(|(_, b)| b).collect())).collect()
}

fn partition_path(partition: &BinaryRow, table: &Table) -> Result<String> {
    let fields = table.schema().partition_fields()?;
    let default_name = table.options().partition_default_name()?;
    let values = fields.iter().zip(partition.decode(&fields)?).map(|(field, value)| {
        let text = if value.is_null() {
            default_name.clone()
        } else {
            value.to_java_text(field.kind())?
        };
        Ok(format!("{}={text}", field.name))
    });
    values.process_results(|mut values| values.join("/"))
}

/// A row for each manifest of the snapshot.
pub static MANIFESTS: SystemTable = system_table! {
    name: "manifests",
    rows: |table, _| match table.snapshot() {
        Some(snapshot) => table.manifests().manifests(snapshot).await?,
        None => Vec::new(),
    },
    columns: |manifest| {
        let bound = |row| partition_text(row, table.schema());
        "file_name": TypeKind::STRING = &manifest.file_name,
        "file_size": BigInt = manifest.file_size,
        "num_added_files": BigInt = manifest.num_added_files,
        "num_deleted_files": BigInt = manifest.num_deleted_files,
        "schema_id": BigInt = manifest.schema_id,
        "min_partition_stats": TypeKind::STRING = bound(&manifest.partition_stats.min)?,
        "max_partition_stats": TypeKind::STRING = bound(&manifest.partition_stats.max)?,
        "min_row_id": BigInt = manifest.min_row_id,
        "max_row_id": BigInt = manifest.max_row_id,
    }
};
