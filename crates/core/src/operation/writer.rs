//! [`Writer`]: Arrow batches into a table, from any number of tasks and with no SQL.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::TableReference;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, RowKind};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{TableColumn, Write};
use crate::metadata::offsets::{SourceOffsets, offset_name, split_offset_name};
use crate::realtime::{LogFolder, SourceStep, stored_offsets};
use crate::storage::check_name;
use crate::table::Table;
use crate::warehouse::Warehouse;

/// Rows for a [`Writer`], with what they do and where they came from.
#[derive(Debug, Clone)]
#[must_use]
pub struct WriteBatch {
    rows: RecordBatch,
    kinds: Option<Int8Array>,
    offsets: Vec<(Option<String>, i64)>,
    waits: bool,
}

impl WriteBatch {
    /// The batch has each of the table's columns under its name, in any order. Values are cast to
    /// the columns' types, and one that does not fit is an error. It may lack a column that was
    /// added after its writer was opened, which then takes its default.
    pub fn new(rows: RecordBatch) -> Self {
        Self { rows, kinds: None, offsets: Vec::new(), waits: false }
    }

    /// What each row does to its key. Without kinds, rows are `+I` or what `rowkind.field` says.
    pub fn kinds(self, kinds: impl IntoIterator<Item = RowKind>) -> Self {
        let kinds = Int8Array::from_iter_values(kinds.into_iter().map(|kind| kind as i8));
        Self { kinds: Some(kinds), ..self }
    }

    /// The offset in the writer's source of the last record that this batch covers. It must be
    /// above the offset of the batch before. The batch may have no rows.
    pub fn offset(mut self, offset: i64) -> Self {
        self.offsets.push((None, offset));
        self
    }

    /// Like [`Self::offset`], for one of several sequences in the source, such as the partitions of
    /// a topic. A batch may have an offset for each key.
    pub fn keyed_offset(mut self, key: impl Into<String>, offset: i64) -> Self {
        self.offsets.push((Some(key.into()), offset));
        self
    }

    /// Has the batch wait for the next [`commit`](Writer::commit) or other batch in a realtime table
    /// too. If many megabytes wait, they go straight to a snapshot, which is far quicker for a backlog.
    pub fn deferred(self) -> Self {
        Self { waits: true, ..self }
    }

    /// The table's columns, in its order. The batch must have those up to the id `known`.
    fn columns(&self, table: &Table, known: i32) -> Result<Vec<ArrayRef>> {
        let (schema, given) = (table.schema(), self.rows.schema());
        let names = || given.fields().iter().map(|field| field.name());
        names().try_for_each(|name| schema.position(name).map(drop))?;
        if let Some(name) = names().duplicates().next() {
            return Err(Error::invalid(format!("the batch has the column '{name}' twice")));
        }
        let rows = self.rows.num_rows();
        if let Some(kinds) = self.kinds.as_ref().map(|k| k.len()).filter(|kinds| *kinds != rows) {
            return Err(Error::invalid(format!("the batch has {rows} rows but {kinds} kinds")));
        }
        let column = |field: &DataField| match self.rows.column_by_name(&field.name) {
            Some(values) => Ok(Arc::clone(values)),
            None if field.id <= known => {
                Err(Error::invalid(format!("the batch lacks the column '{}'", field.name)))
            }
            None => table.default_values(field, rows),
        };
        schema.fields.iter().map(column).collect()
    }
}

impl From<RecordBatch> for WriteBatch {
    fn from(rows: RecordBatch) -> Self {
        Self::new(rows)
    }
}

/// Writes batches to one table. Clones are the same writer, and may be used by many tasks.
///
/// In a realtime table, each batch is durable and visible when [`write`](Self::write) returns. In
/// an ordinary table, the batches since the last [`commit`](Self::commit) become so together, and
/// are discarded if the writer is dropped before that.
///
/// A batch that is refused for its columns, values or offsets changes nothing. If uncommitted rows
/// are lost to a failure or a cancelled call, all later calls fail: open another writer.
#[derive(Clone, derive_more::Debug)]
#[debug("Writer({}, {:?})", self.table().name(), _0.source)]
pub struct Writer(Arc<Shared>);

struct Shared {
    warehouse: Warehouse,
    source: Option<String>,
    /// The version that was last seen.
    table: Mutex<Table>,
    /// The highest id of a column when the writer was opened.
    known: i32,
    /// Where a realtime table's store was when the writer was opened.
    log: Option<Arc<LogFolder>>,
    /// The offsets that are durable.
    stored: Mutex<SourceOffsets>,
    /// Batches that can go straight to a store share this. All other calls have it alone.
    state: tokio::sync::RwLock<State>,
}

enum State {
    Open(Box<Pending>),
    Failed,
    Closed,
}

/// What was written but not committed.
#[derive(Default)]
struct Pending {
    /// Never contended: the lock only lets tasks share what is around it.
    write: Mutex<Option<Write>>,
    offsets: SourceOffsets,
}

impl Writer {
    #[doc(hidden)]
    pub async fn open(warehouse: &Warehouse, table: Table, source: Option<String>) -> Result<Self> {
        table.check_writable()?;
        source.as_deref().map(|source| check_name("source", source)).transpose()?;
        let log =
            if table.is_realtime()? { Some(warehouse.realtime.claim(&table).await?) } else { None };
        let (table, unflushed) = warehouse.realtime.unflushed(&table).await?;
        let mut stored = stored_offsets(&table, unflushed.as_ref()).await?;
        stored.retain(|name, _| Some(split_offset_name(name).0) == source.as_deref());
        let known = table.schema().highest_field_id;
        let (warehouse, table, stored) = (warehouse.clone(), table.into(), stored.into());
        let state = State::Open(Box::default()).into();
        Ok(Self(Arc::new(Shared { warehouse, source, table, known, log, stored, state })))
    }

    /// The table's columns, as of the last write.
    pub fn schema(&self) -> SchemaRef {
        self.table().schema().to_arrow()
    }

    /// What this many new rows get in a column that they say nothing of.
    #[doc(hidden)]
    pub fn default_values(&self, column: &str, rows: usize) -> Result<ArrayRef> {
        let table = self.table();
        table.default_values(&table.schema().fields[table.schema().position(column)?], rows)
    }

    /// The same columns, with their limits and defaults.
    pub fn columns(&self) -> Vec<TableColumn> {
        TableColumn::all(self.table().schema())
    }

    /// The table's name, for queries and statements.
    pub fn table_name(&self) -> TableReference {
        self.table().name().reference()
    }

    /// Whether it is a realtime table, whose batches need no commit.
    pub fn is_realtime(&self) -> bool {
        self.table().is_realtime().unwrap_or_default()
    }

    /// The last [offset](WriteBatch::offset) of the source that is durable. Resume after it.
    pub fn offset(&self) -> Option<i64> {
        self.0.stored.lock().get(self.0.source.as_ref()?).copied()
    }

    /// The last durable [offset of each key](WriteBatch::keyed_offset).
    pub fn keyed_offsets(&self) -> BTreeMap<String, i64> {
        let keyed =
            |(name, offset): (&String, &i64)| Some((split_offset_name(name).1?.into(), *offset));
        self.0.stored.lock().iter().filter_map(keyed).collect()
    }

    /// Adds a [`WriteBatch`] or a plain `RecordBatch`. Later rows for a key are newer.
    pub async fn write(&self, batch: impl Into<WriteBatch>) -> Result<()> {
        Box::pin(self.write_batch(batch.into())).await
    }

    /// Makes all that was written durable and visible.
    ///
    /// It is a [conflict](headwater_base::ErrorKind::Conflict) if another writer has moved the source's
    /// offsets meanwhile, so two writers never apply one record twice.
    pub async fn commit(&self) -> Result<()> {
        Box::pin(self.commit_pending(&mut *self.0.state.write().await)).await
    }

    /// Commits, and puts a realtime table's rows in a snapshot, where other engines see them.
    pub async fn flush(&self) -> Result<()> {
        self.commit().await?;
        self.0.warehouse.maintenance.flush(&self.table()).await.map(drop)
    }

    /// Flushes, waits for the maintenance that its commits call for, and refuses all further calls on any clone.
    pub async fn close(self) -> Result<()> {
        let mut state = self.0.state.write().await;
        if !matches!(*state, State::Closed) {
            Box::pin(self.commit_pending(&mut state)).await?;
            *state = State::Closed;
        }
        let (maintenance, table) = (&self.0.warehouse.maintenance, self.table());
        maintenance.flush(&table).await?;
        maintenance.wait_for_rounds(Some(&table)).await;
        Ok(())
    }

    fn table(&self) -> Table {
        self.0.table.lock().clone()
    }

    async fn latest(&self) -> Result<Table> {
        let latest = self.table().latest().await?;
        *self.0.table.lock() = latest.clone();
        Ok(latest)
    }

    async fn begin(&self) -> Result<Write> {
        Write::plain(&self.0.warehouse, &self.latest().await?).await
    }

    async fn write_batch(&self, batch: WriteBatch) -> Result<()> {
        if batch.offsets.is_empty()
            && !batch.waits
            && let State::Open(pending) = &*self.0.state.read().await
            && pending.write.lock().is_none()
        {
            if self.store_as_last_seen(&batch).await? {
                return Ok(());
            }
            let table = self.latest().await?;
            if table.is_realtime()? {
                let mut write = Write::plain(&self.0.warehouse, &table).await?;
                write.write(self.checked(&write, &batch)?).await?;
                return write.commit_plain(SourceStep::default()).await;
            }
        }
        let mut state = self.0.state.write().await;
        let pending = self.pending(&mut state)?;
        let mut fresh = None;
        let write = match pending.write.get_mut() {
            Some(write) => write,
            None => fresh.insert(self.begin().await?),
        };
        let (table, is_realtime) = (write.table().clone(), write.table().is_realtime()?);
        let rows = self.checked(write, &batch);
        let offsets = self.offsets_after(pending, &batch).map_err(|error| table.context(error))?;
        if is_realtime && batch.rows.num_rows() == 0 {
            pending.offsets = offsets;
            return Ok(());
        }
        let rows = rows?;
        let write = fresh.or_else(|| pending.write.get_mut().take());
        let mut write = write.ok_or_else(|| Error::internal("a writer has lost its write"))?;
        // If this fails, a later offset would skip the rows.
        *state = State::Failed;
        write.write(rows).await?;
        write.is_bulk |= batch.waits;
        *state = State::Open(Box::new(Pending { write: Some(write).into(), offsets }));
        if is_realtime && !batch.waits { self.commit_pending(&mut state).await } else { Ok(()) }
    }

    /// Returns false, having stored nothing, if the table or the batch needs a closer look.
    async fn store_as_last_seen(&self, batch: &WriteBatch) -> Result<bool> {
        let table = self.table();
        match (&self.0.log, batch.columns(&table, self.0.known)) {
            (Some(log), Ok(columns)) if table.is_realtime()? => {
                Write::try_log(&self.0.warehouse, &table, log, &columns, batch.kinds.clone()).await
            }
            _ => Ok(false),
        }
    }

    async fn commit_pending(&self, state: &mut State) -> Result<()> {
        let Pending { write, offsets } = std::mem::take(self.pending(state)?);
        *state = State::Failed;
        let step = SourceStep { from: self.0.stored.lock().clone(), to: offsets.clone() };
        match write.into_inner() {
            Some(write) => write.commit_plain(step).await?,
            None if offsets.is_empty() => {}
            None => self.begin().await?.commit_plain(step).await?,
        }
        self.0.stored.lock().extend(offsets);
        *state = State::Open(Box::default());
        Ok(())
    }

    fn pending<'a>(&self, state: &'a mut State) -> Result<&'a mut Pending> {
        let problem = match state {
            State::Open(pending) => return Ok(pending),
            State::Closed => "its writer is closed",
            State::Failed => "its writer lost uncommitted rows in an earlier call: open another",
        };
        Err(self.table().context(Error::invalid(problem)))
    }

    /// The uncommitted offsets, once those of `batch` are among them.
    fn offsets_after(&self, pending: &Pending, batch: &WriteBatch) -> Result<SourceOffsets> {
        let (stored, mut offsets) = (self.0.stored.lock(), pending.offsets.clone());
        for (key, offset) in &batch.offsets {
            let no_source = || Error::invalid("a batch has an offset: give its writer a `source`");
            let name = offset_name(self.0.source.as_deref().ok_or_else(no_source)?, key.as_deref());
            if let Some(last) = offsets.get(&name).or(stored.get(&name)).filter(|n| *n >= offset) {
                return Err(Error::invalid(format!(
                    "source '{name}' is at offset {last}, so the next must be higher, not {offset}"
                )));
            }
            offsets.insert(name, *offset);
        }
        Ok(offsets)
    }

    fn checked(&self, write: &Write, batch: &WriteBatch) -> Result<RecordBatch> {
        let columns = batch.columns(write.table(), self.0.known);
        write.check(&columns.map_err(|error| write.table().context(error))?, batch.kinds.clone())
    }
}
