//! Changes to a statement's tokens, where DataFusion would otherwise misread them.

use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::sql::corrections::{Names, number_of};

/// A number up to this long, without an exponent, is a decimal for certain.
const MAX_PRECISION: usize = 38;
/// Beyond this, a product or quotient of decimals would soon overflow or vanish.
const MAX_EXPONENT: u32 = 9;

pub fn prepare(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut prepared = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        match long_number(&token) {
            Some(cast) => prepared.extend(cast.map(|token| TokenWithSpan { token, span })),
            None => prepared.push(TokenWithSpan { token, span }),
        }
    }
    prepared
}

/// A number that no decimal of 38 digits holds is a double, and so is one such as 6.022e23.
fn long_number(token: &Token) -> Option<[Token; 6]> {
    let Token::Number(text, _) = token else { return None };
    let is_exact = match text.split_once(['e', 'E']) {
        Some((_, exponent)) if exponent.parse::<i32>().ok()?.unsigned_abs() > MAX_EXPONENT => false,
        None if text.len() <= MAX_PRECISION => true,
        _ => number_of(text)?.data_type().is_decimal(),
    };
    // DataFusion refuses one that no double holds.
    if is_exact || !text.parse::<f64>().ok()?.is_finite() {
        return None;
    }
    Some([
        Token::make_keyword("CAST"),
        Token::LParen,
        Token::SingleQuotedString(text.clone()),
        Token::make_keyword("AS"),
        Token::make_keyword("DOUBLE"),
        Token::RParen,
    ])
}

pub struct Parser<'a> {
    pub inner: DFParser<'a>,
    pub sql: &'a str,
    pub names: Names,
    /// Half of a `>>` has closed a type, and the other half is still to be taken.
    pub pending_close: bool,
}
