//! Every procedure as a table function, for parsers that lack `CALL`.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::Result as DataFusionResult;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;

use super::all::{ALL, Procedure};
use super::help::Procedures;
use crate::provider::{Deferred, NamedArguments, Report, SessionCatalog, misuse};
use crate::sql::{Session, WeakContext};

pub fn register(Session { context, catalog, .. }: &Session) -> Result<()> {
    context.register_udtf("procedures", Arc::new(Procedures));
    let mut named = Vec::new();
    // A function of the application's own keeps its name.
    for procedure in ALL.iter().filter(|procedure| context.table_function(procedure.name).is_err())
    {
        let function =
            Function { procedure, context: WeakContext::of(context), catalog: catalog.clone() };
        context.register_udtf(procedure.name, Arc::new(function));
        named.push((procedure.name, [&["table"], procedure.parameters].concat()));
    }
    Ok(context.register_relation_planner(Arc::new(NamedArguments(named)))?)
}

#[derive(Clone, derive_more::Debug)]
#[debug("{}", procedure.name)]
struct Function {
    procedure: &'static Procedure,
    context: WeakContext,
    catalog: SessionCatalog,
}

impl TableFunctionImpl for Function {
    fn call_with_args(&self, call: TableFunctionArgs) -> DataFusionResult<Arc<dyn TableProvider>> {
        let Self { procedure, context, catalog } = self.clone();
        let values: Option<Vec<_>> =
            call.exprs().iter().map(|value| Some((None, value.as_literal()?.clone()))).collect();
        let parameters = [&["table"], procedure.parameters].concat();
        let values = values.ok_or_else(|| {
            misuse(procedure.name, &parameters, "its arguments must be constants")
        })?;
        let rows = Arc::new(move || {
            let (session, values) = (context.session(&catalog), values.clone());
            stream::once(async move { procedure.call(&session?, values).await }).err_into().boxed()
        });
        Ok(Arc::new(Deferred { schema: Report::schema(procedure.columns), rows, has_effect: true }))
    }
}
