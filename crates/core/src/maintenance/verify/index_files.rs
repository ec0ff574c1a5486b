//! Checks of a bucket's deletion vectors, hash index and index payloads.

use std::collections::{HashMap, HashSet};

use headwater_base::{Error, Result};
use headwater_spec::deletion_vector::FILE_VERSION;
use headwater_spec::{BucketMode, IndexFileMeta};
use itertools::Itertools;

use super::check::{Check, check_size};
use crate::read::{Payload, load_vector};

/// Checks one index file, by its type. Returns the hashes if it is a hash index.
pub async fn check(check: &Check, file: &IndexFileMeta) -> Result<Option<HashSet<i32>>> {
    let location = check.table.paths().index_file(&check.id, file)?;
    check_size(&location, Some(file.file_size)).await?;
    match file.index_type.as_str() {
        IndexFileMeta::HASH => {
            let hashes = file.decode_hashes(&location.read().await?);
            return Ok(Some(HashSet::from_iter(hashes.map_err(|error| error.in_file(&location))?)));
        }
        IndexFileMeta::DELETION_VECTORS => check_vectors(check, file).await?,
        IndexFileMeta::BTREE => check_payload(check, file).await?,
        // Of a payload that we cannot decode, only the size is known.
        _ => {}
    }
    Ok(None)
}

/// Each vector decodes, and marks only rows that its data file has.
async fn check_vectors(check: &Check, index: &IndexFileMeta) -> Result<()> {
    let Check { table, id, bucket, .. } = check;
    let location = table.paths().index_file(id, index)?;
    // No checksum covers this byte and no query of ours reads it, but Java does.
    if location.read_range(0..1).await?[..] != [FILE_VERSION] {
        return Err(Error::corrupt(location, "its first byte is not the version of its format"));
    }
    let rows: HashMap<_, _> =
        bucket.files.iter().map(|file| (&file.file_name, file.row_count)).collect();
    for meta in &index.deletion_vectors {
        let vector = load_vector(table, id, index, meta).await?;
        // Java may leave the vector of a file that is gone, which marks nothing.
        if let Some((last, rows)) = vector.max().zip(rows.get(&meta.data_file))
            && i64::from(last) >= *rows
        {
            let detail = format!("it marks row {last} of {}, which has {rows}", meta.data_file);
            return Err(Error::corrupt(location, detail));
        }
    }
    Ok(())
}

/// A payload that queries would use names each of its rows once. A stale one is never read.
async fn check_payload(check: &Check, file: &IndexFileMeta) -> Result<()> {
    let Check { table, id, bucket, .. } = check;
    let field = file.as_payload().and_then(|(field, _)| table.schema().field_by_id(field));
    let Some(field) = field else { return Ok(()) };
    for sources in bucket.index_sources() {
        if bucket.payload(field.id, &sources).is_some_and(|used| **used == *file)
            && !table.was_indexed_as_other_type(field, sources.schema_id()).await?
        {
            Payload::new(table, id, file, field.kind())?.check().await?;
        }
    }
    Ok(())
}

/// What must hold of a bucket's index files taken together.
pub fn check_together(check: &Check) -> Result<()> {
    let (bucket, folder) = (&check.bucket, check.folder()?);
    let vectors = bucket.index_files.iter().flat_map(|index| &index.deletion_vectors);
    if let Some(file) = vectors.map(|vector| &vector.data_file).duplicates().next() {
        return Err(Error::malformed(format!("{file} in {folder} has two deletion vectors")));
    }
    let hash_indexes = bucket.index_files_of(IndexFileMeta::HASH).count();
    let is_dynamic = check.table.schema().bucket_mode()? == BucketMode::Dynamic;
    if is_dynamic && bucket.total_buckets < 0 && !bucket.files.is_empty() && hash_indexes != 1 {
        return Err(Error::malformed(format!("{folder} has {hash_indexes} hash indexes, not one")));
    }
    Ok(())
}
