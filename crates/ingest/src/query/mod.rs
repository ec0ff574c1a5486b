//! CSV and JSON files as a query reads them: columns keep their names, and no table is in view.
//!
//! [`TextFiles::survey`] reads every row to choose the columns, and [`TextFiles::scan`] gives their
//! values. Both work on threads of their own.

mod names;
mod scan;
mod survey;

use std::collections::HashMap;

use headwater_base::{Error, Result};
use itertools::Itertools;

pub use self::scan::{Conversion, Part, PartColumn};
use super::rows::{Fate, Problem, Rows};
use super::source::Input;
use super::{Format, Options};

/// SQL has no flag to raise it, and a JSON array is often one line.
const MAX_LINE_SIZE: usize = 256 << 20;

/// How to read the files of one table.
#[derive(Debug, Clone)]
pub struct TextFiles {
    pub options: Options,
    /// Whether a statement gave the columns, and no survey did. A header need not have their names.
    pub is_declared: bool,
    /// The column of each name that a file spells differently from those before it.
    pub aliases: HashMap<String, String>,
}

impl TextFiles {
    pub fn new(format: Format) -> Self {
        let options = Options {
            input_format: Some(format),
            max_line_size: MAX_LINE_SIZE,
            ..Options::default()
        };
        Self { options, is_declared: true, aliases: HashMap::new() }
    }
}

/// Fails at the first record that is no row.
fn check_records(rows: &Rows, input: &Input) -> Result<()> {
    for (row, fate) in rows.fates.iter().enumerate() {
        if let Fate::Bad(problem) | Fate::Fatal(problem) = fate {
            return Err(Error::invalid(at_line(problem, input, rows.origin.positions()[row])));
        }
    }
    Ok(())
}

fn at_line(problem: &Problem, input: &Input, line: u64) -> String {
    problem.at(format_args!("{input}, line {line}"))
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

/// The readers advise flags, which SQL does not have.
fn with_flags_explained(message: String) -> String {
    let advised = OPTIONS.iter().filter(|(flag, _)| message.contains(flag));
    match advised.map(|(_, option)| format!("OPTIONS ({option})")).join(" or ") {
        options if !options.is_empty() => {
            format!("{message}. In SQL, use CREATE EXTERNAL TABLE with, say, {options}")
        }
        _ if message.contains(" --") => message + ". That is a flag of `headwater ingest`",
        _ => message,
    }
}

fn explained(error: Error) -> Error {
    Error::new(error.kind(), with_flags_explained(error.to_string()))
}
