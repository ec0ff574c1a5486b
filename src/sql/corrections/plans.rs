//! What several corrections do with a plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    DmlStatement, Expr, Join, LogicalPlan, Operator, Projection, Subquery, WriteOp, binary_expr,
};

/// The columns that a node's expressions can name.
pub fn input_schema(node: &LogicalPlan) -> Result<DFSchemaRef> {
    let of_table = |name, schema| DFSchema::try_from_qualified_schema(Clone::clone(name), schema);
    Ok(match (node, &node.inputs()[..]) {
        (LogicalPlan::TableScan(scan), _) => {
            of_table(&scan.table_name, &scan.source.schema())?.into()
        }
        (
            LogicalPlan::Dml(DmlStatement {
                op: WriteOp::MergeInto(_), table_name, target, ..
            }),
            [source],
        ) => source.schema().join(&of_table(table_name, &target.schema())?)?.into(),
        (_, [input]) => Arc::clone(input.schema()),
        (_, inputs) => merge_schema(inputs).into(),
    })
}

/// Whether any part of a node's own expressions passes `test`.
pub fn has_expression(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let search = |expr: &Expr| {
        Ok(if has_part(expr, &test) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    node.apply_expressions(search).is_ok_and(|end| end == TreeNodeRecursion::Stop)
}

pub fn has_part(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).unwrap_or_default()
}

/// Whether any node of a plan or of its subqueries passes `test`.
pub fn has_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let search = |node: &LogicalPlan| {
        Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    plan.apply_with_subqueries(search).is_ok_and(|end| end == TreeNodeRecursion::Stop)
}

/// Rewrites a node's expressions, and keeps the names of the columns that they compute.
pub fn map_expressions(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    use LogicalPlan::{Aggregate, Distinct, Extension, Projection, Window};
    let names =
        matches!(node, Projection(_) | Aggregate(_) | Window(_) | Distinct(_) | Extension(_))
            .then(|| NamePreserver::new(&node));
    let mut named = |expr: Expr| {
        let name = names.as_ref().map(|names| names.save(&expr));
        let expr = rewrite(expr)?;
        Ok(Transformed::yes(match name {
            Some(name) => name.restore(expr),
            None => expr,
        }))
    };
    let node = node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut named),
        _ => named(expr),
    });
    Ok(node?.data)
}

/// Rewrites every part of an expression, from the inside out.
pub fn map_parts(expr: Expr, mut rewrite: impl FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    Ok(expr.transform_up(|part| rewrite(part).map(Transformed::yes))?.data)
}

/// Puts what `rewrite` makes of an expression in its place.
pub fn replace(place: &mut Expr, rewrite: impl FnOnce(Expr) -> Result<Expr>) -> Result<()> {
    *place = rewrite(std::mem::take(place))?;
    Ok(())
}

pub fn subquery_of(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(exists) => Some(&mut exists.subquery),
        Expr::InSubquery(within) => Some(&mut within.subquery),
        Expr::SetComparison(comparison) => Some(&mut comparison.subquery),
        _ => None,
    }
}

pub fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// A projection of expressions whose columns are resolved already.
pub fn project(
    input: impl Into<Arc<LogicalPlan>>,
    exprs: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(exprs.into_iter().collect(), input.into()).map(LogicalPlan::Projection)
}

/// The rows of `input` with these values, under the names of `schema`'s columns.
pub fn project_as(
    input: impl Into<Arc<LogicalPlan>>,
    values: impl IntoIterator<Item = Expr>,
    schema: &DFSchema,
) -> Result<LogicalPlan> {
    let named = values.into_iter().zip(schema.columns()).map(|(value, name)| match value {
        Expr::Column(ref column) if *column == name => value,
        _ => value.unalias().alias_qualified(name.relation, name.name),
    });
    project(input, named)
}

/// The same columns, each with what `rewrite` makes of it at its position.
pub fn map_columns(
    plan: Arc<LogicalPlan>,
    mut rewrite: impl FnMut(usize, Expr) -> Result<Expr>,
) -> Result<Arc<LogicalPlan>> {
    let (before, schema) = (columns(&plan), Arc::clone(plan.schema()));
    let after =
        before.iter().enumerate().map(|(position, column)| rewrite(position, column.clone()));
    let after: Vec<_> = after.collect::<Result<_>>()?;
    if after == before { Ok(plan) } else { project_as(plan, after, &schema).map(Arc::new) }
}

/// A key of a join as a condition, under the join's rule for NULLs.
pub fn key_condition((left, right): (Expr, Expr), nulls: NullEquality) -> Expr {
    let equals = match nulls {
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        NullEquality::NullEqualsNothing => Operator::Eq,
    };
    binary_expr(left, equals, right)
}

/// All that a join asks of a pair of rows.
pub fn conditions_of(join: &Join) -> Vec<Expr> {
    let keys = join.on.iter().map(|key| key_condition(key.clone(), join.null_equality));
    keys.chain(join.filter.clone()).collect()
}

/// The fields of `(a, b)`.
pub fn fields_of(row: &Expr) -> Option<&[Expr]> {
    match row {
        Expr::Alias(alias) => fields_of(&alias.expr),
        Expr::ScalarFunction(call) if call.name() == "struct" => Some(&call.args),
        _ => None,
    }
}

/// The input and the fields of `SELECT (a, b)`.
pub fn rows_with_fields(rows: &LogicalPlan) -> Option<(&Arc<LogicalPlan>, &[Expr])> {
    let LogicalPlan::Projection(Projection { expr, input, .. }) = rows else { return None };
    Some((input, fields_of(expr.first()?)?))
}
