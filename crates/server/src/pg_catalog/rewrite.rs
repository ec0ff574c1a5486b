//! Respells what only PostgreSQL's dialect has, most of which only its catalog's queries use.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, BinaryOperator, CaseWhen, DataType, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, JoinOperator, ObjectName, Query,
    Select, SelectItem, SetExpr, Statement, TableAlias, TableAliasColumnDef, TableFactor, Value,
    VisitMut, VisitorMut,
};

use super::functions;
use super::state::SCHEMA;
use super::syntax::{
    array_of, call, column_name, filled, has_aggregate, in_catalog, last_name, null, parsed_type,
    subquery, take, text,
};
use super::tables;
use crate::values::items_of;

/// What must be up to date for a statement to be planned.
#[derive(Debug, Default)]
pub struct Needs {
    pub settings: bool,
    pub objects: bool,
}

/// `database` is the name that the client connected to.
pub fn respell(statement: &mut Statement, database: &str) -> Needs {
    let mut spellings =
        Spellings { database, needs: Needs::default(), reads_catalog: false, depth: 0 };
    let _ = statement.visit(&mut spellings);
    spellings.needs
}

struct Spellings<'a> {
    database: &'a str,
    needs: Needs,
    /// Whether one of the catalog's tables has been met.
    reads_catalog: bool,
    /// How many queries are being visited.
    depth: usize,
}

type Visited = ControlFlow<()>;
const NEXT: Visited = ControlFlow::Continue(());

impl VisitorMut for Spellings<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> Visited {
        self.depth += 1;
        if let SetExpr::Select(select) = query.body.as_ref()
            && has_no_rows(select)
        {
            query.order_by = None;
        }
        NEXT
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Visited {
        self.depth -= 1;
        NEXT
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Visited {
        if has_no_rows(select) {
            without_source(select);
        }
        let mut relations = select
            .from
            .iter()
            .flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
        let reads_catalog = relations.any(|relation| table_of(relation).is_some());
        self.reads_catalog |= reads_catalog;
        for item in &mut select.projection {
            name_result(item, reads_catalog);
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
                && self.depth == 1
            {
                as_shown(expr, reads_catalog);
            }
        }
        NEXT
    }

    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> Visited {
        let table = table_of(relation);
        let TableFactor::Table { name, args, .. } = relation else { return NEXT };
        if let Some(table) = table {
            (*name, *args) = (vec![Ident::new(SCHEMA), Ident::new(table.name)].into(), None);
            self.needs.objects |= table.lists_objects;
            self.needs.settings = true;
        } else if let Some(function) =
            in_catalog(name).filter(|_| args.is_some() && name.0.len() > 1)
        {
            *name = Ident::new(function).into();
        }
        NEXT
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> Visited {
        if let [first, _, _] = &name.0[..]
            && first.as_ident().is_some_and(|first| first.value == self.database)
        {
            name.0.remove(0);
        }
        NEXT
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Visited {
        match expr {
            Expr::Collate { expr: inner, collation }
                if in_catalog(collation).is_some_and(|name| ["default", "C"].contains(&&*name)) =>
            {
                *expr = Expr::Nested(take(inner).into());
            }
            Expr::Cast { expr: inner, data_type, .. } => {
                *data_type = plain_type(data_type);
                if data_type.to_string().eq_ignore_ascii_case("text") {
                    as_name(inner);
                }
            }
            // We have no domains and no composite types, whose queries DataFusion cannot plan.
            Expr::Case { operand: None, conditions, .. } if self.reads_catalog => {
                for CaseWhen { result, .. } in
                    conditions.iter_mut().filter(|arm| asks_for_derived_type(&arm.condition))
                {
                    *result = if matches!(result, Expr::Subquery(query) if query.with.is_some()) {
                        filled("CAST(NULL AS INT UNSIGNED)", [])
                    } else {
                        take(result)
                    };
                }
            }
            Expr::Identifier(name)
                if name.quote_style.is_none()
                    && name.value.eq_ignore_ascii_case("current_schema") =>
            {
                *expr = call("current_schema", []);
            }
            _ => {}
        }
        NEXT
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Visited {
        let respelled = match expr {
            Expr::BinaryOp { left, op, right } => {
                *op = plain_operator(op);
                // A routine is known here by its name, and `-` is none.
                if self.reads_catalog
                    && column_name(left)
                        .is_some_and(|name| ["typreceive", "typsend"].contains(&name))
                    && right.to_string() == "0"
                {
                    **right = text("-");
                }
                None
            }
            Expr::AnyOp { compare_op, right, .. } | Expr::AllOp { compare_op, right, .. } => {
                *compare_op = plain_operator(compare_op);
                as_array(right);
                None
            }
            Expr::Cast { expr: inner, data_type: DataType::Array(_), .. } => {
                as_array(inner);
                None
            }
            Expr::Cast { expr: inner, data_type: DataType::Custom(name, _), .. } => {
                match last_name(name).as_deref() {
                    Some("regclass") => Some(call("regclass", [take(inner)])),
                    Some("regtype") => Some(call("to_regtype", [take(inner)])),
                    Some("regnamespace") => Some(call("to_regnamespace", [take(inner)])),
                    Some("regproc") => {
                        Some(filled("replace($1, 'pg_catalog.', '')", [take(inner)]))
                    }
                    _ => None,
                }
            }
            Expr::Function(function) => plain_call(function),
            _ => None,
        };
        if let Some(respelled) = respelled {
            *expr = respelled;
        }
        if let Expr::Function(Function { name, .. }) = expr
            && let Some(own) = in_catalog(name)
        {
            let definition = functions::definition(&own);
            self.needs.settings |= definition.is_some();
            self.needs.objects |= definition.is_some_and(|own| own.needs_objects);
            match definition {
                Some(_) => *name = Ident::with_quote('"', format!("{SCHEMA}.{own}")).into(),
                None if name.0.len() > 1 => drop(name.0.remove(0)),
                None => {}
            }
        }
        NEXT
    }
}

/// The catalog's table that a relation is.
fn table_of(relation: &TableFactor) -> Option<&'static tables::Table> {
    let TableFactor::Table { name, .. } = relation else { return None };
    let own = last_name(name)?;
    let is_standard =
        name.0.len() == 2 && name.0[0].to_string().eq_ignore_ascii_case("information_schema");
    tables::table(&own)
        .filter(|_| if own.starts_with("pg_") { in_catalog(name).is_some() } else { is_standard })
}

/// Whether a query has no rows because it needs one of a table that never has any. Such queries use
/// a great many columns and functions, which then need not exist.
fn has_no_rows(select: &Select) -> bool {
    let is_empty = |relation| table_of(relation).is_some_and(|table| table.rows.is_none());
    let needs_rows = select.from.iter().any(|from| {
        let is_inner = |join: &JoinOperator| {
            matches!(
                join,
                JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_)
            )
        };
        let keeps_left = |join: &JoinOperator| {
            is_inner(join) || matches!(join, JoinOperator::Left(_) | JoinOperator::LeftOuter(_))
        };
        let mut inner = from.joins.iter().filter(|join| is_inner(&join.join_operator));
        from.joins.iter().all(|join| keeps_left(&join.join_operator))
            && (is_empty(&from.relation) || inner.any(|join| is_empty(&join.relation)))
    });
    // An aggregate of no rows is a row.
    let is_grouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if !keys.is_empty());
    let is_plain = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
            is_grouped || !has_aggregate(expr)
        }
        _ => false,
    };
    needs_rows && select.having.is_none() && select.projection.iter().all(is_plain)
}

fn without_source(select: &mut Select) {
    for item in &mut select.projection {
        name_result(item, true);
        if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
            *expr = null();
        }
    }
    (select.from, select.group_by) = (Vec::new(), GroupByExpr::Expressions(Vec::new(), Vec::new()));
    select.selection = Some(Expr::value(Value::Boolean(false)));
}

/// Gives a result the name that PostgreSQL would, where respelling would change it.
fn name_result(item: &mut SelectItem, reads_catalog: bool) {
    let SelectItem::UnnamedExpr(expr) = item else { return };
    let mut inner = &*expr;
    while let Expr::Cast { expr, .. } = inner {
        inner = expr;
    }
    let name = match inner {
        Expr::Function(call) => in_catalog(&call.name)
            .filter(|own| reads_catalog || functions::definition(own).is_some()),
        other => column_name(other)
            .filter(|own| reads_catalog || own.eq_ignore_ascii_case("current_schema"))
            .map(str::to_lowercase),
    };
    if let Some(name) = name {
        *item = SelectItem::ExprWithAlias { expr: take(expr), alias: Ident::with_quote('"', name) };
    }
}

/// A value as a client gets it, where that is not what a query computes with.
fn as_shown(expr: &mut Expr, reads_catalog: bool) {
    as_name(expr);
    if reads_catalog
        && column_name(expr).is_some_and(|name| ["indkey", "indoption", "indclass"].contains(&name))
    {
        *expr = filled("array_to_string($1, ' ')", [take(expr)]);
    }
}

/// An id that is cast to one of the `reg` types shows as its name.
fn as_name(expr: &mut Expr) {
    let Expr::Cast { data_type, .. } = expr else { return };
    let function = match plain_type(data_type).to_string().to_lowercase().as_str() {
        "regclass" => "regclass_name",
        "regtype" => "format_type",
        "regnamespace" => "regnamespace_name",
        _ => return,
    };
    *expr = call(function, [take(expr)]);
}

/// `'{1,2}'` as `ARRAY['1', '2']`.
fn as_array(expr: &mut Expr) {
    if let Expr::Value(literal) = expr
        && let Value::SingleQuotedString(text) = &literal.value
        && let Ok(items) = items_of(text)
    {
        *expr = array_of(items);
    }
}

fn asks_for_derived_type(condition: &Expr) -> bool {
    matches!(condition, Expr::BinaryOp { left, op: BinaryOperator::Eq, right }
        if column_name(left) == Some("typtype") && ["'c'", "'d'"].contains(&right.to_string().as_str()))
}

fn plain_type(own: &DataType) -> DataType {
    match own {
        DataType::Regclass => DataType::Custom(Ident::new("regclass").into(), Vec::new()),
        DataType::Array(ArrayElemTypeDef::SquareBracket(items, length)) => {
            DataType::Array(ArrayElemTypeDef::SquareBracket(plain_type(items).into(), *length))
        }
        DataType::Custom(name, digits)
            if digits.is_empty()
                && let Some(name) = in_catalog(name) =>
        {
            match &*name {
                "oid" => DataType::IntUnsigned(None),
                "name" | "char" | "bpchar" => DataType::Text,
                "regclass" => DataType::Custom(Ident::new(name).into(), Vec::new()),
                _ => parsed_type(&name).unwrap_or_else(|| own.clone()),
            }
        }
        other => other.clone(),
    }
}

/// `OPERATOR(pg_catalog.~)` is `~`.
fn plain_operator(operator: &BinaryOperator) -> BinaryOperator {
    use BinaryOperator::*;
    let PGCustomBinaryOperator(path) = operator else { return operator.clone() };
    let known = [
        Eq,
        NotEq,
        Lt,
        LtEq,
        Gt,
        GtEq,
        Plus,
        Minus,
        StringConcat,
        PGRegexMatch,
        PGRegexIMatch,
        PGRegexNotMatch,
        PGRegexNotIMatch,
        PGLikeMatch,
        PGILikeMatch,
        PGNotLikeMatch,
        PGNotILikeMatch,
    ];
    known
        .into_iter()
        .find(|own| path.last() == Some(&own.to_string()))
        .unwrap_or_else(|| operator.clone())
}

/// The functions that stand for another expression.
fn plain_call(function: &mut Function) -> Option<Expr> {
    const NUMBERS: &str = "unnest(generate_series(1, CAST(cardinality($1) AS BIGINT)))";
    let first = match (&mut function.args, last_name(&function.name)?.as_str()) {
        (FunctionArguments::Subquery(query), "array") => return array_of_query(query),
        (FunctionArguments::List(list), _) => list.args.first_mut()?,
        _ => return None,
    };
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(first)) = first else { return None };
    let template = match last_name(&function.name)?.as_str() {
        "generate_subscripts" => NUMBERS.to_owned(),
        "_pg_expandarray" => format!("named_struct('x', unnest($1), 'n', {NUMBERS})"),
        _ => return None,
    };
    Some(filled(&template, [take(first)]))
}

/// `ARRAY(SELECT …)`, unless that has an order, which an aggregate would lose.
fn array_of_query(query: &Query) -> Option<Expr> {
    let (name, columns) = (Ident::new("items"), vec![TableAliasColumnDef::from_name("item")]);
    let alias = TableAlias { explicit: true, name, columns, at: None };
    let all = subquery("SELECT array_agg(item) FROM (SELECT 1)", query.clone(), alias);
    Some(filled("coalesce($1, [])", [all.filter(|_| query.order_by.is_none())?]))
}
