//! Runs `ingest` on files and pipes that a test writes, and shows the result as text.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use datafusion::arrow::array::{Array, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use headwater_ingest::{
    Chunk, Column, Event, Options, Skipped, TableView, ValueType, create_table_sql, read,
};
use itertools::Itertools;
use tempfile::TempDir;

use crate::ingest::IngestArgs;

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

pub fn parse_args<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<IngestArgs, clap::Error> {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: IngestArgs,
    }
    Command::try_parse_from(["ingest", "t"].into_iter().chain(words)).map(|command| command.args)
}

/// A table with no rows, which nobody else changes.
struct EmptyTable;

impl TableView for EmptyTable {
    fn columns(&self) -> headwater::Result<Vec<Column>> {
        Ok(Vec::new())
    }

    fn has_values(&self, _: Option<&str>) -> headwater::Result<bool> {
        Ok(false)
    }
}

/// A table to ingest into, and the flags to do it with.
pub struct Ingest {
    folder: TempDir,
    columns: Vec<Column>,
    flags: Vec<String>,
    stored: BTreeMap<String, i64>,
}

impl Ingest {
    pub fn into(columns: impl Into<Vec<Column>>) -> Self {
        let folder = TempDir::new().unwrap();
        Self { folder, columns: columns.into(), flags: Vec::new(), stored: BTreeMap::new() }
    }

    pub fn create() -> Self {
        Self::into([]).flags("--create")
    }

    pub fn flags(self, flags: &str) -> Self {
        flags.split_whitespace().fold(self, Self::word)
    }

    /// One argument, which may hold spaces.
    pub fn word(mut self, word: &str) -> Self {
        self.flags.push(word.to_owned());
        self
    }

    pub fn rejecting(self) -> Self {
        let path = self.path("rejects");
        self.word("--rejects").word(path.to_str().unwrap())
    }

    pub fn rejects(&self) -> Vec<serde_json::Value> {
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
        let args = self.args(paths);
        let mut outcome = Outcome::default();
        match read(&args, self.columns.clone(), self.stored.clone(), Arc::new(EmptyTable)) {
            Ok(mut events) => {
                while let Some(event) = events.blocking_recv() {
                    outcome.add(&args, event);
                }
            }
            Err(error) => outcome.add(&args, Err(error)),
        }
        let folder = format!("{}{}", self.folder.path().display(), std::path::MAIN_SEPARATOR);
        outcome.error = outcome.error.map(|error| error.replace(&folder, ""));
        outcome
    }

    fn args(&self, paths: &[PathBuf]) -> Options {
        let paths = paths.iter().map(|path| path.to_str().unwrap());
        parse_args(paths.chain(self.flags.iter().map(String::as_str))).unwrap().options()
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
    fn add(&mut self, args: &Options, event: headwater::Result<Event>) {
        match event {
            Ok(Event::Rows(chunk)) => self.chunks.push(*chunk),
            Ok(Event::Create(columns)) => {
                let sql = create_table_sql(args, &columns).replace(",\n  ", ", ");
                self.statements.push(sql.replace("\n  ", "").replace(['\n', '"'], ""));
            }
            Ok(Event::Alter(changes)) => {
                let statements = changes.iter().flat_map(|change| change.statements("t"));
                self.statements.extend(statements.map(|sql| sql.replace('"', "")));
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
                let kind = chunk.kinds.as_ref().map(|kinds| format!("{} ", kinds[row].as_str()));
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
}

fn cell(chunk: &Chunk, column: usize, row: usize) -> String {
    let array = chunk.batch.column(column);
    let is_in =
        |masks: &[Option<BooleanArray>]| masks[column].as_ref().is_some_and(|m| m.value(row));
    let options = FormatOptions::new().with_null("NULL");
    match array.is_null(row) {
        true if is_in(&chunk.absent) => "DEFAULT".to_owned(),
        true if is_in(&chunk.unchanged) => "UNCHANGED".to_owned(),
        _ => ArrayFormatter::try_new(array, &options).unwrap().value(row).to_string(),
    }
}

#[cfg(unix)]
pub mod pipe {
    use std::io::{self, PipeReader, PipeWriter, Write};
    use std::os::fd::AsRawFd;
    use std::thread;
    use std::time::{Duration, Instant};

    use tokio::sync::mpsc::Receiver;
    use tokio::sync::mpsc::error::TryRecvError;

    use super::*;

    /// A run whose input stays open.
    pub struct Pipe {
        args: Options,
        events: Receiver<headwater::Result<Event>>,
        writer: Option<PipeWriter>,
        _reader: PipeReader,
    }

    impl Ingest {
        pub fn pipe(&self) -> Pipe {
            let (reader, writer) = io::pipe().unwrap();
            let args = self.args(&[format!("/dev/fd/{}", reader.as_raw_fd()).into()]);
            let events =
                read(&args, self.columns.clone(), self.stored.clone(), Arc::new(EmptyTable))
                    .unwrap();
            Pipe { args, events, writer: Some(writer), _reader: reader }
        }
    }

    impl Pipe {
        pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
            self.writer.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
            self
        }

        /// Lets the reader see what was written so far on its own.
        pub fn pause(&mut self) -> &mut Self {
            thread::sleep(Duration::from_millis(60));
            self
        }

        pub fn stop(&mut self) -> &mut Self {
            self.args.stop.request();
            self
        }

        pub fn close(&mut self) -> &mut Self {
            self.writer = None;
            self
        }

        /// What comes until there are `count` rows, or the run ends.
        #[track_caller]
        pub fn expect(&mut self, count: usize) -> Outcome {
            let deadline = Instant::now() + Duration::from_secs(20);
            let mut outcome = Outcome::default();
            while outcome.rows_so_far().len() < count {
                match self.events.try_recv() {
                    Ok(event) => outcome.add(&self.args, event),
                    Err(TryRecvError::Empty) => thread::sleep(Duration::from_millis(1)),
                    Err(TryRecvError::Disconnected) => break,
                }
                assert!(Instant::now() < deadline, "nothing more came after {outcome:?}");
            }
            outcome
        }

        #[track_caller]
        pub fn expect_end(&mut self) -> Outcome {
            self.expect(usize::MAX)
        }
    }
}
