//! System tables, such as `t$snapshots`: a table's metadata, under Java's column names.

mod definition;
mod files;
mod history;
mod manifests;
mod offsets;
mod options;
mod partitions;
mod realtime;
mod schemas;
mod snapshots;
mod table_indexes;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use headwater_base::{Error, Result, Subject};
use headwater_core::realtime::RealtimeFolder;
use headwater_core::table::Table;
use itertools::Itertools;

pub use self::definition::SystemTable;
pub(super) use self::files::partition_text;
use super::Report;

const ALL: &[&SystemTable] = &[
    &files::TABLE,
    &history::BRANCHES,
    &history::CONSUMERS,
    &history::TAGS,
    &manifests::TABLE,
    &offsets::TABLE,
    &options::TABLE,
    &partitions::TABLE,
    &realtime::TABLE,
    &schemas::TABLE,
    &snapshots::TABLE,
    &table_indexes::TABLE,
];

impl SystemTable {
    /// `t$files` as `t` and its system table. A name that has none is returned whole.
    pub fn split_name(name: &str) -> Result<(&str, Option<&'static Self>)> {
        let is_word = |suffix: &str| suffix.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        let split = name
            .rsplit_once('$')
            .filter(|(_, suffix)| is_word(suffix) && !suffix.starts_with("branch_"));
        let Some((table, suffix)) = split else { return Ok((name, None)) };
        let system = ALL.iter().find(|system| system.name == suffix).ok_or_else(|| {
            let known = ALL.iter().map(|system| format!("${}", system.name)).join(", ");
            Error::not_found(
                Subject::Table,
                name,
                format!("there is no system table ${suffix}: there are {known}"),
            )
        })?;
        Ok((table, Some(system)))
    }

    /// Unless it `follows_latest`, it describes this very version of the table whenever it is queried.
    pub fn of(
        &'static self,
        table: Table,
        realtime: &Arc<RealtimeFolder>,
        follows_latest: bool,
    ) -> impl TableProvider + use<> {
        SystemProvider { system: self, table, realtime: Arc::clone(realtime), follows_latest }
    }
}

#[derive(Debug)]
struct SystemProvider {
    system: &'static SystemTable,
    table: Table,
    realtime: Arc<RealtimeFolder>,
    follows_latest: bool,
}

#[async_trait]
impl TableProvider for SystemProvider {
    fn schema(&self) -> SchemaRef {
        Report::schema(self.system.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let table =
            if self.follows_latest { self.table.latest().await? } else { self.table.clone() };
        let rows = (self.system.rows)(table, Arc::clone(&self.realtime)).await?;
        let batch = Report::new(self.system.columns, rows).to_batch()?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], self.schema(), projection.cloned())?)
    }
}
