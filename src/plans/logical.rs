//! The parts of logical plans, and the small plans that rewrites are built from.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, DFSchemaRef, NullEquality, Result};
use datafusion::datasource::{DefaultTableSource, provider_as_source};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Aggregate, DmlStatement, Expr, Join, LogicalPlan, LogicalPlanBuilder, Operator, Projection,
    Subquery, TableSource, WriteOp, binary_expr,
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

/// The provider behind a table of a plan, if it is a `T`.
pub fn provider_of<T: TableProvider>(source: &Arc<dyn TableSource>) -> Option<&T> {
    source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()
}

pub fn is_subquery(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)
    )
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

/// The rows of `input`, under the names of `schema`'s columns.
pub fn named_like(input: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    let values = columns(&input);
    project_as(input, values, schema)
}

pub fn aggregate(
    input: impl Into<Arc<LogicalPlan>>,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    Aggregate::try_new(input.into(), keys, calls).map(LogicalPlan::Aggregate)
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

/// The same columns under their positions, since a query's result may have one name twice.
pub fn numbered(schema: &Schema) -> SchemaRef {
    let numbered = |(n, field): (usize, &FieldRef)| {
        Field::clone(field).with_name(n.to_string()).with_nullable(true)
    };
    Arc::new(Schema::new(schema.fields().iter().enumerate().map(numbered).collect::<Fields>()))
}

/// All the rows of a table, under the names of `schema`'s columns.
pub fn scan_as(table: Arc<dyn TableProvider>, schema: &DFSchema) -> Result<LogicalPlan> {
    named_like(LogicalPlanBuilder::scan("rows", provider_as_source(table), None)?.build()?, schema)
}
