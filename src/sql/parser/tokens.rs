//! Changes to a statement's tokens, where DataFusion would otherwise misread them.

use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;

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
    respell_constructors(&mut prepared);
    prepared
}

/// Spark's `array(1, 2)`, Flink's `MAP['k', 1]`, and `ROW<…>` in a cast. The parser takes the first
/// for a subquery and the second for a subscript, and knows the third as `STRUCT<…>`.
fn respell_constructors(tokens: &mut [TokenWithSpan]) {
    let has_word = |token: &TokenWithSpan| matches!(keyword(&token.token), ARRAY | MAP | ROW);
    if !tokens.iter().any(has_word) {
        return;
    }
    let all = tokens.iter_mut().map(|token| &mut token.token);
    let mut code = all.filter(|token| !matches!(token, Token::Whitespace(_))).collect_vec();
    let (mut rest, mut previous) = (&mut code[..], Token::EOF);
    // How many of a cast's `<` are open.
    let mut angles = 0_usize;
    while let [token, after @ ..] = rest {
        let is_type = angles > 0 || previous == Token::DoubleColon || keyword(&previous) == AS;
        match (keyword(token), after.first().map(|next| &**next)) {
            (word @ (ARRAY | ROW | STRUCT), Some(Token::Lt)) if is_type => {
                angles += 1;
                if word == ROW {
                    **token = Token::make_keyword("STRUCT");
                }
            }
            (ARRAY, Some(Token::LParen)) if !begins_query(after) => {
                if let Token::Word(word) = &mut **token {
                    word.keyword = NoKeyword;
                }
            }
            (MAP, Some(Token::LBracket)) if let Some(end) = end_of_pairs(after) => {
                **token = Token::make_word("make_map", None);
                (*after[0], *after[end]) = (Token::LParen, Token::RParen);
            }
            _ if **token == Token::Gt => angles = angles.saturating_sub(1),
            _ if **token == Token::ShiftRight => angles = angles.saturating_sub(2),
            _ => {}
        }
        (previous, rest) = (token.clone(), after);
    }
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { NoKeyword }
}

/// Whether the bracket that the tokens begin with holds a query.
fn begins_query(tokens: &[&mut Token]) -> bool {
    tokens.get(1).is_some_and(|first| matches!(keyword(first), SELECT | WITH | VALUES))
}

/// Where the bracket that the tokens begin with ends, unless it holds one value, as a subscript does.
fn end_of_pairs(tokens: &[&mut Token]) -> Option<usize> {
    let (mut depth, mut has_comma) = (0_usize, false);
    for (position, token) in tokens.iter().enumerate() {
        match **token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RBracket if depth == 1 => return has_comma.then_some(position),
            Token::RParen | Token::RBracket | Token::RBrace => depth = depth.checked_sub(1)?,
            Token::Comma if depth == 1 => has_comma = true,
            _ => {}
        }
    }
    None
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
    /// Whether the tokens have values where the text has their markers.
    pub has_parameters: bool,
    pub names: Names,
    /// Half of a `>>` has closed a type, and the other half is still to be taken.
    pub pending_close: bool,
}
