//! Refuses the clauses that DataFusion parses but does not carry out.
//!
//! It drops some of them in silence, so that `DELETE FROM t PARTITION (p)` would empty the table.
//! It refuses the others without saying what to write instead.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, TableFactor, Visit, Visitor};
use headwater_base::{Error, Result};

use crate::sql::corrections::Names;

pub struct Clauses(pub Names);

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

    fn parts_of(&self, name: &ast::ObjectName) -> Vec<String> {
        name.0.iter().filter_map(|part| part.as_ident()).map(|part| self.0.of(part)).collect()
    }

    /// DataFusion goes by the last part of a name, and keeps the last value for each.
    fn assignments(&self, update: &ast::Update) -> ControlFlow<Error> {
        let table = match &update.table.relation {
            TableFactor::Table { alias: Some(alias), .. } => Some(self.0.of(&alias.name)),
            TableFactor::Table { name, .. } => self.parts_of(name).pop(),
            _ => None,
        };
        let mut columns = HashSet::new();
        for assignment in &update.assignments {
            let ast::AssignmentTarget::ColumnName(name) = &assignment.target else { continue };
            let mut parts = self.parts_of(name);
            let (column, qualifier) = (parts.pop(), parts.pop());
            if qualifier.is_some() && qualifier != table {
                return ControlFlow::Break(Error::unsupported(format!(
                    "UPDATE cannot set {name}: set a whole column, with named_struct(…) for a row"
                )));
            }
            if !columns.insert(column) {
                return ControlFlow::Break(Error::invalid(format!(
                    "UPDATE sets column {name} twice: keep one"
                )));
            }
        }
        ControlFlow::Continue(())
    }
}

fn refuse(is_present: bool, clause: &str, advice: &str) -> ControlFlow<Error> {
    let refusal = || Error::unsupported(format!("{clause} is not supported: {advice}"));
    if is_present { ControlFlow::Break(refusal()) } else { ControlFlow::Continue(()) }
}

/// DataFusion takes the word for a column's name.
fn has_default(insert: &ast::Insert) -> bool {
    let Some(query) = &insert.source else { return false };
    let ast::SetExpr::Values(values) = query.body.as_ref() else { return false };
    values.rows.iter().flat_map(|row| row.content.iter()).any(
        |cell| matches!(cell, ast::Expr::Identifier(word) if word.value.eq_ignore_ascii_case("default")),
    )
}

impl Visitor for Clauses {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &ast::Statement) -> ControlFlow<Error> {
        match statement {
            ast::Statement::Insert(insert) => {
                refuse(
                    insert.partitioned.is_some(),
                    "INSERT … PARTITION",
                    "give the partition columns as values, like the others",
                )?;
                refuse(has_default(insert), "DEFAULT in VALUES", "leave the column out")?;
                refuse(
                    insert.on.is_some(),
                    "ON CONFLICT or ON DUPLICATE KEY",
                    "a plain INSERT replaces the row of a key, and MERGE INTO does the rest",
                )
            }
            ast::Statement::Update(update) => {
                let joins = update.from.is_some() || !update.table.joins.is_empty();
                refuse(joins, "UPDATE with FROM or JOIN", "use MERGE INTO")?;
                self.assignments(update)
            }
            ast::Statement::Delete(delete) => {
                refuse(delete.using.is_some(), "DELETE … USING", "use MERGE INTO, or a subquery")
            }
            ast::Statement::Truncate(truncate) => {
                refuse(truncate.partitions.is_some(), "TRUNCATE … PARTITION", "use DELETE … WHERE")
            }
            _ => ControlFlow::Continue(()),
        }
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
        if let TableFactor::Table { partitions, with_hints, version, .. } = table {
            refuse(!partitions.is_empty(), "PARTITION after a table", "use WHERE")?;
            refuse(!with_hints.is_empty(), "WITH (…) after a table", "use ALTER TABLE … SET")?;
            refuse(version.is_some(), "this time travel", "use VERSION AS OF or TIMESTAMP AS OF")?;
        }
        ControlFlow::Continue(())
    }
}
