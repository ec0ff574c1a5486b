//! Reads numbers as people and programs write them, exactly.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::str::FromStr;

use arrow::datatypes::{Decimal128Type, DecimalType};

use super::mismatch::agreed;
use super::{Mismatch, Notation};
use crate::DecimalMark;

/// The most digits that any column keeps.
const MAX_DIGITS: i64 = 38;

/// The number `digits × 10^exponent`, where `digits` has no zeros at its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Numeral {
    negative: bool,
    digits: u128,
    /// The length of `digits`, which is 0 for zero.
    length: i64,
    exponent: i64,
    /// Whether it is written with a decimal mark or an exponent.
    pub fractional: bool,
    /// Whether it is surely meant as a number, unlike `007`, `+49` or `(030)`.
    pub plain: bool,
}

impl Numeral {
    pub fn read(text: &str, mark: Option<DecimalMark>) -> Result<Self, Mismatch> {
        if text.contains(|c| narrow(c) != c) {
            let narrowed: String = text.chars().map(narrow).collect();
            return Self::read(&narrowed, mark).map(|numeral| Self { plain: false, ..numeral });
        }
        match mark {
            Some(DecimalMark::Point) => Self::read_with(text, b'.'),
            Some(DecimalMark::Comma) => Self::read_with(text, b','),
            None => agreed([Self::read_with(text, b'.'), Self::read_with(text, b',')]),
        }
    }

    fn read_with(text: &str, mark: u8) -> Result<Self, Mismatch> {
        let (negative, plain_sign, text) = split_sign(text);
        let (mantissa, exponent) = split_at(text, |byte| matches!(byte, b'e' | b'E'));
        let (whole, fraction) = split_at(mantissa, |byte| byte == mark);
        let fractional = fraction.or(exponent).is_some();
        let exponent: i32 = exponent.map_or(Ok(0), str::parse).map_err(|_| Mismatch::Malformed)?;
        let whole = without_groups(whole).ok_or(Mismatch::Malformed)?;
        let fraction = fraction.unwrap_or_default();
        if whole.len() + fraction.len() == 0 || !is_digits(fraction) {
            return Err(Mismatch::Malformed);
        }

        let (mut digits, mut length, mut zeros) = (0_u128, 0, 0);
        for digit in whole.bytes().chain(fraction.bytes()).skip_while(|digit| *digit == b'0') {
            zeros += 1;
            if digit != b'0' {
                length += zeros;
                if length > MAX_DIGITS {
                    return Err(Mismatch::TooPrecise);
                }
                digits = digits * 10_u128.pow(zeros as u32) + u128::from(digit - b'0');
                zeros = 0;
            }
        }
        let exponent =
            if digits == 0 { 0 } else { i64::from(exponent) + zeros - fraction.len() as i64 };
        let plain =
            (plain_sign || negative && fractional) && !(whole.len() > 1 && whole.starts_with('0'));
        Ok(Self { negative, digits, length, exponent, fractional, plain })
    }

    pub fn whole_digits(&self) -> i64 {
        (self.length + self.exponent).max(0)
    }

    /// The digits that it needs after the decimal mark.
    pub fn scale(&self) -> i64 {
        (-self.exponent).max(0)
    }

    /// The number times `10^scale`, which must be whole.
    pub fn scaled(&self, scale: i8) -> Result<i128, Mismatch> {
        let shift = self.exponent + i64::from(scale);
        if shift < 0 {
            return Err(Mismatch::TooPrecise);
        }
        if self.length + shift > MAX_DIGITS {
            return Err(Mismatch::OutOfRange);
        }
        let magnitude = (self.digits * 10_u128.pow(shift as u32)) as i128;
        Ok(if self.negative { -magnitude } else { magnitude })
    }

    /// The nearest number with this many decimals. A half goes away from zero.
    fn rounded(self, scale: i8) -> Self {
        let Ok(excess @ 1..) = u32::try_from(-self.exponent - i64::from(scale)) else {
            return self;
        };
        let unit = 10_u128.checked_pow(excess);
        let digits = unit.map_or(0, |unit| (self.digits + unit / 2) / unit);
        let length = digits.checked_ilog10().map_or(0, |log| i64::from(log) + 1);
        Self { digits, length, exponent: -i64::from(scale), ..self }
    }

    pub fn is_held_by<F: Float>(&self) -> bool {
        self.is_surely_held_by::<F>() || self.float::<F>(false).is_ok()
    }

    fn is_surely_held_by<F: Float>(&self) -> bool {
        self.length <= F::SURE_DIGITS && (self.length + self.exponent).abs() < F::SURE_EXPONENT
    }

    /// The nearest float, provided that it `rounds` or printing gives the same digits back.
    fn float<F: Float>(&self, rounds: bool) -> Result<F, Mismatch> {
        let sign = if self.negative { "-" } else { "" };
        let text = format!("{sign}{}e{}", self.digits, self.exponent);
        let value: F = text.parse().map_err(|_| Mismatch::Malformed)?;
        let is_same = |printed: String| {
            Self::read_with(&printed, b'.')
                .is_ok_and(|back| (back.digits, back.exponent) == (self.digits, self.exponent))
        };
        let decimals = (self.length - 1).max(0) as usize;
        if self.is_surely_held_by::<F>()
            || rounds && value.into().is_finite() && value.into() != 0.0
            || is_same(format!("{value:e}"))
            || is_same(format!("{value:.decimals$e}"))
        {
            Ok(value)
        } else if value.into().is_finite() {
            Err(Mismatch::TooPrecise)
        } else {
            Err(Mismatch::OutOfRange)
        }
    }
}

pub trait Float: FromStr + LowerExp + Into<f64> + Copy {
    /// Every number with this many digits, within this power of ten, comes back the same.
    const SURE_DIGITS: i64;
    const SURE_EXPONENT: i64;
}

impl Float for f32 {
    const SURE_DIGITS: i64 = f32::DIGITS as i64;
    const SURE_EXPONENT: i64 = -f32::MIN_10_EXP as i64;
}

impl Float for f64 {
    const SURE_DIGITS: i64 = f64::DIGITS as i64;
    const SURE_EXPONENT: i64 = -f64::MIN_10_EXP as i64;
}

/// A number that is only up to 18 digits, a minus and its decimal mark, as most are: its digits as
/// a whole number, and how many of them follow the mark.
#[inline]
fn short_numeral(text: &str, mark: Option<DecimalMark>) -> Option<(i64, u32)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if !(1..=18).contains(&unsigned.len()) {
        return None;
    }
    let (mut digits, mut scale) = (0, None);
    for (at, byte) in unsigned.iter().enumerate() {
        match (byte, mark) {
            (b'0'..=b'9', _) => digits = digits * 10 + i64::from(byte - b'0'),
            (b'.', Some(DecimalMark::Point)) | (b',', Some(DecimalMark::Comma))
                if at > 0 && scale.is_none() =>
            {
                scale = Some(unsigned.len() - at - 1);
            }
            _ => return None,
        }
    }
    Some((if unsigned.len() < text.len() { -digits } else { digits }, scale.unwrap_or(0) as u32))
}

#[inline]
pub fn integer<I: FromStr + TryFrom<i128>>(text: &str, notation: Notation) -> Result<I, Mismatch> {
    text.parse().or_else(|_| {
        I::try_from(Numeral::read(text, notation.mark)?.scaled(0)?)
            .map_err(|_| Mismatch::OutOfRange)
    })
}

#[inline]
pub fn decimal(text: &str, notation: Notation, precision: u8, scale: i8) -> Result<i128, Mismatch> {
    let Notation { mark, rounds, .. } = notation;
    if let Some((digits, written)) = short_numeral(text, mark)
        && let Some(shift) = u32::try_from(scale).ok().and_then(|scale| scale.checked_sub(written))
        && let Some(value) = 10_i64.checked_pow(shift).and_then(|power| power.checked_mul(digits))
        && Decimal128Type::is_valid_decimal_precision(value.into(), precision)
    {
        return Ok(value.into());
    }
    let numeral = Numeral::read(text, mark)?;
    let numeral = if rounds { numeral.rounded(scale) } else { numeral };
    if numeral.whole_digits() > i64::from(precision) - i64::from(scale) {
        return Err(Mismatch::OutOfRange);
    }
    numeral.scaled(scale)
}

pub fn float<F: Float>(text: &str, Notation { mark, rounds, .. }: Notation) -> Result<F, Mismatch> {
    let direct = || text.parse::<F>().ok();
    let is_short = |(digits, _): (i64, u32)| digits.abs() < 10_i64.pow(F::SURE_DIGITS as u32);
    if short_numeral(text, mark).is_some_and(is_short)
        && let Some(value) = direct()
    {
        return Ok(value);
    }
    match Numeral::read(text, mark) {
        Ok(numeral) => numeral.float(rounds),
        // NaN and the infinities are words.
        Err(mismatch) if text.ends_with(char::is_alphabetic) => direct().ok_or(mismatch),
        Err(mismatch) => Err(mismatch),
    }
}

/// The ASCII character for a full-width one, as East Asian keyboards type it.
fn narrow(c: char) -> char {
    match c {
        '！'..='～' => char::from((u32::from(c) - 0xfee0) as u8),
        _ => c,
    }
}

/// Whether the number is negative, whether its sign is the usual one, and the rest of it.
fn split_sign(text: &str) -> (bool, bool, &str) {
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
    if let Some(rest) = text.strip_prefix(['-', '−']) {
        (true, true, rest)
    } else if let Some(rest) = text.strip_suffix('-').or_else(bracketed) {
        (true, false, rest)
    } else if let Some(rest) = text.strip_prefix('+') {
        (false, false, rest)
    } else {
        (false, true, text)
    }
}

/// What stands before and after the first ASCII character that `is_divider`.
fn split_at(text: &str, is_divider: impl Fn(u8) -> bool) -> (&str, Option<&str>) {
    match text.bytes().position(is_divider) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

/// The digits of a whole number, which may stand in threes: `1,234`, `1 234`, `1'234`.
fn without_groups(whole: &str) -> Option<Cow<'_, str>> {
    if is_digits(whole) {
        return Some(whole.into());
    }
    let separator = whole.chars().find(|c| ".,'’ \u{a0}\u{202f}".contains(*c))?;
    let (first, rest) = whole.split_once(separator)?;
    let starts_well = (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0');
    let in_threes = rest.split(separator).all(|group| group.len() == 3 && is_digits(group));
    (starts_well && in_threes).then(|| whole.replace(separator, "").into())
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(headwater_noise::seeded(2000))]

        #[test]
        fn short_numbers_are_read_as_any_other(
            text in "-?[019]{0,10}[.,]?[019]{0,10}",
            mark in prop::sample::select(&[None, Some(DecimalMark::Point), Some(DecimalMark::Comma)]),
            (whole, scale) in (1..20_u8, 0..19_i8),
        ) {
            let notation = Notation { mark, ..Notation::default() };
            let numeral = Numeral::read(&text, mark);
            let fitting = numeral.clone().ok().filter(|n| n.whole_digits() <= whole.into());
            let exact = fitting.and_then(|numeral| numeral.scaled(scale).ok());
            prop_assert_eq!(decimal(&text, notation, whole + scale as u8, scale).ok(), exact);
            prop_assert_eq!(float::<f32>(&text, notation), numeral.clone().and_then(|n| n.float(false)));
            prop_assert_eq!(float::<f64>(&text, notation), numeral.and_then(|n| n.float(false)));
        }
    }
}
