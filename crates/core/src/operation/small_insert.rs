//! Inserts of a few rows that depend on no others. Those that come together share a commit or a sync.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::Operation;
use tokio::sync::oneshot;

use super::log_rows::check_partitions;
use super::{Write, Written};
use crate::commit::{Retry, redo};
use crate::realtime::{Append, Appended, LogFolder, SourceStep};
use crate::storage::CommitWatch;
use crate::table::Table;
use crate::waiting_inserts::{Queue, WaitingInsert};
use crate::warehouse::Warehouse;
use crate::write::RowCheck;

/// Checks and stores rows for as long as a table keeps its schema.
#[derive(Clone)]
pub struct SmallInsert {
    warehouse: Warehouse,
    table: Table,
    check: RowCheck,
    log: Option<Arc<LogFolder>>,
}

impl SmallInsert {
    /// Rows that are larger together are worth a write of their own.
    pub const MAX_BYTES: usize = 1 << 20;

    /// `None` if a row may delete, since two such statements do not fold into one.
    pub async fn new(warehouse: &Warehouse, table: &Table) -> Result<Option<Self>> {
        table.check_writable()?;
        if table.options().rowkind_field()?.is_some() {
            return Ok(None);
        }
        let log =
            if table.is_realtime()? { Some(warehouse.realtime.claim(table).await?) } else { None };
        let (warehouse, check) = (warehouse.clone(), RowCheck::new(table)?);
        Ok(Some(Self { warehouse, table: table.clone(), check, log }))
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Checks rows of the table's columns.
    pub fn admit(&self, columns: &[ArrayRef]) -> Result<RecordBatch> {
        let rows = self.check.admit(columns, None)?;
        check_partitions(&self.table, &rows).map(|()| rows)
    }

    /// Makes admitted rows durable and visible. Returns false, with nothing written, if they need a
    /// write of their own: because the table has changed, or to learn what is wrong with them.
    pub fn commit(&self, rows: Vec<RecordBatch>) -> BoxFuture<'_, Result<bool>> {
        self.share_commit(rows).boxed()
    }

    async fn share_commit(&self, rows: Vec<RecordBatch>) -> Result<bool> {
        let Self { warehouse, table, log, .. } = self;
        CommitWatch::note();
        let queue = (table.branch_root().to_string(), table.user().map(Into::into));
        let (reply, outcome) = oneshot::channel();
        let insert = WaitingInsert { table: table.clone(), log: log.clone(), rows, reply };
        if warehouse.inserts.add(&queue, insert) {
            // In a task, so that a caller who gives up cannot strand the others.
            tokio::spawn(commit_queue(warehouse.clone(), queue));
        }
        let cut_short = || Error::storage("finish the insert", "its task has ended").in_doubt();
        outcome.await.map_err(|_| table.context(cut_short()))?
    }
}

/// Clients that write without pause fall into two groups, each waiting for the other's commit. So
/// once commits have followed each other for a while, the next waits for those just answered.
async fn commit_queue(warehouse: Warehouse, queue: Queue) {
    const BUSY_ROUNDS: usize = 8;
    const PATIENCE: Duration = Duration::from_millis(1);
    let mut rounds = 0;
    while let Some(mut waiting) = warehouse.inserts.take(&queue) {
        let mut answers = Vec::new();
        while let Some(first) = waiting.first() {
            let (schema, log) =
                (Arc::clone(first.table.schema()), first.log.as_ref().map(|log| log.path.clone()));
            let is_alike = |it: &mut WaitingInsert| {
                *it.table.schema() == schema && it.log.as_ref().map(|log| &log.path) == log.as_ref()
            };
            let group: Vec<_> = waiting.extract_if(.., is_alike).collect();
            // Whoever comes next would otherwise wait for ever.
            let committed = AssertUnwindSafe(commit_group(&warehouse, &group)).catch_unwind().await;
            let outcome = match committed {
                Ok(Err(error)) if group.len() > 1 && is_of_one_insert(&error) => Ok(false),
                Ok(outcome) => outcome,
                Err(_) => continue,
            };
            answers.extend(group.into_iter().map(|insert| (insert.reply, outcome.clone())));
        }
        let returned = warehouse.inserts.more(&queue, answers.len());
        answers.into_iter().for_each(|(reply, outcome)| drop(reply.send(outcome)));
        rounds += 1;
        if rounds >= BUSY_ROUNDS {
            tokio::select! {
                biased;
                _ = returned => {}
                () = warehouse.resources.storage.sleep(PATIENCE) => rounds = 0,
            }
        }
    }
}

/// Whether the others might succeed without the rows that caused it.
fn is_of_one_insert(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Constraint | ErrorKind::Invalid | ErrorKind::Resources)
}

async fn commit_group(warehouse: &Warehouse, group: &[WaitingInsert]) -> Result<bool> {
    let Some(WaitingInsert { table: checked, log, .. }) = group.first() else { return Ok(true) };
    if let Some(log) = log {
        let rows = group.iter().flat_map(|insert| &insert.rows).cloned().collect();
        let append = Append { table: checked.clone(), rows, sources: SourceStep::default() };
        let Appended::Stored(unflushed) = warehouse.realtime.append(log, None, append).await?
        else {
            return Ok(false);
        };
        warehouse.maintenance.after_append(checked, log, &unflushed).await;
        return Ok(true);
    }
    let rows = &joined(group.iter().flat_map(|insert| &insert.rows))?;
    let Some(latest) = checked.reopen().await? else { return Ok(false) };
    let attempt = |table: Table, retry: Retry| async move {
        if table.schema() != checked.schema() {
            return Ok(Some(false));
        }
        let mut write = Write::plain(warehouse, &table).await?;
        if write.table().schema() != checked.schema() {
            return Ok(Some(false));
        }
        write.operation = Operation::new("INSERT");
        if let Some(batch) = rows {
            write.write(batch.clone()).await?;
        }
        let written = write.commit(SourceStep::default(), &retry).await?;
        Ok((written == Written::Committed).then_some(true))
    };
    redo(latest, attempt).await
}

/// One batch, unless there is none.
pub(super) fn joined<'a>(
    batches: impl Iterator<Item = &'a RecordBatch> + Clone,
) -> Result<Option<RecordBatch>> {
    let schema = batches.clone().next().map(RecordBatch::schema);
    Ok(schema.map(|schema| concat_batches(&schema, batches)).transpose()?)
}
