//! The functions that corrected plans call in the place of DataFusion's operators and functions.

mod aggregates;
mod arithmetic;
mod calendar;
mod cast;
mod correlation;
mod decimal;
mod definition;
mod extremes;
mod math;
mod parts;
mod patterns;
mod percentile;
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
pub use self::cast::{EXACT_CAST, OnFailure, convert_value, exact_cast, needs_exact_cast};
pub use self::correlation::CORRELATION;
pub use self::decimal::{Digits, number_of};
pub use self::definition::Function;
pub use self::math::or_nan;
pub use self::parts::{DATE_PART, MICROSECONDS};
pub use self::patterns::{FORMAT_TIME, PARSE_TIME};
pub use self::percentile::PERCENTILE;
pub use self::text::has_nanoseconds;
pub use self::time::{INTERVAL, NANOS_PER_SECOND, Zone, is_utc, per_second};
pub use self::values::{HIDDEN, ONLY_ROW, SORT_KEY, TO_WHOLE, UNPADDED};

/// Every scalar function of ours, for a worker to find by name.
#[cfg(feature = "distributed")]
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    let all = [
        &arithmetic::ARITHMETIC,
        &BIN_TIME,
        &EXACT_CAST,
        &FORMAT_TIME,
        &HIDDEN,
        &MICROSECONDS,
        &ONLY_ROW,
        &PARSE_TIME,
        &SHIFT_TIME,
        &SORT_KEY,
        &TIMEZONE,
        &TO_WHOLE,
        &TRUNCATE_TIME,
        &UNPADDED,
    ];
    all.map(Function::udf).into_iter().chain(math::ALL.clone()).collect()
}

/// Likewise for the aggregates.
#[cfg(feature = "distributed")]
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    aggregates::ALL.iter().chain([&*CORRELATION, &*PERCENTILE]).cloned().collect()
}
