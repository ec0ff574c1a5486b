//! Refuses what only Flink, Spark or PostgreSQL would run, and says what to write instead.

use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};
use headwater_base::{Error, Result};
use itertools::Itertools;

const NO_TRANSACTIONS: &str = "each statement commits by itself, and CALL rollback undoes commits";
const ONE_CATALOG: &str = "the warehouse is the catalog, and USE chooses one of its databases";
const NO_TEMPORARY_TABLES: &str = "use CREATE VIEW, which lasts for the session";

/// Statements, by their first words.
const STATEMENTS: &[(&[Keyword], &str)] = &[
    (&[BEGIN], NO_TRANSACTIONS),
    (&[START, TRANSACTION], NO_TRANSACTIONS),
    (&[COMMIT], NO_TRANSACTIONS),
    (&[ROLLBACK], NO_TRANSACTIONS),
    (&[CREATE, CATALOG], ONE_CATALOG),
    (&[USE, CATALOG, NoKeyword], ONE_CATALOG),
    (&[CREATE, TEMP, TABLE], NO_TEMPORARY_TABLES),
    (&[CREATE, TEMPORARY, TABLE], NO_TEMPORARY_TABLES),
    (&[CREATE, UNIQUE, INDEX], "only the PRIMARY KEY is unique, so use CREATE INDEX"),
    (&[OPTIMIZE], "use CALL compact('t')"),
    (&[VACUUM], "use CALL expire_snapshots('t') and CALL remove_orphan_files('t')"),
    (&[ANALYZE], "every write keeps the statistics of its files"),
    (&[DESCRIBE, TABLE], "use DESCRIBE t"),
    (&[SHOW, TABLES, IN], "SHOW TABLES lists those of every database"),
    (&[SHOW, TABLES, FROM], "SHOW TABLES lists those of every database"),
    (&[SHOW, PARTITIONS], "use SELECT * FROM t$partitions"),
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
    let code = || all().filter(|token| !matches!(token, Token::Whitespace(_)));
    let first = code().take(3).map_while(keyword).collect_vec();
    if let Some((words, advice)) = STATEMENTS.iter().find(|(words, _)| first.starts_with(words)) {
        let words = words.iter().filter(|word| **word != NoKeyword);
        let statement = words.map(|word| format!("{word:?}")).join(" ");
        return Err(Error::unsupported(format!("{statement} is not supported: {advice}")));
    }
    if matches!(first[..], [COPY, _, FROM]) {
        return Err(Error::unsupported(
            "COPY … FROM is not supported: use INSERT INTO t SELECT * FROM 'file', or headwater ingest",
        ));
    }
    let is_star = |(a, b, c): (&Token, &Token, &Token)| {
        matches!(keyword(a).zip(keyword(b)), Some((UPDATE, SET) | (THEN, INSERT)))
            && *c == Token::Mul
    };
    if first.starts_with(&[MERGE]) && code().tuple_windows().any(is_star) {
        return Err(Error::unsupported(
            "UPDATE SET * and INSERT * are not supported: list the columns or, to upsert by \
             primary key, use a plain INSERT",
        ));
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
