//! `+`, `-`, `*`, `/` and `%` on numbers.
//!
//! DataFusion's integers wrap around, and its decimals have the faults that [`super::decimal`]
//! lists. Its floats can give a NaN with a sign, which sorts below every number.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Scalar};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::{binary, try_binary};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, i256};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err};
use datafusion::logical_expr::binary::binary_numeric_coercion;
use datafusion::logical_expr::{ColumnarValue, Expr, ReturnFieldArgs, lit};
use headwater_core::read::with_canonical_nans;
use itertools::Itertools;

use super::Function;
use super::cast::{OnFailure, convert};
use super::decimal::{Digits, fits, power_of_ten, scaled};
use super::definition::{Call, Definition};

/// DataFusion's work on nested calls grows with the cube of their depth. Past this depth, a chain
/// such as `a + b + c + …` goes on within one call.
const MAX_DEPTH: usize = 4;

/// `arithmetic('+*', a, b, c)` is `(a + b) * c`.
pub static ARITHMETIC: Function = Function::new(|| {
    let definition = Definition::new("arithmetic", returns, evaluate);
    Definition { column_name: Some(column_name), is_strict: true, ..definition }.build()
});

/// Whether [`arithmetic`] takes this type.
pub fn is_number(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Float32 | DataType::Float64) || Digits::of(data_type).is_some()
}

pub fn arithmetic(left: Expr, operator: char, right: Expr) -> Expr {
    let calls = std::iter::successors(Some(&left), |call| ARITHMETIC.arguments(call)?.get(1));
    let is_deep = calls.count() > MAX_DEPTH;
    match left {
        Expr::ScalarFunction(mut chain) if is_deep => {
            chain.args[0] = lit(format!("{}{operator}", operators(&chain.args)));
            chain.args.push(right);
            Expr::ScalarFunction(chain)
        }
        left => ARITHMETIC.call([lit(operator.to_string()), left, right]),
    }
}

fn operators(arguments: &[Expr]) -> &str {
    arguments.first().and_then(|first| first.as_literal()?.try_as_str()?).unwrap_or_default()
}

/// The name that DataFusion gives the same expression.
fn column_name(arguments: &[Expr]) -> String {
    let operands = arguments.iter().skip(1).map(|operand| operand.schema_name().to_string());
    operands.interleave(operators(arguments).chars().map(String::from)).join(" ")
}

fn returns(arguments: &ReturnFieldArgs) -> Result<DataType> {
    let operators = arguments.scalar_arguments.first().and_then(|first| (*first)?.try_as_str()?);
    let mut types = arguments.arg_fields.iter().skip(1).map(|field| field.data_type());
    let first = types.next().cloned().unwrap_or(DataType::Null);
    let mut steps = operators.unwrap_or_default().chars().zip(types);
    steps.try_fold(first, |left, (operator, right)| result_type(&left, operator, right))
}

fn result_type(left: &DataType, operator: char, right: &DataType) -> Result<DataType> {
    let result = match (Digits::of(left), Digits::of(right)) {
        // Such as `rank() - row_number()`.
        _ if operator == '-' && left.is_unsigned_integer() && right.is_unsigned_integer() => {
            Some(DataType::Int64)
        }
        // It is BIGINT for a signed number beside a count, such as `row_number() - 1`.
        (Some(_), Some(_)) if left.is_integer() && right.is_integer() => {
            binary_numeric_coercion(left, right)
                .filter(DataType::is_integer)
                .or(Some(DataType::Int64))
        }
        (Some(left), Some(right)) => Some(left.after(operator, right).data_type()),
        _ if left == right => Some(left.clone()),
        _ => Some(DataType::Float64),
    };
    result
        .filter(|_| is_number(left) && is_number(right))
        .ok_or_else(|| plan_datafusion_err!("cannot work out {left} {operator} {right}"))
}

/// The values of an operand, or its one value for every row.
struct Operand {
    values: ArrayRef,
    is_scalar: bool,
}

impl Operand {
    fn new(value: &ColumnarValue) -> Result<Self> {
        Ok(match value {
            ColumnarValue::Array(values) => Self { values: Arc::clone(values), is_scalar: false },
            ColumnarValue::Scalar(value) => Self { values: value.to_array()?, is_scalar: true },
        })
    }

    fn converted(self, to: &DataType) -> Result<Self> {
        Ok(Self { values: convert(&self.values, to, OnFailure::Fail)?, ..self })
    }

    fn decimals(&self) -> &Decimal128Array {
        self.values.as_primitive::<Decimal128Type>()
    }

    /// The value of a scalar, which may be NULL.
    fn only(&self) -> Option<Option<i128>> {
        self.decimals().iter().next().filter(|_| self.is_scalar)
    }
}

fn evaluate(call: &Call) -> Result<ArrayRef> {
    let mut left = Operand::new(call.argument(1)?)?;
    for (operator, right) in call.text(0)?.chars().zip(call.arguments.iter().skip(2)) {
        let right = Operand::new(right)?;
        let is_scalar = left.is_scalar && right.is_scalar;
        left = Operand { values: apply(left, operator, right)?, is_scalar };
    }
    Ok(left.values)
}

fn apply(left: Operand, operator: char, right: Operand) -> Result<ArrayRef> {
    let result = result_type(left.values.data_type(), operator, right.values.data_type())?;
    let values = match (Digits::of(left.values.data_type()), Digits::of(right.values.data_type())) {
        (Some(a), Some(b)) if result.is_decimal() => {
            let both = Decimals(left.converted(&a.data_type())?, right.converted(&b.data_type())?);
            both.apply(a, operator, b)
                .map(|values| Arc::new(values.with_data_type(result.clone())) as _)
        }
        _ => of_one_type(left.converted(&result)?, operator, right.converted(&result)?),
    };
    values.map_err(|error| match error {
        ArrowError::ArithmeticOverflow(_) => exec_datafusion_err!(
            "overflow: the result of '{operator}' is out of range for {result}: CAST an operand \
             to a wider type, such as BIGINT, DECIMAL(38, 0) or DOUBLE"
        ),
        other => other.into(),
    })
}

fn of_one_type(left: Operand, operator: char, right: Operand) -> Result<ArrayRef, ArrowError> {
    let kernel = match operator {
        '+' => numeric::add,
        '-' => numeric::sub,
        '*' => numeric::mul,
        '/' => numeric::div,
        _ => numeric::rem,
    };
    let values = match (left.is_scalar, right.is_scalar) {
        (true, false) => kernel(&Scalar::new(left.values), &right.values),
        (false, true) => kernel(&left.values, &Scalar::new(right.values)),
        _ => kernel(&left.values, &right.values),
    };
    values.map(with_canonical_nans)
}

/// The left and the right operand.
struct Decimals(Operand, Operand);

type Outcome = Result<Decimal128Array, ArrowError>;

impl Decimals {
    fn apply(&self, a: Digits, operator: char, b: Digits) -> Outcome {
        let result = a.after(operator, b);
        let wide = i256::from_i128;
        // What brings each operand of a sum to the places of the result.
        let [p, q] = [a, b].map(|digits| power_of_ten(result.places - digits.places).unwrap_or(1));
        let q = if operator == '-' { -q } else { q };
        let cut = a.places + b.places - result.places;
        match operator {
            '+' | '-' if result.fit() => {
                self.each(|x, y| x.wrapping_mul(p).wrapping_add(y.wrapping_mul(q)))
            }
            '+' | '-' => self.checked(|x, y| (wide(x) * wide(p) + wide(y) * wide(q)).to_i128()),
            '*' if cut == 0 && result.fit() => self.each(i128::wrapping_mul),
            '*' if cut == 0 => self.checked(|x, y| match (i64::try_from(x), i64::try_from(y)) {
                (Ok(x), Ok(y)) => Some(i128::from(x) * i128::from(y)),
                _ => x.checked_mul(y),
            }),
            '*' => self.checked(|x, y| scaled(wide(x) * wide(y), -cut, 1)),
            '/' => self.dividing(|x, y| scaled(wide(x), result.places - a.places + b.places, y)),
            _ => {
                self.dividing(|x, y| (wide(x) * wide(p)).checked_rem(wide(y) * wide(q))?.to_i128())
            }
        }
    }

    /// An operation that cannot overflow.
    fn each(&self, operation: impl Fn(i128, i128) -> i128) -> Outcome {
        let Self(left, right) = self;
        match (left.only(), right.only()) {
            (Some(Some(x)), None) => Ok(right.decimals().unary(|y| operation(x, y))),
            (None, Some(Some(y))) => Ok(left.decimals().unary(|x| operation(x, y))),
            (Some(None), None) => Ok(Decimal128Array::new_null(right.values.len())),
            (None, Some(None)) => Ok(Decimal128Array::new_null(left.values.len())),
            _ => binary(left.decimals(), right.decimals(), operation),
        }
    }

    fn checked(&self, operation: impl Fn(i128, i128) -> Option<i128>) -> Outcome {
        self.try_each(|x, y| in_range(operation(x, y)))
    }

    fn dividing(&self, operation: impl Fn(i128, i128) -> Option<i128>) -> Outcome {
        self.try_each(|x, y| match y {
            0 => Err(ArrowError::DivideByZero),
            _ => in_range(operation(x, y)),
        })
    }

    fn try_each(&self, operation: impl Fn(i128, i128) -> Result<i128, ArrowError>) -> Outcome {
        let Self(left, right) = self;
        match (left.only(), right.only()) {
            (Some(Some(x)), None) => right.decimals().try_unary(|y| operation(x, y)),
            (None, Some(Some(y))) => left.decimals().try_unary(|x| operation(x, y)),
            (Some(None), None) => Ok(Decimal128Array::new_null(right.values.len())),
            (None, Some(None)) => Ok(Decimal128Array::new_null(left.values.len())),
            _ => try_binary(left.decimals(), right.decimals(), operation),
        }
    }
}

fn in_range(value: Option<i128>) -> Result<i128, ArrowError> {
    value.filter(|value| fits(*value)).ok_or_else(|| ArrowError::ArithmeticOverflow(String::new()))
}
