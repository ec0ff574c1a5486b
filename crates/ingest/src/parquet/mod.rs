//! Mends the footers of other programs' Parquet files, where the reader would lose or change rows.

mod foreign_field;
mod int96;
mod mend;

pub use self::foreign_field::{TAIL, footer_range, without_foreign_field};
pub use self::int96::{Int96Chunk, in_micros, micro_columns};
pub use self::mend::mended;
