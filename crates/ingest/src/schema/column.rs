//! What reading needs to know of the table's columns.

use arrow::datatypes::Field;
use headwater_base::Result;
use headwater_core::operation::TableColumn;
use headwater_spec::options::MergeEngine;

use super::ValueType;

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
    /// Whether each row replaces the value that its key has. Under `partial-update` it may not.
    pub is_replaced: bool,
    /// Whether a key's values are aggregated, so that a retraction takes its own value back.
    pub is_aggregated: bool,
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
            is_replaced: true,
            is_aggregated: false,
        }
    }

    pub fn admits_null(&self) -> bool {
        self.nullable && !self.key
    }

    /// It admits NULL in any case: the writer is the one to refuse that.
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.value_type.arrow.clone(), true)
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
            has_default: column.default_value().is_some() || column.default_expression().is_some(),
            key: column.is_key(),
            partitions: column.is_partition,
            is_replaced: column.merge_engine == MergeEngine::Deduplicate,
            is_aggregated: column.is_aggregated,
        }
    }
}

/// The table as it is now. It is asked seldom, and on a thread that may wait.
pub trait TableView: Send + Sync {
    fn columns(&self) -> Result<Vec<Column>>;

    /// Whether it has a row: any, or one that is not NULL in this column.
    fn has_values(&self, column: Option<&str>) -> Result<bool>;
}
