//! Splits text into CSV records, and notices the misplaced quotes that the `csv` crate forgives.

use std::ops::Range;

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::ingest::source::text::is_line_end;

pub(super) struct Records<'a> {
    text: &'a str,
    start: usize,
    reader: Reader<&'a [u8]>,
    record: StringRecord,
}

pub(super) struct Record<'a> {
    pub fields: &'a StringRecord,
    /// Its place in the text, without its line end.
    pub span: Range<usize>,
    pub quoting: Quoting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    Sound,
    /// A quoted field goes on after its closing quote.
    Broken,
    /// The text ends inside quotes.
    Open,
}

impl<'a> Records<'a> {
    /// The records from `start` on. The text must end with a line end.
    pub fn new(text: &'a str, start: usize, delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter);
        let reader = builder.from_reader(&text.as_bytes()[start..]);
        Self { text, start, reader, record: StringRecord::new() }
    }

    pub fn next(&mut self) -> csv::Result<Option<Record<'_>>> {
        let before = self.position();
        if !self.reader.read_record(&mut self.record)? {
            return Ok(None);
        }
        let raw = &self.text.as_bytes()[before..self.position()];
        let start = before + raw.iter().take_while(|byte| is_line_end(byte)).count();
        let span = start..start.max(self.position() - 1);
        // Outside quotes the last line end closes the record. Inside, it joins the last field.
        let is_open = self.position() == self.text.len()
            && self.record.iter().next_back().is_some_and(|last| last.ends_with(['\n', '\r']));
        let quoting = match is_faithful(&self.record, &self.text.as_bytes()[span.clone()]) {
            true => Quoting::Sound,
            false if is_open => Quoting::Open,
            false => Quoting::Broken,
        };
        Ok(Some(Record { fields: &self.record, span, quoting }))
    }

    fn position(&self) -> usize {
        self.start + self.reader.position().byte() as usize
    }
}

impl Record<'_> {
    pub fn is_blank(&self) -> bool {
        self.fields.as_slice().trim_start().is_empty()
    }
}

/// Whether each field that opens with a quote in `raw` closes with one, just where it should.
fn is_faithful(fields: &StringRecord, raw: &[u8]) -> bool {
    let mut at = 0;
    fields.iter().all(|field| {
        let is_quoted = raw.get(at) == Some(&b'"');
        let quotes = if is_quoted { field.matches('"').count() + 2 } else { 0 };
        let end = at + field.len() + quotes;
        at = end + 1;
        !is_quoted || raw.get(end - 1) == Some(&b'"')
    })
}
