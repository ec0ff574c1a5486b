//! CSV as people save it.

mod candidate;
mod grid;
mod header;
mod joined;
mod records;
mod titles;

use std::collections::VecDeque;
use std::sync::Arc;

use headwater_base::{Error, Result};

use self::candidate::Header;
use self::grid::Grid;
use self::records::{Quoting, Records};
use super::text::{Text, check_size};
use super::{Decoder, Format, Input, Piece};
use crate::rows::{Block, Origin, Rows, Status};
use crate::schema::Target;
use crate::{Problem, Skipped, count_lines, is_line_end};

/// After this many rows, their size tells how much room a block's others need.
const SAMPLE_ROWS: usize = 64;
const UNCLOSED: &str =
    "a quote opens and is never closed. Close it, or write \"\" for a quote in text";

impl Format {
    /// Rows of delimited fields, under a header.
    pub const CSV: Self = Self {
        name: "csv",
        aliases: &["tsv"],
        description: "Fields separated by commas, semicolons, tabs or bars",
        endings: &["csv", "tsv", "tab"],
        has_changes: false,
        open: |input| Text::open(input).map(decoder),
    };
}

pub fn decoder(text: Text) -> Box<dyn Decoder> {
    Box::new(Csv { text, header: None, has_spare_field: None, ready: VecDeque::new() })
}

struct Csv {
    text: Text,
    header: Option<Arc<Header>>,
    /// Whether the rows under that header end in a delimiter that it lacks, once one has come.
    has_spare_field: Option<bool>,
    ready: VecDeque<Result<Piece>>,
}

impl Decoder for Csv {
    fn cut(&mut self, target: &Target, may_wait: bool) -> Result<Option<Piece>> {
        while self.ready.is_empty()
            && let Some(block) = self.text.next(target, may_wait)?
        {
            self.split(block, target)?;
        }
        self.ready.pop_front().transpose()
    }

    fn skipped(&self) -> Skipped {
        self.text.skipped
    }

    fn suggests_decimal_comma(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.dialect.delimiter == b';')
    }
}

impl Csv {
    /// Makes a piece for each of a block's headers. What needs the next block is given back.
    fn split(&mut self, mut block: Block, target: &Target) -> Result<()> {
        let (input, options) = (&self.text.input.clone(), &target.options);
        let (mut header, mut start) = match &self.header {
            Some(header) => (Arc::clone(header), 0),
            // A run that resumes would not see it again.
            None if !block.messages.is_empty() && !options.no_header => {
                return Err(Error::invalid("messages need the option `no_header`").context(input));
            }
            None => {
                let found = header::find(&block, target);
                let found = found.map_err(|problem| input.error_in_line(block.line, &problem))?;
                let Some((header, span)) = found else { return self.await_header(&block) };
                self.text.skipped.titles += header.line - block.line;
                (Arc::new(header), span.end)
            }
        };
        if !block.is_closed
            && let Some(open) = header.dialect.open_record(&block.text, start)
        {
            self.text.give_back(&block.text[open..]);
            block.text.truncate(open);
        }

        let mut taken = 0;
        while !options.no_header
            && let Some(later) = joined::find(&block.text, start, &header, target)
        {
            let text = block.text[taken..later.span.start].to_owned();
            let run = Block { text, line: block.line, ..Block::default() };
            block.line += count_lines(&run.text);
            self.push(run, start - taken, header);
            header = match later.header {
                Ok(header) => Arc::new(Header { line: block.line, ..header }),
                Err(problem) => {
                    self.ready.push_back(Err(input.error_in_line(block.line, &problem)));
                    return Ok(());
                }
            };
            (taken, start, self.has_spare_field) = (later.span.start, later.span.end, None);
            self.text.skipped.headers += 1;
        }
        block.text.drain(..taken);
        self.push(block, start - taken, header);
        Ok(())
    }

    /// The data starts at `start`.
    fn push(&mut self, block: Block, start: usize, header: Arc<Header>) {
        let shown = || has_spare_field(&block.text, start, &header);
        self.has_spare_field = self.has_spare_field.or_else(shown);
        self.header = Some(Arc::clone(&header));
        let (input, has_spare) = (self.text.input.clone(), self.has_spare_field == Some(true));
        self.ready.push_back(Ok(Box::new(move |target| {
            let grid = Grid::new(&header, has_spare, target);
            let grid = grid.map_err(|problem| input.error_in_line(header.line, &problem))?;
            parse(block, start, grid, &input)
        })));
    }

    /// A block with no header waits for the next. At the end, it had better hold nothing.
    fn await_header(&mut self, block: &Block) -> Result<()> {
        if !block.is_closed {
            self.text.give_back(&block.text);
        } else if self.text.input.options.skip_lines.is_some() {
            self.text.skipped.titles += count_lines(&block.text);
        } else if block.text.contains('"') {
            return Err(self.text.input.error_at(&block.place_at(0), &Problem::of_row(UNCLOSED)));
        } else {
            self.text.skipped.blank += count_lines(&block.text);
        }
        Ok(())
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

fn parse(block: Block, start: usize, mut grid: Grid, input: &Input) -> Result<Rows> {
    let (mut spans, mut statuses, mut end) = (Vec::new(), Vec::new(), start);
    let mut records = Records::new(&block.text, start, grid.header.dialect);
    while let Some(record) = records.next() {
        let span = record.span.clone();
        let fail = |why| Err(input.error_at(&block.place_at(span.start), &Problem::of_row(why)));
        check_size(input, &block, &span)?;
        if record.quoting == Quoting::Open {
            return fail(UNCLOSED);
        }
        if block.message_at(span.start).is_some_and(|(message, _)| *message != span) {
            return fail("a message must be one whole row");
        }
        grid.skipped.blank += empty_lines(&block.text, end, span.start);
        end = span.end;
        if !grid.passes_over(&record) {
            let is_cut = block.is_cut && end + 1 == block.text.len();
            statuses.push(grid.push(&record, is_cut).map_or_else(Status::from, |()| Status::Keep));
            spans.push(span);
            if spans.len() == SAMPLE_ROWS {
                grid.reserve(block.text.len().div_ceil(end));
            }
        }
    }
    grid.skipped.blank += empty_lines(&block.text, end, block.text.len());
    Ok(grid.finish(Origin::Text { block, spans }, statuses))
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
