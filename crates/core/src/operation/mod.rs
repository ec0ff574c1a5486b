//! What a user does to a table, from end to end: writes, and changes to the table as a whole.

mod alter;
mod changed_keys;
mod column;
mod create;
mod edits;
mod held;
mod index;
mod log_rows;
mod partitions;
mod purge;
mod redefine;
mod restore;
mod small_insert;
#[cfg(test)]
mod tests;
mod write;
mod writer;

pub use self::alter::alter_table;
pub use self::column::TableColumn;
pub use self::create::NewTable;
pub use self::edits::{Action, Edits, identity};
pub use self::held::{HeldWrites, Needs};
pub use self::index::schema_with_index;
pub use self::partitions::Partitions;
pub use self::purge::{orphan_cutoff, purge};
pub use self::restore::restore;
pub use self::small_insert::SmallInsert;
pub use self::write::{Route, Write, Written};
pub use self::writer::{WriteBatch, Writer};
