//! Checks of one data file: it decodes, and its keys are in order and in their bucket.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use headwater_base::{Error, Result};
use headwater_spec::options::BucketFunction;
use headwater_spec::{DataFileMeta, Datum, TableSchema, hash};

use super::check::{Check, check_size};
use crate::merge::{KeyEncoder, columns_at, positions_in};
use crate::metadata::file_in;
use crate::read::{DataFile, FileRead, ReadMetrics};

pub async fn check(check: &Check, meta: &DataFileMeta) -> Result<()> {
    let Check { table, id, .. } = check;
    let location = table.paths().find_data_file(id, meta).await?;
    check_size(&location, Some(meta.file_size)).await?;
    for extra in &meta.extra_files {
        check_size(&file_in(&location.parent(), extra)?, None).await?;
    }
    let file = DataFile::open(table, id, meta).await?;
    file.format.check_bytes().await?;
    let schema = table.schemas().get(meta.schema_id).await?;
    let request = FileRead { fields: &schema.fields, rows: file.all_rows(), deleted: None };
    let mut batches = file.read(request, &ReadMetrics::default())?;

    let key = schema.key_fields()?;
    // A postponed file keeps its rows as they came.
    let is_sorted = schema.has_primary_key() && id.bucket >= 0;
    let damaged = |detail: &str| Err(Error::corrupt(&location, detail));
    let mut ends: Option<(Vec<Datum>, Vec<Datum>)> = None;
    while let Some(batch) = batches.try_next().await? {
        check.job.advance(batch.num_rows());
        if !belongs(check, &schema, &batch)? {
            return damaged("it has a row whose key belongs in another bucket");
        }
        let Some(last_row) = batch.num_rows().checked_sub(1).filter(|_| is_sorted) else {
            continue;
        };
        let columns = columns_at(&batch, &positions_in(&schema, &key)?);
        let (first, last) = (Datum::row(&columns, 0)?, Datum::row(&columns, last_row)?);
        let follows = ends.as_ref().is_none_or(|(_, previous)| *previous < first);
        if !follows || !KeyEncoder::new(&key)?.encode(&columns)?.ascend() {
            return damaged("its keys are not in ascending order");
        }
        ends = Some((ends.map_or(first, |(first, _)| first), last));
    }
    match ends {
        Some(ends) if ends != (meta.min_key.decode(&key)?, meta.max_key.decode(&key)?) => {
            damaged("its first and last keys are not those in its manifest entry")
        }
        _ if file.format.is_misread_by_java() => Err(Error::malformed(format!(
            "{location} is from headwater 0.1.0, and Java Paimon before 2.1 reads wrong values \
             from it: CALL compact('{}') rewrites it",
            table.name()
        ))),
        _ => Ok(()),
    }
}

/// Whether a writer would send all of these rows to the bucket.
fn belongs(check: &Check, schema: &TableSchema, batch: &RecordBatch) -> Result<bool> {
    let (bucket, total) = (check.id.bucket, check.bucket.total_buckets);
    let (fields, function) = (schema.bucket_key_fields()?, schema.options.bucket_function()?);
    if fields.is_empty() || function == BucketFunction::Hive {
        return Ok(true);
    }
    let columns = columns_at(batch, &positions_in(schema, &fields)?);
    Ok(match &check.hashes {
        _ if total > 0 && bucket >= 0 => {
            let codes = function.codes(&fields, &columns)?;
            codes.into_iter().all(|code| function.bucket(code, total) == bucket)
        }
        Some(hashes) => hash::hash_rows(&fields, &columns)?.iter().all(|h| hashes.contains(h)),
        None => true,
    })
}
