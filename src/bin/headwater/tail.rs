//! `headwater tail`: prints a table's changes as they commit.

use std::io::{self, Write};
use std::pin::pin;

use clap::Args;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::config::FormatOptions;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use futures::{FutureExt, StreamExt, TryStreamExt};
use headwater::{ChangeFeed, CommitStream, Headwater, Version};

use crate::shell::Failure;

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
    /// Runs until Ctrl-C, or until nobody reads the output.
    pub async fn run(&self, db: &Headwater, format: PrintFormat) -> Result<(), Failure> {
        match self.print_commits(db, format).await {
            Err(Failure::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome,
        }
    }

    /// An interruption comes between batches, so that neither a line nor a save is cut short.
    async fn print_commits(&self, db: &Headwater, format: PrintFormat) -> Result<(), Failure> {
        let mut interrupted = pin!(tokio::signal::ctrl_c().map(drop).shared());
        // The first poll installs the handler.
        if futures::poll!(&mut interrupted).is_ready() {
            return Ok(());
        }
        let options = db.context().state_ref().read().config_options().format.clone();
        let mut printer = Printer { format, options, columns: None };
        let commits = self.commits(&db.changes(&self.table).await?).await?;
        let mut commits = commits.take_until(interrupted.clone());
        while let Some(commit) = commits.try_next().await? {
            let mut rows = commit.rows()?.execute_stream().await?.take_until(interrupted.clone());
            while let Some(batch) = rows.try_next().await? {
                printer.print(batch)?;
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

struct Printer {
    format: PrintFormat,
    options: FormatOptions,
    /// Those of the last header. Another is printed when they change.
    columns: Option<SchemaRef>,
}

impl Printer {
    fn print(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        // An array that never closes is of no use.
        let format =
            if self.format == PrintFormat::Json { PrintFormat::NdJson } else { self.format };
        let schema = batch.schema();
        let with_header = self.columns.replace(schema.clone()).as_ref() != Some(&schema);
        let mut text = Vec::new();
        format.print_batches(
            &mut text,
            schema,
            &[batch],
            MaxRows::Unlimited,
            with_header,
            &self.options,
        )?;
        let mut out = io::stdout().lock();
        out.write_all(&text).and_then(|()| out.flush()).map_err(Failure::Output)
    }
}
