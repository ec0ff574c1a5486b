//! Sorts any number of rows within a budget.
//!
//! DataFusion sorts what fits in memory. Its own spilling fails when others have filled the pool,
//! and its merges gather rows by their number, so the runs are written and merged here.

use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;
use datafusion::execution::{TaskContext, async_try_stream};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::future::try_join_all;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{Batches, Budget, Feed, Spill, Stored, replay, without_limit};
use crate::merge::{BatchStream, batch_bytes, interleave_rows, pieces};
use crate::table::Table;

/// What sorting takes for a row, beyond a copy of it.
const BYTES_PER_ROW: usize = 32;
/// A merge holds a piece of each run, its keys, and a copy.
const COPIES_IN_MERGE: usize = 3;
const MOST_RUNS_IN_MERGE: usize = 128;

pub struct Sorter {
    schema: SchemaRef,
    ordering: LexOrdering,
    context: Arc<TaskContext>,
    budget: Budget,
    spill: Spill,
    held: Vec<RecordBatch>,
    runs: Vec<Vec<Stored>>,
}

impl Sorter {
    pub fn new(
        schema: SchemaRef,
        ordering: LexOrdering,
        context: &TaskContext,
        budget: Budget,
        spill: Spill,
    ) -> Self {
        let context = without_limit(context, context.session_config().batch_size(), None);
        Self { schema, ordering, context, budget, spill, held: Vec::new(), runs: Vec::new() }
    }

    /// Sorts a table's rows ascending by the columns at these positions, with NULL first. `None` if
    /// there is nothing to sort by.
    pub fn of(table: &Table, schema: &SchemaRef, by: &[usize]) -> Option<Self> {
        let column = |at: &usize| Column::new(schema.field(*at).name(), *at);
        let keys = by.iter().map(|at| PhysicalSortExpr::new_default(Arc::new(column(at))));
        let (ordering, runtime) = (LexOrdering::new(keys)?, table.compute().runtime());
        let context = TaskContext::default().with_runtime(Arc::clone(&runtime));
        let (budget, spill) = (Budget::of(table, "Sort"), Spill::new(runtime));
        Some(Self::new(Arc::clone(schema), ordering, &context, budget, spill))
    }

    pub fn sort(mut self, mut input: Batches) -> Batches {
        let sorted = async move {
            while let Some(batch) = input.try_next().await? {
                self.push(batch).await?;
            }
            drop(input);
            self.finish().await
        };
        sorted.try_flatten_stream().boxed()
    }

    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for piece in pieces(batch, self.budget.batch_bytes()) {
            let bytes = 2 * batch_bytes(&piece) + BYTES_PER_ROW * piece.num_rows();
            if !self.budget.try_grow(bytes) {
                self.spill_held().await?;
                self.budget.resize(bytes);
            }
            self.held.push(self.budget.to_hold(&piece)?);
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Batches> {
        let sorted = match self.runs.is_empty() {
            true => self.sort_held()?,
            false => self.merge_runs().await?,
        };
        let budget = self.budget;
        let cut = move |batch| stream::iter(pieces(batch, budget.batch_bytes())).map(Ok);
        Ok(sorted.map_ok(cut).try_flatten().boxed())
    }

    fn sort_held(&mut self) -> Result<Batches> {
        let held = stream::iter(mem::take(&mut self.held)).map(Ok).boxed();
        let sort = SortExec::new(self.ordering.clone(), Feed::of(Arc::clone(&self.schema), held));
        Ok(sort.execute(0, Arc::clone(&self.context))?.boxed())
    }

    async fn spill_held(&mut self) -> Result<()> {
        if !self.held.is_empty() {
            let sorted = self.sort_held()?;
            self.write_run(sorted).await?;
        }
        Ok(())
    }

    async fn write_run(&mut self, mut sorted: Batches) -> Result<()> {
        let (mut run, most) = (Vec::new(), (self.budget.batch_bytes() / 4).min(1 << 20));
        while let Some(batch) = sorted.try_next().await? {
            for piece in pieces(batch, most) {
                run.push(self.spill.put(&piece)?);
            }
            tokio::task::yield_now().await;
        }
        self.runs.push(run);
        Ok(())
    }

    /// Merges neighbouring runs into longer ones, until one merge can take all.
    async fn merge_runs(&mut self) -> Result<Batches> {
        self.spill_held().await?;
        loop {
            let mut runs = mem::take(&mut self.runs).into_iter().peekable();
            self.spill = self.spill.another();
            while runs.peek().is_some() {
                self.budget.resize(0);
                let mut group = Vec::new();
                while let Some(run) = runs.next_if(|run| self.admits(run, group.len())) {
                    group.push(replay(run));
                }
                let rows = self.context.session_config().batch_size();
                let merged = merge_sorted(Arc::clone(&self.schema), &self.ordering, group, rows);
                if self.runs.is_empty() && runs.peek().is_none() {
                    return Ok(merged);
                }
                self.write_run(merged).await?;
            }
        }
    }

    /// Reserves room for a run in a merge that has `others`.
    fn admits(&self, run: &[Stored], others: usize) -> bool {
        let weight = |piece: &Stored| COPIES_IN_MERGE * piece.bytes + BYTES_PER_ROW * piece.rows;
        let bytes = run.iter().map(weight).max().unwrap_or(0);
        if others < 2 {
            self.budget.resize(self.budget.size() + bytes);
            return true;
        }
        others < MOST_RUNS_IN_MERGE && self.budget.try_grow(bytes)
    }
}

/// The rows of `input`, in the order of [`Sorter::of`].
pub fn sort_batches(
    table: &Table,
    schema: &SchemaRef,
    input: BatchStream,
    by: &[usize],
) -> BatchStream {
    match Sorter::of(table, schema, by) {
        Some(sorter) => sorter.sort(input.err_into().boxed()).err_into().boxed(),
        None => input,
    }
}

/// One sorted input of a merge.
struct Cursor {
    input: Batches,
    batch: RecordBatch,
    keys: Rows,
    /// The first row that is not given out yet.
    next: usize,
}

impl Cursor {
    async fn refill(&mut self, ordering: &LexOrdering, converter: &RowConverter) -> Result<()> {
        while self.next == self.batch.num_rows()
            && let Some(batch) = self.input.try_next().await?
        {
            let key =
                |key: &PhysicalSortExpr| key.evaluate_to_sort_column(&batch).map(|c| c.values);
            self.keys = converter
                .convert_columns(&ordering.iter().map(key).collect::<Result<Vec<_>>>()?)?;
            (self.batch, self.next) = (batch, 0);
        }
        Ok(())
    }
}

/// Merges sorted streams into batches of at most `rows` rows. It holds one batch of each.
pub fn merge_sorted(
    schema: SchemaRef,
    ordering: &LexOrdering,
    inputs: Vec<Batches>,
    rows: usize,
) -> Batches {
    let ordering = ordering.clone();
    let merged = async_try_stream(move |mut output| async move {
        let field = |key: &PhysicalSortExpr| {
            key.expr.data_type(&schema).map(|own| SortField::new_with_options(own, key.options))
        };
        let converter = RowConverter::new(ordering.iter().map(field).try_collect()?)?;
        let cursor = |input| {
            let batch = RecordBatch::new_empty(Arc::clone(&schema));
            Cursor { input, batch, keys: converter.empty_rows(0, 0), next: 0 }
        };
        let mut cursors = inputs.into_iter().map(cursor).collect_vec();
        loop {
            let spent = cursors.iter_mut().filter(|cursor| cursor.next == cursor.batch.num_rows());
            try_join_all(spent.map(|cursor| cursor.refill(&ordering, &converter)).collect_vec())
                .await?;
            cursors.retain(|cursor| cursor.next < cursor.batch.num_rows());
            if cursors.is_empty() {
                return Ok(());
            }
            let sources = cursors.iter().map(|cursor| cursor.batch.clone()).collect_vec();
            for window in next_window(&mut cursors).chunks(rows) {
                output.emit(interleave_rows(&schema, &sources, window)?).await;
            }
        }
    });
    merged.boxed()
}

/// The rows up to the lowest last key, in order: no input has an unread row below that.
fn next_window(cursors: &mut [Cursor]) -> Vec<(usize, usize)> {
    fn last(cursor: &Cursor) -> &[u8] {
        cursor.keys.row(cursor.batch.num_rows() - 1).data()
    }
    let (mut window, mut ends) = (Vec::new(), Vec::new());
    let bound = cursors.iter().map(last).min().unwrap_or_default();
    for (input, cursor) in cursors.iter().enumerate() {
        // Taking whole batches also keeps an input that is out of order from stalling the merge.
        let (is_whole, before) = (last(cursor) == bound, window.len());
        let rows = cursor.next..cursor.batch.num_rows();
        let rows = rows.map(|row| (cursor.keys.row(row).data(), (input as u32, row as u32)));
        window.extend(rows.take_while(|(key, _)| is_whole || *key <= bound));
        ends.push(cursor.next + window.len() - before);
    }
    // The stable sort finds the sorted stretches, and only merges them.
    window.sort_by_key(|(key, _)| *key);
    let window =
        window.into_iter().map(|(_, (input, row))| (input as usize, row as usize)).collect();
    cursors.iter_mut().zip(ends).for_each(|(cursor, end)| cursor.next = end);
    window
}
