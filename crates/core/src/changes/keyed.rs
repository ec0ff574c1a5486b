//! The changes of a key table: by looking up a few keys in both versions, or by merging both.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use headwater_base::Result;
use headwater_spec::{BucketId, arrow_schema};
use itertools::Itertools;

use super::compare::Comparison;
use super::delta::Piece;
use super::view::View;
use super::{ChangeBatch, ChangeRead, ChangeStream};
use crate::memory::sort_batches;
use crate::merge::{Keys, Layout, Merger, SortedRun, Versions, filter_rows, windows};
use crate::read::{DataFile, Lookup, Rows, TableRead, deletion_vector};
use crate::scan::{KeyedFile, SplitFile, sorted_runs};

const CONCURRENT_FILES: usize = 8;

/// The files that one version has for some keys.
#[derive(Debug, Clone)]
pub struct Side {
    pub view: View,
    pub files: Vec<(BucketId, KeyedFile)>,
}

impl Side {
    pub fn new(view: &View) -> Self {
        Self { view: view.clone(), files: Vec::new() }
    }

    pub fn num_rows(&self) -> u64 {
        self.files.iter().map(|(_, file)| file.file.meta.row_count.max(0) as u64).sum()
    }

    /// Sequence numbers count within a bucket, so each bucket is merged on its own.
    pub fn by_bucket(&self) -> Vec<(BucketId, Vec<KeyedFile>)> {
        let buckets = self.files.iter().cloned().into_group_map();
        buckets.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).collect()
    }
}

/// Merges both sides whole, and compares them as they stream by.
pub async fn compare_all(read: ChangeRead, sides: [Side; 2]) -> Result<ChangeStream> {
    let comparison = Comparison::new(&read)?;
    let layout = Arc::clone(comparison.layout());
    let mut merged = Vec::new();
    // A run's level stands for its side here.
    for (level, side) in (0..).zip(&sides) {
        let view = &side.view;
        let fields = view.fields(layout.value_fields());
        let keys = view.predicate(&read.key_predicate()?);
        let source = TableRead::new(&view.table, &fields).with_metrics(read.metrics.clone());
        for (bucket, files) in side.by_bucket() {
            let merger = Merger::new(view.table.schema(), &fields)?;
            let runs = source.runs_to_query(&bucket, &sorted_runs(files), &merger, &keys).await?;
            let stored = Arc::clone(merger.layout());
            let rows = windows(Arc::clone(&stored), runs).map(move |window| {
                let live = merger.merge(&window?)?.without_deletes();
                Result::<_>::Ok(stream::iter(live.into_batches()))
            });
            let batches = view.show(rows.try_flatten().boxed(), stored.fields(), layout.fields());
            merged.push(SortedRun { level, batches });
        }
    }
    let changes = windows(layout, merged).map(move |window| {
        let sides: (Vec<_>, Vec<_>) = window?.into_iter().partition(|rows| rows.level == 0);
        comparison.changes(sides.into())
    });
    Ok(changes.boxed())
}

/// Fetches every version of the touched keys from both sides, and compares what they merge to.
pub async fn look_up(
    read: ChangeRead,
    sides: [Side; 2],
    touched: Vec<Piece>,
) -> Result<ChangeStream> {
    let mut sources = BTreeMap::new();
    for (index, side) in sides.into_iter().enumerate() {
        for (bucket, file) in side.files {
            let source = sources.entry((bucket.clone(), file.file.meta.file_name.clone()));
            let sides = [None, None];
            let source = source.or_insert(Source { bucket, file: file.clone(), sides });
            source.sides[index] = Some(file.file);
        }
    }
    let key_layout = Arc::new(Layout::new(read.table.schema(), &[])?);
    let probes = distinct_keys(&read, &key_layout, touched)?;
    let finder = Arc::new(Finder {
        comparison: Comparison::new(&read)?,
        sources: sources.into_values().collect(),
        key_layout,
        read,
    });
    let cores = finder.read.table.compute().parallelism;
    let changes = probes.map(move |probes| {
        let finder = Arc::clone(&finder);
        SpawnedTask::spawn(async move { finder.changes(&probes?).await })
    });
    Ok(changes.buffered(cores).map(|done| done?).boxed())
}

/// The keys of some pieces, ascending and each once.
fn distinct_keys(
    read: &ChangeRead,
    layout: &Arc<Layout>,
    pieces: Vec<Piece>,
) -> Result<BoxStream<'static, Result<Versions>>> {
    let (key, predicate) = (read.table.schema().key_fields()?, read.key_predicate()?);
    let is_sorted = pieces.len() == 1;
    let mut keys = read.pieces(pieces, &key, &predicate);
    if !is_sorted {
        keys = sort_batches(&read.table, &arrow_schema(&key), keys, layout.key_positions());
    }
    let (layout, mut previous) = (Arc::clone(layout), None::<Keys>);
    let distinct = keys.map(move |batch| {
        let batch = batch?;
        let keys = layout.keys(&batch)?;
        let before = |row: usize| match row.checked_sub(1) {
            Some(row) => Some(keys.get(row)),
            None => previous.as_ref().and_then(Keys::last),
        };
        let is_new = (0..keys.len()).map(|row| before(row) != Some(keys.get(row))).collect();
        let wanted = &predicate.mask(&key, &batch)? & &is_new;
        previous = Some(keys).filter(|keys| !keys.is_empty()).or(previous.take());
        Versions::new(&layout, filter_rows(&batch, wanted)?, 0)
    });
    Ok(distinct.boxed())
}

/// A file of either version. One that both have is read once.
struct Source {
    bucket: BucketId,
    file: KeyedFile,
    /// Its level and vector in each version that has it.
    sides: [Option<SplitFile>; 2],
}

struct Finder {
    read: ChangeRead,
    key_layout: Arc<Layout>,
    comparison: Comparison,
    /// By bucket.
    sources: Vec<Source>,
}

impl Finder {
    async fn changes(&self, probes: &Versions) -> Result<ChangeBatch> {
        let mut sides = [Vec::new(), Vec::new()];
        for bucket in self.sources.chunk_by(|a, b| a.bucket == b.bucket) {
            let reads = bucket.iter().map(|source| self.versions(source, probes)).collect_vec();
            let found: Vec<_> =
                stream::iter(reads).buffered(CONCURRENT_FILES).try_collect().await?;
            for (index, side) in sides.iter_mut().enumerate() {
                let versions = found.iter().filter_map(|sides| sides[index].clone()).collect_vec();
                let live = self.comparison.merger.merge(&versions)?.without_deletes();
                side.push(live.into_versions(self.comparison.layout())?);
            }
        }
        self.comparison.changes(sides)
    }

    /// The rows that a file has for the keys, as far as they are live in each version.
    async fn versions(&self, source: &Source, probes: &Versions) -> Result<[Option<Versions>; 2]> {
        let (table, bucket) = (&self.read.table, &source.bucket);
        let unmarked = SplitFile::whole(Arc::clone(&source.file.file.meta));
        let lookup =
            Lookup::new(table, bucket, vec![KeyedFile { file: unmarked, ..source.file.clone() }])?;
        let mut versions = [None, None];
        let Some(hits) = lookup.find(&self.key_layout, probes).await?.pop() else {
            return Ok(versions);
        };
        let mut live = [Rows::new(), Rows::new()];
        for (live, file) in live.iter_mut().zip(&source.sides) {
            let Some(file) = file else { continue };
            *live = &hits.rows - &*deletion_vector(table, bucket, file).await?.unwrap_or_default();
        }
        let fetched = &live[0] | &live[1];
        let (layout, metrics) = (self.comparison.layout(), &self.read.metrics);
        let opened = DataFile::open(table, bucket, &source.file.file.meta).await?;
        metrics.files_opened.add(1);
        let batch = opened.fetch(layout.fields(), fetched.clone(), metrics).await?;
        for (index, file) in source.sides.iter().enumerate() {
            let Some(file) = file else { continue };
            let is_live = fetched.iter().map(|row| live[index].contains(row)).collect();
            versions[index] =
                Some(Versions::new(layout, filter_rows(&batch, is_live)?, file.meta.level)?);
        }
        Ok(versions)
    }
}
