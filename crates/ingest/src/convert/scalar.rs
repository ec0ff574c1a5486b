//! Turns cells into an array of a type that is not nested.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, NullBufferBuilder, PrimitiveArray, StringViewArray,
    StringViewBuilder,
};
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, Time32MillisecondType, TimeUnit,
};
use headwater_base::{Error, Result};

use super::number::{decimal, float, integer};
use super::{BadCell, Converted, Mismatch, Moment, Notation, TimeOfDay};
use crate::rows::{Cell, Cells, Kind};
use crate::schema::ValueType;

pub(super) fn convert(cells: &Cells, to: &ValueType, notation: Notation) -> Result<Converted> {
    let mut parser = Parser { cells, notation, bad_cells: Vec::new() };
    let array: ArrayRef = match &to.arrow {
        DataType::Int8 => parser.primitives::<Int8Type>(to, integer),
        DataType::Int16 => parser.primitives::<Int16Type>(to, integer),
        DataType::Int32 => parser.primitives::<Int32Type>(to, integer),
        DataType::Int64 => parser.primitives::<Int64Type>(to, integer),
        DataType::Float32 => parser.primitives::<Float32Type>(to, float),
        DataType::Float64 => parser.primitives::<Float64Type>(to, float),
        &DataType::Decimal128(precision, scale) => {
            parser.primitives::<Decimal128Type>(to, |text, s| decimal(text, s, precision, scale))
        }
        DataType::Date32 => {
            parser.primitives::<Date32Type>(to, |text, s| Moment::read(text, s)?.date())
        }
        DataType::Time32(TimeUnit::Millisecond) => {
            parser.primitives::<Time32MillisecondType>(to, |text, s| time(text, to, s))
        }
        DataType::Timestamp(..) => {
            let counts = parser.primitives::<Int64Type>(&DataType::Int64.into(), |text, s| {
                Moment::read(text, s)?.timestamp(to, s)
            });
            cast(&counts, &to.arrow)?
        }
        DataType::Boolean => {
            Arc::new(BooleanArray::from_iter(parser.values(|cell| boolean(cell.text.trim()))))
        }
        DataType::Binary => {
            Arc::new(BinaryArray::from_iter(parser.values(|cell| bytes(cell.text.trim(), to))))
        }
        DataType::Utf8 | DataType::Utf8View => cast(&parser.strings(to), &to.arrow)?,
        other => {
            Err(Error::unsupported(format!("a column of Arrow type {other} cannot be ingested")))?
        }
    };
    Ok(Converted { array, bad_cells: parser.bad_cells })
}

struct Parser<'a> {
    cells: &'a Cells,
    notation: Notation,
    bad_cells: Vec<BadCell>,
}

impl<'a> Parser<'a> {
    /// The value of each cell, noting the bad ones on the way.
    fn values<T>(
        &mut self,
        parse: impl Fn(&Cell<'a>) -> Result<T, Mismatch>,
    ) -> impl Iterator<Item = Option<T>> {
        self.cells.iter().enumerate().map(move |(row, cell)| {
            let parsed = cell.has_value().then(|| parse(&cell))?;
            parsed.map_err(|mismatch| self.bad_cells.push(BadCell::new(row, &cell, mismatch))).ok()
        })
    }

    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        to: &ValueType,
        parse: impl Fn(&str, Notation) -> Result<T::Native, Mismatch>,
    ) -> ArrayRef {
        let mut values = vec![T::Native::default(); self.cells.len()];
        let mut nulls = NullBufferBuilder::new(values.len());
        for (row, (cell, value)) in self.cells.iter().zip(&mut values).enumerate() {
            if !cell.has_value() {
                nulls.append_null();
                continue;
            }
            match parse(trimmed(&cell.text), self.notation.for_kind(cell.kind)) {
                Ok(parsed) => {
                    *value = parsed;
                    nulls.append_non_null();
                }
                Err(mismatch) => {
                    self.bad_cells.push(BadCell::new(row, &cell, mismatch));
                    nulls.append_null();
                }
            }
        }
        let array = PrimitiveArray::<T>::new(values.into(), nulls.finish());
        Arc::new(array.with_data_type(to.arrow.clone()))
    }

    fn strings(&mut self, to: &ValueType) -> StringViewArray {
        // One buffer holds all that are too long to stand in their views.
        let size = u32::try_from(self.cells.bytes()).unwrap_or(u32::MAX).max(1);
        let mut strings =
            StringViewBuilder::with_capacity(self.cells.len()).with_fixed_block_size(size);
        for (row, cell) in self.cells.iter().enumerate() {
            if !cell.has_value() && cell.kind != Kind::Empty {
                strings.append_null();
            } else if is_too_long(&cell.text, to) {
                self.bad_cells.push(BadCell::new(row, &cell, Mismatch::TooLong));
                strings.append_null();
            } else {
                strings.append_value(&cell.text);
            }
        }
        strings.finish()
    }
}

/// Most values have no spaces around them, which their first and last bytes show.
#[inline]
fn trimmed(text: &str) -> &str {
    let ends = [text.as_bytes().first(), text.as_bytes().last()];
    if ends.iter().flatten().all(|byte| byte.is_ascii_graphic()) { text } else { text.trim() }
}

fn boolean(text: &str) -> Result<bool, Mismatch> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_any(["true", "t", "yes", "y", "1"]) {
        Ok(true)
    } else if is_any(["false", "f", "no", "n", "0"]) {
        Ok(false)
    } else {
        Err(Mismatch::Malformed)
    }
}

fn time(text: &str, to: &ValueType, notation: Notation) -> Result<i32, Mismatch> {
    let time = TimeOfDay::read(text).ok_or(Mismatch::Malformed)?;
    if time.offset.is_some_and(|offset| offset != 0) {
        return Err(Mismatch::other("has a time zone, which TIME would lose"));
    }
    i32::try_from(time.count(to, notation.rounds)?).map_err(|_| Mismatch::OutOfRange)
}

fn is_too_long(text: &str, to: &ValueType) -> bool {
    let is_beyond = |max: u32| text.len() > max as usize && text.chars().count() > max as usize;
    to.max_length.is_some_and(is_beyond)
}

/// Hexadecimal, as the shell prints bytes, with or without PostgreSQL's `\x` or a `0x`.
fn bytes(text: &str, to: &ValueType) -> Result<Vec<u8>, Mismatch> {
    let hex = text.strip_prefix("\\x").or(text.strip_prefix("0x")).unwrap_or(text);
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
    let bytes: Option<Vec<u8>> = hex.as_bytes().chunks(2).map(byte).collect();
    let bytes = bytes.ok_or_else(|| Mismatch::other("is not bytes in hexadecimal"))?;
    if to.max_length.is_some_and(|max| bytes.len() > max as usize) {
        return Err(Mismatch::TooLong);
    }
    Ok(bytes)
}
