//! `t$files`: a row for each live data file.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt, Int};
use headwater_spec::{BinaryRow, ColumnStats, DataField, FileSource, TableSchema};
use itertools::Itertools;

use super::SystemTable;
use super::definition::Rows;
use crate::provider::{Report, row};

pub static TABLE: SystemTable = SystemTable {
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
    rows: |table, _| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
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
                file.file_source.map(|source| if source == FileSource::Append {
                    "APPEND"
                } else {
                    "COMPACT"
                }),
            ]);
        }
    }
    Ok(rows)
}

/// A partition's values as Java prints them, such as `{2024, eu}`.
pub fn partition_text(partition: &BinaryRow, schema: &TableSchema) -> Result<String> {
    Ok(format!("{{{}}}", values(partition, &schema.partition_fields()?)?))
}

/// A row's values, separated by commas.
pub fn values(row: &BinaryRow, fields: &[DataField]) -> Result<String> {
    let shown = row
        .decode(fields)?
        .into_iter()
        .zip(fields)
        .map(|(value, field)| value.display(field.kind()));
    shown.process_results(|mut shown| shown.join(", "))
}
