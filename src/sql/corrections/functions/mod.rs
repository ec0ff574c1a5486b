//! The functions that corrected plans call in the place of DataFusion's operators and functions.

mod aggregates;
mod arithmetic;
mod calendar;
mod cast;
mod correlation;
mod decimal;
mod definition;
mod difference;
mod extremes;
mod formats;
mod json;
mod math;
mod parts;
mod patterns;
mod percentile;
mod regexp;
mod text;
mod time;
mod totals;
mod values;

#[cfg(feature = "distributed")]
use std::sync::Arc;

#[cfg(feature = "distributed")]
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub use self::aggregates::replacement_of;
pub use self::arithmetic::{arithmetic, is_number};
pub use self::calendar::{BIN_TIME, SHIFT_TIME, TIMEZONE, TRUNCATE_TIME};
pub use self::cast::{
    EXACT_CAST, OnFailure, convert_value, exact_cast, goes_by_position, needs_exact_cast,
};
pub use self::correlation::CORRELATION;
pub use self::decimal::{Digits, number_of};
pub use self::definition::Function;
pub use self::difference::COUNT_UNITS;
pub use self::formats::{AS_JSON, AS_UUID};
pub use self::json::{JSON_FUNCTIONS, JSON_STEP, JSON_STEP_TO_TEXT};
pub use self::math::or_nan;
pub use self::parts::{DATE_PART, MICROSECONDS};
pub use self::patterns::{FORMAT_TIME, PARSE_TIME};
pub use self::percentile::PERCENTILE;
pub use self::regexp::{EXTRACT_MATCH, WITH_BACKSLASHES};
pub use self::text::has_nanoseconds;
pub use self::time::{INTERVAL, NANOS_PER_SECOND, Zone, is_utc, per_second};
pub use self::values::{HIDDEN, ONLY_ROW, ROUND_DOWN, SORT_KEY, TO_WHOLE, UNPADDED};

/// Every scalar function of ours, for a worker to find by name.
#[cfg(feature = "distributed")]
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    let all = [
        &arithmetic::ARITHMETIC,
        &AS_JSON,
        &AS_UUID,
        &BIN_TIME,
        &COUNT_UNITS,
        &EXACT_CAST,
        &EXTRACT_MATCH,
        &FORMAT_TIME,
        &HIDDEN,
        &JSON_STEP,
        &JSON_STEP_TO_TEXT,
        &MICROSECONDS,
        &ONLY_ROW,
        &PARSE_TIME,
        &ROUND_DOWN,
        &SHIFT_TIME,
        &SORT_KEY,
        &TIMEZONE,
        &TO_WHOLE,
        &TRUNCATE_TIME,
        &UNPADDED,
        &WITH_BACKSLASHES,
    ];
    let named =
        JSON_FUNCTIONS.iter().cloned().chain([datafusion_spark::function::datetime::last_day()]);
    all.map(Function::udf).into_iter().chain(math::ALL.clone()).chain(named).collect()
}

/// Likewise for the aggregates.
#[cfg(feature = "distributed")]
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    aggregates::ALL.iter().chain([&*CORRELATION, &*PERCENTILE]).cloned().collect()
}
