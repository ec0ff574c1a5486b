//! `headwater tail`: prints a table's changes as they commit.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use clap::Args;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::config::FormatOptions;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use futures::{FutureExt, StreamExt, TryStreamExt};
use headwater::{ChangeFeed, CommitStream, Headwater, Version};

use crate::failure::Failure;
use crate::output::text_of;
use crate::signals::Interrupts;

/// How long an interruption waits for a slow reader to take the batch that is being written.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
pub struct Tail {
    /// The table, as t or db.t
    table: String,

    /// Start after this snapshot id or tag instead of the latest. 0 is the empty table
    #[arg(long, value_name = "SNAPSHOT")]
    from: Option<String>,

    /// Start at this checkpoint, and move it after each printed commit
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    checkpoint: Option<String>,
}

impl Tail {
    /// Runs until Ctrl-C or `SIGTERM`, or until nobody reads the output.
    pub async fn run(&self, db: &Headwater, format: PrintFormat) -> Result<(), Failure> {
        match self.print_commits(db, format).await {
            Err(Failure::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome,
        }
    }

    /// An interruption comes between batches, so that no save is cut short, nor a line that is read.
    async fn print_commits(&self, db: &Headwater, format: PrintFormat) -> Result<(), Failure> {
        let interrupted = interruption(Interrupts::listen()?).shared();
        let options = db.context().state_ref().read().config_options().format.clone();
        let mut printer = Printer { format, options, columns: None };
        let commits = self.commits(&db.changes(&self.table).await?).await?;
        let mut commits = commits.take_until(interrupted.clone());
        while let Some(commit) = commits.try_next().await? {
            let mut rows = commit.rows()?.execute_stream().await?.take_until(interrupted.clone());
            while let Some(batch) = rows.try_next().await? {
                let text = printer.text(batch)?;
                let given_up = interrupted.clone().then(|()| tokio::time::sleep(GRACE));
                tokio::select! {
                    written = write_out(text) => written.map_err(Failure::Output)?,
                    () = given_up => return Ok(()),
                }
            }
            if rows.take_result().is_some() {
                break;
            }
            if let Some(name) = &self.checkpoint {
                commit.save_checkpoint(name).await?;
            }
        }
        Ok(())
    }

    async fn commits(&self, feed: &ChangeFeed) -> headwater::Result<CommitStream> {
        match (&self.checkpoint, self.from.as_deref()) {
            (Some(name), _) => feed.follow_checkpoint(name).await,
            (None, Some(text)) => {
                feed.follow(text.parse().map_or(text.into(), Version::Snapshot)).await
            }
            (None, None) => feed.follow(feed.latest_snapshot().await?).await,
        }
    }
}

/// Waits for a signal, or for the reader to leave: a quiet table gives no write to fail.
async fn interruption(mut interrupts: Interrupts) {
    tokio::select! {
        _ = interrupts.next() => {}
        Ok(()) = output_closed() => {}
    }
}

/// It fails if the output cannot be watched, as a file cannot.
#[cfg(target_os = "linux")]
async fn output_closed() -> io::Result<()> {
    use std::os::fd::AsFd;

    let output = io::stdout().as_fd().try_clone_to_owned()?;
    // The checked form would make the pipe non-blocking, for the printer too.
    let pipe = tokio::net::unix::pipe::Sender::from_owned_fd_unchecked(output)?;
    pipe.ready(tokio::io::Interest::ERROR).await.map(drop)
}

#[cfg(not(target_os = "linux"))]
async fn output_closed() -> io::Result<()> {
    std::future::pending().await
}

/// Writes on a thread that the program's end does not wait for, since a full pipe blocks.
async fn write_out(text: Vec<u8>) -> io::Result<()> {
    let (done, written) = tokio::sync::oneshot::channel();
    thread::Builder::new().spawn(move || {
        let mut out = io::stdout().lock();
        let _ = done.send(out.write_all(&text).and_then(|()| out.flush()));
    })?;
    written.await.map_err(io::Error::other)?
}

struct Printer {
    format: PrintFormat,
    options: FormatOptions,
    /// Those of the last header. Another is printed when they change.
    columns: Option<SchemaRef>,
}

impl Printer {
    fn text(&mut self, batch: RecordBatch) -> Result<Vec<u8>, Failure> {
        // An array that never closes is of no use.
        let format =
            if self.format == PrintFormat::Json { PrintFormat::NdJson } else { self.format };
        let schema = batch.schema();
        let with_header = self.columns.replace(schema.clone()).as_ref() != Some(&schema);
        Ok(text_of(format, schema, &[batch], MaxRows::Unlimited, with_header, &self.options)?)
    }
}
