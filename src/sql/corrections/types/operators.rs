//! Operators, and the other forms of expression that are no call.

use datafusion::arrow::datatypes::DataType::*;
use datafusion::arrow::datatypes::DataType::{self};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::{Case, InList};
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Operator, binary_expr, cast, lit};
use itertools::Itertools;

use super::casts::text_of;
use super::common::{Purpose, is_interval};
use super::scope::Scope;
use crate::plans::{fields_of, has_part, replace};
use crate::sql::corrections::functions::{
    INTERVAL, SHIFT_TIME, arithmetic, is_number, is_utc, needs_exact_cast,
};
use crate::sql::corrections::refusals::may_lack_brackets;

pub fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

impl Scope<'_> {
    pub(super) fn binary(&self, BinaryExpr { left, op, right }: BinaryExpr) -> Result<Expr> {
        let (left, right) = (*left, *right);
        let symbol = match op {
            Operator::Plus => '+',
            Operator::Minus => '-',
            Operator::Multiply => '*',
            Operator::Divide => '/',
            Operator::Modulo => '%',
            Operator::StringConcat => {
                return Ok(binary_expr(self.as_text(left)?, op, self.as_text(right)?));
            }
            // DataFusion takes this one for `IS NOT NULL`.
            Operator::RegexMatch if text_of(&right) == Some(".*") => return Ok(left.like(lit("%"))),
            Operator::RegexNotMatch if text_of(&right) == Some(".*") => {
                return Ok(left.not_like(lit("%")));
            }
            _ if is_comparison(op) => return self.comparison(left, op, right),
            _ => return Ok(binary_expr(left, op, right)),
        };
        let (a, b) = (self.type_of(&left), self.type_of(&right));
        match (symbol, &a, &b) {
            _ if is_number(&a) && is_number(&b) => Ok(arithmetic(left, symbol, right)),
            // DataFusion refuses some of these for the type that they would have.
            (_, Null, Decimal128(..)) => Ok(arithmetic(cast(left, Int8), symbol, right)),
            (_, Decimal128(..), Null) => Ok(arithmetic(left, symbol, cast(right, Int8))),
            ('+' | '-', Date32 | Timestamp(..), _) => self.time_arithmetic(left, op, right),
            ('+', _, Date32 | Timestamp(..)) => self.time_arithmetic(right, op, left),
            ('+' | '-', _, _) if a != b && is_interval(&a) && is_interval(&b) => {
                let [left, right] = self.unified([left, right], Purpose::Merge)?;
                Ok(binary_expr(left, op, right))
            }
            _ => Ok(binary_expr(left, op, right)),
        }
    }

    pub(super) fn comparison(&self, left: Expr, op: Operator, right: Expr) -> Result<Expr> {
        if let (Some(left), Some(right)) = (fields_of(&left), fields_of(&right))
            && left.len() == right.len()
        {
            return self.comparison_of_rows(left, op, right);
        }
        let [left, right] = self.unified([left, right], Purpose::Compare)?;
        let comparison = binary_expr(left, op, right);
        // A list or a range that was written out would be refused by a second run.
        Ok(match comparison {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if may_lack_brackets(&comparison) => {
                binary_expr(*left, op, (*right).eq(lit(true)))
            }
            other => other,
        })
    }

    /// `(a, b) < (c, d)` goes field by field, and is NULL where the field that decides is.
    fn comparison_of_rows(&self, left: &[Expr], op: Operator, right: &[Expr]) -> Result<Expr> {
        let compare = |(a, b): (&Expr, &Expr), op| self.comparison(a.clone(), op, b.clone());
        let mut pairs = left.iter().zip(right).rev();
        let last = pairs.next().map_or(Ok(lit(true)), |pair| compare(pair, op))?;
        pairs.try_fold(last, |later, pair| {
            Ok(match op {
                Operator::Eq | Operator::IsNotDistinctFrom => compare(pair, op)?.and(later),
                Operator::NotEq | Operator::IsDistinctFrom => compare(pair, op)?.or(later),
                Operator::Lt | Operator::LtEq => {
                    compare(pair, Operator::Lt)?.or(compare(pair, Operator::Eq)?.and(later))
                }
                _ => compare(pair, Operator::Gt)?.or(compare(pair, Operator::Eq)?.and(later)),
            })
        })
    }

    /// An operand that becomes text, in PostgreSQL's spelling.
    pub(super) fn as_text(&self, value: Expr) -> Result<Expr> {
        match needs_exact_cast(&self.type_of(&value), &Utf8View) {
            true => self.coerce(value, &Utf8View),
            false => Ok(value),
        }
    }

    /// A date or a timestamp, plus or minus something.
    fn time_arithmetic(&self, time: Expr, op: Operator, other: Expr) -> Result<Expr> {
        let (own, others) = (self.type_of(&time), self.type_of(&other));
        let nanoseconds = match other.as_literal() {
            Some(ScalarValue::IntervalMonthDayNano(interval)) => {
                interval.map(|interval| interval.nanoseconds)
            }
            _ => None,
        };
        let other = match (&own, &others) {
            (Date32, days) if days.is_integer() => {
                let symbol = if op == Operator::Plus { '+' } else { '-' };
                let days = arithmetic(cast(time, Int32), symbol, other);
                return Ok(cast(cast(days, Int32), Date32));
            }
            (Date32, Date32) if op == Operator::Minus => {
                return Ok(arithmetic(cast(time, Int64), '-', cast(other, Int64)));
            }
            (Date32, _) if nanoseconds == Some(0) => return Ok(binary_expr(time, op, other)),
            (_, Date32 | Timestamp(..) | Utf8) if op == Operator::Minus => {
                let [time, other] =
                    self.unified([self.with_microseconds(time)?, other], Purpose::Merge)?;
                return Ok(binary_expr(time, op, other));
            }
            (_, Time32(_) | Time64(_)) => {
                let nanoseconds = cast(cast(other, Time64(TimeUnit::Nanosecond)), Int64);
                cast(nanoseconds, Duration(TimeUnit::Nanosecond))
            }
            (_, Interval(_) | Duration(_)) => other,
            _ => return Ok(binary_expr(time, op, other)),
        };
        let mut time = self.with_microseconds(time)?;
        if let (Some(1..), Timestamp(_, zone)) =
            (nanoseconds.map(|all| all.rem_euclid(1000)), self.type_of(&time))
        {
            time = self.coerce(time, &Timestamp(TimeUnit::Nanosecond, zone))?;
        }
        let has_equal_days = !matches!(&own, Timestamp(_, Some(zone)) if !is_utc(zone));
        if has_equal_days && matches!(others, Interval(_)) {
            return Ok(binary_expr(time, op, other));
        }
        let interval = self.coerce(other, &INTERVAL)?;
        let interval =
            if op == Operator::Minus { Expr::Negative(interval.into()) } else { interval };
        Ok(SHIFT_TIME.call([time, interval]))
    }

    /// A date, text or timestamp as a timestamp of at least microseconds.
    pub(super) fn with_microseconds(&self, time: Expr) -> Result<Expr> {
        let to = match self.type_of(&time) {
            Timestamp(unit, zone) => Timestamp(unit.max(TimeUnit::Microsecond), zone),
            _ => Timestamp(TimeUnit::Microsecond, None),
        };
        self.coerce(time, &to)
    }

    /// The least integer has no negative, and a NaN no sign.
    pub(super) fn negative(&self, value: Expr) -> Result<Expr> {
        let zero = match self.type_of(&value) {
            Float32 => lit(-0.0_f32),
            Float64 => lit(-0.0_f64),
            integer if integer.is_signed_integer() => lit(ScalarValue::new_zero(&integer)?),
            _ => return Ok(Expr::Negative(value.into())),
        };
        Ok(arithmetic(zero, '-', value))
    }

    /// Each bound has its own say in the type of its comparison.
    pub(super) fn between(&self, Between { expr, negated, low, high }: Between) -> Result<Expr> {
        let low = self.comparison(*expr.clone(), Operator::GtEq, *low)?;
        let within = low.and(self.comparison(*expr, Operator::LtEq, *high)?);
        Ok(if negated { !within } else { within })
    }

    pub(super) fn in_list(&self, InList { mut expr, mut list, negated }: InList) -> Result<Expr> {
        let own = self.type_of(&expr);
        let varies = |part: &Expr| {
            use Expr::{Column, OuterReferenceColumn, ScalarSubquery};
            matches!(part, Column(_) | OuterReferenceColumn(..) | ScalarSubquery(_))
        };
        // As in PostgreSQL, only the constants stay a list.
        let is_alone = |item: &mut Expr| has_part(item, varies) && !expr.is_volatile();
        let mut alone = list.extract_if(.., is_alone).collect_vec();
        if list.len() == 1 || fields_of(&expr).is_some() {
            alone.append(&mut list);
        }
        if !alone.is_empty() {
            let rest =
                (!list.is_empty()).then(|| self.in_list(InList::new(expr.clone(), list, false)));
            let equalities =
                alone.into_iter().map(|item| self.comparison(*expr.clone(), Operator::Eq, item));
            let any = equalities.chain(rest).process_results(|all| all.tree_reduce(Expr::or))?;
            let any = any.unwrap_or(lit(false));
            return Ok(if negated { !any } else { any });
        }
        // PostgreSQL gives the items of a list the type of a REAL, though not one value alone.
        let purpose = if own == Float32 { Purpose::Merge } else { Purpose::Compare };
        let common = self.unify(std::iter::once(&mut *expr).chain(&mut list), purpose)?;
        if let Some(float) = common.filter(DataType::is_floating) {
            // The list goes by a float's bits.
            let zeros = [ScalarValue::from(0.0), ScalarValue::from(-0.0)]
                .map(|zero| zero.cast_to(&float).map(lit));
            let zeros: Vec<_> = zeros.into_iter().try_collect()?;
            if list.iter().any(|item| item.as_literal().is_none()) {
                for value in std::iter::once(&mut *expr).chain(&mut list) {
                    replace(value, |value| self.as_key(value))?;
                }
            } else if list.iter().any(|item| zeros.contains(item)) {
                list.retain(|item| !zeros.contains(item));
                list.extend(zeros);
            }
        }
        Ok(expr.in_list(list, negated))
    }

    pub(super) fn case(&self, mut case: Case) -> Result<Expr> {
        if let Some(subject) = case.expr.take() {
            let own = self.type_of(&subject);
            let is_plain = own.is_integer() || own.is_string() || own == Boolean;
            if is_plain && case.when_then_expr.iter().all(|(when, _)| self.type_of(when) == own) {
                case.expr = Some(subject);
            } else if subject.is_volatile() {
                // A random value is drawn once for all its comparisons.
                let subject = case.expr.insert(subject).as_mut();
                let whens = case.when_then_expr.iter_mut().map(|(when, _)| when.as_mut());
                let mut all = std::iter::once(subject).chain(whens).collect_vec();
                self.unify(all.iter_mut().map(|value| &mut **value), Purpose::Compare)?;
                all.into_iter().try_for_each(|value| replace(value, |value| self.as_key(value)))?;
            } else {
                for (when, _) in &mut case.when_then_expr {
                    replace(when, |when| self.comparison(*subject.clone(), Operator::Eq, when))?;
                }
            }
        }
        let values =
            case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr);
        self.unify(values.map(Box::as_mut), Purpose::Merge)?;
        Ok(Expr::Case(case))
    }
}
