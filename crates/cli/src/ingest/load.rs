//! Applies the reader's events to the table, and decides when to commit.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::TableReference;
use headwater::{Headwater, Result, WriteBatch, Writer, WriterBuilder};
use headwater_ingest::{
    Chunk, Event, Format, Offsets, Stop, create_table_sql, is_stream, read, total_bytes,
};
use tokio::time::MissedTickBehavior;

use super::history::{History, Stuck};
use super::summary::Summary;
use super::table::{Table, View};
use super::{IngestArgs, invalid};
use crate::progress;
use crate::signals::Interrupts;

/// How often an interrupted stream checks that its reader will answer.
const PATIENCE: Duration = Duration::from_millis(100);

/// A table that is open for writing.
struct Destination {
    table: Table,
    writer: Writer,
    /// Only change events need one, and only in a table with a key.
    history: Option<History>,
    /// The last offset of each key that the writer has been given.
    offsets: Offsets,
}

/// Loads the input. A file is one commit, unless the table is realtime. A stream keeps all that
/// came before a failure, and all that it has read by Ctrl-C or `SIGTERM`.
pub async fn ingest(db: &Headwater, args: &IngestArgs) -> Result<Summary> {
    let started = Instant::now();
    let (name, mut destination) = match writer(db, args).open_if_exists().await? {
        Some(writer) => (writer.table_name(), Some(Destination::new(args, writer)?)),
        None if args.create => (TableReference::parse_str(&args.table), None),
        None => {
            return Err(invalid(format!(
                "table {} not found: pass --create to make it",
                args.table
            )));
        }
    };
    // From here on the name goes into statements.
    let args = &IngestArgs { table: name.to_quoted_string(), ..args.clone() };
    let (columns, offsets) = destination
        .as_ref()
        .map(|d| (d.table.columns.clone(), d.offsets.clone()))
        .unwrap_or_default();
    let options = &args.options();
    let mut interrupts = Interrupts::listen()?;
    let mut events = read(options, columns, offsets, Arc::new(View::new(db, name)))?;

    let (streams, bar) = (is_stream(options), progress::bytes(total_bytes(options)));
    let mut commits = tokio::time::interval(args.commit_interval);
    commits.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let stop = &options.stop;
    let mut summary = Summary::default();
    let ending = loop {
        if stop.is_requested() && stop.is_opening() && events.is_empty() {
            break Err(Stop::error());
        }
        let event = tokio::select! {
            biased;
            _ = interrupts.next() => {
                // A pipe cannot be read again, so what is on its way must still be written.
                if !streams || stop.is_requested() {
                    break Err(Stop::error());
                }
                stop.request();
                continue;
            }
            _ = commits.tick(), if streams => {
                if let Some(destination) = &mut destination {
                    destination.commit().await?;
                }
                continue;
            }
            event = events.recv() => event,
            () = tokio::time::sleep(PATIENCE), if stop.is_requested() => continue,
        };
        let statements = match (event, &mut destination) {
            (None, _) if stop.is_requested() => break Err(Stop::error()),
            (None, _) => break Ok(()),
            (Some(Err(error)), _) => break Err(error),
            (Some(Ok(Event::Create(columns))), _) => vec![create_table_sql(options, &columns)],
            (Some(Ok(Event::Alter(changes))), _) => {
                changes.iter().flat_map(|change| change.statements(&args.table)).collect()
            }
            (Some(Ok(Event::Skipped(skipped))), _) => {
                summary.skipped += skipped;
                continue;
            }
            (Some(Ok(Event::Rows(_))), None) => {
                break Err(invalid("the input has no columns to make a table of"));
            }
            (Some(Ok(Event::Rows(chunk))), Some(destination)) => {
                let stuck = match destination.write(db, args, &chunk).await {
                    Ok(stuck) => stuck,
                    Err(error) => break Err(error),
                };
                summary.rows += stuck.as_ref().map_or(chunk.batch.num_rows(), |stuck| stuck.row);
                summary.skipped += chunk.skipped;
                bar.set_position(chunk.bytes_read);
                match stuck {
                    Some(stuck) => break Err(stuck.error),
                    None => continue,
                }
            }
        };
        if let Some(destination) = destination.take() {
            destination.writer.close().await?;
        }
        for sql in statements {
            db.sql(&sql).await?;
            // A closed standard output is no reason to stop loading.
            let _ = bar.suspend(|| writeln!(std::io::stdout(), "{sql};"));
        }
        destination = Some(Destination::new(args, writer(db, args).open().await?)?);
    };
    let kept = destination
        .filter(|destination| ending.is_ok() || streams || destination.writer.is_realtime());
    let (closed, fate) = match kept {
        Some(destination) => (
            destination.writer.close().await,
            format!("The {} rows before it are in the table{}", summary.rows, summary.rest()),
        ),
        None => (Ok(()), "No row was written".to_owned()),
    };
    bar.finish_and_clear();
    match (ending, closed) {
        (Ok(()), closed) => {
            closed.map(|()| Summary { seconds: started.elapsed().as_secs_f64(), ..summary })
        }
        (Err(error), Ok(())) => Err(error.advise(fate)),
        (Err(error), Err(_)) => Err(error),
    }
}

fn writer(db: &Headwater, args: &IngestArgs) -> WriterBuilder {
    args.source_name().into_iter().fold(db.writer(&args.table), WriterBuilder::source)
}

impl Destination {
    fn new(args: &IngestArgs, writer: Writer) -> Result<Self> {
        let table = Table::of(&writer);
        let mut offsets = writer.keyed_offsets();
        offsets.extend(writer.offset().map(|single| (String::new(), single)));
        let has_history = args.input_format == Some(Format::DebeziumJson)
            && table.columns.iter().any(|column| column.key);
        let history =
            has_history.then(|| History::new(&table, writer.is_realtime())).transpose()?;
        Ok(Self { table, writer, history, offsets })
    }

    /// Writes the chunk, or its rows before an event that cannot be applied.
    async fn write(
        &mut self,
        db: &Headwater,
        args: &IngestArgs,
        chunk: &Chunk,
    ) -> Result<Option<Stuck>> {
        let mut rows = self.table.complete(chunk)?;
        if let Some(history) = &mut self.history {
            rows = match history.complete(db, &self.table, chunk, rows).await? {
                Ok(rows) => rows,
                Err(stuck) => {
                    Box::pin(self.write(db, args, &chunk.before(stuck.row))).await?;
                    return Ok(Some(stuck));
                }
            };
        }
        let mut batch = WriteBatch::new(rows);
        if let Some(kinds) = &chunk.kinds {
            batch = batch.kinds(kinds.iter().copied());
        }
        for (key, offset) in &chunk.offsets {
            if self.offsets.get(key) < Some(offset) {
                self.offsets.insert(key.clone(), *offset);
                batch = if args.offset_key.is_empty() && key.is_empty() {
                    batch.offset(*offset)
                } else {
                    batch.keyed_offset(key, *offset)
                };
            }
        }
        self.writer.write(batch).await.map(|()| None)
    }

    async fn commit(&mut self) -> Result<()> {
        self.writer.commit().await?;
        self.history.as_mut().map_or(Ok(()), History::committed)
    }
}
