//! The outcome of a merge, as pointers to rows that are copied only when they are asked for.

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use headwater_base::Result;
use headwater_spec::{RowKind, batch_of};
use itertools::Itertools;

use super::arrays::filter_rows;
use super::{BATCH_ROWS, Layout, Versions};

/// One row per key, in key order.
pub struct Merged {
    pub(super) schema: SchemaRef,
    pub(super) sources: Vec<RecordBatch>,
    /// A source, and a row in it.
    pub(super) rows: Vec<(usize, usize)>,
}

impl Merged {
    /// Leaves out the keys whose last word is a retraction.
    pub fn without_deletes(mut self) -> Self {
        let kinds = self.sources.iter().map(Layout::kinds).collect_vec();
        if kinds.iter().any(|kinds| RowKind::retracts(kinds.iter().fold(0, |all, kind| all | kind)))
        {
            self.rows.retain(|(source, row)| !RowKind::retracts(kinds[*source][*row]));
        }
        self
    }

    /// Leaves out the rows that are unchanged rows of the first `count` inputs.
    pub fn without_first_inputs(mut self, count: usize) -> Self {
        self.rows.retain(|(source, _)| *source >= count);
        self
    }

    /// All rows in key order.
    pub fn into_batch(self) -> Result<RecordBatch> {
        interleave_rows(&self.schema, &self.sources, &self.rows)
    }

    /// The same with their keys, as rows of level 0.
    pub fn into_versions(self, layout: &Layout) -> Result<Versions> {
        Versions::new(layout, self.into_batch()?, 0)
    }

    /// The rows in key order, in batches of the usual size.
    pub fn into_batches(self) -> impl Iterator<Item = Result<RecordBatch>> {
        (0..self.rows.len()).step_by(BATCH_ROWS).map(move |start| self.batch_from(start))
    }

    pub fn num_rows(&self) -> usize {
        self.rows.len()
    }

    /// The one of those batches that starts with this row.
    pub fn batch_from(&self, start: usize) -> Result<RecordBatch> {
        let end = (start + BATCH_ROWS).min(self.rows.len());
        interleave_rows(&self.schema, &self.sources, &self.rows[start..end])
    }

    /// The first `columns` columns in any order. Filtering is much cheaper than interleaving.
    pub fn into_unordered(self, columns: usize) -> Result<Vec<RecordBatch>> {
        let empty_mask = |source: &RecordBatch| {
            let mut mask = BooleanBufferBuilder::new(source.num_rows());
            mask.advance(source.num_rows());
            mask
        };
        let mut masks = self.sources.iter().map(empty_mask).collect_vec();
        for (source, row) in self.rows {
            masks[source].set_bit(row, true);
        }
        let projection = (0..columns).collect_vec();
        let kept =
            self.sources.iter().zip(masks).map(|(source, mut mask)| {
                filter_rows(&source.project(&projection)?, mask.finish())
            });
        kept.filter_ok(|batch| batch.num_rows() > 0).collect()
    }
}

/// The given rows of several batches, as one batch.
pub fn interleave_rows(
    schema: &SchemaRef,
    sources: &[RecordBatch],
    rows: &[(usize, usize)],
) -> Result<RecordBatch> {
    let Some(&(source, start)) = rows.first() else {
        return Ok(RecordBatch::new_empty(schema.clone()));
    };
    if rows.iter().zip(start..).all(|(found, row)| *found == (source, row)) {
        return Ok(sources[source].slice(start, rows.len()));
    }
    let column = |index| {
        interleave(&sources.iter().map(|source| source.column(index).as_ref()).collect_vec(), rows)
    };
    let columns = (0..schema.fields().len()).map(column).try_collect()?;
    batch_of(schema.clone(), columns, rows.len())
}
