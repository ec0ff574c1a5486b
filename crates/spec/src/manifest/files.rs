//! The live files of a table, bucket by bucket, and changes to them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use imbl::OrdMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    BinaryRow, DataFileMeta, DeletionVectorMeta, FileKind, IndexFileMeta, IndexManifestEntry,
    ManifestEntry,
};

/// One bucket of one partition.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BucketId {
    pub partition: BinaryRow,
    pub bucket: i32,
}

/// The live files of one bucket.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    /// How many buckets its partition was hashed over: negative if that is not fixed, and 0 if
    /// its files disagree.
    pub total_buckets: i32,
    /// In the order in which they were added.
    pub files: Vec<Arc<DataFileMeta>>,
    pub index_files: Vec<Arc<IndexFileMeta>>,
}

/// What one commit does to one bucket.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BucketChange {
    /// Recorded with the added files.
    pub total_buckets: i32,
    pub added: Vec<Arc<DataFileMeta>>,
    pub removed: Vec<Arc<DataFileMeta>>,
    pub changelog: Vec<Arc<DataFileMeta>>,
    pub added_index: Vec<Arc<IndexFileMeta>>,
    pub removed_index: Vec<Arc<IndexFileMeta>>,
}

/// What one commit does.
pub type Changes = BTreeMap<BucketId, BucketChange>;

/// The live files of a snapshot. Versions share all that did not change between them, so a commit
/// costs what it changes.
#[derive(Debug, Clone, Default)]
pub struct Files {
    /// None is empty.
    buckets: OrdMap<BucketId, Arc<Bucket>>,
    num_partitions: usize,
    num_files: usize,
    num_level_0_files: usize,
    /// How many buckets with data files have each `total_buckets`.
    scales: OrdMap<i32, usize>,
}

impl Bucket {
    /// The deletion vectors, by the name of their data file.
    pub fn deletion_vectors(&self) -> HashMap<&str, (&Arc<IndexFileMeta>, &DeletionVectorMeta)> {
        let vectors = self.index_files.iter().flat_map(|index| {
            index.deletion_vectors.iter().map(move |meta| (meta.data_file.as_str(), (index, meta)))
        });
        vectors.collect()
    }

    pub fn index_files_of(&self, index_type: &str) -> impl Iterator<Item = &Arc<IndexFileMeta>> {
        self.index_files.iter().filter(move |file| file.index_type == index_type)
    }

    pub fn num_level_0_files(&self) -> usize {
        self.files.iter().filter(|file| file.level == 0).count()
    }

    /// Whether level 0 has a file of ours. Another engine compacts its own, and would fail to if we
    /// came first.
    pub fn has_own_level_0(&self) -> bool {
        self.files.iter().any(|file| file.level == 0 && file.is_ours())
    }

    /// The sequence number of the next row written here.
    pub fn next_sequence_number(&self) -> i64 {
        let highest = self.files.iter().map(|file| file.max_sequence_number).max();
        highest.map_or(0, |highest| highest.saturating_add(1))
    }

    /// The change that empties this bucket.
    pub fn removal(&self) -> BucketChange {
        BucketChange {
            total_buckets: self.total_buckets,
            removed: self.files.clone(),
            removed_index: self.index_files.clone(),
            ..BucketChange::default()
        }
    }

    pub fn apply(&mut self, change: &BucketChange) {
        if !change.removed.is_empty() {
            let removed: HashSet<_> = change.removed.iter().map(|file| file.identity()).collect();
            self.files.retain(|file| !removed.contains(&file.identity()));
        }
        for file in &change.added {
            self.add(Arc::clone(file), change.total_buckets);
        }
        let removed: HashSet<_> = change.removed_index.iter().map(|file| &file.file_name).collect();
        self.index_files.retain(|file| !removed.contains(&file.file_name));
        self.index_files.extend(change.added_index.iter().cloned());
    }

    fn add(&mut self, file: Arc<DataFileMeta>, total_buckets: i32) {
        let agrees = self.files.is_empty() || self.total_buckets == total_buckets;
        self.total_buckets = if agrees { total_buckets } else { 0 };
        self.files.push(file);
    }
}

impl BucketChange {
    pub fn new(total_buckets: i32) -> Self {
        Self { total_buckets, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty()
            && self.removed.is_empty()
            && self.changelog.is_empty()
            && !self.changes_index()
    }

    /// Whether it adds this file, at whichever level.
    pub fn keeps(&self, file: &DataFileMeta) -> bool {
        self.added.iter().any(|added| added.file_name == file.file_name)
    }

    pub fn changes_index(&self) -> bool {
        !self.added_index.is_empty() || !self.removed_index.is_empty()
    }

    /// Extends this change by one that follows it. A file added and then removed is left out.
    pub fn then(&mut self, later: Self) {
        fn cancel<T>(added: &mut Vec<Arc<T>>, removed: &mut Vec<Arc<T>>, later: Vec<Arc<T>>) {
            for file in later {
                match added.iter().position(|own| Arc::ptr_eq(own, &file)) {
                    Some(position) => drop(added.remove(position)),
                    None => removed.push(file),
                }
            }
        }
        cancel(&mut self.added, &mut self.removed, later.removed);
        cancel(&mut self.added_index, &mut self.removed_index, later.removed_index);
        if !later.added.is_empty() {
            self.total_buckets = later.total_buckets;
        }
        self.added.extend(later.added);
        self.changelog.extend(later.changelog);
        self.added_index.extend(later.added_index);
    }
}

impl Files {
    /// The files that are left after these entries, in order.
    pub fn from_entries<'a>(
        entries: impl IntoIterator<Item = &'a ManifestEntry>,
        index: &[IndexManifestEntry],
    ) -> Self {
        let mut files = Self::default();
        files.replay(entries);
        files.set_index(index);
        files
    }

    pub fn get(&self, id: &BucketId) -> Option<&Arc<Bucket>> {
        self.buckets.get(id)
    }

    /// The bucket, which is empty if it has no files.
    pub fn bucket(&self, id: &BucketId) -> Arc<Bucket> {
        self.get(id).cloned().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&BucketId, &Arc<Bucket>)> + Clone {
        self.buckets.iter()
    }

    pub fn partition(
        &self,
        partition: &BinaryRow,
    ) -> impl Iterator<Item = (&BucketId, &Arc<Bucket>)> {
        let id = |bucket| BucketId { partition: partition.clone(), bucket };
        self.buckets.range(id(i32::MIN)..=id(i32::MAX))
    }

    pub fn num_partitions(&self) -> usize {
        self.num_partitions
    }

    pub fn num_buckets(&self) -> usize {
        self.buckets.len()
    }

    pub fn num_files(&self) -> usize {
        self.num_files
    }

    pub fn num_level_0_files(&self) -> usize {
        self.num_level_0_files
    }

    /// Whether every partition is hashed over this many buckets.
    pub fn are_all_in(&self, total_buckets: i32) -> bool {
        self.scales.iter().all(|(total, buckets)| *total == total_buckets || *buckets == 0)
    }

    /// The buckets whose files differ from those in `other`.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a BucketId> {
        let differs = |(id, bucket): &(&BucketId, &Arc<Bucket>)| {
            other.get(id).is_none_or(|theirs| !Arc::ptr_eq(bucket, theirs) && *bucket != theirs)
        };
        let only_theirs = other.buckets.keys().filter(|id| self.get(id).is_none());
        self.iter().filter(differs).map(|(id, _)| id).chain(only_theirs)
    }

    pub fn index_entries(&self) -> Vec<IndexManifestEntry> {
        let entries = self.iter().flat_map(|(id, bucket)| {
            bucket.index_files.iter().map(|file| IndexManifestEntry {
                partition: id.partition.clone(),
                bucket: id.bucket,
                file: Arc::clone(file),
            })
        });
        entries.collect()
    }

    pub fn apply(&mut self, changes: &Changes) {
        for (id, change) in changes {
            self.update(id.clone(), |bucket| bucket.apply(change));
        }
    }

    /// Applies manifest entries, in order.
    pub fn replay<'a>(&mut self, entries: impl IntoIterator<Item = &'a ManifestEntry>) {
        let merged = ManifestEntry::merge(entries).into_iter();
        for (id, entries) in merged.into_group_map_by(|entry| entry.bucket_id()) {
            let of_kind = |kind| entries.iter().filter(move |entry| entry.kind == kind);
            let removed = of_kind(FileKind::Delete).map(|entry| Arc::clone(&entry.file)).collect();
            self.update(id, |bucket| {
                bucket.apply(&BucketChange { removed, ..BucketChange::default() });
                for entry in of_kind(FileKind::Add) {
                    bucket.add(Arc::clone(&entry.file), entry.total_buckets);
                }
            });
        }
    }

    /// Replaces all index files.
    pub fn set_index(&mut self, entries: &[IndexManifestEntry]) {
        let indexed = self.iter().filter(|(_, bucket)| !bucket.index_files.is_empty());
        let mut index: BTreeMap<_, Vec<_>> = indexed.map(|(id, _)| (id.clone(), vec![])).collect();
        for IndexManifestEntry { partition, bucket, file } in entries {
            let id = BucketId { partition: partition.clone(), bucket: *bucket };
            index.entry(id).or_default().push(Arc::clone(file));
        }
        for (id, files) in index {
            if self.get(&id).is_none_or(|bucket| bucket.index_files != files) {
                self.update(id, |bucket| bucket.index_files = files);
            }
        }
    }

    fn update(&mut self, id: BucketId, change: impl FnOnce(&mut Bucket)) {
        let old = self.buckets.remove(&id);
        let is_alone = self.partition(&id.partition).next().is_none();
        self.num_partitions -= usize::from(is_alone && old.is_some());
        let mut bucket = old.map(Arc::unwrap_or_clone).unwrap_or_default();
        self.num_files -= bucket.files.len();
        self.num_level_0_files -= bucket.num_level_0_files();
        *self.scales.entry(bucket.total_buckets).or_default() -= bucket.files.len().min(1);
        change(&mut bucket);
        *self.scales.entry(bucket.total_buckets).or_default() += bucket.files.len().min(1);
        self.num_files += bucket.files.len();
        self.num_level_0_files += bucket.num_level_0_files();
        if !bucket.files.is_empty() || !bucket.index_files.is_empty() {
            self.num_partitions += usize::from(is_alone);
            self.buckets.insert(id, Arc::new(bucket));
        }
    }
}

impl ManifestEntry {
    pub fn new(
        kind: FileKind,
        id: &BucketId,
        total_buckets: i32,
        file: &Arc<DataFileMeta>,
    ) -> Self {
        Self {
            version: Self::VERSION,
            kind,
            partition: id.partition.clone(),
            bucket: id.bucket,
            total_buckets,
            file: Arc::clone(file),
        }
    }

    pub fn bucket_id(&self) -> BucketId {
        BucketId { partition: self.partition.clone(), bucket: self.bucket }
    }

    /// The same changes in the fewest entries: a `DELETE` cancels an earlier `ADD` of its file.
    pub fn merge<'a>(entries: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut merged = Vec::new();
        let mut added = HashMap::new();
        for entry in entries {
            let identity = (&entry.partition, entry.bucket, entry.file.identity());
            let earlier = match entry.kind {
                FileKind::Add => added.insert(identity, merged.len()),
                FileKind::Delete => added.remove(&identity),
            };
            if let Some(position) = earlier {
                merged[position] = None;
            }
            if entry.kind == FileKind::Add || earlier.is_none() {
                merged.push(Some(entry));
            }
        }
        merged.into_iter().flatten().collect()
    }
}
