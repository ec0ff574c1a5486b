//! Changes to a statement's tokens, where DataFusion would otherwise misread them.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::sql::corrections::number_of;

/// A number up to this long, without an exponent, is a decimal for certain.
const MAX_PRECISION: usize = 38;

pub fn prepare(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut prepared = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        match long_number(&token) {
            Some(other) => {
                prepared.extend(other.into_iter().map(|token| TokenWithSpan { token, span }))
            }
            None => prepared.push(TokenWithSpan { token, span }),
        }
    }
    prepared
}

/// A number that no decimal of 38 digits holds, such as 1e300, is a double.
fn long_number(token: &Token) -> Option<Vec<Token>> {
    let Token::Number(text, _) = token else { return None };
    if text.len() <= MAX_PRECISION && !text.contains(['e', 'E'])
        || number_of(text)?.data_type().is_decimal()
    {
        return None;
    }
    Some(vec![
        Token::make_keyword("CAST"),
        Token::LParen,
        Token::SingleQuotedString(text.clone()),
        Token::make_keyword("AS"),
        Token::make_keyword("DOUBLE"),
        Token::RParen,
    ])
}
