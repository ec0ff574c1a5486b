//! Key hashes, the bucket that a hash falls in, and the hash index of dynamic buckets.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use headwater_base::{Error, Result};

use super::binary_row::write_row;
use crate::{DataField, Datum};

/// The hash of each row: Murmur3 over its binary row, as Java's `BinaryRow.hashCode`.
pub fn hash_rows(fields: &[DataField], columns: &[ArrayRef]) -> Result<Vec<i32>> {
    // The commonest key by far is one BIGINT, whose row is a zero header and the value.
    if let [column] = columns
        && let Some(values) = column.as_primitive_opt::<Int64Type>()
        && column.null_count() == 0
    {
        let row = |value: i64| (u128::from(value as u64) << 64).to_le_bytes();
        return Ok(values.values().iter().map(|value| murmur(&row(*value))).collect());
    }
    let (mut values, mut row) = (vec![Datum::Null; fields.len()], Vec::new());
    let hash_one = |index| {
        for (value, column) in values.iter_mut().zip(columns) {
            *value = Datum::at(column, index)?;
        }
        write_row(fields, &values, &mut row);
        Ok(murmur(&row))
    };
    (0..columns.first().map_or(0, |column| column.len())).map(hash_one).collect()
}

/// The hash of one row.
pub fn hash_values(fields: &[DataField], values: &[Datum]) -> i32 {
    let mut row = Vec::new();
    write_row(fields, values, &mut row);
    murmur(&row)
}

fn murmur(mut bytes: &[u8]) -> i32 {
    const SEED: u32 = 42;
    // Reading from a slice cannot fail.
    murmur3::murmur3_32(&mut bytes, SEED).unwrap_or_default() as i32
}

/// The bucket of a hash among `buckets`, which is positive. The remainder truncates, as Java's.
pub fn bucket_of(hash: i32, buckets: i32) -> i32 {
    (hash % buckets).abs()
}

/// A hash index file: the hashes of a bucket's keys as big-endian `i32`s, in any order.
pub fn encode_index(hashes: &[i32]) -> Vec<u8> {
    hashes.iter().flat_map(|hash| hash.to_be_bytes()).collect()
}

pub fn decode_index(bytes: &[u8], count: i64) -> Result<Vec<i32>> {
    match bytes.as_chunks() {
        (hashes, []) if hashes.len() as i64 == count => {
            Ok(hashes.iter().copied().map(i32::from_be_bytes).collect())
        }
        _ => Err(Error::malformed(format!("it has {} bytes for {count} hashes", bytes.len()))),
    }
}
