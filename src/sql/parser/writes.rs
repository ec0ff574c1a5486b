//! The parts of `INSERT` and `MERGE` that DataFusion's parser lacks, respelled among their tokens.
//!
//! `BY NAME`, `UPDATE SET *` and `INSERT *` become a column that nobody can type: see [`is_by_name`].

use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::time_travel::keyword;

const BY_NAME: &str = "*";

/// Whether this stands for all columns, each from the source's column of its name.
pub fn is_by_name(column: &ObjectName) -> bool {
    let name = column.0.first().and_then(|part| part.as_ident());
    name.is_some_and(|name| name.value == BY_NAME && name.quote_style.is_none())
}

/// Returns the alias of `INSERT INTO t AS alias`, which it takes out.
pub fn rewrite(tokens: &mut Vec<TokenWithSpan>) -> Option<Ident> {
    let is_write = |token: &TokenWithSpan| matches!(keyword(token), INSERT | MERGE);
    if !tokens.iter().any(is_write) {
        return None;
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let (mut alias, mut cursor) = (None, Cursor { tokens, at: 0 });
    while cursor.at < cursor.tokens.len() {
        let (marker, null) = (|| Token::make_word(BY_NAME, None), || Token::make_keyword("NULL"));
        if cursor.take(&[THEN, UPDATE, SET]) {
            if cursor.is_at(&Token::Mul) {
                cursor.replace(1, vec![marker(), Token::Eq, null()]);
            }
        } else if cursor.take(&[THEN, INSERT]) {
            if cursor.is_at(&Token::Mul) {
                let values = vec![Token::make_keyword("VALUES")];
                cursor.replace(1, [bracketed(marker()), values, bracketed(null())].concat());
            }
        } else if cursor.take(&[INSERT]) {
            alias = cursor.insert_head().or(alias);
        } else {
            cursor.at += 1;
        }
    }
    alias
}

fn bracketed(token: Token) -> Vec<Token> {
    vec![Token::LParen, token, Token::RParen]
}

struct Cursor<'a> {
    tokens: &'a mut Vec<TokenWithSpan>,
    at: usize,
}

impl Cursor<'_> {
    /// Leaves the columns before `PARTITION (…)`, where Spark and Flink have them after it.
    fn insert_head(&mut self) -> Option<Ident> {
        let _ = self.take(&[OR, REPLACE]) || self.take(&[OR, IGNORE]) || self.take(&[IGNORE]);
        if !(self.take(&[OVERWRITE]) | self.take(&[INTO])) {
            return None;
        }
        self.take(&[TABLE]);
        self.at += 1;
        while self.is_at(&Token::Period) {
            self.at += 2;
        }
        let alias = match self.tokens.get(self.at + 1) {
            Some(TokenWithSpan { token: Token::Word(name), span }) if self.sees(&[AS]) => {
                let name = name.to_ident(*span);
                self.replace(2, Vec::new());
                Some(name)
            }
            _ => None,
        };
        let start = self.at;
        if self.take(&[PARTITION]) {
            self.skip_list();
        }
        let columns = self.at;
        if self.sees(&[BY, NAME]) {
            self.replace(2, bracketed(Token::make_word(BY_NAME, None)));
        } else if self.sees(&[BY, POSITION]) {
            self.replace(2, Vec::new());
        } else if self.tokens.get(self.at + 1).is_some_and(|first| !starts_query(first)) {
            self.skip_list();
        }
        self.tokens.get_mut(start..self.at)?.rotate_left(columns - start);
        alias
    }

    fn sees(&self, words: &[Keyword]) -> bool {
        let next = self.tokens.get(self.at..self.at + words.len());
        next.is_some_and(|next| next.iter().map(keyword).eq(words.iter().copied()))
    }

    fn take(&mut self, words: &[Keyword]) -> bool {
        let is_there = self.sees(words);
        self.at += if is_there { words.len() } else { 0 };
        is_there
    }

    fn is_at(&self, token: &Token) -> bool {
        self.tokens.get(self.at).is_some_and(|next| next.token == *token)
    }

    /// Moves past brackets and what is in them, if they come next.
    fn skip_list(&mut self) {
        let mut depth = 0;
        while self.at < self.tokens.len() && (depth > 0 || self.is_at(&Token::LParen)) {
            depth += i32::from(self.is_at(&Token::LParen)) - i32::from(self.is_at(&Token::RParen));
            self.at += 1;
            if depth == 0 {
                return;
            }
        }
    }

    /// Puts others in the place of the next `count` tokens, and moves past them.
    fn replace(&mut self, count: usize, new: Vec<Token>) {
        let (span, old) = (self.tokens[self.at].span, self.at..self.at + count);
        self.at += new.len();
        self.tokens.splice(old, new.into_iter().map(|token| TokenWithSpan { token, span }));
    }
}

fn starts_query(token: &TokenWithSpan) -> bool {
    token.token == Token::LParen || matches!(keyword(token), SELECT | VALUES | WITH)
}
