//! A split: files that are read together, apart from all others.

use std::ops::RangeInclusive;
use std::sync::Arc;

use headwater_spec::{Bucket, BucketId, DataFileMeta, DeletionVectorMeta, IndexFileMeta};
use serde::{Deserialize, Serialize, Serializer};

/// A data file, and where its deletion vector is if it has one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SplitFile {
    pub meta: Arc<DataFileMeta>,
    #[serde(serialize_with = "without_other_vectors")]
    pub deletions: Option<(Arc<IndexFileMeta>, DeletionVectorMeta)>,
}

/// Files of one level that are read one after another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run(pub Vec<SplitFile>);

/// The share of a split that one reader takes, in thousandths. The reader rounds both ends to row
/// groups, so neighbouring parts meet exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub start: u32,
    pub end: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Split {
    pub bucket: BucketId,
    /// Oldest first.
    pub runs: Vec<Run>,
    /// Whether rows must go through the merge engine. If not, there is one file.
    pub needs_merge: bool,
    pub part: Part,
}

/// An index file lists the vectors of a whole bucket, which each file would repeat.
fn without_other_vectors<S: Serializer>(
    deletions: &Option<(Arc<IndexFileMeta>, DeletionVectorMeta)>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let bare = |index: &IndexFileMeta| IndexFileMeta {
        index_type: index.index_type.clone(),
        file_name: index.file_name.clone(),
        deletion_vectors: Vec::new(),
        external_path: index.external_path.clone(),
        global_index: None,
        ..*index
    };
    deletions.as_ref().map(|(index, vector)| (bare(index), vector)).serialize(serializer)
}

impl SplitFile {
    /// A file with no deletion vector.
    pub fn whole(meta: Arc<DataFileMeta>) -> Self {
        Self { meta, deletions: None }
    }

    /// Every file of a bucket.
    pub fn all(bucket: &Bucket) -> Vec<Self> {
        let vectors = bucket.deletion_vectors();
        let file = |meta: &Arc<DataFileMeta>| {
            let vector = vectors.get(meta.file_name.as_str());
            let deletions = vector.map(|&(index, vector)| (Arc::clone(index), vector.clone()));
            Self { meta: Arc::clone(meta), deletions }
        };
        bucket.files.iter().map(file).collect()
    }

    /// The rows that its vector leaves, unless an old writer did not count them.
    pub fn live_rows(&self) -> Option<i64> {
        let deleted = self.deletions.as_ref().map_or(Some(0), |(_, vector)| vector.cardinality);
        Some(self.meta.row_count - deleted?)
    }
}

impl Run {
    pub fn level(&self) -> i32 {
        self.0.first().map_or(0, |file| file.meta.level)
    }

    pub fn sequence_numbers(&self) -> RangeInclusive<i64> {
        let min = self.0.iter().map(|file| file.meta.min_sequence_number).min();
        let max = self.0.iter().map(|file| file.meta.max_sequence_number).max();
        min.unwrap_or(0)..=max.unwrap_or(0)
    }
}

impl Part {
    pub const WHOLE: Self = Self { start: 0, end: 1000 };

    /// This part of `count` row groups.
    pub fn of(self, count: usize) -> std::ops::Range<usize> {
        let whole = Self::WHOLE.end as usize;
        let round = |share: u32| (share as usize * count + whole / 2) / whole;
        round(self.start)..round(self.end)
    }
}

impl Split {
    pub fn raw(bucket: &BucketId, file: SplitFile) -> Self {
        Self { needs_merge: false, ..Self::merged(bucket, vec![Run(vec![file])]) }
    }

    pub fn merged(bucket: &BucketId, runs: Vec<Run>) -> Self {
        Self { bucket: bucket.clone(), runs, needs_merge: true, part: Part::WHOLE }
    }

    pub fn files(&self) -> impl Iterator<Item = &SplitFile> {
        self.runs.iter().flat_map(|run| &run.0)
    }

    pub fn size(&self) -> u64 {
        self.files().map(|file| file.meta.file_size).sum()
    }

    /// How many rows a read gives, if the metadata tells.
    pub fn exact_rows(&self) -> Option<i64> {
        if self.needs_merge { None } else { self.files().map(SplitFile::live_rows).sum() }
    }
}

/// Deals splits, in order, into at most `readers` shares of equal work, cutting where need be.
pub fn spread(splits: Vec<Split>, readers: usize) -> Vec<Vec<Split>> {
    /// Less work than this is not worth a task, or a cut.
    const MIN_BYTES: u64 = 1 << 20;
    const OPEN_FILE_BYTES: u64 = 16 << 10;
    let work =
        |split: &Split| (split.size() + split.files().count() as u64 * OPEN_FILE_BYTES).max(1);
    let total: u64 = splits.iter().map(work).sum();
    let readers = (total / MIN_BYTES).clamp(1, readers.max(1) as u64);
    let share = total.div_ceil(readers).max(1);
    let sliver = (share / 16).max(MIN_BYTES / 2);

    let mut shares = vec![Vec::new(); readers as usize];
    let mut offset = 0;
    for split in splits {
        let size = work(&split);
        let inner =
            (offset + sliver).div_ceil(share)..=(offset + size).saturating_sub(sliver) / share;
        let mut start = offset;
        for end in inner.map(|reader| reader * share).chain([offset + size]) {
            let thousandths = |at: u64| ((at - offset) * u64::from(Part::WHOLE.end) / size) as u32;
            let part = Part { start: thousandths(start), end: thousandths(end) };
            let reader = (start.midpoint(end) / share).min(readers - 1);
            shares[reader as usize].push(Split { part, ..split.clone() });
            start = end;
        }
        offset += size;
    }
    shares
}
