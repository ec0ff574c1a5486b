//! Removes rows from an append table: by deletion vector, or by rewriting the files that hold them.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketChange, BucketId, Changes};

use crate::read::{DataFile, FileRead, ReadMetrics, Rows, deletion_vector};
use crate::scan::SplitFile;
use crate::write::{DeletedRows, Destination, rewrite_files, update_vectors};

/// Adds to `changes` what deletes these rows.
pub async fn delete_rows(
    destination: &Destination,
    mut deleted_rows: DeletedRows,
    changes: &mut Changes,
) -> Result<()> {
    let table = &destination.table;
    let mut jobs = Vec::new();
    for (id, bucket) in table.files().await?.iter() {
        let names = bucket.files.iter().map(|file| &file.file_name);
        let own: DeletedRows = names.filter_map(|name| deleted_rows.remove_entry(name)).collect();
        if !own.is_empty() {
            jobs.push(delete_from_bucket(destination.clone(), id.clone(), Arc::clone(bucket), own));
        }
    }
    if let Some(name) = deleted_rows.keys().next() {
        return Err(Error::internal(format!(
            "rows were to be deleted from {name}, which is not live"
        )));
    }
    for (id, change) in table.compute().run_all(jobs).await? {
        changes.entry(id).or_default().then(change);
    }
    Ok(())
}

async fn delete_from_bucket(
    destination: Destination,
    id: BucketId,
    bucket: Arc<Bucket>,
    deleted_rows: DeletedRows,
) -> Result<(BucketId, BucketChange)> {
    let table = &destination.table;
    let mut change = BucketChange::new(bucket.total_buckets);
    for file in SplitFile::all(&bucket) {
        let Some(positions) = deleted_rows.get(&file.meta.file_name) else { continue };
        let earlier = deletion_vector(table, &id, &file).await?;
        let deleted: Rows = positions | &*earlier.unwrap_or_default();
        let has_rows_left = (deleted.len() as i64) < file.meta.row_count;
        if has_rows_left && table.options().deletion_vectors()? {
            continue;
        }
        if has_rows_left {
            let opened = DataFile::open(table, &id, &file.meta).await?;
            let (fields, deleted) = (&table.schema().fields, Some(Arc::new(deleted)));
            let request = FileRead { fields, rows: opened.all_rows(), deleted };
            let rows = opened.read(request, &ReadMetrics::default())?;
            let inputs = std::slice::from_ref(&file.meta);
            change.added.extend(rewrite_files(&destination, &id, inputs, rows).await?);
        }
        change.removed.push(file.meta);
    }
    update_vectors(&destination, &id, &bucket, deleted_rows, &mut change).await?;
    Ok((id, change))
}
