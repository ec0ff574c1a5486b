//! [`Schema`]: a table's columns, keys and options, for Rust code.

use datafusion::arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use headwater_base::Result;
use headwater_core::operation::TableColumn;
use headwater_spec::{DataField, DataType, Options, TableSchema, TypeKind};

/// The definition of a table: one that exists, or one for [`Headwater::create_table`](crate::Headwater::create_table).
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Schema(pub(crate) TableSchema);

impl Schema {
    /// These columns, each in the Paimon type that holds its Arrow type. There is no key yet.
    pub fn from_arrow(columns: &ArrowSchema) -> Result<Self> {
        let column = |field: &Field| {
            let kind =
                TypeKind::from_arrow(field.data_type()).map_err(|e| e.in_column(field.name()))?;
            Ok(DataField::new(0, field.name(), DataType { kind, nullable: field.is_nullable() }))
        };
        let fields = columns.fields().iter().map(|field| column(field)).collect::<Result<_>>()?;
        Ok(Self(TableSchema::first(fields, Vec::new(), Vec::new(), Options::default())))
    }

    /// Rows that agree in these columns replace each other. The table makes the columns `NOT NULL`.
    pub fn with_primary_key(
        mut self,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.0.primary_keys = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Keeps the rows that agree in these columns in a folder of their own.
    pub fn with_partition_keys(
        mut self,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.0.partition_keys = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets a table option, such as `bucket`.
    pub fn with_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.options.set(key, value);
        self
    }

    /// Sets the table's comment.
    pub fn with_comment(mut self, comment: impl Into<String>) -> Self {
        self.0.comment = Some(comment.into());
        self
    }

    /// The columns as queries return them.
    pub fn to_arrow(&self) -> SchemaRef {
        self.0.to_arrow()
    }

    /// The same columns, with their limits and defaults.
    pub fn columns(&self) -> Vec<TableColumn> {
        TableColumn::all(&self.0)
    }

    /// The columns of the primary key. An append table has none.
    pub fn primary_key(&self) -> &[String] {
        &self.0.primary_keys
    }

    /// The columns that the table is partitioned by.
    pub fn partition_keys(&self) -> &[String] {
        &self.0.partition_keys
    }

    /// The columns that have an index.
    pub fn indexed_columns(&self) -> impl Iterator<Item = &str> {
        self.0.indexed_fields().into_iter().map(|field| field.name.as_str())
    }

    /// The name and the SQL of each `CHECK` constraint.
    pub fn checks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.checks()
    }

    /// The options that are set, by key.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.options.iter()
    }

    /// The table's comment.
    pub fn comment(&self) -> Option<&str> {
        self.0.comment.as_deref()
    }
}
