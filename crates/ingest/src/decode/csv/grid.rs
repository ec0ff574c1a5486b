//! Sorts the fields of records into their columns, and counts the records that are no rows.

use itertools::Itertools;

use super::candidate::{Header, name};
use super::records::{Quoting, Record};
use crate::rows::{Cell, Cells, Field, Kind, Origin, Rows, Status, Values};
use crate::schema::{Column, Target};
use crate::{Options, Problem, Skipped, unnamed};

const CUT: &str = "the pipe ends in this line, with no line end, so its last value may be cut \
                   short. If it is whole, add the line end, or name the file instead of piping it";
const NAMELESS: &str =
    "stands in a column with no name. Name it, or pass --ignore-unknown to drop it";

pub(super) struct Grid<'a> {
    pub header: &'a Header,
    options: &'a Options,
    buffers: Vec<Buffer>,
    offset_fields: Vec<usize>,
    /// The fields that must be empty, as no column would take their values.
    nameless: Vec<usize>,
    /// Whether the first of those may number the rows instead, as a data frame's index does.
    may_number_rows: bool,
    least_width: usize,
    has_spare_field: bool,
    /// Whether a line that equals the header is a row.
    keeps_repeats: bool,
    pub skipped: Skipped,
}

/// The values under one name of the header.
struct Buffer {
    column: Option<String>,
    /// `None` if nothing needs them.
    cells: Option<Cells>,
    /// An empty field is NULL, except where only an empty string can be meant.
    empty: Cell<'static>,
}

impl<'a> Grid<'a> {
    pub fn new(header: &'a Header, has_spare: bool, target: &'a Target) -> Result<Self, Problem> {
        let options = &*target.options;
        let columns = columns_of(header, target)?;
        let offset_fields = target.find_offset_fields(&header.names)?;
        let is_nameless = |at: &usize| header.names[*at].is_empty() && columns[*at].is_none();
        let nameless = (0..columns.len()).filter(|at| is_nameless(at) && !options.ignore_unknown);
        let nameless = nameless.collect_vec();
        let may_number_rows = nameless.first() == Some(&0) && target.spares_row_numbers(&columns);
        let keeps_repeats = keeps_repeats(header, &columns, target);
        let buffer = |(index, name): (usize, Option<String>)| {
            let column = name.as_ref().and_then(|name| target.column(name));
            let is_text = column.is_some_and(|column| {
                !column.nullable && !column.key && column.value_type.arrow.is_string()
            });
            Buffer {
                cells: (name.is_some() || offset_fields.contains(&index)).then(Cells::default),
                column: name,
                empty: if is_text { Cell::new(Kind::Text, "") } else { Cell::NULL },
            }
        };
        Ok(Self {
            header,
            options,
            buffers: columns.into_iter().enumerate().map(buffer).collect(),
            offset_fields,
            nameless,
            may_number_rows,
            least_width: header.least_width(),
            has_spare_field: has_spare,
            keeps_repeats,
            skipped: Skipped::default(),
        })
    }

    /// Whether a record is no row: empty, a code fence, or the header again, where files were joined.
    pub fn passes_over(&mut self, record: &Record) -> bool {
        let is_repeat = || {
            let is_marked = record.fields[0].starts_with('\u{feff}') && !self.options.no_header;
            let mut fields = record.fields.iter().map(|field| name(field));
            (is_marked || !self.keeps_repeats)
                && fields.by_ref().take(self.buffers.len()).eq(&self.header.names)
                && fields.all(str::is_empty)
        };
        // With quotes, someone wrote the values: a lone NULL, or empty strings.
        let count = if record.quoting == Quoting::Bare && record.is_blank() {
            &mut self.skipped.blank
        } else if self.least_width > 1 && matches!(record.fields, [only] if only.trim() == "```") {
            &mut self.skipped.comments
        } else if is_repeat() {
            &mut self.skipped.headers
        } else {
            return false;
        };
        *count += 1;
        true
    }

    pub fn reserve(&mut self, factor: usize) {
        let cells = self.buffers.iter_mut().filter_map(|buffer| buffer.cells.as_mut());
        cells.for_each(|cells| cells.reserve_times(factor));
    }

    /// Adds a row, good or bad. A bad one has no offset either, so a replay does not skip it.
    pub fn push(&mut self, record: &Record, is_cut: bool) -> Result<(), Problem> {
        let checked = if is_cut { Err(Problem::of_row(CUT)) } else { self.check(record) };
        let fields = if checked.is_ok() { record.fields } else { &[] };
        for (at, buffer) in self.buffers.iter_mut().enumerate() {
            let Some(cells) = &mut buffer.cells else { continue };
            let Some(field) = fields.get(at) else {
                cells.push(&Cell::ABSENT);
                continue;
            };
            let field = if self.options.trim { field.trim() } else { field };
            let is_null = self.options.null_value.iter().any(|null| null == field);
            if !field.is_empty() {
                cells.push(&if is_null { Cell::NULL } else { Cell::new(Kind::Text, field) });
            } else if !is_null && record.empty_strings.binary_search(&at).is_ok() {
                cells.push(&Cell::new(Kind::Empty, ""));
            } else {
                cells.push(&buffer.empty);
            }
        }
        checked
    }

    fn check(&mut self, record: &Record) -> Result<(), Problem> {
        if record.quoting == Quoting::Broken {
            let reason = "a field goes on after its closing quote. Write \"\" for a quote in text";
            return Err(Problem::of_row(reason));
        }
        let (found, width) = (record.fields.len(), self.buffers.len());
        let fits = (self.least_width..=width).contains(&found)
            || self.has_spare_field && ends_in_spare_field(record, self.header);
        if !fits {
            let advice =
                if found > width { ". Quote a value that holds the delimiter" } else { "" };
            let reason = format!("the row should have {width} fields, and has {found}{advice}");
            return Err(Problem::of_row(reason));
        }
        for (at, field) in self.nameless.iter().filter_map(|at| Some((at, record.fields.get(*at)?)))
        {
            if *at == 0 && self.may_number_rows && field.trim().parse::<u64>().is_ok() {
                self.skipped.row_numbers += 1;
            } else if !field.trim().is_empty() {
                return Err(Problem::of_value(&(at + 1).to_string(), field, NAMELESS));
            }
        }
        Ok(())
    }

    pub fn finish(self, origin: Origin, statuses: Vec<Status>) -> Rows {
        let cells = |at: &usize| self.buffers[*at].cells.clone();
        let offset_fields = self.offset_fields.iter().filter_map(cells).collect();
        let field = |Buffer { column, cells, .. }| {
            Some(Field { name: column?, values: Values::Cells(cells?), declared: None })
        };
        let fields = self.buffers.into_iter().filter_map(field).collect();
        Rows { origin, statuses, fields, offset_fields, skipped: self.skipped, ..Rows::default() }
    }
}

/// Whether a record has one field more than the header, with nothing in it.
pub(super) fn ends_in_spare_field(record: &Record, header: &Header) -> bool {
    matches!(record.fields.get(header.names.len()..), Some([spare]) if spare.trim().is_empty())
}

/// The column of each field. A query takes all that have no name, and a table those at the start,
/// where a data frame has its index.
fn columns_of(header: &Header, target: &Target) -> Result<Vec<Option<String>>, Problem> {
    let mut names = header.names.clone();
    let index_width = names.iter().take_while(|name| name.is_empty()).count();
    for (at, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
        let may_be_new = at < index_width && target.evolves() && !target.options.ignore_unknown;
        let is_wanted = target.is_as_written || may_be_new || target.column(&unnamed(at)).is_some();
        if is_wanted && !header.names.contains(&unnamed(at)) {
            *name = unnamed(at);
        }
    }
    target.columns_for(&names)
}

/// A line that equals the header can be a row only if the columns are text. Even so it mostly
/// comes from joined files, and `ingest` counts it as that. A query has no summary to count it in.
fn keeps_repeats(header: &Header, columns: &[Option<String>], target: &Target) -> bool {
    let mut known = columns.iter().flatten().map(|name| target.column(name));
    let is_text = |column: &Column| column.value_type.arrow.is_string();
    if target.options.no_header {
        true
    } else if header.least_width() == 1 {
        known.flatten().all(is_text)
    } else if target.is_as_written {
        target.is_all_text
    } else {
        target.options.skip_lines.is_some() && known.all(|column| column.is_some_and(is_text))
    }
}
