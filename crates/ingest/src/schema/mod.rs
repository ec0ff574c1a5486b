//! The table's columns: which one a field of the input belongs to, and what new ones should be.

mod infer;
mod sql;
mod target;
mod value_type;
mod widen;

use headwater_core::operation::TableColumn;
use headwater_spec::options::MergeEngine;

pub use self::infer::Guesses;
pub use self::sql::create_table_sql;
pub use self::target::{Target, Unknown, column_name, find_name, is_unnamed, unnamed};
pub use self::value_type::ValueType;
pub use self::widen::widened;

/// A column of the table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub value_type: ValueType,
    pub nullable: bool,
    pub has_default: bool,
    /// Whether it is part of the primary key.
    pub key: bool,
    /// Whether the table is partitioned by it.
    pub partitions: bool,
    pub merge: Merge,
}

/// What a row does to the value that its key has in a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    Replace,
    /// The stored value may stay, as under `partial-update`.
    Fill,
    /// The two are aggregated, and a retraction takes its own value back.
    Aggregate,
}

impl Column {
    /// A column that admits NULL, has no default and is not in the key.
    pub fn new(name: impl Into<String>, value_type: ValueType) -> Self {
        Self {
            name: name.into(),
            value_type,
            nullable: true,
            has_default: false,
            key: false,
            partitions: false,
            merge: Merge::Replace,
        }
    }

    pub(super) fn admits_null(&self) -> bool {
        self.nullable && !self.key
    }
}

impl From<&TableColumn> for Column {
    fn from(column: &TableColumn) -> Self {
        let field = column.field();
        Self {
            name: field.name().clone(),
            value_type: ValueType {
                arrow: field.data_type().clone(),
                max_length: column.max_length(),
                precision: column.time_precision(),
            },
            nullable: field.is_nullable(),
            has_default: column.default_value().is_some(),
            key: column.is_key(),
            partitions: column.is_partition,
            merge: match column.merge_engine {
                _ if column.is_aggregated => Merge::Aggregate,
                MergeEngine::Deduplicate => Merge::Replace,
                _ => Merge::Fill,
            },
        }
    }
}

/// A change that `--evolve-schema` makes. Each holds the column as it is afterwards.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Add(Column),
    /// The new type holds every value of the old one. It never concerns a key column.
    Widen(Column),
}

impl Change {
    /// What leads from `old` to `new`, which has the same columns first.
    pub(super) fn between(old: &[Column], new: &[Column]) -> Vec<Self> {
        let changes = new.iter().enumerate().filter_map(|(index, column)| match old.get(index) {
            None => Some(Self::Add(column.clone())),
            Some(old) => (old != column).then(|| Self::Widen(column.clone())),
        });
        changes.collect()
    }
}
