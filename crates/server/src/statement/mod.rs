//! A client's statement: one for the engine, or one about the connection itself.

mod kinds;
mod own;
mod words;

use headwater::{Error, Result};
use headwater_base::script::{self, split_script};
use headwater_base::sqlstate;

use self::kinds::Prepare;
pub use self::kinds::{Heading, Kind, Statement};
use self::words::Words;
use crate::errors::error;
use crate::limits::SQL_BYTES;

pub fn statements_of(text: &str) -> Result<Vec<script::Statement>> {
    if text.len() > SQL_BYTES {
        let message =
            format!("a message has at most {} MiB of SQL: load rows with COPY", SQL_BYTES >> 20);
        return Err(error(sqlstate::PROGRAM_LIMIT_EXCEEDED, message));
    }
    split_script(text).map_err(Error::invalid)
}

impl Statement {
    /// `None` is a text with nothing but spaces and comments.
    pub fn parse(
        text: Option<script::Statement>,
        declared: Vec<u32>,
        prepare: Prepare,
    ) -> Result<Self> {
        let Some(script::Statement { text, first_word }) = text else {
            return Ok(Self::new(Kind::Empty, declared, 0));
        };
        let own = match own::FIRST_WORDS.contains(&first_word.as_str()) {
            true => own::parse(Words::of(&text)?, &declared, prepare)?,
            false => None,
        };
        let bytes = text.len();
        let kind = own.map_or_else(|| prepare(text).map(Kind::Engine), Ok)?;
        Ok(Self::new(kind, declared, bytes))
    }
}
