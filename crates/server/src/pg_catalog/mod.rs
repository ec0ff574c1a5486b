//! `pg_catalog`, as far as drivers and tools ask it for tables, views, columns and keys.
//!
//! Its tables and functions are DataFusion's kind, and are queried like any other. `rewrite` respells
//! what only PostgreSQL's dialect has, and says whether the warehouse's `objects` must be listed first.

mod functions;
mod objects;
mod rewrite;
mod rows;
mod state;
mod syntax;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::sql::sqlparser::ast;
use headwater::{Error, Headwater, Result, Rewriter};
use parking_lot::MutexGuard;

use self::objects::Objects;
pub use self::state::Identity;
use self::state::{AskedSetting, SCHEMA, State};
use self::tables::Tables;
use crate::settings::{Settings, spelling_of};

/// One session's.
pub struct PgCatalog {
    db: Headwater,
    /// The session's functions hold this, so it must not hold the session.
    state: Arc<State>,
}

impl PgCatalog {
    pub fn install(db: &Headwater, identity: Identity) -> Result<Arc<Self>> {
        let (state, context) = (Arc::new(State::new(identity)), db.context());
        let name = context.copied_config().options().catalog.default_catalog.clone();
        let catalog =
            context.catalog(&name).ok_or_else(|| Error::internal("a session has no catalog"))?;
        catalog.register_schema(SCHEMA, Arc::new(Tables(Arc::clone(&state))))?;
        functions::all(&state).for_each(|function| context.register_udf(function));
        Ok(Arc::new(Self { db: db.clone(), state }))
    }

    pub fn identity(&self) -> &Identity {
        &self.state.identity
    }

    /// With the current database as `search_path`, which `USE` changes too.
    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        let mut settings = self.state.settings.lock();
        settings.note_database(self.db.current_database());
        settings
    }

    /// The session's `statement_timeout` and `idle_in_transaction_session_timeout`.
    pub fn timeouts(&self) -> (Duration, Duration) {
        let settings = self.state.settings.lock();
        (settings.statement_timeout, settings.idle_timeout)
    }

    pub fn has_asked_settings(&self) -> bool {
        !self.state.asked.lock().is_empty()
    }

    pub fn take_asked_settings(&self) -> Vec<AskedSetting> {
        std::mem::take(&mut self.state.asked.lock())
    }

    /// The result of `SHOW`.
    pub fn show(&self, name: Option<&str>) -> Result<RecordBatch> {
        let (settings, column) =
            (self.settings(), |all: Vec<&str>| Arc::new(StringArray::from(all)) as ArrayRef);
        let Some(name) = name else {
            let (names, values) = settings.all().unzip();
            return Ok(RecordBatch::try_from_iter([
                ("name", column(names)),
                ("setting", column(values)),
            ])?);
        };
        Ok(RecordBatch::try_from_iter([(spelling_of(name)?, column(vec![settings.get(name)?]))])?)
    }
}

#[async_trait]
impl Rewriter for PgCatalog {
    async fn rewrite(&self, statement: &mut ast::Statement) -> Result<()> {
        let needs = rewrite::respell(statement, &self.state.identity.database);
        if needs.settings {
            drop(self.settings());
        }
        if needs.objects {
            let (databases, relations) = (self.db.databases().await?, self.db.relations().await?);
            *self.state.objects.lock() = Objects::new(databases, relations).into();
        }
        Ok(())
    }
}
