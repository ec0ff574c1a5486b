//! The units of work that a difference is made of, and how each is read.

use arrow::array::Int8Array;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use headwater_base::Result;
use headwater_spec::{DataField, RowKind, TableSchema};
use itertools::Itertools;

use super::delta::{Delta, Piece};
use super::keyed::{self, Side};
use super::read::ChangeRead;
use super::view::View;
use super::{ChangeBatch, ChangeStream, multiset};
use crate::merge::BatchStream;
use crate::read::TableRead;
use crate::scan::{Part, Predicate, Split, spread};

/// Less work than this is not worth a core of its own.
const MIN_ROWS_PER_SHARE: u64 = 50_000;

/// Changes that can be worked out apart from all others.
#[derive(Debug, Clone)]
pub enum Task {
    /// Every row of a split was inserted, or deleted.
    Split(RowKind, View, Split),
    /// So was every row of a piece of an append table.
    Piece(RowKind, Piece),
    /// Rows of an append table both left and came. Equal ones cancel out.
    Cancel(Delta),
    /// Only the keys in `touched` may differ.
    LookUp { before: Side, after: Side, touched: Vec<Piece> },
    /// Any key may differ.
    Compare { before: Side, after: Side },
}

impl ChangeRead {
    pub fn task(&self, task: Task) -> ChangeStream {
        let read = self.clone();
        match task {
            Task::Split(kind, view, split) => {
                let fields = view.fields(&self.fields);
                let rows = TableRead::new(&view.table, &fields)
                    .with_predicate(view.predicate(&self.stored_predicate()))
                    .with_metrics(self.metrics.clone())
                    .split(split);
                all_of_kind(kind, view.show(rows, &fields, &self.fields))
            }
            Task::Piece(kind, piece) => {
                all_of_kind(kind, self.pieces(vec![piece], &self.fields, &self.stored_predicate()))
            }
            Task::Cancel(delta) => {
                async move { multiset::cancel(&read, delta) }.try_flatten_stream().boxed()
            }
            Task::LookUp { before, after, touched } => {
                keyed::look_up(read, [before, after], touched).try_flatten_stream().boxed()
            }
            Task::Compare { before, after } => {
                keyed::compare_all(read, [before, after]).try_flatten_stream().boxed()
            }
        }
    }

    pub(super) fn stored_predicate(&self) -> Predicate {
        on_stored(self.table.schema(), &self.predicate)
    }

    /// The part of the predicate that treats both images of an update alike.
    pub(super) fn key_predicate(&self) -> Result<Predicate> {
        Ok(self.predicate.on(&self.table.schema().key_fields()?))
    }
}

/// What a predicate says of the columns that files are sure to hold.
pub(super) fn on_stored(schema: &TableSchema, predicate: &Predicate) -> Predicate {
    let is_stored = |field: &DataField| !schema.partition_keys.contains(&field.name);
    predicate.only(&|id| schema.field_by_id(id).is_some_and(is_stored))
}

fn all_of_kind(kind: RowKind, rows: BatchStream) -> ChangeStream {
    let changes = rows.map_ok(move |batch| ChangeBatch {
        kinds: Int8Array::from_value(kind as i8, batch.num_rows()),
        columns: batch.columns().to_vec(),
    });
    changes.boxed()
}

impl Task {
    /// About how many rows it goes through.
    pub fn work(&self) -> u64 {
        /// Finding one key costs about as much as passing this many rows.
        const ROWS_PER_KEY: u64 = 100;
        match self {
            Self::Split(_, _, split) => {
                let rows: i64 = split.files().map(|file| file.meta.row_count).sum();
                rows.max(0) as u64 * u64::from(split.part.end - split.part.start)
                    / u64::from(Part::WHOLE.end)
            }
            Self::Piece(_, piece) => piece.num_rows(),
            Self::Cancel(delta) => delta.num_rows(),
            Self::LookUp { before, touched, .. } => {
                before.num_rows().min(super::delta::num_rows(touched).saturating_mul(ROWS_PER_KEY))
            }
            Self::Compare { before, after } => before.num_rows() + after.num_rows(),
        }
    }

    fn cut(self, readers: usize) -> Vec<Self> {
        let Self::Split(kind, view, split) = self else { return vec![self] };
        let parts = spread(vec![split], readers).into_iter().flatten();
        parts.map(|part| Self::Split(kind, view.clone(), part)).collect()
    }
}

/// Deals tasks into at least one and at most `readers` shares of about equal work.
pub fn deal(tasks: Vec<Task>, readers: usize) -> Vec<Vec<Task>> {
    let total: u64 = tasks.iter().map(Task::work).sum();
    let readers = ((total / MIN_ROWS_PER_SHARE) as usize).clamp(1, readers.max(1));
    let tasks = tasks.into_iter().flat_map(|task| task.cut(readers)).collect_vec();
    let mut shares = vec![(0, Vec::new()); readers.min(tasks.len()).max(1)];
    for task in tasks {
        if let Some((work, share)) = shares.iter_mut().min_by_key(|(work, _)| *work) {
            *work += task.work();
            share.push(task);
        }
    }
    shares.into_iter().map(|(_, share)| share).collect()
}
