//! A join in parts: both inputs are divided by the hash of their keys, and joined part by part.
//!
//! A part whose left rows do not fit, as with one frequent key or no keys at all, is joined a chunk
//! at a time, and its right rows are read once for each. What has matched is kept as a bit per row.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::{RecordBatch, UInt32Array, UInt64Array};
use datafusion::arrow::compute::{SortOptions, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::common::{JoinType, Result};
use datafusion::execution::async_try_stream;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use futures::{StreamExt, TryStreamExt};
use headwater_core::memory::{Batches, Budget, Gatherer, Sorter, Stored, gathered, replay};
use headwater_core::merge::{batch_bytes, interleave_rows, pieces};
use headwater_spec::batch_of;
use itertools::Itertools;
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::Task;
use super::definition::{Collected, Join, Key, need};
use super::matches::{Hashed, Output, Table};
use crate::exec::bounded::operator::Emitter;

/// With more, the batches of each part would be too small.
const MOST_PARTS: usize = 512;

/// The left rows.
pub struct Parts {
    parts: Vec<Vec<Stored>>,
    /// For each part, the positions of the rows that have matched.
    matched: Vec<Mutex<RoaringTreemap>>,
    has_right_rows: AtomicBool,
    has_right_null: AtomicBool,
}

impl Parts {
    pub async fn new(join: &Join, task: &Task, collected: &Collected) -> Result<Self> {
        let batches = std::mem::take(&mut *collected.batches.lock());
        let (total, room) = (batches.iter().map(need).sum::<usize>(), task.budget().available());
        let parts = if total <= room || join.left_keys.is_empty() {
            vec![batches]
        } else {
            // Others may have taken some of the room when a part's turn comes.
            let count = total.div_ceil((room / 2).max(1)).min(MOST_PARTS);
            let parts =
                divide(replay(batches), join.left.schema(), &join.left_keys, count, task).await?;
            collected.budget.resize(0);
            parts
        };
        let matched = parts.iter().map(|_| Mutex::default()).collect();
        Ok(Self { parts, matched, has_right_rows: false.into(), has_right_null: false.into() })
    }

    /// All rows that a partition's right rows give, but for [`Self::left_rows`].
    pub fn join(self: Arc<Self>, join: Arc<Join>, right: Batches, task: &Task) -> Batches {
        let (schema, most) = (task.plan.schema(), task.budget().batch_bytes());
        let is_numbered = join.keeps_order(&task.plan);
        let widened = |schema: SchemaRef| if is_numbered { with_number(&schema) } else { schema };
        let (right_schema, output_schema) = (widened(join.right.schema()), widened(schema.clone()));
        let right = if is_numbered { numbered(right, Arc::clone(&right_schema)) } else { right };
        let output = Output::new(join, Arc::clone(&output_schema), task.batch_rows(), most);
        let own = task.clone();
        let mut rows = async_try_stream(|mut emitter| async move {
            self.join_all(&output, right, right_schema, &own, &mut emitter).await
        })
        .boxed();
        if is_numbered {
            let width = schema.fields().len();
            let number = Arc::new(Column::new(output_schema.field(width).name(), width));
            let order = [PhysicalSortExpr::new(number, SortOptions::default())].into();
            let sorter =
                Sorter::new(output_schema, order, &task.context, task.budget(), task.spill());
            let schema = Arc::clone(&schema);
            let unnumbered = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                let columns = batch.columns()[..width].into();
                Ok(batch_of(Arc::clone(&schema), columns, batch.num_rows())?)
            };
            rows = sorter.sort(rows).map(unnumbered).boxed();
        }
        gathered(rows, Gatherer::new(schema, task.batch_rows(), most))
    }

    async fn join_all(
        &self,
        output: &Output,
        mut right: Batches,
        schema: SchemaRef,
        task: &Task,
        emitter: &mut Emitter,
    ) -> Result<()> {
        let (join, budget) = (&output.join, task.budget());
        if let [only] = &self.parts[..]
            && budget.try_resize(only.iter().map(need).sum())
        {
            let mut table = load(join, only)?;
            while let Some(batch) = right.try_next().await? {
                let mut matched = vec![false; batch.num_rows()];
                self.probe(output, &mut table, &batch, &mut matched, emitter).await?;
                emit(emitter, output.right_rows(&batch, &matched)?).await;
            }
            self.matched[0].lock().extend(table.matched_rows());
            return Ok(());
        }
        let rights = divide(right, schema, &join.right_keys, self.parts.len(), task).await?;
        for (part, right) in rights.into_iter().enumerate().filter(|(_, right)| !right.is_empty()) {
            let (mut rest, mut first_row) = (&self.parts[part][..], 0);
            let mut matched_before = vec![Vec::new(); right.len()];
            loop {
                let chunk;
                (chunk, rest) = rest.split_at(reserve_chunk(rest, &budget));
                let mut table = load(join, chunk)?;
                for (stored, before) in right.iter().zip(&mut matched_before) {
                    let (batch, mut matched) = (stored.load()?, std::mem::take(before));
                    matched.resize(batch.num_rows(), false);
                    self.probe(output, &mut table, &batch, &mut matched, emitter).await?;
                    match rest.is_empty() {
                        true => emit(emitter, output.right_rows(&batch, &matched)?).await,
                        false if output.has_right_rows() => *before = matched,
                        false => {}
                    }
                }
                self.matched[part].lock().extend(table.matched_rows().map(|row| first_row + row));
                first_row += chunk.iter().map(|stored| stored.rows as u64).sum::<u64>();
                if rest.is_empty() {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn probe(
        &self,
        output: &Output,
        table: &mut Table,
        right: &RecordBatch,
        matched: &mut [bool],
        emitter: &mut Emitter,
    ) -> Result<()> {
        let keys = Hashed::new(&output.join.right_keys, right)?;
        self.has_right_rows.fetch_or(right.num_rows() > 0, Ordering::SeqCst);
        self.has_right_null.fetch_or(keys.has_null(), Ordering::SeqCst);
        let mut probe = table.probe(output, right, keys, matched)?;
        while !probe.is_done() {
            emit(emitter, probe.next_rows()?).await;
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    /// The left rows that come out for having matched or not, once all right rows are seen.
    pub fn left_rows(self: Arc<Self>, join: Arc<Join>, task: &Task) -> Batches {
        let (schema, rows, most) =
            (task.plan.schema(), task.batch_rows(), task.budget().batch_bytes());
        let output = Output::new(Arc::clone(&join), Arc::clone(&schema), rows, most);
        let batches = async_try_stream(|mut emitter| async move {
            // `x NOT IN (…)` is never true if the list has a NULL, or if x is and the list has any.
            if join.is_null_aware && self.has_right_null.load(Ordering::SeqCst) {
                return Ok(());
            }
            let drops_nulls = join.is_null_aware && self.has_right_rows.load(Ordering::SeqCst);
            for (part, matched) in self.parts.iter().zip(&self.matched) {
                let (matched, mut positions) = (std::mem::take(&mut *matched.lock()), 0..);
                let (mut matched, mut batches) =
                    (matched.into_iter().peekable(), replay(part.clone()));
                while let Some(batch) = batches.try_next().await? {
                    let keys =
                        drops_nulls.then(|| Hashed::new(&join.left_keys, &batch)).transpose()?;
                    let is_wanted = |&(row, is_matched): &(usize, bool)| match join.join_type {
                        JoinType::LeftMark => true,
                        JoinType::LeftSemi => is_matched,
                        _ => !is_matched && keys.as_ref().is_none_or(|keys| !keys.is_null(row)),
                    };
                    let own = positions.by_ref().take(batch.num_rows());
                    let own = own.map(|position| matched.next_if_eq(&position).is_some());
                    let (rows, flags): (Vec<_>, Vec<_>) =
                        own.enumerate().filter(is_wanted).map(|(row, is)| (row as u32, is)).unzip();
                    let rows = UInt32Array::from(rows);
                    emit(&mut emitter, output.rows(Some((&batch, &rows)), None, flags)?).await;
                }
            }
            Ok(())
        });
        gathered(batches.boxed(), Gatherer::new(schema, rows, most))
    }
}

async fn emit(emitter: &mut Emitter, batch: Option<RecordBatch>) {
    if let Some(batch) = batch {
        emitter.emit(batch).await;
    }
}

/// Reserves room for the first few batches, and returns how many.
fn reserve_chunk(batches: &[Stored], budget: &Budget) -> usize {
    let Some((first, others)) = batches.split_first() else { return 0 };
    budget.resize(need(first));
    1 + others.iter().take_while(|stored| budget.try_grow(need(stored))).count()
}

fn load(join: &Join, chunk: &[Stored]) -> Result<Table> {
    let batches: Vec<_> = chunk.iter().map(Stored::load).try_collect()?;
    let rows = concat_batches(&join.left.schema(), &batches)?;
    drop(batches);
    Table::new(join, rows)
}

/// Writes each row to the part of its keys' hash.
async fn divide(
    mut input: Batches,
    schema: SchemaRef,
    keys: &[Key],
    count: usize,
    task: &Task,
) -> Result<Vec<Vec<Stored>>> {
    /// Enough for large batches in each part.
    const MOST_BYTES: usize = 64 << 20;
    let (budget, spill) = (task.budget(), task.spill());
    let (mut parts, mut rows) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    let mut buffered = Vec::new();
    loop {
        let next = input.try_next().await?;
        if let Some(batch) = &next {
            for (row, part) in Hashed::new(keys, batch)?.parts(count).enumerate() {
                rows[part].push((buffered.len(), row));
            }
            buffered.push(budget.to_hold(batch)?);
            let bytes = batch_bytes(batch) + 2 * size_of::<(usize, usize)>() * batch.num_rows();
            if budget.size() < MOST_BYTES && budget.try_grow(bytes) {
                continue;
            }
        }
        for (part, rows) in parts.iter_mut().zip(&mut rows) {
            for rows in std::mem::take(rows).chunks(task.batch_rows()) {
                let rows = interleave_rows(&schema, &buffered, rows)?;
                for piece in pieces(rows, budget.batch_bytes()) {
                    part.push(spill.put(&piece)?);
                }
            }
        }
        if next.is_none() {
            return Ok(parts);
        }
        buffered.clear();
        budget.resize(0);
    }
}

fn with_number(schema: &Schema) -> SchemaRef {
    let number = Arc::new(Field::new("__paimon_number", DataType::UInt64, false));
    Arc::new(Schema::new(schema.fields().iter().cloned().chain([number]).collect::<Fields>()))
}

/// The same rows, each with its position as a last column.
fn numbered(input: Batches, schema: SchemaRef) -> Batches {
    let mut positions = 0..;
    let number = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let numbers = UInt64Array::from_iter_values(positions.by_ref().take(batch.num_rows()));
        let columns = batch.columns().iter().cloned().chain([Arc::new(numbers) as _]).collect();
        Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
    };
    input.map(number).boxed()
}
