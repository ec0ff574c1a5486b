//! Values as PostgreSQL prints them.

use bytes::{BufMut, BytesMut};
use headwater::Result;
use headwater_base::float::float_text;

use super::column::{Column, Values, span};
use super::{array_text, numeric, times};

impl Column {
    /// The value must not be NULL.
    pub fn put_text(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        match &self.values {
            Values::Bool(values) => out.put_u8(if values.value(row) { b't' } else { b'f' }),
            Values::Int(values) => {
                out.put_slice(itoa::Buffer::new().format(values[row]).as_bytes())
            }
            Values::Float4(values) => {
                out.put_slice(float_text(values[row], f32::DIGITS).as_bytes())
            }
            Values::Float8(values) => {
                out.put_slice(float_text(values[row], f64::DIGITS).as_bytes())
            }
            Values::Decimal(values, scale) => numeric::put_text(out, values[row], *scale),
            Values::Text(values) => out.put_slice(values.value(row).as_bytes()),
            Values::Bytes(values) => {
                let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
                out.put_slice(b"\\x");
                out.extend(
                    values.value(row).iter().flat_map(|byte| [byte >> 4, byte & 15].map(digit)),
                );
            }
            Values::Date(days) => times::put_date(out, days[row])?,
            Values::Time(nanos) => times::put_time(out, nanos[row].unsigned_abs()),
            Values::Timestamp(counts, per_second, zone) => {
                times::put_timestamp(out, counts[row], *per_second, *zone, b' ')?;
            }
            Values::Interval(spans) => times::put_interval(out, spans[row]),
            Values::Duration(counts, per_second) => {
                times::put_interval(out, times::interval_of(counts[row], *per_second)?);
            }
            Values::List(offsets, items) if self.of.is_array => {
                let mut text = BytesMut::new();
                out.put_u8(b'{');
                for (position, item) in span(offsets, row).enumerate() {
                    out.put_slice(if position > 0 { b"," } else { b"" });
                    text.clear();
                    match items.is_null(item) {
                        true => out.put_slice(b"NULL"),
                        false => items
                            .put_text(item, &mut text)
                            .map(|()| array_text::put_item(out, &text))?,
                    }
                }
                out.put_u8(b'}');
            }
            Values::List(..) | Values::Row(_) | Values::Map(..) => self.put_json(row, out)?,
        }
        Ok(())
    }
}
