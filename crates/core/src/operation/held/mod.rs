//! The writes of an open transaction to one table, held back until they commit together.
//!
//! They are files that no snapshot names yet or, in a realtime table, rows that will be one record
//! of its log. Those that a log cannot take turn the whole transaction into files.

mod failures;
mod files;
mod log;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::Operation;

use self::failures::{cut_short, overtaken};
use self::files::HeldFiles;
use self::log::HeldLog;
use super::small_insert::joined;
use super::write::Sink;
use super::{SmallInsert, Write, Written};
use crate::commit::{Replace, Retry, reads_are_stale};
use crate::realtime::TableView;
use crate::scan::ScanFilter;
use crate::transaction::Transaction;
use crate::warehouse::Warehouse;

/// After an error or a cancelled call, it refuses all others.
pub struct HeldWrites {
    warehouse: Warehouse,
    /// The committed version that the transaction reads.
    base: TableView,
    held: Held,
    /// The latest inserts, which come after all that is `held`.
    recent: Option<Recent>,
    operation: Operation,
}

/// Small inserts that nothing has read. If they are all, they commit as one would by itself.
struct Recent {
    insert: SmallInsert,
    rows: Vec<RecordBatch>,
    bytes: usize,
}

enum Held {
    Nothing,
    Files(Box<HeldFiles>),
    Log(Box<HeldLog>),
    /// A step has begun and not ended.
    Lost,
}

/// What a statement needs of the place where its rows are held.
#[derive(Debug, Clone, Copy)]
pub struct Needs {
    /// Whether it neither removes files nor records anything in a snapshot.
    pub fits_log: bool,
    /// Whether it names files, which a compaction would take away.
    pub changes_files: bool,
}

impl HeldWrites {
    pub fn new(warehouse: &Warehouse, base: TableView) -> Self {
        let (warehouse, operation) = (warehouse.clone(), Operation::new(""));
        Self { warehouse, base, held: Held::Nothing, recent: None, operation }
    }

    /// Adds rows that `insert` has admitted for this version of the table.
    pub async fn insert(
        &mut self,
        insert: &SmallInsert,
        rows: RecordBatch,
        reads: &[ScanFilter],
    ) -> Result<()> {
        let new = || Recent { insert: insert.clone(), rows: Vec::new(), bytes: 0 };
        let recent = self.recent.get_or_insert_with(new);
        recent.bytes += rows.get_array_memory_size();
        recent.rows.push(rows);
        if recent.bytes > SmallInsert::MAX_BYTES { self.hold_recent(reads).await } else { Ok(()) }
    }

    /// Puts the recent inserts where a statement would have put them.
    fn hold_recent<'a>(&'a mut self, reads: &'a [ScanFilter]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            // They stay until they are held, so that a call that is cut short loses none.
            let Some(recent) = &self.recent else { return Ok(()) };
            let Some(rows) = joined(recent.rows.iter())? else { return Ok(()) };
            let schema = Arc::clone(recent.insert.table().schema());
            for fits_log in [true, false] {
                self.move_for(Needs { fits_log, changes_files: false }, reads).await?;
                if self.base.schema().fields != schema.fields {
                    break;
                }
                let mut write = self.begin(Replace::Nothing, true).await?;
                write.operation = Operation::new("INSERT");
                write.write(rows.clone()).await?;
                if self.keep(write).await? == Written::Committed {
                    self.recent = None;
                    return Ok(());
                }
            }
            Err(overtaken(&self.base))
        })
    }

    /// Makes a conflict of a failure that comes of the expiry of the version that it reads.
    pub async fn unless_expired<T>(&mut self, result: Result<T>) -> Result<T> {
        self.base.unless_expired(result).await?.ok_or_else(|| {
            self.base.context(Error::conflict(
                "the version that this transaction reads has expired, and nothing was written: try \
                 the transaction again",
            ))
        })
    }

    /// The table with all that was written.
    pub async fn view(&mut self, reads: &[ScanFilter]) -> Result<TableView> {
        self.hold_recent(reads).await?;
        let mut held = self.take()?;
        let view = match &mut held {
            Held::Files(files) => files.view(&self.base).await?.into(),
            Held::Log(log) => log.view(&self.base)?,
            _ => self.base.clone(),
        };
        self.held = held;
        Ok(view)
    }

    /// Gets ready for a statement, and says whether that has changed the [view](Self::view).
    /// `reads` are the transaction's scans of the table so far.
    pub async fn make_way(&mut self, needs: Needs, reads: &[ScanFilter]) -> Result<bool> {
        self.hold_recent(reads).await?;
        self.move_for(needs, reads).await
    }

    async fn move_for(&mut self, needs: Needs, reads: &[ScanFilter]) -> Result<bool> {
        let (mut held, before) = (self.take()?, self.base.clone());
        if matches!(held, Held::Nothing) {
            held = self.first_place(reads).await?;
        }
        // Its own rows then have other ids, even if the base stays.
        let mut has_left_log = false;
        if let Held::Log(log) = &mut held
            && (!needs.fits_log || !log.fits)
        {
            (held, has_left_log) = (Held::Files(self.leave_log(log, reads).await?), true);
        }
        if let Held::Files(files) = &mut held
            && needs.changes_files
        {
            self.pass_compactions(files).await?;
        }
        self.held = held;
        Ok(has_left_log || !self.base.is_same(&before))
    }

    /// Begins a statement's write. One that `continues` shares files with those before it.
    pub async fn begin(&mut self, replace: Replace, continues: bool) -> Result<Write> {
        // Folded with a later row of its key, a delete would no longer hide the older ones.
        let continues = continues && self.base.options().rowkind_field()?.is_none();
        let mut held = self.take()?;
        let (table, sink) = match &mut held {
            Held::Files(files) => {
                let transaction = files.begin(&self.base, replace, continues).await?;
                (transaction.table().clone(), Sink::Snapshot(transaction, None))
            }
            Held::Log(log) => (self.base.table.clone(), Sink::Log(log.begin(&self.base))),
            _ => return Err(Error::internal("a transaction has no place for its rows")),
        };
        self.held = held;
        let mut write = Write::with_sink(&self.warehouse, &table, sink)?;
        write.continues = continues;
        Ok(write)
    }

    /// Adds a statement's rows. If they are unfit for the log, it is to be run again, as one that
    /// does not fit.
    pub async fn keep(&mut self, write: Write) -> Result<Written> {
        let mut held = self.take()?;
        let written = match (&mut held, write.sink) {
            (Held::Files(files), Sink::Snapshot(transaction, _)) => {
                files.keep(&self.warehouse, &self.base, transaction, write.continues).await?;
                Written::Committed
            }
            (Held::Log(log), Sink::Log(rows)) => log.keep(&self.base, rows).await?,
            _ => Written::Unfit,
        };
        if written == Written::Committed {
            self.operation.add(&write.operation);
        }
        self.held = held;
        Ok(written)
    }

    /// Makes it all durable and visible, unless another commit has changed what `reads` found.
    pub async fn commit(mut self, reads: &[ScanFilter]) -> Result<()> {
        let committed = self.try_commit(reads).await;
        self.unless_expired(committed).await
    }

    async fn try_commit(&mut self, reads: &[ScanFilter]) -> Result<()> {
        let retry = Retry::new(&self.base);
        // Whoever took the lock of a new table's folder next has deleted its files.
        if self.base.schema_store().is_unpublished() && !self.base.holds_lock() {
            return Err(self.base.context(Error::conflict(
                "its lock ran out before it was committed, and it was not created: try the \
                 transaction again",
            )));
        }
        if let (Held::Nothing, [], Some(recent)) = (&self.held, reads, &self.recent)
            && !self.base.schema_store().is_unpublished()
            && recent.insert.commit(recent.rows.clone()).await?
        {
            return Ok(());
        }
        self.hold_recent(reads).await?;
        let mut files = match self.take()? {
            Held::Files(files) => files,
            Held::Log(mut log) => match log.commit(&self.warehouse, &self.base, reads).await? {
                true => return Ok(()),
                false => self.leave_log(&mut log, reads).await?,
            },
            _ => return self.base.publish().await,
        };
        if !files.only_adds() {
            self.pass_compactions(&mut files).await?;
        }
        files.commit(&self.warehouse, &self.base, reads, self.operation.clone(), &retry).await
    }

    fn take(&mut self) -> Result<Held> {
        match std::mem::replace(&mut self.held, Held::Lost) {
            Held::Lost => Err(cut_short(&self.base)),
            held => Ok(held),
        }
    }

    async fn first_place(&mut self, reads: &[ScanFilter]) -> Result<Held> {
        self.base.check_writable()?;
        if let Some(even) = self.warehouse.maintenance.even_out(&self.base).await? {
            if !reads.is_empty() {
                return Err(overtaken(&even));
            }
            self.base = self.warehouse.realtime.view(even).await?;
        }
        Ok(match self.base.is_realtime()? {
            true => Held::Log(HeldLog::new(&self.warehouse, &self.base).await?.into()),
            false => Held::Files(HeldFiles::new(&self.base).await?.into()),
        })
    }

    /// Flushes the table, and writes the transaction's rows as files on top of that.
    async fn leave_log(
        &mut self,
        log: &mut HeldLog,
        reads: &[ScanFilter],
    ) -> Result<Box<HeldFiles>> {
        // Other writers' rows will show from here on, so none may have come since anything was read.
        let everything = reads.first().map(|_| ScanFilter::default());
        let flushed = log.flush(&self.warehouse, &self.base, everything.as_slice()).await?;
        let mut transaction = Transaction::begin(&flushed, Replace::Nothing).await?;
        log.write_to(&mut transaction).await?;
        self.base = flushed.into();
        let mut files = HeldFiles::new(&self.base).await?;
        files.keep(&self.warehouse, &self.base, transaction.into(), false).await?;
        Ok(files.into())
    }

    /// Moves on to the same rows in the files that compaction has made of them, which would
    /// otherwise fail the commit.
    async fn pass_compactions(&mut self, files: &mut HeldFiles) -> Result<()> {
        let then = self.base.files().await?;
        if !files.can_move_from(&then) || self.base.schema_store().is_unpublished() {
            return Ok(());
        }
        self.warehouse.maintenance.wait_for_rounds(Some(&self.base)).await;
        let (latest, all) = (self.base.latest_with_files().await?, [ScanFilter::default()]);
        if !latest.is_at(&self.base)
            && latest.schema() == self.base.schema()
            && !reads_are_stale(&all, &self.base, &latest, None).await?
        {
            files.move_to(&self.base, &latest).await?;
            self.base = latest.into();
        }
        Ok(())
    }
}
