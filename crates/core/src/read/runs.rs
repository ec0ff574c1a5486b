//! Opens any number of sorted runs for a merge, within the memory pool.
//!
//! Runs for which there is no room are first copied to disk, in small batches. Those of level 0 are
//! combined on the way, a few at a time, until all that are left can be read at once.

use std::sync::Arc;

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::{BucketId, Datum, RowKind};
use itertools::Itertools;

use super::{DataFile, FileRead, TableRead};
use crate::memory::{Budget, Spill, replay};
use crate::merge::{
    BatchStream, COMBINED, Layout, Merger, SEQUENCE_NUMBER_ID, SortedRun, VALUE_KIND_ID, pieces,
    windows,
};
use crate::scan::{Predicate, Run, SplitFile};
use crate::storage::read_all;

/// What a merge takes for a row of a window, beyond the row and its copy.
const BYTES_PER_ROW: usize = 64;

/// A run, and about how much memory merging it takes.
struct Source {
    run: SortedRun,
    bytes: usize,
}

/// How the files of a merge are read.
#[derive(Clone)]
struct RunRead {
    read: TableRead,
    bucket: BucketId,
    layout: Arc<Layout>,
    keys: Predicate,
    /// Whether to use a file's highest sequence number for all its rows, and decode none.
    skip_sequence_numbers: bool,
    /// Whether `+I` may stand for `+U`, so that only files with deletes have their kinds decoded.
    skip_kinds: bool,
}

impl TableRead {
    /// The runs' rows whose keys match, with their true sequence numbers and kinds.
    pub async fn runs(
        &self,
        bucket: &BucketId,
        runs: &[Run],
        layout: &Arc<Layout>,
        keys: &Predicate,
    ) -> Result<Vec<SortedRun>> {
        RunRead::new(self, bucket, layout, keys).open_all(runs).await
    }

    /// Like [`Self::runs`], with sequence numbers and kinds only as exact as merging needs.
    pub async fn runs_to_query(
        &self,
        bucket: &BucketId,
        runs: &[Run],
        merger: &Merger,
        keys: &Predicate,
    ) -> Result<Vec<SortedRun>> {
        let ranges = runs.iter().map(Run::sequence_numbers).sorted_by_key(|range| *range.start());
        let disjoint = ranges.tuple_windows().all(|(older, newer)| older.end() < newer.start());
        let read = RunRead::new(self, bucket, merger.layout(), keys);
        RunRead { skip_sequence_numbers: disjoint, skip_kinds: true, ..read }.open_all(runs).await
    }

    /// Runs that are so narrow that none is ever spilled, with no true sequence numbers.
    pub(super) fn keys_of_runs(
        &self,
        bucket: &BucketId,
        runs: &[Run],
        layout: &Arc<Layout>,
        keys: &Predicate,
    ) -> Vec<SortedRun> {
        let read = RunRead::new(self, bucket, layout, keys);
        let read = RunRead { skip_sequence_numbers: true, skip_kinds: true, ..read };
        runs.iter().map(|run| read.run(run)).collect()
    }
}

impl RunRead {
    fn new(read: &TableRead, bucket: &BucketId, layout: &Arc<Layout>, keys: &Predicate) -> Self {
        Self {
            read: read.clone(),
            bucket: bucket.clone(),
            layout: Arc::clone(layout),
            keys: keys.clone(),
            skip_sequence_numbers: false,
            skip_kinds: false,
        }
    }

    async fn open_all(self, runs: &[Run]) -> Result<Vec<SortedRun>> {
        let table = &self.read.table;
        if runs.len() < 2 || table.compute().memory_limit().is_none() {
            return Ok(runs.iter().map(|run| self.run(run)).collect());
        }
        let mut sources = read_all(runs.iter().map(|run| self.source(run)).collect()).await?;
        let budget = Budget::of(table, "Merge");
        let total =
            |sources: &[Source]| sources.iter().map(|s| s.bytes).fold(0, usize::saturating_add);
        if !budget.try_resize(total(&sources)) {
            // The oldest runs are the largest, and the most worth sparing the copy.
            let mut room = Some(budget.available() / 2);
            let has_room = |source: &&Source| {
                room = room.and_then(|room| room.checked_sub(source.bytes));
                room.is_some()
            };
            let spared = sources.iter().take_while(has_room).count();
            let mut others = sources.split_off(spared);
            self.read.metrics.runs_spilled.add(others.len());
            loop {
                others = self.spill_in_groups(others, &budget).await?;
                let bytes = total(&sources).saturating_add(total(&others));
                if budget.try_resize(bytes)
                    || others.iter().filter(|s| s.run.level <= 0).count() < 2
                {
                    budget.resize(bytes);
                    break;
                }
            }
            sources.extend(others);
        }
        let budget = Arc::new(budget);
        let reserved = |Source { run, .. }| {
            let budget = Arc::clone(&budget);
            let batches = run.batches.inspect(move |_| {
                let _held_until_the_end = &budget;
            });
            SortedRun { level: run.level, batches: batches.boxed() }
        };
        Ok(sources.into_iter().map(reserved).collect())
    }

    async fn source(&self, run: &Run) -> Result<Source> {
        let mut bytes = 0;
        if let Some(file) = run.0.first() {
            let file = DataFile::open(&self.read.table, &self.bucket, &file.meta).await?;
            bytes = file.reader_memory(self.layout.fields());
        }
        Ok(Source { run: self.run(run), bytes })
    }

    /// Copies the runs to disk. Neighbours of level 0 become one, as many as can be read at once.
    async fn spill_in_groups(&self, sources: Vec<Source>, budget: &Budget) -> Result<Vec<Source>> {
        let merger = Merger::new(self.read.table.schema(), self.layout.value_fields())?;
        let spill = Spill::new(self.read.table.compute().runtime());
        let (mut sources, mut spilled) = (sources.into_iter().peekable(), Vec::new());
        while let Some(first) = sources.next() {
            budget.resize(first.bytes);
            let (level, mut group) = (first.run.level, vec![first.run]);
            let joins = |next: &Source, others: usize| {
                let is_needed = others == 1 && next.run.level == COMBINED;
                level <= 0 && next.run.level <= 0 && (budget.try_grow(next.bytes) || is_needed)
            };
            while let Some(next) = sources.next_if(|next| joins(next, group.len())) {
                group.push(next.run);
            }
            let mut stored = Vec::new();
            let mut windows = windows(Arc::clone(&self.layout), group);
            while let Some(window) = windows.try_next().await? {
                let rows = merger.combine(&window)?.into_versions(&self.layout)?;
                let mut start = 0;
                for piece in pieces(rows.batch.clone(), (budget.batch_bytes() / 4).min(1 << 20)) {
                    // A key's versions stay in one batch.
                    let last = (start + piece.num_rows()).min(rows.keys.len()).saturating_sub(1);
                    let end = rows.keys.seek(last, |key| key <= rows.keys.get(last));
                    if start < end {
                        stored.push(spill.put(&rows.batch.slice(start, end - start))?);
                    }
                    start = end;
                }
            }
            let bytes =
                stored.iter().map(|piece| 2 * piece.bytes + BYTES_PER_ROW * piece.rows).max();
            let level = if level > 0 { level } else { COMBINED };
            let run = SortedRun { level, batches: replay(stored).err_into().boxed() };
            spilled.push(Source { run, bytes: bytes.unwrap_or(0) });
        }
        Ok(spilled)
    }

    fn run(&self, run: &Run) -> SortedRun {
        let read = self.clone();
        let files = stream::iter(run.0.clone());
        let batches = files.flat_map(move |file| read.clone().file(file).try_flatten_stream());
        SortedRun { level: run.level(), batches: batches.boxed() }
    }

    async fn file(self, file: SplitFile) -> Result<BatchStream> {
        let (mut opened, deleted) = self.read.open(&self.bucket, &file).await?;
        if self.skip_sequence_numbers {
            opened.assume(SEQUENCE_NUMBER_ID, Datum::Int(file.meta.max_sequence_number));
        }
        if self.skip_kinds && !file.meta.may_have_deletes() {
            opened.assume(VALUE_KIND_ID, Datum::Int(RowKind::Insert as i64));
        }
        let request = FileRead { fields: self.layout.fields(), rows: opened.all_rows(), deleted };
        let batches = self.read.read_matching(&opened, request, &self.keys).await?;
        if self.keys.is_true() {
            return Ok(batches);
        }
        // Pages prune differently in each file, so a key that does not match may lack versions.
        Ok(batches.map(move |batch| self.keys.filter(self.layout.fields(), &batch?)).boxed())
    }
}
