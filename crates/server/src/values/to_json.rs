//! Nested values as JSON, with their leaves as PostgreSQL's `to_json` writes them.

use bytes::{BufMut, BytesMut};
use headwater::{Error, Result};

use super::column::{Column, Values, span};
use super::times;

impl Column {
    pub(super) fn put_json(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        match &self.values {
            _ if self.is_null(row) => out.put_slice(b"null"),
            Values::Bool(values) => {
                out.put_slice(if values.value(row) { b"true" } else { b"false" })
            }
            Values::Int(_) | Values::Decimal(..) => self.put_text(row, out)?,
            Values::Float4(values) if values[row].is_finite() => self.put_text(row, out)?,
            Values::Float8(values) if values[row].is_finite() => self.put_text(row, out)?,
            Values::List(offsets, items) => {
                put_all(out, *b"[]", span(offsets, row), |item, out| items.put_json(item, out))?;
            }
            Values::Row(fields) => put_all(out, *b"{}", fields, |(name, field), out| {
                put_string(out, name.as_bytes())?;
                out.put_u8(b':');
                field.put_json(row, out)
            })?,
            Values::Map(offsets, sides) => {
                put_all(out, *b"{}", span(offsets, row), |entry, out| {
                    let [keys, values] = &**sides;
                    keys.put_json_string(entry, out)?;
                    out.put_u8(b':');
                    values.put_json(entry, out)
                })?
            }
            _ => self.put_json_string(row, out)?,
        }
        Ok(())
    }

    fn put_json_string(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        let mut text = BytesMut::new();
        match &self.values {
            Values::Timestamp(counts, per_second, zone) => {
                times::put_timestamp(&mut text, counts[row], *per_second, *zone, b'T')?;
            }
            Values::Bool(_) | Values::List(..) => self.put_json(row, &mut text)?,
            _ => self.put_text(row, &mut text)?,
        }
        put_string(out, &text)
    }
}

fn put_all<T>(
    out: &mut BytesMut,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    put: impl Fn(T, &mut BytesMut) -> Result<()>,
) -> Result<()> {
    out.put_u8(open);
    for (position, item) in items.into_iter().enumerate() {
        out.put_slice(if position > 0 { b"," } else { b"" });
        put(item, out)?;
    }
    out.put_u8(close);
    Ok(())
}

fn put_string(out: &mut BytesMut, text: &[u8]) -> Result<()> {
    serde_json::to_writer(out.writer(), &String::from_utf8_lossy(text)).map_err(Error::internal)
}
