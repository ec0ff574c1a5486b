//! What has to be put right while SQL is still being planned.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{
    DFSchema, Result, ScalarValue, TableReference, not_impl_err, plan_datafusion_err,
};
use datafusion::functions_nested::concat::{array_append_udf, array_prepend_udf};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannedRelation, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr,
    RelationPlanner, RelationPlannerContext, RelationPlanning, TypePlanner,
};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder, cast};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CharacterLength, ExactNumberInfo, FunctionArg, FunctionArgExpr,
    TableFactor, TableFunctionArgs, TimezoneInfo,
};
use itertools::Itertools;

use super::cast_kind::CastKind;
use super::elements::lenient;
use super::with_exact_parts;
use crate::plans::has_part;
use crate::sql::corrections::functions::{arithmetic, is_number};

/// What a cast to `NUMERIC` makes of a float or of text.
const NUMERIC: DataType = DataType::Decimal128(38, 18);

/// Notes each cast's [`CastKind`]. An application's own planner has the first word.
#[derive(Debug)]
pub struct CastTypes(pub Option<Arc<dyn TypePlanner>>);

impl TypePlanner for CastTypes {
    fn plan_type_field(&self, sql: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::*;
        if let Some(theirs) = &self.0
            && let Some(field) = theirs.plan_type_field(sql)?
        {
            return Ok(Some(field));
        }
        let length_of = |length: &CharacterLength| match length {
            CharacterLength::IntegerLength { length: n, .. } => (*n).try_into().unwrap_or(u32::MAX),
            CharacterLength::Max => u32::MAX,
        };
        let (kind, data_type) = match sql {
            Timestamp(precision, zone) => {
                let has_zone = matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone);
                let (kind, unit) = match precision {
                    None => (CastKind::Bare, TimeUnit::Microsecond),
                    Some(0) => (CastKind::Precise, TimeUnit::Second),
                    Some(3) => (CastKind::Precise, TimeUnit::Millisecond),
                    Some(6) => (CastKind::Precise, TimeUnit::Microsecond),
                    Some(9) => (CastKind::Precise, TimeUnit::Nanosecond),
                    Some(_) => return Ok(None),
                };
                (kind, DataType::Timestamp(unit, has_zone.then(|| "UTC".into())))
            }
            Numeric(digits) | Decimal(digits) => match *digits {
                ExactNumberInfo::None => (CastKind::Bare, NUMERIC),
                ExactNumberInfo::Precision(precision @ 1..=38) => {
                    (CastKind::Precise, DataType::Decimal128(precision as u8, 0))
                }
                ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale)
                    if (0..=precision as i64).contains(&scale) =>
                {
                    (CastKind::Precise, DataType::Decimal128(precision as u8, scale as i8))
                }
                _ => return Ok(None),
            },
            Char(Some(length)) | Character(Some(length)) => {
                (CastKind::Char(length_of(length)), DataType::Utf8View)
            }
            Varchar(length) | CharacterVarying(length) => {
                (CastKind::VarChar(length.as_ref().map_or(u32::MAX, length_of)), DataType::Utf8View)
            }
            Time(Some(digits), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                match digits {
                    0 => (CastKind::Precise, DataType::Time32(TimeUnit::Second)),
                    3 => (CastKind::Precise, DataType::Time32(TimeUnit::Millisecond)),
                    6 => (CastKind::Precise, DataType::Time64(TimeUnit::Microsecond)),
                    _ => return Ok(None),
                }
            }
            JSON | JSONB => (CastKind::Json, DataType::Utf8View),
            Uuid => (CastKind::Uuid, DataType::Utf8View),
            Date => (CastKind::Precise, DataType::Date32),
            Time(None, TimezoneInfo::None) => {
                (CastKind::Precise, DataType::Time64(TimeUnit::Nanosecond))
            }
            Bytes(None) | Binary(None) | Varbinary(None) => (CastKind::Precise, DataType::Binary),
            Float(ExactNumberInfo::Precision(25..=53)) => (CastKind::Precise, DataType::Float64),
            _ => return Ok(None),
        };
        Ok(Some(kind.on(data_type)))
    }
}

/// DataFusion refuses some operands at once, and casts to the type that it gives other results.
#[derive(Debug)]
pub struct Operators;

impl ExprPlanner for Operators {
    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        check_whole_rows(&call.args)?;
        name_casts(&mut call.args);
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, mut call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        check_whole_rows(&call.args)?;
        name_casts(&mut call.args);
        Ok(PlannerResult::Original(call))
    }

    /// DataFusion finds no common type for bytes and NULL.
    fn plan_array_literal(
        &self,
        items: Vec<Expr>,
        schema: &DFSchema,
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let bytes =
            items.iter().find_map(|item| item.get_type(schema).ok().filter(DataType::is_binary));
        let typed = |item| match (item, &bytes) {
            (null @ Expr::Literal(ScalarValue::Null, _), Some(bytes)) => cast(null, bytes.clone()),
            (other, _) => other,
        };
        Ok(PlannerResult::Original(items.into_iter().map(typed).collect()))
    }

    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{
            BitwiseXor, Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Plus,
            StringConcat,
        };
        let expr = with_wide_parameter(expr, schema);
        let operator = match expr.op {
            Plus => '+',
            Minus => '-',
            Multiply => '*',
            Divide => '/',
            Modulo => '%',
            Eq | NotEq | Lt | LtEq | Gt | GtEq => {
                return Ok(PlannerResult::Original(with_one_kind_of_time(expr, schema)));
            }
            StringConcat => return Ok(with_decimal_item(expr, schema)),
            BitwiseXor => {
                return not_impl_err!(
                    "^ is a power in PostgreSQL and an exclusive or in Spark: write power(a, b), \
                     or (a | b) - (a & b)"
                );
            }
            _ => return Ok(PlannerResult::Original(expr)),
        };
        let number = |operand: &Expr| operand.get_type(schema).ok().filter(is_number);
        Ok(match number(&expr.right).and_then(|right| Some((number(&expr.left)?, right))) {
            Some((left, right)) if left.is_decimal() || right.is_decimal() => {
                PlannerResult::Planned(arithmetic(expr.left, operator, expr.right))
            }
            _ => PlannerResult::Original(expr),
        })
    }
}

/// DataFusion takes `count(t.*)` for `count(*)`, even where an outer join has found no row of `t`.
#[expect(deprecated, reason = "its planner still makes such an expression")]
fn check_whole_rows(arguments: &[Expr]) -> Result<()> {
    match arguments {
        [Expr::Wildcard { qualifier: Some(table), .. }] => {
            not_impl_err!(
                "{table}.* cannot be counted: write count(*), or count a column of {table}"
            )
        }
        _ => Ok(()),
    }
}

/// DataFusion's names leave casts out, so it would refuse `sum(n)` beside `sum(n::double)`.
fn name_casts(arguments: &mut [Expr]) {
    let is_cast =
        |part: &Expr| matches!(part, Expr::Cast(_) | Expr::TryCast(_)) && part.any_column_refs();
    for argument in arguments.iter_mut().filter(|argument| has_part(argument, is_cast)) {
        let name = argument.to_string();
        *argument = std::mem::take(argument).alias(name);
    }
}

/// In `$1 * 1.5`, DataFusion would give the parameter the two digits of the literal.
fn with_wide_parameter(mut expr: RawBinaryExpr, schema: &DFSchema) -> RawBinaryExpr {
    if let (Expr::Placeholder(parameter), other) | (other, Expr::Placeholder(parameter)) =
        (&mut expr.left, &mut expr.right)
        && parameter.field.is_none()
        && other.get_type(schema).is_ok_and(|own| own.is_decimal())
    {
        parameter.field = Some(Arc::new(Field::new("", NUMERIC, true)));
    }
    expr
}

/// A `TIME` column has milliseconds and a literal nanoseconds, which DataFusion does not compare.
fn with_one_kind_of_time(mut expr: RawBinaryExpr, schema: &DFSchema) -> RawBinaryExpr {
    let is_time = |own: &DataType| matches!(own, DataType::Time32(_) | DataType::Time64(_));
    let time_of = |operand: &Expr| operand.get_type(schema).ok().filter(is_time);
    if time_of(&expr.right).is_some_and(|b| time_of(&expr.left).is_some_and(|a| a != b)) {
        [expr.left, expr.right] =
            [expr.left, expr.right].map(|time| cast(time, DataType::Time64(TimeUnit::Nanosecond)));
    }
    expr
}

/// `list || 1.5`, or the reverse.
fn with_decimal_item(expr: RawBinaryExpr, schema: &DFSchema) -> PlannerResult<RawBinaryExpr> {
    let function = match [&expr.left, &expr.right].map(|operand| operand.get_type(schema)) {
        [Ok(DataType::List(_)), Ok(item)] if item.is_numeric() => array_append_udf(),
        [Ok(item), Ok(DataType::List(_))] if item.is_numeric() => array_prepend_udf(),
        _ => return PlannerResult::Original(expr),
    };
    PlannerResult::Planned(lenient(function).call(vec![expr.left, expr.right]))
}

/// Corrects the arguments of a table function, which are worked out before any rule runs.
#[derive(Debug)]
pub struct TableArguments;

impl RelationPlanner for TableArguments {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (TableFactor::Table {
            name,
            alias,
            args: Some(TableFunctionArgs { args, .. }),
            with_ordinality,
            ..
        }
        | TableFactor::Function { name, alias, args, with_ordinality, .. }) = &relation
        else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        if *with_ordinality {
            return not_impl_err!("WITH ORDINALITY is only for unnest: use row_number()");
        }
        let (name, no_columns) = (name.to_string(), DFSchema::empty());
        let is_series = matches!(name.as_str(), "generate_series" | "range");
        let mut values = Vec::new();
        for argument in args {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument else {
                return Err(plan_datafusion_err!("{name} takes its arguments by position"));
            };
            let value = context.sql_expr_to_logical_expr(value.clone(), &no_columns)?;
            let value = with_exact_parts(value, &no_columns, context.context_provider().options())?;
            values.push(match value.get_type(&no_columns)? {
                DataType::Timestamp(_, zone) if is_series => {
                    cast(value, DataType::Timestamp(TimeUnit::Nanosecond, zone))
                }
                _ => value,
            });
        }
        // Two subqueries are taken for one if their scans have the same name.
        let call = TableReference::bare(format!("{name}({})", values.iter().join(", ")));
        let source = context.context_provider().get_table_function_source(&name, values)?;
        let mut scan = LogicalPlanBuilder::scan(call, source, None)?;
        if alias.is_none() {
            scan = scan.alias(TableReference::bare(format!("{name}()")))?;
        }
        Ok(RelationPlanning::Planned(PlannedRelation::new(scan.build()?, alias.clone()).into()))
    }
}
