//! Gives every expression the type and the value that it has in PostgreSQL.
//!
//! This runs before DataFusion's type coercion, and leaves it only the choices that it makes well.
//! A second run changes nothing.

mod aggregates;
mod any;
mod calls;
mod cast_kind;
mod casts;
mod common;
mod elements;
mod nodes;
mod operators;
mod padding;
mod patterns;
mod planners;
mod scope;
mod short_aggregates;
mod shorthands;
mod windows;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::expr_fn::r#struct;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use headwater_spec::DataField;

pub use self::cast_kind::{assigned, keeps_values_of, precise_cast};
use self::cast_kind::{has_kind, without_kinds};
use self::common::{Purpose, common_type};
pub use self::elements::{EQUALS_ANY, equals_any, lenient_functions};
pub use self::operators::is_comparison;
pub use self::padding::{has_char, with_text_of};
pub use self::planners::{CastTypes, Operators, TableArguments};
use self::scope::Scope;
pub use self::short_aggregates::SHORT_AGGREGATES;
pub use self::shorthands::SHORTHANDS;
use super::functions::{OnFailure, Zone, convert_value, number_of};
use super::refusals;
use crate::plans::{
    fields_of, has_expression, map_columns, map_expressions, map_operands, map_parts,
    map_parts_down, project_as, replace, rows_with_fields, subquery_of,
};

pub fn with_exact_types(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    refusals::check_brackets(&plan)?;
    nodes::correct(padding::without_padding(plan)?, &session_zone(options)?, &[])
}

/// The same for one expression, which has no `CHAR` column.
pub fn with_exact_parts(expr: Expr, schema: &DFSchema, options: &ConfigOptions) -> Result<Expr> {
    let scope = Scope { schema, zone: &session_zone(options)?, outer: &[] };
    let in_zone = |part| match part {
        Expr::Column(_) => {
            let local = scope.in_session_zone(&scope.type_of(&part));
            scope.coerce(part, &local)
        }
        other => Ok(other),
    };
    without_kinds(scope.correct(map_parts(expr, in_zone)?)?)
}

/// What a column stores for a literal, which may be under casts. It needs no plan.
pub fn assigned_constant(
    value: &Expr,
    column: &DataField,
    options: &ConfigOptions,
) -> Option<Result<ScalarValue>> {
    let to = column.kind().to_arrow();
    let innermost = std::iter::successors(Some(value), |value| {
        if let Expr::Cast(cast) = value { Some(&cast.expr) } else { None }
    });
    let literal = innermost.last()?.as_literal()?;
    if matches!(value, Expr::Literal(..)) && literal.data_type() == to {
        return Some(Ok(literal.clone()));
    }
    let Expr::Cast(cast) = assigned(value.clone(), column) else { return None };
    let scope =
        Scope { schema: &DFSchema::empty(), zone: &session_zone(options).ok()?, outer: &[] };
    let value = scope.correct(*cast.expr).ok()?;
    let value =
        value.as_literal().filter(|own| !(own.data_type().is_numeric() && to.is_temporal()))?;
    let local = convert_value(value, &scope.in_session_zone(&to), OnFailure::Fail);
    Some(local.and_then(|local| match local.data_type() == to {
        true => Ok(local),
        false => convert_value(&local, &to, OnFailure::Fail),
    }))
}

/// The last step, after which the plan is not corrected again.
pub fn with_plain_casts(node: LogicalPlan) -> Result<LogicalPlan> {
    if has_expression(&node, has_kind) { map_expressions(node, without_kinds) } else { Ok(node) }
}

fn session_zone(options: &ConfigOptions) -> Result<Arc<str>> {
    Ok(match options.execution.time_zone.as_deref() {
        Some(name) if !Zone::named(name)?.is_utc() => name.into(),
        _ => "UTC".into(),
    })
}

impl Scope<'_> {
    /// An expression without a type is left for DataFusion to refuse.
    fn type_of(&self, expr: &Expr) -> DataType {
        expr.get_type(self.schema).unwrap_or(DataType::Null)
    }

    fn correct(&self, expr: Expr) -> Result<Expr> {
        let uncoerced = map_parts_down(expr, |part| self.with_plain_operands(part))?;
        map_parts(uncoerced, |part| self.correct_part(part))
    }

    fn with_plain_operands(&self, expr: Expr) -> Result<Expr> {
        if any::is_any(&expr) {
            return Ok(any::with_nulls(expr));
        }
        let matches_operands = match &expr {
            Expr::BinaryExpr(binary) => {
                is_comparison(binary.op) || binary.op.is_numerical_operators()
            }
            Expr::ScalarFunction(call) => {
                matches!(call.name(), "coalesce" | "greatest" | "least" | "nullif")
            }
            other => matches!(other, Expr::Between(_) | Expr::InList(_) | Expr::Case(_)),
        };
        match matches_operands {
            true => map_operands(expr, |operand| Ok(self.without_coercion(operand))),
            false => Ok(expr),
        }
    }

    /// One part of an expression, whose own parts are right already.
    fn correct_part(&self, mut expr: Expr) -> Result<Expr> {
        if let Some(subquery) = subquery_of(&mut expr) {
            let outer = [self.outer, &[Arc::new(self.schema.clone())]].concat();
            let plan = Arc::unwrap_or_clone(std::mem::take(&mut subquery.subquery));
            subquery.subquery = Arc::new(nodes::correct(plan, self.zone, &outer)?);
        }
        match expr {
            Expr::Literal(ref value, _) => Ok(plain_number(value).map_or(expr, lit)),
            Expr::OuterReferenceColumn(field, column) => {
                let mut schemas = self.outer.iter().rev();
                let now = schemas.find_map(|all| all.qualified_field_from_column(&column).ok());
                let field = now.map_or(field, |(_, now)| Arc::clone(now));
                Ok(Expr::OuterReferenceColumn(field, column))
            }
            // The type of an application's planner is the application's to cast to.
            Expr::Cast(cast) if cast.field.metadata().is_empty() => {
                self.cast(*cast.expr, &cast.field, OnFailure::Fail)
            }
            Expr::TryCast(cast) if cast.field.metadata().is_empty() => {
                self.cast(*cast.expr, &cast.field, OnFailure::Null)
            }
            Expr::BinaryExpr(binary) => self.binary(binary),
            // A row is NULL if all its fields are, and NOT NULL if none is.
            Expr::IsNull(ref row) | Expr::IsNotNull(ref row)
                if let Some(fields) = fields_of(row) =>
            {
                let test =
                    if matches!(expr, Expr::IsNull(_)) { Expr::is_null } else { Expr::is_not_null };
                Ok(conjunction(fields.iter().cloned().map(test)).unwrap_or(lit(true)))
            }
            Expr::Negative(value) => self.negative(*value),
            Expr::Between(between) => self.between(between),
            Expr::InList(list) => self.in_list(list),
            Expr::Case(case) => self.case(case),
            Expr::Like(like) => Ok(patterns::with_backslash(like)),
            Expr::SimilarTo(like) => patterns::similar_to(like),
            Expr::ScalarFunction(_) => self.call(expr),
            Expr::AggregateFunction(call) => self.aggregate(call),
            Expr::WindowFunction(call) => self.window(*call),
            Expr::InSubquery(mut within) => {
                self.unify_with_rows(&mut within.expr, &mut within.subquery.subquery)?;
                Ok(Expr::InSubquery(within))
            }
            Expr::SetComparison(mut comparison) => {
                self.unify_with_rows(&mut comparison.expr, &mut comparison.subquery.subquery)?;
                Ok(Expr::SetComparison(comparison))
            }
            other => Ok(other),
        }
    }

    /// A value, and the column of a subquery that it is compared with.
    fn unify_with_rows(&self, value: &mut Expr, rows: &mut Arc<LogicalPlan>) -> Result<()> {
        if let Some((own, (input, theirs))) = fields_of(value).zip(rows_with_fields(rows)) {
            let (mut own, mut theirs) = (own.to_vec(), theirs.to_vec());
            if own.len() != theirs.len() {
                let (own, theirs) = (own.len(), theirs.len());
                return plan_err!("a row of {own} values is compared with rows of {theirs}");
            }
            let inner = Scope { schema: input.schema(), ..*self };
            own.iter_mut().zip(&mut theirs).try_for_each(|(a, b)| self.unify_pair(a, &inner, b))?;
            *rows = project_as(Arc::clone(input), [r#struct(theirs)], rows.schema())?.into();
            *value = r#struct(own);
            return Ok(());
        }
        let schema = Arc::clone(rows.schema());
        let inner = Scope { schema: &schema, ..*self };
        *rows = map_columns(Arc::clone(rows), |_, mut column| {
            self.unify_pair(value, &inner, &mut column).map(|()| column)
        })?;
        Ok(())
    }

    /// Two values that are compared, of which the second stands elsewhere.
    fn unify_pair(&self, own: &mut Expr, there: &Scope, other: &mut Expr) -> Result<()> {
        let [a, b] = [self.operand(own), there.operand(other)];
        // Within a row, DataFusion would cast the row and not the field.
        let theirs = comparison_coercion(&a.data_type, &b.data_type);
        if let Some(common) = common_type(&[a, b], Purpose::Compare).or(theirs) {
            replace(own, |own| self.in_common_type(own, &common, Purpose::Compare))?;
            replace(other, |other| there.in_common_type(other, &common, Purpose::Compare))?;
        }
        Ok(())
    }
}

/// A number such as 1e5, or one too large for a `BIGINT`, in a type that our arithmetic takes.
fn plain_number(value: &ScalarValue) -> Option<ScalarValue> {
    match value {
        ScalarValue::Decimal128(Some(n), _, scale @ ..0) => {
            number_of(&format!("{n}e{}", -i32::from(*scale)))
        }
        ScalarValue::UInt64(Some(n)) if i64::try_from(*n).is_err() => number_of(&n.to_string()),
        _ => None,
    }
}
