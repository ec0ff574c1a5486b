//! Small functions that give a value the form in which it is compared, or guard it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, IntervalMonthDayNanoType};
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::ReturnFieldArgs;
use headwater_core::read::with_canonical_nans;
use headwater_core::scan::UNPADDED_NAME;

use super::Function;
use super::cast::{OnFailure, convert};
use headwater_core::write::round_down;

use super::decimal::{Digits, power_of_ten};
use super::definition::{Call, Definition, type_of};
use super::time::{INTERVAL, NANOS_PER_DAY, counts};

const NANOSECONDS: DataType = DataType::Decimal128(38, 0);

/// Its argument, of which the optimizer then knows nothing: not even that it is never NULL.
pub static HIDDEN: Function =
    Function::new(|| Definition::new("hidden", type_of::<0>, |call| call.array(0)).build());

/// `only_row(value, rows)` is the value of a subquery that has returned at most one row.
pub static ONLY_ROW: Function =
    Function::new(|| Definition::new("only_row", type_of::<0>, only_row).build());

/// `to_whole(decimal, is_up)`, for `ceil` and `floor`, which overflow and fail on an empty batch.
pub static TO_WHOLE: Function =
    Function::new(|| Definition::new("to_whole", whole_type, to_whole).build());

/// A float with one zero and one NaN, or the length of an interval whose months have 30 days.
/// DataFusion goes by a float's bits, and by an interval's months before its days and hours.
pub static SORT_KEY: Function =
    Function::new(|| Definition::new("sort_key", sort_key_type, sort_key).build());

/// A `CHAR` without the spaces at its end.
pub static UNPADDED: Function = Function::new(|| {
    Definition { is_strict: true, ..Definition::new(UNPADDED_NAME, type_of::<0>, unpadded) }.build()
});

/// A time without the last digits of its seconds, of which the second argument gives the number.
pub static ROUND_DOWN: Function = Function::new(|| {
    let rounded = |call: &Call| match call.constant(1)? {
        ScalarValue::UInt8(Some(digits @ ..=3)) => Ok(round_down(&call.array(0)?, *digits)?),
        other => exec_err!("a column cannot drop {other} digits of a second"),
    };
    Definition { is_strict: true, ..Definition::new("round_down", type_of::<0>, rounded) }.build()
});

fn only_row(call: &Call) -> Result<ArrayRef> {
    if counts(&call.array(1)?)?.iter().any(|rows| rows > Some(1)) {
        return exec_err!(
            "a subquery that is used as a value returned more than one row: aggregate it, or give \
             it an ORDER BY and LIMIT 1"
        );
    }
    call.array(0)
}

fn whole_type(arguments: &ReturnFieldArgs) -> Result<DataType> {
    let whole = Digits::of(&type_of::<0>(arguments)?).map_or(0, |digits| digits.whole);
    Ok(Digits { whole: whole + 1, places: 0 }.data_type())
}

fn to_whole(call: &Call) -> Result<ArrayRef> {
    let values = call.array(0)?;
    let one =
        Digits::of(values.data_type()).and_then(|digits| power_of_ten(digits.places)).unwrap_or(1);
    let sign = if *call.constant(1)? == true.into() { -1 } else { 1 };
    let whole = values
        .as_primitive::<Decimal128Type>()
        .unary::<_, Decimal128Type>(|n| n.wrapping_mul(sign).div_euclid(one).wrapping_mul(sign));
    Ok(Arc::new(whole.with_data_type(call.result.clone())))
}

fn sort_key_type(arguments: &ReturnFieldArgs) -> Result<DataType> {
    type_of::<0>(arguments).map(|own| if own.is_floating() { own } else { NANOSECONDS })
}

fn sort_key(call: &Call) -> Result<ArrayRef> {
    let values = call.array(0)?;
    if values.data_type().is_floating() {
        return Ok(with_canonical_nans(normalize_float_zero(&values)));
    }
    let intervals = convert(&values, &INTERVAL, OnFailure::Fail)?;
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
    let lengths = intervals.unary::<_, Decimal128Type>(|interval| {
        let days = i128::from(interval.months) * 30 + i128::from(interval.days);
        days * i128::from(NANOS_PER_DAY) + i128::from(interval.nanoseconds)
    });
    Ok(Arc::new(lengths.with_data_type(NANOSECONDS)))
}

fn unpadded(call: &Call) -> Result<ArrayRef> {
    let texts = call.strings(0)?;
    if !texts.iter().flatten().any(|text| text.ends_with(' ')) {
        return call.array(0);
    }
    let trimmed: StringViewArray =
        texts.iter().map(|text| text.map(|text| text.trim_end_matches(' '))).collect();
    convert(&(Arc::new(trimmed) as _), call.result, OnFailure::Fail)
}
