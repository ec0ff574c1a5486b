//! Takes the corrected types up through a plan, from its scans to its root.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion, TreeNodeRewriter};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    Distinct, Expr, Join, LogicalPlan, LogicalPlanBuilder, RecursiveQuery, Union, Values, Window,
    WriteOp,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use itertools::Itertools;

use super::cast_kind::CastKind;
use super::common::{Operand, Purpose, common_type};
use super::scope::Scope;
use crate::plans::{
    has_expression, input_schema, map_columns, map_expressions, project_as, provider_of, replace,
    replace_nodes,
};
use crate::sql::corrections::functions::{Digits, is_utc};

/// The places of a decimal that gains some in each round of a recursive query.
const RECURSIVE_PLACES: i32 = 18;

pub fn correct(plan: LogicalPlan, zone: &Arc<str>, outer: &[DFSchemaRef]) -> Result<LogicalPlan> {
    let latest = Arc::clone(plan.schema());
    let mut nodes = Nodes { zone, outer: outer.to_vec(), latest, has_changed: false };
    Ok(plan.rewrite(&mut nodes)?.data)
}

struct Nodes<'a> {
    zone: &'a Arc<str>,
    outer: Vec<DFSchemaRef>,
    /// The columns of the node that was finished last, which a `LATERAL` query may name.
    latest: DFSchemaRef,
    /// Whether any column has another type than it had.
    has_changed: bool,
}

impl TreeNodeRewriter for Nodes<'_> {
    type Node = LogicalPlan;

    fn f_down(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let whole = match node {
            LogicalPlan::Subquery(_) => {
                self.outer.push(Arc::clone(&self.latest));
                return Ok(Transformed::no(node));
            }
            LogicalPlan::Union(Union { inputs, schema }) => {
                let plain = |value, schema: &_| self.scope(schema).without_coercion(value);
                let inputs = inputs.into_iter().map(|input| with_last_values(input, plain));
                let inputs = inputs.try_collect()?;
                return Ok(Transformed::yes(LogicalPlan::Union(Union { inputs, schema })));
            }
            LogicalPlan::RecursiveQuery(query) => self.recursive(query)?,
            // Another provider takes its rows in the types that it was promised.
            LogicalPlan::Dml(mut write) if !matches!(write.op, WriteOp::MergeInto(_)) => {
                let promised = Arc::clone(write.input.schema());
                let rows = correct(Arc::unwrap_or_clone(write.input), self.zone, &self.outer)?;
                write.input = self.in_types(rows.into(), &types_of(&promised))?;
                LogicalPlan::Dml(write)
            }
            _ => return Ok(Transformed::no(node)),
        };
        self.has_changed = true;
        Ok(Transformed::new(whole, true, TreeNodeRecursion::Jump))
    }

    fn f_up(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let before = Arc::clone(node.schema());
        let node = match node {
            LogicalPlan::Subquery(_) => {
                self.outer.pop();
                node
            }
            LogicalPlan::TableScan(_) if !is_utc(self.zone) => {
                let scope = self.scope(&before);
                let types =
                    before.fields().iter().map(|field| scope.in_session_zone(field.data_type()));
                Arc::unwrap_or_clone(self.in_types(node.into(), &types.collect_vec())?)
            }
            LogicalPlan::TableScan(_) => node,
            LogicalPlan::Values(values) => self.values(values)?,
            LogicalPlan::Union(union) => self.union(union)?,
            LogicalPlan::Join(join) => self.join(join)?,
            LogicalPlan::Sort(_) => self.sort(node)?,
            LogicalPlan::Distinct(Distinct::On(_)) => self.sort(node)?.recompute_schema()?,
            LogicalPlan::Window(_) => by_keys(self.expressions(node)?)?,
            _ if has_expression(&node, |part| !matches!(part, Expr::Column(_))) => {
                self.expressions(node)?.recompute_schema()?
            }
            _ if self.has_changed => node.recompute_schema()?,
            _ => node,
        };
        self.latest = Arc::clone(node.schema());
        self.has_changed |=
            !Arc::ptr_eq(&before, &self.latest) && before.fields() != self.latest.fields();
        Ok(Transformed::yes(node))
    }
}

impl Nodes<'_> {
    fn scope<'s>(&'s self, schema: &'s DFSchema) -> Scope<'s> {
        Scope { schema, zone: self.zone, outer: &self.outer }
    }

    fn expressions(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let schema = input_schema(&node)?;
        map_expressions(node, |expr| self.scope(&schema).correct(expr))
    }

    fn in_types(&self, plan: Arc<LogicalPlan>, types: &[DataType]) -> Result<Arc<LogicalPlan>> {
        let schema = Arc::clone(plan.schema());
        map_columns(plan, |position, column| self.scope(&schema).coerce(column, &types[position]))
    }

    fn sort(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let mut node = self.expressions(node)?;
        match &mut node {
            LogicalPlan::Sort(sort) => self.scope(sort.input.schema()).order(&mut sort.expr)?,
            LogicalPlan::Distinct(Distinct::On(first)) => {
                // Its keys must stay the first of its order.
                let scope = self.scope(first.input.schema());
                let order = first.sort_expr.iter_mut().flatten().map(|key| &mut key.expr);
                for key in first.on_expr.iter_mut().chain(order) {
                    replace(key, |key| scope.as_key(key))?;
                }
            }
            _ => {}
        }
        Ok(node)
    }

    fn join(&self, mut join: Join) -> Result<LogicalPlan> {
        let [left, right] = [&join.left, &join.right].map(|side| self.scope(side.schema()));
        for (a, b) in &mut join.on {
            left.unify_pair(a, &right, b)?;
        }
        let on = std::mem::take(&mut join.on);
        let mut node = LogicalPlan::Join(join);
        if has_expression(&node, |_| true) {
            node = self.expressions(node)?;
        }
        if let LogicalPlan::Join(join) = &mut node {
            join.on = on;
        }
        if self.has_changed { node.recompute_schema() } else { Ok(node) }
    }

    fn values(&self, Values { schema, mut values }: Values) -> Result<LogicalPlan> {
        let no_columns = DFSchema::empty();
        let scope = self.scope(&no_columns);
        let mut types = types_of(&schema);
        for (position, data_type) in types.iter_mut().enumerate() {
            let mut cells = values.iter_mut().filter_map(|row| row.get_mut(position)).collect_vec();
            for cell in &mut cells {
                replace(cell, |cell| match cell {
                    // DataFusion has given a NULL the type that it chose.
                    Expr::Literal(value, _) if value.is_null() => Ok(Expr::default()),
                    _ => scope.correct(scope.without_coercion(cell)),
                })?;
            }
            let operands = cells.iter().map(|cell| scope.operand(cell)).collect_vec();
            if let Some(common) = common_type(&operands, Purpose::Merge) {
                *data_type = common;
            }
            for cell in cells {
                scope.coerce_in_place(cell, data_type)?;
            }
        }
        // Our functions do not say when they give no NULL.
        let has_nulls = |position: usize| {
            values.iter().any(|row| {
                row.get(position).and_then(Expr::as_literal).is_none_or(|value| value.is_null())
            })
        };
        Ok(LogicalPlan::Values(Values { schema: retyped(&schema, types, has_nulls)?, values }))
    }

    fn union(&self, Union { inputs, schema }: Union) -> Result<LogicalPlan> {
        let operand = |input: &Arc<LogicalPlan>, position: usize| {
            let literal = match input.as_ref() {
                LogicalPlan::Projection(projection) => {
                    projection.expr[position].clone().unalias().as_literal().cloned()
                }
                _ => None,
            };
            Operand { data_type: input.schema().field(position).data_type().clone(), literal }
        };
        let chosen = (0..schema.fields().len()).map(|position| {
            let operands = inputs.iter().map(|input| operand(input, position)).collect_vec();
            common_type(&operands, Purpose::Merge)
        });
        let chosen = chosen.collect_vec();
        let types_for = |input: &LogicalPlan| {
            let own = types_of(input.schema());
            chosen.iter().zip(own).map(|(chosen, own)| chosen.clone().unwrap_or(own)).collect_vec()
        };
        let retype = |input: Arc<_>| self.in_types(Arc::clone(&input), &types_for(&input));
        let inputs: Vec<_> = inputs.into_iter().map(retype).try_collect()?;
        let types = inputs.first().map(|first| types_for(first)).unwrap_or_default();
        let schema = retyped(&schema, types, |_| false)?;
        TypeCoercionRewriter::coerce_union(Union { schema, inputs })
    }

    /// Each round reads the rows of the last, in the types of the first. A decimal there has only
    /// the digits of its first value.
    fn recursive(&self, query: RecursiveQuery) -> Result<LogicalPlan> {
        let RecursiveQuery { name, static_term, recursive_term, is_distinct, .. } = query;
        let first = correct(Arc::unwrap_or_clone(static_term), self.zone, &self.outer)?;
        let recursive_term = with_last_values(recursive_term, |value, _| match value {
            Expr::Cast(cast)
                if CastKind::of(&cast.field).is_none() && cast.field.data_type().is_decimal() =>
            {
                *cast.expr
            }
            other => other,
        })?;
        let next = |types: &[DataType]| {
            let reading = with_work_table(LogicalPlan::clone(&recursive_term), &name, types)?;
            // The types of the work table are news to every node above it.
            let (outer, latest) = (self.outer.clone(), Arc::clone(&self.latest));
            let mut nodes = Nodes { zone: self.zone, outer, latest, has_changed: true };
            Result::<_>::Ok(reading.rewrite(&mut nodes)?.data)
        };
        let mut types = types_of(first.schema());
        let later = types_of(next(&types)?.schema());
        for (own, later) in types.iter_mut().zip(later) {
            match (Digits::of(own), Digits::of(&later)) {
                (Some(first), Some(later_digits)) if later.is_decimal() && later != *own => {
                    let gained =
                        if later_digits.places > first.places { RECURSIVE_PLACES } else { 0 };
                    *own = Digits { whole: i32::from(u8::MAX), places: first.places.max(gained) }
                        .data_type();
                }
                (Some(_), None) if later.is_floating() => *own = later,
                _ => {}
            }
        }
        let next = self.in_types(next(&types)?.into(), &types)?;
        let first = self.in_types(first.into(), &types)?;
        RecursiveQuery::try_new(name, first, next, is_distinct).map(LogicalPlan::RecursiveQuery)
    }
}

/// The functions of one window node must have the same keys, and a correction may have changed some.
fn by_keys(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Window(Window { input, window_expr, .. }) = node else { return Ok(node) };
    let keys = |call: &Expr| match call.clone().unalias() {
        Expr::WindowFunction(call) => Some((call.params.partition_by, call.params.order_by)),
        _ => None,
    };
    let runs = window_expr.into_iter().chunk_by(keys);
    let stacked = runs.into_iter().try_fold(input, |input, (_, calls)| {
        Window::try_new(calls.collect(), input).map(|window| Arc::new(LogicalPlan::Window(window)))
    });
    stacked.map(Arc::unwrap_or_clone)
}

/// Rewrites the casts in the projection that ends a query, which make it match another.
fn with_last_values(
    plan: Arc<LogicalPlan>,
    rewrite: impl Fn(Expr, &DFSchema) -> Expr,
) -> Result<Arc<LogicalPlan>> {
    match plan.as_ref() {
        LogicalPlan::Projection(last)
            if has_expression(&plan, |part| matches!(part, Expr::Cast(_))) =>
        {
            let values =
                last.expr.iter().map(|value| rewrite(value.clone().unalias(), last.input.schema()));
            project_as(Arc::clone(&last.input), values, plan.schema()).map(Arc::new)
        }
        _ => Ok(plan),
    }
}

fn with_work_table(plan: LogicalPlan, name: &str, types: &[DataType]) -> Result<LogicalPlan> {
    replace_nodes(plan, |node| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(None) };
        let table = provider_of::<CteWorkTable>(&scan.source).filter(|table| table.name() == name);
        let Some(schema) = table.map(CteWorkTable::schema) else { return Ok(None) };
        let fields = schema.fields().iter().zip(types);
        let fields = fields.map(|(field, to)| Field::new(field.name(), to.clone(), true));
        let table = CteWorkTable::new(name, Arc::new(Schema::new(fields.collect_vec())));
        let (source, projection) = (provider_as_source(Arc::new(table)), scan.projection.clone());
        LogicalPlanBuilder::scan(scan.table_name.clone(), source, projection)?.build().map(Some)
    })
}

fn types_of(schema: &DFSchema) -> Vec<DataType> {
    schema.fields().iter().map(|field| field.data_type().clone()).collect()
}

fn retyped(
    schema: &DFSchema,
    types: Vec<DataType>,
    has_nulls: impl Fn(usize) -> bool,
) -> Result<DFSchemaRef> {
    let fields = schema.iter().zip(types).enumerate().map(|(position, ((table, field), to))| {
        let is_nullable = field.is_nullable() || has_nulls(position);
        (table.cloned(), Field::clone(field).with_data_type(to).with_nullable(is_nullable).into())
    });
    Ok(Arc::new(DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?))
}
