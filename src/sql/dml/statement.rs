//! Plans a statement with DataFusion, around what its planner gets wrong in DML.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Analyze, DmlStatement, Explain, Expr, LogicalPlan, LogicalPlanBuilder, Prepare,
    Statement as PlanStatement, WriteOp,
};
use datafusion::sql::parser::{ExplainStatement, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use futures::TryFutureExt;
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::from_file::{in_table_order, names_file};
use crate::plans::map_parts;

pub async fn plan_statement(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    if let Some(plan) = with_inner_values(state, &statement).await? {
        return Ok(plan);
    }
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
            let delete = DmlStatement::new(update.table_name, update.target, WriteOp::Delete, rows);
            Ok(LogicalPlan::Dml(delete))
        }
        plan => Ok(plan),
    }
}

/// DataFusion gives every `VALUES` under an `INSERT` the target's types, even in a subquery, where
/// 1.5 would become 1. So the query is planned in the place of its `INSERT`, which is then put back.
async fn with_inner_values(
    state: &SessionState,
    statement: &Statement,
) -> Result<Option<LogicalPlan>> {
    let as_query = |statement: &ast::Statement| {
        let ast::Statement::Insert(insert) = statement else { return None };
        let query =
            insert.source.as_ref().filter(|query| has_inner_values(query) || names_file(query))?;
        Some((insert.clone(), Box::new(ast::Statement::Query(query.clone()))))
    };
    let found = match statement {
        Statement::Statement(inner) => match inner.as_ref() {
            ast::Statement::Prepare { name, data_types, statement } => {
                as_query(statement).map(|(insert, statement)| {
                    let (name, data_types) = (name.clone(), data_types.clone());
                    let prepare = ast::Statement::Prepare { name, data_types, statement };
                    (insert, Statement::Statement(prepare.into()))
                })
            }
            other => as_query(other).map(|(insert, query)| (insert, Statement::Statement(query))),
        },
        Statement::Explain(explain) if let Statement::Statement(inner) = &*explain.statement => {
            as_query(inner).map(|(insert, query)| {
                let statement = Box::new(Statement::Statement(query));
                (insert, Statement::Explain(ExplainStatement { statement, ..explain.clone() }))
            })
        }
        _ => None,
    };
    let Some((insert, stand_in)) = found else { return Ok(None) };
    let into = |rows| insert_from(state, &insert, Arc::unwrap_or_clone(rows)).map_ok(Arc::new);
    Ok(Some(match state.statement_to_plan(stand_in).await? {
        LogicalPlan::Statement(PlanStatement::Prepare(prepare)) => {
            let input = into(prepare.input).await?;
            LogicalPlan::Statement(PlanStatement::Prepare(Prepare { input, ..prepare }))
        }
        LogicalPlan::Analyze(analyze) => {
            LogicalPlan::Analyze(Analyze { input: into(analyze.input).await?, ..analyze })
        }
        LogicalPlan::Explain(explain) => {
            LogicalPlan::Explain(Explain { plan: into(explain.plan).await?, ..explain })
        }
        rows => insert_from(state, &insert, rows).await?,
    }))
}

fn has_inner_values(query: &ast::Query) -> bool {
    !matches!(*query.body, ast::SetExpr::Values(_)) && query.to_string().contains("VALUES")
}

/// Plans the `INSERT` with a row of NULLs, and puts `rows` in its place.
async fn insert_from(
    state: &SessionState,
    insert: &ast::Insert,
    rows: LogicalPlan,
) -> Result<LogicalPlan> {
    if rows.schema().fields().is_empty() {
        return Err(Error::invalid("the query has no columns to insert. Is its file empty?"));
    }
    let plan = |statement| state.statement_to_plan(Statement::Statement(Box::new(statement)));
    let nulls = (0..rows.schema().fields().len()).map(|i| format!("NULL AS \"{i}\"")).join(", ");
    let nulls = format!("SELECT {nulls}");
    let source = Some(Parser::new(&GenericDialect).try_with_sql(&nulls)?.parse_query()?);
    let LogicalPlan::Dml(planned) =
        plan(ast::Statement::Insert(ast::Insert { source, ..insert.clone() })).await?
    else {
        return Err(Error::internal("an INSERT is no DML statement"));
    };
    let columns = in_table_order(insert, rows.schema().columns(), &planned.target.schema())?;
    let from_rows = |expr: Expr| {
        let column =
            expr.try_as_col().and_then(|column| columns.get(column.name.parse::<usize>().ok()?));
        Ok(column.map_or(expr, |column| column.clone().into()))
    };
    let exprs = planned.input.expressions().into_iter().map(|expr| map_parts(expr, from_rows));
    let exprs: Vec<_> = exprs.try_collect()?;
    let input = Arc::new(LogicalPlanBuilder::from(rows).project(exprs)?.build()?);
    Ok(LogicalPlan::Dml(DmlStatement { input, ..planned }))
}

/// DataFusion drops the alias of `DELETE FROM t AS a`, but keeps that of an `UPDATE`, which finds
/// the same rows.
fn as_update(delete: &ast::Delete) -> Option<ast::Update> {
    let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
        &delete.from;
    let [table] = &from[..] else { return None };
    let has_alias = matches!(table.relation, ast::TableFactor::Table { alias: Some(_), .. });
    (has_alias && delete.using.is_none() && delete.tables.is_empty()).then(|| ast::Update {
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
