//! Splits a JSON object or array into its parts, one level at a time.
//!
//! `serde_json` reads each part. Its own trees are of no use here: they hold a number as an `f64`,
//! which would round a long decimal before its column sees it.

use std::borrow::Cow;
use std::fmt::{self, Display};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::rows::{Cell, Kind};

/// The members of an object, in order.
#[derive(Debug, Default)]
pub struct Object<'a>(pub Vec<(Cow<'a, str>, Cell<'a>)>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Malformed> {
        let mut members = Vec::with_capacity(16);
        Scanner { text, rest: text }.sequence('{', '}', |scanner| {
            let key = scanner.string()?;
            scanner.require(':')?;
            members.push((key, scanner.value()?));
            Ok(())
        })?;
        Ok(Self(members))
    }

    pub fn get(&self, key: &str) -> Option<&Cell<'a>> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, cell)| cell)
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
    Scanner { text, rest: text }.sequence('[', ']', |scanner| {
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
        Kind::Absent | Kind::Unchanged | Kind::Null => "null".to_owned(),
        Kind::Text | Kind::String => serde_json::Value::from(cell.text.as_ref()).to_string(),
        Kind::Number | Kind::Boolean | Kind::Nested => cell.text.to_string(),
    }
}

/// Where the part that does not parse begins, in characters from 1.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed(usize);

impl Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it goes wrong from character {}", self.0)
    }
}

struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    /// Reads all of the text as items between brackets.
    fn sequence(
        mut self,
        open: char,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.require(open)?;
        if !self.eat(close) {
            item(&mut self)?;
            while self.eat(',') {
                item(&mut self)?;
            }
            self.require(close)?;
        }
        if self.rest.trim_ascii_start().is_empty() { Ok(()) } else { Err(self.malformed()) }
    }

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
        self.read::<IgnoredAny>()?;
        Ok(Cell::new(kind, &start[..start.len() - self.rest.len()]))
    }

    fn string(&mut self) -> Result<Cow<'a, str>, Malformed> {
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

    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, token: char) -> Result<(), Malformed> {
        if self.eat(token) { Ok(()) } else { Err(self.malformed()) }
    }

    fn malformed(&self) -> Malformed {
        Malformed(self.text[..self.text.len() - self.rest.len()].chars().count() + 1)
    }
}
