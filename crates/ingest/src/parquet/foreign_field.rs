//! Reads the footers of Dremio, which used a field's number before Parquet gave it a meaning.
//!
//! Thrift's rule is to skip a field of the wrong type, but the reader does not look at types. So
//! the field gets a number that the reader does not know. The encoding is Thrift's compact one.

use std::ops::Range;

use headwater_spec::varint;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};

/// The bytes at the end of a file that give the length of its footer.
pub const TAIL: u64 = 8;

/// The way to `bloom_filter_length`: row groups, columns, their metadata, the field.
const PATH: [i64; 4] = [4, 1, 3, 15];
const I32: u8 = 5;
const MAX_DEPTH: usize = 16;

/// Where the footer is in a file of this size, which ends in `tail`.
pub fn footer_range(size: u64, tail: &[u8]) -> Option<Range<u64>> {
    let length = FooterTail::try_new(tail.try_into().ok()?).ok()?.metadata_length();
    let end = size.checked_sub(TAIL)?;
    Some(end.checked_sub(length as u64)?..end)
}

/// A second try at a footer that did not decode.
pub fn without_foreign_field(footer: &[u8]) -> Option<ParquetMetaData> {
    let mut walk = Walk { bytes: footer.to_vec(), at: 0, path: Vec::new() };
    walk.fields(0)?;
    ParquetMetaDataReader::decode_metadata(&walk.bytes).ok()
}

struct Walk {
    bytes: Vec<u8>,
    at: usize,
    /// The numbers of the fields that it is in.
    path: Vec<i64>,
}

impl Walk {
    fn fields(&mut self, depth: usize) -> Option<()> {
        let mut number = 0_i64;
        loop {
            // The high half says how far the number is from the last, and the low half is the type.
            let (start, header) = (self.at, self.byte()?);
            let (step, kind) = (header >> 4, header & 0x0f);
            number = match step {
                0 if kind == 0 => return Some(()),
                0 => (self.varint()? >> 1) as i64,
                step => number.checked_add(step.into())?,
            };
            self.path.push(number);
            if self.path == PATH && kind != I32 && step != 0 {
                *self.bytes.get_mut(start)? |= 0xf0;
            }
            // A boolean field has its value in its type.
            if !matches!(kind, 1 | 2) {
                self.value(kind, depth + 1)?;
            }
            self.path.pop();
        }
    }

    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MAX_DEPTH => None,
            1..=3 => self.skip(1),
            4..=6 => self.varint().map(drop),
            7 => self.skip(8),
            8 => self.varint().and_then(|length| self.skip(length)),
            9 | 10 => {
                let header = self.byte()?;
                let count = if header >> 4 == 15 { self.varint()? } else { (header >> 4).into() };
                (0..count).try_for_each(|_| self.value(header & 0x0f, depth + 1))
            }
            12 => self.fields(depth),
            _ => None,
        }
    }

    fn skip(&mut self, count: u64) -> Option<()> {
        self.at = self.at.checked_add(count.try_into().ok()?)?;
        (self.at <= self.bytes.len()).then_some(())
    }

    fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at)?;
        self.skip(1).map(|()| byte)
    }

    fn varint(&mut self) -> Option<u64> {
        let mut rest = self.bytes.get(self.at..)?;
        let value = varint::take(&mut rest).ok()?;
        self.at = self.bytes.len() - rest.len();
        Some(value)
    }
}
