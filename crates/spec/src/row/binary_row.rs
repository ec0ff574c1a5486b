//! Paimon's `BinaryRow`, which holds partitions, keys and statistics, and is hashed into buckets.
//!
//! ```text
//! row  = header byte and null bits, padded to 8 bytes | an 8-byte slot per field | variable part
//! slot = a fixed-width value, little endian
//!      | up to 7 bytes of a string, and 0x80 + length in the last byte
//!      | offset << 32 | length, pointing into the variable part
//! ```
//!
//! Rows are compared and hashed as bytes, so there is exactly one encoding: all padding is zero.

use bytes::Bytes;
use headwater_base::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{DataField, Datum, TypeKind, bytes_at, slice_at};

const SLOT: usize = 8;
const HEADER_BITS: usize = 8;
const INLINE_MARK: u8 = 0x80;
const NANOS_PER_MILLI: i64 = 1_000_000;

/// A row as manifests store it: its arity as a big-endian `i32`, then the row.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug)]
#[debug("BinaryRow({:x})", self.0)]
pub struct BinaryRow(Bytes);

impl BinaryRow {
    /// The row of no fields: the partition of a table that has none.
    pub const EMPTY: Self = Self(Bytes::from_static(&[0; 12]));

    pub fn encode(fields: &[DataField], values: &[Datum]) -> Self {
        let mut row = Vec::new();
        write_row(fields, values, &mut row);
        Self([&(fields.len() as u32).to_be_bytes()[..], &row].concat().into())
    }

    pub fn decode(&self, fields: &[DataField]) -> Result<Vec<Datum>> {
        fields.iter().enumerate().map(|(index, field)| self.get(index, field.kind())).collect()
    }

    pub fn arity(&self) -> usize {
        bytes_at(&self.0, 0).map_or(0, |bytes| u32::from_be_bytes(bytes) as usize)
    }

    /// One field, which must have the type `kind`.
    pub fn get(&self, index: usize, kind: &TypeKind) -> Result<Datum> {
        let arity = self.arity();
        if index >= arity {
            return Err(Error::malformed(format!("a row of {arity} fields lacks field {index}")));
        }
        let row = self.0.get(4..).unwrap_or_default();
        let bit = index + HEADER_BITS;
        if bytes_at::<1>(row, bit / 8)?[0] >> (bit % 8) & 1 == 1 {
            return Ok(Datum::Null);
        }
        let at = null_bits_size(arity) + index * SLOT;
        let slot = i64::from_le_bytes(bytes_at(row, at)?);
        let (offset, length) = ((slot >> 32) as u32 as usize, slot as u32 as usize);
        Ok(match kind {
            TypeKind::Boolean => Datum::Int((slot as u8 != 0).into()),
            TypeKind::TinyInt => Datum::Int((slot as i8).into()),
            TypeKind::SmallInt => Datum::Int((slot as i16).into()),
            TypeKind::Int | TypeKind::Date | TypeKind::Time(_) => Datum::Int((slot as i32).into()),
            TypeKind::BigInt | TypeKind::Timestamp { precision: ..=3, .. } => Datum::Int(slot),
            TypeKind::Float => Datum::float(f32::from_bits(slot as u32).into()),
            TypeKind::Double => Datum::float(f64::from_bits(slot as u64)),
            TypeKind::Decimal { precision: ..=18, .. } => Datum::Decimal(slot.into()),
            TypeKind::Decimal { .. } => Datum::from_unscaled_bytes(slice_at(row, offset, length)?)?,
            TypeKind::Timestamp { precision, .. } => {
                let millis = i64::from_le_bytes(bytes_at(row, offset)?);
                Datum::from_millis_and_nanos(millis, length as i64, *precision)?
            }
            _ if kind.is_nested() => Datum::Null,
            _ => {
                let bytes = match (slot >> 56) as u8 {
                    mark @ INLINE_MARK.. => slice_at(row, at, usize::from(mark & 7))?,
                    _ => slice_at(row, offset, length)?,
                };
                Datum::Bytes(self.0.slice_ref(bytes))
            }
        })
    }
}

fn null_bits_size(arity: usize) -> usize {
    (arity + HEADER_BITS).div_ceil(64) * 8
}

/// Replaces `row` with the encoding of `values`, without the arity.
pub(super) fn write_row(fields: &[DataField], values: &[Datum], row: &mut Vec<u8>) {
    let slots = null_bits_size(fields.len());
    row.clear();
    row.resize(slots + fields.len() * SLOT, 0);
    for (index, (field, value)) in fields.iter().zip(values).enumerate() {
        if value.is_null() {
            row[(index + HEADER_BITS) / 8] |= 1 << ((index + HEADER_BITS) % 8);
        }
        let slot = write_value(field.kind(), value, row);
        row[slots + index * SLOT..][..SLOT].copy_from_slice(&slot.to_le_bytes());
    }
}

/// Appends the value's variable part, if it has one, and returns its slot.
fn write_value(kind: &TypeKind, value: &Datum, row: &mut Vec<u8>) -> u64 {
    let mut append = |bytes: &[u8], reserved: usize, low_word: u64| {
        let offset = row.len();
        row.extend_from_slice(bytes);
        row.resize(offset + reserved, 0);
        (offset as u64) << 32 | low_word
    };
    match (kind, value) {
        // Wide decimals and timestamps keep their space even when they are null.
        (TypeKind::Decimal { precision: 19.., .. }, _) => {
            let bytes = value.to_unscaled_bytes();
            append(&bytes, 16, bytes.len() as u64)
        }
        (TypeKind::Timestamp { precision: precision @ 4.., .. }, _) => {
            let (millis, nanos) = value.to_millis_and_nanos(*precision);
            append(&millis.to_le_bytes(), 8, nanos as u64)
        }
        (_, Datum::Null) => 0,
        (TypeKind::TinyInt, Datum::Int(n)) => (*n as u8).into(),
        (TypeKind::SmallInt, Datum::Int(n)) => (*n as u16).into(),
        (TypeKind::Int | TypeKind::Date | TypeKind::Time(_), Datum::Int(n)) => (*n as u32).into(),
        (_, Datum::Int(n)) => *n as u64,
        (TypeKind::Float, Datum::Float(x)) if x.get().is_nan() => f32::NAN.to_bits().into(),
        (TypeKind::Float, Datum::Float(x)) => (x.get() as f32).to_bits().into(),
        (_, Datum::Float(x)) => x.get().to_bits(),
        (_, Datum::Decimal(unscaled)) => *unscaled as u64,
        (_, Datum::Bytes(bytes)) if bytes.len() < SLOT => {
            let mut slot = [0; SLOT];
            slot[..bytes.len()].copy_from_slice(bytes);
            slot[SLOT - 1] = INLINE_MARK | bytes.len() as u8;
            u64::from_le_bytes(slot)
        }
        (_, Datum::Bytes(bytes)) => {
            append(bytes, bytes.len().next_multiple_of(SLOT), bytes.len() as u64)
        }
    }
}

/// The forms in which Java holds wide decimals and timestamps.
impl Datum {
    /// The shortest big-endian two's complement of a decimal; nothing for a null.
    pub fn to_unscaled_bytes(&self) -> Vec<u8> {
        let Some(unscaled) = self.as_decimal() else { return Vec::new() };
        let sign_bits =
            if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
        unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
    }

    pub fn from_unscaled_bytes(bytes: &[u8]) -> Result<Self> {
        match bytes.split_first() {
            Some((first, rest)) if rest.len() < 16 => Ok(Self::Decimal(
                rest.iter().fold(i128::from(*first as i8), |n, byte| n << 8 | i128::from(*byte)),
            )),
            _ => Err(Error::malformed(format!("a decimal has {} bytes", bytes.len()))),
        }
    }

    /// A timestamp as floored milliseconds and the nanoseconds within the last one.
    pub fn to_millis_and_nanos(&self, precision: u8) -> (i64, i64) {
        let (value, per_milli) = (self.as_int().unwrap_or(0), units_per_milli(precision));
        (value.div_euclid(per_milli), value.rem_euclid(per_milli) * (NANOS_PER_MILLI / per_milli))
    }

    pub fn from_millis_and_nanos(millis: i64, nanos: i64, precision: u8) -> Result<Self> {
        let per_milli = units_per_milli(precision);
        let value = i128::from(millis) * i128::from(per_milli)
            + i128::from(nanos / (NANOS_PER_MILLI / per_milli));
        i64::try_from(value).map(Self::Int).map_err(|_| {
            Error::unsupported(format!(
                "a TIMESTAMP({precision}) lies outside the years that Arrow holds at that \
                 precision (1677 to 2262 in nanoseconds)"
            ))
        })
    }
}

fn units_per_milli(precision: u8) -> i64 {
    match precision {
        ..=3 => 1,
        4..=6 => 1_000,
        _ => NANOS_PER_MILLI,
    }
}

impl Serialize for BinaryRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for BinaryRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let row = Self(serde_bytes::ByteBuf::deserialize(deserializer)?.into_vec().into());
        // Writers differ on how many zeros a row of no fields has.
        Ok(if row.arity() == 0 { Self::EMPTY } else { row })
    }
}
