//! Looks values up in JSON text, with the functions of `datafusion-functions-json`.
//!
//! Those that return its union of JSON types are left out, since no column stores one.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::{cast, nullif};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion_functions_json::udfs;
use itertools::Itertools;

use super::Function;
use crate::plans::delegate;

/// `json -> key`, which is JSON text.
pub static JSON_STEP: Function =
    Function::new(|| Lookup::step("json_step", "->", udfs::json_get_json_udf()));

/// `json ->> key`, where a string has no quotes and JSON's null is NULL.
pub static JSON_STEP_TO_TEXT: Function =
    Function::new(|| Lookup::step("json_step_to_text", "->>", udfs::json_as_text_udf()));

/// Those that a statement calls by name.
pub static JSON_FUNCTIONS: LazyLock<[Arc<ScalarUDF>; 10]> = LazyLock::new(|| {
    let theirs = [
        udfs::json_as_text_udf(),
        udfs::json_contains_udf(),
        udfs::json_get_array_udf(),
        udfs::json_get_bool_udf(),
        udfs::json_get_float_udf(),
        udfs::json_get_int_udf(),
        udfs::json_get_json_udf(),
        udfs::json_get_str_udf(),
        udfs::json_length_udf(),
        udfs::json_object_keys_udf(),
    ];
    theirs.map(|theirs| Arc::new(Lookup::new(theirs).into()))
});

/// One of the crate's, for NULL and every kind of integer too, whose result is a plain column.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Lookup {
    name: String,
    operator: Option<&'static str>,
    theirs: Arc<ScalarUDF>,
    signature: Signature,
}

impl Lookup {
    fn new(theirs: Arc<ScalarUDF>) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable);
        Self { name: theirs.name().to_owned(), operator: None, theirs, signature }
    }

    fn step(name: &str, operator: &'static str, theirs: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
        let name = name.to_owned();
        Arc::new(Self { name, operator: Some(operator), ..Self::new(theirs) }.into())
    }
}

impl ScalarUDFImpl for Lookup {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    delegate! {
        to self.theirs;
        fn return_type(&self, arguments: &[DataType]) -> Result<DataType>;
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let mut names = arguments.iter().map(Expr::schema_name);
        Ok(match self.operator {
            Some(operator) => names.join(&format!(" {operator} ")),
            None => format!("{}({})", self.name, names.join(",")),
        })
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let name = self.operator.unwrap_or(&self.name);
        let coerce = |(position, own): (usize, &DataType)| {
            let own = if let DataType::Dictionary(_, values) = own { values } else { own };
            match own {
                DataType::Null => Ok(DataType::Utf8),
                _ if own.is_string() => Ok(own.clone()),
                _ if position == 0 => plan_err!("{name} takes JSON as text, and not {own}"),
                _ if own.is_integer() => Ok(DataType::Int64),
                DataType::List(_) if self.operator.is_none() => Ok(own.clone()),
                DataType::Boolean => {
                    plan_err!("{name} has a condition for its key: put the lookup in brackets")
                }
                _ => plan_err!("{name} takes a key or a position, and not {own}"),
            }
        };
        arguments.iter().enumerate().map(coerce).collect()
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (json, has_no_answer): (_, fn(Option<&str>) -> bool) = match &call.args[..] {
            // The crate takes the key '0' for a position in an array, as only a path does.
            [json, key] if self.operator.is_some() && may_spell_position(key) => {
                (json.clone(), |text| text.is_some_and(|text| text.trim_start().starts_with('[')))
            }
            // It finds that NULL contains nothing.
            [json, ..] if self.name == "json_contains" => (json.clone(), |text| text.is_none()),
            _ => return self.theirs.invoke_with_args(call),
        };
        let answers = |values: ArrayRef| {
            let texts = cast(&json.to_array(values.len())?, &DataType::Utf8View)?;
            let tests = texts.as_string_view().iter().map(|text| Some(has_no_answer(text)));
            Result::<_>::Ok(nullif(&values, &tests.collect::<BooleanArray>())?)
        };
        Ok(match self.theirs.invoke_with_args(call)? {
            ColumnarValue::Array(values) => answers(values)?.into(),
            ColumnarValue::Scalar(value) => {
                ScalarValue::try_from_array(&answers(value.to_array()?)?, 0)?.into()
            }
        })
    }
}

fn may_spell_position(key: &ColumnarValue) -> bool {
    match key {
        ColumnarValue::Array(keys) => keys.data_type().is_string(),
        ColumnarValue::Scalar(key) => {
            key.try_as_str().flatten().is_some_and(|text| text.parse::<isize>().is_ok())
        }
    }
}
