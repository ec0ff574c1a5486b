//! The command line of `headwater ingest`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use encoding_rs::Encoding;
use headwater_ingest::{DateOrder, DecimalMark, EpochUnit, Format, Options, Stop};

use crate::size::parse_size;

/// Loads files or a stream into a table
#[derive(Debug, Clone, Args)]
pub struct IngestArgs {
    /// The table, as NAME or DATABASE.NAME
    pub table: String,

    /// The files to read, in order; - is standard input. They may be gzip or zstd
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// What the input holds [default: as the file's name says]
    #[arg(long, value_name = "FORMAT")]
    pub input_format: Option<Format>,

    /// The encoding of text that is not Unicode, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,

    /// Write bad rows to this file and go on, instead of stopping at the first
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,

    /// Refuse a line longer than this
    #[arg(long, value_name = "SIZE", default_value = "16m", value_parser = line_size)]
    pub max_line_size: usize,

    /// Make the table from the input, unless it exists
    #[arg(long, help_heading = "Columns")]
    pub create: bool,

    /// The primary key of the table that --create makes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "create")]
    #[arg(help_heading = "Columns")]
    pub primary_key: Vec<String>,

    /// The partition columns of the table that --create makes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "create")]
    #[arg(help_heading = "Columns")]
    pub partition_by: Vec<String>,

    /// An option of the table that --create makes
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment, requires = "create")]
    #[arg(help_heading = "Columns")]
    pub table_option: Vec<(String, String)>,

    /// Drop columns that the table lacks
    #[arg(long, conflicts_with = "evolve_schema", help_heading = "Columns")]
    pub ignore_unknown: bool,

    /// Add columns that the table lacks, and widen types that are too narrow
    #[arg(long, help_heading = "Columns")]
    pub evolve_schema: bool,

    /// Derive a column from the others by a SQL expression
    #[arg(long, value_name = "NAME=EXPR", value_parser = assignment, help_heading = "Columns")]
    pub computed_column: Vec<(String, String)>,

    /// A rising integer in the input. A replay skips the rows that the table has
    #[arg(long, value_name = "FIELD", help_heading = "Streams")]
    pub offset_column: Option<String>,

    /// Keep one offset for each value of these fields, such as a Kafka partition
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', requires = "offset_column")]
    #[arg(help_heading = "Streams")]
    pub offset_key: Vec<String>,

    /// The name under which the table keeps the offsets [default: the offset column's]
    #[arg(long, value_name = "NAME", requires = "offset_column", help_heading = "Streams")]
    pub source: Option<String>,

    /// How often a stream commits to a table that is not realtime
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    #[arg(help_heading = "Streams")]
    pub commit_interval: Duration,

    /// Take only the events of these tables, as NAME or SCHEMA.NAME
    #[arg(long, value_name = "TABLES", value_delimiter = ',', help_heading = "Debezium")]
    pub source_table: Vec<String>,

    /// Keep these columns, though the source has dropped them or never had them
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Debezium")]
    pub allow_missing: Vec<String>,

    /// What separates fields: one character, or `tab` [default: as the header shows]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = "CSV")]
    pub delimiter: Option<u8>,

    /// How many lines stand above the header [default: as the header shows]
    #[arg(long, value_name = "COUNT", help_heading = "CSV")]
    pub skip_lines: Option<u64>,

    /// There is no header, and the fields are in the table's order
    #[arg(long, help_heading = "CSV")]
    pub no_header: bool,

    /// A text that means NULL, as an empty field does
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "CSV")]
    pub null_value: Vec<String>,

    /// Remove the spaces around text
    #[arg(long, help_heading = "CSV")]
    pub trim: bool,

    /// How to read 03/04/2024 [default: as the column's other dates show]
    #[arg(long, value_name = "ORDER", help_heading = "Values")]
    pub date_order: Option<DateOrder>,

    /// How to read 1,234 and 1.234 [default: as the other numbers show]
    #[arg(long, value_name = "MARK", help_heading = "Values")]
    pub decimal_mark: Option<DecimalMark>,

    /// The unit of timestamps that are written as a count since 1970
    #[arg(long, value_name = "UNIT", help_heading = "Values")]
    pub epoch_unit: Option<EpochUnit>,
}

impl IngestArgs {
    pub fn options(&self) -> Options {
        let args = self.clone();
        Options {
            table: args.table,
            files: args.files,
            input_format: args.input_format,
            encoding: args.encoding,
            rejects: args.rejects,
            max_line_size: args.max_line_size,
            create: args.create,
            primary_key: args.primary_key,
            partition_by: args.partition_by,
            table_option: args.table_option,
            ignore_unknown: args.ignore_unknown,
            evolve_schema: args.evolve_schema,
            computed_column: args.computed_column,
            offset_column: args.offset_column,
            offset_key: args.offset_key,
            source_table: args.source_table,
            allow_missing: args.allow_missing,
            delimiter: args.delimiter,
            skip_lines: args.skip_lines,
            no_header: args.no_header,
            null_value: args.null_value,
            trim: args.trim,
            date_order: args.date_order,
            decimal_mark: args.decimal_mark,
            epoch_unit: args.epoch_unit,
            stop: Stop::default(),
        }
    }

    /// The name under which the table keeps this input's offsets, if it has any.
    pub fn source_name(&self) -> Option<&str> {
        self.source.as_deref().or(self.offset_column.as_deref())
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => {
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        }
        _ => Err("write a name, then =, then its value"),
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    // Naming UTF-8 would have damaged bytes replaced instead of reported.
    let known = Encoding::for_label_no_replacement(name.as_bytes());
    known
        .filter(|known| *known != encoding_rs::UTF_8)
        .ok_or("write an encoding other than UTF-8, such as windows-1252 or shift_jis")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("write `tab`, or one ASCII character other than a quote or a line end"),
    }
}

fn line_size(text: &str) -> Result<usize, String> {
    // Arrow's 32-bit offsets could not hold a block with a much longer line.
    let bytes = Some(parse_size(text)?).filter(|bytes| *bytes <= 1 << 29);
    bytes.ok_or_else(|| "the most is 512m".to_owned())
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let units =
        [("ms", 1), ("", 1000), ("s", 1000), ("m", 60_000), ("min", 60_000), ("h", 3_600_000)];
    let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let count = count.parse::<u32>().ok().filter(|count| *count > 0);
    let unit = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()));
    let time = count.zip(unit).map(|(count, (_, millis))| Duration::from_millis(*millis) * count);
    time.ok_or("write a time such as 500ms, 10s or 5m")
}
