//! Turns one bucket's share of the write buffer into level-0 files.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::TryStreamExt;
use headwater_base::{ErrorKind, Result};
use headwater_spec::options::ChangelogProducer;
use headwater_spec::{BucketChange, BucketId};
use itertools::Itertools;

use super::{Destination, FileRole, RollingWriter, sort};
use crate::merge::{BATCH_ROWS, Keys, Merger, Versions, interleave_rows};

/// A batch of the write buffer, and a row in it.
pub type BufferedRow = (u32, u32);

pub struct BucketWriter {
    destination: Destination,
    id: BucketId,
    /// `None` for an append table.
    merger: Option<Arc<Merger>>,
    next_sequence_number: i64,
    /// Stays open between flushes for as long as keys keep rising.
    open: Option<RollingWriter>,
    last_keys: Option<Keys>,
    change: BucketChange,
    /// Whether the rows were acknowledged already, and cannot be refused.
    pub takes_all: bool,
}

impl BucketWriter {
    pub fn new(
        destination: &Destination,
        id: &BucketId,
        merger: Option<Arc<Merger>>,
        next_sequence_number: i64,
        total_buckets: i32,
    ) -> Self {
        Self {
            destination: destination.clone(),
            id: id.clone(),
            merger,
            next_sequence_number,
            open: None,
            last_keys: None,
            change: BucketChange::new(total_buckets),
            takes_all: false,
        }
    }

    /// Writes these rows of the buffer, whose batches have the table's columns and then, in a key
    /// table, the kinds.
    pub async fn flush(&mut self, buffer: &[RecordBatch], rows: &[BufferedRow]) -> Result<()> {
        let Some(schema) = buffer.first().map(RecordBatch::schema).filter(|_| !rows.is_empty())
        else {
            return Ok(());
        };
        let gather = |rows: &[BufferedRow]| {
            // Rows are in arrival order, so only these batches matter.
            let (first, last) = (rows[0].0 as usize, rows[rows.len() - 1].0 as usize);
            let rows = rows.iter().map(|(batch, row)| (*batch as usize - first, *row as usize));
            interleave_rows(&schema, &buffer[first..=last], &rows.collect_vec())
        };
        let Some(merger) = self.merger.clone() else {
            for rows in rows.chunks(BATCH_ROWS) {
                self.writer()?.write(gather(rows)?).await?;
                self.next_sequence_number += rows.len() as i64;
            }
            return Ok(());
        };
        let mut inputs = Vec::new();
        for rows in rows.chunks(BATCH_ROWS) {
            inputs.push(self.numbered(&merger, &gather(rows)?)?);
        }
        if self.destination.table.options().changelog_producer()? == ChangelogProducer::Input {
            let mut changelog =
                RollingWriter::new(&self.destination, &self.id, FileRole::Changelog)?;
            for batch in merger.sort(&inputs).into_batches() {
                changelog.write(batch?).await?;
            }
            self.change.changelog.extend(changelog.finish().await?);
        }
        self.write_sorted(&merger, inputs).await
    }

    pub async fn close_file(&mut self) -> Result<()> {
        if let Some(writer) = self.open.take() {
            self.change.added.extend(writer.finish().await?);
        }
        self.last_keys = None;
        Ok(())
    }

    /// What was written. The last file must have been closed.
    pub fn into_change(self) -> (BucketId, BucketChange) {
        (self.id, self.change)
    }

    fn numbered(&mut self, merger: &Merger, batch: &RecordBatch) -> Result<Versions> {
        let numbers =
            self.next_sequence_number..self.next_sequence_number + batch.num_rows() as i64;
        self.next_sequence_number = numbers.end;
        let mut columns = batch.columns().to_vec();
        columns
            .insert(columns.len() - 1, Arc::new(Int64Array::from_iter_values(numbers)) as ArrayRef);
        let layout = merger.layout();
        Versions::new(layout, RecordBatch::try_new(Arc::clone(layout.schema()), columns)?, 0)
    }

    async fn write_sorted(&mut self, merger: &Merger, inputs: Vec<Versions>) -> Result<()> {
        let follows = |earlier: &Keys, later: &Keys| earlier.last() < Some(later.get(0));
        let in_order = inputs.iter().all(|input| input.keys.ascend())
            && inputs.iter().tuple_windows().all(|(a, b)| follows(&a.keys, &b.keys));
        let continues =
            self.last_keys.iter().zip(&inputs).all(|(last, first)| follows(last, &first.keys));
        if !in_order || !continues {
            self.close_file().await?;
        }
        if in_order {
            for Versions { batch, keys, .. } in inputs {
                self.writer()?.write(batch).await?;
                self.last_keys = Some(keys);
            }
            return Ok(());
        }
        let mut waiting = vec![inputs];
        while let Some(inputs) = waiting.pop() {
            let compute = self.destination.table.compute();
            match sort::merge(compute, merger, &inputs).await {
                Ok(merged) => {
                    let mut batches = sort::gather(compute, merged);
                    while let Some(batch) = batches.try_next().await? {
                        self.writer()?.write(batch).await?;
                    }
                    self.close_file().await?;
                }
                // A total that does not fit is stored in parts.
                Err(error)
                    if self.takes_all
                        && matches!(error.kind(), ErrorKind::Constraint | ErrorKind::Invalid) =>
                {
                    waiting.extend(halves(inputs).ok_or(error)?);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn writer(&mut self) -> Result<&mut RollingWriter> {
        let writer = match self.open.take() {
            Some(writer) => writer,
            None => RollingWriter::new(&self.destination, &self.id, FileRole::Written)?
                .numbering_from(self.next_sequence_number),
        };
        Ok(self.open.insert(writer))
    }
}

/// The later rows, and the earlier ones. `None` for a single row.
fn halves(mut inputs: Vec<Versions>) -> Option<[Vec<Versions>; 2]> {
    let [only] = &inputs[..] else { return Some([inputs.split_off(inputs.len() / 2), inputs]) };
    let (rows, half) = (only.keys.len(), only.keys.len() / 2);
    (half > 0).then(|| [vec![only.slice(half, rows - half)], vec![only.slice(0, half)]])
}
