//! The one type in which several operands are compared, or become one column.
//!
//! DataFusion turns a float into a decimal, a wide decimal into one that overflows, and any two
//! kinds of time into nanoseconds.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::binary::type_union_coercion;
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;

use super::casts::text_of;
use super::scope::Scope;
use crate::plans::replace;
use crate::sql::corrections::functions::{
    Digits, INTERVAL, OnFailure, SORT_KEY, convert_value, has_nanoseconds, is_number, number_of,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Compare,
    /// As the branches of a `CASE` or a `UNION` are.
    Merge,
}

/// What the choice of a type goes by.
pub struct Operand {
    pub data_type: DataType,
    pub literal: Option<ScalarValue>,
}

impl Operand {
    fn text(&self) -> Option<&str> {
        self.literal.as_ref()?.try_as_str()?
    }

    /// Whether it has a type of its own, as `NULL` and a string literal have not.
    fn is_typed(&self) -> bool {
        !self.data_type.is_null() && self.text().is_none()
    }

    /// The value of a literal, or of its text in the kind of type that the others have.
    fn value(&self, others: &DataType) -> Option<ScalarValue> {
        let Some(text) = self.text() else { return self.literal.clone() };
        let own_type = match others {
            _ if others.is_decimal() => return number_of(text),
            Timestamp(_, zone) if has_nanoseconds(text) => {
                Timestamp(TimeUnit::Nanosecond, zone.clone())
            }
            Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.clone()),
            Time32(_) => Time64(TimeUnit::Nanosecond),
            other => other.clone(),
        };
        convert_value(&text.into(), &own_type, OnFailure::Fail).ok()
    }

    /// Whether it is a literal with the same value in that type.
    pub fn fits(&self, to: &DataType) -> bool {
        let convert =
            |value: &ScalarValue, to: &DataType| convert_value(value, to, OnFailure::Fail).ok();
        let loses_zone =
            matches!((&self.data_type, to), (Timestamp(_, Some(_)), Date32 | Timestamp(_, None)));
        self.value(to).filter(|_| !loses_zone).is_some_and(|value| {
            convert(&value, to).and_then(|there| convert(&there, &value.data_type())) == Some(value)
        })
    }

    fn digits(&self) -> Option<Digits> {
        let literal = self.literal.as_ref().filter(|literal| !literal.data_type().is_decimal());
        let number = literal.and_then(|literal| number_of(&literal.to_string()));
        number.and_then(|number| Digits::of(&number.data_type())).or(Digits::of(&self.data_type))
    }
}

/// `None` where DataFusion's own choice is right, or there is none.
pub fn common_type(operands: &[Operand], purpose: Purpose) -> Option<DataType> {
    let typed =
        || operands.iter().filter(|operand| operand.is_typed()).map(|operand| &operand.data_type);
    let first = typed().next()?;
    let all = |test: fn(&DataType) -> bool| typed().all(test);
    if operands.iter().all(|operand| operand.data_type == *first) {
        return Some(first.clone());
    }
    let is_time = |t: &DataType| matches!(t, Date32 | Timestamp(..));
    let is_clock = |t: &DataType| matches!(t, Time32(_) | Time64(_));

    // A column that keeps its type can be looked up.
    let columns = operands.iter().filter(|operand| operand.literal.is_none() && operand.is_typed());
    if let Ok(own) = columns.map(|column| &column.data_type).all_equal_value()
        && purpose == Purpose::Compare
        && (all(|t| Digits::of(t).is_some()) || all(is_time) || all(is_clock))
        && operands.iter().all(|o| o.literal.is_none() || o.data_type.is_null() || o.fits(own))
    {
        return Some(own.clone());
    }
    if all(is_number) {
        number_type(operands, purpose)
    } else if all(is_time) {
        Some(time_type(operands))
    } else if all(is_clock) {
        Some(Time64(TimeUnit::Nanosecond))
    } else if all(is_interval) {
        Some(INTERVAL)
    } else if let Some(items) = typed().map(item_of).collect::<Option<Vec<_>>>() {
        let item = common_type(&items, purpose)?;
        Some(DataType::new_list(item, true)).filter(|_| operands.iter().all(|o| o.text().is_none()))
    } else if purpose == Purpose::Merge && !first.is_nested() {
        let strings =
            operands.iter().map(|operand| &operand.data_type).filter(|_| first.is_string());
        typed().chain(strings).try_fold(first.clone(), |a, b| type_union_coercion(&a, b))
    } else {
        None
    }
}

pub fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, Interval(_) | Duration(_))
}

fn item_of(list: &DataType) -> Option<Operand> {
    let List(item) = list else { return None };
    Some(Operand { data_type: item.data_type().clone(), literal: None })
}

fn number_type(operands: &[Operand], purpose: Purpose) -> Option<DataType> {
    let typed =
        || operands.iter().filter(|operand| operand.is_typed()).map(|operand| &operand.data_type);
    if typed().any(DataType::is_floating) {
        let is_single =
            !typed().contains(&Float64) && (purpose == Purpose::Merge || typed().all_equal());
        return Some(if is_single { Float32 } else { Float64 });
    }
    if typed().all(DataType::is_integer) {
        let integer = typed().cloned().reduce(|a, b| type_union_coercion(&a, &b).unwrap_or(a))?;
        // A count beside a signed number is one too.
        let is_kept = integer.is_integer() || purpose == Purpose::Compare;
        return Some(if is_kept { integer } else { Int64 });
    }
    let digits = operands.iter().filter_map(Operand::digits).reduce(Digits::max)?;
    Some(match digits.fit() || purpose == Purpose::Merge {
        true => digits.data_type(),
        false => Decimal256((digits.whole + digits.places).min(76) as u8, digits.places as i8),
    })
}

fn time_type(operands: &[Operand]) -> DataType {
    let unit_of = |operand: &Operand| match (&operand.data_type, operand.text()) {
        (Timestamp(unit, _), _) => Some(*unit),
        (_, Some(text)) if has_nanoseconds(text) => Some(TimeUnit::Nanosecond),
        (_, Some(text)) if text.contains('.') => Some(TimeUnit::Microsecond),
        _ => None,
    };
    let zone = operands.iter().find_map(|operand| match &operand.data_type {
        Timestamp(_, zone) => zone.as_ref().map(Arc::clone),
        _ => None,
    });
    match operands.iter().filter_map(unit_of).max() {
        Some(unit) if operands.iter().any(|o| matches!(o.data_type, Timestamp(..))) => {
            Timestamp(unit, zone)
        }
        _ => Date32,
    }
}

impl Scope<'_> {
    pub(super) fn operand(&self, expr: &Expr) -> Operand {
        Operand { data_type: self.type_of(expr), literal: expr.as_literal().cloned() }
    }

    /// Gives the operands one type, and returns it.
    pub(super) fn unify<'e>(
        &self,
        operands: impl IntoIterator<Item = &'e mut Expr>,
        purpose: Purpose,
    ) -> Result<Option<DataType>> {
        let mut exprs = operands.into_iter().collect_vec();
        let operands = exprs.iter().map(|expr| self.operand(expr)).collect_vec();
        let Some(common) = common_type(&operands, purpose) else { return Ok(None) };
        for expr in &mut exprs {
            replace(expr, |expr| self.in_common_type(expr, &common, purpose))?;
        }
        Ok(Some(common))
    }

    pub(super) fn unified(&self, mut both: [Expr; 2], purpose: Purpose) -> Result<[Expr; 2]> {
        self.unify(&mut both, purpose)?;
        Ok(both)
    }

    pub(super) fn in_common_type(
        &self,
        expr: Expr,
        common: &DataType,
        purpose: Purpose,
    ) -> Result<Expr> {
        if purpose == Purpose::Merge {
            return self.coerce(expr, common);
        }
        let may_overflow = matches!(common, Timestamp(TimeUnit::Nanosecond, _))
            && !matches!(self.type_of(&expr), Timestamp(TimeUnit::Nanosecond, _));
        let on_failure = if may_overflow { OnFailure::Clamp } else { OnFailure::Fail };
        // A wider decimal than ours reads text by Arrow's rules.
        let expr = match text_of(&expr).and_then(number_of) {
            Some(number) if common.is_decimal() => lit(number),
            _ => expr,
        };
        Ok(match self.convert(expr, common, on_failure)? {
            interval if matches!(common, Interval(_)) => SORT_KEY.call([interval]),
            // DataFusion takes two literals that differ for two values.
            Expr::Literal(ScalarValue::Float64(Some(x)), _) => lit(x + 0.0),
            Expr::Literal(ScalarValue::Float32(Some(x)), _) => lit(x + 0.0),
            other => other,
        })
    }
}
