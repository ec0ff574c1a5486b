//! The scalar functions of DuckDB and Spark that are another spelling of what we have.
//!
//! A call is written out when its types are corrected, so it follows the session's zone and the
//! rules for numbers as that spelling does. `datafusion-spark` has some of these names, but for
//! fewer types, and its sums of days wrap around.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{Field, FieldRef, IntervalUnit};
use datafusion::common::{DFSchema, Result, internal_err, plan_err};
use datafusion::functions::expr_fn::{date_part, to_char};
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility, ident, lit,
};
use datafusion_spark::function::datetime::last_day;
use itertools::Itertools;

use super::casts::text_of;
use super::common::{Purpose, is_interval};
use super::scope::Scope;
use crate::sql::corrections::functions::{COUNT_UNITS, EXTRACT_MATCH, arithmetic};

const OF_TIME: &str = "(time)";
const OF_TWO_TIMES: &str = "(end, start) for days, or ('unit', start, end)";
const OF_DAYS: &str = "(date, days) or (time, interval)";

/// Each name, with the arguments that it takes.
const ALL: [(&str, &str); 27] = [
    ("year", OF_TIME),
    ("isoyear", OF_TIME),
    ("quarter", OF_TIME),
    ("month", OF_TIME),
    ("monthname", OF_TIME),
    ("week", OF_TIME),
    ("weekofyear", OF_TIME),
    ("day", OF_TIME),
    ("dayname", OF_TIME),
    ("dayofmonth", OF_TIME),
    ("dayofweek", OF_TIME),
    ("dayofyear", OF_TIME),
    ("isodow", OF_TIME),
    ("hour", OF_TIME),
    ("minute", OF_TIME),
    ("second", OF_TIME),
    ("millisecond", OF_TIME),
    ("microsecond", OF_TIME),
    ("date_diff", OF_TWO_TIMES),
    ("datediff", OF_TWO_TIMES),
    ("date_add", OF_DAYS),
    ("date_sub", OF_DAYS),
    ("add_months", "(date, months)"),
    ("last_day", "(date)"),
    ("if", "(condition, value, otherwise)"),
    ("array", "(value, …)"),
    ("regexp_extract", "(text, pattern [, group])"),
];

pub static SHORTHANDS: LazyLock<[Arc<ScalarUDF>; ALL.len()]> = LazyLock::new(|| {
    ALL.map(|(name, takes)| {
        let any = vec![TypeSignature::VariadicAny, TypeSignature::Nullary];
        let signature = Signature::one_of(any, Volatility::Immutable);
        Arc::new(Shorthand { name, takes, signature }.into())
    })
});

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Shorthand {
    name: &'static str,
    takes: &'static str,
    signature: Signature,
}

impl ScalarUDFImpl for Shorthand {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on its arguments' values", self.name)
    }

    /// The type is that of what the call stands for.
    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let (mut columns, mut arguments) = (Vec::new(), Vec::new());
        for (position, field) in call.arg_fields.iter().enumerate() {
            let literal = call.scalar_arguments.get(position).copied().flatten();
            let name = position.to_string();
            arguments.push(literal.map_or_else(|| ident(&name), |value| lit(value.clone())));
            columns.push(Field::new(name, field.data_type().clone(), true));
        }
        let schema = DFSchema::from_unqualified_fields(columns.into(), Default::default())?;
        let scope = Scope { schema: &schema, zone: &"UTC".into(), outer: &[] };
        let data_type = scope.written_out(self, &arguments)?.get_type(&schema)?;
        Ok(Arc::new(Field::new(self.name, data_type, true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("{} runs only in a plan that has been analyzed: use it in a query", self.name)
    }
}

impl Scope<'_> {
    pub(super) fn written_out(&self, function: &Shorthand, arguments: &[Expr]) -> Result<Expr> {
        let Shorthand { name, takes, .. } = *function;
        let is = |test: fn(&DataType) -> bool, value: &Expr| match self.type_of(value) {
            Dictionary(_, own) => test(&own),
            own => own.is_null() || test(&own),
        };
        let is_day = |value| is(|t| t.is_string() || matches!(t, Date32 | Timestamp(..)), value);
        let is_count = |value| is(DataType::is_integer, value);
        let date = |value: &Expr| self.coerce(value.clone(), &Date32);
        let time = |value: &Expr| match self.type_of(value) {
            own if own.is_temporal() => Ok(value.clone()),
            _ => self.with_microseconds(value.clone()),
        };
        let binary = |a: Expr, op, b: Expr| self.binary(BinaryExpr::new(a.into(), op, b.into()));
        let sign = if name == "date_sub" { Operator::Minus } else { Operator::Plus };
        match (name, arguments) {
            ("monthname" | "dayname", [value]) if is_day(value) => {
                let pattern = if name == "dayname" { "FMDay" } else { "FMMonth" };
                self.call(to_char(time(value)?, lit(pattern)))
            }
            ("monthname" | "dayname", _) => self.refuse(function, arguments),
            (_, [value])
                if takes == OF_TIME && (is_day(value) || is(DataType::is_temporal, value)) =>
            {
                self.part_of(name, time(value)?)
            }
            ("date_diff" | "datediff", [end, start]) if is_day(end) && is_day(start) => {
                binary(date(end)?, Operator::Minus, date(start)?)
            }
            ("date_diff" | "datediff", [unit, start, end])
                if text_of(unit).is_some() && is_day(start) && is_day(end) =>
            {
                let [start, end] = [start, end].map(|time| self.with_microseconds(time.clone()));
                let [start, end] = self.unified([start?, end?], Purpose::Merge)?;
                Ok(COUNT_UNITS.call([unit.clone(), start, end]))
            }
            ("date_add" | "date_sub", [value, days]) if is_day(value) && is_count(days) => {
                binary(date(value)?, sign, self.coerce(days.clone(), &Int64)?)
            }
            ("date_add" | "date_sub", [value, span]) if is_day(value) && is(is_interval, span) => {
                binary(time(value)?, sign, span.clone())
            }
            ("add_months", [value, months]) if is_day(value) && is_count(months) => {
                let months = self.coerce(months.clone(), &Int32)?;
                let span = self.coerce(months, &Interval(IntervalUnit::YearMonth))?;
                date(&binary(date(value)?, sign, span)?)
            }
            ("last_day", [value]) if is_day(value) => Ok(last_day().call(vec![date(value)?])),
            ("if", [test, value, otherwise]) if is(|own| *own == Boolean, test) => {
                let choice = (self.coerce(test.clone(), &Boolean)?.into(), value.clone().into());
                self.case(Case::new(None, vec![choice], Some(otherwise.clone().into())))
            }
            ("array", _) => self.call(make_array(arguments.to_vec())),
            ("regexp_extract", [text, pattern, group @ ..])
                if is(DataType::is_string, text)
                    && is(DataType::is_string, pattern)
                    && group.len() <= 1
                    && group.iter().all(is_count) =>
            {
                Ok(EXTRACT_MATCH.call(arguments))
            }
            _ => self.refuse(function, arguments),
        }
    }

    /// A whole number, where `extract` gives seconds with their fraction.
    fn part_of(&self, name: &str, time: Expr) -> Result<Expr> {
        let (unit, divisor) = match name {
            "weekofyear" => ("week", None),
            "dayofmonth" => ("day", None),
            "dayofweek" => ("dow", None),
            "dayofyear" => ("doy", None),
            "second" => ("microsecond", Some(1_000_000_i32)),
            "millisecond" => ("microsecond", Some(1_000)),
            unit => (unit, None),
        };
        let part = self.call(date_part(lit(unit), time))?;
        Ok(divisor.into_iter().fold(part, |part, divisor| arithmetic(part, '/', lit(divisor))))
    }

    fn refuse(&self, function: &Shorthand, arguments: &[Expr]) -> Result<Expr> {
        let given = arguments.iter().map(|argument| self.type_of(argument)).join(", ");
        plan_err!("{} takes {}, and not ({given})", function.name, function.takes)
    }
}
