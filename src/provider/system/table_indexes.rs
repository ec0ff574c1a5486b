//! `t$table_indexes`: a row for each index file, and how much of its level a payload covers.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt, Double, Int};
use headwater_spec::{Bucket, Datum, IndexFileMeta};
use itertools::Itertools;

use super::SystemTable;
use super::definition::Rows;
use super::files::partition_text;
use crate::provider::row;

pub static TABLE: SystemTable = SystemTable {
    name: "table_indexes",
    columns: &[
        ("partition", TypeKind::STRING),
        ("bucket", Int),
        ("index_type", TypeKind::STRING),
        ("file_name", TypeKind::STRING),
        ("file_size", BigInt),
        ("row_count", BigInt),
        ("dv_ranges", TypeKind::STRING),
        ("row_range_start", BigInt),
        ("row_range_end", BigInt),
        ("index_field_id", Int),
        ("index_field_name", TypeKind::STRING),
        // These two are not Java's.
        ("level", Int),
        ("coverage", Double),
    ],
    rows: |table, _| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
    let schema = table.schema();
    let mut rows = Vec::new();
    for (id, bucket) in table.files().await?.iter() {
        let partition = partition_text(&id.partition, schema)?;
        for file in &bucket.index_files {
            let global = file.global_index.as_ref();
            let vectors = file.deletion_vectors.iter().map(|vector| {
                let deleted = vector.cardinality.map_or("null".to_owned(), |n| n.to_string());
                format!("{{{}, {}, {}, {deleted}}}", vector.data_file, vector.offset, vector.length)
            });
            let mut row = row![
                &partition,
                id.bucket,
                &file.index_type,
                &file.file_name,
                file.file_size,
                file.row_count,
                (vectors.len() > 0).then(|| format!("[{}]", vectors.format(", "))),
                global.map(|global| global.row_range_start),
                global.map(|global| global.row_range_end),
                global.map(|global| global.index_field_id),
                global.and_then(|g| schema.field_by_id(g.index_field_id)).map(|field| &field.name),
                file.as_payload().and_then(|(_, sources)| sources.level()),
            ];
            row.push(coverage(&table, bucket, file).await?.map_or(Datum::Null, Datum::float));
            rows.push(row);
        }
    }
    Ok(rows)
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
