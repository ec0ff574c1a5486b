//! The columns of a statement that has not run.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, Statement as PlanStatement};
use headwater_base::Result;

use crate::sql::parser::{Ddl, Statement};
use crate::sql::{Session, corrections, ddl, dml, procedures, restrictions};

pub async fn columns(
    session: &Session,
    state: &SessionState,
    statement: Statement,
) -> Result<Option<SchemaRef>> {
    if !matches!(statement, Statement::Transaction(_)) {
        session.catalog.transaction().map(|open| open.check_usable()).transpose()?;
    }
    let plan = match statement {
        Statement::Ddl(shown @ (Ddl::ShowCreate(_) | Ddl::ShowDatabases)) => {
            return Ok(ddl::run(session, shown).await?.map(|rows| rows.schema()));
        }
        Statement::Call(call) => return procedures::describe(&call).map(Some),
        Statement::DataFusion(inner) => dml::plan_statement(session, state, inner, None).await?,
        _ => return Ok(None),
    };
    restrictions::check_statement(session.warehouse(), &plan)?;
    let plan = match plan {
        // This only finds the plan.
        LogicalPlan::Statement(PlanStatement::Execute(_)) => {
            session.context.execute_logical_plan(plan).await?.into_unoptimized_plan()
        }
        other => other,
    };
    let options = state.config_options();
    if let Some(returns) = dml::describe(&plan, options)? {
        let Some(types) = returns else { return Ok(None) };
        let names = corrections::with_result_names(plan)?;
        let pairs = types.fields().iter().zip(names.schema().fields());
        let fields = pairs.map(|(own, named)| own.as_ref().clone().with_name(named.name()));
        return Ok(Some(Schema::new(fields.collect::<Vec<_>>()).into()));
    }
    let query = match plan {
        LogicalPlan::Statement(_) | LogicalPlan::Ddl(_) => return Ok(None),
        LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::Copy(_) => plan,
        query => corrections::with_result_names(corrections::with_final_types(query, options)?)?,
    };
    Ok(Some(Arc::clone(query.schema().inner())))
}
