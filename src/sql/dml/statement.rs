//! Plans a statement with DataFusion, around what its planner gets wrong in `UPDATE` and `DELETE`.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use crate::error::{Error, Result};

pub async fn plan_statement(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    let mut has_alias = false;
    if let Statement::Statement(inner) = &mut statement {
        if let ast::Statement::Delete(delete) = inner.as_ref()
            && let Some(update) = as_update(delete)
        {
            (**inner, has_alias) = (ast::Statement::Update(update), true);
        }
        if state.config_options().sql_parser.enable_ident_normalization {
            fold_assigned_columns(inner);
        }
    }
    match state.statement_to_plan(statement).await? {
        LogicalPlan::Dml(update) if has_alias => {
            let rows = update.input.inputs().first().map(|rows| Arc::new(LogicalPlan::clone(rows)));
            let rows = rows.ok_or_else(|| Error::internal("an UPDATE has no input"))?;
            Ok(LogicalPlan::Dml(DmlStatement::new(
                update.table_name,
                update.target,
                WriteOp::Delete,
                rows,
            )))
        }
        plan => Ok(plan),
    }
}

/// DataFusion drops the alias of `DELETE FROM t AS a`, but keeps that of an `UPDATE`, which finds
/// the same rows.
fn as_update(delete: &ast::Delete) -> Option<ast::Update> {
    let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
        &delete.from;
    let [
        table @ ast::TableWithJoins {
            relation: ast::TableFactor::Table { alias: Some(_), .. }, ..
        },
    ] = &from[..]
    else {
        return None;
    };
    (delete.using.is_none() && delete.tables.is_empty()).then(|| ast::Update {
        update_token: delete.delete_token.clone(),
        optimizer_hints: delete.optimizer_hints.clone(),
        table: table.clone(),
        assignments: Vec::new(),
        from: None,
        selection: delete.selection.clone(),
        returning: delete.returning.clone(),
        output: delete.output.clone(),
        or: None,
        order_by: delete.order_by.clone(),
        limit: delete.limit.clone(),
    })
}

/// DataFusion folds every unquoted name to lower case except those that `UPDATE` sets.
fn fold_assigned_columns(statement: &mut ast::Statement) {
    let ast::Statement::Update(update) = statement else { return };
    for assignment in &mut update.assignments {
        if let ast::AssignmentTarget::ColumnName(name) = &mut assignment.target
            && let Some(ast::ObjectNamePart::Identifier(column)) = name.0.last_mut()
            && column.quote_style.is_none()
        {
            column.value.make_ascii_lowercase();
        }
    }
}
