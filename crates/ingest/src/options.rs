//! What to read, and how.

use std::path::PathBuf;

use encoding_rs::Encoding;

use super::Stop;
use super::convert::{DateOrder, DecimalMark, EpochUnit};

/// Each but `stop` is the argument of `headwater ingest` with the same name.
#[derive(Debug, Default, Clone)]
pub struct Options {
    pub table: String,
    pub files: Vec<PathBuf>,
    pub input_format: Option<Format>,
    pub encoding: Option<&'static Encoding>,
    pub rejects: Option<PathBuf>,
    pub max_line_size: usize,
    pub create: bool,
    pub primary_key: Vec<String>,
    pub partition_by: Vec<String>,
    pub table_option: Vec<(String, String)>,
    pub ignore_unknown: bool,
    pub evolve_schema: bool,
    pub computed_column: Vec<(String, String)>,
    pub offset_column: Option<String>,
    pub offset_key: Vec<String>,
    pub source_table: Vec<String>,
    pub allow_missing: Vec<String>,
    pub delimiter: Option<u8>,
    pub skip_lines: Option<u64>,
    pub no_header: bool,
    pub null_value: Vec<String>,
    pub trim: bool,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
    pub epoch_unit: Option<EpochUnit>,
    pub stop: Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum Format {
    /// Fields separated by commas, semicolons, tabs or bars
    #[cfg_attr(feature = "clap", value(alias = "tsv"))]
    Csv,
    /// One object on each line, bare or as `kcat -J` prints it
    #[cfg_attr(feature = "clap", value(alias = "jsonl", alias = "ndjson"))]
    Json,
    /// Apache Parquet
    Parquet,
    /// One Debezium change event on each line, bare or as `kcat -J` prints it
    DebeziumJson,
}
