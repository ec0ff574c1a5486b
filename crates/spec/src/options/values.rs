//! The kinds of value that options take, and how each is spelt.

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use headwater_base::Result;

use crate::{DataField, hash};

/// A value that an option's text can hold.
pub trait OptionValue: Sized {
    fn parse(text: &str) -> Option<Self>;

    /// Completes "use …" in the message for a bad value.
    fn expected() -> String;
}

macro_rules! value {
    ($type:ty, $expected:literal, |$text:ident| $parse:expr) => {
        impl OptionValue for $type {
            fn parse($text: &str) -> Option<Self> {
                $parse
            }

            fn expected() -> String {
                $expected.to_owned()
            }
        }
    };
}

/// Declares an enum whose variants are spelt by words, in any letter case.
#[macro_export]
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $($word:literal)|+),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($variant),* }

        impl $crate::options::OptionValue for $name {
            fn parse(text: &str) -> Option<Self> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($($word)|+ => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn expected() -> String {
                format!("one of {}", [$([$($word),+][0]),*].join(", "))
            }
        }
    };
}

impl<T: OptionValue> OptionValue for Option<T> {
    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(Some)
    }

    fn expected() -> String {
        T::expected()
    }
}

value!(String, "any text", |text| Some(text.to_owned()));
value!(bool, "true or false", |text| text.trim().to_ascii_lowercase().parse().ok());
value!(i32, "a whole number", |text| text.trim().parse().ok());
value!(i64, "a whole number", |text| text.trim().parse().ok());
value!(u32, "a whole number, 0 or more", |text| text.trim().parse().ok());

/// A number above zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Count(pub u64);
value!(Count, "a whole number above 0", |text| {
    text.trim().parse::<i64>().ok().filter(|n| *n > 0).map(|n| Self(n as u64))
});

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ratio(pub f64);
value!(Ratio, "a number from 0 to 1", |text| {
    text.trim().parse().ok().filter(|x| (0.0..=1.0).contains(x)).map(Self)
});

/// A comma-separated list.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Names(pub Vec<String>);
value!(Names, "a list separated by commas", |text| Some(Self::split(text)));

impl Names {
    pub fn split(text: &str) -> Self {
        Self(text.split(',').map(str::trim).filter(|s| !s.is_empty()).map(Into::into).collect())
    }
}

/// A number of bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub u64);
value!(Size, "a size such as '128 mb'", |text| {
    let (number, unit) = number_and_unit(text)?;
    let shift = match unit.as_str() {
        "" | "b" | "bytes" => 0,
        "k" | "kb" | "kibibytes" => 10,
        "m" | "mb" | "mebibytes" => 20,
        "g" | "gb" | "gibibytes" => 30,
        "t" | "tb" | "tebibytes" => 40,
        _ => return None,
    };
    number.checked_mul(1 << shift).map(|bytes| Self(bytes as u64))
});

/// A duration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Millis(pub i64);
value!(Millis, "a duration such as '30 s', '10 min', '1 h' or '7 d'", |text| {
    let (number, unit) = number_and_unit(text)?;
    let millis = match unit.as_str() {
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "minute" | "minutes" => 60 * 1000,
        "h" | "hour" | "hours" => 60 * 60 * 1000,
        "d" | "day" | "days" => 24 * 60 * 60 * 1000,
        _ => return None,
    };
    number.checked_mul(millis).map(Self)
});

/// A point in time, in milliseconds since the epoch. Text without a zone is in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Instant(pub i64);
value!(Instant, "a time such as '2026-01-31 12:00:00'", |text| {
    let time = string_to_datetime(&chrono::Utc, text.trim()).ok();
    time.map(|time| time.timestamp_millis()).or_else(|| i64::parse(text)).map(Self)
});

/// A time zone, as Java spells it.
#[derive(Debug, Clone, Copy)]
pub struct Zone(pub Tz);
value!(Zone, "a zone such as 'Europe/Paris' or '+08:00'", |text| {
    let text = text.trim();
    let offset = ["GMT", "UTC"].iter().find_map(|name| text.strip_prefix(name));
    let offset = offset.and_then(|offset| {
        let (sign, digits) = offset.split_at_checked(1).filter(|(sign, _)| "+-".contains(sign))?;
        let (hours, minutes) = digits.split_once(':').unwrap_or((digits, "00"));
        Some(format!("{sign}{hours:0>2}:{minutes}"))
    });
    offset.as_deref().unwrap_or(text).parse().ok().map(Self)
});

fn number_and_unit(text: &str) -> Option<(i64, String)> {
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    Some((number.parse().ok()?, unit.trim().to_ascii_lowercase()))
}

/// Which statistics of a column go into manifests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatsMode {
    None,
    Counts,
    /// Bounds of at most this many characters, and none of a binary column.
    Truncate(usize),
    Full,
}
value!(StatsMode, "none, counts, full or truncate(n)", |text| {
    match text.trim().to_ascii_lowercase().as_str() {
        "none" => Some(Self::None),
        "counts" => Some(Self::Counts),
        "full" => Some(Self::Full),
        other => {
            let length = Count::parse(other.strip_prefix("truncate(")?.strip_suffix(')')?)?;
            Some(Self::Truncate(length.0 as usize))
        }
    }
});

choice!(MergeEngine {
    Deduplicate = "deduplicate",
    PartialUpdate = "partial-update",
    Aggregation = "aggregation",
    FirstRow = "first-row",
});
choice!(ChangelogProducer {
    None = "none",
    Input = "input",
    Lookup = "lookup",
    FullCompaction = "full-compaction",
});
choice!(BucketFunction { Default = "default", Mod = "mod", Hive = "hive" });
choice!(PartitionAge { Values = "values-time", LastUpdate = "update-time" });
choice!(TagCreation { None = "none", ProcessTime = "process-time", Watermark = "watermark", Batch = "batch" });
choice!(TagPeriod { Daily = "daily", Hourly = "hourly", TwoHours = "two-hours" });
choice!(TagNames {
    WithDashes = "with_dashes",
    WithoutDashes = "without_dashes",
    WithoutDashesAndSpaces = "without_dashes_and_spaces",
});
choice!(ParquetVersion { V1 = "v1" | "parquet_1_0", V2 = "v2" | "parquet_2_0" });
choice!(StoreStatsMode { None = "none", Full = "full" });
choice!(SortOrder { Ascending = "ascending", Descending = "descending" });
choice!(Compression {
    Zstd = "zstd",
    Snappy = "snappy",
    Lz4 = "lz4" | "lz4_raw",
    Gzip = "gzip" | "zlib",
    None = "none" | "uncompressed",
});
choice!(BlockCompression { None = "none", Zstd = "zstd", Lz4 = "lz4", Lzo = "lzo" });
choice!(ExternalPathStrategy {
    None = "none",
    RoundRobin = "round-robin",
    SpecificFs = "specific-fs",
});

impl BucketFunction {
    /// The hash of each row's bucket key or, under `mod`, its value.
    pub fn codes(self, fields: &[DataField], key: &[ArrayRef]) -> Result<Vec<i64>> {
        Ok(match (self, key) {
            (Self::Mod, [only]) => {
                let values = cast(only, &ArrowType::Int64)?;
                values.as_primitive::<Int64Type>().iter().map(Option::unwrap_or_default).collect()
            }
            _ => hash::hash_rows(fields, key)?.into_iter().map(i64::from).collect(),
        })
    }

    /// The bucket among `buckets` of a key's hash or, under `mod`, of its value.
    pub fn bucket(self, code: i64, buckets: i32) -> i32 {
        match self {
            Self::Mod => code.rem_euclid(buckets.into()) as i32,
            _ => hash::bucket_of(code as i32, buckets),
        }
    }
}
