//! CSV as people save it.

mod header;
mod records;

use std::sync::Arc;

use itertools::Itertools;

use self::header::Header;
use self::records::{Quoting, Record, Records};
use super::Reading;
use super::text::{Block, Text};
use crate::error::Result;
use crate::ingest::Options;
use crate::ingest::rows::{Cell, Cells, Fate, Field, Kind, Origin, Problem, Rows, Values};
use crate::ingest::schema::Target;

/// After this many rows, their size tells how much room a block's others need.
const SAMPLE_ROWS: usize = 64;

/// With its number, the name that a query has for a column that the header does not name.
const UNNAMED: &str = "unnamed_";

pub fn is_unnamed(name: &str) -> bool {
    name.strip_prefix(UNNAMED).is_some_and(|number| number.parse::<usize>().is_ok())
}

/// Cuts a file into runs of whole records.
#[derive(Default)]
pub(super) struct Csv {
    header: Option<Arc<Header>>,
}

/// Records that can be parsed without those before them.
pub(super) struct CsvBlock {
    block: Block,
    /// Where the data starts.
    start: usize,
    header: Arc<Header>,
}

impl Csv {
    pub fn has_semicolons(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.dialect.delimiter == b';')
    }

    /// The records of a block. What cannot be read without the next one goes back to `text`.
    pub fn cut(
        &mut self,
        mut block: Block,
        text: &mut Text,
        target: &Target,
    ) -> Result<Option<CsvBlock>> {
        let (header, start) = match &mut self.header {
            Some(header) => (Arc::clone(header), 0),
            unknown => {
                let found = header::find(&block, text.reading.options, target);
                match found.map_err(|problem| text.reading.error(block.line, &problem))? {
                    Some((header, start)) => (Arc::clone(unknown.insert(header.into())), start),
                    None => return await_header(&block, text).map(|()| None),
                }
            }
        };
        if !block.is_last
            && let Some(open) = header.dialect.open_record(&block.text, start)
        {
            text.give_back(&block.text[open..]);
            block.text.truncate(open);
        }
        Ok(Some(CsvBlock { block, start, header }))
    }
}

impl CsvBlock {
    pub fn parse(self, reading: Reading, target: &Target) -> Result<Rows> {
        let Self { block, start, header } = self;
        let grid = Grid::new(&header, reading.options, target);
        let mut grid = grid.map_err(|problem| reading.error(header.line, &problem))?;

        let (mut spans, mut fates) = (Vec::new(), Vec::new());
        let mut records = Records::new(&block.text, start, header.dialect);
        while let Some(record) = records.next() {
            reading.check_size(&block, &record.span)?;
            if record.quoting == Quoting::Open {
                return Err(reading.error(block.line_at(record.span.start), &unclosed_quote()));
            }
            if !grid.is_filler(&record) {
                fates.push(grid.push(&record).map_or_else(Fate::from, |()| Fate::Keep));
                spans.push(record.span);
                if spans.len() == SAMPLE_ROWS {
                    grid.reserve(block.text.len().div_ceil(spans[SAMPLE_ROWS - 1].end));
                }
            }
        }
        let (fields, marks) = grid.finish();
        let origin = Origin::Text { block, spans };
        Ok(Rows { origin, fates, kinds: None, stamps: Vec::new(), fields, marks })
    }
}

/// A block with no header waits for the next. At the end, it had better hold nothing.
fn await_header(block: &Block, text: &mut Text) -> Result<()> {
    if !block.is_last {
        text.give_back(&block.text);
    } else if text.reading.options.skip_lines.is_none() && block.text.contains('"') {
        return Err(text.reading.error(block.line, &unclosed_quote()));
    }
    Ok(())
}

fn unclosed_quote() -> Problem {
    Problem::of_row(
        "a quote opens and is never closed. Close it, or write \"\" for a quote in text",
    )
}

/// Sorts the fields of records into their columns.
struct Grid<'a> {
    header: &'a Header,
    options: &'a Options,
    lanes: Vec<Lane>,
    marks: Vec<usize>,
    /// The fields that must be empty, as no column would take their values.
    nameless: Vec<usize>,
    /// A row may stop after the last field that has a name.
    least_width: usize,
}

/// The values under one name of the header.
struct Lane {
    column: Option<String>,
    /// `None` if nothing needs them.
    cells: Option<Cells>,
    /// An empty field is NULL, except where only an empty string can be meant.
    empty: Cell<'static>,
}

impl<'a> Grid<'a> {
    fn new(header: &'a Header, options: &'a Options, target: &Target) -> Result<Self, Problem> {
        let mut places = target.place_all(&header.names)?;
        for (number, place) in (1..).zip(&mut places).filter(|_| target.is_as_written) {
            place.get_or_insert_with(|| format!("{UNNAMED}{number}"));
        }
        let marks = target.find_marks(&header.names)?;
        let lane = |(index, name): (usize, Option<String>)| {
            let column = name.as_ref().and_then(|name| target.column(name));
            let is_text = column.is_some_and(|column| {
                !column.nullable && !column.key && column.value_type.arrow.is_string()
            });
            Lane {
                cells: (name.is_some() || marks.contains(&index)).then(Cells::default),
                column: name,
                empty: if is_text { Cell::new(Kind::Text, "") } else { Cell::NULL },
            }
        };
        Ok(Self {
            header,
            options,
            lanes: places.into_iter().enumerate().map(lane).collect(),
            marks,
            nameless: header
                .names
                .iter()
                .positions(|name| {
                    name.is_empty() && !options.ignore_unknown && !target.is_as_written
                })
                .collect(),
            least_width: header
                .names
                .iter()
                .rposition(|name| !name.is_empty())
                .map_or(0, |at| at + 1),
        })
    }

    /// Whether a record is no row: empty, a code fence, or the header again, where files were joined.
    fn is_filler(&self, record: &Record) -> bool {
        let names = self.header.names.iter().map(String::as_str);
        if self.least_width == 1 {
            // This is how programs write a row whose only value is NULL.
            return record.is_blank() && record.quoting == Quoting::Bare;
        }
        let is_fence = matches!(record.fields, [only] if only.trim() == "```");
        record.is_blank()
            || is_fence
            || record.fields.iter().map(|field| header::name(field)).eq(names)
    }

    fn reserve(&mut self, factor: usize) {
        let cells = self.lanes.iter_mut().filter_map(|lane| lane.cells.as_mut());
        cells.for_each(|cells| cells.reserve_times(factor));
    }

    /// Adds a row, good or bad.
    fn push(&mut self, record: &Record) -> Result<(), Problem> {
        let verdict = self.check(record);
        let mut fields = if verdict.is_ok() { record.fields } else { &[] }.iter();
        for lane in &mut self.lanes {
            let (Some(cells), field) = (&mut lane.cells, fields.next()) else { continue };
            let Some(field) = field else {
                cells.push(&Cell::ABSENT);
                continue;
            };
            let field = if self.options.trim { field.trim() } else { field };
            if field.is_empty() {
                cells.push(&lane.empty);
            } else if self.options.null_value.iter().any(|null| null == field) {
                cells.push(&Cell::NULL);
            } else {
                cells.push(&Cell::new(Kind::Text, field));
            }
        }
        verdict
    }

    fn check(&self, record: &Record) -> Result<(), Problem> {
        if record.quoting == Quoting::Broken {
            let reason = "a field goes on after its closing quote. Write \"\" for a quote in text";
            return Err(Problem::of_row(reason));
        }
        let (found, width) = (record.fields.len(), self.lanes.len());
        if !(self.least_width..=width).contains(&found) {
            let advice =
                if found > width { ". Quote a value that holds the delimiter" } else { "" };
            let reason = format!("the row should have {width} fields, and has {found}{advice}");
            return Err(Problem::of_row(reason));
        }
        let mut nameless =
            self.nameless.iter().filter_map(|at| Some((at, record.fields.get(*at)?)));
        match nameless.find(|(_, field)| !field.trim().is_empty()) {
            Some((index, field)) => Err(Problem::of_value(
                &(index + 1).to_string(),
                field,
                "stands in a column with no name. Name it, or pass --ignore-unknown to drop it",
            )),
            None => Ok(()),
        }
    }

    fn finish(self) -> (Vec<Field>, Vec<Cells>) {
        let marks = self.marks.iter().filter_map(|at| self.lanes[*at].cells.clone()).collect();
        let field = |lane: Lane| {
            Some(Field { name: lane.column?, values: Values::Cells(lane.cells?), declared: None })
        };
        (self.lanes.into_iter().filter_map(field).collect(), marks)
    }
}
