//! The columns that `CREATE TABLE … AS` makes for those of its query.

use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan};
use headwater_base::Result;
use headwater_core::read::map_leaves;
use headwater_spec::{DataField, TypeKind};

use crate::plans::has_part;

/// What Paimon has no type for gets the one that `ingest --create` gives it.
pub fn fields_of(query: &LogicalPlan) -> Result<Vec<DataField>> {
    let mut fields = Vec::new();
    for (index, field) in query.schema().fields().iter().enumerate() {
        let stored = map_leaves(&Fields::from([field.clone()]), &mut |leaf| match leaf {
            DataType::Null => DataType::Utf8,
            DataType::UInt64 if may_be_large(query, index) => DataType::Decimal128(20, 0),
            other => other.clone(),
        });
        let kind =
            TypeKind::from_arrow(stored[0].data_type()).map_err(|e| e.in_column(field.name()))?;
        fields.push(DataField::new(0, field.name(), kind.nullable()));
    }
    Ok(fields)
}

/// Whether a column may hold an unsigned number beyond `BIGINT`. DataFusion's row numbers and
/// lengths are unsigned too, and never do.
fn may_be_large(plan: &LogicalPlan, index: usize) -> bool {
    let (qualifier, field) = plan.schema().qualified_field(index);
    let mut is_unsigned = false;
    map_leaves(&Fields::from([field.clone()]), &mut |leaf| {
        is_unsigned |= *leaf == DataType::UInt64;
        leaf.clone()
    });
    if !is_unsigned {
        return false;
    }
    let is_named = |expr: &Expr| expr.qualified_name().1 == *field.name();
    match plan {
        LogicalPlan::Projection(projection) => gives_large(&projection.expr[index], plan),
        LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => {
            plan.inputs().into_iter().any(|input| may_be_large(input, index))
        }
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)
            if let Some(expr) = plan.expressions().into_iter().find(is_named) =>
        {
            gives_large(&expr, plan)
        }
        _ => takes_large(&Column::from((qualifier, field)), plan),
    }
}

/// `expr` is one of the expressions of `plan`.
fn gives_large(expr: &Expr, plan: &LogicalPlan) -> bool {
    let is_source = |expr: &Expr| match expr {
        Expr::Column(column) => takes_large(column, plan),
        Expr::Literal(ScalarValue::UInt64(Some(value)), _) => i64::try_from(*value).is_err(),
        Expr::Cast(cast) => *cast.field.data_type() == DataType::UInt64,
        Expr::TryCast(cast) => *cast.field.data_type() == DataType::UInt64,
        Expr::ScalarFunction(call) => call.name().starts_with("arrow_"),
        Expr::ScalarSubquery(inner) => may_be_large(&inner.subquery, 0),
        _ => false,
    };
    match expr {
        Expr::Alias(alias) => gives_large(&alias.expr, plan),
        // How the rows are ordered has no bearing on their numbers.
        Expr::WindowFunction(call) => call.params.args.iter().any(|arg| gives_large(arg, plan)),
        _ => has_part(expr, is_source),
    }
}

/// A column that no input has comes from a table or from `VALUES`, and may hold anything.
fn takes_large(column: &Column, plan: &LogicalPlan) -> bool {
    let ask = |input: &LogicalPlan| {
        Some(may_be_large(input, input.schema().maybe_index_of_column(column)?))
    };
    plan.inputs().into_iter().find_map(ask).unwrap_or(true)
}
