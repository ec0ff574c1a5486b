//! `$storage`: what a table's bytes are kept for.

use headwater_core::maintenance::storage_use;
use headwater_spec::TypeKind::{self, BigInt};

use super::definition::{SystemTable, system_table};

pub static STORAGE: SystemTable = system_table! {
    name: "storage",
    rows: |table, _| storage_use(&table).await?,
    columns: |kept| {
        "held_by": TypeKind::STRING = kept.holder,
        "name": TypeKind::STRING = kept.name,
        "files": BigInt = kept.files,
        "bytes": BigInt = kept.bytes,
        "exclusive_bytes": BigInt = kept.exclusive_bytes,
    }
};
