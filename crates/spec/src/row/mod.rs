//! Single values and rows: as bytes, as text and as hashes.

mod binary_row;
mod datum;
pub mod hash;
mod kind;
mod text;

pub use self::binary_row::BinaryRow;
pub use self::datum::Datum;
pub use self::kind::RowKind;
