//! Prints results as datafusion-cli does.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{self, ArrayFormatter};
use datafusion::config::FormatOptions;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use futures::TryStreamExt;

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
            format.print_batches(&mut out, schema.clone(), batches, max_rows, with_header, options)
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
                None => print(&[printable(format, batch)?], before == 0)?,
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

/// CSV has no arrays, maps or rows, so there they become the text that a table shows.
pub fn printable(format: PrintFormat, batch: RecordBatch) -> DataFusionResult<RecordBatch> {
    let is_nested = |column: &ArrayRef| column.data_type().is_nested();
    let is_delimited = matches!(format, PrintFormat::Csv | PrintFormat::Tsv);
    if !is_delimited || !batch.columns().iter().any(is_nested) {
        return Ok(batch);
    }
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let column = if is_nested(column) { as_text(column.as_ref())? } else { Arc::clone(column) };
        columns.push((field.name().clone(), column));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn as_text(column: &dyn Array) -> Result<ArrayRef, ArrowError> {
    let options = display::FormatOptions::new().with_null("NULL");
    let formatter = ArrayFormatter::try_new(column, &options)?;
    let cell = |row| column.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
    let cells = (0..column.len()).map(cell).collect::<Result<Vec<Option<String>>, ArrowError>>()?;
    Ok(Arc::new(StringArray::from(cells)))
}
