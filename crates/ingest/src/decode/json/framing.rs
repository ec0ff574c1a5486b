//! Finds the records in JSON text: its lines or messages, or the elements of the array that it is.

use std::ops::Range;

use headwater_base::{Error, Result};
use memchr::{memchr2, memchr2_iter};
use serde::de::IgnoredAny;

use crate::Problem;
use crate::decode::text::Text;
use crate::rows::Block;

/// How far an input has come.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    #[default]
    Unknown,
    Lines,
    InArray,
    OutsideArray,
}

/// Records that can be parsed without those before them.
pub struct JsonBlock {
    pub block: Block,
    /// `None` for lines, which any thread can find.
    pub elements: Option<Vec<Range<usize>>>,
}

impl Framing {
    /// The records of a block. What cannot be read without the next one goes back to `text`.
    pub fn cut(&mut self, mut block: Block, text: &mut Text) -> Result<JsonBlock> {
        if !block.messages.is_empty() {
            let elements = Some(block.messages.iter().map(|(span, _)| span.clone()).collect());
            return Ok(JsonBlock { block, elements });
        }
        if *self == Self::Unknown {
            *self = match content(&block.text).as_bytes() {
                [] => Self::Unknown,
                [b'[', ..] => Self::OutsideArray,
                _ => Self::Lines,
            };
        }
        if matches!(self, Self::Unknown | Self::Lines) {
            return Ok(JsonBlock { block, elements: None });
        }
        let fail =
            |at, why: &str| text.input.error_in_line(block.line_at(at), &Problem::of_row(why));
        let (elements, end) = self.elements(&block.text, fail)?;
        if *self == Self::InArray {
            // At least the line end goes back, so that a last block is sure to come.
            let end = end.min(block.text.len().saturating_sub(1));
            if block.is_closed {
                return Err(fail(end, "the JSON array is never closed: the input was cut short"));
            }
            text.give_back(&block.text[end..]);
            block.text.truncate(end);
        }
        Ok(JsonBlock { block, elements: Some(elements) })
    }

    /// The whole elements, and where the one starts that the text ends in.
    fn elements(
        &mut self,
        text: &str,
        fail: impl Fn(usize, &str) -> Error,
    ) -> Result<(Vec<Range<usize>>, usize)> {
        let (mut elements, mut at) = (Vec::new(), 0);
        loop {
            let rest = content(&text[at..]);
            at = text.len() - rest.len();
            match (*self, rest.as_bytes()) {
                (_, []) => return Ok((elements, at)),
                (Self::InArray, [b',', ..]) => at += 1,
                (Self::InArray, [b']', ..]) => (*self, at) = (Self::OutsideArray, at + 1),
                (Self::InArray, _) => {
                    let mut values = serde_json::Deserializer::from_str(rest).into_iter();
                    match values.next() {
                        Some(Ok(IgnoredAny)) => elements.push(at..at + values.byte_offset()),
                        Some(Err(error)) if error.is_eof() => return Ok((elements, at)),
                        _ => Err(fail(at, "the array's element that starts here is not JSON"))?,
                    }
                    at += values.byte_offset();
                }
                (_, [b'[', ..]) => (*self, at) = (Self::InArray, at + 1),
                _ => return Err(fail(at, "this comes after the end of the JSON array")),
            }
        }
    }
}

impl JsonBlock {
    /// The span of each record.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let text = if self.elements.is_some() { "" } else { &self.block.text };
        let mut start = 0;
        let lines = memchr2_iter(b'\n', b'\r', text.as_bytes()).filter_map(move |end| {
            let span = std::mem::replace(&mut start, end + 1)..end;
            // CRLF is one line end.
            (!text[..=end].ends_with("\r\n")).then_some(span)
        });
        lines.chain(self.elements.iter().flatten().cloned())
    }
}

/// The text from its first JSON on: after spaces, comments, code fences and the byte-order mark
/// that stays where files were joined.
pub fn content(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches([' ', '\t', '\r', '\n', '\u{feff}']);
        if !text.starts_with("//") && !text.starts_with("```") {
            return text;
        }
        text = &text[memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len())..];
    }
}

/// Whether text of no known format starts as JSON does. A CSV header may be `[id],[name]`.
pub fn is_json(text: &str) -> bool {
    match content(text).strip_prefix('[').map(content) {
        Some(elements) => elements.is_empty() || elements.starts_with(['{', ']']),
        None => content(text).starts_with('{'),
    }
}
