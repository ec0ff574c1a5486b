//! `CALL rebuild_index`: builds an index's payloads anew, or those of every index.

use std::sync::Arc;

use futures::FutureExt;
use headwater_base::{Error, Result, Subject};
use headwater_core::maintenance::reindex;
use headwater_spec::IndexFileMeta;
use headwater_spec::TypeKind::BigInt;
use itertools::Itertools;

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "rebuild_index",
    parameters: &["column"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, column) = (arguments.table().await?, arguments.optional::<String>("column")?);
    table.check_writable()?;
    let mut fields = table.schema().indexed_fields().into_iter().cloned().collect_vec();
    fields.retain(|field| column.as_ref().is_none_or(|name| field.name == *name));
    if fields.is_empty() {
        let on = column.as_ref().map(|name| format!(" on '{name}'")).unwrap_or_default();
        let message = format!("there is no index{on}: use CREATE INDEX");
        return Err(table.context(Error::not_found(
            Subject::Index,
            column.unwrap_or_default(),
            message,
        )));
    }
    let done = reindex(&table, &fields).await?;
    let payloads =
        |files: &[Arc<IndexFileMeta>]| files.iter().filter_map(|f| f.as_payload()).count();
    let removed: usize = done.changes.iter().map(|change| payloads(&change.removed_index)).sum();
    let added: usize = done.changes.iter().map(|change| payloads(&change.added_index)).sum();
    let snapshot = (removed + added > 0).then(|| done.table.snapshot_id());
    Ok(Report::new(
        &[("snapshot_id", BigInt), ("payloads_removed", BigInt), ("payloads_added", BigInt)],
        vec![row![snapshot, removed, added]],
    ))
}
