//! Finds a CSV file's header, and with it the delimiter and the start of the data.
//!
//! The header is the line that names the most of the table's columns. Where there is no table yet,
//! it is the first line that is as wide as the data. Either way, all above it must be [titles].

use std::cmp::Reverse;
use std::ops::Range;

use itertools::Itertools;

use super::candidate::{Candidate, Header, looks_like_data};
use super::records::{Dialect, Quoting, Records};
use super::titles;
use crate::rows::Block;
use crate::schema::Target;
use crate::{Excerpt, Problem};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many records are searched.
const WINDOW: usize = 100;

/// The header and its place in the block, or `None` if the block ends too soon to tell.
pub fn find(block: &Block, target: &Target) -> Result<Option<(Header, Range<usize>)>, Problem> {
    let options = &target.options;
    let mut start = (0..options.skip_lines.unwrap_or(0))
        .try_fold(0, |start, _| next_line(&block.text, start))
        .unwrap_or(block.text.len());
    let hint = separator_hint(&block.text[start..]);
    if hint.is_some() {
        start = next_line(&block.text, start).unwrap_or(start);
    }
    let delimiters = options.delimiter.or(hint).map_or(DELIMITERS.to_vec(), |only| vec![only]);
    let readings = delimiters.iter().map(|d| candidates(&block.text, start, *d)).collect_vec();
    let Some(regular) = most_regular(readings.iter()) else { return Ok(None) };
    let is_placed = options.skip_lines.is_some();
    let window = if is_placed { 1 } else { WINDOW };

    let mut chosen = if options.no_header {
        &regular[0]
    } else if target.columns.is_empty() && is_placed {
        // A delimiter that the header does not have separates no columns.
        let splits = |records: &&Vec<Candidate>| records.first().is_some_and(|r| r.reach() > 1);
        let whole = readings.first().and_then(|records| records.first());
        most_regular(readings.iter().filter(splits)).map_or(whole.unwrap_or(&regular[0]), |r| &r[0])
    } else if target.columns.is_empty() {
        by_shape(one_column(&block.text, &readings, regular, target).unwrap_or(regular))?
    } else {
        match by_names(readings.iter().flat_map(|records| records.iter().take(window)), target) {
            Some(candidate) => candidate,
            None if regular.len() < window && !block.is_closed => return Ok(None),
            None => return Err(no_header(target)),
        }
    };
    if !options.no_header && !is_placed {
        chosen = earlier_header(&readings, chosen, target).unwrap_or(chosen);
        let reading = readings.iter().flatten().filter(|r| r.delimiter == chosen.delimiter);
        let (records, below): (Vec<_>, Vec<_>) = reading.partition(|r| r.start <= chosen.start);
        match titles::first_doubt(&block.text, &records, &below, target) {
            // The rows that are still to come may tell.
            Some(_) if below.is_empty() && !block.is_closed => return Ok(None),
            Some(doubt) => return Err(two_headers(block, doubt, chosen)),
            None => {}
        }
    }

    let mut header = chosen.header(block.line_at(chosen.start));
    if !options.no_header {
        return Ok(Some((header, chosen.start..chosen.end)));
    }
    (header.dialect.is_padded, header.line) = (false, block.line_at(start));
    header.names = if target.columns.is_empty() {
        // In a query they have the names that DataFusion gives them.
        let stem = if target.is_as_written { "column_" } else { "column" };
        (1..=chosen.fields.len()).map(|number| format!("{stem}{number}")).collect()
    } else {
        target.input_columns().map(|column| column.name.clone()).collect()
    };
    Ok(Some((header, start..start)))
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
            found.push(Candidate::new(&record, delimiter));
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
fn most_regular<'a>(readings: impl Iterator<Item = &'a Vec<Candidate>>) -> Option<&'a [Candidate]> {
    let regularity = |records: &&Vec<Candidate>| match usual_width(records) {
        (..=1, _) => Reverse((0, 0)),
        (width, count) => Reverse((count, width)),
    };
    readings.filter(|records| !records.is_empty()).min_by_key(regularity).map(Vec::as_slice)
}

/// The first reading, if it has one column whose values only hold the delimiter of `regular`.
/// Values such as `a;b` must not make a title of the name above them.
fn one_column<'a>(
    text: &str,
    readings: &'a [Vec<Candidate>],
    regular: &[Candidate],
    target: &Target,
) -> Option<&'a [Candidate]> {
    let records @ [name, first, ..] = readings.first()?.as_slice() else { return None };
    let is_whole = |record: &Candidate| record.fields.len() == 1;
    let has_one_name = readings.iter().filter_map(|records| records.first()).all(is_whole);
    let split = regular.iter().position(|record| !is_whole(record))?;
    if !has_one_name || !records.iter().all(is_whole) || titles::is_comment(name) {
        return None;
    }
    let (header, rows) = (&regular[split], regular[split + 1..].iter().collect_vec());
    let is_table = rows.len() > 1 && !titles::typed_columns(header, &rows).is_empty();
    let is_set_off = titles::has_gap(text, name, first)
        || split > 0 && titles::has_gap(text, &regular[split - 1], header);
    // This is as likely a title above a table of text. A query shows what it made of it.
    let is_even = split == 1
        && !rows.is_empty()
        && rows.iter().all(|row| row.fields.len() == header.fields.len());
    (!is_table && !is_set_off && (!is_even || target.is_as_written)).then_some(records)
}

/// The header of a file that stands before the one of `later`, which has more columns or rows.
fn earlier_header<'a>(
    readings: &'a [Vec<Candidate>],
    later: &Candidate,
    target: &Target,
) -> Option<&'a Candidate> {
    let names = later.names().collect_vec();
    let is_header = |(record, next): &(&Candidate, &Candidate)| {
        let known = record.known(target, &names);
        let has_gaps = record.names().take(record.reach()).skip(1).any(str::is_empty);
        next.start < later.start && known > 1 && known * 2 > record.filled() && !has_gaps
    };
    let pairs = readings.iter().flat_map(|records| records.iter().tuple_windows());
    pairs.filter(is_header).map(|(record, _)| record).min_by_key(|record| record.start)
}

fn two_headers(block: &Block, doubt: &Candidate, header: &Candidate) -> Problem {
    let (first, second) = (block.line_at(doubt.start), block.line_at(header.start));
    let quote = |record: &Candidate| Excerpt(&block.text[record.start..record.end]);
    Problem::of_row(format!(
        "line {second}, {}, looks like the header, but line {first} above it, {}, may be a \
         header or a row and no title. Pass --skip-lines with the number of lines above the \
         header: {} or {}",
        quote(header),
        quote(doubt),
        first - 1,
        second - 1,
    ))
}

fn by_names<'a>(
    candidates: impl Iterator<Item = &'a Candidate>,
    target: &Target,
) -> Option<&'a Candidate> {
    let scored = candidates.map(|candidate| (candidate.score(target), candidate));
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

fn no_header(target: &Target) -> Problem {
    let columns = target.input_columns().take(8).map(|column| &column.name).join(", ");
    Problem::of_row(format!(
        "no line near the top is a header that names a column of the table ({columns}). \
         Pass --no-header if there is none, or else --delimiter, --skip-lines or --input-format"
    ))
}
