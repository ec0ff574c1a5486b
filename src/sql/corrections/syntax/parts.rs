//! Finding and building parts of a syntax tree.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident,
    Query, Select, SelectItem, SetExpr, TableFactor, Value, VisitMut, VisitorMut,
};

/// How the session spells a name that has no quotes.
#[derive(Clone, Copy)]
pub struct Names {
    pub folds_case: bool,
}

impl Names {
    pub fn are_same(self, a: &Ident, b: &Ident) -> bool {
        self.of(a) == self.of(b)
    }

    pub(super) fn is_alias_of(self, item: &SelectItem, name: &Ident) -> bool {
        matches!(item, SelectItem::ExprWithAlias { alias, .. } if self.are_same(alias, name))
    }

    pub fn of(self, identifier: &Ident) -> String {
        match identifier.quote_style {
            None if self.folds_case => identifier.value.to_ascii_lowercase(),
            _ => identifier.value.clone(),
        }
    }
}

/// Visits the expressions of a part, from the inside out, but not those of its subqueries.
pub fn for_own_expressions(part: &mut impl VisitMut, mut visit: impl FnMut(&mut Expr)) {
    struct Own<'a> {
        depth: usize,
        visit: &'a mut dyn FnMut(&mut Expr),
    }
    impl VisitorMut for Own<'_> {
        type Break = Infallible;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
            if self.depth == 0 {
                (self.visit)(expr);
            }
            ControlFlow::Continue(())
        }
    }
    let ControlFlow::Continue(()) = part.visit(&mut Own { depth: 0, visit: &mut visit });
}

/// The `SELECT` that names a query's columns.
pub fn first_select(query: &Query) -> Option<&Select> {
    let mut first = query.body.as_ref();
    loop {
        first = match first {
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(inner) => &inner.body,
            other => return other.as_select(),
        };
    }
}

/// The results before the first `*`, whose positions are known.
pub fn placed_results(select: &Select) -> impl Iterator<Item = &SelectItem> {
    let is_one = |item: &&SelectItem| {
        matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
    };
    select.projection.iter().take_while(is_one)
}

/// The name by which a query knows a table.
pub fn name_of(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::Function { alias: Some(alias), .. }
        | TableFactor::UNNEST { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } => Some(alias.name.clone()),
        TableFactor::Table { name, args: None, .. } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}

pub fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

pub fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op, right: right.into() }
}

pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args =
        arguments.into_iter().map(|argument| FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
