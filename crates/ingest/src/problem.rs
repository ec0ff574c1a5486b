//! What is wrong with a row, and how a message tells of it.

use std::fmt::{self, Display};

use headwater_base::{Error, Subject};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub column: Option<String>,
    pub value: Option<String>,
    /// A sentence, whose subject is the value if there is one.
    pub reason: String,
}

impl Problem {
    pub fn of_row(reason: impl Display) -> Self {
        Self { column: None, value: None, reason: reason.to_string() }
    }

    pub fn of_column(column: &str, reason: impl Display) -> Self {
        Self { column: Some(column.to_owned()), ..Self::of_row(reason) }
    }

    pub fn of_value(column: &str, value: &str, reason: impl Display) -> Self {
        Self { value: Some(value.to_owned()), ..Self::of_column(column, reason) }
    }

    /// The error for a row at `place`, such as `orders.csv, line 3`.
    pub fn at(&self, place: impl Display) -> Error {
        let column = self.column.as_ref().map(|name| format!(", column {}", Excerpt(name)));
        let value = self.value.as_ref().map(|value| format!("{} ", Excerpt(value)));
        let (column, value) = (column.unwrap_or_default(), value.unwrap_or_default());
        let error = Error::invalid(format!("{place}{column}: {value}{}", self.reason));
        self.column.iter().fold(error, |error, name| error.about(Subject::Column, name))
    }
}

/// Shows text from the input in quotes, short and safe for a terminal.
pub struct Excerpt<'a>(pub &'a str);

impl Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(80) {
            Some((end, _)) => write!(f, "{:?}…", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}
