//! A table that is open for writing.

use headwater_base::{Error, Result};
use headwater_core::operation::{WriteBatch, Writer};

use super::Session;
use super::history::{BadEvent, History};
use super::table::Table;
use crate::Offsets;
use crate::read::{Chunk, Job};

/// So many rows at once come only from a file, or a stream that is behind.
const BACKLOG_ROWS: usize = 2048;

pub struct Destination {
    pub table: Table,
    pub writer: Writer,
    /// Only change events need one, and only in a table with a key.
    history: Option<History>,
    /// The last offset of each key that the writer has been given.
    pub offsets: Offsets,
    /// Whether rows wait for a commit, though the table is realtime.
    pub has_deferred: bool,
}

impl Destination {
    /// `None` if the table does not exist.
    pub async fn open(session: &dyn Session, job: &Job) -> Result<Option<Self>> {
        let Some(writer) = session.open_writer(&job.table, job.options.offsets_name()).await?
        else {
            return Ok(None);
        };
        let table = Table::of(&writer);
        let has_history = job.format.is_some_and(|format| format.has_changes)
            && table.columns.iter().any(|column| column.key);
        let history =
            has_history.then(|| History::new(&table, writer.is_realtime())).transpose()?;
        Ok(Some(Self {
            table,
            offsets: stored_offsets(&writer),
            writer,
            history,
            has_deferred: false,
        }))
    }

    /// Writes the chunk. An event that cannot be applied ends it, and its error is returned.
    pub async fn write(
        &mut self,
        session: &dyn Session,
        job: &Job,
        chunk: &mut Chunk,
    ) -> Result<Option<Error>> {
        let mut failure = None;
        let rows = loop {
            let rows = self.table.complete(chunk)?;
            let Some(history) = &mut self.history else { break rows };
            match history.complete(session, &self.table, chunk, rows).await? {
                Ok(rows) => break rows,
                Err(BadEvent { row, error }) => {
                    chunk.truncate(row);
                    failure.get_or_insert(error);
                }
            }
        };
        // A history takes what it has seen of a realtime table to be there.
        self.has_deferred =
            self.writer.is_realtime() && self.history.is_none() && rows.num_rows() >= BACKLOG_ROWS;
        let mut batch = WriteBatch::new(rows);
        if self.has_deferred {
            batch = batch.deferred();
        }
        if job.format.is_some_and(|format| format.has_changes) {
            batch = batch.kinds(chunk.changes.iter().map(|change| change.kind));
        }
        for (key, offset) in &chunk.offsets {
            if self.offsets.get(key) < Some(offset) {
                self.offsets.insert(key.clone(), *offset);
                let is_keyed = !key.is_empty() || !job.options.offset_key.is_empty();
                batch =
                    if is_keyed { batch.keyed_offset(key, *offset) } else { batch.offset(*offset) };
            }
        }
        self.writer.write(batch).await.map(|()| failure)
    }

    pub async fn commit(&mut self, job: &Job) -> Result<()> {
        self.writer.commit().await?;
        self.has_deferred = false;
        self.tell_sources(job);
        self.history.as_mut().map_or(Ok(()), History::committed)
    }

    pub async fn close(self, job: &Job) -> Result<()> {
        self.writer.clone().close().await.map(|()| self.tell_sources(job))
    }

    fn tell_sources(&self, job: &Job) {
        let stored = stored_offsets(&self.writer);
        job.sources.iter().for_each(|source| source.committed(&stored));
    }
}

fn stored_offsets(writer: &Writer) -> Offsets {
    let single = writer.offset().map(|offset| (String::new(), offset));
    writer.keyed_offsets().into_iter().chain(single).collect()
}
