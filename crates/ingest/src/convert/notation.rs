//! The habits of writing on which a value's meaning depends.

use arrow::array::timezone::Tz;
use chrono::{DateTime, Offset, TimeZone};

use crate::rows::Kind;
use crate::{DateOrder, DecimalMark, EpochUnit};

/// How a column's values are written. `None` is not known.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Notation {
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
    pub epoch: Option<EpochUnit>,
    /// Where the times with no offset are, for a column with a zone. `None` is UTC.
    pub zone: Option<Zone>,
    /// Whether a fraction with more digits than its column keeps is rounded, as SQL does.
    pub rounds: bool,
}

impl Notation {
    /// A JSON number has a decimal point, whatever the strings beside it have.
    pub fn for_kind(self, kind: Kind) -> Self {
        if kind == Kind::Number { Self { mark: Some(DecimalMark::Point), ..self } } else { self }
    }
}

/// A time zone.
#[derive(Debug, Clone, Copy)]
pub struct Zone(pub Tz);

impl Zone {
    /// Seconds east of UTC when its clocks show this count since 1970. As in PostgreSQL, a time
    /// that comes twice is the later one, and one that is skipped has the offset from before.
    pub(super) fn offset_at(self, seconds: i64) -> Option<i64> {
        let at = |seconds| {
            let local = DateTime::from_timestamp(seconds, 0)?.naive_utc();
            self.0.offset_from_local_datetime(&local).latest()
        };
        Some(at(seconds).or_else(|| at(seconds - 86_400))?.fix().local_minus_utc().into())
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_string() == other.0.to_string()
    }
}

impl Eq for Zone {}
