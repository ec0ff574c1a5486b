//! `CHAR(n)`, whose spaces at the end mean nothing.
//!
//! Flink pads it and others do not, and Arrow has one type for all text. So this follows each
//! `CHAR` column up through a plan, and takes the spaces off wherever its value is used. A value
//! that is only passed on stays as it is stored.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{Column, DFSchemaRef, Result};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Between, Cast, Distinct, Expr, LogicalPlan, TableScan, TryCast, lit,
};
use headwater_spec::{DataField, TypeKind};
use itertools::Itertools;

use super::cast_kind::CastKind;
use super::casts::text_of;
use super::operators::is_comparison;
use crate::plans::{
    columns, has_expression, has_node, map_columns, map_expressions, map_operands, map_parts,
    map_parts_down, provider_of, subquery_of,
};
use crate::provider::{ChangesTable, PaimonTable};
use crate::sql::corrections::functions::UNPADDED;
use crate::sql::corrections::subqueries::has_subquery;

/// The aggregates and window functions that give one of their values as it is.
const PICKERS: [&str; 7] = ["min", "max", "first_value", "last_value", "nth_value", "lag", "lead"];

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
    let casts = itertools::izip!(copy, kinds, schema.fields()).map(|(value, kind, field)| {
        let text = match kind {
            Kind::Char => CastKind::Char(u32::MAX),
            Kind::Adapting if field.data_type().is_string() => CastKind::VarChar(u32::MAX),
            _ => return value,
        };
        text.cast(value, field.data_type().clone())
    });
    Ok(casts.collect())
}

pub fn has_char(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| match node {
        LogicalPlan::TableScan(scan) => {
            table_fields(scan).iter().any(|field| matches!(field.kind(), TypeKind::Char(_)))
        }
        _ => has_expression(node, |part| matches!(cast_kind_of(part), Some(CastKind::Char(_)))),
    })
}

fn table_fields(scan: &TableScan) -> &[DataField] {
    let table = provider_of(&scan.source).map(PaimonTable::fields);
    table.or(provider_of(&scan.source).map(ChangesTable::fields)).unwrap_or_default()
}

fn cast_kind_of(expr: &Expr) -> Option<CastKind<'_>> {
    match expr {
        Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => {
            CastKind::of(field)
        }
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
        map_parts(expr, |mut part| {
            if let Some(subquery) = subquery_of(&mut part) {
                let plan = LogicalPlan::clone(&subquery.subquery);
                let (plan, columns) = rewrite(plan, [self.outer, self.inputs].concat())?;
                subquery.subquery = Arc::new(plan);
                let address = Arc::as_ptr(&subquery.subquery);
                self.subqueries.extend(columns.kinds.first().map(|kind| (address, *kind)));
            }
            Ok(part)
        })
    }

    fn kinds_of(&self, node: &LogicalPlan) -> Vec<Kind> {
        let of_exprs = |exprs: &mut dyn Iterator<Item = &Expr>| {
            exprs.map(|expr| self.kind(expr)).collect_vec()
        };
        let of_inputs = || self.inputs.iter().flat_map(|input| input.kinds.clone()).collect_vec();
        match node {
            LogicalPlan::TableScan(scan) => {
                let declared = |name: &str| table_fields(scan).iter().find(|f| f.name == name);
                let kind = |name: &str| match declared(name).map(DataField::kind) {
                    Some(TypeKind::Char(_)) => Kind::Char,
                    Some(kind @ TypeKind::VarChar(_)) if *kind != TypeKind::STRING => {
                        Kind::Adapting
                    }
                    _ => Kind::Other,
                };
                scan.projected_schema.fields().iter().map(|field| kind(field.name())).collect()
            }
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
                let kind = |position: usize| {
                    let mut cells = values.values.iter().filter_map(|row| row.get(position));
                    if cells.any(|cell| self.is_char(cell)) { Kind::Char } else { Kind::Other }
                };
                (0..values.schema.fields().len()).map(kind).collect()
            }
            LogicalPlan::Aggregate(aggregate) => {
                let keys = grouping_set_to_exprlist(&aggregate.group_expr);
                let mut kinds = of_exprs(&mut keys.unwrap_or_default().into_iter());
                let width = aggregate.schema.fields().len();
                kinds.resize(width.saturating_sub(aggregate.aggr_expr.len()), Kind::Other);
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
            _ => of_exprs(&mut columns(node).iter()),
        }
    }

    fn kind(&self, expr: &Expr) -> Kind {
        // Of several branches, the first that has a type decides.
        let first_of = |values: Vec<&Expr>| {
            let first = values.into_iter().find(|value| value.as_literal().is_none());
            first.map_or(Kind::Other, |value| self.kind(value))
        };
        let of_first = |arguments: &[Expr]| match arguments {
            [first, ..] if self.is_char(first) => Kind::Char,
            _ => Kind::Other,
        };
        match expr {
            Expr::Alias(alias) => self.kind(&alias.expr),
            Expr::Column(column) => kind_in(self.inputs.iter(), column),
            Expr::OuterReferenceColumn(_, column) => kind_in(self.outer.iter().rev(), column),
            Expr::ScalarSubquery(subquery) => self.kind_of_rows(&subquery.subquery),
            Expr::Literal(..) if text_of(expr).is_some() => Kind::Adapting,
            Expr::Case(case) => {
                let thens = case.when_then_expr.iter().map(|(_, then)| then);
                first_of(case.else_expr.iter().chain(thens).map(Box::as_ref).collect())
            }
            Expr::ScalarFunction(call)
                if matches!(call.name(), "coalesce" | "nullif" | "greatest" | "least") =>
            {
                first_of(call.args.iter().collect())
            }
            Expr::AggregateFunction(call) if PICKERS.contains(&call.func.name()) => {
                of_first(&call.params.args)
            }
            Expr::WindowFunction(call) if PICKERS.contains(&call.fun.name()) => {
                of_first(&call.params.args)
            }
            _ => match cast_kind_of(expr) {
                Some(CastKind::Char(_)) => Kind::Char,
                Some(CastKind::VarChar(_)) => Kind::Adapting,
                _ => Kind::Other,
            },
        }
    }

    fn is_char(&self, expr: &Expr) -> bool {
        self.kind(expr) == Kind::Char
    }

    fn kind_of_rows(&self, rows: &Arc<LogicalPlan>) -> Kind {
        self.subqueries.get(&Arc::as_ptr(rows)).copied().unwrap_or(Kind::Other)
    }

    fn node(&self, mut node: LogicalPlan, kinds: &[Kind]) -> Result<LogicalPlan> {
        match &mut node {
            LogicalPlan::Distinct(Distinct::All(input)) => {
                unpad_columns(input, |position| kinds[position] == Kind::Char)?
            }
            LogicalPlan::Union(union) => {
                for (input, Columns { kinds: own, .. }) in union.inputs.iter_mut().zip(self.inputs)
                {
                    unpad_columns(input, |position| {
                        own[position] == Kind::Char && kinds[position] != Kind::Char
                    })?;
                }
            }
            LogicalPlan::Join(join) if let [left, right] = self.inputs => {
                for (a, b) in &mut join.on {
                    let kind = |side, key: &Expr| {
                        let inputs = std::slice::from_ref(side);
                        Uses { inputs, outer: self.outer, subqueries: HashMap::new() }.kind(key)
                    };
                    let kinds = [kind(left, a), kind(right, b)];
                    unpad_if(is_padded(kinds[0], kinds[1]), a);
                    unpad_if(is_padded(kinds[1], kinds[0]), b);
                }
            }
            _ => {}
        }
        use LogicalPlan::{Projection, Unnest, Values, Window};
        let passes_on = matches!(node, Projection(_) | Values(_) | Window(_) | Unnest(_));
        map_expressions(node, |expr| {
            let is_key = !passes_on
                && !matches!(expr.clone().unalias(), Expr::AggregateFunction(_))
                && self.is_char(&expr);
            let expr = if is_key { unpadded_if(true, expr.unalias()) } else { expr };
            map_parts_down(expr, |part| self.operands(part))
        })
    }

    /// Takes the spaces off the operands that an expression looks at.
    fn operands(&self, mut expr: Expr) -> Result<Expr> {
        let own = self.kind(&expr);
        let compare = |subject: &mut Expr, others: Vec<&mut Expr>| {
            let kind = self.kind(subject);
            let has_char = others.iter().any(|other| self.is_char(other));
            for other in others {
                unpad_if(is_padded(self.kind(other), kind), other);
            }
            unpad_if(is_padded(kind, if has_char { Kind::Char } else { Kind::Other }), subject);
        };
        let compare_with_rows = |value: &mut Expr, rows: &mut Arc<LogicalPlan>| {
            let (a, b) = (self.kind(value), self.kind_of_rows(rows));
            unpad_if(is_padded(a, b), value);
            unpad_columns(rows, |_| is_padded(b, a))
        };
        if UNPADDED.arguments(&expr).is_some()
            || matches!(cast_kind_of(&expr), Some(CastKind::CharColumn(_)))
        {
            return Ok(expr);
        }
        match &mut expr {
            Expr::Alias(_) | Expr::IsNull(_) | Expr::IsNotNull(_) => return Ok(expr),
            Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
                compare(&mut binary.left, vec![&mut binary.right])
            }
            Expr::Between(Between { expr: value, negated, low, high })
                if [&value, &low, &high].into_iter().any(|part| self.is_char(part)) =>
            {
                let within =
                    value.clone().gt_eq(*low.clone()).and(value.clone().lt_eq(*high.clone()));
                return Ok(if *negated { !within } else { within });
            }
            Expr::InList(list) => compare(&mut list.expr, list.list.iter_mut().collect()),
            Expr::InSubquery(within) => {
                compare_with_rows(&mut within.expr, &mut within.subquery.subquery)?
            }
            Expr::SetComparison(any) => {
                compare_with_rows(&mut any.expr, &mut any.subquery.subquery)?
            }
            Expr::Case(case) => {
                if let Some(subject) = &mut case.expr {
                    let whens = case.when_then_expr.iter_mut().map(|(when, _)| when.as_mut());
                    compare(subject, whens.collect());
                }
                if own == Kind::Char {
                    return Ok(expr);
                }
            }
            Expr::ScalarFunction(call) if call.name() == "coalesce" && own == Kind::Char => {
                return Ok(expr);
            }
            Expr::ScalarFunction(call) if call.name() == "nullif" => {
                if let [first, others @ ..] = &mut call.args[..] {
                    compare(first, others.iter_mut().collect());
                }
            }
            Expr::ScalarFunction(call) if own == Kind::Char => {
                call.args.iter_mut().for_each(|value| unpad_if(true, value))
            }
            _ => {}
        }
        map_operands(expr, |operand| Ok(unpadded_if(self.is_char(&operand), operand)))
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

fn unpad_if(is_padded: bool, place: &mut Expr) {
    *place = unpadded_if(is_padded, std::mem::take(place));
}

fn unpad_columns(rows: &mut Arc<LogicalPlan>, is_padded: impl Fn(usize) -> bool) -> Result<()> {
    *rows = map_columns(Arc::clone(rows), |at, column| Ok(unpadded_if(is_padded(at), column)))?;
    Ok(())
}
