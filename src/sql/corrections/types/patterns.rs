//! `SIMILAR TO`, whose pattern DataFusion takes for a regular expression as it stands, and the
//! `ESCAPE` of `LIKE`, for which it takes only a backslash.

use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr, lit};

use super::casts::text_of;
use crate::sql::corrections::functions::WITH_BACKSLASHES;

pub fn with_backslash(like: Like) -> Expr {
    let Some(escape) = like.escape_char.filter(|own| *own != '\\') else { return Expr::Like(like) };
    let pattern = WITH_BACKSLASHES.call([*like.pattern, lit(escape.to_string())]).into();
    Expr::Like(Like { pattern, escape_char: None, ..like })
}

pub fn similar_to(Like { negated, expr, pattern, escape_char, .. }: Like) -> Result<Expr> {
    let Some(pattern) = text_of(&pattern) else {
        return not_impl_err!(
            "the pattern of SIMILAR TO must be a literal: use ~ with a regular expression"
        );
    };
    let (mut regex, mut is_in_class, mut characters) = (String::new(), false, pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape_char.unwrap_or('\\') => {
                regex.extend(characters.next().into_iter().flat_map(|next| ['\\', next]))
            }
            '%' if !is_in_class => regex.push_str(".*"),
            '_' if !is_in_class => regex.push('.'),
            '.' | '^' | '$' | '\\' if !is_in_class => regex.extend(['\\', character]),
            _ => {
                is_in_class = character == '[' || is_in_class && character != ']';
                regex.push(character);
            }
        }
    }
    let operator = if negated { Operator::RegexNotMatch } else { Operator::RegexMatch };
    Ok(binary_expr(*expr, operator, lit(format!("(?s)^(?:{regex})$"))))
}
