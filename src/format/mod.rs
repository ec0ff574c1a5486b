//! Paimon's types and byte layouts. Nothing here does I/O.

mod batch;
mod binary_row;
pub mod btree;
pub mod checksums;
mod datum;
pub mod deletion_vector;
#[cfg(test)]
mod fuzz;
pub mod hash;
#[cfg(test)]
mod tests;
mod text;
mod type_json;
mod types;
pub mod varint;

pub use self::batch::{arrow_schema, batch_of, output_schema};
pub use self::binary_row::BinaryRow;
pub use self::datum::Datum;
pub use self::types::{DataField, DataType, TypeKind};

use crate::error::{Error, Result};

/// The `N` bytes at `offset`, for decoders that must not trust their input.
pub fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    let found = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    found.copied().ok_or_else(|| Error::malformed("it ends too soon"))
}

/// The `length` bytes at `offset`.
pub fn slice_at(bytes: &[u8], offset: usize, length: usize) -> Result<&[u8]> {
    let found = bytes.get(offset..).and_then(|rest| rest.get(..length));
    found.ok_or_else(|| Error::malformed("it ends too soon"))
}

/// What a row of a primary-key table does to its key. Files store it in `_VALUE_KIND`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(i8)]
pub enum RowKind {
    /// `+I`: a new row.
    Insert = 0,
    /// `-U`: a row as it was before an update.
    UpdateBefore = 1,
    /// `+U`: a row as it is after an update.
    UpdateAfter = 2,
    /// `-D`: a deleted row.
    Delete = 3,
}

impl RowKind {
    /// The four kinds, in the order of their stored values.
    pub const ALL: [Self; 4] = [Self::Insert, Self::UpdateBefore, Self::UpdateAfter, Self::Delete];

    /// `+I`, `-U`, `+U` or `-D`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Insert => "+I",
            Self::UpdateBefore => "-U",
            Self::UpdateAfter => "+U",
            Self::Delete => "-D",
        }
    }

    /// Whether a stored kind takes a row away: `-U` or `-D`.
    pub(crate) fn retracts(stored: i8) -> bool {
        stored & 1 == 1
    }
}
