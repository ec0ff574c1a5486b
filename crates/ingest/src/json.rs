//! Splits a JSON object or array into its parts, one level at a time.
//!
//! `serde_json` reads each part that is not a plain number or a string without escapes. Its own
//! trees are of no use here: they hold a number as an `f64`, which would round a long decimal.

use std::borrow::Cow;

use memchr::memchr2;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::rows::{Cell, Kind};

/// The members of an object, in order.
#[derive(Debug, Default)]
pub struct Object<'a>(pub Vec<(Cow<'a, str>, Cell<'a>)>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Malformed> {
        let mut members = Vec::with_capacity(16);
        Scanner::new(text).sequence(b'{', b'}', |scanner| {
            let key = scanner.string()?;
            scanner.require(b':')?;
            members.push((key, scanner.value()?));
            Ok(())
        })?;
        Ok(Self(members))
    }

    pub fn get(&self, key: &str) -> Option<&Cell<'a>> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, cell)| cell)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|(key, _)| &**key)
    }

    /// The text of a member that is there and is not null.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|cell| cell.has_value()).map(|cell| cell.text.as_ref())
    }

    pub fn has_all(&self, keys: &[&str]) -> bool {
        keys.iter().all(|key| self.get(key).is_some())
    }
}

/// The elements of an array.
pub fn array(text: &str) -> Result<Vec<Cell<'_>>, Malformed> {
    let mut elements = Vec::new();
    Scanner::new(text).sequence(b'[', b']', |scanner| {
        elements.push(scanner.value()?);
        Ok(())
    })?;
    Ok(elements)
}

/// Visits and counts the entries of a map: an object, or an array of `[key, value]` pairs, as Kafka
/// Connect writes a map whose keys are not strings. If the text is neither, it visits nothing.
pub fn each_entry(text: &str, mut visit: impl FnMut(&Cell, &Cell)) -> Option<usize> {
    if let Ok(Object(members)) = Object::parse(text) {
        members.iter().for_each(|(key, value)| visit(&Cell::new(Kind::String, &**key), value));
        return Some(members.len());
    }
    let elements = array(text).ok()?;
    let pairs = elements.iter().map(|element| {
        let pair: [Cell; 2] = array(&element.text).ok()?.try_into().ok()?;
        pair[0].has_value().then_some(pair)
    });
    pairs.collect::<Option<Vec<_>>>()?.iter().for_each(|[key, value]| visit(key, value));
    Some(elements.len())
}

/// A cell as JSON text.
pub fn encode(cell: &Cell) -> String {
    match cell.kind {
        _ if !cell.has_value() => "null".to_owned(),
        Kind::Text | Kind::String => serde_json::Value::from(cell.text.as_ref()).to_string(),
        _ => cell.text.to_string(),
    }
}

/// Where the part that does not parse begins, in characters from 1.
#[derive(Debug, PartialEq, Eq, derive_more::Display)]
#[display("it goes wrong from character {_0}")]
pub struct Malformed(usize);

/// The length of the number that the text starts with, if it has no exponent and ends its item.
#[inline]
fn plain_number(text: &[u8]) -> Option<usize> {
    let after_digits = |start: usize| {
        let count = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let start = usize::from(text.first() == Some(&b'-'));
    let mut end = after_digits(start).filter(|end| text[start] != b'0' || *end == start + 1)?;
    if text.get(end) == Some(&b'.') {
        end = after_digits(end + 1)?;
    }
    matches!(text.get(end), Some(b',' | b'}' | b']')).then_some(end)
}

/// The length of a word that JSON lacks, but that Python writes for a float.
fn not_finite(text: &str) -> Option<usize> {
    ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| text.starts_with(word)).map(str::len)
}

struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
    /// Whether the text has a control character, which a string must not.
    has_controls: bool,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Self {
        // Without an early exit, the compiler uses vector instructions.
        let has_controls = text.bytes().fold(false, |found, byte| found | (byte < b' '));
        Self { text, rest: text, has_controls }
    }

    /// Reads all of the text as items between brackets.
    fn sequence(
        mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.require(open)?;
        // A comma may follow the last item, as it does in JavaScript.
        while !self.eat(close) {
            item(&mut self)?;
            if !self.eat(b',') {
                self.require(close)?;
                break;
            }
        }
        if self.rest.trim_ascii_start().is_empty() { Ok(()) } else { Err(self.malformed()) }
    }

    #[inline]
    fn value(&mut self) -> Result<Cell<'a>, Malformed> {
        self.rest = self.rest.trim_ascii_start();
        let start = self.rest;
        let kind = match start.bytes().next() {
            Some(b'"') => return Ok(Cell::new(Kind::String, self.string()?)),
            Some(b'n') => Kind::Null,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'{' | b'[') => Kind::Nested,
            _ => Kind::Number,
        };
        match plain_number(start.as_bytes()).or_else(|| not_finite(start)) {
            Some(length) => self.rest = &start[length..],
            None => _ = self.read::<IgnoredAny>()?,
        }
        Ok(Cell::new(kind, &start[..start.len() - self.rest.len()]))
    }

    #[inline]
    fn string(&mut self) -> Result<Cow<'a, str>, Malformed> {
        if !self.has_controls
            && let Some(inner) = self.rest.trim_ascii_start().strip_prefix('"')
            && let Some(end) = memchr2(b'"', b'\\', inner.as_bytes())
            && inner.as_bytes()[end] == b'"'
        {
            self.rest = &inner[end + 1..];
            return Ok(Cow::Borrowed(&inner[..end]));
        }
        self.any_string()
    }

    fn any_string(&mut self) -> Result<Cow<'a, str>, Malformed> {
        /// A bare `Cow` would be copied even where it has no escapes.
        #[derive(Deserialize)]
        struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

        self.read::<Borrowed>().map(|string| string.0)
    }

    fn read<T: Deserialize<'a>>(&mut self) -> Result<T, Malformed> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        match (values.next(), self.rest.get(values.byte_offset()..)) {
            (Some(Ok(value)), Some(rest)) => {
                self.rest = rest;
                Ok(value)
            }
            _ => Err(self.malformed()),
        }
    }

    #[inline]
    fn eat(&mut self, token: u8) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let is_next = self.rest.as_bytes().first() == Some(&token);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    #[inline]
    fn require(&mut self, token: u8) -> Result<(), Malformed> {
        if self.eat(token) { Ok(()) } else { Err(self.malformed()) }
    }

    #[cold]
    fn malformed(&self) -> Malformed {
        Malformed(self.text[..self.text.len() - self.rest.len()].chars().count() + 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(headwater_noise::seeded(2000))]

        #[test]
        fn an_array_is_read_only_if_serde_reads_it(items in r#"[-01.e, ]{0,5}|"[aén\t\\"]{0,3}""#) {
            let text = format!("[{items}]");
            // One more item makes a comma at the end legal.
            let more = if items.trim_end().ends_with(',') { "0" } else { "" };
            let theirs = serde_json::from_str::<IgnoredAny>(&format!("[{items}{more}]"));
            prop_assert_eq!(array(&text).is_ok(), theirs.is_ok());
        }
    }
}
