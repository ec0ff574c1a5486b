//! `COPY … FROM`, as PostgreSQL and DuckDB spell it.

use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::Token;
use headwater_base::{Error, Result};

use super::statement::CopyFrom;
use super::tokens::Parser;

/// Options that may stand without a value.
const FLAGS: [&str; 2] = ["csv", "header"];

impl Parser<'_> {
    /// `None`, with nothing taken, for any other statement.
    pub(super) fn copy_from(&mut self) -> Result<Option<CopyFrom>> {
        if !self.inner.parser.parse_keyword(COPY) {
            return Ok(None);
        }
        let after_copy = self.inner.parser.index();
        let mut head = || {
            let table = self.table_name()?;
            let has_columns = self.inner.parser.peek_token_ref().token == Token::LParen;
            let columns = has_columns.then(|| self.parenthesized(Self::identifier)).transpose()?;
            self.inner.parser.expect_keyword_is(FROM)?;
            Result::<_>::Ok((table, columns.unwrap_or_default()))
        };
        let Ok((table, columns)) = head() else {
            while self.inner.parser.index() >= after_copy {
                self.inner.parser.prev_token();
            }
            return Ok(None);
        };
        let Token::SingleQuotedString(path) = self.inner.parser.next_token().token else {
            return Err(Error::unsupported(
                "COPY … FROM takes a path in quotes: for a pipe, use headwater ingest",
            ));
        };
        self.keywords(&[WITH]);
        let mut options = Vec::new();
        if self.inner.parser.peek_token_ref().token == Token::LParen {
            options = self.parenthesized(Self::copy_option)?;
        }
        while matches!(self.inner.parser.peek_token_ref().token, Token::Word(_)) {
            options.push(self.copy_option()?);
        }
        Ok(Some(CopyFrom { table, columns, path, options }))
    }

    fn copy_option(&mut self) -> Result<(String, String)> {
        let name = self.option_text()?.to_lowercase();
        let _ = self.keywords(&[AS]) || self.eat(&Token::Eq);
        let has_value = match &self.inner.parser.peek_token_ref().token {
            Token::Word(word) if FLAGS.contains(&name.as_str()) => {
                matches!(word.keyword, TRUE | FALSE | ON | OFF | MATCH)
            }
            next => !matches!(next, Token::Comma | Token::RParen | Token::SemiColon | Token::EOF),
        };
        Ok(match has_value {
            true => (name, self.option_text()?),
            false if name == "csv" => ("format".to_owned(), name),
            false => (name, "true".to_owned()),
        })
    }
}
