//! Changes to a statement's tokens, where DataFusion would otherwise misread them.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::Result;

/// The most digits that a decimal holds.
const MAX_PRECISION: usize = 38;

pub fn prepare(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut prepared = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        match exact_number(&token) {
            Some(cast) => {
                prepared.extend(cast.into_iter().map(|token| TokenWithSpan { token, span }))
            }
            None => prepared.push(TokenWithSpan { token, span }),
        }
    }
    Ok(prepared)
}

/// DataFusion reads a number that is no 64-bit integer as a double. One with more digits than a
/// double keeps becomes `CAST('…' AS DECIMAL(p, s))` instead.
fn exact_number(token: &Token) -> Option<Vec<Token>> {
    let Token::Number(text, _) = token else { return None };
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let precision = whole.len() + fraction.len();
    if !(f64::DIGITS as usize + 1..=MAX_PRECISION).contains(&precision)
        || text.parse::<u64>().is_ok()
        || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let shortest = text.parse::<f64>().ok()?.to_string();
    if shortest.trim_start_matches('0') == format!("{whole}.{fraction}").trim_end_matches('.') {
        return None;
    }
    let number = |n: usize| Token::Number(n.to_string(), false);
    Some(vec![
        Token::make_keyword("CAST"),
        Token::LParen,
        Token::SingleQuotedString(text.clone()),
        Token::make_keyword("AS"),
        Token::make_keyword("DECIMAL"),
        Token::LParen,
        number(precision),
        Token::Comma,
        number(fraction.len()),
        Token::RParen,
        Token::RParen,
    ])
}
