//! Chooses the type of a new column from its values: the narrowest kind that loses none of them.

use arrow::datatypes::{DataType, Field, TimeUnit};
use itertools::Itertools;

use super::{Moment, Numeral, TimeOfDay};
use crate::json::{self, Object};
use crate::rows::{Cell, Kind};
use crate::schema::{Column, ValueType};
use crate::{DecimalMark, column_name, is_unnamed};

/// JSON that is deeper than this, or an object with more keys, is kept as text.
const MAX_DEPTH: usize = 16;
const MAX_ROW_FIELDS: usize = 256;

/// What has been seen of the fields that have no column yet.
#[derive(Debug, Default)]
pub struct Guesses {
    shapes: Vec<(String, Shape)>,
    /// Whether the fields of a row keep their case and spaces.
    is_as_written: bool,
}

impl Guesses {
    pub fn as_written() -> Self {
        Self { shapes: Vec::new(), is_as_written: true }
    }

    pub fn names(&self) -> Vec<&str> {
        self.shapes.iter().map(|(name, _)| name.as_str()).collect()
    }

    pub fn renamed(mut self, names: Vec<String>) -> Self {
        self.shapes.iter_mut().zip(names).for_each(|((old, _), new)| *old = new);
        self
    }

    pub fn observe<'a>(&mut self, name: &str, cells: impl Iterator<Item = Cell<'a>>) {
        let shape = entry(&mut self.shapes, name);
        cells.for_each(|cell| shape.observe(&cell, 0, self.is_as_written));
    }

    /// Adds what was seen in later rows.
    pub fn merge(&mut self, later: Self) {
        merge_fields(&mut self.shapes, later.shapes);
    }

    /// Spreadsheets leave empty columns with no name, and some programs end lines with a delimiter.
    pub fn drop_empty(&mut self) {
        self.shapes.retain(|(name, shape)| !(matches!(shape, Shape::Unknown) && is_unnamed(name)));
    }

    /// The positions of the fields whose values may yet fail to convert to their type.
    pub fn doubtful(&self) -> Vec<usize> {
        self.shapes.iter().positions(|(_, shape)| shape.is_doubtful()).collect()
    }

    /// Ends the guessing. A field with no value gives a `STRING`, or nothing if it `may_wait`.
    pub fn take_columns(&mut self, may_wait: bool) -> impl Iterator<Item = Column> {
        self.share_mark();
        self.shapes.retain(|(_, shape)| !(may_wait && matches!(shape, Shape::Unknown)));
        let guesses = self.shapes.drain(..);
        guesses.map(|(name, shape)| Column::new(name, ValueType::holding(&shape.arrow())))
    }

    /// If the columns that show their decimal mark agree, `1,200` in another is read by it too.
    fn share_mark(&mut self) {
        let shown = self.shapes.iter().filter_map(|(_, shape)| match shape {
            Shape::Number(readings) => {
                readings.iter().positions(Option::is_some).exactly_one().ok()
            }
            _ => None,
        });
        let Ok(mark) = shown.dedup().exactly_one().map_err(drop) else { return };
        for (_, shape) in &mut self.shapes {
            if let Shape::Number(readings) = shape {
                readings[1 - mark] = None;
            }
        }
    }
}

fn entry<'a>(shapes: &'a mut Vec<(String, Shape)>, name: &str) -> &'a mut Shape {
    let index = shapes.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
        shapes.push((name.to_owned(), Shape::Unknown));
        shapes.len() - 1
    });
    &mut shapes[index].1
}

fn merge_fields(ours: &mut Vec<(String, Shape)>, theirs: Vec<(String, Shape)>) {
    for (name, shape) in theirs {
        entry(ours, &name).merge(shape);
    }
}

/// What some values have in common.
#[derive(Debug, Clone)]
enum Shape {
    Unknown,
    Boolean,
    /// The numbers as read with a decimal point and with a comma, where that reads them all.
    Number([Option<Digits>; 2]),
    Time,
    Moment(Moments),
    List(Box<Shape>),
    Row(Vec<(String, Shape)>),
    Text,
}

impl Shape {
    fn observe(&mut self, cell: &Cell, depth: usize, as_written: bool) {
        if !cell.has_value() || matches!(self, Self::Text) {
            return;
        }
        if cell.kind != Kind::Nested {
            *self = self.join(Self::of_scalar(cell));
        } else if depth == MAX_DEPTH
            || self.observe_nested(&cell.text, depth + 1, as_written).is_none()
        {
            *self = Self::Text;
        }
    }

    /// `None` if the value is unlike those before it.
    fn observe_nested(&mut self, text: &str, depth: usize, as_written: bool) -> Option<()> {
        if let Self::Unknown = self {
            let is_list = text.starts_with('[');
            *self = if is_list { Self::List(Box::new(Self::Unknown)) } else { Self::Row(vec![]) };
        }
        match self {
            Self::List(item) => {
                json::array(text).ok()?.iter().for_each(|e| item.observe(e, depth, as_written))
            }
            Self::Row(fields) => {
                for (key, cell) in Object::parse(text).ok()?.0 {
                    if key.trim().is_empty() || fields.len() > MAX_ROW_FIELDS {
                        return None;
                    }
                    let name = if as_written { key } else { column_name(&key).into() };
                    entry(fields, &name).observe(&cell, depth, as_written);
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn of_scalar(cell: &Cell) -> Self {
        let text = cell.text.trim();
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        let shape = match cell.kind {
            Kind::Boolean => Some(Self::Boolean),
            Kind::Text | Kind::Number
                if ["nan", "inf", "-inf", "infinity", "-infinity"].into_iter().any(is) =>
            {
                Some(Self::Number([Some(Digits::NOT_FINITE); 2]))
            }
            Kind::Number => {
                let digits = Digits::of(text, DecimalMark::Point);
                Some(Self::Number([digits.map(|digits| Digits { marked: false, ..digits }); 2]))
            }
            Kind::Text if is("true") || is("false") => Some(Self::Boolean),
            Kind::Text => {
                match [DecimalMark::Point, DecimalMark::Comma].map(|mark| Digits::of(text, mark)) {
                    [None, None] => Self::of_moment(text).or_else(|| Self::of_time(text)),
                    readings => Some(Self::Number(readings)),
                }
            }
            // Quotes mean a string, but JSON has no other way to write a date.
            _ if text.get(4..5) == Some("-") => Self::of_moment(text),
            _ => None,
        };
        shape.unwrap_or(Self::Text)
    }

    fn of_moment(text: &str) -> Option<Self> {
        // Bare digits that are not a plain number are a code, such as 00100203.
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let time = Moment::read_any(text)?.time;
        Some(Self::Moment(Moments {
            regional: text.get(4..5) != Some("-"),
            digits: time.map(|time| if time.digits() > 6 { 9 } else { 6 }),
            zoned: time.is_some_and(|time| time.offset.is_some()),
        }))
    }

    /// Seconds are required, since `12:30` may as well be a score or a duration.
    fn of_time(text: &str) -> Option<Self> {
        let time = TimeOfDay::read(text).filter(|_| text.matches(':').count() == 2)?;
        (time.offset.is_none() && time.digits() <= 3).then_some(Self::Time)
    }

    fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Unknown) => {}
            (Self::List(ours), Self::List(theirs)) => ours.merge(*theirs),
            (Self::Row(ours), Self::Row(theirs)) => {
                merge_fields(ours, theirs);
                if ours.len() > MAX_ROW_FIELDS {
                    *self = Self::Text;
                }
            }
            (_, other) => *self = self.join(other),
        }
    }

    /// Whether the order of day and month, the decimal mark or the range may be in the way.
    fn is_doubtful(&self) -> bool {
        match self {
            Self::Number([_, Some(with_comma)]) => with_comma.marked,
            Self::Moment(all) => all.regional || all.digits == Some(9),
            Self::List(item) => item.is_doubtful(),
            Self::Row(fields) => fields.iter().any(|(_, shape)| shape.is_doubtful()),
            _ => false,
        }
    }

    fn join(&self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, other)
            | (Self::Boolean, other @ Self::Boolean)
            | (Self::Time, other @ Self::Time) => other,
            (Self::Moment(ours), Self::Moment(theirs)) => Self::Moment(Moments {
                regional: ours.regional || theirs.regional,
                digits: ours.digits.max(theirs.digits),
                zoned: ours.zoned || theirs.zoned,
            }),
            (Self::Number(ours), Self::Number(theirs)) => {
                Self::Number([0, 1].map(|reading| Some(ours[reading]?.join(theirs[reading]?))))
            }
            _ => Self::Text,
        }
    }

    fn arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Number(readings) => {
                // Where both readings stand, the column must suit whichever is chosen later.
                let digits = readings.iter().flatten().copied().reduce(Digits::join);
                digits.and_then(Digits::arrow).unwrap_or(DataType::Utf8)
            }
            Self::Time => DataType::Time32(TimeUnit::Millisecond),
            Self::Moment(Moments { digits: None, .. }) => DataType::Date32,
            &Self::Moment(Moments { digits: Some(p), zoned, .. }) => {
                ValueType::timestamp(p, zoned).arrow
            }
            Self::List(item) => DataType::new_list(item.arrow(), true),
            Self::Row(fields) if !fields.is_empty() => {
                let field = |(name, shape): &(String, Self)| Field::new(name, shape.arrow(), true);
                DataType::Struct(fields.iter().map(field).collect())
            }
            Self::Unknown | Self::Row(_) | Self::Text => DataType::Utf8,
        }
    }
}

/// What some dates or timestamps need of a type.
#[derive(Debug, Clone, Copy)]
struct Moments {
    /// Whether any is written otherwise than in ISO's way.
    regional: bool,
    /// The precision, if any has a time of day.
    digits: Option<u8>,
    zoned: bool,
}

/// What some numbers need of a type.
#[derive(Debug, Clone, Copy)]
struct Digits {
    whole: i64,
    scale: i64,
    /// Whether any is written with a fraction or an exponent, even as `12.0`.
    fractional: bool,
    /// Whether any is text with a point or a comma, which may mark decimals or thousands.
    marked: bool,
    fit_bigint: bool,
    fit_double: bool,
}

impl Digits {
    /// NaN or an infinity, which no decimal holds.
    const NOT_FINITE: Self = Self {
        whole: 39,
        scale: 0,
        fractional: true,
        marked: false,
        fit_bigint: false,
        fit_double: true,
    };

    /// `None` also for `007` and `+49`, which a number would not give back.
    fn of(text: &str, mark: DecimalMark) -> Option<Self> {
        let numeral = Numeral::read(text, Some(mark)).ok().filter(|numeral| numeral.plain)?;
        Some(Self {
            whole: numeral.whole_digits(),
            scale: numeral.scale(),
            fractional: numeral.fractional,
            marked: text.contains(['.', ',']),
            fit_bigint: numeral.scaled(0).is_ok_and(|value| i64::try_from(value).is_ok()),
            fit_double: numeral.is_held_by::<f64>(),
        })
    }

    fn join(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            fractional: self.fractional || other.fractional,
            marked: self.marked || other.marked,
            fit_bigint: self.fit_bigint && other.fit_bigint,
            fit_double: self.fit_double && other.fit_double,
        }
    }

    fn arrow(self) -> Option<DataType> {
        match self {
            Self { fractional: false, fit_bigint: true, .. } => Some(DataType::Int64),
            Self { fractional: true, fit_double: true, .. } => Some(DataType::Float64),
            Self { whole, scale, .. } => {
                (whole + scale <= 38).then_some(DataType::Decimal128(38, scale as i8))
            }
        }
    }
}
