//! Mends what a scan of files gives: the required fields of a NULL struct are not NULL, and a NaN
//! may have a sign, which puts it below every number.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use headwater_base::Error;
use headwater_core::read::{hides_nulls, with_canonical_nans, with_nulls_handed_down};
use itertools::Itertools;

use crate::plans::Plan;

/// Other columns stay as they are, so that the reader can still leave out their unused fields.
pub fn mended(scan: Plan, files: &[Schema], state: &dyn Session) -> Result<Plan> {
    let stored = files.iter().flat_map(|file| file.fields());
    let names = stored.filter(|field| hides_nulls(field)).map(|f| f.name()).unique().collect_vec();
    let needs_mending =
        |field: &FieldRef| field.data_type().is_floating() || names.contains(&field.name());
    let schema = scan.schema();
    if !schema.fields().iter().any(needs_mending) {
        return Ok(scan);
    }
    let function = Arc::new(ScalarUDF::from(Mend(Signature::any(1, Volatility::Immutable))));
    let column = |(index, field): (usize, &FieldRef)| -> Result<_> {
        let mut expr: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), index));
        if needs_mending(field) {
            let options = Arc::clone(state.config().options());
            let call = ScalarFunctionExpr::try_new(function.clone(), vec![expr], &schema, options);
            expr = Arc::new(call?);
        }
        Ok((expr, field.name().clone()))
    };
    let columns: Vec<_> = schema.fields().iter().enumerate().map(column).try_collect()?;
    Ok(Arc::new(ProjectionExec::try_new(columns, scan)?))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Mend(Signature);

fn only<T>(arguments: &[T]) -> Result<&T> {
    Ok(arguments.first().ok_or_else(|| Error::internal("a function lacks its argument"))?)
}

impl ScalarUDFImpl for Mend {
    fn name(&self) -> &str {
        "mend"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        only(arguments).cloned()
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        only(call.arg_fields).cloned()
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let array = only(&call.args)?.to_array(call.number_rows)?;
        Ok(ColumnarValue::Array(with_canonical_nans(with_nulls_handed_down(&array)?)))
    }
}
