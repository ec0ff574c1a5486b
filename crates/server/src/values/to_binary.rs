//! Values in PostgreSQL's binary formats, and either format behind its length.

use bytes::{BufMut, BytesMut};
use datafusion::arrow::datatypes::IntervalMonthDayNano;
use headwater::Result;
use headwater_base::sqlstate;

use super::column::{Column, Values, span};
use super::times::{self, EPOCH_DAYS, EPOCH_MICROS, out_of_range};
use super::{Format, Scalar, numeric};
use crate::errors::error;

impl Column {
    /// A value as a row or an array has it: after its length, which is -1 for NULL.
    pub fn put(&self, row: usize, format: Format, out: &mut BytesMut) -> Result<()> {
        out.put_i32(-1);
        if self.is_null(row) {
            return Ok(());
        }
        let start = out.len();
        match format {
            Format::Text => self.put_text(row, out)?,
            Format::Binary => self.put_binary(row, out)?,
        }
        let length = i32::try_from(out.len() - start).map_err(|_| {
            error(sqlstate::PROGRAM_LIMIT_EXCEEDED, "a value is longer than a message can be")
        })?;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    fn put_binary(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        match &self.values {
            Values::Bool(values) => out.put_u8(values.value(row).into()),
            Values::Int(values) => out.put_int(values[row], self.of.length() as usize),
            Values::Float4(values) => out.put_f32(values[row]),
            Values::Float8(values) => out.put_f64(values[row]),
            Values::Bytes(values) => out.put_slice(values.value(row)),
            Values::Date(days) => {
                out.put_i32(days[row].checked_sub(EPOCH_DAYS).ok_or_else(out_of_range)?)
            }
            Values::Time(nanos) => out.put_i64(nanos[row] / 1000),
            Values::Timestamp(counts, per_second, _) => {
                let micros = (i128::from(counts[row]) * 1_000_000).div_euclid((*per_second).into());
                let micros = i64::try_from(micros - i128::from(EPOCH_MICROS));
                out.put_i64(micros.map_err(|_| out_of_range())?);
            }
            Values::Interval(spans) => put_interval(out, spans[row]),
            Values::Duration(counts, per_second) => {
                put_interval(out, times::interval_of(counts[row], *per_second)?);
            }
            Values::List(offsets, items) if self.of.is_array => {
                let mut span = span(offsets, row);
                out.put_i32((!span.is_empty()).into());
                out.put_i32(span.clone().any(|item| items.is_null(item)).into());
                out.put_u32(items.of.oid());
                if !span.is_empty() {
                    out.put_i32(span.len() as i32);
                    out.put_i32(1);
                }
                span.try_for_each(|item| items.put(item, Format::Binary, out))?;
            }
            _ if self.of.scalar == Scalar::Numeric => {
                let mut text = BytesMut::new();
                self.put_text(row, &mut text)?;
                numeric::put_binary(out, &text);
            }
            _ => self.put_text(row, out)?,
        }
        Ok(())
    }
}

fn put_interval(out: &mut BytesMut, span: IntervalMonthDayNano) {
    out.put_i64(span.nanoseconds / 1000);
    out.put_i32(span.days);
    out.put_i32(span.months);
}
