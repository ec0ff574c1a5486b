//! How to read the input, and what to do to the table.

use std::path::PathBuf;
use std::time::Duration;

use encoding_rs::Encoding;

/// The settings of a run. Each is the flag of `headwater ingest` with its name, which messages use.
#[derive(Debug, Default, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The encoding of text that is not Unicode.
    pub encoding: Option<&'static Encoding>,
    /// The file that takes bad rows. Without one, the first stops the run.
    pub rejects: Option<PathBuf>,
    /// The most bytes in a line: 16 MiB by default, and at most 512 MiB.
    pub max_line_size: Option<usize>,
    /// Makes the table from the input, unless it exists.
    pub create: bool,
    /// The primary key of a table that is made.
    pub primary_key: Vec<String>,
    /// The partition columns of a table that is made.
    pub partition_by: Vec<String>,
    /// The options of a table that is made.
    pub table_option: Vec<(String, String)>,
    /// Drops the fields that the table lacks.
    pub ignore_unknown: bool,
    /// Adds the columns that the table lacks, and widens types that are too narrow.
    pub evolve_schema: bool,
    /// Columns to derive from the others, each with its SQL expression.
    pub computed_column: Vec<(String, String)>,
    /// The field with each record's offset, where the source has no offsets of its own.
    pub offset_column: Option<String>,
    /// Keeps one offset for each value of these fields.
    pub offset_key: Vec<String>,
    /// The name under which the table keeps the offsets, if not the offset column's.
    pub source: Option<String>,
    /// How often a stream commits to a table that is not realtime: 10 s by default.
    pub commit_interval: Option<Duration>,
    /// Takes only the change events of these tables.
    pub source_table: Vec<String>,
    /// The columns to keep, though change events lack them.
    pub allow_missing: Vec<String>,
    /// What separates CSV fields: an ASCII character other than a quote or a line end.
    pub delimiter: Option<u8>,
    /// How many lines stand above the CSV header.
    pub skip_lines: Option<u64>,
    /// There is no CSV header, and the fields are in the table's order.
    pub no_header: bool,
    /// The CSV fields that mean NULL, as an empty one does.
    pub null_value: Vec<String>,
    /// Removes the spaces around CSV fields.
    pub trim: bool,
    /// How to read `03/04/2024`, if not as the column's other dates show.
    pub date_order: Option<DateOrder>,
    /// How to read `1,234`, if not as the other numbers show.
    pub decimal_mark: Option<DecimalMark>,
    /// The unit of timestamps that are written as a count since 1970.
    pub epoch_unit: Option<EpochUnit>,
}

impl Options {
    pub(crate) fn offsets_name(&self) -> Option<&str> {
        self.source.as_deref().or(self.offset_column.as_deref())
    }

    /// Arrow's 32-bit offsets could not hold a block with a much longer line than the most.
    pub(crate) fn line_limit(&self) -> usize {
        self.max_line_size.unwrap_or(16 << 20).min(512 << 20)
    }
}

/// What stands before a number's fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// Whether a date starts with its day or its month.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    /// 31/01/2024
    Dmy,
    /// 01/31/2024
    Mdy,
}

/// Seconds, or milli-, micro- or nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EpochUnit {
    S,
    Ms,
    Us,
    Ns,
}

impl EpochUnit {
    /// The power of ten that turns a count of this unit into nanoseconds.
    pub(crate) fn shift(self) -> i8 {
        9 - 3 * self as i8
    }
}
