//! A line that may be a header, and the header that it would be.

use itertools::Itertools;

use super::records::{Dialect, Quoting, Record};
use crate::convert::{Moment, Numeral};
use crate::schema::Target;
use crate::{DecimalMark, find_name};

#[derive(Debug)]
pub struct Header {
    /// Trimmed. A column with no name has an empty one.
    pub names: Vec<String>,
    pub dialect: Dialect,
    pub line: u64,
}

impl Header {
    /// A row may stop after the last field that has a name.
    pub fn least_width(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1)
    }
}

/// A record near the top of the file, as one delimiter splits it.
pub struct Candidate {
    pub fields: Vec<String>,
    pub quoting: Quoting,
    pub delimiter: u8,
    pub start: usize,
    pub end: usize,
}

impl Candidate {
    pub fn new(record: &Record, delimiter: u8) -> Self {
        let fields = record.fields.iter().map(|field| field.to_string()).collect();
        let (quoting, span) = (record.quoting, &record.span);
        Self { fields, quoting, delimiter, start: span.start, end: span.end }
    }

    /// The header that it is.
    pub fn header(&self, line: u64) -> Header {
        let dialect = Dialect { delimiter: self.delimiter, is_padded: self.is_padded() };
        Header { names: self.names().map(str::to_owned).collect(), dialect, line }
    }

    /// Whether a space follows each delimiter.
    pub fn is_padded(&self) -> bool {
        let mut later = self.fields.iter().skip(1).filter(|field| !field.is_empty()).peekable();
        later.peek().is_some() && later.all(|field| field.starts_with(' '))
    }

    /// How many of the table's columns it names.
    pub fn score(&self, target: &Target) -> usize {
        self.names().filter_map(|name| target.position(name)).unique().count()
    }

    /// How many of its fields are the name of a column, or one of `names`.
    pub fn known(&self, target: &Target, names: &[impl AsRef<str>]) -> usize {
        let is_known =
            |name: &&str| target.position(name).or_else(|| find_name(name, names)).is_some();
        self.names().filter(|name| !name.is_empty()).unique().filter(is_known).count()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| name(field))
    }

    pub fn filled(&self) -> usize {
        self.names().filter(|name| !name.is_empty()).count()
    }

    /// Its width, less the empty fields at its end.
    pub fn reach(&self) -> usize {
        self.fields.iter().rposition(|field| !name(field).is_empty()).map_or(0, |last| last + 1)
    }
}

/// A header's field, without what may cling to it: a mark stays where files were joined.
pub fn name(field: &str) -> &str {
    field.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}'))
}

/// Whether a field is a number or a date, but for a year, which may name a column.
pub fn looks_like_data(name: &str) -> bool {
    is_value(name) && !name.parse().is_ok_and(|year: u16| (1900..2100).contains(&year))
}

/// Whether a field is a number or a date.
pub fn is_value(field: &str) -> bool {
    let is_number = |mark| Numeral::read(field, Some(mark)).is_ok();
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(is_number)
        || Moment::read_any(field).is_some()
}
