//! `VERSION AS OF` and `TIMESTAMP AS OF`, which DataFusion would refuse or, worse, ignore.
//!
//! The clause is folded into the table's name, where the catalog finds it: `t VERSION AS OF 3`
//! becomes `"t$ VERSION AS OF 3" AS t`.

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use headwater_base::{Error, Result};
use headwater_core::table::Version;

use crate::provider::{version_of, versioned_name};
use crate::sql::corrections::Names;

/// Folds each clause of a statement into a name.
pub struct TimeTravel<'a> {
    pub dialect: &'a dyn Dialect,
    pub names: Names,
    /// The zone of a time that names none.
    pub time_zone: &'a str,
    pub evaluate: &'a dyn Fn(ast::Expr) -> Result<ScalarValue>,
}

impl TimeTravel<'_> {
    pub fn rewrite(&self, mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
        if !tokens.iter().any(|token| keyword(token) == OF) {
            return Ok(tokens);
        }
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let (mut done, mut rest) = (Vec::with_capacity(tokens.len()), &tokens[..]);
        while let Some((next, after)) = rest.split_first() {
            rest = match after {
                [as_, of, clause @ ..]
                    if matches!(
                        [next, as_, of].map(keyword),
                        [VERSION | TIMESTAMP | SYSTEM_TIME, AS, OF]
                    ) && done.last().is_some_and(can_end_relation) =>
                {
                    // Flink writes `FOR SYSTEM_TIME AS OF`, and Spark allows the `FOR` too.
                    if done.last().map(keyword) == Some(FOR) {
                        done.pop();
                    }
                    let kind = if keyword(next) == VERSION { VERSION } else { TIMESTAMP };
                    &clause[self.fold(&mut done, kind, clause)?..]
                }
                _ => {
                    done.push(next.clone());
                    after
                }
            };
        }
        Ok(done)
    }

    /// Renames the table that `done` ends with. Returns how many tokens of `rest` its version took.
    fn fold(
        &self,
        done: &mut Vec<TokenWithSpan>,
        kind: Keyword,
        rest: &[TokenWithSpan],
    ) -> Result<usize> {
        let misplaced = || {
            Error::invalid(format!(
                "{kind:?} AS OF goes right after the name of a Paimon table that a query reads: \
                 an earlier version cannot be written"
            ))
        };
        let Some(TokenWithSpan { token: Token::Word(table), span }) = done.pop() else {
            return Err(misplaced());
        };
        let mut before = &done[..];
        while let [earlier @ .., _, TokenWithSpan { token: Token::Period, .. }] = before {
            before = earlier;
        }
        let takes_alias = match before {
            [.., first, last] if [first, last].map(keyword) == [DELETE, FROM] => None,
            [.., last] if matches!(keyword(last), FROM | JOIN | USING) => Some(true),
            [.., last] if matches!(last.token, Token::Comma | Token::LParen) => Some(true),
            [only] if matches!(keyword(only), DESCRIBE | DESC) => Some(false),
            _ => None,
        };
        let takes_alias = takes_alias.ok_or_else(misplaced)?;

        let mut parser = Parser::new(self.dialect).with_tokens_with_locations(rest.to_vec());
        let version = self.version(kind, (self.evaluate)(parser.parse_expr()?)?)?;
        let taken = parser.index().min(rest.len());
        let name = self.names.of(&table.into_ident(span));
        let mut folded = vec![Token::make_word(&versioned_name(&name, &version), Some('"'))];
        if takes_alias && parser.maybe_parse_table_alias()?.is_none() {
            folded.extend([Token::make_keyword("AS"), Token::make_word(&name, Some('"'))]);
        }
        done.extend(folded.into_iter().map(|token| TokenWithSpan { token, span }));
        Ok(taken)
    }

    fn version(&self, kind: Keyword, value: ScalarValue) -> Result<Version> {
        let version = version_of(&value, kind == TIMESTAMP, self.time_zone)?;
        version.ok_or_else(|| {
            let expected = match kind {
                VERSION => "a snapshot's id, or a tag's name in quotes",
                _ => "a time such as '2031-05-06 07:08:09'",
            };
            Error::invalid(format!("{kind:?} AS OF cannot be {value}: use {expected}"))
        })
    }
}

pub(super) fn keyword(token: &TokenWithSpan) -> Keyword {
    match &token.token {
        Token::Word(word) => word.keyword,
        _ => NoKeyword,
    }
}

/// After anything else, `version AS of` is a column and its alias.
fn can_end_relation(token: &TokenWithSpan) -> bool {
    match token.token {
        Token::Word(_) => !matches!(keyword(token), SELECT | DISTINCT),
        Token::SingleQuotedString(_) | Token::RParen => true,
        _ => false,
    }
}
