//! The system tables of a snapshot's data files.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::scan::SplitFile;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt, Int};
use headwater_spec::{BinaryRow, ColumnStats, DataField, FileSource, TableSchema};
use itertools::Itertools;

use super::definition::{Rows, SystemTable};
use crate::provider::{Report, row};

/// A row for each live data file.
pub static FILES: SystemTable = SystemTable {
    name: "files",
    columns: &[
        ("partition", TypeKind::STRING),
        ("bucket", Int),
        ("file_path", TypeKind::STRING),
        ("file_format", TypeKind::STRING),
        ("schema_id", BigInt),
        ("level", Int),
        ("record_count", BigInt),
        ("file_size_in_bytes", BigInt),
        ("min_key", TypeKind::STRING),
        ("max_key", TypeKind::STRING),
        ("null_value_counts", TypeKind::STRING),
        ("min_value_stats", TypeKind::STRING),
        ("max_value_stats", TypeKind::STRING),
        ("min_sequence_number", BigInt),
        ("max_sequence_number", BigInt),
        ("creation_time", Report::TIME),
        ("deleteRowCount", BigInt),
        ("file_source", TypeKind::STRING),
    ],
    rows: |table, _| files(table).boxed(),
};

async fn files(table: Table) -> Result<Rows> {
    let schema = table.schema();
    let mut rows = Vec::new();
    for (id, bucket) in table.files().await?.iter() {
        let partition = partition_text(&id.partition, schema)?;
        for file in &bucket.files {
            let written = table.schemas().get(file.schema_id).await?;
            let key = |row| {
                let key = values(row, &written.key_fields()?)?;
                Result::<_>::Ok(schema.has_primary_key().then(|| format!("[{key}]")))
            };
            let stats = |show: fn(ColumnStats, &TypeKind) -> Result<String>| {
                let fields = schema.fields.iter().sorted_by_key(|field| &field.name);
                let entries = fields.map(|f| {
                    show(file.column_stats(&written, f), f.kind())
                        .map(|v| format!("{}={v}", f.name))
                });
                entries.process_results(|mut entries| format!("{{{}}}", entries.join(", ")))
            };
            rows.push(row![
                &partition,
                id.bucket,
                table.paths().data_file(id, file)?.to_string(),
                file.file_name.rsplit('.').next(),
                file.schema_id,
                file.level,
                file.row_count,
                file.file_size,
                key(&file.min_key)?,
                key(&file.max_key)?,
                stats(|stats, _| Ok(stats.null_count.map_or("null".into(), |n| n.to_string())))?,
                stats(|stats, kind| stats.min.display(kind))?,
                stats(|stats, kind| stats.max.display(kind))?,
                file.min_sequence_number,
                file.max_sequence_number,
                file.creation_time,
                file.delete_row_count,
                file.file_source.map(source_name),
            ]);
        }
    }
    Ok(rows)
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
pub static PARTITIONS: SystemTable = SystemTable {
    name: "partitions",
    columns: &[
        ("partition", TypeKind::STRING),
        ("record_count", BigInt),
        ("file_size_in_bytes", BigInt),
        ("file_count", BigInt),
        ("last_update_time", Report::TIME),
        ("total_buckets", Int),
        ("deleted_record_count", BigInt),
    ],
    rows: |table, _| partitions(table).boxed(),
};

async fn partitions(table: Table) -> Result<Rows> {
    let (live, fields) = (table.files().await?, table.schema().partition_fields()?);
    let default_name = table.options().partition_default_name()?;
    let buckets = live.iter().filter(|(_, bucket)| !bucket.files.is_empty());
    let mut rows = Vec::new();
    for (partition, buckets) in &buckets.chunk_by(|(id, _)| &id.partition) {
        let buckets = buckets.map(|(_, bucket)| bucket).collect_vec();
        let files = buckets.iter().flat_map(|bucket| SplitFile::all(bucket)).collect_vec();
        let stored: i64 = files.iter().map(|file| file.meta.row_count).sum();
        let live: Option<i64> = files.iter().map(SplitFile::live_rows).sum();
        let values = fields.iter().zip(partition.decode(&fields)?).map(|(field, value)| {
            let text = match value.is_null() {
                true => default_name.clone(),
                false => value.to_java_text(field.kind())?,
            };
            Result::<_>::Ok(format!("{}={text}", field.name))
        });
        rows.push(row![
            values.process_results(|mut values| values.join("/"))?,
            stored,
            files.iter().map(|file| file.meta.file_size).sum::<u64>(),
            files.len(),
            files.iter().filter_map(|file| file.meta.creation_time).max(),
            buckets.iter().map(|bucket| bucket.total_buckets).max(),
            live.map(|live| stored - live),
        ]);
    }
    Ok(rows)
}

/// A row for each manifest of the snapshot.
pub static MANIFESTS: SystemTable = SystemTable {
    name: "manifests",
    columns: &[
        ("file_name", TypeKind::STRING),
        ("file_size", BigInt),
        ("num_added_files", BigInt),
        ("num_deleted_files", BigInt),
        ("schema_id", BigInt),
        ("min_partition_stats", TypeKind::STRING),
        ("max_partition_stats", TypeKind::STRING),
        ("min_row_id", BigInt),
        ("max_row_id", BigInt),
    ],
    rows: |table, _| manifests(table).boxed(),
};

async fn manifests(table: Table) -> Result<Rows> {
    let Some(snapshot) = table.snapshot() else { return Ok(Rows::new()) };
    let fields = table.schema().partition_fields()?;
    let bound = |row| values(row, &fields).map(|values| format!("{{{values}}}"));
    let manifests = table.manifests().manifests(snapshot).await?;
    let rows = manifests.iter().map(|manifest| {
        Ok(row![
            &manifest.file_name,
            manifest.file_size,
            manifest.num_added_files,
            manifest.num_deleted_files,
            manifest.schema_id,
            bound(&manifest.partition_stats.min)?,
            bound(&manifest.partition_stats.max)?,
            manifest.min_row_id,
            manifest.max_row_id,
        ])
    });
    rows.collect()
}
