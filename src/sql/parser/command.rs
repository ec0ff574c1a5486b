//! What a statement's words say of it, before it is parsed.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use headwater_base::{Error, Result};

/// As many as PostgreSQL's protocol can count.
const MAX_PARAMETERS: usize = u16::MAX as usize;

#[derive(Debug, Clone)]
pub struct Command {
    /// What PostgreSQL calls it, as `CREATE TABLE`.
    pub tag: String,
    /// Whether it has `$1`, `$2` and so on, up to the highest.
    pub has_parameter: Vec<bool>,
}

impl Command {
    pub fn of(sql: &str) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(ParserError::from)?;
        let (mut depth, mut words, mut has_parameter) = (0_usize, Vec::new(), Vec::new());
        for token in &tokens {
            match token {
                Token::LParen if !words.is_empty() => depth += 1,
                Token::RParen => depth = depth.saturating_sub(1),
                Token::Word(word) if depth == 0 => words.push(word.keyword),
                Token::Placeholder(marker) if let Some(at) = position_of(marker)? => {
                    has_parameter.resize(has_parameter.len().max(at + 1), false);
                    has_parameter[at] = true;
                }
                _ => {}
            }
        }
        // Those are the parameters of another statement.
        if words.first() == Some(&PREPARE) {
            has_parameter.clear();
        }
        Ok(Self { tag: tag_of(&words), has_parameter })
    }
}

/// Where the value of `$n` is, counted from 0.
pub fn position_of(marker: &str) -> Result<Option<usize>> {
    match marker.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()) {
        Some(number @ 1..=MAX_PARAMETERS) => Ok(Some(number - 1)),
        Some(_) => Err(Error::invalid(format!("parameters go from $1 to ${MAX_PARAMETERS}"))),
        None => Ok(None),
    }
}

fn tag_of(words: &[Keyword]) -> String {
    let is_verb = |word: &&Keyword| matches!(word, SELECT | INSERT | UPDATE | DELETE | MERGE);
    let is_noun = |word: &&Keyword| matches!(word, TABLE | VIEW | INDEX | DATABASE | SCHEMA);
    match words {
        [WITH, rest @ ..] => format!("{:?}", rest.iter().find(is_verb).unwrap_or(&SELECT)),
        [] | [VALUES | TABLE | FROM | DESC | DESCRIBE | NoKeyword, ..] => "SELECT".into(),
        [verb @ (CREATE | ALTER | DROP), rest @ ..]
            if let Some(noun) = rest.iter().find(is_noun) =>
        {
            format!("{verb:?} {noun:?}")
        }
        [TRUNCATE, ..] => "TRUNCATE TABLE".into(),
        [START, ..] => "START TRANSACTION".into(),
        [END, ..] => "COMMIT".into(),
        [ABORT, ..] => "ROLLBACK".into(),
        [REPLACE, ..] => "INSERT".into(),
        [verb, ..] => format!("{verb:?}"),
    }
}
