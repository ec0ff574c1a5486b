//! CSV as people save it.

mod grid;
mod header;
mod joined;
mod records;
mod titles;

use std::collections::VecDeque;
use std::sync::Arc;

use headwater_base::Result;

use self::grid::Grid;
use self::header::Header;
use self::records::{Quoting, Records};
use super::Reading;
use super::text::{Block, Text, count_lines, is_line_end};
use crate::Skipped;
use crate::rows::{Fate, Origin, Problem, Rows};
use crate::schema::Target;

/// After this many rows, their size tells how much room a block's others need.
const SAMPLE_ROWS: usize = 64;

/// Cuts a file into runs of whole records.
#[derive(Default)]
pub(super) struct Csv {
    header: Option<Arc<Header>>,
    /// Whether the rows under that header end in a delimiter that it lacks, once one has come.
    has_spare_field: Option<bool>,
    ready: VecDeque<Result<CsvBlock>>,
}

/// Records that can be parsed without those before them.
pub(super) struct CsvBlock {
    block: Block,
    /// Where the data starts.
    start: usize,
    header: Arc<Header>,
    has_spare_field: bool,
}

impl Csv {
    pub fn has_semicolons(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.dialect.delimiter == b';')
    }

    /// The next run that has been cut.
    pub fn next(&mut self) -> Result<Option<CsvBlock>> {
        self.ready.pop_front().transpose()
    }

    /// Cuts a block into a run for each of its headers, and counts the lines that are in none.
    /// What cannot be read without the next block goes back to `text`.
    pub fn cut(&mut self, mut block: Block, text: &mut Text, target: &Target) -> Result<Skipped> {
        let (reading, mut skipped) = (text.reading, Skipped::default());
        let (mut header, mut start) = match &self.header {
            Some(header) => (Arc::clone(header), 0),
            None => {
                let found = header::find(&block, reading.options, target);
                let found = found.map_err(|problem| reading.error(block.line, &problem))?;
                let Some((header, span)) = found else { return await_header(&block, text) };
                skipped.titles = header.line - block.line;
                (Arc::new(header), span.end)
            }
        };
        if !block.is_last
            && let Some(open) = header.dialect.open_record(&block.text, start)
        {
            text.give_back(&block.text[open..]);
            block.text.truncate(open);
        }

        let mut taken = 0;
        while !reading.options.no_header
            && let Some(joint) = joined::find(&block.text, start, &header, reading.options, target)
        {
            let text = block.text[taken..joint.span.start].to_owned();
            let run = Block { text, line: block.line, is_last: false, is_cut: false };
            block.line += count_lines(&run.text);
            self.push(run, start - taken, header);
            header = match joint.header {
                Ok(header) => Arc::new(Header { line: block.line, ..header }),
                Err(problem) => {
                    self.ready.push_back(Err(reading.error(block.line, &problem)));
                    return Ok(skipped);
                }
            };
            (taken, start, self.has_spare_field) = (joint.span.start, joint.span.end, None);
            skipped.headers += 1;
        }
        block.text.drain(..taken);
        self.push(block, start - taken, header);
        Ok(skipped)
    }

    fn push(&mut self, block: Block, start: usize, header: Arc<Header>) {
        let shown = || has_spare_field(&block.text, start, &header);
        self.has_spare_field = self.has_spare_field.or_else(shown);
        self.header = Some(Arc::clone(&header));
        let has_spare_field = self.has_spare_field == Some(true);
        self.ready.push_back(Ok(CsvBlock { block, start, header, has_spare_field }));
    }
}

/// Whether the first rows mostly end in a delimiter that the header lacks. Where they do not, one
/// that does more likely has a delimiter in a value, and an empty last column.
fn has_spare_field(text: &str, start: usize, header: &Header) -> Option<bool> {
    let (mut records, mut rows, mut longer) = (Records::new(text, start, header.dialect), 0, 0);
    while rows < SAMPLE_ROWS
        && let Some(record) = records.next()
    {
        if !record.is_blank() {
            rows += 1;
            longer += usize::from(grid::ends_in_spare_field(&record, header));
        }
    }
    (rows > 0).then_some(2 * longer >= rows)
}

impl CsvBlock {
    pub fn parse(self, reading: Reading, target: &Target) -> Result<Rows> {
        let Self { block, start, header, has_spare_field } = self;
        let grid = Grid::new(&header, has_spare_field, reading.options, target);
        let mut grid = grid.map_err(|problem| reading.error(header.line, &problem))?;

        let (mut spans, mut fates, mut end) = (Vec::new(), Vec::new(), start);
        let mut records = Records::new(&block.text, start, header.dialect);
        while let Some(record) = records.next() {
            reading.check_size(&block, &record.span)?;
            if record.quoting == Quoting::Open {
                return Err(reading.error(block.line_at(record.span.start), &unclosed_quote()));
            }
            grid.skipped.blank += empty_lines(&block.text, end, record.span.start);
            end = record.span.end;
            if !grid.passes_over(&record) {
                let is_cut = block.is_cut && end + 1 == block.text.len();
                fates.push(grid.push(&record, is_cut).map_or_else(Fate::from, |()| Fate::Keep));
                spans.push(record.span);
                if spans.len() == SAMPLE_ROWS {
                    grid.reserve(block.text.len().div_ceil(end));
                }
            }
        }
        grid.skipped.blank += empty_lines(&block.text, end, block.text.len());
        Ok(grid.finish(Origin::Text { block, spans }, fates))
    }
}

/// Counts the lines in a stretch of only line ends. The first may be that of a record.
#[inline]
fn empty_lines(text: &str, from: usize, to: usize) -> u64 {
    let bytes = text.as_bytes();
    let ends = match &bytes[from..to] {
        [_] | b"\r\n" => 1,
        _ => count_lines(&text[from..to]),
    };
    ends.saturating_sub(bytes[..from].last().is_some_and(|byte| !is_line_end(byte)).into())
}

/// A block with no header waits for the next. At the end, it had better hold nothing.
fn await_header(block: &Block, text: &mut Text) -> Result<Skipped> {
    let mut skipped = Skipped::default();
    if !block.is_last {
        text.give_back(&block.text);
    } else if text.reading.options.skip_lines.is_some() {
        skipped.titles = count_lines(&block.text);
    } else if block.text.contains('"') {
        return Err(text.reading.error(block.line, &unclosed_quote()));
    } else {
        skipped.blank = count_lines(&block.text);
    }
    Ok(skipped)
}

fn unclosed_quote() -> Problem {
    Problem::of_row(
        "a quote opens and is never closed. Close it, or write \"\" for a quote in text",
    )
}
