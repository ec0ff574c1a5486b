//! Brings a finished compaction of a key table up to date with the writes that landed meanwhile.
//!
//! Those have put newer runs on top and, with deletion vectors, have marked rows in the files that
//! were being merged. Marking the same keys in the new files takes a moment, and merging again
//! would lose to the next write.

use std::collections::HashSet;
use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{Bucket, BucketChange, BucketId, IndexFileMeta};
use itertools::Itertools;

use crate::commit::CommitMessage;
use crate::merge::{Layout, Versions};
use crate::read::{DataFile, Lookup, ReadMetrics, deletion_vector};
use crate::scan::{SplitFile, keyed_files};
use crate::table::Table;
use crate::write::{DeletedRows, Destination, update_payloads, update_vectors};

/// Whether the change to a bucket, which has since become `now`, can be [rebased](rebase).
pub fn can_rebase(table: &Table, change: &BucketChange, then: &Bucket, now: &Bucket) -> bool {
    let identities = |bucket: &'_ Bucket| -> HashSet<_> {
        bucket.files.iter().map(|file| (file.level, file.file_name.clone())).collect()
    };
    let (old, live) = (identities(then), identities(now));
    let inputs = || change.removed.iter().map(|file| (file.level, file.file_name.clone()));
    let newest_input = inputs().map(|(level, _)| level).min();
    let newest_output = change.added.iter().map(|file| file.level).min();
    // Rows that leave level 0 have looked up others, which may have changed.
    table.schema().has_primary_key()
        && newest_input != Some(0)
        && inputs().all(|input| live.contains(&input))
        && live
            .difference(&old)
            .all(|(level, _)| newest_input.into_iter().chain(newest_output).all(|own| *level < own))
}

/// Makes the message fit `latest`. All its marks are made anew, so `source` is the version that was
/// compacted, even if the message has been rebased before. Both have the same schema.
pub async fn rebase(message: &mut CommitMessage, source: &Table, latest: &Table) -> Result<()> {
    let staging = Arc::clone(&message.staging);
    let destination = Destination::new(latest)?.with_staging(staging);
    let (then, now) = (source.files().await?, latest.files().await?);
    for (id, change) in &mut message.changes {
        let now = now.bucket(id);
        let marked = marked_since(latest, id, change, &then.bucket(id), &now).await?;
        let own_index = std::mem::take(&mut change.added_index);
        change.removed_index.clear();
        update_vectors(&destination, id, &now, marked, change).await?;
        keep_payloads(&destination, id, &now, own_index, change).await?;
        // One that fails leaves its level to a later write.
        update_payloads(&destination, id, &now, change).await?;
    }
    Ok(())
}

/// The rows of the new files whose originals have been deleted since.
async fn marked_since(
    table: &Table,
    id: &BucketId,
    change: &BucketChange,
    then: &Bucket,
    now: &Bucket,
) -> Result<DeletedRows> {
    let inputs: HashSet<_> = change.removed.iter().map(|file| &file.file_name).collect();
    let written = change.added.iter().filter(|file| !inputs.contains(&file.file_name));
    let written = keyed_files(table, written.cloned().map(SplitFile::whole).collect()).await?;
    let (lookup, layout) = (Lookup::new(table, id, written)?, Layout::new(table.schema(), &[])?);

    let (originals, mut marked) = (SplitFile::all(then), DeletedRows::new());
    for file in SplitFile::all(now) {
        let name = &file.meta.file_name;
        let original = originals.iter().find(|original| original.meta.file_name == *name);
        // A file that only changes its level keeps its vector.
        let Some(original) =
            original.filter(|_| inputs.contains(name) && !change.keeps(&file.meta))
        else {
            continue;
        };
        let before = deletion_vector(table, id, original).await?.unwrap_or_default();
        let since = &*deletion_vector(table, id, &file).await?.unwrap_or_default() - &*before;
        if since.is_empty() {
            continue;
        }
        let opened = DataFile::open(table, id, &file.meta).await?;
        let keys = opened.fetch(layout.fields(), since, &ReadMetrics::default()).await?;
        for hits in lookup.find(&layout, &Versions::new(&layout, keys, 0)?).await? {
            *marked.entry(hits.file.meta.file_name.clone()).or_default() |= hits.rows;
        }
    }
    Ok(marked)
}

/// Adds those of `own_index` to the change that still index a level, in the place of any rival's.
async fn keep_payloads(
    destination: &Destination,
    id: &BucketId,
    now: &Bucket,
    own_index: Vec<Arc<IndexFileMeta>>,
    change: &mut BucketChange,
) -> Result<()> {
    let mut after = now.clone();
    after.apply(change);
    after.index_files = own_index.clone();
    let levels = after.index_sources();
    for own in own_index {
        let counts = |(field, _)| levels.iter().any(|l| after.payload(field, l) == Some(&own));
        if own.as_payload().is_some_and(counts) {
            let rivals = now.index_files.iter().filter(|f| f.as_payload() == own.as_payload());
            change.removed_index.extend(rivals.cloned().collect_vec());
            change.added_index.push(own);
        } else {
            destination.staging.discard(&destination.table.paths().index_file(id, &own)?).await?;
        }
    }
    Ok(())
}
