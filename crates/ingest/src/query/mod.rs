//! CSV and JSON files as a query reads them: columns keep their names, and no table is in view.
//!
//! [`TextFiles::survey`] reads every row to choose the columns, and [`TextFiles::scan`] gives their
//! values. Both work on threads of their own.

mod names;
mod scan;
mod survey;

use std::collections::HashMap;
use std::sync::Arc;

use headwater_base::{Error, Result};
use itertools::Itertools;

pub use self::scan::{Conversion, Part, PartColumn};
use crate::decode::Input;
use crate::rows::{Rows, Status};
use crate::{Format, Options, Source};

/// SQL has no flag to raise it, and a JSON array is often one line.
const MAX_LINE_SIZE: usize = 256 << 20;

/// How to read the files of one table.
#[derive(Debug, Clone)]
pub struct TextFiles {
    pub format: Format,
    pub options: Options,
    /// Whether a statement gave the columns, and no survey did. A header need not have their names.
    pub is_declared: bool,
    /// The column of each name that a file spells differently from those before it.
    aliases: HashMap<String, String>,
}

impl TextFiles {
    pub fn new(format: Format) -> Self {
        let options = Options { max_line_size: Some(MAX_LINE_SIZE), ..Options::default() };
        Self { format, options, is_declared: true, aliases: HashMap::new() }
    }

    fn input(&self, source: Arc<dyn Source>) -> Input {
        Input::new(source, Some(self.format), Arc::new(self.options.clone()))
    }
}

/// Fails at the first record that is no row.
fn check_records(rows: &Rows, input: &Input) -> Result<()> {
    for (row, status) in rows.statuses.iter().enumerate() {
        if let Status::Bad(problem) | Status::Fatal(problem) = status {
            return Err(input.error_at(&rows.origin.places()[row], problem));
        }
    }
    Ok(())
}

/// The flags that an external table has an option for, each with an example of it.
const OPTIONS: [(&str, &str); 6] = [
    ("--date-order", "date_order 'dmy'"),
    ("--decimal-mark", "decimal_mark 'comma'"),
    ("--encoding", "encoding 'windows-1252'"),
    ("--epoch-unit", "epoch_unit 's'"),
    ("--skip-lines", "skip_lines '0'"),
    ("--no-header", "has_header 'false'"),
];

/// The decoders advise flags, which SQL does not have.
fn explained(error: Error) -> Error {
    let message = error.to_string();
    let advised = OPTIONS.iter().filter(|(flag, _)| message.contains(flag));
    match advised.map(|(_, option)| format!("OPTIONS ({option})")).join(" or ") {
        options if !options.is_empty() => {
            error.advise(format_args!("In SQL, use CREATE EXTERNAL TABLE with, say, {options}"))
        }
        _ if message.contains(" --") => error.advise("That is a flag of `headwater ingest`"),
        _ => error,
    }
}
