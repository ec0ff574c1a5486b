//! The time zone of the JVM that wrote an ORC stripe, on which its timestamps depend.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::Decimal128Type;
use orc_rust::compression::{Compression, Decompressor};

use crate::error::{Error, Result};
use crate::format::varint;
use crate::metadata::options::{OptionValue, Zone};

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
/// the JVM's clock. This takes nanoseconds that were stored so back to the instant.
pub fn undo_shift(stored: &ArrayRef, zone: &impl TimeZone) -> ArrayRef {
    const NANOS_PER_SECOND: i128 = 1_000_000_000;
    let shifted = stored.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(|nanos| {
        let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok();
        let time =
            seconds.and_then(|seconds| DateTime::from_timestamp(seconds, 0)).unwrap_or_default();
        let offset = zone.offset_from_utc_datetime(&time.naive_utc()).fix().local_minus_utc();
        nanos.saturating_add(i128::from(offset) * NANOS_PER_SECOND)
    });
    Arc::new(shifted.with_data_type(stored.data_type().clone()))
}
