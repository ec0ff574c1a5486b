//! Finds a CSV file's header, and with it the delimiter and the start of the data.
//!
//! The header is the line that names the most of the table's columns. Where there is no table yet,
//! it is the first line that is as wide as the data.

use std::cmp::Reverse;

use itertools::Itertools;

use super::records::{Dialect, Quoting, Records};
use crate::ingest::Options;
use crate::ingest::convert::{DecimalMark, Moment, Numeral, Spelling};
use crate::ingest::rows::{Excerpt, Problem};
use crate::ingest::schema::Target;
use crate::ingest::source::{Block, count_lines};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many records are searched.
const WINDOW: usize = 100;

#[derive(Debug)]
pub(super) struct Header {
    /// Trimmed. A column with no name has an empty one.
    pub names: Vec<String>,
    pub dialect: Dialect,
    pub line: u64,
}

/// A record near the top of the file, as one delimiter splits it.
struct Candidate {
    fields: Vec<String>,
    delimiter: u8,
    start: usize,
    end: usize,
}

impl Candidate {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| name(field))
    }

    fn filled(&self) -> usize {
        self.names().filter(|name| !name.is_empty()).count()
    }

    /// Its width, less the empty fields at its end.
    fn reach(&self) -> usize {
        self.fields.iter().rposition(|field| !name(field).is_empty()).map_or(0, |last| last + 1)
    }
}

/// A header's field, without what may cling to it: a mark stays where files were joined.
pub(super) fn name(field: &str) -> &str {
    field.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}'))
}

/// The header and where the data starts in the block, or `None` if the block ends too soon to tell.
pub(super) fn find(
    block: &Block,
    options: &Options,
    target: &Target,
) -> Result<Option<(Header, usize)>, Problem> {
    let mut start = (0..options.skip_lines.unwrap_or(0))
        .try_fold(0, |start, _| next_line(&block.text, start))
        .unwrap_or(block.text.len());
    let hint = separator_hint(&block.text[start..]);
    if hint.is_some() {
        start = next_line(&block.text, start).unwrap_or(start);
    }
    let delimiters = options.delimiter.or(hint).map_or(DELIMITERS.to_vec(), |only| vec![only]);
    let readings = delimiters.iter().map(|d| candidates(&block.text, start, *d)).collect_vec();
    let Some(regular) = most_regular(&readings) else { return Ok(None) };
    let regular =
        one_column(&block.text, &readings).filter(|_| target.is_as_written).unwrap_or(regular);
    let is_placed = options.skip_lines.is_some();

    let chosen = if options.no_header || is_placed && target.columns.is_empty() {
        &regular[0]
    } else if target.columns.is_empty() {
        by_shape(regular)?
    } else {
        let window = if is_placed { 1 } else { WINDOW };
        match by_names(readings.iter().flat_map(|records| records.iter().take(window)), target) {
            Some(candidate) => candidate,
            None if regular.len() < window && !block.is_last => return Ok(None),
            None => return Err(no_header(target)),
        }
    };

    let names = match options.no_header {
        false => chosen.names().map(str::to_owned).collect(),
        true if target.columns.is_empty() => {
            // In a query they have the names that DataFusion gives them.
            let stem = if target.is_as_written { "column_" } else { "column" };
            (1..=chosen.fields.len()).map(|number| format!("{stem}{number}")).collect()
        }
        true => target.input_columns().map(|column| column.name.clone()).collect(),
    };
    let mut later = chosen.fields.iter().skip(1).filter(|field| !field.is_empty()).peekable();
    let is_padded =
        !options.no_header && later.peek().is_some() && later.all(|f| f.starts_with(' '));
    let line = block.line_at(chosen.start);
    let header =
        Header { names, dialect: Dialect { delimiter: chosen.delimiter, is_padded }, line };
    Ok(Some((header, if options.no_header { chosen.start } else { chosen.end })))
}

fn next_line(text: &str, start: usize) -> Option<usize> {
    let end = start + text[start..].find(['\n', '\r'])?;
    Some(end + if text[end..].starts_with("\r\n") { 2 } else { 1 })
}

/// The delimiter in a first line such as `sep=;`, which is written for Excel.
fn separator_hint(text: &str) -> Option<u8> {
    match text.strip_prefix("sep=")?.as_bytes() {
        [delimiter, b'\n' | b'\r', ..] => Some(*delimiter),
        _ => None,
    }
}

fn candidates(text: &str, start: usize, delimiter: u8) -> Vec<Candidate> {
    let mut records = Records::new(text, start, Dialect { delimiter, is_padded: false });
    let mut found = Vec::new();
    while found.len() < WINDOW
        && let Some(record) = records.next()
    {
        if !record.is_blank() && record.quoting != Quoting::Open {
            let fields = record.fields.iter().map(|field| field.to_string()).collect();
            found.push(Candidate {
                fields,
                delimiter,
                start: record.span.start,
                end: record.span.end,
            });
        }
    }
    found
}

/// The most common number of fields, and how many records have it.
fn usual_width(records: &[Candidate]) -> (usize, usize) {
    let counts = records.iter().counts_by(|record| record.fields.len());
    counts.into_iter().max_by_key(|(width, count)| (*count, *width)).unwrap_or_default()
}

/// The reading in which the most records have the same number of fields, more than one.
fn most_regular(readings: &[Vec<Candidate>]) -> Option<&[Candidate]> {
    let regularity = |records: &&Vec<Candidate>| match usual_width(records) {
        (..=1, _) => Reverse((0, 0)),
        (width, count) => Reverse((count, width)),
    };
    readings.iter().filter(|records| !records.is_empty()).min_by_key(regularity).map(Vec::as_slice)
}

/// The first reading, if it has one column under a name that no delimiter splits. Values such as
/// `a;b` must not make that name a title, which only an empty line below it shows it to be.
fn one_column<'a>(text: &str, readings: &'a [Vec<Candidate>]) -> Option<&'a [Candidate]> {
    let records @ [name, first, ..] = readings.first()?.as_slice() else { return None };
    let is_whole = |record: &Candidate| record.fields.len() == 1;
    let is_one_column = records.iter().all(is_whole)
        && readings.iter().filter_map(|records| records.first()).all(is_whole)
        && count_lines(&text[name.end..first.start]) == 1;
    is_one_column.then_some(records)
}

fn by_names<'a>(
    candidates: impl Iterator<Item = &'a Candidate>,
    target: &Target,
) -> Option<&'a Candidate> {
    let scored = candidates.map(|candidate| {
        (candidate.names().filter_map(|name| target.position(name)).unique().count(), candidate)
    });
    let named = scored.filter(|(score, _)| *score > 0);
    named.min_by_key(|(score, candidate)| (Reverse(*score), candidate.start)).map(|(_, best)| best)
}

/// Passes over titles, which are narrower than the data or mostly empty.
fn by_shape(records: &[Candidate]) -> Result<&Candidate, Problem> {
    // Rows may end in a delimiter that the header lacks, and the first must not pass for it.
    let reach = records.iter().map(Candidate::reach).max().unwrap_or(0);
    let width = usual_width(records).0.min(reach);
    let as_wide = || records.iter().filter(|record| record.fields.len() >= width);
    let most = as_wide().map(Candidate::filled).max().unwrap_or(0);
    let is_header = |record: &&Candidate| {
        // A data frame leaves its first column, the index, without a name.
        let unnamed_index = record.names().next() == Some("");
        record.filled() + usize::from(unnamed_index) >= most || record.filled() * 3 > most * 2
    };
    let advice = "Pass --skip-lines with the number of lines above the header, or --no-header";
    let header = as_wide().find(is_header);
    let header = header.ok_or_else(|| Problem::of_row(format!("there is no header. {advice}")))?;
    match header.names().find(|name| looks_like_data(name)) {
        Some(value) => Err(Problem::of_row(format!(
            "the header seems to be missing, as it would name a column {}. {advice}",
            Excerpt(value)
        ))),
        None => Ok(header),
    }
}

fn looks_like_data(name: &str) -> bool {
    let is_year = name.parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let is_number = |mark| Numeral::read(name, Some(mark)).is_ok();
    let is_date = Moment::read(name, Spelling::default()).is_ok();
    !is_year && (is_number(DecimalMark::Point) || is_number(DecimalMark::Comma) || is_date)
}

fn no_header(target: &Target) -> Problem {
    let columns = target.input_columns().take(8).map(|column| &column.name).join(", ");
    Problem::of_row(format!(
        "no line near the top is a header that names a column of the table ({columns}). \
         Pass --no-header if there is none, or else --delimiter, --skip-lines or --input-format"
    ))
}
