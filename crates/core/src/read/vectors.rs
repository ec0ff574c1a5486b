//! Loads deletion vectors.

use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::deletion_vector::{self as codec, DeletionVector, FRAME_BYTES};
use headwater_spec::{BucketId, DeletionVectorMeta, IndexFileMeta};

use crate::scan::SplitFile;
use crate::table::Table;

/// The file's deleted rows, if it has any.
pub async fn deletion_vector(
    table: &Table,
    bucket: &BucketId,
    file: &SplitFile,
) -> Result<Option<Arc<DeletionVector>>> {
    match &file.deletions {
        Some((index, meta)) => load_vector(table, bucket, index, meta).await.map(Some),
        None => Ok(None),
    }
}

pub fn load_vector<'a>(
    table: &'a Table,
    bucket: &'a BucketId,
    index: &'a IndexFileMeta,
    meta: &'a DeletionVectorMeta,
) -> BoxFuture<'a, Result<Arc<DeletionVector>>> {
    Box::pin(async move {
        let location = table.paths().index_file(bucket, index)?;
        let name = format!("{location}#{}", meta.offset);
        // Whether the recorded length includes the frame depends on the format, so take enough.
        let start = u64::from(meta.offset as u32);
        let end = (start + u64::from(meta.length as u32) + FRAME_BYTES).min(index.file_size);
        let cardinality = meta.cardinality;
        let load = move || async move {
            let bytes = location.read_range(start.min(end)..end).await?;
            let vector = codec::decode(&bytes).map_err(|error| error.in_file(&location))?;
            if cardinality.is_some_and(|count| count as u64 != vector.len()) {
                return Err(Error::corrupt(&location, "a vector's size is not the recorded one"));
            }
            Ok((vector, bytes.len()))
        };
        table.storage().cache().get_or_load(&name, load).await
    })
}
