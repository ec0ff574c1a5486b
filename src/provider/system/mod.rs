//! System tables, such as `t$snapshots`: a table's metadata, under Java's column names.

mod definition;
mod files;
mod history;
mod operations;
mod realtime;
mod schemas;
mod storage;
mod table_indexes;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::TableType;
use headwater_base::{Error, Result, Subject};
use headwater_core::realtime::RealtimeFolder;
use headwater_core::table::Table;
use itertools::Itertools;

pub use self::definition::SystemTable;
pub(super) use self::files::partition_text;
use super::{Report, computed};

const ALL: &[&SystemTable] = &[
    &files::FILES,
    &history::BRANCHES,
    &history::CONSUMERS,
    &operations::HISTORY,
    &history::TAGS,
    &files::MANIFESTS,
    &realtime::OFFSETS,
    &schemas::OPTIONS,
    &files::PARTITIONS,
    &realtime::REALTIME,
    &schemas::SCHEMAS,
    &history::SNAPSHOTS,
    &storage::STORAGE,
    &table_indexes::TABLE_INDEXES,
];

impl SystemTable {
    /// `t$files` as `t` and its system table. A name that has none is returned whole.
    pub fn split_name(name: &str) -> Result<(&str, Option<&'static Self>)> {
        let is_word = |suffix: &str| suffix.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        let is_system = |(_, end): &(_, &str)| is_word(end) && !end.starts_with("branch_");
        let split = name.rsplit_once('$').filter(is_system);
        let Some((table, suffix)) = split else { return Ok((name, None)) };
        let system = ALL.iter().find(|system| system.name == suffix).ok_or_else(|| {
            let known = ALL.iter().map(|system| format!("${}", system.name)).join(", ");
            let message = format!("there is no system table ${suffix}: there are {known}");
            Error::not_found(Subject::Table, name, message)
        })?;
        Ok((table, Some(system)))
    }

    /// Unless it `follows_latest`, it describes this very version of the table whenever it is queried.
    pub fn of(
        &'static self,
        table: Table,
        realtime: &Arc<RealtimeFolder>,
        follows_latest: bool,
    ) -> Arc<dyn TableProvider> {
        let realtime = Arc::clone(realtime);
        computed(Report::schema(self.columns), TableType::View, move |_| {
            let (table, realtime) = (table.clone(), Arc::clone(&realtime));
            async move {
                let table = if follows_latest { table.latest().await? } else { table };
                let rows = (self.rows)(table, realtime).await?;
                Ok(vec![Report::new(self.columns, rows).to_batch()?])
            }
        })
    }
}
