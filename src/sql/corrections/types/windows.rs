//! Calls of window functions, and their frames.

use datafusion::arrow::datatypes::DataType::*;
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_err};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, SortExpr, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};
use itertools::Itertools;

use super::aggregates::without_names;
use super::common::Purpose;
use super::scope::Scope;
use super::short_aggregates::write_out_choice_in_window;
use crate::plans::replace;
use crate::sql::corrections::functions::{Digits, number_of};

impl Scope<'_> {
    pub(super) fn window(&self, mut call: WindowFunction) -> Result<Expr> {
        without_names(&mut call.params.args);
        write_out_choice_in_window(&mut call)?;
        let params = &mut call.params;
        match (&mut call.fun, &mut params.args[..]) {
            (function, _)
                if function.name() == "bit_xor" && !params.window_frame.is_ever_expanding() =>
            {
                return not_impl_err!("bit_xor needs a window that starts at UNBOUNDED PRECEDING");
            }
            (function, [value])
                if matches!(function.name(), "min" | "max")
                    && matches!(self.type_of(value), Interval(_)) =>
            {
                return not_impl_err!(
                    "a window's {} of intervals would go by their months and days first: \
                     give it extract(epoch FROM …)",
                    function.name()
                );
            }
            (WindowFunctionDefinition::AggregateUDF(function), _) => {
                // These give the same, and can let go of a row.
                match function.name() {
                    "bool_and" => *function = min_udaf(),
                    "bool_or" => *function = max_udaf(),
                    _ => {}
                }
                self.correct_aggregate(function, &mut params.args, params.distinct)?;
            }
            (function, [_, Expr::Literal(offset, _), ..])
                if matches!(function.name(), "lag" | "lead") && offset.is_null() =>
            {
                return plan_err!("the offset of {} is NULL: give it a number", function.name());
            }
            (function, [value, _, default]) if matches!(function.name(), "lag" | "lead") => {
                self.unify([value, default], Purpose::Merge)?;
            }
            _ => {}
        }
        self.correct_keys(params)?;
        Ok(call.into())
    }

    fn correct_keys(&self, params: &mut WindowFunctionParams) -> Result<()> {
        let frame = &params.window_frame;
        let is_offset = |bound: &WindowFrameBound| {
            !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow
        };
        let has_offsets = frame.units == WindowFrameUnits::Range
            && (is_offset(&frame.start_bound) || is_offset(&frame.end_bound));
        let has_no_range = |key: &SortExpr| {
            let own = self.type_of(&key.expr);
            matches!(own, Binary | Time32(_) | Time64(_) | Duration(_) | Struct(_))
        };
        if frame.units == WindowFrameUnits::Range
            && !has_offsets
            && params.order_by.first().is_some_and(has_no_range)
        {
            // It means the same, and DataFusion takes it for any type.
            params.window_frame.units = WindowFrameUnits::Groups;
        }
        if let (true, [key]) = (has_offsets, &mut params.order_by[..]) {
            let bounds = [&params.window_frame.start_bound, &params.window_frame.end_bound];
            let offsets = bounds.into_iter().filter_map(written_offset).collect_vec();
            replace(&mut key.expr, |key| self.with_room_for(key, &offsets))?;
        }
        let order = params.order_by.iter_mut().map(|key| &mut key.expr);
        for key in params.partition_by.iter_mut().chain(order) {
            if !has_offsets || self.type_of(key).is_floating() {
                replace(key, |key| self.as_key(key))?;
            }
        }
        Ok(())
    }

    /// The offsets of a range get the key's type, which must hold their digits and not overflow.
    fn with_room_for(&self, key: Expr, offsets: &[&str]) -> Result<Expr> {
        let own = self.type_of(&key);
        let numbers = offsets.iter().copied().filter_map(number_of).collect_vec();
        match (&own, Digits::of(&own)) {
            _ if offsets.is_empty() => Ok(key),
            (Date32 | Timestamp(..), _) if !numbers.is_empty() => {
                plan_err!("a RANGE of dates or times needs a unit, as in INTERVAL '7 days'")
            }
            (Date32 | Timestamp(..), _) => self.with_microseconds(key),
            (_, Some(digits)) => {
                let offsets = numbers.iter().filter_map(|number| Digits::of(&number.data_type()));
                let places = offsets.fold(digits, Digits::max).places;
                self.coerce(key, &Decimal128(38, places as i8))
            }
            _ => Ok(key),
        }
    }
}

/// An offset as SQL has it, before DataFusion has given it a type.
fn written_offset(bound: &WindowFrameBound) -> Option<&str> {
    match bound {
        WindowFrameBound::Preceding(ScalarValue::Utf8(text))
        | WindowFrameBound::Following(ScalarValue::Utf8(text)) => text.as_deref(),
        _ => None,
    }
}
