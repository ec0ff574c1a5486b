//! [`TableColumn`]: what a program must know about a column to fill it.

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use datafusion::scalar::ScalarValue;
use headwater_base::{Error, Result};
use headwater_spec::options::MergeEngine;
use headwater_spec::{DataField, TableSchema, TypeKind};

use crate::table::constant_default;
use crate::write::check_column;

/// A column of a [`Writer`](super::Writer)'s table, with what its Arrow type does not say.
#[derive(Debug, Clone)]
pub struct TableColumn {
    field: DataField,
    is_key: bool,
    default_expression: Option<String>,
    #[doc(hidden)]
    pub is_partition: bool,
    #[doc(hidden)]
    pub merge_engine: MergeEngine,
    #[doc(hidden)]
    pub is_aggregated: bool,
}

impl TableColumn {
    #[doc(hidden)]
    pub fn all(schema: &TableSchema) -> Vec<Self> {
        // An option that does not parse is for the write to report.
        let options = &schema.options;
        let merge_engine = options.merge_engine().unwrap_or(MergeEngine::Deduplicate);
        let sequence = options.sequence_field().unwrap_or_default().0;
        let has_function = |name: &str| {
            let own = options.of_field::<String>(name, "aggregate-function").ok().flatten();
            own.or_else(|| options.default_aggregate_function().ok().flatten()).is_some()
        };
        let column = |field: &DataField| Self {
            field: field.clone(),
            is_key: schema.primary_keys.contains(&field.name),
            default_expression: schema.default_expression(field).map(Into::into),
            is_partition: schema.partition_keys.contains(&field.name),
            merge_engine,
            is_aggregated: merge_engine != MergeEngine::Deduplicate
                && has_function(&field.name)
                && !sequence.contains(&field.name),
        };
        schema.fields.iter().map(column).collect()
    }

    /// Refuses values of its type if storing them would drop digits from the times inside them.
    #[doc(hidden)]
    pub fn check_keeps_nested(&self, values: &ArrayRef) -> Result<()> {
        fn drops_digits(kind: &TypeKind) -> bool {
            match (kind, kind.map_types()) {
                (TypeKind::Row(fields), _) => fields.iter().any(|field| drops_digits(field.kind())),
                (TypeKind::Array(element), _) => drops_digits(&element.kind),
                (_, Some((key, value))) => drops_digits(&key.kind) || drops_digits(&value.kind),
                _ => kind.spare_digits() > 0,
            }
        }
        let (name, kind) = (&self.field.name, self.field.kind());
        if kind.is_nested() && drops_digits(kind) && *check_column(&self.field, values)? != **values
        {
            let why = Error::invalid(format!("a time would be rounded to fit {kind}"));
            return Err(why.in_column(name).into_constraint());
        }
        Ok(())
    }

    /// Its name, its Arrow type and whether it admits NULL.
    pub fn field(&self) -> Field {
        self.field.to_arrow()
    }

    /// Its comment.
    pub fn comment(&self) -> Option<&str> {
        self.field.description.as_deref()
    }

    /// Whether it is a `CHAR`, whose values count as padded to its length.
    pub fn is_padded(&self) -> bool {
        matches!(self.field.kind(), TypeKind::Char(_))
    }

    /// Whether it is part of the primary key.
    pub fn is_key(&self) -> bool {
        self.is_key
    }

    /// The most characters of a string or bytes of a binary value, if its type sets a limit.
    pub fn max_length(&self) -> Option<u32> {
        match self.field.kind() {
            kind if *kind == TypeKind::STRING || *kind == TypeKind::BYTES => None,
            TypeKind::Char(length)
            | TypeKind::VarChar(length)
            | TypeKind::Binary(length)
            | TypeKind::VarBinary(length) => Some(*length),
            _ => None,
        }
    }

    /// The declared digits of a second, in a time or a timestamp.
    pub fn time_precision(&self) -> Option<u8> {
        match self.field.kind() {
            TypeKind::Time(precision) | TypeKind::Timestamp { precision, .. } => Some(*precision),
            _ => None,
        }
    }

    /// The SQL of its `DEFAULT`, if that is worked out for each row, as `now()` is.
    pub fn default_expression(&self) -> Option<&str> {
        self.default_expression.as_deref()
    }

    /// Its `DEFAULT`, if that is a constant. That is an error if another engine stored one that is no
    /// constant of the column's type.
    pub fn default_value(&self) -> Option<Result<ScalarValue>> {
        constant_default(&self.field)
    }
}
