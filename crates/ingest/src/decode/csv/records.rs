//! Splits text into CSV records, borrowing each field where it can.
//!
//! The `csv` crate forgives misplaced quotes, and so lets one swallow the rows after it. It also
//! cannot say where a block's last whole record ends without copying every field before it.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr3, memrchr2};

use crate::is_line_end;

/// What separates fields. The delimiter is ASCII.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether a space follows every delimiter, and so belongs to no value.
    pub is_padded: bool,
}

impl Dialect {
    /// Where the record starts inside whose quotes the text ends, if it does.
    pub fn open_record(self, text: &str, start: usize) -> Option<usize> {
        let bytes = text.as_bytes();
        let (mut record, mut at) = (start, start);
        loop {
            let quote = at + memchr(b'"', &bytes[at..])?;
            record = memrchr2(b'\n', b'\r', &bytes[at..quote]).map_or(record, |end| at + end + 1);
            let opens_field = match bytes[record..quote] {
                [] => true,
                [.., last] if last == self.delimiter => true,
                [.., delimiter, b' '] => self.is_padded && delimiter == self.delimiter,
                _ => false,
            };
            at = match opens_field.then(|| closing_quote(bytes, quote)) {
                Some(None) => return Some(record),
                Some(Some((close, _))) => close + 1,
                None => quote + 1,
            };
        }
    }
}

pub struct Records<'a> {
    text: &'a str,
    at: usize,
    dialect: Dialect,
    fields: Vec<Cow<'a, str>>,
    empty_strings: Vec<usize>,
}

pub struct Record<'a> {
    pub fields: &'a [Cow<'a, str>],
    /// The positions of the fields that are only two quotes.
    pub empty_strings: &'a [usize],
    /// Its place in the text, without its line end.
    pub span: Range<usize>,
    /// The worst among its fields.
    pub quoting: Quoting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quoting {
    Bare,
    Sound,
    /// A quoted field goes on after its closing quote.
    Broken,
    /// The text ends inside quotes.
    Open,
}

impl<'a> Records<'a> {
    /// The records from `start` on. Empty lines are none.
    pub fn new(text: &'a str, start: usize, dialect: Dialect) -> Self {
        Self { text, at: start, dialect, fields: Vec::new(), empty_strings: Vec::new() }
    }

    pub fn next(&mut self) -> Option<Record<'_>> {
        let bytes = self.text.as_bytes();
        self.at += bytes[self.at..].iter().position(|byte| !is_line_end(byte))?;
        let (start, mut quoting) = (self.at, Quoting::Bare);
        self.fields.clear();
        self.empty_strings.clear();
        loop {
            if bytes.get(self.at) == Some(&b'"') {
                quoting = quoting.max(self.quoted_field());
            } else {
                let field = self.rest_of_field();
                self.fields.push(Cow::Borrowed(field));
            }
            if bytes.get(self.at) != Some(&self.dialect.delimiter) {
                let (fields, empty_strings) = (&self.fields, &self.empty_strings);
                return Some(Record { fields, empty_strings, span: start..self.at, quoting });
            }
            self.at += 1;
            self.at += usize::from(self.dialect.is_padded && bytes.get(self.at) == Some(&b' '));
        }
    }

    fn quoted_field(&mut self) -> Quoting {
        let Some((close, has_quotes)) = closing_quote(self.text.as_bytes(), self.at) else {
            self.at = self.text.len();
            return Quoting::Open;
        };
        let inner = &self.text[self.at + 1..close];
        if inner.is_empty() {
            self.empty_strings.push(self.fields.len());
        }
        let field = if has_quotes { inner.replace("\"\"", "\"").into() } else { inner.into() };
        self.fields.push(field);
        self.at = close + 1;
        if self.rest_of_field().is_empty() { Quoting::Sound } else { Quoting::Broken }
    }

    #[inline]
    fn rest_of_field(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        let end = memchr3(self.dialect.delimiter, b'\n', b'\r', rest.as_bytes());
        let field = &rest[..end.unwrap_or(rest.len())];
        self.at += field.len();
        field
    }
}

impl Record<'_> {
    pub fn is_blank(&self) -> bool {
        self.quoting <= Quoting::Sound && self.fields.iter().all(|f| f.trim_start().is_empty())
    }
}

/// The quote that closes the one at `open`, and whether doubled quotes stand between them.
fn closing_quote(bytes: &[u8], open: usize) -> Option<(usize, bool)> {
    let mut at = open + 1;
    loop {
        let quote = at + memchr(b'"', &bytes[at..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some((quote, at > open + 1));
        }
        at = quote + 2;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn sound_records_are_those_of_the_csv_crate(text in "[aé ,\"\r\n]{0,24}\n") {
            let mut builder = csv::ReaderBuilder::new();
            let theirs = builder.has_headers(false).flexible(true).from_reader(text.as_bytes());
            let mut ours = Records::new(&text, 0, Dialect { delimiter: b',', is_padded: false });
            for expected in theirs.into_records() {
                let record = ours.next().unwrap();
                if record.quoting <= Quoting::Sound {
                    prop_assert!(expected.unwrap().iter().eq(record.fields));
                }
            }
            prop_assert!(ours.next().is_none());
        }

        #[test]
        fn the_cut_and_the_records_agree_on_what_is_open(
            text in "[aé ,\"\r\n]{0,24}\n",
            is_padded: bool,
        ) {
            let dialect = Dialect { delimiter: b',', is_padded };
            let (mut records, mut open) = (Records::new(&text, 0, dialect), None);
            while let Some(record) = records.next() {
                open = (record.quoting == Quoting::Open).then_some(record.span.start);
            }
            prop_assert_eq!(dialect.open_record(&text, 0), open);
        }
    }
}
