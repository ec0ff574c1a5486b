//! Runs statements and prints their results.

use std::io::{BufRead, BufReader, Read};
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::MemTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::prelude::DataFrame;
use encoding_rs_io::DecodeReaderBytesBuilder;
use headwater::Headwater;

use crate::failure::Failure;
use crate::output::Output;
use crate::progress;
use headwater_base::script::{Lines, Splitter};

#[derive(Clone)]
pub struct Shell {
    pub db: Headwater,
    pub output: Output,
}

impl Shell {
    /// A failure names its line.
    pub async fn run_script(&self, name: &str, input: impl Read) -> Result<(), Failure> {
        self.run_input(name, input, true).await
    }

    pub async fn run_typed(&self, text: &str) -> Result<(), Failure> {
        self.run_input("the input", text.as_bytes(), false).await
    }

    /// Runs each statement as soon as its semicolon arrives, and stops at the first that fails.
    async fn run_input(
        &self,
        name: &str,
        input: impl Read,
        names_line: bool,
    ) -> Result<(), Failure> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let mut input = BufReader::new(decoder.utf8_passthru(true).strip_bom(true).build(input));
        let mut splitter = Splitter::default();
        let unreadable = |cause| Failure::Input(name.to_owned(), cause);
        loop {
            let bytes = input.fill_buf().map_err(unreadable)?;
            let (length, has_ended) = (bytes.len(), bytes.is_empty());
            splitter.push(bytes);
            input.consume(length);
            while let Some(sql) = splitter.next_statement(has_ended).map_err(unreadable)? {
                self.run_statement(&sql).await.map_err(|failure| match failure {
                    Failure::Statement(error) if names_line => {
                        in_script(name, splitter.lines(), &error)
                    }
                    other => other,
                })?;
            }
            if has_ended {
                return Ok(());
            }
        }
    }

    pub async fn run_statement(&self, sql: &str) -> Result<(), Failure> {
        let started = Instant::now();
        let rows = rows_of(progress::while_running(&self.db, self.db.sql(sql)).await?).await?;
        let options = self.db.context().state_ref().read().config_options().format.clone();
        self.output.print(rows, &options, started).await
    }
}

/// The parser counts lines from the start of the statement's text.
fn in_script(name: &str, Lines { text, code }: Lines, error: &headwater::Error) -> Failure {
    let message = error.to_string();
    let parsed = message.rsplit_once(" at Line: ").and_then(|(what, place)| {
        let (line, rest) = place.split_once(", Column: ")?;
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        Some((text + line.parse::<usize>().ok()?.saturating_sub(1), format!("{what}{rest}")))
    });
    let (line, message) = parsed.unwrap_or((code, message));
    Failure::InScript(name.to_owned(), line, message)
}

async fn rows_of(frame: DataFrame) -> Result<SendableRecordBatchStream, DataFusionError> {
    match held_rows(&frame).await {
        Some(rows) => {
            Ok(Box::pin(MemoryStream::try_new(rows, frame.schema().inner().clone(), None)?))
        }
        None => frame.execute_stream().await,
    }
}

/// A statement that has run already holds its result, which would take a good part of a small
/// write's time to plan.
pub async fn held_rows(frame: &DataFrame) -> Option<Vec<RecordBatch>> {
    let LogicalPlan::TableScan(scan) = frame.logical_plan() else { return None };
    let provider = source_as_provider(&scan.source).ok()?;
    let [batches] = &provider.downcast_ref::<MemTable>()?.batches[..] else { return None };
    Some(batches.read().await.clone())
}
