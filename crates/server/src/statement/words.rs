//! The tokens of a statement, taken one by one.

use std::iter::Peekable;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use headwater::{Error, Result};
use headwater_base::sqlstate;

use crate::errors::error;

pub struct Words<'a> {
    pub text: &'a str,
    tokens: Peekable<std::vec::IntoIter<TokenWithSpan>>,
}

impl<'a> Words<'a> {
    pub fn of(text: &'a str) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
        let mut tokens = tokens.map_err(ParserError::from)?;
        tokens.retain(|next| !matches!(next.token, Token::Whitespace(_) | Token::SemiColon));
        Ok(Self { text, tokens: tokens.into_iter().peekable() })
    }

    pub fn peek(&mut self) -> &Token {
        self.tokens.peek().map_or(&Token::EOF, |next| &next.token)
    }

    pub fn has_ended(&mut self) -> bool {
        self.tokens.peek().is_none()
    }

    pub fn eat(&mut self, token: &Token) -> bool {
        self.tokens.next_if(|next| next.token == *token).is_some()
    }

    /// Takes this word, in any case but not in quotes, if it comes next.
    pub fn word(&mut self, wanted: &str) -> bool {
        let is_it = |next: &TokenWithSpan| matches!(&next.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted));
        self.tokens.next_if(is_it).is_some()
    }

    pub fn one_of(&mut self, words: &[&'static str]) -> Option<&'static str> {
        words.iter().copied().find(|word| self.word(word))
    }

    pub fn expect(&mut self, words: &[&str]) -> Result<()> {
        words
            .iter()
            .try_for_each(|word| self.word(word).then_some(()).ok_or_else(|| self.expected(word)))
    }

    pub fn expected(&mut self, what: &str) -> Error {
        error(sqlstate::SYNTAX_ERROR, format!("Expected: {what}, found: {}", self.peek()))
    }

    /// A name, in lower case unless it is in quotes.
    pub fn name(&mut self) -> Result<String> {
        let Token::Word(word) = self.peek() else { return Err(self.expected("a name")) };
        let name =
            if word.quote_style.is_some() { word.value.clone() } else { word.value.to_lowercase() };
        self.tokens.next();
        Ok(name)
    }

    /// Names with dots between them.
    pub fn path(&mut self) -> Result<Vec<String>> {
        self.separated(&Token::Period, Self::name)
    }

    /// A name, a string or a number.
    pub fn value(&mut self) -> Result<String> {
        let sign = if self.eat(&Token::Minus) { "-" } else { "" };
        let value = match self.peek() {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
            Token::Number(digits, _) => format!("{sign}{digits}"),
            Token::Word(word) if word.value.eq_ignore_ascii_case("utc") => "UTC".to_owned(),
            _ => return self.name(),
        };
        self.tokens.next();
        Ok(value)
    }

    pub fn separated<T>(
        &mut self,
        by: &Token,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(by) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in brackets, if one comes next.
    pub fn bracketed<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Option<Vec<T>>> {
        if !self.eat(&Token::LParen) {
            return Ok(None);
        }
        let items = self.separated(&Token::Comma, item)?;
        if self.eat(&Token::RParen) { Ok(Some(items)) } else { Err(self.expected(")")) }
    }

    /// Takes the text from here to the end, or to a bracket that it has not opened.
    pub fn rest(&mut self) -> &'a str {
        let (start, mut depth) = (self.position(), 0_usize);
        while let Some(next) = self.tokens.next_if(|next| depth > 0 || next.token != Token::RParen)
        {
            match next.token {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
        }
        self.text.get(start..self.position()).unwrap_or_default()
    }

    /// Of the next token in the text. Tokens know only their line and their character.
    fn position(&mut self) -> usize {
        let Some(Location { line, column }) = self.tokens.peek().map(|next| next.span.start) else {
            return self.text.len();
        };
        let lines = self.text.split_inclusive('\n').take(line.saturating_sub(1) as usize);
        let start = lines.map(str::len).sum();
        let characters = self.text[start..].chars().take(column.saturating_sub(1) as usize);
        start + characters.map(char::len_utf8).sum::<usize>()
    }
}
