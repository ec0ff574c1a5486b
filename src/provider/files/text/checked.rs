//! A column whose values each come with what is wrong with them, if anything.
//!
//! A `WHERE` may yet drop a row that does not fit the table, so the error waits until the value is used.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result as DataFusionResult;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use headwater_base::{Error, Result};
use headwater_ingest::query::PartColumn;

fn fields(values: &DataType) -> Fields {
    vec![Field::new("value", values.clone(), true), Field::new("problem", DataType::Utf8, true)]
        .into()
}

pub fn data_type(values: &DataType) -> DataType {
    DataType::Struct(fields(values))
}

pub fn value_type(checked: &DataType) -> &DataType {
    match checked {
        DataType::Struct(fields) => fields.first().map_or(checked, |value| value.data_type()),
        other => other,
    }
}

pub fn array(PartColumn { array, problems }: PartColumn) -> Result<ArrayRef> {
    let messages = if problems.is_empty() {
        StringArray::new_null(array.len())
    } else {
        let mut messages = vec![None; array.len()];
        for (row, message) in problems {
            messages[row].get_or_insert(message);
        }
        messages.into_iter().collect()
    };
    let fields = fields(array.data_type());
    Ok(Arc::new(StructArray::try_new(fields, vec![array, Arc::new(messages)], None)?))
}

/// The values of such a column, or the first of its problems as an error.
pub fn value(checked: Expr) -> Expr {
    ScalarUDF::from(Check(Signature::any(1, Volatility::Immutable))).call(vec![checked])
}

/// Whether an expression calls [`value`].
pub fn is_in(expr: &Arc<dyn PhysicalExpr>) -> bool {
    let is_check = |e: &Arc<dyn PhysicalExpr>| {
        Ok(e.downcast_ref::<ScalarFunctionExpr>()
            .is_some_and(|call| call.fun().inner().is::<Check>()))
    };
    expr.exists(is_check).unwrap_or(true)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Check(Signature);

impl ScalarUDFImpl for Check {
    fn name(&self) -> &str {
        "file_value"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> DataFusionResult<DataType> {
        Ok(arguments.first().map_or(DataType::Null, |checked| value_type(checked).clone()))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let checked =
            call.args.first().map(|value| value.to_array(call.number_rows)).transpose()?;
        let parts = checked.as_ref().and_then(|checked| checked.as_struct_opt());
        let Some([values, problems]) = parts.map(StructArray::columns) else {
            return Err(Error::internal("a file's column is not a checked one").into());
        };
        match problems.as_string::<i32>().iter().flatten().next() {
            Some(problem) => Err(Error::invalid(problem).into()),
            None => Ok(ColumnarValue::Array(Arc::clone(values))),
        }
    }
}
