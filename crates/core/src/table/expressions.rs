//! The SQL that a table keeps: its `CHECK` constraints, and the defaults that are not constants.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::scalar::ScalarValue;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, arrow_schema, batch_of};

use super::Table;

/// Plans a table's SQL, alike for every session. The engine itself knows none.
pub trait Expressions: Debug + Send + Sync {
    /// An expression that needs no row.
    fn parse(&self, sql: &str) -> Result<Expr>;

    /// The same, ready to give a column's values as of now.
    fn value_for(&self, sql: &str, column: &DataField) -> Result<Arc<dyn PhysicalExpr>>;

    /// A condition on rows of these columns.
    fn condition(&self, sql: &str, fields: &[DataField]) -> Result<Arc<dyn PhysicalExpr>>;
}

impl Table {
    pub fn expressions(&self) -> Result<&dyn Expressions> {
        let expressions = self.place.resources.expressions.as_deref();
        expressions.ok_or_else(|| Error::internal("a table's SQL cannot be planned here"))
    }

    /// What some new rows get in a column that they say nothing of.
    pub fn default_values(&self, field: &DataField, rows: usize) -> Result<ArrayRef> {
        let Some(sql) = self.schema().default_expression(field) else {
            return match constant_default(field) {
                Some(value) => Ok(value?.to_array_of_size(rows)?),
                None => Ok(new_null_array(&field.kind().to_arrow(), rows)),
            };
        };
        let evaluate = || {
            let no_columns = batch_of(arrow_schema(&[]), Vec::new(), rows)?;
            Ok(self
                .expressions()?
                .value_for(sql, field)?
                .evaluate(&no_columns)?
                .into_array(rows)?)
        };
        evaluate().map_err(|error| in_default_of(field, error))
    }
}

/// A column's `DEFAULT`, if it is one that Paimon stores.
pub fn constant_default(field: &DataField) -> Option<Result<ScalarValue>> {
    let value = ScalarValue::from(field.default_text()?).cast_to(&field.kind().to_arrow());
    Some(value.map_err(|error| in_default_of(field, error.into())))
}

fn in_default_of(field: &DataField, error: Error) -> Error {
    error.context(format_args!("the default of column '{}'", field.name))
}
