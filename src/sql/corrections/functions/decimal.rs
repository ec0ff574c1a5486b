//! Decimals of up to 38 digits: the types of their sums, products and quotients, and the values.
//!
//! Arrow cuts a quotient off four places after the dividend's last, multiplies in 128 bits even
//! where the result would fit, and lets a result have a 39th digit.

use datafusion::arrow::datatypes::{DataType, i256};
use datafusion::common::ScalarValue;

const MAX_DIGITS: i32 = 38;
/// A quotient has 20 places if its whole part leaves room for them, and never fewer than 16.
const QUOTIENT_PLACES: [i32; 2] = [16, 20];
/// A product that is too wide for 38 digits keeps this many places.
const PRODUCT_PLACES: i32 = 18;

/// How many digits an exact number can have before its point, and after it.
#[derive(Debug, Clone, Copy)]
pub struct Digits {
    pub whole: i32,
    pub places: i32,
}

impl Digits {
    pub fn of(number: &DataType) -> Option<Self> {
        use DataType::*;
        let (precision, scale) = match number {
            Int8 | UInt8 => (3, 0),
            Int16 | UInt16 => (5, 0),
            Int32 | UInt32 => (10, 0),
            Int64 => (19, 0),
            UInt64 => (20, 0),
            Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale) => (i32::from(*precision), i32::from(*scale)),
            _ => return None,
        };
        Some(Self { whole: precision - scale, places: scale.max(0) })
    }

    /// Room for the values of both.
    pub fn max(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), places: self.places.max(other.places) }
    }

    pub fn fit(self) -> bool {
        self.whole + self.places <= MAX_DIGITS
    }

    /// The decimal with these places, and as many of the whole digits as fit.
    pub fn data_type(self) -> DataType {
        let precision = (self.whole + self.places).clamp(1, MAX_DIGITS);
        DataType::Decimal128(precision as u8, self.places as i8)
    }

    /// The digits of `self <operator> other`.
    pub fn after(self, operator: char, other: Self) -> Self {
        let most = self.max(other);
        match operator {
            '*' => {
                let whole = self.whole + other.whole;
                let room = (MAX_DIGITS - whole).max(PRODUCT_PLACES).max(most.places);
                Self { whole, places: room.min(self.places + other.places) }
            }
            '/' => {
                let whole = self.whole + other.places;
                let [least, wanted] = QUOTIENT_PLACES;
                Self { whole, places: (MAX_DIGITS - whole).clamp(least, wanted).max(self.places) }
            }
            '%' => Self { whole: self.whole.min(other.whole), ..most },
            _ => Self { whole: most.whole + 1, ..most },
        }
    }
}

/// `None` past 38, which 128 bits cannot hold.
pub fn power_of_ten(exponent: i32) -> Option<i128> {
    10_i128.checked_pow(exponent.try_into().ok()?)
}

/// `value * 10^shift / divisor`, with a half rounded away from zero.
pub fn scaled(value: i256, shift: i32, divisor: i128) -> Option<i128> {
    let power = i256::from_i128(10).checked_pow(shift.unsigned_abs())?;
    let (dividend, divisor) = match shift {
        0.. => (value.checked_mul(power)?, i256::from_i128(divisor)),
        _ => (value, i256::from_i128(divisor).checked_mul(power)?),
    };
    if let (Some(dividend), Some(divisor)) = (dividend.to_i128(), divisor.to_i128()) {
        let quotient = dividend.checked_div(divisor)?;
        let is_half = (dividend - quotient * divisor).unsigned_abs() * 2 >= divisor.unsigned_abs();
        return Some(quotient + if is_half { dividend.signum() * divisor.signum() } else { 0 });
    }
    let (quotient, rest) = (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?);
    let (rest, size) = (rest.checked_abs()?, divisor.checked_abs()?);
    let away = if rest >= size - rest { dividend.signum() * divisor.signum() } else { i256::ZERO };
    (quotient + away).to_i128()
}

/// Whether an unscaled value has at most 38 digits.
pub fn fits(value: i128) -> bool {
    value.unsigned_abs() < 10_u128.pow(MAX_DIGITS as u32)
}

/// Text such as `-1.50` or `15e-1` as a whole number and the places by which to shift it.
pub fn parse(text: &str) -> Option<(i256, i32)> {
    let text = text.trim();
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let mut places = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    let mut value = i256::ZERO;
    for (count, digit) in digits().skip_while(|digit| *digit == b'0').enumerate() {
        // Digits this far down cannot change a value of 38.
        match count {
            ..70 => value = value * i256::from_i128(10) + i256::from_i128((digit - b'0').into()),
            _ => places = places.checked_sub(1)?,
        }
    }
    Some((if number.starts_with('-') { -value } else { value }, places))
}

/// The unscaled value that text has in a decimal of `places`.
pub fn parse_at(text: &str, places: i32) -> Option<i128> {
    let (value, own_places) = parse(text)?;
    match places.checked_sub(own_places)? {
        shift if shift < -70 || value == i256::ZERO => Some(0),
        shift => scaled(value, shift, 1),
    }
}

/// The number that text spells: a decimal with its own digits or, past 38 of them, a double.
pub fn number_of(text: &str) -> Option<ScalarValue> {
    let places = parse(text)?.1.max(0);
    let exact = parse_at(text, places).filter(|value| fits(*value) && places <= MAX_DIGITS);
    let Some(value) = exact else {
        return text.trim().parse::<f64>().ok().filter(|x| x.is_finite()).map(ScalarValue::from);
    };
    let digits = value.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1;
    Some(ScalarValue::Decimal128(Some(value), digits.max(places) as u8, places as i8))
}
