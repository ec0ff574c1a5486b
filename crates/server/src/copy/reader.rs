//! Finds the rows and fields of `COPY … FROM STDIN`, in bytes that arrive in any pieces.

use std::ops::Range;

use bytes::Buf;
use headwater::{Error, Result};
use headwater_base::sqlstate;

use super::options::listed;
use super::{CopyFormat, CopyOptions, ESCAPES, SIGNATURE};
use crate::errors::error;
use crate::limits::MESSAGE_BYTES;

pub struct Reader {
    options: CopyOptions,
    names: Vec<String>,
    force_null: Vec<bool>,
    force_not_null: Vec<bool>,
    input: Vec<u8>,
    /// Where the next row starts, and how far its end has been looked for.
    start: usize,
    scanned: usize,
    is_in_quotes: bool,
    has_begun: bool,
    /// Whether the mark of the end has come.
    has_ended: bool,
    /// The number of the last row, the header included.
    pub line: u64,
    row: Row,
}

/// The fields of a row, with their quotes and escapes undone.
#[derive(Default)]
pub struct Row {
    bytes: Vec<u8>,
    fields: Vec<Option<Range<usize>>>,
}

impl Row {
    pub fn fields(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.fields.iter().map(|field| field.clone().map(|range| &self.bytes[range]))
    }

    fn end_field(&mut self, start: usize, is_null: bool) {
        self.fields.push((!is_null).then_some(start..self.bytes.len()));
    }
}

impl Reader {
    pub fn new(options: &CopyOptions, names: Vec<String>) -> Result<Self> {
        let (input, start, scanned, is_in_quotes, has_begun, has_ended, line, row) =
            Default::default();
        Ok(Self {
            force_null: listed(&options.force_null, &names)?,
            force_not_null: listed(&options.force_not_null, &names)?,
            options: options.clone(),
            names,
            input,
            start,
            scanned,
            is_in_quotes,
            has_begun,
            has_ended,
            line,
            row,
        })
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.input.drain(..self.start);
        self.scanned -= std::mem::take(&mut self.start);
        if self.input.len() > MESSAGE_BYTES {
            let message =
                format!("a row is longer than {} MiB. Is a quote left open?", MESSAGE_BYTES >> 20);
            return Err(error(sqlstate::PROGRAM_LIMIT_EXCEEDED, message));
        }
        self.input.extend_from_slice(bytes);
        Ok(())
    }

    /// The next whole row. Once the input `is_complete`, the last needs no line break.
    pub fn next_row(&mut self, is_complete: bool) -> Result<Option<&Row>> {
        let is_found = match self.options.format {
            CopyFormat::Binary => self.next_tuple()?,
            _ => self.next_line(is_complete)?,
        };
        let (found, wanted) = (self.row.fields.len(), self.names.len());
        if is_found && found != wanted {
            return Err(malformed(format!("it has {found} field(s), for {wanted} column(s)")));
        }
        if !is_found && self.start < self.input.len() && (is_complete || self.has_ended) {
            self.line += 1;
            return Err(malformed(if self.has_ended {
                "it follows the mark of the end"
            } else {
                "it is cut short"
            }));
        }
        Ok(is_found.then_some(&self.row))
    }

    fn next_tuple(&mut self) -> Result<bool> {
        let mut rest = &self.input[self.start..];
        if !self.has_begun {
            let Some(header) = rest.split_off(..SIGNATURE.len() + 4) else { return Ok(false) };
            // The upper half of the flags is for what a reader must know.
            if !header.starts_with(&[SIGNATURE, &[0, 0]].concat()) {
                return Err(malformed("it does not start as the binary format does"));
            }
            let extension =
                rest.try_get_u32().ok().and_then(|length| rest.split_off(..length as usize));
            if extension.is_none() {
                return Ok(false);
            }
            self.start = self.input.len() - rest.len();
            (self.has_begun, self.scanned) = (true, self.start);
        }
        let Some(count) = rest.try_get_i16().ok().filter(|_| !self.has_ended) else {
            return Ok(false);
        };
        self.row.fields.clear();
        let length = rest.len();
        for _ in 0..count {
            let Ok(bytes) = rest.try_get_i32() else { return Ok(false) };
            let start = length - rest.len();
            if bytes != -1 && rest.split_off(..bytes as u32 as usize).is_none() {
                return Ok(false);
            }
            self.row.fields.push((bytes != -1).then_some(start..length - rest.len()));
        }
        let end = self.input.len() - rest.len();
        self.row.bytes.clear();
        self.row.bytes.extend_from_slice(&self.input[self.input.len() - length..end]);
        (self.start, self.scanned, self.has_ended) = (end, end, count == -1);
        self.line += u64::from(!self.has_ended);
        Ok(!self.has_ended)
    }

    fn next_line(&mut self, is_complete: bool) -> Result<bool> {
        while let Some(end) = self.end_of_line(is_complete) {
            let line = &self.input[std::mem::replace(&mut self.start, self.scanned)..end];
            self.line += 1;
            let line =
                line.strip_prefix("\u{feff}".as_bytes()).filter(|_| self.line == 1).unwrap_or(line);
            // With one column, an empty line is a value.
            if line.is_empty() && (self.names.len() > 1 || self.has_ended) {
                continue;
            }
            if self.has_ended {
                return Err(malformed("it follows the mark of the end"));
            }
            if line == b"\\." {
                self.has_ended = true;
                continue;
            }
            self.row.bytes.clear();
            self.row.fields.clear();
            match self.options.format {
                CopyFormat::Csv => {
                    let forced = [&self.force_null[..], &self.force_not_null];
                    split_csv(line, &self.options, forced, &mut self.row);
                }
                _ => split_text(line, &self.options, &mut self.row),
            }
            if std::mem::replace(&mut self.has_begun, true) || !self.options.has_header {
                return Ok(true);
            }
            let names = self.names.iter().map(|name| Some(name.as_bytes()));
            if self.options.matches_header && !self.row.fields().eq(names) {
                return Err(malformed(format!("the header is not {}", self.names.join(", "))));
            }
        }
        Ok(false)
    }

    /// Moves past the next line, and returns where its text ends.
    fn end_of_line(&mut self, is_complete: bool) -> Option<usize> {
        let CopyOptions { format, quote, escape, .. } = self.options;
        let is_csv = format == CopyFormat::Csv;
        let marks = if is_csv { [quote, escape] } else { [b'\\'; 2] };
        let is_special = |byte: &u8| matches!(byte, b'\n' | b'\r') || marks.contains(byte);
        while let Some(skipped) = self.input[self.scanned..].iter().position(is_special) {
            let at = self.scanned + skipped;
            let (byte, next) = (self.input[at], self.input.get(at + 1).copied());
            self.scanned = at;
            // What it means may depend on a byte that is still to come.
            if next.is_none() && !is_complete && byte != b'\n' {
                return None;
            }
            self.scanned += 1;
            match byte {
                b'\n' | b'\r' if self.is_in_quotes => {}
                b'\n' | b'\r' => {
                    self.scanned += usize::from(byte == b'\r' && next == Some(b'\n'));
                    return Some(at);
                }
                _ if !is_csv => self.scanned += usize::from(next.is_some()),
                _ if self.is_in_quotes
                    && byte == escape
                    && next.is_some_and(|n| marks.contains(&n)) =>
                {
                    self.scanned += 1;
                }
                _ => self.is_in_quotes ^= byte == quote,
            }
        }
        self.scanned = self.input.len();
        (is_complete && !self.is_in_quotes && self.start < self.scanned).then_some(self.scanned)
    }
}

fn split_text(mut line: &[u8], options: &CopyOptions, row: &mut Row) {
    let (mut field, mut start) = (line, 0);
    loop {
        let plain = line.iter().position(|byte| *byte == b'\\' || *byte == options.delimiter);
        let (plain, rest) = line.split_at(plain.unwrap_or(line.len()));
        row.bytes.extend_from_slice(plain);
        if let [b'\\', after @ ..] = rest {
            let (byte, length) = unescaped(after);
            row.bytes.push(byte);
            line = &after[length..];
            continue;
        }
        row.end_field(start, field[..field.len() - rest.len()] == options.null);
        let [_delimiter, after @ ..] = rest else { return };
        (line, field, start) = (after, after, row.bytes.len());
    }
}

/// What the text after a backslash stands for, and how much of it does.
fn unescaped(text: &[u8]) -> (u8, usize) {
    let number = |digits: &[u8], radix, most| {
        let digits = digits.iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
        digits.fold((0, 0), |(byte, count): (u8, usize), digit| {
            (byte.wrapping_mul(radix as u8).wrapping_add(digit as u8), count + 1)
        })
    };
    match text {
        [] => (b'\\', 0),
        [b'0'..=b'7', ..] => number(text, 8, 3),
        [b'x', digits @ ..] if let (byte, count @ 1..) = number(digits, 16, 2) => (byte, count + 1),
        [other, ..] => {
            (ESCAPES.iter().find(|(_, own)| own == other).map_or(*other, |(byte, _)| *byte), 1)
        }
    }
}

fn split_csv(mut line: &[u8], options: &CopyOptions, forced: [&[bool]; 2], row: &mut Row) {
    let CopyOptions { delimiter, quote, escape, .. } = *options;
    let (mut start, mut is_in_quotes, mut has_quotes) = (0, false, false);
    loop {
        let marks = [quote, if is_in_quotes { escape } else { delimiter }];
        let (plain, rest) =
            line.split_at(line.iter().position(|b| marks.contains(b)).unwrap_or(line.len()));
        row.bytes.extend_from_slice(plain);
        line = match rest {
            [first, second, after @ ..]
                if is_in_quotes && *first == escape && marks.contains(second) =>
            {
                row.bytes.push(*second);
                after
            }
            [first, after @ ..] if *first == quote => {
                (is_in_quotes, has_quotes) = (!is_in_quotes, true);
                after
            }
            [first, after @ ..] if is_in_quotes => {
                row.bytes.push(*first);
                after
            }
            _ => {
                let [even_in_quotes, never] =
                    forced.map(|all| all.get(row.fields.len()) == Some(&true));
                let may_be_null = if has_quotes { even_in_quotes } else { !never };
                row.end_field(start, may_be_null && row.bytes[start..] == options.null);
                let [_delimiter, after @ ..] = rest else { return };
                (start, has_quotes) = (row.bytes.len(), false);
                after
            }
        };
    }
}

fn malformed(what: impl std::fmt::Display) -> Error {
    error(sqlstate::BAD_COPY_FILE_FORMAT, what)
}
