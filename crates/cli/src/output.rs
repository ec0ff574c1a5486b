//! Prints results as datafusion-cli does.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::config::FormatOptions;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use futures::TryStreamExt;

use crate::delimited;
use crate::failure::Failure;

#[derive(Clone, Copy)]
pub struct Output {
    /// It is never `Automatic`.
    pub format: PrintFormat,
    max_rows: MaxRows,
    quiet: bool,
}

impl Output {
    pub fn new(format: PrintFormat, max_rows: MaxRows, quiet: bool) -> Self {
        let format = match format {
            PrintFormat::Automatic if io::stdout().is_terminal() => PrintFormat::Table,
            PrintFormat::Automatic => PrintFormat::Csv,
            chosen => chosen,
        };
        Self { format, max_rows, quiet }
    }

    /// Prints a statement's rows and, unless quiet, their count and the time since `started`.
    pub async fn print(
        &self,
        mut rows: SendableRecordBatchStream,
        options: &FormatOptions,
        started: Instant,
    ) -> Result<(), Failure> {
        let (Self { format, max_rows, quiet }, schema) = (*self, rows.schema());
        let mut out = BufWriter::new(io::stdout());
        let mut print = |batches: &[_], with_header| {
            let text = text_of(format, schema.clone(), batches, max_rows, with_header, options)?;
            out.write_all(&text).map_err(Failure::Output)
        };
        // A table and a JSON array are printed in one piece; the other formats as rows arrive.
        let shown = match (format, max_rows) {
            (PrintFormat::Table, MaxRows::Limited(shown)) => Some(shown),
            (PrintFormat::Table | PrintFormat::Json, _) => Some(usize::MAX),
            _ => None,
        };
        let (mut held, mut count) = (Vec::new(), 0);
        while let Some(batch) = rows.try_next().await? {
            let before = count;
            count += batch.num_rows();
            match shown {
                None => print(&[batch], before == 0)?,
                Some(shown) if before <= shown => held.push(batch),
                Some(_) => {}
            }
        }
        if shown.is_some() {
            print(&held, true)?;
        }
        if !quiet {
            let note = match shown.filter(|shown| count > *shown) {
                Some(shown) => format!("(First {shown} displayed. Use --maxrows to adjust)"),
                None => String::new(),
            };
            let seconds = started.elapsed().as_secs_f64();
            writeln!(out, "{count} row(s) fetched. {note}\nElapsed {seconds:.3} seconds.\n")
                .map_err(Failure::Output)?;
        }
        out.flush().map_err(Failure::Output)
    }
}

/// The text of some rows. A JSON array of none is `[]`, and a table shows NULL as a word.
pub fn text_of(
    format: PrintFormat,
    schema: SchemaRef,
    batches: &[RecordBatch],
    max_rows: MaxRows,
    with_header: bool,
    options: &FormatOptions,
) -> DataFusionResult<Vec<u8>> {
    let mut text = Vec::new();
    match (format, batches) {
        (PrintFormat::Csv, [batch]) => text = delimited::lines(batch, ',', with_header)?.into(),
        (PrintFormat::Tsv, [batch]) => text = delimited::lines(batch, '\t', with_header)?.into(),
        (PrintFormat::Json, _) if batches.iter().all(|batch| batch.num_rows() == 0) => {
            // A statement that is no query has no columns.
            text.extend(if schema.fields().is_empty() { &b""[..] } else { b"[]\n" });
        }
        _ => {
            let null =
                if options.null.is_empty() { "NULL".to_owned() } else { options.null.clone() };
            let options = FormatOptions { null, ..options.clone() };
            format.print_batches(&mut text, schema, batches, max_rows, with_header, &options)?;
        }
    }
    Ok(text)
}
