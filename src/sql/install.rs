//! Makes a DataFusion context one of ours.

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use headwater_base::Result;
use headwater_core::catalog::DEFAULT_DATABASE;

use super::dml::{ValuesPlanner, take_out_writes};
use super::output_files::check_output_files;
use super::plain_context::{NotePlans, WeakContext};
use super::{Session, corrections, procedures, restrictions};
use crate::plans::{LogicalRule, Rule};
use crate::provider::{
    CATALOG_NAME, PaimonFactory, SessionCatalog, assign_file_types, register_change_functions,
    register_files, register_table_at,
};

impl Session {
    pub fn install(&self) -> Result<()> {
        let Self { context, catalog, .. } = self;
        register_catalog(context, catalog)?;
        let (checked, written) = (self.warehouse().clone(), self.warehouse().clone());
        let (weak, own) = (WeakContext::of(context), catalog.clone());
        let restricted = self.warehouse().clone();
        let rules: Vec<LogicalRule> = vec![
            // A view or a `CREATE TABLE … AS` has a plan that is no statement's.
            Rule::new("paimon_restrictions", move |plan, _| {
                Ok(restrictions::check_statement(&restricted, &plan).map(|()| plan)?)
            }),
            Rule::new("paimon_statements", move |plan, _| weak.take_statement(&own, plan)),
            Rule::new("paimon_output_files", move |plan, _| check_output_files(&checked, plan)),
            Rule::new("paimon_file_types", |plan, _| assign_file_types(plan)),
            Rule::new("paimon_dml", move |plan, options| take_out_writes(&written, plan, options)),
        ];
        corrections::install(context, rules)?;
        context.add_optimizer_rule(Arc::new(NotePlans(Arc::clone(&catalog.creations))));
        context.register_relation_planner(Arc::new(ValuesPlanner))?;
        register_change_functions(context, catalog)?;
        register_table_at(context, catalog)?;
        procedures::register(self)
    }
}

fn register_catalog(context: &SessionContext, catalog: &SessionCatalog) -> Result<()> {
    context.register_catalog(CATALOG_NAME, Arc::new(catalog.clone()));
    register_files(context, catalog)?;
    let state = context.state_ref();
    let mut state = state.write();
    let factory = Arc::new(PaimonFactory(catalog.clone()));
    state.table_factories_mut().insert("PAIMON".to_owned(), factory);
    let defaults = &mut state.config_mut().options_mut().catalog;
    defaults.default_catalog = CATALOG_NAME.to_owned();
    defaults.default_schema = DEFAULT_DATABASE.to_owned();
    // Or a rebuild of the context's state would put an empty catalog in the place of ours.
    defaults.create_default_catalog_and_schema = false;
    Ok(())
}
