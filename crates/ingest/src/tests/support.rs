//! Reads files that a test writes, and shows the result as text.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use headwater_base::Result;
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc::Receiver;

use crate::read::{Chunk, Event, Job};
use crate::rows::Kind;
use crate::schema::TableView;
pub use crate::{Column, Skipped, ValueType};
use crate::{DateOrder, DecimalMark, EpochUnit, Format, Offsets, Options, Stop, source};

pub const DEBEZIUM: &str = "--input-format debezium-json";
pub const STRING: DataType = DataType::Utf8View;
pub const BIGINT: DataType = DataType::Int64;
pub const DOUBLE: DataType = DataType::Float64;
pub const DATE: DataType = DataType::Date32;
pub const PRICE: DataType = DataType::Decimal128(10, 2);

pub fn column(name: &str, value_type: impl Into<ValueType>) -> Column {
    Column::new(name, value_type.into())
}

pub fn key(name: &str, value_type: impl Into<ValueType>) -> Column {
    Column { key: true, nullable: false, ..column(name, value_type) }
}

pub fn varchar(length: u32) -> ValueType {
    ValueType { max_length: Some(length), ..ValueType::STRING }
}

pub fn time(precision: u8) -> ValueType {
    ValueType { precision: Some(precision), ..DataType::Time32(TimeUnit::Millisecond).into() }
}

pub fn notes() -> Run {
    Run::into([column("id", BIGINT), column("note", STRING)])
}

pub fn lines(records: impl IntoIterator<Item: std::fmt::Display>) -> String {
    records.into_iter().join("\n")
}

/// A message as `kcat -J` prints it.
pub fn kcat(topic: &str, partition: i32, offset: i64, payload: impl Into<Value>) -> Value {
    json!({
        "topic": topic, "partition": partition, "offset": offset, "tstype": "create",
        "ts": 1_700_000_000_000_i64, "broker": 1, "key": null, "payload": payload.into(),
    })
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn parquet<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// A table with no rows, which nobody else changes.
struct EmptyTable;

impl TableView for EmptyTable {
    fn columns(&self) -> Result<Vec<Column>> {
        Ok(Vec::new())
    }

    fn has_values(&self, _: Option<&str>) -> Result<bool> {
        Ok(false)
    }
}

/// A table to ingest into, and the flags to do it with.
pub struct Run {
    folder: TempDir,
    columns: Vec<Column>,
    format: Option<Format>,
    pub options: Options,
    stored: Offsets,
}

impl Run {
    pub fn into(columns: impl Into<Vec<Column>>) -> Self {
        let (format, options, stored) = Default::default();
        Self { folder: TempDir::new().unwrap(), columns: columns.into(), format, options, stored }
    }

    pub fn create() -> Self {
        Self::into([]).flags("--create")
    }

    pub fn flags(self, flags: &str) -> Self {
        flags.split("--").skip(1).fold(self, |run, flag| {
            let (name, value) = flag.trim().split_once(' ').unwrap_or((flag.trim(), ""));
            run.set(name, value)
        })
    }

    pub fn set(mut self, flag: &str, value: &str) -> Self {
        let (options, list) = (&mut self.options, value.split(',').map_into().collect());
        let pair = value.split_once('=').map(|(name, value)| (name.into(), value.into()));
        match (flag.trim_start_matches('-'), value) {
            ("input-format", _) => {
                self.format = Format::ALL.iter().copied().find(|f| f.name == value)
            }
            ("rejects", _) => options.rejects = Some(value.into()),
            ("max-line-size", _) => options.max_line_size = value.parse().ok(),
            ("create", _) => options.create = true,
            ("primary-key", _) => options.primary_key = list,
            ("partition-by", _) => options.partition_by = list,
            ("table-option", _) => options.table_option.extend(pair),
            ("ignore-unknown", _) => options.ignore_unknown = true,
            ("evolve-schema", _) => options.evolve_schema = true,
            ("computed-column", _) => options.computed_column.extend(pair),
            ("offset-column", _) => options.offset_column = Some(value.into()),
            ("offset-key", _) => options.offset_key = list,
            ("source", _) => options.source = Some(value.into()),
            ("source-table", _) => options.source_table = list,
            ("allow-missing", _) => options.allow_missing = list,
            ("delimiter", _) => options.delimiter = value.bytes().next(),
            ("skip-lines", _) => options.skip_lines = value.parse().ok(),
            ("no-header", _) => options.no_header = true,
            ("null-value", _) => options.null_value.push(value.into()),
            ("trim", _) => options.trim = true,
            ("date-order", "mdy") => options.date_order = Some(DateOrder::Mdy),
            ("decimal-mark", "comma") => options.decimal_mark = Some(DecimalMark::Comma),
            ("epoch-unit", "ms") => options.epoch_unit = Some(EpochUnit::Ms),
            unknown => panic!("{unknown:?}"),
        }
        self
    }

    pub fn rejecting(self) -> Self {
        let path = self.path("rejects");
        self.set("--rejects", path.to_str().unwrap())
    }

    pub fn rejects(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.path("rejects")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn stored(mut self, key: &str, offset: i64) -> Self {
        self.stored.insert(key.to_owned(), offset);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn csv(&self, content: impl AsRef<[u8]>) -> Outcome {
        self.file("in.csv", content)
    }

    pub fn json(&self, content: impl AsRef<[u8]>) -> Outcome {
        self.file("in.json", content)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> Outcome {
        self.files(&[(name, content.as_ref())])
    }

    pub fn files(&self, files: &[(&str, &[u8])]) -> Outcome {
        files.iter().for_each(|(name, content)| fs::write(self.path(name), content).unwrap());
        self.paths(&files.iter().map(|(name, _)| self.path(name)).collect_vec())
    }

    pub fn paths(&self, paths: &[PathBuf]) -> Outcome {
        let mut outcome = Outcome::default();
        match self.job(paths).and_then(|job| self.read(&job)) {
            Ok(mut events) => {
                std::iter::from_fn(|| events.blocking_recv()).for_each(|e| outcome.add(e))
            }
            Err(error) => outcome.add(Err(error)),
        }
        let folder = format!("{}{}", self.folder.path().display(), std::path::MAIN_SEPARATOR);
        outcome.error = outcome.error.map(|error| error.replace(&folder, ""));
        outcome
    }

    pub fn job(&self, paths: &[PathBuf]) -> Result<Job> {
        let sources = paths.iter().map(|path| source::at(path)).try_collect()?;
        let (table, options) = ("t".to_owned(), Arc::new(self.options.clone()));
        Ok(Job { table, sources, format: self.format, options, stop: Stop::new() })
    }

    pub fn read(&self, job: &Job) -> Result<Receiver<Result<Event>>> {
        job.read(self.columns.clone(), self.stored.clone(), Arc::new(EmptyTable))
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub chunks: Vec<Chunk>,
    /// The `CREATE` and `ALTER` statements, each on one line.
    pub statements: Vec<String>,
    /// The lines that are no records.
    pub skipped: Skipped,
    pub error: Option<String>,
}

impl Outcome {
    pub fn add(&mut self, event: Result<Event>) {
        match event {
            Ok(Event::Rows(chunk)) => self.chunks.push(*chunk),
            Ok(Event::Define(statements)) => {
                let plain = |sql: &String| {
                    sql.replace(",\n  ", ", ").replace("\n  ", "").replace(['\n', '"'], "")
                };
                self.statements.extend(statements.iter().map(plain));
            }
            Ok(Event::Skipped(skipped)) => self.skipped += skipped,
            Err(error) => self.error = Some(error.to_string()),
        }
    }

    /// The rows of a run that must have succeeded.
    #[track_caller]
    pub fn rows(&self) -> Vec<String> {
        assert_eq!(self.error, None);
        self.rows_so_far()
    }

    /// Each row as `+I 1|text|NULL|DEFAULT|UNCHANGED`, with a kind only where the format has them.
    pub fn rows_so_far(&self) -> Vec<String> {
        let rows = self.chunks.iter().flat_map(|chunk| {
            (0..chunk.batch.num_rows()).map(move |row| {
                let kind =
                    chunk.changes.get(row).map(|change| format!("{} ", change.kind.as_str()));
                let cells = (0..chunk.batch.num_columns()).map(|column| cell(chunk, column, row));
                kind.unwrap_or_default() + &cells.collect_vec().join("|")
            })
        });
        rows.collect()
    }

    /// Asserts that the run failed with a message that has each of `parts`.
    #[track_caller]
    pub fn fails(&self, parts: &[&str]) {
        let Some(error) = &self.error else { panic!("it gave {:?}", self.rows_so_far()) };
        for part in parts {
            assert!(error.contains(part), "{part:?} is not in: {error}");
        }
    }

    /// The same for a run that must not have made or changed the table.
    #[track_caller]
    pub fn fails_at_once(&self, parts: &[&str]) {
        self.fails(parts);
        assert!(self.statements.is_empty(), "it ran {:?}", self.statements);
    }
}

fn cell(chunk: &Chunk, column: usize, row: usize) -> String {
    let array = chunk.batch.column(column);
    let options = FormatOptions::new().with_null("NULL");
    match array.is_null(row) {
        true if chunk.is(Kind::Absent, column, row) => "DEFAULT".to_owned(),
        true if chunk.is(Kind::Unchanged, column, row) => "UNCHANGED".to_owned(),
        _ => ArrayFormatter::try_new(array, &options).unwrap().value(row).to_string(),
    }
}
