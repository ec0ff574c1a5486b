//! The time zone of the JVM that wrote an ORC stripe, on which its timestamps depend.

use std::io::Read;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Decimal128Type;
use bytes::Bytes;
use chrono::{DateTime, Local, Offset, TimeZone};
use chrono_tz::TZ_VARIANTS;
use headwater_base::{Error, Result};
use headwater_spec::options::{OptionValue, Zone};
use headwater_spec::varint;
use itertools::Itertools;
use orc_rust::compression::{Compression, Decompressor};

/// The key of `writerTimezone` in the footer's Protocol Buffers: field 3, with a length.
const ZONE_KEY: u64 = 3 << 3 | 2;

pub struct StripeFooter {
    /// As the file would store it.
    pub stored: Bytes,
    pub zone: Option<Tz>,
}

impl StripeFooter {
    /// orc-rust knows zones only by name, and not as `GMT+08:00`. With a fixed offset, a plain
    /// timestamp is stored as it would be in UTC, so such a footer is given that zone instead.
    pub fn open(stored: Bytes, compression: Option<Compression>) -> Result<Self> {
        let mut plain = Vec::new();
        let mut reader = Decompressor::new(stored.clone(), compression, Vec::new());
        reader.read_to_end(&mut plain).map_err(Error::malformed)?;
        let Some(name) = zone_name(&plain)? else { return Ok(Self { stored, zone: None }) };
        let zone = Zone::parse(&name).map(|zone| zone.0);
        let zone =
            zone.ok_or_else(|| Error::unsupported(format!("its time zone '{name}' is unknown")))?;
        if !name.starts_with("GMT") || !name.contains(':') {
            return Ok(Self { stored, zone: Some(zone) });
        }
        // Of a field that comes twice, the last counts.
        plain.extend([ZONE_KEY as u8, 3, b'U', b'T', b'C']);
        // The header of a block that was left uncompressed.
        let header = ((plain.len() as u32) << 1 | 1).to_le_bytes();
        let header = if compression.is_some() { &header[..3] } else { &[] };
        Ok(Self { stored: [header, &plain].concat().into(), zone: Some(zone) })
    }
}

/// Every field of the footer is a number, or has a length.
fn zone_name(mut footer: &[u8]) -> Result<Option<String>> {
    while !footer.is_empty() {
        let (key, number) = (varint::take(&mut footer)?, varint::take(&mut footer)?);
        let length = if key & 7 == 2 { number as usize } else { 0 };
        let value =
            footer.split_off(..length).ok_or_else(|| Error::malformed("a footer ends too soon"))?;
        if key == ZONE_KEY {
            return Ok(Some(String::from_utf8_lossy(value).into_owned()));
        }
    }
    Ok(None)
}

/// Under `orc.timestamp-ltz.legacy.type`, Java stores an instant as if its time in UTC were one on
/// the JVM's clock. A file names that zone only if it has a plain timestamp too.
#[derive(Debug, Clone)]
pub enum WriterZone {
    Named(Tz),
    /// As Java would take it to be.
    Local,
    /// All that fit what is known of the writer's clock.
    OneOf(Arc<[chrono_tz::Tz]>),
}

impl WriterZone {
    /// `bounds` has some stored times, each with the instant that the manifest gives for it. All
    /// are in milliseconds.
    pub fn fitting(bounds: &[(i64, i64)]) -> Self {
        fn fits(zone: &impl TimeZone, bounds: &[(i64, i64)]) -> bool {
            // Java's calendar and ORC's rounding move earlier times in other ways too.
            bounds.iter().filter(|(stored, _)| *stored > 0).all(|(stored, instant)| {
                instant.abs_diff(stored.saturating_add(1000 * offset(zone, stored / 1000))) < 1000
            })
        }
        if fits(&Local, bounds) {
            return Self::Local;
        }
        Self::OneOf(TZ_VARIANTS.into_iter().filter(|zone| fits(zone, bounds)).collect())
    }

    /// Takes nanoseconds that were stored by this zone's clock back to the instant.
    pub fn undo_shift(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        const NANOS_PER_SECOND: i128 = 1_000_000_000;
        let unknown = "its times depend on the zone of the JVM that wrote it, which is not this \
                       machine's: set TZ to that zone, such as TZ=America/New_York";
        let undo = |nanos: i128| {
            let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).unwrap_or_default();
            let offset = match self {
                Self::Named(zone) => offset(zone, seconds),
                Self::Local => offset(&Local, seconds),
                Self::OneOf(zones) => {
                    let mut offsets = zones.iter().map(|zone| offset(zone, seconds));
                    offsets.all_equal_value().map_err(|_| Error::unsupported(unknown))?
                }
            };
            Ok::<_, Error>(nanos.saturating_add(i128::from(offset) * NANOS_PER_SECOND))
        };
        let shifted =
            stored.as_primitive::<Decimal128Type>().try_unary::<_, Decimal128Type, _>(undo)?;
        Ok(Arc::new(shifted.with_data_type(stored.data_type().clone())))
    }
}

/// How many seconds the zone is ahead of UTC at that time.
fn offset(zone: &impl TimeZone, seconds: i64) -> i64 {
    let time = DateTime::from_timestamp(seconds, 0).unwrap_or_default();
    zone.offset_from_utc_datetime(&time.naive_utc()).fix().local_minus_utc().into()
}
