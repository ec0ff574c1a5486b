//! The way back to our statements from a context that parses and plans by itself.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::Result as DataFusionResult;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    CreateIndex, DdlStatement, LogicalPlan, LogicalPlanBuilder, Statement as PlanStatement,
    TransactionAccessMode, TransactionConclusion,
};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, future, stream};
use headwater_base::quote::quoted as quoted_name;
use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use headwater_spec::ViewSchema;
use itertools::Itertools;
use parking_lot::RwLock;

use super::parser::{Ddl, quoted};
use super::{Session, ddl};
use crate::provider::{Creations, Deferred, Definition, Definitions, SessionCatalog};

/// A context, as the catalog and the functions that it owns can hold it.
#[derive(Debug, Clone)]
pub struct WeakContext(Weak<RwLock<SessionState>>);

impl WeakContext {
    pub fn of(context: &SessionContext) -> Self {
        Self(context.state_weak_ref())
    }

    /// A copy of the session. A frame can outlive its context, and then gets a new one.
    pub fn session(&self, catalog: &SessionCatalog) -> Result<Session> {
        // Whoever has called the catalog may hold this lock too.
        let state = self.0.upgrade().map(|state| state.read_recursive().clone());
        let is_new = state.is_none();
        let context = state.map_or_else(SessionContext::new, SessionContext::new_with_state);
        let session = Session { context, catalog: catalog.clone(), owns_runtime: false };
        if is_new {
            session.install()?;
        }
        Ok(session)
    }

    /// Turns what DataFusion plans but cannot run into a scan that runs it.
    pub fn take_statement(
        &self,
        catalog: &SessionCatalog,
        plan: LogicalPlan,
    ) -> DataFusionResult<LogicalPlan> {
        let sql = match &plan {
            LogicalPlan::Statement(PlanStatement::TransactionStart(start)) => {
                match start.access_mode {
                    TransactionAccessMode::ReadOnly => "BEGIN READ ONLY".to_owned(),
                    TransactionAccessMode::ReadWrite => "BEGIN".to_owned(),
                }
            }
            LogicalPlan::Statement(PlanStatement::TransactionEnd(end)) if !end.chain => {
                match end.conclusion {
                    TransactionConclusion::Commit => "COMMIT".to_owned(),
                    TransactionConclusion::Rollback => "ROLLBACK".to_owned(),
                }
            }
            LogicalPlan::Ddl(DdlStatement::CreateIndex(index)) => text_of(index)?,
            _ => return Ok(plan),
        };
        let (context, catalog) = (self.clone(), catalog.clone());
        let rows = Arc::new(move || {
            let (session, sql) = (context.session(&catalog), sql.clone());
            let run = stream::once(async move { session?.run(&sql, None).await });
            run.try_filter_map(|_| future::ok(None)).err_into().boxed()
        });
        let statement = Deferred { schema: Schema::empty().into(), rows, has_effect: true };
        LogicalPlanBuilder::scan("statement", provider_as_source(Arc::new(statement)), None)?
            .build()
    }
}

fn text_of(index: &CreateIndex) -> Result<String> {
    let columns =
        index.columns.iter().map(|key| key.expr.try_as_col().map(|c| quoted_name(&c.name)));
    let columns = columns.collect::<Option<Vec<_>>>();
    let columns =
        columns.ok_or_else(|| Error::unsupported("an index is on a column, not an expression"))?;
    let unique = if index.unique { "UNIQUE" } else { "" };
    let condition = if index.if_not_exists { "IF NOT EXISTS" } else { "" };
    let (table, using) =
        (quoted(&index.table), index.using.as_deref().map_or("btree".to_owned(), quoted_name));
    Ok(format!(
        "CREATE {unique} INDEX {condition} ON {table} USING {using} ({})",
        columns.iter().join(", ")
    ))
}

#[async_trait]
impl Definitions for WeakContext {
    async fn open_view(
        &self,
        catalog: &SessionCatalog,
        name: &TableName,
        view: ViewSchema,
    ) -> Result<Arc<dyn TableProvider>> {
        ddl::open_view(&self.session(catalog)?, name, view).await
    }

    async fn define(&self, catalog: &SessionCatalog, definition: Definition) -> Result<()> {
        let session = &self.session(catalog)?;
        let statement = match definition {
            Definition::Table { name, rows, replaces } => {
                return ddl::create_from_memory(session, name, rows, replaces).await;
            }
            Definition::ExternalTable(command) => {
                return ddl::create_external(session, &command).await;
            }
            Definition::View(sql) => return session.run(&sql, None).await.map(drop),
            Definition::DropTable(name) => Ddl::DropTable { name, if_exists: false },
            Definition::DropView(name) => Ddl::DropView { name, if_exists: false },
            Definition::CreateDatabase(name) => Ddl::CreateDatabase { name, if_not_exists: false },
            Definition::DropDatabase { name, cascade } => {
                Ddl::DropDatabase { name, if_exists: false, cascade }
            }
        };
        ddl::run(session, statement).await.map(drop)
    }
}

/// The optimizer's last rule, which changes nothing.
#[derive(Debug)]
pub struct NotePlans(pub Arc<Creations>);

impl OptimizerRule for NotePlans {
    fn name(&self) -> &str {
        "paimon_creations"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> DataFusionResult<Transformed<LogicalPlan>> {
        self.0.note_plan(plan.schema().inner());
        Ok(Transformed::no(plan))
    }
}
