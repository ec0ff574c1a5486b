//! `t$table_indexes`: a row for each index file, and how much of its level a payload covers.

use headwater_base::Result;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt, Double, Int};
use headwater_spec::{Bucket, IndexFileMeta};
use itertools::Itertools;

use super::definition::{SystemTable, system_table};
use super::files::{count_text, each_of, partition_text};

pub static TABLE_INDEXES: SystemTable = system_table! {
    name: "table_indexes",
    rows: |table, _| each_of(&*table.files().await?, |bucket| &bucket.index_files),
    columns: |(id, bucket, file)| {
        let global = file.global_index.as_ref();
        let field = global.and_then(|global| table.schema().field_by_id(global.index_field_id));
        let coverage = coverage(&table, bucket, file).await?;
        "partition": TypeKind::STRING = partition_text(&id.partition, table.schema())?,
        "bucket": Int = id.bucket,
        "index_type": TypeKind::STRING = &file.index_type,
        "file_name": TypeKind::STRING = &file.file_name,
        "file_size": BigInt = file.file_size,
        "row_count": BigInt = file.row_count,
        "dv_ranges": TypeKind::STRING = vectors_text(file),
        "row_range_start": BigInt = global.map(|global| global.row_range_start),
        "row_range_end": BigInt = global.map(|global| global.row_range_end),
        "index_field_id": Int = global.map(|global| global.index_field_id),
        "index_field_name": TypeKind::STRING = field.map(|field| &field.name),
        // These two are not Java's.
        "level": Int = file.as_payload().and_then(|(_, sources)| sources.level()),
        "coverage": Double = coverage,
    }
};

fn vectors_text(file: &IndexFileMeta) -> Option<String> {
    let vectors = file.deletion_vectors.iter().map(|vector| {
        let deleted = count_text(vector.cardinality);
        format!("{{{}, {}, {}, {deleted}}}", vector.data_file, vector.offset, vector.length)
    });
    (vectors.len() > 0).then(|| format!("[{}]", vectors.format(", ")))
}

/// The share of its level's rows that a payload answers for, which is 0 if it does not count.
async fn coverage(table: &Table, bucket: &Bucket, file: &IndexFileMeta) -> Result<Option<f64>> {
    let Some((field_id, _)) = file.as_payload() else { return Ok(None) };
    let field = table.schema().indexed_fields().into_iter().find(|field| field.id == field_id);
    let sources = bucket.index_sources().into_iter().find(|sources| {
        bucket.payload(field_id, sources).is_some_and(|payload| **payload == *file)
    });
    let Some((field, sources)) = field.zip(sources) else { return Ok(Some(0.0)) };
    if table.was_indexed_as_other_type(field, sources.schema_id()).await? {
        return Ok(Some(0.0));
    }
    let in_level = bucket.files.iter().filter(|file| file.level == sources.level);
    Ok(Some(sources.row_count() as f64 / in_level.map(|file| file.row_count as f64).sum::<f64>()))
}
