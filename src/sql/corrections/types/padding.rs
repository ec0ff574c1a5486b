//! `CHAR(n)`, whose spaces at the end mean nothing.
//!
//! Flink pads it and others do not, and Arrow has one type for all text. So this follows each
//! `CHAR` column up through a plan, and takes the spaces off wherever its value is used. A value
//! that is only passed on stays as it is stored.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{Column, DFSchemaRef};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Cast, Distinct, Expr, LogicalPlan, TableScan, TryCast, lit};
use headwater_spec::{DataField, TypeKind};
use itertools::Itertools;

use super::casts::text_of;
use super::marks::Mark;
use super::operators::is_comparison;
use crate::plans::{has_expression, has_node, map_columns, map_expressions, replace, subquery_of};
use crate::provider::{ChangesTable, PaimonTable};
use crate::sql::corrections::functions::UNPADDED;
use crate::sql::corrections::subqueries::has_subquery;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Char,
    /// A `VARCHAR` or a literal, which is taken for a `CHAR` beside one.
    Adapting,
    Other,
}

/// The columns of a node.
#[derive(Clone)]
struct Columns {
    schema: DFSchemaRef,
    kinds: Vec<Kind>,
}

pub fn without_padding(plan: LogicalPlan) -> Result<LogicalPlan> {
    if has_char(&plan) { Ok(rewrite(plan, Vec::new())?.0) } else { Ok(plan) }
}

/// The same rows as `plan` gives, read from elsewhere as `copy`, with the kinds of text of `plan`.
pub fn with_text_of(plan: &LogicalPlan, copy: Vec<Expr>) -> Result<Vec<Expr>> {
    let (_, Columns { schema, kinds }) = rewrite(plan.clone(), Vec::new())?;
    let marked = itertools::izip!(copy, kinds, schema.fields()).map(|(value, kind, field)| {
        let mark = match kind {
            Kind::Char => Mark::Char(u32::MAX),
            Kind::Adapting if field.data_type().is_string() => Mark::VarChar(u32::MAX),
            _ => return value,
        };
        Expr::Cast(Cast::new_from_field(value.into(), mark.on(field.data_type().clone())))
    });
    Ok(marked.collect())
}

pub fn has_char(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| match node {
        LogicalPlan::TableScan(scan) => with_fields(scan, |fields| {
            fields.iter().any(|field| matches!(field.kind(), TypeKind::Char(_)))
        }),
        _ => has_expression(node, |part| matches!(mark_of(part), Some(Mark::Char(_)))),
    })
}

fn with_fields<T>(scan: &TableScan, read: impl Fn(&[DataField]) -> T) -> T {
    let provider = source_as_provider(&scan.source).ok();
    let table = provider.as_ref().and_then(|table| table.downcast_ref().map(PaimonTable::fields));
    let changes =
        provider.as_ref().and_then(|table| table.downcast_ref().map(ChangesTable::fields));
    read(table.or(changes).unwrap_or_default())
}

fn mark_of(expr: &Expr) -> Option<Mark<'_>> {
    match expr {
        Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => Mark::of(field),
        _ => None,
    }
}

fn rewrite(plan: LogicalPlan, outer: Vec<Columns>) -> Result<(LogicalPlan, Columns)> {
    let mut nodes = Nodes { outer, finished: Vec::new() };
    let plan = plan.rewrite(&mut nodes)?.data;
    let unknown = || Columns { schema: Arc::clone(plan.schema()), kinds: Vec::new() };
    let columns = nodes.finished.pop().unwrap_or_else(unknown);
    Ok((plan, columns))
}

struct Nodes {
    outer: Vec<Columns>,
    /// The nodes whose parents are still to come.
    finished: Vec<Columns>,
}

impl TreeNodeRewriter for Nodes {
    type Node = LogicalPlan;

    fn f_down(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        if let LogicalPlan::Subquery(_) = node {
            self.outer.extend(self.finished.last().cloned());
        }
        Ok(Transformed::no(node))
    }

    fn f_up(&mut self, mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let inputs =
            self.finished.split_off(self.finished.len().saturating_sub(node.inputs().len()));
        if let LogicalPlan::Subquery(_) = node {
            self.outer.pop();
        }
        let mut uses = Uses { inputs: &inputs, outer: &self.outer, subqueries: HashMap::new() };
        if has_subquery(&node) {
            node = map_expressions(node, |expr| uses.within_subqueries(expr))?;
        }
        let mut kinds = uses.kinds_of(&node);
        kinds.resize(node.schema().fields().len(), Kind::Other);
        let node = uses.node(node, &kinds)?;
        self.finished.push(Columns { schema: Arc::clone(node.schema()), kinds });
        Ok(Transformed::yes(node))
    }
}

/// The uses that one node makes of its input.
struct Uses<'a> {
    inputs: &'a [Columns],
    outer: &'a [Columns],
    /// The kind of each subquery's first column.
    subqueries: HashMap<*const LogicalPlan, Kind>,
}

impl Uses<'_> {
    fn within_subqueries(&mut self, expr: Expr) -> Result<Expr> {
        let inside = |mut part: Expr| {
            if let Some(subquery) = subquery_of(&mut part) {
                let plan = LogicalPlan::clone(&subquery.subquery);
                let (plan, columns) = rewrite(plan, [self.outer, self.inputs].concat())?;
                subquery.subquery = Arc::new(plan);
                self.subqueries.extend(
                    columns.kinds.first().map(|kind| (Arc::as_ptr(&subquery.subquery), *kind)),
                );
            }
            Ok(Transformed::yes(part))
        };
        Ok(expr.transform_up(inside)?.data)
    }

    fn kinds_of(&self, node: &LogicalPlan) -> Vec<Kind> {
        let of_exprs = |exprs: &mut dyn Iterator<Item = &Expr>| {
            exprs.map(|expr| self.kind(expr)).collect_vec()
        };
        let of_inputs = || self.inputs.iter().flat_map(|input| input.kinds.clone()).collect_vec();
        match node {
            LogicalPlan::TableScan(scan) => with_fields(scan, |fields| {
                let kind = |name: &String| match fields
                    .iter()
                    .find(|field| field.name == *name)
                    .map(DataField::kind)
                {
                    Some(TypeKind::Char(_)) => Kind::Char,
                    Some(kind @ TypeKind::VarChar(_)) if *kind != TypeKind::STRING => {
                        Kind::Adapting
                    }
                    _ => Kind::Other,
                };
                scan.projected_schema.fields().iter().map(|field| kind(field.name())).collect()
            }),
            // A literal is text once it is a column.
            LogicalPlan::Projection(projection) => {
                let kind = |expr: &Expr| match expr {
                    Expr::Alias(alias) if text_of(&alias.expr).is_some() => Kind::Other,
                    _ if text_of(expr).is_some() => Kind::Other,
                    _ => self.kind(expr),
                };
                projection.expr.iter().map(kind).collect()
            }
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                of_exprs(&mut distinct.select_expr.iter())
            }
            LogicalPlan::Values(values) => {
                let has_char = |position| {
                    values
                        .values
                        .iter()
                        .filter_map(|row| row.get(position))
                        .any(|cell: &Expr| self.kind(cell) == Kind::Char)
                };
                (0..values.schema.fields().len())
                    .map(|position| if has_char(position) { Kind::Char } else { Kind::Other })
                    .collect()
            }
            LogicalPlan::Aggregate(aggregate) => {
                let keys = grouping_set_to_exprlist(&aggregate.group_expr);
                let mut kinds = of_exprs(&mut keys.unwrap_or_default().into_iter());
                kinds.resize(
                    aggregate.schema.fields().len().saturating_sub(aggregate.aggr_expr.len()),
                    Kind::Other,
                );
                [kinds, of_exprs(&mut aggregate.aggr_expr.iter())].concat()
            }
            LogicalPlan::Window(window) => {
                [of_inputs(), of_exprs(&mut window.window_expr.iter())].concat()
            }
            LogicalPlan::Union(_)
            | LogicalPlan::RecursiveQuery(_)
            | LogicalPlan::SubqueryAlias(_) => {
                self.inputs.first().map(|first| first.kinds.clone()).unwrap_or_default()
            }
            _ => node
                .schema()
                .columns()
                .iter()
                .map(|column| kind_in(self.inputs.iter(), column))
                .collect(),
        }
    }

    fn kind(&self, expr: &Expr) -> Kind {
        // Of several branches, the first that has a type decides.
        let first_of = |values: &mut dyn Iterator<Item = &Expr>| {
            values
                .filter(|value| value.as_literal().is_none())
                .map(|value| self.kind(value))
                .next()
                .unwrap_or(Kind::Other)
        };
        let passes_on = |name: &str| {
            matches!(
                name,
                "min" | "max" | "first_value" | "last_value" | "nth_value" | "lag" | "lead"
            )
        };
        let of_first = |arguments: &[Expr]| {
            arguments
                .first()
                .map(|first| self.kind(first))
                .filter(|kind| *kind == Kind::Char)
                .unwrap_or(Kind::Other)
        };
        match expr {
            Expr::Alias(alias) => self.kind(&alias.expr),
            Expr::Column(column) => kind_in(self.inputs.iter(), column),
            Expr::OuterReferenceColumn(_, column) => kind_in(self.outer.iter().rev(), column),
            Expr::ScalarSubquery(subquery) => self.kind_of_rows(&subquery.subquery),
            Expr::Literal(..) if text_of(expr).is_some() => Kind::Adapting,
            Expr::Case(case) => first_of(
                &mut case
                    .else_expr
                    .iter()
                    .chain(case.when_then_expr.iter().map(|(_, then)| then))
                    .map(Box::as_ref),
            ),
            Expr::ScalarFunction(call)
                if matches!(call.name(), "coalesce" | "nullif" | "greatest" | "least") =>
            {
                first_of(&mut call.args.iter())
            }
            Expr::AggregateFunction(call) if passes_on(call.func.name()) => {
                of_first(&call.params.args)
            }
            Expr::WindowFunction(call) if passes_on(call.fun.name()) => of_first(&call.params.args),
            _ => match mark_of(expr) {
                Some(Mark::Char(_)) => Kind::Char,
                Some(Mark::VarChar(_)) => Kind::Adapting,
                _ => Kind::Other,
            },
        }
    }

    fn kind_of_rows(&self, rows: &Arc<LogicalPlan>) -> Kind {
        self.subqueries.get(&Arc::as_ptr(rows)).copied().unwrap_or(Kind::Other)
    }

    fn node(&self, mut node: LogicalPlan, kinds: &[Kind]) -> Result<LogicalPlan> {
        let without = |plan: &mut Arc<LogicalPlan>, is_padded: &dyn Fn(usize) -> bool| {
            *plan = map_columns(Arc::clone(plan), |position, column| {
                Ok(unpadded_if(is_padded(position), column))
            })?;
            Result::<_>::Ok(())
        };
        match &mut node {
            LogicalPlan::Distinct(Distinct::All(input)) => {
                without(input, &|position| kinds[position] == Kind::Char)?
            }
            LogicalPlan::Union(union) => {
                for (input, Columns { kinds: own, .. }) in union.inputs.iter_mut().zip(self.inputs)
                {
                    without(input, &|position| {
                        own[position] == Kind::Char && kinds[position] != Kind::Char
                    })?;
                }
            }
            LogicalPlan::Join(join) if let [left, right] = self.inputs => {
                for (a, b) in &mut join.on {
                    let kind = |side, key: &Expr| {
                        Uses {
                            inputs: std::slice::from_ref(side),
                            outer: self.outer,
                            subqueries: HashMap::new(),
                        }
                        .kind(key)
                    };
                    let kinds = [kind(left, a), kind(right, b)];
                    replace(a, |a| Ok(unpadded_if(is_padded(kinds[0], kinds[1]), a)))?;
                    replace(b, |b| Ok(unpadded_if(is_padded(kinds[1], kinds[0]), b)))?;
                }
            }
            _ => {}
        }
        let passes_on = matches!(
            node,
            LogicalPlan::Projection(_)
                | LogicalPlan::Values(_)
                | LogicalPlan::Window(_)
                | LogicalPlan::Unnest(_)
        );
        map_expressions(node, |expr| {
            let is_key = !passes_on
                && !matches!(expr.clone().unalias(), Expr::AggregateFunction(_))
                && self.kind(&expr) == Kind::Char;
            let expr = if is_key { unpadded_if(true, expr.unalias()) } else { expr };
            Ok(expr.transform_down(|part| self.operands(part).map(Transformed::yes))?.data)
        })
    }

    /// Takes the spaces off the operands that an expression looks at.
    fn operands(&self, mut expr: Expr) -> Result<Expr> {
        let own = self.kind(&expr);
        let compare = |subject: &mut Expr, others: Vec<&mut Expr>| {
            let kind = self.kind(subject);
            let has_char = others.iter().any(|other| self.kind(other) == Kind::Char);
            for other in others {
                replace(other, |other| Ok(unpadded_if(is_padded(self.kind(&other), kind), other)))?;
            }
            replace(subject, |subject| {
                Ok(unpadded_if(
                    is_padded(kind, if has_char { Kind::Char } else { Kind::Other }),
                    subject,
                ))
            })
        };
        let compare_with_rows = |value: &mut Expr, rows: &mut Arc<LogicalPlan>| {
            let (a, b) = (self.kind(value), self.kind_of_rows(rows));
            *rows = map_columns(Arc::clone(rows), |_, column| {
                Ok(unpadded_if(is_padded(b, a), column))
            })?;
            replace(value, |value| Ok(unpadded_if(is_padded(a, b), value)))
        };
        if UNPADDED.arguments(&expr).is_some()
            || matches!(mark_of(&expr), Some(Mark::CharColumn(_)))
        {
            return Ok(expr);
        }
        match &mut expr {
            Expr::Alias(_) | Expr::IsNull(_) | Expr::IsNotNull(_) => return Ok(expr),
            Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
                compare(&mut binary.left, vec![&mut binary.right])?
            }
            Expr::Between(between) => {
                let low = between.expr.clone().gt_eq(*between.low.clone());
                if [&between.expr, &between.low, &between.high]
                    .into_iter()
                    .any(|part| self.kind(part) == Kind::Char)
                {
                    let within = low.and(between.expr.clone().lt_eq(*between.high.clone()));
                    return Ok(if between.negated { !within } else { within });
                }
            }
            Expr::InList(list) => compare(&mut list.expr, list.list.iter_mut().collect())?,
            Expr::InSubquery(within) => {
                compare_with_rows(&mut within.expr, &mut within.subquery.subquery)?
            }
            Expr::SetComparison(any) => {
                compare_with_rows(&mut any.expr, &mut any.subquery.subquery)?
            }
            Expr::Case(case) => {
                if let Some(subject) = &mut case.expr {
                    compare(
                        subject,
                        case.when_then_expr.iter_mut().map(|(when, _)| when.as_mut()).collect(),
                    )?;
                }
                if own == Kind::Char {
                    return Ok(expr);
                }
            }
            Expr::ScalarFunction(call) if call.name() == "coalesce" && own == Kind::Char => {
                return Ok(expr);
            }
            Expr::ScalarFunction(call) if own == Kind::Char || call.name() == "nullif" => {
                if let [first, others @ ..] = &mut call.args[..] {
                    match own {
                        Kind::Char if call.func.name() != "nullif" => {
                            others.iter_mut().chain([first]).try_for_each(|value| {
                                replace(value, |value| Ok(unpadded_if(true, value)))
                            })?;
                        }
                        _ => compare(first, others.iter_mut().collect())?,
                    }
                }
            }
            _ => {}
        }
        let operand = |operand: Expr| {
            Ok(Transformed::yes(unpadded_if(self.kind(&operand) == Kind::Char, operand)))
        };
        Ok(expr.map_children(operand)?.data)
    }
}

fn kind_in<'a>(mut scopes: impl Iterator<Item = &'a Columns>, column: &Column) -> Kind {
    let kind =
        scopes.find_map(|scope| scope.kinds.get(scope.schema.maybe_index_of_column(column)?));
    kind.copied().unwrap_or(Kind::Other)
}

/// Whether the spaces of a value do not count beside another.
fn is_padded(own: Kind, other: Kind) -> bool {
    own == Kind::Char || (own, other) == (Kind::Adapting, Kind::Char)
}

fn unpadded_if(is_padded: bool, value: Expr) -> Expr {
    match text_of(&value) {
        _ if !is_padded => value,
        Some(text) => lit(text.trim_end_matches(' ')),
        None if value.as_literal().is_some() => value,
        None => UNPADDED.call([value]),
    }
}
