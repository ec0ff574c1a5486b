//! The values of `?`, `$1`, `$name` and `:name`.
//!
//! Each takes its marker's place as the tokens of a literal. It thus works wherever a literal does,
//! in a table function, a procedure or `VERSION AS OF` too, and no text of it is ever parsed.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::time_travel::keyword;

/// The values for the parameters of a statement.
#[derive(Debug, Clone)]
pub enum Parameters {
    /// For `?` in their order, or for `$1`, `$2` and so on. The statement must use the last.
    Positional(Vec<Parameter>),
    /// For `$name` or `:name`.
    Named(BTreeMap<String, Parameter>),
}

/// The value of one parameter. The parts of a nested one get a common type, as literals do.
#[derive(Debug, Clone)]
pub enum Parameter {
    /// One that is not nested.
    Value(ScalarValue),
    /// An `ARRAY` of these or, after `IN`, their list.
    Array(Vec<Parameter>),
    /// A `ROW` with these fields.
    Row(Vec<(String, Parameter)>),
    /// A `MAP` of these keys and values.
    Map(Vec<(Parameter, Parameter)>),
    /// Text or NULL, as a `CAST` makes it one of this type.
    Cast(Option<String>, DataType),
}

impl<T: Into<ScalarValue>> From<T> for Parameter {
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}

pub fn has_parameter(tokens: &[TokenWithSpan]) -> bool {
    (0..tokens.len()).any(|at| marker_at(tokens, at).is_some())
}

/// The name or number of the parameter that starts here, which is empty for `?`, and its tokens.
fn marker_at(tokens: &[TokenWithSpan], at: usize) -> Option<(&str, usize)> {
    let token = |at: usize| tokens.get(at).map(|token| &token.token);
    match (token(at)?, token(at + 1)) {
        (Token::Placeholder(marker), _) => Some((marker.get(1..)?, 1)),
        (Token::Colon, Some(Token::Word(name))) if name.quote_style.is_none() => {
            // After a value or a bracket it is a slice, as in `a[1:n]`, or a field, as in `{a:b}`.
            let mut before = (0..at).rev().filter_map(token);
            let is_parameter = match before.find(|token| !matches!(token, Token::Whitespace(_)))? {
                Token::Word(_) => matches!(token(at - 1)?, Token::Whitespace(_)),
                Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => false,
                other => !matches!(other, Token::RParen | Token::RBracket | Token::LBracket),
            };
            is_parameter.then_some((&name.value, 2))
        }
        _ => None,
    }
}

impl Parameters {
    pub(super) fn fill_in(&self, tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
        let (mut filled, mut at, mut names) = (Vec::with_capacity(tokens.len()), 0, Vec::new());
        while let Some(next) = tokens.get(at) {
            let Some((name, length)) = marker_at(&tokens, at) else {
                filled.push(next.clone());
                at += 1;
                continue;
            };
            names.push(name);
            let mut literal = Literal(Vec::new());
            match self.value(name, names.len())? {
                Parameter::Array(items) if follows_in(&filled) => literal.in_list(items)?,
                value => literal.add(value)?,
            }
            let span = next.span;
            filled.extend(literal.0.into_iter().map(|token| TokenWithSpan { token, span }));
            at += length;
        }
        self.check_all_are_used(&names).map(|()| filled)
    }

    /// For the `count`th marker of the statement.
    fn value(&self, name: &str, count: usize) -> Result<&Parameter> {
        let number = if name.is_empty() { Some(count) } else { name.parse().ok() };
        match (self, number) {
            (Self::Positional(values), Some(number)) => {
                number.checked_sub(1).and_then(|at| values.get(at)).ok_or_else(|| {
                    format!("parameter {number} has no value, since {} were given", values.len())
                })
            }
            (Self::Positional(_), None) => Err(format!("parameter '{name}' needs a value by name")),
            (Self::Named(_), _) if name.is_empty() => Err("? needs a value by position".into()),
            (Self::Named(values), _) => {
                values.get(name).ok_or_else(|| format!("parameter '{name}' has no value"))
            }
        }
        .map_err(Error::invalid)
    }

    fn check_all_are_used(&self, names: &[&str]) -> Result<()> {
        let Self::Positional(values) = self else { return Ok(()) };
        let used = match names.iter().map(|name| name.is_empty()).dedup().at_most_one() {
            Ok(Some(true)) => names.len(),
            Ok(_) => names.iter().filter_map(|name| name.parse().ok()).max().unwrap_or(0),
            Err(_) => return Err(Error::invalid("the statement has both ? and $1: use one kind")),
        };
        if used >= values.len() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the statement has {used} parameter(s), but got {} value(s): mark each as ? or as $1",
            values.len()
        )))
    }
}

fn follows_in(before: &[TokenWithSpan]) -> bool {
    let last = before.iter().rfind(|token| !matches!(token.token, Token::Whitespace(_)));
    last.is_some_and(|last| keyword(last) == Keyword::IN)
}

struct Literal(Vec<Token>);

impl Literal {
    fn add(&mut self, parameter: &Parameter) -> Result<()> {
        let parentheses = [Token::LParen, Token::RParen];
        match parameter {
            Parameter::Value(value) => self.scalar(value),
            Parameter::Cast(text, to) => self.cast(text.clone(), to),
            Parameter::Array(items) => self.array(items),
            Parameter::Row(fields) => {
                self.word("named_struct");
                self.list(parentheses, fields, |literal, (name, value)| {
                    literal.0.extend([Token::SingleQuotedString(name.clone()), Token::Comma]);
                    literal.add(value)
                })
            }
            Parameter::Map(entries) => {
                self.word("map");
                self.list(parentheses, [true, false], |literal, is_key| {
                    literal.array(entries.iter().map(|(k, v)| if is_key { k } else { v }))
                })
            }
        }
    }

    fn in_list(&mut self, items: &[Parameter]) -> Result<()> {
        let parentheses = [Token::LParen, Token::RParen];
        if !items.is_empty() {
            return self.list(parentheses, items, Self::add);
        }
        // SQL has no empty list.
        self.list(parentheses, [["SELECT", "NULL", "WHERE", "FALSE"]], |literal, words| {
            words.into_iter().for_each(|word| literal.word(word));
            Ok(())
        })
    }

    /// A bare `[` after another token could be a subscript.
    fn array<'a>(&mut self, items: impl IntoIterator<Item = &'a Parameter>) -> Result<()> {
        self.word("ARRAY");
        self.list([Token::LBracket, Token::RBracket], items, Self::add)
    }

    fn list<T>(
        &mut self,
        [open, close]: [Token; 2],
        items: impl IntoIterator<Item = T>,
        add: impl Fn(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.0.push(open);
        for (position, item) in items.into_iter().enumerate() {
            self.0.extend((position > 0).then_some(Token::Comma));
            add(self, item)?;
        }
        self.0.push(close);
        Ok(())
    }

    fn word(&mut self, word: &str) {
        self.0.push(Token::make_keyword(word));
    }

    fn scalar(&mut self, value: &ScalarValue) -> Result<()> {
        use DataType::*;
        let text = || Result::<_>::Ok(array_value_to_string(&value.to_array()?, 0)?);
        match value.data_type() {
            _ if value.is_null() => self.word("NULL"),
            Boolean => self.word(&value.to_string()),
            _ if let Some(Some(text)) = value.try_as_str() => {
                self.0.push(Token::SingleQuotedString(text.to_owned()));
            }
            whole if whole.is_integer() => match value.to_string().strip_prefix('-') {
                Some(digits) => {
                    self.0.extend([Token::LParen, Token::Minus, number(digits), Token::RParen]);
                }
                None => self.0.push(number(value)),
            },
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
                self.0.push(Token::HexStringLiteral(text()?));
            }
            own @ (Float32 | Float64 | Decimal128(_, 0..) | Date32 | Time32(_) | Time64(_))
            | own @ Timestamp(..) => self.cast(Some(text()?), &own)?,
            own if let ScalarValue::IntervalMonthDayNano(Some(span)) = value => {
                let (months, days, nanos) = (span.months, span.days, span.nanoseconds);
                self.cast(Some(format!("{months} months {days} days {nanos} nanoseconds")), &own)?;
            }
            other => return Err(Error::invalid(format!("a parameter cannot be a {other}"))),
        }
        Ok(())
    }

    fn cast(&mut self, text: Option<String>, to: &DataType) -> Result<()> {
        let value = text.map_or_else(|| Token::make_keyword("NULL"), Token::SingleQuotedString);
        let (name, digits) = match *to {
            DataType::Float32 => ("REAL", Vec::new()),
            DataType::Float64 => ("DOUBLE", Vec::new()),
            DataType::Decimal128(precision, scale @ 0..) => {
                ("DECIMAL", vec![precision, scale.unsigned_abs()])
            }
            DataType::Date32 => ("DATE", Vec::new()),
            DataType::Time32(_) | DataType::Time64(_) => ("TIME", Vec::new()),
            DataType::Timestamp(unit, ref zone) => (
                if zone.is_some() { "TIMESTAMPTZ" } else { "TIMESTAMP" },
                vec![if unit == TimeUnit::Nanosecond { 9 } else { 6 }],
            ),
            DataType::Interval(_) => ("INTERVAL", Vec::new()),
            _ => {
                self.word("arrow_cast");
                let name = Token::SingleQuotedString(to.to_string());
                self.0.extend([Token::LParen, value, Token::Comma, name, Token::RParen]);
                return Ok(());
            }
        };
        self.word("CAST");
        self.0.extend([Token::LParen, value]);
        self.word("AS");
        self.word(name);
        if !digits.is_empty() {
            self.list([Token::LParen, Token::RParen], digits, |literal, count| {
                literal.0.push(number(count));
                Ok(())
            })?;
        }
        self.0.push(Token::RParen);
        Ok(())
    }
}

fn number(digits: impl ToString) -> Token {
    Token::Number(digits.to_string(), false)
}
