//! Opens sorted runs for a merge, within the memory pool.

use std::sync::Arc;

use datafusion::arrow::array::BooleanArray;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::SpillManager;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{DataFile, FileRead, TableRead};
use crate::error::Result;
use crate::format::{Datum, RowKind};
use crate::merge::{
    BatchStream, Layout, Merger, SEQUENCE_NUMBER_ID, SortedRun, VALUE_KIND_ID, release_unused,
};
use crate::metadata::BucketId;
use crate::scan::{Predicate, Run, SplitFile};

/// Spilled runs are read back in batches this small, so that hundreds can be merged at once.
const SPILLED_BATCH_ROWS: usize = 512;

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

    /// A run that finds no room in the pool is first copied to disk, while the others wait.
    async fn open_all(self, runs: &[Run]) -> Result<Vec<SortedRun>> {
        let table = &self.read.table;
        let is_limited = table.environment().memory_limit().is_some() && runs.len() > 1;
        let reservation = is_limited.then(|| Arc::new(table.reservation("Merge")));
        let mut opened = Vec::new();
        for run in runs {
            let mut batches = self.run(run);
            if let Some((reservation, first)) = reservation.clone().zip(run.0.first()) {
                let file = DataFile::open(table, &self.bucket, &first.meta).await?;
                batches = match reservation.try_grow(file.reader_memory(self.layout.fields())) {
                    Ok(()) => batches.inspect(move |_| drop(Arc::clone(&reservation))).boxed(),
                    Err(_) => self.spill(batches).await?,
                };
            }
            opened.push(SortedRun { level: run.level(), batches });
        }
        Ok(opened)
    }

    fn run(&self, run: &Run) -> BatchStream {
        let read = self.clone();
        stream::iter(run.0.clone())
            .flat_map(move |file| read.clone().file(file).try_flatten_stream())
            .boxed()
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
        let exact = batches.map(move |batch| {
            let batch = batch?;
            let mask = BooleanArray::new(self.keys.mask(self.layout.fields(), &batch)?, None);
            Ok(filter_record_batch(&batch, &mask)?)
        });
        Ok(exact.boxed())
    }

    async fn spill(&self, mut batches: BatchStream) -> Result<BatchStream> {
        self.read.metrics.runs_spilled.add(1);
        let runtime = Arc::clone(&self.read.table.environment().runtime);
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let manager = SpillManager::new(runtime, metrics, Arc::clone(self.layout.schema()));
        let mut file = manager.create_in_progress_file("a sorted run")?;
        while let Some(batch) = batches.try_next().await? {
            for start in (0..batch.num_rows()).step_by(SPILLED_BATCH_ROWS) {
                let rows = SPILLED_BATCH_ROWS.min(batch.num_rows() - start);
                file.append_batch(&release_unused(&batch.slice(start, rows))?)?;
            }
        }
        Ok(match file.finish()? {
            Some(file) => manager.read_spill_as_stream(file, None)?.err_into().boxed(),
            None => stream::empty().boxed(),
        })
    }
}
