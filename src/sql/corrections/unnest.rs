//! Plans `unnest` in `FROM`, with the columns that it has in PostgreSQL.
//!
//! One that names an earlier table is a `LATERAL` query, which `subqueries` joins to that table.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{
    Column, DFSchema, NullHandling, Result, TableReference, UnnestOptions, not_impl_err, plan_err,
};
use datafusion::functions::expr_fn::{get_field, greatest};
use datafusion::functions_nested::expr_fn::{array_length, gen_series, map_keys, map_values};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, ident, lit,
};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, TableAlias, TableFactor, visit_expressions_mut,
};
use itertools::Itertools;

use super::syntax::{call, copy_of};
use crate::plans::project;

/// The functions of Spark's `LATERAL VIEW`, under names that no application's function has.
pub const EXPLODE: &str = "__explode";
pub const POSEXPLODE: &str = "__posexplode";

#[derive(Debug)]
pub struct UnnestPlanner;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Unnest,
    Explode,
}

impl RelationPlanner for UnnestPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let Some(Call { form, arguments, is_numbered, alias }) = Call::of(&relation) else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let values: Vec<_> =
            arguments.into_iter().map(|list| planned(list, context)).try_collect()?;
        let types: Vec<_> = values.iter().map(|v| v.get_type(&DFSchema::empty())).try_collect()?;
        // DataFusion opens a row into its fields.
        if matches!(types[..], [DataType::Struct(_)]) && form == Form::Unnest && !is_numbered {
            return Ok(RelationPlanning::Original(relation.into()));
        }
        let table = alias.map_or_else(|| Ident::new("unnest"), |alias| alias.name.clone());
        let table = context.normalize_ident(table);
        let given = alias.iter().flat_map(|alias| &alias.columns);
        let given = given.map(|column| context.normalize_ident(column.name.clone())).collect_vec();

        let name = match form {
            Form::Explode => "col",
            Form::Unnest if values.len() == 1 => &table,
            Form::Unnest => "unnest",
        };
        let has_map = types.iter().any(|own| matches!(own, DataType::Map(..)));
        let mut lists = Vec::new();
        for (value, own) in values.into_iter().zip(types) {
            lists.extend(lists_of(value, &own, name)?);
        }
        if is_numbered {
            add_numbers(&mut lists, form);
        }
        let names_whole_items = (1..=lists.len()).contains(&given.len());
        let keeps_rows = form == Form::Explode || has_map || names_whole_items;
        let rows = with_names(opened(lists, keeps_rows)?, given)?;
        let rows = LogicalPlanBuilder::from(rows).alias(TableReference::bare(table))?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(rows.build()?, None).into()))
    }
}

struct Call<'a> {
    form: Form,
    arguments: Vec<&'a ast::Expr>,
    is_numbered: bool,
    alias: Option<&'a TableAlias>,
}

impl<'a> Call<'a> {
    fn of(relation: &'a TableFactor) -> Option<Self> {
        let (name, args, with_ordinality, alias) = match relation {
            TableFactor::UNNEST {
                alias, array_exprs, with_offset: false, with_ordinality, ..
            } => {
                let (arguments, alias) = (array_exprs.iter().collect(), alias.as_ref());
                let is_numbered = *with_ordinality;
                return Some(Self { form: Form::Unnest, arguments, is_numbered, alias });
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. }
            | TableFactor::Table {
                name,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality,
                alias,
                ..
            } => (name, args, *with_ordinality, alias.as_ref()),
            _ => return None,
        };
        let (form, is_numbered) = match name.to_string().to_lowercase().as_str() {
            "unnest" => (Form::Unnest, with_ordinality),
            EXPLODE => (Form::Explode, false),
            POSEXPLODE => (Form::Explode, true),
            _ => return None,
        };
        let arguments = args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
            _ => None,
        });
        Some(Self { form, arguments: arguments.collect::<Option<_>>()?, is_numbered, alias })
    }
}

/// DataFusion finds a column of an earlier table, but not a field within it, nor from within `[…]`.
fn planned(value: &ast::Expr, context: &mut dyn RelationPlannerContext) -> Result<Expr> {
    let mut with_calls = value.clone();
    let _ = visit_expressions_mut(&mut with_calls, |part| {
        if let ast::Expr::Array(list) = part {
            *part = call("make_array", std::mem::take(&mut list.elem));
        }
        ControlFlow::<()>::Continue(())
    });
    let whole = context.sql_to_expr(with_calls, &DFSchema::empty());
    let (Err(_), ast::Expr::CompoundIdentifier(path)) = (&whole, value) else { return whole };
    for length in (1..path.len()).rev() {
        let (column, fields) = path.split_at(length);
        let column = match column {
            [only] => ast::Expr::Identifier(only.clone()),
            _ => ast::Expr::CompoundIdentifier(column.to_vec()),
        };
        if let Ok(row) = context.sql_to_expr(column, &DFSchema::empty()) {
            let names = fields.iter().map(|field| context.normalize_ident(field.clone()));
            return Ok(names.fold(row, get_field));
        }
    }
    whole
}

/// An expression, with the name of the column that comes of it.
type Named = (Expr, String);

fn lists_of(value: Expr, own: &DataType, name: &str) -> Result<Vec<Named>> {
    use DataType::*;
    match own {
        List(_) | LargeList(_) | FixedSizeList(..) | ListView(_) | LargeListView(_) => {
            Ok(vec![(value, name.to_owned())])
        }
        Map(..) => {
            Ok(vec![(map_keys(value.clone()), "key".into()), (map_values(value), "value".into())])
        }
        Null => plan_err!("unnest needs the type of its array: cast it, as in NULL::INT[]"),
        other => plan_err!("unnest takes an array or a map, and not {other}"),
    }
}

/// PostgreSQL's numbers come last and count from 1. Spark's come first and count from 0.
fn add_numbers(lists: &mut Vec<Named>, form: Form) {
    let lengths = lists.iter().map(|(list, _)| cast(array_length(list.clone()), DataType::Int64));
    let most = greatest(lengths.collect());
    let from = |first: i64, last| gen_series(lit(first), last, lit(1_i64));
    match form {
        Form::Unnest => lists.push((from(1, most), "ordinality".into())),
        Form::Explode => lists.insert(0, (from(0, most - lit(1_i64)), "pos".into())),
    }
}

/// The lists side by side, with an item of each in a row, and the columns that those give. An item
/// that is a row gives a column for each field, unless it is kept whole.
fn opened(lists: Vec<Named>, keeps_rows: bool) -> Result<(LogicalPlan, Vec<Named>)> {
    if lists.is_empty() {
        return plan_err!("unnest needs an array");
    }
    if lists.len() > 1 && lists.iter().any(|(list, _)| list.is_volatile()) {
        return not_impl_err!("unnest would draw a random array twice: select it in a subquery");
    }
    let places = (0..lists.len()).map(|position| format!("__list_{position}")).collect_vec();
    let values = lists.iter().zip(&places).map(|((list, _), place)| list.clone().alias(place));
    let one_row = project(LogicalPlanBuilder::empty(true).build()?, values)?;
    let options = UnnestOptions::new().with_null_handling(NullHandling::Drop);
    let all = places.iter().map(Column::from_name).collect();
    let rows =
        LogicalPlanBuilder::from(one_row).unnest_columns_with_options(all, options)?.build()?;
    let mut columns = Vec::new();
    for (item, (_, name)) in rows.schema().fields().iter().zip(lists) {
        let value = ident(item.name());
        match item.data_type() {
            DataType::Struct(fields) if !keeps_rows => {
                let names = fields.iter().map(|field| field.name());
                columns.extend(
                    names.map(|name| (get_field(value.clone(), name.as_str()), name.clone())),
                );
            }
            _ => columns.push((value, name)),
        }
    }
    Ok((rows, columns))
}

/// The names that an alias gives go to the first columns.
fn with_names(
    (rows, mut columns): (LogicalPlan, Vec<Named>),
    given: Vec<String>,
) -> Result<LogicalPlan> {
    if given.len() > columns.len() {
        let (own, given) = (columns.len(), given.len());
        return plan_err!("the alias of unnest names {given} columns, but it has {own}");
    }
    columns.iter_mut().zip(given).for_each(|((_, name), given)| *name = given);
    let named = columns.iter().enumerate().map(|(position, (value, name))| {
        let is_taken = columns.iter().take(position).any(|(_, earlier)| earlier == name);
        value.clone().alias(if is_taken { copy_of(name, position) } else { name.clone() })
    });
    project(rows, named)
}
