//! CSV as people save it.

mod header;
mod records;
#[cfg(test)]
mod tests;

use headwater::Result;
use itertools::Itertools;

use self::header::Header;
use self::records::{Quoting, Record, Records};
use super::text::{Block, Text};
use crate::ingest::IngestArgs;
use crate::ingest::rows::{Cell, Cells, Fate, Field, Kind, Origin, Problem, Rows, Values};
use crate::ingest::schema::Target;

pub(super) struct Csv<'a> {
    args: &'a IngestArgs,
    header: Option<Header>,
}

impl<'a> Csv<'a> {
    pub fn new(args: &'a IngestArgs) -> Self {
        Self { args, header: None }
    }

    pub fn has_semicolons(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.delimiter == b';')
    }

    /// The rows of a block. What cannot be read without the next one goes back to `text`.
    pub fn parse(
        &mut self,
        block: Block,
        text: &mut Text,
        target: &Target,
    ) -> Result<Option<Rows>> {
        let (header, start) = match &mut self.header {
            Some(header) => (&*header, 0),
            unknown => {
                let found = header::find(&block, self.args, target);
                match found.map_err(|problem| text.error(block.line, &problem))? {
                    Some((header, start)) => (&*unknown.insert(header), start),
                    None => return await_header(&block, text, self.args).map(|()| None),
                }
            }
        };
        let mut grid =
            Grid::new(header, self.args, target).map_err(|p| text.error(header.line, &p))?;

        let (mut spans, mut fates) = (Vec::new(), Vec::new());
        let mut records = Records::new(&block.text, start, header.delimiter);
        while let Some(record) =
            records.next().map_err(|e| text.error(block.line, &Problem::of_row(e)))?
        {
            text.check_size(&block, record.span.start, record.span.len())?;
            match record.quoting {
                Quoting::Open if block.is_last => {
                    return Err(text.error(block.line_at(record.span.start), &unclosed_quote()));
                }
                Quoting::Open => text.give_back(&block.text[record.span.start..]),
                _ if grid.is_filler(&record) => {}
                _ => {
                    fates.push(grid.push(&record).map_or_else(Fate::from, |()| Fate::Keep));
                    spans.push(record.span);
                }
            }
        }
        let (fields, marks) = grid.finish();
        Ok(Some(Rows { origin: Origin::Text { block, spans }, fates, kinds: None, fields, marks }))
    }
}

/// A block with no header waits for the next. At the end, it had better hold nothing.
fn await_header(block: &Block, text: &mut Text, args: &IngestArgs) -> Result<()> {
    if !block.is_last {
        text.give_back(&block.text);
    } else if args.skip_lines.is_none() && block.text.contains('"') {
        return Err(text.error(block.line, &unclosed_quote()));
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
    args: &'a IngestArgs,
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
    fn new(header: &'a Header, args: &'a IngestArgs, target: &Target) -> Result<Self, Problem> {
        let places = target.place_all(&header.names)?;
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
            args,

            lanes: places.into_iter().enumerate().map(lane).collect(),
            marks,
            nameless: header
                .names
                .iter()
                .positions(|name| name.is_empty() && !args.ignore_unknown)
                .collect(),
            least_width: header
                .names
                .iter()
                .rposition(|name| !name.is_empty())
                .map_or(0, |at| at + 1),
        })
    }

    /// Whether a record is no row: empty, or the header again, where files were joined.
    fn is_filler(&self, record: &Record) -> bool {
        let names = self.header.names.iter().map(String::as_str);
        if self.least_width == 1 {
            // This is how programs write a row whose only value is NULL.
            let is_quoted =
                record.span.len() > record.fields.as_slice().len() + record.fields.len() - 1;
            return record.is_blank() && !is_quoted;
        }
        record.is_blank() || record.fields.iter().map(header::name).eq(names)
    }

    /// Adds a row, good or bad.
    fn push(&mut self, record: &Record) -> Result<(), Problem> {
        let verdict = self.check(record);
        let mut fields = record.fields.iter().filter(|_| verdict.is_ok());
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let (Some(cells), field) = (&mut lane.cells, fields.next()) else { continue };
            let Some(mut field) = field else {
                cells.push(&Cell::ABSENT);
                continue;
            };
            if self.header.is_padded && index > 0 {
                field = unpadded(field);
            }
            if self.args.trim {
                field = field.trim();
            }
            if field.is_empty() {
                cells.push(&lane.empty);
            } else if self.args.null_value.iter().any(|null| null == field) {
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

/// Drops the space after a delimiter, and the quotes that it hid from the parser.
fn unpadded(field: &str) -> &str {
    let Some(field) = field.strip_prefix(' ') else { return field };
    let inner = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|inner| !inner.contains('"')).unwrap_or(field)
}
