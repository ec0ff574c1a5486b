//! Refuses the clauses that DataFusion parses but does not carry out.
//!
//! It drops some of them in silence, so that `DELETE FROM t PARTITION (p)` would empty the table.
//! It refuses the others without saying what to write instead.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, TableFactor, Visit, Visitor};
use headwater_base::{Error, Result};

pub struct Clauses;

impl Clauses {
    pub fn check_statement(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Statement(inner) => self.check(inner),
            Statement::Explain(explain) => self.check_statement(&explain.statement),
            Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
                self.check(query)
            }
            _ => Ok(()),
        }
    }

    pub fn check(&mut self, node: &impl Visit) -> Result<()> {
        node.visit(self).break_value().map_or(Ok(()), Err)
    }
}

fn refuse(is_present: bool, clause: &str, advice: &str) -> ControlFlow<Error> {
    let refusal = || Error::unsupported(format!("{clause} is not supported: {advice}"));
    if is_present { ControlFlow::Break(refusal()) } else { ControlFlow::Continue(()) }
}

impl Visitor for Clauses {
    type Break = Error;

    fn post_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Error> {
        use ast::SetExpr::{Delete, Insert, Merge, Update};
        let mut named = query.with.iter().flat_map(|with| &with.cte_tables);
        let writes = named
            .any(|one| matches!(*one.query.body, Insert(_) | Update(_) | Delete(_) | Merge(_)));
        refuse(writes, "a write inside WITH", "run it as a statement of its own")
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Error> {
        refuse(query.for_clause.is_some(), "FOR JSON, XML or BROWSE", "leave it out")
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<Error> {
        let has_pattern = |item: &ast::SelectItem| {
            matches!(
                item,
                ast::SelectItem::Wildcard(all) | ast::SelectItem::QualifiedWildcard(_, all)
                    if all.opt_ilike.is_some()
            )
        };
        refuse(select.projection.iter().any(has_pattern), "* ILIKE", "list the columns")?;
        refuse(select.prewhere.is_some(), "PREWHERE", "use WHERE")?;
        refuse(!select.connect_by.is_empty(), "CONNECT BY", "use WITH RECURSIVE")
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } = table {
            refuse(sample.is_some(), "TABLESAMPLE", "filter by random(), or use LIMIT")?;
        }
        if let TableFactor::Table { with_ordinality, args: None, .. } = table {
            refuse(*with_ordinality, "WITH ORDINALITY after a table", "use row_number()")?;
        }
        if let TableFactor::Table { partitions, with_hints, .. } = table {
            refuse(!partitions.is_empty(), "PARTITION after a table", "use WHERE")?;
            refuse(!with_hints.is_empty(), "WITH (…) after a table", "use ALTER TABLE … SET")?;
        }
        ControlFlow::Continue(())
    }
}
