//! Casts, whether a statement has them or an operator needs them.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{Field, TimeUnit};
use datafusion::common::{Result, plan_err};
use datafusion::functions::expr_fn::left;
use datafusion::logical_expr::{Cast, Expr, TryCast, cast, lit};

use super::cast_kind::CastKind;
use super::scope::Scope;
use crate::plans::replace;
use crate::sql::corrections::functions::{
    AS_JSON, AS_UUID, Digits, OnFailure, UNPADDED, arithmetic, convert_value, exact_cast,
    has_nanoseconds, is_number, is_utc, needs_exact_cast, number_of,
};

/// The text of a string literal, which takes its type from where it stands.
pub fn text_of(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

impl Scope<'_> {
    /// `value` in another type. A literal that has a value there stays a literal.
    pub(super) fn convert(
        &self,
        value: Expr,
        to: &DataType,
        on_failure: OnFailure,
    ) -> Result<Expr> {
        self.convert_for(None, value, to, on_failure)
    }

    /// The same, which fails for a value that the type does not hold.
    pub(super) fn coerce(&self, value: Expr, to: &DataType) -> Result<Expr> {
        self.convert(value, to, OnFailure::Fail)
    }

    pub(super) fn coerce_in_place(&self, place: &mut Expr, to: &DataType) -> Result<()> {
        replace(place, |value| self.coerce(value, to))
    }

    fn convert_for(
        &self,
        column: Option<&str>,
        value: Expr,
        to: &DataType,
        on_failure: OnFailure,
    ) -> Result<Expr> {
        let from = self.type_of(&value);
        if from == *to {
            return Ok(value);
        }
        if let Some(Ok(converted)) = value.as_literal().map(|v| convert_value(v, to, on_failure)) {
            return Ok(lit(converted));
        }
        // DataFusion would take the casts of a column's bounds for the bounds of these.
        let loses_order = *to == Boolean || to.is_string() && !from.is_string();
        match on_failure {
            _ if column.is_some() || loses_order || needs_exact_cast(&from, to) => {
                exact_cast(value, to, on_failure, column)
            }
            OnFailure::Clamp => exact_cast(value, to, on_failure, None),
            OnFailure::Null => Ok(Expr::TryCast(TryCast::new(Box::new(value), to.clone()))),
            OnFailure::Fail => Ok(CastKind::Corrected.cast(value, to.clone())),
        }
    }

    /// A cast that the plan came with.
    pub(super) fn cast(&self, value: Expr, to: &Field, on_failure: OnFailure) -> Result<Expr> {
        let (kind, from) = (CastKind::of(to), self.type_of(&value));
        let to = to.data_type();
        match (kind, to) {
            (Some(CastKind::Corrected), _) => self.convert(value, to, on_failure),
            // It may count days or seconds, from 1970 or from a spreadsheet's 1900.
            (Some(CastKind::Column(column)), _) if is_number(&from) && to.is_temporal() => {
                plan_err!(
                    "column \"{column}\" takes a date or a time, and not a number: cast it, which \
                     counts days or seconds from 1970"
                )
            }
            (Some(CastKind::Column(column) | CastKind::CharColumn(column)), _) => {
                // Text and clocks are read in the session's zone, and the column's is only a label.
                let local = if has_zone(&from) { to.clone() } else { self.in_session_zone(to) };
                let value = self.convert_for(Some(column), value, &local, on_failure)?;
                self.convert(value, to, on_failure)
            }
            (Some(kind @ (CastKind::Char(length) | CastKind::VarChar(length))), _) => {
                let mut text = self.convert(value, to, on_failure)?;
                if length < u32::MAX {
                    text = left(text, lit(i64::from(length)));
                }
                Ok(if matches!(kind, CastKind::Char(_)) { UNPADDED.call([text]) } else { text })
            }
            (Some(kind @ (CastKind::Json | CastKind::Uuid)), _) => {
                let check = if kind == CastKind::Json { &AS_JSON } else { &AS_UUID };
                let text = self.convert(value, to, on_failure)?;
                Ok(check.call([text, lit(on_failure == OnFailure::Null)]))
            }
            (Some(CastKind::Bare), Decimal128(..)) => {
                match (text_of(&value).and_then(number_of), Digits::of(&from)) {
                    (Some(number), _) if number.data_type().is_decimal() => Ok(lit(number)),
                    (_, Some(digits)) => self.convert(value, &digits.data_type(), on_failure),
                    _ => self.convert(value, to, on_failure),
                }
            }
            (Some(kind), Timestamp(unit, zone)) => {
                let is_finer = matches!(from, Timestamp(TimeUnit::Nanosecond, _))
                    || text_of(&value).is_some_and(has_nanoseconds);
                let unit =
                    if kind == CastKind::Bare && is_finer { TimeUnit::Nanosecond } else { *unit };
                let zone = zone.as_ref().map(|_| Arc::clone(self.zone));
                // A number counts seconds.
                let value = match from {
                    _ if from.is_integer() => {
                        cast(value, Timestamp(TimeUnit::Second, zone.clone()))
                    }
                    _ if is_number(&from) => {
                        let count = arithmetic(value, '*', lit(1_000_000_i64));
                        let count = self.convert(count, &Int64, on_failure)?;
                        cast(count, Timestamp(TimeUnit::Microsecond, zone.clone()))
                    }
                    _ => value,
                };
                self.convert(value, &Timestamp(unit, zone), on_failure)
            }
            // How DataFusion plans AT TIME ZONE, where a statement does not pass our parser.
            (None, Timestamp(TimeUnit::Nanosecond, Some(zone))) if zone != self.zone => {
                let unit = match from {
                    Timestamp(unit, _) => unit,
                    _ => TimeUnit::Microsecond,
                };
                let there =
                    self.convert(value, &Timestamp(unit, Some(Arc::clone(zone))), on_failure)?;
                match has_zone(&from) {
                    true => Ok(there),
                    false => self.convert(there, &self.zoned(unit), on_failure),
                }
            }
            _ if has_zone(&from) => self.convert(value, to, on_failure),
            _ => self.convert(value, &self.in_session_zone(to), on_failure),
        }
    }

    pub(super) fn zoned(&self, unit: TimeUnit) -> DataType {
        Timestamp(unit, Some(Arc::clone(self.zone)))
    }

    /// The same type, with the session's zone wherever it has the label that our columns have.
    pub(super) fn in_session_zone(&self, data_type: &DataType) -> DataType {
        let child = |field: &Arc<Field>| {
            Arc::new(field.as_ref().clone().with_data_type(self.in_session_zone(field.data_type())))
        };
        match data_type {
            _ if is_utc(self.zone) => data_type.clone(),
            Timestamp(unit, Some(zone)) if is_utc(zone) => self.zoned(*unit),
            List(item) => List(child(item)),
            Struct(fields) => Struct(fields.iter().map(child).collect()),
            Map(entries, is_sorted) => Map(child(entries), *is_sorted),
            other => other.clone(),
        }
    }

    /// An operand without the cast that DataFusion gave it to match others, as it does in a view
    /// and in `VALUES`: its choices of nanoseconds and of decimals lose values.
    pub(super) fn without_coercion(&self, operand: Expr) -> Expr {
        let Expr::Cast(Cast { expr, field }) = &operand else { return operand };
        let is_coercion = CastKind::of(field).is_none()
            && match (self.type_of(expr), field.data_type()) {
                (Timestamp(_, from), Timestamp(TimeUnit::Nanosecond, to)) => {
                    to.as_ref().is_none_or(|to| from.is_none() || is_utc(to) || to == self.zone)
                        && (from.is_none() || to.is_some())
                }
                (from, Timestamp(TimeUnit::Nanosecond, _)) => {
                    from == Date32 || text_of(expr).is_some()
                }
                (Time32(_), Time64(TimeUnit::Nanosecond)) => true,
                // What it makes of a float, and of two decimals that 38 digits do not hold.
                (Float32, Decimal128(14.., 7..)) | (Float64, Decimal128(30.., 15..)) => true,
                (from, Decimal128(38, places)) => {
                    Digits::of(&from).is_some_and(|own| own.places <= i32::from(*places))
                }
                _ => false,
            };
        match operand {
            Expr::Cast(cast) if is_coercion => *cast.expr,
            other => other,
        }
    }
}

fn has_zone(data_type: &DataType) -> bool {
    matches!(data_type, Timestamp(_, Some(_)))
}
