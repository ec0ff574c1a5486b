//! What a column gets from a write that says nothing of it.

use arrow::array::{ArrayRef, new_null_array};
use datafusion::scalar::ScalarValue;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, arrow_schema, batch_of};

use super::{Expressions, Table};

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
