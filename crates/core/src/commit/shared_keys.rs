//! Whether new rows have a key in common with rows that were numbered after them.

use std::sync::Arc;

use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::{Bucket, BucketId, DataFileMeta};

use super::Commit;
use crate::merge::{Layout, Versions};
use crate::read::{Lookup, TableRead};
use crate::scan::{KeyedFile, SplitFile, keyed_files};
use crate::table::Table;

/// Whether a row of `added` could lose to one that is in the bucket `now`, for its lower number.
pub async fn are_outnumbered(
    commit: &Commit,
    latest: &Table,
    id: &BucketId,
    added: &[Arc<DataFileMeta>],
    now: &Bucket,
) -> Result<bool> {
    let first = added.iter().map(|file| file.min_sequence_number).min().unwrap_or(i64::MAX);
    let later = now.files.iter().filter(|file| file.max_sequence_number >= first);
    let theirs = keyed_files(latest, later.cloned().map(SplitFile::whole).collect()).await?;
    if theirs.is_empty() {
        return Ok(false);
    }
    let ours = keyed_files(latest, added.iter().cloned().map(SplitFile::whole).collect()).await?;
    let meeting = |some: &[KeyedFile], others: &[KeyedFile]| -> Vec<_> {
        some.iter().filter(|file| others.iter().any(|o| o.overlaps(file))).cloned().collect()
    };
    let mut sides = [meeting(&ours, &theirs), meeting(&theirs, &ours)];
    sides.sort_by_key(|files| files.iter().map(|file| file.file.meta.row_count).sum::<i64>());
    let [few, many] = sides;
    if few.is_empty() {
        return Ok(false);
    }

    commit.sync().await?;
    let (lookup, layout) = (Lookup::new(latest, id, many)?, Layout::new(latest.schema(), &[])?);
    let few = few.into_iter().map(|keyed| keyed.file).collect();
    let mut batches = TableRead::new(latest, layout.fields()).files(id, few);
    while let Some(batch) = batches.try_next().await? {
        if !lookup.find(&layout, &Versions::new(&layout, batch, 0)?).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
