//! CSV and TSV as PostgreSQL writes them: NULL is nothing, and the empty string is `""`.

use std::fmt::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// Arrow's own writer prints the two alike, and has no arrays, maps or rows.
pub fn lines(
    batch: &RecordBatch,
    delimiter: char,
    with_header: bool,
) -> Result<String, ArrowError> {
    let (mut text, mut cell) = (String::new(), String::new());
    let push = |text: &mut String, position: usize, cell: Option<&str>| {
        text.extend((position > 0).then_some(delimiter));
        match cell {
            Some(cell) if cell.is_empty() || cell.contains([delimiter, '"', '\n', '\r']) => {
                let _ = write!(text, "\"{}\"", cell.replace('"', "\"\""));
            }
            cell => text.extend(cell),
        }
    };
    if with_header && batch.num_rows() > 0 {
        for (position, field) in batch.schema_ref().fields().iter().enumerate() {
            push(&mut text, position, Some(field.name()));
        }
        text.push('\n');
    }
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch
        .columns()
        .iter()
        .map(|column| Ok((ArrayFormatter::try_new(column, &options)?, column.logical_nulls())));
    let columns: Vec<_> = columns.collect::<Result<_, ArrowError>>()?;
    for row in 0..batch.num_rows() {
        for (position, (values, nulls)) in columns.iter().enumerate() {
            cell.clear();
            values.value(row).write(&mut cell)?;
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            push(&mut text, position, (!is_null).then_some(&cell));
        }
        text.push('\n');
    }
    Ok(text)
}
