//! A statement with its values, and the rows that it has yet to give.

use std::sync::Arc;

use bytes::BufMut;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::array::timezone::Tz;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use headwater::{Parameter, Result};
use itertools::Itertools;

use super::wire::Output;
use crate::statement::{Heading, Statement};
use crate::values::{Column, Format, Type};

pub struct Portal {
    pub statement: Arc<Statement>,
    pub values: Vec<Parameter>,
    /// Of its columns, as `Bind` gave them.
    pub formats: Vec<i16>,
    /// What it counts for against the session's limit.
    pub bytes: usize,
    /// The types of its columns, if it has been described.
    pub told: Option<Vec<Type>>,
    pub state: State,
    /// Whether it outlives its transaction.
    pub is_held: bool,
}

pub enum State {
    New,
    /// With the command that gives them.
    Rows(Box<Rows>, String),
    Done,
}

impl Portal {
    pub fn new(statement: Arc<Statement>, values: Vec<Parameter>, formats: Vec<i16>) -> Self {
        Self {
            bytes: statement.bytes,
            statement,
            values,
            formats,
            told: None,
            state: State::New,
            is_held: false,
        }
    }

    /// Whether a query is under way in it.
    pub fn is_open(&self) -> bool {
        matches!(&self.state, State::Rows(rows, _) if rows.batches.is_some())
    }
}

/// A result, of which one batch is in memory at a time.
pub struct Rows {
    pub headings: Vec<Heading>,
    /// `None` once they have ended.
    batches: Option<BoxStream<'static, Result<RecordBatch>>>,
    zone: Tz,
    columns: Vec<Column>,
    unsent: std::ops::Range<usize>,
}

impl Rows {
    pub fn new(
        headings: Vec<Heading>,
        batches: BoxStream<'static, Result<RecordBatch>>,
        zone: Tz,
    ) -> Self {
        Self { headings, batches: Some(batches), zone, columns: Vec::new(), unsent: 0..0 }
    }

    pub fn has_ended(&self) -> bool {
        self.batches.is_none()
    }

    /// Has `put` write each of at most `limit` rows, and returns their count. It waits for a client
    /// that reads slowly.
    pub async fn each(
        &mut self,
        limit: Option<u64>,
        output: &mut Output,
        mut put: impl FnMut(&[Column], usize, &mut Output) -> Result<()>,
    ) -> Result<u64> {
        let mut count = 0;
        while limit != Some(count) {
            if let Some(row) = self.unsent.next() {
                put(&self.columns, row, output)?;
                count += 1;
                if output.is_full() {
                    output.flush().await?;
                }
                continue;
            }
            self.columns.clear();
            let Some(batches) = &mut self.batches else { break };
            // A query that always has rows ready must still hear of a cancel.
            tokio::task::consume_budget().await;
            let Some(batch) = batches.try_next().await? else {
                self.batches = None;
                break;
            };
            let pairs = batch.columns().iter().zip(&self.headings);
            self.columns =
                pairs.map(|(own, told)| Column::in_type(own, told.of, self.zone)).try_collect()?;
            self.unsent = 0..batch.num_rows();
        }
        Ok(count)
    }

    /// The same, with each row as a `DataRow`.
    pub async fn send(
        &mut self,
        limit: Option<u64>,
        formats: &[i16],
        output: &mut Output,
    ) -> Result<u64> {
        let formats = Format::all(formats, self.headings.len())?;
        let put = |columns: &[Column], row, output: &mut Output| {
            output.put_with(b'D', |out| {
                out.put_i16(columns.len() as i16);
                columns
                    .iter()
                    .zip(&formats)
                    .try_for_each(|(column, format)| column.put(row, *format, out))
            })
        };
        self.each(limit, output, put).await
    }
}

/// Adds the `RowDescription` of these columns, or `NoData`.
pub fn describe(headings: Option<&[Heading]>, formats: &[i16], output: &mut Output) -> Result<()> {
    let Some(headings) = headings else { return output.put_with(b'n', |_| Ok(())) };
    output.put_with(b'T', |out| {
        out.put_i16(headings.len() as i16);
        for (heading, format) in headings.iter().zip(Format::all(formats, headings.len())?) {
            out.put_slice(heading.name.as_bytes());
            // The name's end, and no table or column that it comes from.
            out.put_bytes(0, 1 + 4 + 2);
            out.put_u32(heading.of.oid());
            out.put_i16(heading.of.length());
            out.put_i32(heading.modifier);
            out.put_i16(format as i16);
        }
        Ok(())
    })
}
