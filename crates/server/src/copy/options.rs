//! The options of `COPY`, as PostgreSQL has them.

use std::collections::HashMap;

use headwater::{Error, Result, Subject};
use headwater_base::sqlstate;

use crate::errors::error;
use crate::values::Format;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyFormat {
    Text,
    Csv,
    Binary,
}

#[derive(Debug, Clone)]
pub struct CopyOptions {
    pub format: CopyFormat,
    pub has_header: bool,
    /// Whether a header that is read must have the columns' names.
    pub matches_header: bool,
    pub delimiter: u8,
    pub null: Vec<u8>,
    pub quote: u8,
    pub escape: u8,
    /// Each of these has names of columns, or `*`.
    pub force_quote: Vec<String>,
    pub force_null: Vec<String>,
    pub force_not_null: Vec<String>,
}

impl CopyOptions {
    pub fn of(given: Vec<(String, Vec<String>)>) -> Result<Self> {
        let mut given: HashMap<_, _> = given.into_iter().collect();
        let [force_quote, force_null, force_not_null] =
            ["force_quote", "force_null", "force_not_null"]
                .map(|name| given.remove(name).unwrap_or_default());
        let mut take = |name: &str| given.remove(name).map(|values| values.concat());
        let format = match take("format").map(|name| name.to_lowercase()).as_deref() {
            None | Some("text") => CopyFormat::Text,
            Some("csv") => CopyFormat::Csv,
            Some("binary") => CopyFormat::Binary,
            Some(_) => return Err(wrong("FORMAT is text, csv or binary")),
        };
        let (has_header, matches_header) =
            match take("header").map(|it| it.to_lowercase()).as_deref() {
                None | Some("false" | "off" | "0") => (false, false),
                Some("" | "true" | "on" | "1") => (true, false),
                Some("match") => (true, true),
                Some(_) => return Err(wrong("HEADER is true, false or match")),
            };
        let is_csv = format == CopyFormat::Csv;
        let mut byte = |name: &str, default: u8| match take(name).as_ref().map(String::as_bytes) {
            None => Ok(default),
            Some([byte]) if !b"\r\n".contains(byte) => Ok(*byte),
            Some(_) => Err(wrong(&format!("{} is one ASCII character", name.to_uppercase()))),
        };
        let (delimiter, quote) =
            (byte("delimiter", if is_csv { b',' } else { b'\t' })?, byte("quote", b'"')?);
        let escape = byte("escape", quote)?;
        let null = take("null").unwrap_or(if is_csv { "" } else { "\\N" }.into()).into_bytes();
        let is_escape = matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9');
        if null.iter().any(|byte| [delimiter, b'\r', b'\n'].contains(byte))
            || if is_csv { delimiter == quote } else { is_escape }
        {
            return Err(wrong("the DELIMITER cannot be told from a value, a quote or NULL"));
        }
        if take("encoding").is_some_and(|name| !name.replace('-', "").eq_ignore_ascii_case("utf8"))
        {
            return Err(wrong("the only ENCODING is UTF8"));
        }
        take("freeze");
        if let Some(other) = given.keys().next() {
            return Err(Error::unsupported(format!("COPY has no option {}", other.to_uppercase())));
        }
        Ok(Self {
            format,
            has_header,
            matches_header,
            delimiter,
            null,
            quote,
            escape,
            force_quote,
            force_null,
            force_not_null,
        })
    }

    /// That of its values.
    pub fn value_format(&self) -> Format {
        if self.format == CopyFormat::Binary { Format::Binary } else { Format::Text }
    }
}

/// Whether each of the columns is in one of the `force` lists.
pub fn listed(list: &[String], columns: &[String]) -> Result<Vec<bool>> {
    match list.iter().find(|name| *name != "*" && !columns.contains(name)) {
        Some(name) => {
            Err(Error::not_found(Subject::Column, name, format!("COPY has no column '{name}'")))
        }
        None => Ok(columns
            .iter()
            .map(|own| list.iter().any(|name| name == "*" || name == own))
            .collect()),
    }
}

fn wrong(rule: &str) -> Error {
    error(sqlstate::INVALID_PARAMETER_VALUE, format!("in COPY, {rule}"))
}
