//! Runs statements and prints their results.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Instant;

use datafusion::error::DataFusionError;
use encoding_rs_io::DecodeReaderBytes;
use headwater::Headwater;

use crate::output::Output;
use crate::progress;
use crate::statements::Splitter;

/// Why a run ends early.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Statement(#[from] headwater::Error),
    #[error("cannot read {0}: {1}")]
    Input(String, io::Error),
    #[error("cannot print the result: {0}")]
    Output(io::Error),
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Statement(error.into())
    }
}

pub struct Shell {
    db: Headwater,
    output: Output,
}

impl Shell {
    pub fn new(db: Headwater, output: Output) -> Self {
        Self { db, output }
    }

    /// Runs each statement as soon as its semicolon arrives, and stops at the first that fails.
    pub async fn run_input(&self, name: &str, input: impl Read) -> Result<(), Failure> {
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input);
        let mut input: BufReader<DecodeReaderBytes<_, _>> = BufReader::new(decoded);
        let mut splitter = Splitter::default();
        let unreadable = |cause| Failure::Input(name.to_owned(), cause);
        loop {
            let bytes = input.fill_buf().map_err(unreadable)?;
            let (length, has_ended) = (bytes.len(), bytes.is_empty());
            splitter.push(bytes);
            input.consume(length);
            while let Some(sql) = splitter.next_statement(has_ended).map_err(unreadable)? {
                self.run_statement(&sql).await?;
            }
            if has_ended {
                return Ok(());
            }
        }
    }

    pub async fn run_statement(&self, sql: &str) -> Result<(), Failure> {
        let started = Instant::now();
        let rows = progress::while_running(self.db.sql(sql)).await?.execute_stream().await?;
        let options = self.db.context().state_ref().read().config_options().format.clone();
        self.output.print(rows, &options, started).await
    }
}
