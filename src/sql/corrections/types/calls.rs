//! Calls of DataFusion's scalar functions.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType::*;
use datafusion::arrow::datatypes::DataType::{self};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::execution::SessionStateDefaults;
use datafusion::functions::expr_fn::{log2, log10};
use datafusion::functions_nested::expr_fn::{array_remove_all, array_replace_all};
use datafusion::logical_expr::expr::{Case, ScalarFunction};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, ScalarUDF, cast, lit, when};
use itertools::Itertools;

use super::casts::text_of;
use super::common::{Purpose, is_interval};
use super::elements::{original, with_one_item_type};
use super::scope::Scope;
use crate::plans::replace;
use crate::sql::corrections::functions::{
    BIN_TIME, DATE_PART, Digits, EXACT_CAST, FORMAT_TIME, INTERVAL, MICROSECONDS, PARSE_TIME,
    TIMEZONE, TO_WHOLE, TRUNCATE_TIME, arithmetic, has_nanoseconds, is_number, or_nan,
};

/// An application may have given one of their names to a function of its own.
static BUILT_IN: LazyLock<HashSet<TypeId>> = LazyLock::new(|| {
    let all = SessionStateDefaults::default_scalar_functions();
    all.iter().map(|function| (function.inner().as_ref() as &dyn Any).type_id()).collect()
});

impl Scope<'_> {
    pub(super) fn call(&self, call: Expr) -> Result<Expr> {
        if let Some([value, to, ..]) = EXACT_CAST.arguments(&call)
            && self.type_of(value) == self.type_of(to)
        {
            return Ok(value.clone());
        }
        if let Some([zone, time]) = TIMEZONE.arguments(&call) {
            let time = match self.type_of(time) {
                Timestamp(..) => time.clone(),
                _ => self.coerce(time.clone(), &self.zoned(TimeUnit::Microsecond))?,
            };
            let call = TIMEZONE.call([zone.clone(), time]);
            let local = self.in_session_zone(&self.type_of(&call));
            return self.coerce(call, &local);
        }
        let Expr::ScalarFunction(ScalarFunction { func, mut args }) = call else { return Ok(call) };
        if let Some(shorthand) = func.inner().downcast_ref() {
            return self.written_out(shorthand, &args);
        }
        let func = original(func);
        if !BUILT_IN.contains(&(func.inner().as_ref() as &dyn Any).type_id()) {
            return Ok(Expr::ScalarFunction(ScalarFunction { func, args }));
        }
        if let Some(ours) = self.replacement(&func, &args)? {
            return Ok(ours);
        }
        self.correct_arguments(func.name(), &mut args)?;
        Ok(or_nan(func).call(args))
    }

    fn correct_arguments(&self, function: &str, arguments: &mut [Expr]) -> Result<()> {
        let mut each = |rewrite: &dyn Fn(Expr) -> Result<Expr>| {
            arguments.iter_mut().try_for_each(|argument| replace(argument, rewrite))
        };
        match function {
            "concat" | "concat_ws" => each(&|value| self.as_text(value)),
            "log" | "power" | "nanvl" | "atan2" => each(&|value| self.without_decimal(value)),
            // Its type goes by the places, if they are a literal without a cast.
            "round" => arguments
                .iter_mut()
                .skip(1)
                .try_for_each(|places| self.coerce_in_place(places, &Int32)),
            "date_part" => each(&|value| match self.type_of(&value) {
                Duration(_) => self.coerce(value, &INTERVAL),
                _ => Ok(value),
            }),
            "coalesce" | "nvl" | "nullif" | "greatest" | "least" | "make_array" => {
                self.unify(arguments, Purpose::Merge).map(drop)
            }
            "get_field" | "map_extract" => self.correct_key(arguments),
            "nvl2" => self.unify(arguments.iter_mut().skip(1), Purpose::Merge).map(drop),
            _ if function.starts_with("array_") => self.unify_elements(function, arguments),
            _ => Ok(()),
        }
    }

    pub(super) fn without_decimal(&self, value: Expr) -> Result<Expr> {
        if self.type_of(&value).is_decimal() { self.coerce(value, &Float64) } else { Ok(value) }
    }

    /// A number that is looked up in a map has the type of the keys, if it has that value there.
    fn correct_key(&self, arguments: &mut [Expr]) -> Result<()> {
        let [map, key] = arguments else { return Ok(()) };
        let Map(entries, _) = self.type_of(map) else { return Ok(()) };
        let Struct(fields) = entries.data_type() else { return Ok(()) };
        let Some(own) = fields.first().map(|keys| keys.data_type()) else { return Ok(()) };
        let given = self.operand(key);
        if given.data_type.is_decimal() && (own.is_floating() || given.fits(own)) {
            self.coerce_in_place(key, own)?;
        }
        Ok(())
    }

    fn unify_elements(&self, function: &str, arguments: &mut [Expr]) -> Result<()> {
        let own = arguments.iter().map(|argument| self.type_of(argument)).collect_vec();
        let mut pairs = arguments.iter_mut().zip(with_one_item_type(function, &own));
        pairs.try_for_each(|(argument, to)| self.coerce_in_place(argument, &to))
    }

    /// What takes the place of a call.
    fn replacement(&self, function: &Arc<ScalarUDF>, arguments: &[Expr]) -> Result<Option<Expr>> {
        let is_time =
            |value: &Expr| matches!(self.type_of(value), Date32 | Timestamp(..) | Utf8 | Utf8View);
        let timestamp = |value: &Expr| match self.type_of(value) {
            Timestamp(..) => Ok(value.clone()),
            _ => self.with_microseconds(value.clone()),
        };
        let may_be_drawn_twice =
            |value: &Expr| value.is_volatile() && value.nullable(self.schema).unwrap_or(true);
        Ok(Some(match (function.name(), arguments) {
            ("now", []) => {
                self.coerce(function.call(vec![]), &self.zoned(TimeUnit::Microsecond))?
            }
            // It works each of these out twice.
            (name @ ("coalesce" | "nvl"), [first @ .., _])
                if first.iter().any(may_be_drawn_twice) =>
            {
                return not_impl_err!(
                    "{name} would draw a random value twice: select it in a subquery"
                );
            }
            // They would go by an interval's months before its days and hours.
            (name @ ("greatest" | "least"), _)
                if arguments.iter().any(|value| matches!(self.type_of(value), Interval(_))) =>
            {
                let beats = if name == "least" { Operator::Lt } else { Operator::Gt };
                // Each choice repeats its operands, so a chain of them would grow exponentially.
                let choices = arguments.iter().cloned().map(Ok).tree_reduce(|best, other| {
                    let (best, other) = (best?, other?);
                    let is_better = self.comparison(other.clone(), beats, best.clone())?;
                    let choice =
                        (is_better.or(best.clone().is_null()).into(), other.clone().into());
                    self.case(Case::new(None, vec![choice], Some(best.into())))
                });
                return choices.transpose();
            }
            // It would tell the two zeros apart, or a day from 24 hours.
            ("nullif", [value, other])
                if matches!(self.type_of(value), Float32 | Float64 | Interval(_))
                    && !value.is_volatile() =>
            {
                let is_same = self.comparison(value.clone(), Operator::Eq, other.clone())?;
                let [value, _] = self.unified([value.clone(), other.clone()], Purpose::Merge)?;
                when(is_same.is_not_true(), value).end()?
            }
            (name @ ("ceil" | "floor"), [value])
                if matches!(self.type_of(value), Decimal128(_, 0..)) =>
            {
                TO_WHOLE.call([value.clone(), lit(name == "ceil")])
            }
            // It would go through a double.
            ("trunc", [value, places])
                if let Some(digits) = Digits::of(&self.type_of(value))
                    && self.type_of(value).is_integer() =>
            {
                function
                    .call(vec![self.coerce(value.clone(), &digits.data_type())?, places.clone()])
            }
            ("log", [value]) => self.call(log10(self.without_decimal(value.clone())?))?,
            // A quotient of logarithms puts log(10, 1000) below 3.
            ("log", [Expr::Literal(ScalarValue::Int64(Some(base @ (2 | 10))), _), value]) => {
                let logarithm = if *base == 2 { log2 } else { log10 };
                self.call(logarithm(self.without_decimal(value.clone())?))?
            }
            ("encode", [bytes, format]) if text_of(format) == Some("base64") => {
                function.call(vec![bytes.clone(), lit("base64pad")])
            }
            ("array_remove", [list, item]) => {
                self.call(array_remove_all(list.clone(), item.clone()))?
            }
            ("array_replace", [list, old, new]) => {
                self.call(array_replace_all(list.clone(), old.clone(), new.clone()))?
            }
            ("date_trunc", [unit, time]) if is_time(time) => {
                TRUNCATE_TIME.call([unit.clone(), timestamp(time)?])
            }
            ("date_bin", [stride, time, origin @ ..]) if is_time(time) => {
                BIN_TIME.call([&[stride.clone(), timestamp(time)?], origin].concat())
            }
            ("date_part", [unit, time])
                if let Some(microseconds) = text_of(unit).and_then(microseconds_in) =>
            {
                let count = self.call(function.call(vec![lit("microsecond"), time.clone()]))?;
                arithmetic(count, '/', lit(microseconds))
            }
            ("date_part", [unit, span])
                if is_interval(&self.type_of(span))
                    && text_of(unit)
                        .is_some_and(|unit| unit.to_lowercase().starts_with("microsec")) =>
            {
                MICROSECONDS.call([self.coerce(span.clone(), &INTERVAL)?])
            }
            ("date_part", [_, time]) if matches!(self.type_of(time), Timestamp(..)) => {
                DATE_PART.call(arguments)
            }
            ("to_char", [time, pattern]) if is_time(time) => {
                FORMAT_TIME.call([timestamp(time)?, pattern.clone()])
            }
            ("to_char", [time, _]) if matches!(self.type_of(time), Time32(_) | Time64(_)) => {
                FORMAT_TIME.call(arguments)
            }
            ("to_local_time", [time]) if let Timestamp(unit, _) = self.type_of(time) => {
                self.coerce(time.clone(), &Timestamp(unit, None))?
            }
            ("to_date", [_, _, ..]) => {
                self.coerce(parse_time(&Timestamp(TimeUnit::Second, None), arguments)?, &Date32)?
            }
            ("to_date", [time]) if is_time(time) => self.coerce(time.clone(), &Date32)?,
            ("to_unixtime", [time, patterns @ ..]) if self.type_of(time).is_string() => {
                let seconds = self.zoned(TimeUnit::Second);
                match patterns {
                    [] => cast(self.coerce(time.clone(), &seconds)?, Int64),
                    _ => cast(parse_time(&seconds, arguments)?, Int64),
                }
            }
            (name, [value, patterns @ ..])
                if let Some(unit) = name.strip_prefix("to_timestamp") =>
            {
                let is_fine = text_of(value).is_some_and(has_nanoseconds)
                    || matches!(self.type_of(value), Timestamp(TimeUnit::Nanosecond, _));
                let to = self.zoned(match unit {
                    "_seconds" => TimeUnit::Second,
                    "_millis" => TimeUnit::Millisecond,
                    "_nanos" => TimeUnit::Nanosecond,
                    "" if is_fine => TimeUnit::Nanosecond,
                    _ => TimeUnit::Microsecond,
                });
                match self.type_of(value) {
                    _ if !patterns.is_empty() => parse_time(&to, arguments)?,
                    _ if is_time(value) => self.coerce(value.clone(), &to)?,
                    seconds if unit.is_empty() && is_number(&seconds) => cast(
                        self.coerce(arithmetic(value.clone(), '*', lit(1_000_000_i64)), &Int64)?,
                        to,
                    ),
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        }))
    }
}

/// The units of `extract` that have a fraction.
fn microseconds_in(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "second" | "seconds" | "sec" | "secs" | "s" => Some(1e6),
        "millisecond" | "milliseconds" | "msec" | "msecs" | "ms" => Some(1e3),
        _ => None,
    }
}

fn parse_time(timestamp: &DataType, arguments: &[Expr]) -> Result<Expr> {
    Ok(PARSE_TIME.call([&[lit(ScalarValue::try_new_null(timestamp)?)], arguments].concat()))
}
