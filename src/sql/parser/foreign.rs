//! Refuses what only Flink, Spark or PostgreSQL would run, and says what to write instead.

use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};
use headwater_base::{Error, Result};
use itertools::Itertools;

const ONE_CATALOG: &str = "the warehouse is the catalog, and USE chooses one of its databases";

/// Statements, by their first words.
const STATEMENTS: &[(&[Keyword], &str)] = &[
    (&[CREATE, CATALOG], ONE_CATALOG),
    (&[USE, CATALOG, NoKeyword], ONE_CATALOG),
    (&[CREATE, UNIQUE, INDEX], "only the PRIMARY KEY is unique, so use CREATE INDEX"),
    (&[ANALYZE], "every write keeps the statistics of its files"),
    (&[CREATE, MATERIALIZED, VIEW], "use CREATE OR REPLACE TABLE … AS"),
    (&[SHOW, TABLES, IN], "SHOW TABLES lists those of every database"),
    (&[SHOW, TABLES, FROM], "SHOW TABLES lists those of every database"),
    (&[SHOW, TBLPROPERTIES], "use SELECT * FROM t$options"),
];

pub fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let all = || tokens.iter().map(|token| &token.token);
    if all().any(is_options_hint) {
        return Err(Error::unsupported(
            "the OPTIONS hint is not supported: use VERSION AS OF, changes_between(…) or \
             ALTER TABLE … SET",
        ));
    }
    let code = all().filter(|token| !matches!(token, Token::Whitespace(_)));
    let first = code.take(3).map_while(keyword).collect_vec();
    if let Some((words, advice)) = STATEMENTS.iter().find(|(words, _)| first.starts_with(words)) {
        let words = words.iter().filter(|word| **word != NoKeyword);
        let statement = words.map(|word| format!("{word:?}")).join(" ");
        return Err(Error::unsupported(format!("{statement} is not supported: {advice}")));
    }
    Ok(())
}

/// `None` unless the token is a word.
fn keyword(token: &Token) -> Option<Keyword> {
    match token {
        Token::Word(word) => Some(word.keyword),
        _ => None,
    }
}

/// Flink's `/*+ OPTIONS(…) */` can choose a snapshot or a branch, so it must not pass as a comment.
fn is_options_hint(token: &Token) -> bool {
    let Token::Whitespace(Whitespace::MultiLineComment(text)) = token else { return false };
    text.trim_start().starts_with('+')
        && text.split_whitespace().join("").to_ascii_uppercase().contains("OPTIONS(")
}
