//! Plans the SQL that a table keeps, alike for every session: in UTC, with only our own functions.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::table::Expressions;
use headwater_spec::{DataField, output_schema};

use super::corrections::{self, assigned, respell};
use super::parser::{self, Statement};
use super::session::{is_immutable, planned};

static STATE: LazyLock<Result<SessionState>> = LazyLock::new(|| {
    let context = SessionContext::new();
    corrections::install(&context, Vec::new())?;
    Ok(context.state())
});

#[derive(Debug)]
pub struct TableExpressions;

impl Expressions for TableExpressions {
    fn parse(&self, sql: &str) -> Result<Expr> {
        let state = STATE.as_ref().map_err(Clone::clone)?;
        planned(state, syntax_of(state, sql)?, &DFSchema::empty())
    }

    fn value_for(&self, sql: &str, column: &DataField) -> Result<Arc<dyn PhysicalExpr>> {
        let mut state = STATE.clone()?;
        state.mark_start_execution();
        let value =
            corrections::simplified(&state, assigned(self.parse(sql)?, column), DFSchema::empty())?;
        Ok(state.create_physical_expr(value, &DFSchema::empty())?)
    }

    fn condition(&self, sql: &str, fields: &[DataField]) -> Result<Arc<dyn PhysicalExpr>> {
        let (state, schema) =
            (STATE.as_ref().map_err(Clone::clone)?, DFSchema::try_from(output_schema(fields))?);
        let condition = planned(state, syntax_of(state, sql)?, &schema)?;
        if !is_immutable(&condition) || condition.get_type(&schema)? != DataType::Boolean {
            return Err(Error::invalid(
                "CHECK takes a condition that depends on the row alone, without now() or random()",
            ));
        }
        Ok(state.create_physical_expr(
            corrections::simplified(state, condition, schema.clone())?,
            &schema,
        )?)
    }
}

/// One expression, read as it would be in a query.
pub fn syntax_of(state: &SessionState, sql: &str) -> Result<ast::Expr> {
    let refusal = || {
        Error::invalid(format!("{sql} is not an expression of one row: it can have no subquery"))
    };
    let parsed = parser::parse(&format!("SELECT ({sql})"), None, state.config_options(), &|_| {
        Err(refusal())
    })?;
    let Statement::DataFusion(mut statement) = parsed else { return Err(refusal()) };
    // It waits only for the tables of a subquery.
    respell(state, &mut statement).now_or_never().ok_or_else(refusal)??;
    let has_subquery = |expr: &ast::Expr| {
        ast::visit_expressions(expr, |part| match part {
            ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        })
        .is_break()
    };
    if let DataFusionStatement::Statement(inner) = statement
        && let ast::Statement::Query(query) = *inner
        && let ast::SetExpr::Select(mut select) = *query.body
        && let Some(
            ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. },
        ) = select.projection.pop()
        && !has_subquery(&expr)
    {
        return Ok(expr);
    }
    Err(refusal())
}
