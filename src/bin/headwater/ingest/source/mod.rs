//! Reads one file or pipe as [`Rows`], whatever its format and compression.

mod builder;
mod bytes;
mod csv;
mod debezium;
mod json_lines;
mod parquet;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;
use std::time::Duration;

use headwater::Result;

use self::bytes::Progress;
pub use self::bytes::{Input, is_stream, total_bytes};
use self::csv::Csv;
use self::json_lines::JsonLines;
use self::parquet::Parquet;
use self::text::Text;
pub use self::text::{Block, count_lines};
use super::IngestArgs;
use super::args::Format;
use super::rows::Rows;
use super::schema::{Target, Unknown};

/// How long a pipe's first bytes wait for more, so that a busy pipe gives large batches.
const LINGER: Duration = Duration::from_millis(10);
/// The wait when the rows will decide the columns of a new table.
const SAMPLE_LINGER: Duration = Duration::from_millis(250);

/// An input that is being read.
pub struct Source<'a> {
    input: &'a Input,
    args: &'a IngestArgs,
    progress: Progress,
    content: Content<'a>,
}

enum Content<'a> {
    Parquet(Parquet),
    /// Without a format from the flag or the name, the first text chooses the parser.
    Text(Text, Option<Parser<'a>>),
}

enum Parser<'a> {
    Csv(Csv<'a>),
    Json(JsonLines),
}

impl<'a> Parser<'a> {
    fn new(format: Format, args: &'a IngestArgs) -> Self {
        match format {
            Format::Csv => Self::Csv(Csv::new(args)),
            _ => Self::Json(JsonLines::new(args)),
        }
    }
}

impl<'a> Source<'a> {
    pub fn open(input: &'a Input, args: &'a IngestArgs) -> Result<Self> {
        let progress = Progress::default();
        let content = match args.input_format.or_else(|| format_by_name(input.path())) {
            Some(Format::Parquet) => Content::Parquet(Parquet::open(input, &progress)?),
            format => Content::Text(
                Text::new(input, input.open(&progress)?.0, args)?,
                format.map(|format| Parser::new(format, args)),
            ),
        };
        Ok(Self { input, args, progress, content })
    }

    pub fn input(&self) -> &'a Input {
        self.input
    }

    /// The same input from its start, unless it can be read only once.
    pub fn again(&self) -> Result<Option<Self>> {
        self.input.is_file().then(|| Self::open(self.input, self.args)).transpose()
    }

    pub fn bytes_read(&self) -> u64 {
        self.progress.get()
    }

    /// Whether semicolons separate the fields, as they do where the comma marks decimals.
    pub fn has_semicolons(&self) -> bool {
        matches!(&self.content, Content::Text(_, Some(Parser::Csv(csv))) if csv.has_semicolons())
    }

    /// The next rows, or `None` at the end. On a pipe it waits for one line, not for a full batch.
    pub fn next(&mut self, target: &Target) -> Result<Option<Rows>> {
        let (text, parser) = match &mut self.content {
            Content::Parquet(parquet) => return parquet.next(self.input, target),
            Content::Text(text, parser) => (text, parser),
        };
        let linger = if target.unknown == Unknown::Create { SAMPLE_LINGER } else { LINGER };
        while let Some(block) = text.next((!self.input.is_file()).then_some(linger))? {
            let format = match block.text.trim_start().as_bytes() {
                [] if parser.is_none() => continue,
                [b'{', ..] => Format::Json,
                _ => Format::Csv,
            };
            let rows = match parser.get_or_insert_with(|| Parser::new(format, self.args)) {
                Parser::Csv(csv) => csv.parse(block, text, target)?,
                Parser::Json(json) => Some(json.parse(block, text, target)?),
            };
            if rows.is_some() {
                return Ok(rows);
            }
        }
        Ok(None)
    }
}

fn format_by_name(path: &Path) -> Option<Format> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let mut extensions = name.rsplit('.');
    match extensions.find(|extension| !["gz", "gzip", "zst", "zstd"].contains(extension))? {
        "csv" | "tsv" | "tab" => Some(Format::Csv),
        "json" | "jsonl" | "ndjson" => Some(Format::Json),
        "parquet" | "pq" => Some(Format::Parquet),
        _ => None,
    }
}
