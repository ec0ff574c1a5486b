//! Reads one file or pipe as [`Rows`], whatever its format and compression.
//!
//! A [`Source`] cuts its input into [`Piece`]s, in order. Any thread can then parse a piece.

mod builder;
mod bytes;
mod csv;
mod debezium;
mod json_lines;
mod kcat;
mod parquet;
mod text;

use std::mem;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use headwater_base::{Error, Result};

use self::bytes::Progress;
pub use self::bytes::{Bytes, Input, Stored, is_stream, total_bytes};
use self::csv::{Csv, CsvBlock};
pub use self::debezium::{Layout, check_plain_values};
use self::json_lines::{Framing, JsonBlock, is_json};
use self::parquet::Parquet;
pub use self::text::{Block, count_lines};
use self::text::{Text, Wait};
use super::rows::{Origin, Problem, Rows};
use super::schema::{Target, Unknown};
use super::{Format, Options, Skipped};

/// How long a pipe's first bytes wait for more, so that a busy pipe gives large batches.
const LINGER: Duration = Duration::from_millis(10);
/// The wait when the rows will decide the columns of a new table.
const SAMPLE_LINGER: Duration = Duration::from_millis(250);

/// An input that is being read.
pub struct Source<'a> {
    reading: Reading<'a>,
    progress: Progress,
    content: Content<'a>,
    /// The lines that are in no piece.
    skipped: Skipped,
}

enum Content<'a> {
    Parquet(Parquet),
    /// Without a format from the flag or the name, the first text chooses it.
    Text(Text<'a>, Option<Format>, Csv, Framing),
}

/// Whole records of an input.
pub struct Piece<'a>(Reading<'a>, Records);

enum Records {
    Csv(CsvBlock),
    Json(JsonBlock),
    Parsed(Box<Rows>),
}

/// An input, and how to read it.
#[derive(Clone, Copy)]
struct Reading<'a> {
    input: &'a Input,
    options: &'a Options,
}

impl<'a> Source<'a> {
    pub fn open(input: &'a Input, options: &'a Options) -> Result<Self> {
        let (reading, progress) = (Reading { input, options }, Progress::default());
        let stop = &options.stop;
        let content = match options.input_format.or_else(|| format_by_name(input.path())) {
            Some(Format::Parquet) => {
                Content::Parquet(stop.while_opening(input, || Parquet::open(input, &progress))?)
            }
            format => {
                let (bytes, _) = stop.while_opening(input, || input.open(&progress))?;
                let text = Text::new(reading, bytes)?;
                Content::Text(text, format, Csv::default(), Framing::default())
            }
        };
        Ok(Self { reading, progress, content, skipped: Skipped::default() })
    }

    pub fn input(&self) -> &'a Input {
        self.reading.input
    }

    /// The same input from its start, unless it can be read only once.
    pub fn again(&self) -> Result<Option<Self>> {
        let Reading { input, options } = self.reading;
        input.is_file().then(|| Self::open(input, options)).transpose()
    }

    pub fn bytes_read(&self) -> u64 {
        self.progress.get()
    }

    /// Counts the lines that were in no piece, once.
    pub fn take_skipped(&mut self) -> Skipped {
        mem::take(&mut self.skipped)
    }

    /// Parses JSON rows once more, for a table that has changed.
    pub fn parse_again(&self, rows: Rows, target: &Target) -> Result<Rows> {
        let Origin::Text { block, mut spans } = rows.origin else { return Ok(rows) };
        // The two rows of an update have one span.
        spans.dedup();
        let again = json_lines::parse(JsonBlock::of(block, spans), self.reading, target)?;
        Ok(Rows { skipped: rows.skipped, ..again })
    }

    /// Whether semicolons separate the fields, as they do where the comma marks decimals.
    pub fn has_semicolons(&self) -> bool {
        matches!(&self.content, Content::Text(.., csv, _) if csv.has_semicolons())
    }

    /// The next rows, or `None` at the end. On a pipe it waits for one line, not for a full batch.
    pub fn next(&mut self, target: &Target) -> Result<Option<Rows>> {
        self.cut(target, true)?.map(|piece| piece.parse(target)).transpose()
    }

    /// The next piece, or `None` at the end. Unless it `may_wait`, a pipe also gives `None` when
    /// it has no full piece at hand.
    pub fn cut(&mut self, target: &Target, may_wait: bool) -> Result<Option<Piece<'a>>> {
        let reading = self.reading;
        let piece = |records| Piece(reading, records);
        let (text, format, csv, json) = match &mut self.content {
            Content::Parquet(parquet) => {
                let rows = parquet.next(reading.input, target)?;
                return Ok(rows.map(|rows| piece(Records::Parsed(rows.into()))));
            }
            Content::Text(text, format, csv, json) => (text, format, csv, json),
        };
        let wait = match target.unknown {
            _ if reading.input.is_file() => Wait::UntilFull,
            _ if !may_wait => Wait::Never,
            Unknown::Create => Wait::Linger(SAMPLE_LINGER),
            _ => Wait::Linger(LINGER),
        };
        text.drops_envelopes = json_lines::opens_envelopes(target);
        loop {
            if let Some(block) = csv.next()? {
                return Ok(Some(piece(Records::Csv(block))));
            }
            let Some(block) = text.next(wait)? else { return Ok(None) };
            if format.is_none() && block.text.trim_start().is_empty() {
                self.skipped.blank += count_lines(&block.text);
                continue;
            }
            let likely = || if is_json(&block.text) { Format::Json } else { Format::Csv };
            match format.get_or_insert_with(likely) {
                Format::Csv => self.skipped += csv.cut(block, text, target)?,
                _ => return Ok(Some(piece(Records::Json(json.cut(block, text)?)))),
            }
        }
    }
}

impl Piece<'_> {
    pub fn parse(self, target: &Target) -> Result<Rows> {
        match self {
            Self(reading, Records::Csv(block)) => block.parse(reading, target),
            Self(reading, Records::Json(block)) => json_lines::parse(block, reading, target),
            Self(_, Records::Parsed(rows)) => Ok(*rows),
        }
    }
}

impl Reading<'_> {
    /// An error that ends the run, whatever `--rejects` says.
    fn error(self, line: u64, problem: &Problem) -> Error {
        Error::invalid(problem.at(format_args!("{}, line {line}", self.input)))
    }

    /// Checks the size of a record that ended before the limit on unfinished ones caught it.
    fn check_size(self, block: &Block, record: &Range<usize>) -> Result<()> {
        match record.len() > self.options.max_line_size {
            true => Err(self.too_long(block.line_at(record.start))),
            false => Ok(()),
        }
    }

    fn too_long(self, line: u64) -> Error {
        let reason = format!(
            "the line is longer than {} bytes. \
             Raise --max-line-size, or look for a quote that is never closed",
            self.options.max_line_size
        );
        self.error(line, &Problem::of_row(reason))
    }
}

pub fn format_by_name(path: &Path) -> Option<Format> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let mut extensions = name.rsplit('.');
    match extensions
        .find(|extension| !["gz", "gzip", "zst", "zstd", "bz2", "xz"].contains(extension))?
    {
        "csv" | "tsv" | "tab" => Some(Format::Csv),
        "json" | "jsonl" | "ndjson" => Some(Format::Json),
        "parquet" | "pq" => Some(Format::Parquet),
        _ => None,
    }
}
