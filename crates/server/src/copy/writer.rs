//! Writes the rows of `COPY … TO STDOUT`.

use bytes::{BufMut, BytesMut};
use headwater::Result;

use super::options::listed;
use super::{CopyFormat, CopyOptions, ESCAPES, SIGNATURE};
use crate::values::{Column, Format};

pub struct Writer {
    options: CopyOptions,
    names: Vec<String>,
    is_always_quoted: Vec<bool>,
    value: BytesMut,
}

impl Writer {
    pub fn new(options: &CopyOptions, names: Vec<String>) -> Result<Self> {
        let is_always_quoted = listed(&options.force_quote, &names)?;
        Ok(Self { options: options.clone(), names, is_always_quoted, value: BytesMut::new() })
    }

    pub fn put_start(&self, out: &mut BytesMut) {
        if self.options.format == CopyFormat::Binary {
            out.put_slice(SIGNATURE);
            out.put_u64(0);
        } else if self.options.has_header {
            for (position, name) in self.names.iter().enumerate() {
                out.extend((position > 0).then_some(self.options.delimiter));
                self.put_field(name.as_bytes(), false, out);
            }
            out.put_u8(b'\n');
        }
    }

    pub fn put_row(&mut self, columns: &[Column], row: usize, out: &mut BytesMut) -> Result<()> {
        if self.options.format == CopyFormat::Binary {
            out.put_i16(columns.len() as i16);
            return columns.iter().try_for_each(|column| column.put(row, Format::Binary, out));
        }
        for (position, column) in columns.iter().enumerate() {
            out.extend((position > 0).then_some(self.options.delimiter));
            if column.is_null(row) {
                out.put_slice(&self.options.null);
                continue;
            }
            self.value.clear();
            column.put_text(row, &mut self.value)?;
            self.put_field(&self.value, self.is_always_quoted[position], out);
        }
        out.put_u8(b'\n');
        Ok(())
    }

    pub fn put_end(&self, out: &mut BytesMut) {
        if self.options.format == CopyFormat::Binary {
            out.put_i16(-1);
        }
    }

    fn put_field(&self, text: &[u8], is_always_quoted: bool, out: &mut BytesMut) {
        let CopyOptions { format, delimiter, null, quote, escape, .. } = &self.options;
        if *format == CopyFormat::Text {
            let is_special = |byte: &u8| *byte < b' ' || *byte == b'\\' || byte == delimiter;
            return put_escaped(text, is_special, out, |byte| {
                [
                    b'\\',
                    ESCAPES
                        .iter()
                        .find(|(own, _)| *own == byte)
                        .map_or(byte, |(_, letter)| *letter),
                ]
            });
        }
        let is_special = |byte: &u8| byte == delimiter || byte == quote || b"\r\n".contains(byte);
        let marks_end = self.names.len() == 1 && text == b"\\.";
        if !is_always_quoted && text != null && !marks_end && !text.iter().any(is_special) {
            return out.put_slice(text);
        }
        out.put_u8(*quote);
        put_escaped(text, |byte| byte == quote || byte == escape, out, |byte| [*escape, byte]);
        out.put_u8(*quote);
    }
}

fn put_escaped(
    text: &[u8],
    is_special: impl Fn(&u8) -> bool,
    out: &mut BytesMut,
    escaped: impl Fn(u8) -> [u8; 2],
) {
    for piece in text.split_inclusive(&is_special) {
        match piece.split_last().filter(|(last, _)| is_special(last)) {
            Some((last, plain)) => {
                out.put_slice(plain);
                out.put_slice(&escaped(*last));
            }
            None => out.put_slice(piece),
        }
    }
}
