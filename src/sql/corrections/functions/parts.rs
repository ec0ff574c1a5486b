//! `date_part`, where DataFusion's goes wrong.

use std::sync::Arc;

use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::functions::datetime::date_part;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::Function;
use super::definition::{Call, Definition};
use crate::plans::delegate;

/// Those within an interval's minute. DataFusion's drops the fraction after two seconds.
pub static MICROSECONDS: Function = Function::new(|| {
    let evaluate =
        |call: &Call| Ok(compute::date_part(&call.array(0)?, compute::DatePart::Microsecond)?);
    Definition::new("interval_microseconds", |_| Ok(DataType::Int32), evaluate).build()
});

/// DataFusion compares a timestamp with two New Years in the place of its year, and with NULL where
/// one is out of range or the zone's clocks skip it. A worker finds the same values by the name.
pub static DATE_PART: Function = Function::new(|| Arc::new(DatePart(date_part()).into()));

#[derive(Debug, PartialEq, Eq, Hash)]
struct DatePart(Arc<ScalarUDF>);

impl ScalarUDFImpl for DatePart {
    delegate! {
        to self.0;
        fn name(&self) -> &str;
        fn signature(&self) -> &Signature;
        fn return_type(&self, arguments: &[DataType]) -> Result<DataType>;
        fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef>;
        fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue>;
    }

    fn preimage(
        &self,
        arguments: &[Expr],
        value: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        Ok(match self.0.preimage(arguments, value, context)? {
            PreimageResult::Range { interval, .. } if interval.is_unbounded() => {
                PreimageResult::None
            }
            other => other,
        })
    }
}
