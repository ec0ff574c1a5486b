//! The SQL that tables and views keep. It is cut from the statement, since a printed syntax tree does
//! not always read back the same.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser as SqlParser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use headwater_base::{Error, Result, quote};

use super::parameters::has_parameter;
use super::tokens::Parser;
use crate::sql::corrections::Names;

impl Parser<'_> {
    /// The text of what `part` parses.
    pub(super) fn text_of<T>(
        &mut self,
        part: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<String> {
        let start = self.next_offset();
        part(self)?;
        let text = self.sql.get(start..self.next_offset()).unwrap_or_default().trim();
        if self.has_parameters && has_parameter(&tokens_of(text)?) {
            return Err(Error::invalid(
                "a view, a DEFAULT or a CHECK keeps its text, so it cannot have a parameter",
            ));
        }
        Ok(text.to_owned())
    }

    /// The same on one line and without comments, so that it can stand inside another statement.
    pub(super) fn line_of<T>(
        &mut self,
        part: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<String> {
        Ok(joined(tokens_of(&self.text_of(part)?)?.into_iter().map(|token| token.token)))
    }

    fn next_offset(&self) -> usize {
        let Location { line, column } = self.inner.parser.peek_token_ref().span.start;
        let (Some(lines), Some(before)) = (line.checked_sub(1), column.checked_sub(1)) else {
            return self.sql.len();
        };
        let start: usize = self.sql.split_inclusive('\n').take(lines as usize).map(str::len).sum();
        start + self.sql[start..].chars().take(before as usize).map(char::len_utf8).sum::<usize>()
    }
}

/// The columns that a stored expression names, each as often as it does.
pub fn columns_in(sql: &str) -> Result<Vec<String>> {
    Ok(column_names(sql)?.iter().map(|name| STORED.of(name)).collect())
}

pub fn with_column_renamed(sql: &str, old: &str, new: &str) -> Result<String> {
    let mut names = column_names(sql)?;
    names.retain(|name| STORED.of(name) == old);
    let renamed = |TokenWithSpan { token, span }| match names.iter().any(|name| name.span == span) {
        true => Token::make_word(&quote::quoted(new), None),
        false => token,
    };
    Ok(joined(tokens_of(sql)?.into_iter().map(renamed)))
}

const STORED: Names = Names { folds_case: true };

fn column_names(sql: &str) -> Result<Vec<Ident>> {
    let (expr, mut names) =
        (SqlParser::new(&GenericDialect).try_with_sql(sql)?.parse_expr()?, Vec::new());
    let _ = ast::visit_expressions(&expr, |part| {
        match part {
            ast::Expr::Identifier(name) => names.push(name.clone()),
            ast::Expr::CompoundIdentifier(path) => names.extend(path.first().cloned()),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(names)
}

/// They print as they were written.
fn tokens_of(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let mut tokenizer = Tokenizer::new(&GenericDialect, sql).with_unescape(false);
    Ok(tokenizer.tokenize_with_location().map_err(ParserError::from)?)
}

fn joined(tokens: impl Iterator<Item = Token>) -> String {
    let mut text = String::new();
    for token in tokens {
        match token {
            Token::Whitespace(_) if text.ends_with(' ') => {}
            Token::Whitespace(_) => text.push(' '),
            other => text += &other.to_string(),
        }
    }
    text.trim().to_owned()
}
