//! How a function of ours is declared and called.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::compute::cast as arrow_cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, internal_datafusion_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

/// A scalar function that takes its arguments in the types that they have.
pub struct Function(LazyLock<Arc<ScalarUDF>>);

impl Function {
    pub(super) const fn new(define: fn() -> Arc<ScalarUDF>) -> Self {
        Self(LazyLock::new(define))
    }

    pub fn udf(&self) -> Arc<ScalarUDF> {
        Arc::clone(&self.0)
    }

    pub fn call(&self, arguments: impl Into<Vec<Expr>>) -> Expr {
        Expr::ScalarFunction(ScalarFunction::new_udf(self.udf(), arguments.into()))
    }

    /// The arguments of `expr`, if it is a call of this function.
    pub fn arguments<'a>(&self, expr: &'a Expr) -> Option<&'a [Expr]> {
        match expr {
            Expr::ScalarFunction(call) if Arc::ptr_eq(call.func.inner(), self.0.inner()) => {
                Some(&call.args)
            }
            _ => None,
        }
    }
}

pub type Returns = fn(&ReturnFieldArgs) -> Result<DataType>;

pub type Evaluate = fn(&Call) -> Result<ArrayRef>;

#[derive(Debug)]
pub struct Definition {
    pub name: &'static str,
    pub signature: Signature,
    pub returns: Returns,
    pub evaluate: Evaluate,
    /// The name of a column that the call computes, if that is not the call's own text.
    pub column_name: Option<fn(&[Expr]) -> String>,
    /// Whether any NULL argument gives NULL, which lets a filter turn an outer join into an inner.
    pub is_strict: bool,
}

impl Definition {
    pub(super) fn new(name: &'static str, returns: Returns, evaluate: Evaluate) -> Self {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self { name, signature, returns, evaluate, column_name: None, is_strict: false }
    }

    pub(super) fn build(self) -> Arc<ScalarUDF> {
        Arc::new(self.into())
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Definition {}

impl Hash for Definition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Definition {
    fn name(&self) -> &str {
        self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        use itertools::Itertools;
        Ok(match self.column_name {
            Some(name) => name(arguments),
            None => format!("{}({})", self.name, arguments.iter().map(Expr::schema_name).join(",")),
        })
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_strict(&self) -> bool {
        self.is_strict
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Err(internal_datafusion_err!("the type of {} depends on its arguments' values", self.name))
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(self.name, (self.returns)(&arguments)?, true)))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // The optimizer tries a condition with an untyped NULL for a column.
        let is_untyped = |first: &ColumnarValue| first.data_type().is_null();
        if arguments.args.first().is_some_and(is_untyped) {
            return ScalarValue::try_new_null(arguments.return_type()).map(ColumnarValue::Scalar);
        }
        let is_scalar = arguments.args.iter().all(|a| matches!(a, ColumnarValue::Scalar(_)));
        let call = Call {
            arguments: &arguments.args,
            rows: if is_scalar { 1 } else { arguments.number_rows },
            result: arguments.return_type(),
        };
        let values = (self.evaluate)(&call)?;
        Ok(match is_scalar {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?),
            false => ColumnarValue::Array(values),
        })
    }
}

/// One batch of a function's arguments.
pub struct Call<'a> {
    pub arguments: &'a [ColumnarValue],
    pub rows: usize,
    pub result: &'a DataType,
}

impl Call<'_> {
    pub(super) fn argument(&self, position: usize) -> Result<&ColumnarValue> {
        let missing = || exec_datafusion_err!("a function lacks argument {}", position + 1);
        self.arguments.get(position).ok_or_else(missing)
    }

    pub(super) fn array(&self, position: usize) -> Result<ArrayRef> {
        self.argument(position)?.to_array(self.rows)
    }

    pub(super) fn strings(&self, position: usize) -> Result<StringViewArray> {
        Ok(arrow_cast(&self.array(position)?, &DataType::Utf8View)?.as_string_view().clone())
    }

    pub(super) fn constant(&self, position: usize) -> Result<&ScalarValue> {
        match self.argument(position)? {
            ColumnarValue::Scalar(value) => Ok(value),
            _ => Err(exec_datafusion_err!("argument {} must be a constant", position + 1)),
        }
    }

    /// A constant string. NULL counts as empty.
    pub(super) fn text(&self, position: usize) -> Result<&str> {
        Ok(self.constant(position)?.try_as_str().flatten().unwrap_or_default())
    }
}

/// The type of a function that returns what one of its arguments has.
pub fn type_of<const POSITION: usize>(arguments: &ReturnFieldArgs) -> Result<DataType> {
    let field = arguments.arg_fields.get(POSITION);
    let missing = || exec_datafusion_err!("a function lacks argument {}", POSITION + 1);
    Ok(field.ok_or_else(missing)?.data_type().clone())
}
