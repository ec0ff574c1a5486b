//! The functions that have no value for some numbers, such as `ln` and `sqrt`.
//!
//! DataFusion's can give a NaN with a sign, which is below every number. Most of them also fail
//! when asked whether they keep an order, and a sort by them then does.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::math;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use headwater_core::read::with_canonical_nans;

use crate::plans::delegate;

/// A worker finds a function by its name, so ours cannot have DataFusion's.
const SUFFIX: &str = "_or_nan";

pub static ALL: LazyLock<[Arc<ScalarUDF>; 14]> = LazyLock::new(|| {
    use math::{acos, acosh, asin, atanh, cos, cot, ln, log, log2, log10, power, sin, sqrt, tan};
    let all = [acos, acosh, asin, atanh, cos, cot, ln, log, log2, log10, power, sin, sqrt, tan];
    all.map(|theirs| theirs())
        .map(|theirs| Arc::new(OrNan { name: format!("{}{SUFFIX}", theirs.name()), theirs }.into()))
});

/// What stands in for one of DataFusion's functions, or else itself.
pub fn or_nan(theirs: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    let ours = ALL.iter().find(|ours| ours.name().strip_suffix(SUFFIX) == Some(theirs.name()));
    ours.cloned().unwrap_or(theirs)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OrNan {
    name: String,
    theirs: Arc<ScalarUDF>,
}

impl ScalarUDFImpl for OrNan {
    fn name(&self) -> &str {
        &self.name
    }

    delegate! {
        to self.theirs;
        fn signature(&self) -> &Signature;
        fn return_type(&self, arguments: &[DataType]) -> Result<DataType>;
    }

    fn is_strict(&self) -> bool {
        self.theirs.inner().is_strict()
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = arguments.number_rows;
        let values = self.theirs.invoke_with_args(arguments)?.into_array(rows)?;
        Ok(ColumnarValue::Array(with_canonical_nans(values)))
    }
}
