//! The functions that take values of one type, or a list and a value to go with its items.
//!
//! DataFusion refuses them at once for two kinds of time, and for a list beside a decimal, as a
//! literal such as 1.5 is. These stand in for them until the types are corrected.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::functions::core;
use datafusion::functions_nested::array_has::ArrayHas;
use datafusion::functions_nested::{array_has, concat, position, remove, replace, resize};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use itertools::Itertools;

use super::common::{Operand, Purpose, common_type};
use crate::plans::delegate;

pub const EQUALS_ANY: &str = "equals_any";

/// DataFusion's, and what stands in for each.
pub fn lenient_functions() -> impl Iterator<Item = (Arc<ScalarUDF>, Arc<ScalarUDF>)> {
    let all = [
        core::coalesce(),
        core::greatest(),
        core::least(),
        core::nullif(),
        concat::array_append_udf(),
        concat::array_prepend_udf(),
        position::array_position_udf(),
        position::array_positions_udf(),
        remove::array_remove_udf(),
        remove::array_remove_n_udf(),
        remove::array_remove_all_udf(),
        resize::array_resize_udf(),
        replace::array_replace_udf(),
        replace::array_replace_n_udf(),
        replace::array_replace_all_udf(),
    ];
    let pairs = all.into_iter().map(|theirs| (Arc::clone(&theirs), lenient(theirs)));
    pairs.chain([(array_has::array_has_udf(), lenient(named_array_has()))])
}

pub fn lenient(theirs: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    lenient_as(theirs.name().to_owned(), theirs.aliases().to_vec(), theirs)
}

/// Stands in for the call that DataFusion makes of `= ANY (array)`.
pub fn equals_any() -> Arc<ScalarUDF> {
    lenient_as(EQUALS_ANY.to_owned(), Vec::new(), array_has::array_has_udf())
}

fn lenient_as(name: String, aliases: Vec<String>, theirs: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    let signature = Signature::user_defined(Volatility::Immutable);
    Arc::new(Lenient { name, aliases, theirs, signature }.into())
}

/// The function that one stands in for, or else itself.
pub fn original(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    let theirs = function.inner().downcast_ref::<Lenient>().map(|ours| Arc::clone(&ours.theirs));
    theirs.unwrap_or(function)
}

/// The same types, with one for the lists' items and the values.
pub fn with_one_item_type(function: &str, arguments: &[DataType]) -> Vec<DataType> {
    // Where an integer is a value, and no position or count.
    let takes_integer = |at: usize| match function {
        "array_has" | "array_append" | "array_prepend" | "array_positions" | "array_remove"
        | "array_remove_all" | "array_replace" | "array_replace_all" => true,
        "array_position" | "array_remove_n" => at == 1,
        "array_replace_n" => at < 3,
        "array_resize" => at == 2,
        _ => false,
    };
    let is_value = |at: usize, own: &DataType| {
        own.is_floating()
            || own.is_decimal()
            || own.is_temporal()
            || own.is_integer() && takes_integer(at)
    };
    let item = |(at, argument): (usize, &DataType)| match argument {
        DataType::List(item) => Some(item.data_type().clone()),
        own => is_value(at, own).then(|| own.clone()),
    };
    let items = arguments.iter().enumerate().filter_map(item);
    let items = items.map(|data_type| Operand { data_type, literal: None }).collect_vec();
    let is_mixed = !items.iter().map(|item| &item.data_type).all_equal();
    let Some(common) =
        common_type(&items, Purpose::Merge).filter(|common| is_mixed && common.is_primitive())
    else {
        return arguments.to_vec();
    };
    let in_common = |(at, argument): (usize, &DataType)| match argument {
        DataType::List(_) => DataType::new_list(common.clone(), true),
        own if is_value(at, own) => common.clone(),
        own => own.clone(),
    };
    arguments.iter().enumerate().map(in_common).collect()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Lenient {
    name: String,
    aliases: Vec<String>,
    theirs: Arc<ScalarUDF>,
    signature: Signature,
}

impl ScalarUDFImpl for Lenient {
    fn name(&self) -> &str {
        &self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    delegate! {
        to self.theirs;
        fn documentation(&self) -> Option<&Documentation>;
        fn return_type(&self, arguments: &[DataType]) -> Result<DataType>;
        fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef>;
        fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue>;
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let types = with_one_item_type(self.theirs.name(), arguments).into_iter();
        let fields = types.map(|own| Arc::new(Field::new("", own, true))).collect_vec();
        let coerced = fields_with_udf(&fields, self.theirs.as_ref())?;
        Ok(coerced.iter().map(|field| field.data_type().clone()).collect())
    }
}

/// What a statement gets that names `array_has`, so that its call is not taken for an `ANY`.
pub fn named_array_has() -> Arc<ScalarUDF> {
    Arc::new(ArrayHas::new().into())
}
