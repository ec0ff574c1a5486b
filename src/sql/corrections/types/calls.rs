//! Calls of DataFusion's functions.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::execution::SessionStateDefaults;
use datafusion::functions::expr_fn::log10;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_nested::expr_fn::{array_remove_all, array_replace_all};
use datafusion::logical_expr::expr::{AggregateFunction, ScalarFunction, WindowFunction};
use datafusion::logical_expr::{
    AggregateUDF, Expr, Operator, ScalarUDF, SortExpr, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, cast, lit, when,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::Scope;
use super::casts::text_of;
use super::common::Purpose;
use super::elements::{original, with_one_item_type};
use crate::sql::corrections::functions::{
    BIN_TIME, Digits, EXACT_CAST, FORMAT_TIME, INTERVAL, OnFailure, PARSE_TIME, ROUND_EVEN,
    SORT_KEY, TIMEZONE, TO_WHOLE, TRUNCATE_TIME, arithmetic, has_nanoseconds, is_number,
    replacement_of,
};
use crate::sql::corrections::plans::replace;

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
                _ => {
                    self.convert(time.clone(), &self.zoned(TimeUnit::Microsecond), OnFailure::Fail)?
                }
            };
            let call = TIMEZONE.call([zone.clone(), time]);
            let local = self.in_session_zone(&self.type_of(&call));
            return self.convert(call, &local, OnFailure::Fail);
        }
        let Expr::ScalarFunction(ScalarFunction { func, mut args }) = call else { return Ok(call) };
        let func = original(func);
        if BUILT_IN.contains(&(func.inner().as_ref() as &dyn Any).type_id()) {
            if let Some(ours) = self.replacement(&func, &args)? {
                return Ok(ours);
            }
            self.correct_arguments(func.name(), &mut args)?;
        }
        Ok(Expr::ScalarFunction(ScalarFunction { func, args }))
    }

    fn correct_arguments(&self, function: &str, arguments: &mut [Expr]) -> Result<()> {
        let mut each = |rewrite: &dyn Fn(Expr, DataType) -> Result<Expr>| {
            arguments.iter_mut().try_for_each(|argument| {
                let data_type = self.type_of(argument);
                replace(argument, |argument| rewrite(argument, data_type))
            })
        };
        match function {
            "concat" | "concat_ws" => each(&|value, _| self.as_text(value)),
            "log" | "power" | "nanvl" | "atan2" => {
                each(&|value, own| self.without_decimal(value, &own))
            }
            // Its type goes by the places, if they are a literal without a cast.
            "round" => arguments.iter_mut().skip(1).try_for_each(|places| {
                replace(places, |places| self.convert(places, &Int32, OnFailure::Fail))
            }),
            "date_part" => each(&|value, own| match own {
                Duration(_) => self.convert(value, &INTERVAL, OnFailure::Fail),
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

    fn without_decimal(&self, value: Expr, own: &DataType) -> Result<Expr> {
        if own.is_decimal() { self.convert(value, &Float64, OnFailure::Fail) } else { Ok(value) }
    }

    /// A number that is looked up in a map has the type of the keys, if it has that value there.
    fn correct_key(&self, arguments: &mut [Expr]) -> Result<()> {
        let [map, key] = arguments else { return Ok(()) };
        let Map(entries, _) = self.type_of(map) else { return Ok(()) };
        let Struct(fields) = entries.data_type() else { return Ok(()) };
        let Some(own) = fields.first().map(|keys| keys.data_type()) else { return Ok(()) };
        let given = self.operand(key);
        if given.data_type.is_decimal() && (own.is_floating() || given.fits(own)) {
            replace(key, |key| self.convert(key, own, OnFailure::Fail))?;
        }
        Ok(())
    }

    fn unify_elements(&self, function: &str, arguments: &mut [Expr]) -> Result<()> {
        let types = with_one_item_type(
            function,
            &arguments.iter().map(|argument| self.type_of(argument)).collect_vec(),
        );
        arguments.iter_mut().zip(types).try_for_each(|(argument, to)| {
            replace(argument, |argument| self.convert(argument, &to, OnFailure::Fail))
        })
    }

    /// What takes the place of a call.
    fn replacement(&self, function: &Arc<ScalarUDF>, arguments: &[Expr]) -> Result<Option<Expr>> {
        let convert = |value: Expr, to: &DataType| self.convert(value, to, OnFailure::Fail);
        let is_time =
            |value: &Expr| matches!(self.type_of(value), Date32 | Timestamp(..) | Utf8 | Utf8View);
        let timestamp = |value: &Expr| match self.type_of(value) {
            Timestamp(..) => Ok(value.clone()),
            _ => self.with_microseconds(value.clone()),
        };
        Ok(Some(match (function.name(), arguments) {
            ("now", []) => convert(function.call(vec![]), &self.zoned(TimeUnit::Microsecond))?,
            ("round", [value]) if self.type_of(value).is_floating() => {
                ROUND_EVEN.call([value.clone()])
            }
            // It would tell the two zeros apart.
            ("nullif", [value, other]) if self.type_of(value).is_floating() => {
                let is_same = self.comparison(value.clone(), Operator::Eq, other.clone())?;
                let mut both = [value.clone(), other.clone()];
                self.unify(&mut both, Purpose::Merge)?;
                let [value, _] = both;
                when(is_same.is_not_true(), value).end()?
            }
            (name @ ("ceil" | "floor"), [value])
                if matches!(self.type_of(value), Decimal128(_, 0..)) =>
            {
                TO_WHOLE.call([value.clone(), lit(name == "ceil")])
            }
            ("log", [value]) => log10(self.without_decimal(value.clone(), &self.type_of(value))?),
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
            ("to_char", [time, pattern]) if is_time(time) => {
                FORMAT_TIME.call([timestamp(time)?, pattern.clone()])
            }
            ("to_char", [time, _]) if matches!(self.type_of(time), Time32(_) | Time64(_)) => {
                FORMAT_TIME.call(arguments)
            }
            ("to_local_time", [time]) if let Timestamp(unit, _) = self.type_of(time) => {
                convert(time.clone(), &Timestamp(unit, None))?
            }
            ("to_date", [_, _, ..]) => {
                convert(parse_time(&Timestamp(TimeUnit::Second, None), arguments)?, &Date32)?
            }
            ("to_date", [time]) if is_time(time) => convert(time.clone(), &Date32)?,
            ("to_unixtime", [time, patterns @ ..]) if self.type_of(time).is_string() => {
                let seconds = self.zoned(TimeUnit::Second);
                cast(
                    if patterns.is_empty() {
                        convert(time.clone(), &seconds)?
                    } else {
                        parse_time(&seconds, arguments)?
                    },
                    Int64,
                )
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
                    _ if is_time(value) => convert(value.clone(), &to)?,
                    seconds if unit.is_empty() && is_number(&seconds) => cast(
                        convert(arithmetic(value.clone(), '*', lit(1_000_000_i64)), &Int64)?,
                        to,
                    ),
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        }))
    }

    /// A value in the form in which it is sorted, or told from others.
    pub(super) fn as_key(&self, value: Expr) -> Result<Expr> {
        let needs_form = matches!(self.type_of(&value), Float32 | Float64 | Interval(_));
        Ok(if needs_form && SORT_KEY.arguments(&value).is_none() {
            SORT_KEY.call([value])
        } else {
            value
        })
    }

    pub(super) fn aggregate(&self, mut call: AggregateFunction) -> Result<Expr> {
        self.correct_aggregate(&mut call.func, &mut call.params.args, call.params.distinct)?;
        if let (name @ ("min" | "max"), [interval]) = (call.func.name(), &call.params.args[..])
            && matches!(self.type_of(interval), Interval(_))
        {
            call.params.order_by = vec![self.as_key(interval.clone())?.sort(name == "min", false)];
            (call.func, call.params.distinct) = (first_value_udaf(), false);
        }
        call.params
            .order_by
            .iter_mut()
            .rev()
            .skip(1)
            .try_for_each(|key| replace(&mut key.expr, |key| self.as_key(key)))?;
        Ok(Expr::AggregateFunction(call))
    }

    fn correct_aggregate(
        &self,
        function: &mut Arc<AggregateUDF>,
        arguments: &mut [Expr],
        is_distinct: bool,
    ) -> Result<()> {
        // These have no exact result, or take a fraction that they want as a double.
        if ["median", "percentile"].iter().any(|name| function.name().contains(name)) {
            for argument in arguments.iter_mut() {
                let own = self.type_of(argument);
                replace(argument, |argument| self.without_decimal(argument, &own))?;
            }
        }
        if is_distinct
            && ["corr", "covar", "regr_"].iter().any(|name| function.name().starts_with(name))
        {
            return not_impl_err!(
                "{} would ignore DISTINCT: use SELECT DISTINCT in a subquery",
                function.name()
            );
        }
        let [argument] = arguments else { return Ok(()) };
        let own = self.type_of(argument);
        if is_distinct && own.is_floating() && function.name() != "array_agg" {
            replace(argument, |argument| self.as_key(argument))?;
        }
        if let Some(ours) = replacement_of(function, &own) {
            *function = ours;
        }
        Ok(())
    }

    pub(super) fn window(&self, mut call: WindowFunction) -> Result<Expr> {
        let params = &mut call.params;
        match (&mut call.fun, &mut params.args[..]) {
            (function, _)
                if function.name() == "bit_xor" && !params.window_frame.is_ever_expanding() =>
            {
                return not_impl_err!("bit_xor needs a window that starts at UNBOUNDED PRECEDING");
            }
            (WindowFunctionDefinition::AggregateUDF(function), arguments) => {
                // These give the same, and can let go of a row.
                match function.name() {
                    "bool_and" => *function = min_udaf(),
                    "bool_or" => *function = max_udaf(),
                    _ => {}
                }
                self.correct_aggregate(function, arguments, params.distinct)?;
            }
            (function, [value, _, default]) if matches!(function.name(), "lag" | "lead") => {
                self.unify([value, default], Purpose::Merge)?;
            }
            _ => {}
        }
        // The offsets of a range are in the key's own type.
        let frame = &params.window_frame;
        let is_offset = |bound: &WindowFrameBound| {
            !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow
        };
        let has_offsets = frame.units == WindowFrameUnits::Range
            && (is_offset(&frame.start_bound) || is_offset(&frame.end_bound));
        let has_no_range = |key: &SortExpr| {
            matches!(
                self.type_of(&key.expr),
                Binary | Time32(_) | Time64(_) | Duration(_) | Struct(_)
            )
        };
        if frame.units == WindowFrameUnits::Range
            && !has_offsets
            && params.order_by.first().is_some_and(has_no_range)
        {
            // It means the same, and DataFusion takes it for any type.
            params.window_frame.units = WindowFrameUnits::Groups;
        }
        let is_text = |bound: &WindowFrameBound| {
            matches!(
                bound,
                WindowFrameBound::Preceding(ScalarValue::Utf8(_))
                    | WindowFrameBound::Following(ScalarValue::Utf8(_))
            )
        };
        let frame = &params.window_frame;
        if let [key] = &mut params.order_by[..]
            && has_offsets
            && (is_text(&frame.start_bound) || is_text(&frame.end_bound))
            && let Some(digits) = Digits::of(&self.type_of(&key.expr))
        {
            // The key plus an offset must not overflow.
            replace(&mut key.expr, |key| {
                self.convert(key, &Decimal128(38, digits.places as i8), OnFailure::Fail)
            })?;
        }
        let order = params.order_by.iter_mut().map(|key| &mut key.expr);
        for key in params.partition_by.iter_mut().chain(order) {
            if !has_offsets || self.type_of(key).is_floating() {
                replace(key, |key| self.as_key(key))?;
            }
        }
        Ok(call.into())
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
