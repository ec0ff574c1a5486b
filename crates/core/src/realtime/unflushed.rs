//! A view of a table's store together with the snapshot that goes with it.

use std::borrow::Borrow;
use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::{Error, ErrorKind, Result};

use super::folders::{LogFolder, RealtimeFolder, Store, WriteLock};
use super::{RealtimeView, Summary};
use crate::commit::inherited_properties;
use crate::metadata::offsets::{SourceOffsets, flushed_offset, source_offsets};
use crate::table::Table;

/// The rows of a store that one snapshot does not have.
#[derive(Debug, Clone)]
pub struct Unflushed {
    pub log: Arc<LogFolder>,
    pub store: Arc<Store>,
    pub view: Arc<dyn RealtimeView>,
    /// The view's rows below this are in the snapshot.
    pub first_offset: i64,
}

/// The version of a table that a statement reads: a snapshot, and the unflushed rows on top of it.
#[derive(Debug, Clone, derive_more::Deref)]
pub struct TableView {
    #[deref]
    pub table: Table,
    pub unflushed: Option<Unflushed>,
}

impl TableView {
    /// Whether both have the same schema, snapshot and unflushed rows.
    pub fn is_same(&self, other: &Self) -> bool {
        let rows = |view: &Self| {
            let rows = view.unflushed.as_ref()?;
            Some((Arc::as_ptr(&rows.store), rows.first_offset, rows.count()))
        };
        self.is_at(other) && self.schema() == other.schema() && rows(self) == rows(other)
    }
}

impl From<Table> for TableView {
    fn from(table: Table) -> Self {
        Self { table, unflushed: None }
    }
}

impl Borrow<Table> for TableView {
    fn borrow(&self) -> &Table {
        &self.table
    }
}

impl RealtimeFolder {
    /// The latest version of a table, and its unflushed rows if its store is here.
    pub async fn unflushed(&self, table: &Table) -> Result<(Table, Option<Unflushed>)> {
        let mut suspect = None;
        loop {
            let (latest, unflushed) = self.unflushed_despite_gap(table).await?;
            let Some(gap) = unflushed.as_ref().filter(|unflushed| unflushed.has_gap()) else {
                return Ok((latest, unflushed));
            };
            // Our own rollback leaves such a gap only for a reader of the epoch before it.
            if suspect.replace(gap.store.owner.epoch) == Some(gap.store.owner.epoch) {
                return Err(table.context(Error::malformed(format!(
                    "the rows at offsets {} to {} are neither in its snapshot nor in {}. Another \
                     engine rolled it back, or a file was lost. CALL flush('{}', take_over => true) \
                     goes on without them",
                    gap.first_offset,
                    gap.view.summary().range().start - 1,
                    gap.store.folder().display(),
                    table.name()
                ))));
            }
        }
    }

    pub async fn unflushed_despite_gap(&self, table: &Table) -> Result<(Table, Option<Unflushed>)> {
        let mut found = self.store_of(table).await?;
        while let Some((log, store)) = found.take() {
            // In this order, rows that a flush takes from the store meanwhile are in the snapshot.
            let view = store.rows.view();
            let latest = table.latest().await?;
            // A statement deletes the store before it takes the table back in time.
            if view.is_err() || !store.folder().is_dir() {
                found = self.store_of(table).await?;
                if !found.as_ref().is_some_and(|(_, now)| Arc::ptr_eq(now, &store)) {
                    continue;
                }
            }
            let view = view.map_err(|error| table.context(with_way_out(error, table, &log)))?;
            let flushed = flushed_offset(&inherited_properties(&latest).await?)?;
            let first_offset = flushed.max(store.owner.first_offset);
            return Ok((latest, Some(Unflushed { log, store, view, first_offset })));
        }
        Ok((table.latest().await?, None))
    }

    /// The version of a table that statements read: if it is a realtime table, its latest snapshot
    /// with the unflushed rows on top.
    pub fn view(&self, table: Table) -> BoxFuture<'_, Result<TableView>> {
        Box::pin(async move {
            if !table.is_realtime()? {
                return Ok(table.into());
            }
            let (table, unflushed) = self.unflushed(&table).await?;
            Ok(TableView { table, unflushed: unflushed.filter(|rows| rows.count() > 0) })
        })
    }

    /// Fails if the table's store is here, and damaged.
    pub async fn verify(&self, table: &Table) -> Result<()> {
        let (_, Some(Unflushed { log, store, .. })) = self.unflushed(table).await? else {
            return Ok(());
        };
        let checked = table.storage().blocking(move || store.rows.verify()).await;
        checked.map_err(|error| table.context(with_way_out(error, table, &log)))
    }
}

impl WriteLock {
    /// Refuses the rows of a store that this lock does not guard.
    pub fn ours(&self, table: &Table, found: Option<Unflushed>) -> Result<Unflushed> {
        found.filter(|found| Arc::ptr_eq(&found.log, &self.log)).ok_or_else(|| {
            table.context(Error::conflict("another realtime folder has just taken it over"))
        })
    }
}

impl Unflushed {
    pub fn next_offset(&self) -> i64 {
        self.first_offset.max(self.view.summary().end_offset)
    }

    /// We number rows without holes.
    pub fn count(&self) -> i64 {
        self.next_offset() - self.first_offset.max(self.view.summary().range().start)
    }

    /// What the view holds, unless all of that is flushed.
    pub fn summary(&self) -> Option<&Summary> {
        Some(self.view.summary()).filter(|_| self.count() > 0)
    }

    fn has_gap(&self) -> bool {
        self.view.summary().range().start > self.first_offset
    }
}

/// A damaged log is too recent for most backups.
fn with_way_out(error: Error, table: &Table, log: &LogFolder) -> Error {
    if error.kind() != ErrorKind::Corrupt {
        return error;
    }
    error.advise(format!(
        "To go on without the unflushed rows, move {} away and CALL flush('{}', \
         take_over => true)",
        log.path.display(),
        table.name()
    ))
}

/// The source offsets of a table's snapshot, and of the unflushed rows on top of it.
pub async fn stored_offsets(table: &Table, unflushed: Option<&Unflushed>) -> Result<SourceOffsets> {
    let mut offsets = source_offsets(&inherited_properties(table).await?)?;
    let logged = unflushed.and_then(Unflushed::summary).map(|rows| rows.source_offsets.clone());
    for (name, offset) in logged.unwrap_or_default() {
        offsets.entry(name).and_modify(|flushed| *flushed = offset.max(*flushed)).or_insert(offset);
    }
    Ok(offsets)
}
