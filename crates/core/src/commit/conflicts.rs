//! Decides whether changes made against one snapshot still hold on a later one.

use std::collections::HashSet;
use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{
    Bucket, BucketChange, BucketId, BucketMode, CommitKind, DataFileMeta, Files, IndexFileMeta,
    TableSchema,
};
use itertools::Itertools;

use super::shared_keys::are_outnumbered;
use super::{Commit, Replace, properties, reads_are_stale};
use crate::read::{merger_of_totals, reach_of};
use crate::table::Table;

/// Why changes cannot be committed as they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conflict {
    /// They rest on rows or files that have changed. The work must be done again.
    Stale,
    /// The new rows are right, but not their buckets or sequence numbers.
    Misplaced,
}

impl Commit {
    /// What keeps these changes from going on top of `latest`, if anything does.
    pub async fn conflict_with(&self, latest: &Table) -> Result<Option<Conflict>> {
        let base = &self.base;
        if properties::are_contested(&self.properties, base, latest).await? {
            return Ok(Some(Conflict::Stale));
        }
        if latest.schemas().latest().id != base.schemas().latest().id {
            let only_adds = self.kind != CommitKind::Compact
                && self.reads.is_empty()
                && self.changes.values().all(|change| change.removed.is_empty());
            return Ok(Some(if only_adds { Conflict::Misplaced } else { Conflict::Stale }));
        }
        if latest.is_at(base) {
            return Ok(None);
        }
        let (then, now) = (base.files().await?, latest.files().await?);
        if reads_are_stale(&self.reads, base, latest, None).await? {
            return Ok(Some(Conflict::Stale));
        }
        if self.replace != Replace::Nothing {
            return Ok(None);
        }
        let (schema, mode) = (base.schema(), base.schema().bucket_mode()?);
        let mut misplaced = false;
        for (id, change) in &self.changes {
            if !inputs_stand(schema, mode, change, &then.bucket(id), &now.bucket(id)) {
                return Ok(Some(Conflict::Stale));
            }
        }
        for (id, change) in self.changes.iter().filter(|(_, change)| !change.added.is_empty()) {
            // The rows that an overwrite removes may well have higher numbers than its own.
            let is_untouched = then.bucket(id).files == now.bucket(id).files;
            misplaced = misplaced
                || self.kind != CommitKind::Compact
                    && (!is_routed_right(mode, id, &then, &now)
                        || schema.has_primary_key()
                            && (change.removed.is_empty() || !is_untouched)
                            && are_outnumbered(self, latest, id, &change.added, &now.bucket(id))
                                .await?);
        }
        misplaced = misplaced || totals_may_outgrow(self, latest, &then, &now).await?;
        Ok(misplaced.then_some(Conflict::Misplaced))
    }
}

/// Whether new rows may overflow a sum or a product with rows that they were not checked against.
async fn totals_may_outgrow(
    commit: &Commit,
    latest: &Table,
    then: &Files,
    now: &Files,
) -> Result<bool> {
    let merger = merger_of_totals(latest.schema())?.filter(|_| commit.kind != CommitKind::Compact);
    let Some(merger) = merger else { return Ok(false) };
    for (id, change) in &commit.changes {
        let bucket = now.bucket(id);
        let files = bucket.files.iter().chain(&change.added);
        if !change.added.is_empty()
            && bucket.files != then.bucket(id).files
            && !reach_of(latest, &merger, files.collect()).await?.fits()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the files that a change removes, marks or builds on are as it found them.
fn inputs_stand(
    schema: &TableSchema,
    mode: BucketMode,
    change: &BucketChange,
    then: &Bucket,
    now: &Bucket,
) -> bool {
    let is_derived = |file: &&Arc<IndexFileMeta>| file.index_type != IndexFileMeta::HASH;
    let mut index_changes = change.added_index.iter().chain(&change.removed_index);
    if change.removed.is_empty() && !index_changes.any(|file| is_derived(&file)) {
        return true;
    }
    let live: HashSet<_> = now.files.iter().map(|file| file.identity()).collect();
    let vectors = change.added_index.iter().flat_map(|index| &index.deletion_vectors);
    let marked: HashSet<_> = vectors.map(|vector| &vector.data_file).collect();
    let inputs =
        change.removed.iter().chain(then.files.iter().filter(|f| marked.contains(&f.file_name)));
    let (vectors_then, vectors_now) = (then.deletion_vectors(), now.deletion_vectors());
    let stands = |file: &Arc<DataFileMeta>| {
        let name = file.file_name.as_str();
        live.contains(&file.identity()) && vectors_then.get(name) == vectors_now.get(name)
    };
    if !inputs.into_iter().all(stands)
        || !change.removed_index.iter().all(|file| now.index_files.contains(file))
    {
        return false;
    }
    // A bucket has one file of vectors and one payload per level, and its levels must not overlap.
    let shape = |bucket: &'_ Bucket| {
        let levels = bucket.files.iter().filter(|file| schema.has_primary_key() && file.level > 0);
        let index =
            bucket.index_files.iter().filter(is_derived).map(|file| (0, file.file_name.clone()));
        levels.map(|file| (file.level, file.file_name.clone())).chain(index).collect::<HashSet<_>>()
    };
    mode == BucketMode::Unaware || shape(then) == shape(now)
}

/// Whether new rows are still in the right bucket.
fn is_routed_right(mode: BucketMode, id: &BucketId, then: &Files, now: &Files) -> bool {
    let hash_index = |files: &'_ Files| {
        let index =
            files.partition(&id.partition).flat_map(|(_, b)| b.index_files_of(IndexFileMeta::HASH));
        index.map(|file| file.file_name.clone()).collect_vec()
    };
    match mode {
        BucketMode::Fixed(count) => now
            .partition(&id.partition)
            .all(|(_, b)| b.files.is_empty() || b.total_buckets == count),
        BucketMode::Dynamic => hash_index(then) == hash_index(now),
        _ => true,
    }
}
