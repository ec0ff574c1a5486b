//! `corr`. By group, DataFusion's sums squares, which drowns the differences between large values
//! such as epochs. This is the one that it has for a whole table, run for each group.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::functions_aggregate::correlation;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

use crate::plans::delegate;

pub static CORRELATION: LazyLock<Arc<AggregateUDF>> =
    LazyLock::new(|| Arc::new(Correlation(correlation::Correlation::new()).into()));

#[derive(Debug, PartialEq, Eq, Hash)]
struct Correlation(correlation::Correlation);

impl AggregateUDFImpl for Correlation {
    fn name(&self) -> &str {
        "exact_corr"
    }

    delegate! {
        to self.0;
        fn signature(&self) -> &Signature;
        fn return_type(&self, arguments: &[DataType]) -> Result<DataType>;
        fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>>;
        fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>>;
    }
}
