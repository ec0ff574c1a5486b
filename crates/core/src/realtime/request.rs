//! What a store is told when it is opened, and when it is read.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int8Array, Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::execution::memory_pool::MemoryPool;
use headwater_base::{Error, Result};
use headwater_spec::options::StoreStatsMode;
use headwater_spec::{ColumnStats, DataField, Datum, RowKind, TableSchema, TypeKind, arrow_schema};
use itertools::Itertools;

use crate::merge::{filter_rows, system_fields};
use crate::scan::Predicate;

/// The column with each row's offset in its store.
pub const OFFSET_COLUMN: &str = "_REALTIME_OFFSET";
const OFFSET_ID: i32 = i32::MAX - 100;
pub(super) const DELETED_COLUMN: &str = "_REALTIME_DELETED_POSITION";

pub(super) fn offset_field() -> DataField {
    DataField::new(OFFSET_ID, OFFSET_COLUMN, TypeKind::BigInt.not_null())
}

/// Where the row that an append table's record deletes was seen. An insert has no position.
pub(super) fn deleted_fields() -> [DataField; 2] {
    [
        DataField::new(OFFSET_ID - 1, "_REALTIME_DELETED_FILE", TypeKind::STRING.nullable()),
        DataField::new(OFFSET_ID - 2, DELETED_COLUMN, TypeKind::BigInt.nullable()),
    ]
}

/// What a store's rows are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreMode {
    /// Records that are only ever added, as `_REALTIME_OFFSET`, `_REALTIME_DELETED_FILE`,
    /// `_REALTIME_DELETED_POSITION` and then the table's columns. One with a position stands for a
    /// delete, but a store treats it like any other.
    Append,
    /// Versions of keys, as `_VALUE_KIND`, `_SEQUENCE_NUMBER`, `_REALTIME_OFFSET` and then the
    /// table's columns. Sequence numbers rise with offsets.
    PrimaryKey,
}

/// Describes the store of one table.
#[derive(Debug, Clone)]
pub struct StoreRequest {
    table: Arc<TableSchema>,
    pub(super) fields: Vec<DataField>,
    pub(super) key: Vec<DataField>,
    schema: SchemaRef,
    folder: PathBuf,
    pool: Arc<dyn MemoryPool>,
    pub(super) is_read_only: bool,
}

impl StoreRequest {
    pub(super) fn new(
        table: &Arc<TableSchema>,
        folder: PathBuf,
        pool: &Arc<dyn MemoryPool>,
    ) -> Result<Self> {
        let [sequence, kind] = system_fields();
        let [file, position] = deleted_fields();
        let system = match table.has_primary_key() {
            true => [kind, sequence, offset_field()],
            false => [offset_field(), file, position],
        };
        let fields = system.into_iter().chain(table.fields.clone()).collect_vec();
        Ok(Self {
            table: Arc::clone(table),
            schema: arrow_schema(&fields),
            fields,
            key: across_partitions(table).key_fields()?,
            folder,
            pool: Arc::clone(pool),
            is_read_only: false,
        })
    }

    /// Whether the table has a primary key.
    pub fn mode(&self) -> StoreMode {
        if self.key.is_empty() { StoreMode::Append } else { StoreMode::PrimaryKey }
    }

    /// Whether the connection is read-only. The store must then write nothing in its folder.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// The columns of the batches that are written.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The names of the columns that order the keys, each ascending. There are none in append mode.
    pub fn key(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|field| field.name.as_str())
    }

    /// One of the table's options.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.table.options.get(key)
    }

    /// Whether `realtime.store.stats-mode` asks for [`BatchStatistics`] to be kept.
    pub fn keeps_statistics(&self) -> bool {
        self.table.options.realtime_stats_mode().is_ok_and(|mode| mode == StoreStatsMode::Full)
    }

    /// A local folder that is this store's alone, and is deleted with it. Every process that opens
    /// the store is given the same one.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The pool that large buffers are to be reserved from.
    pub fn memory_pool(&self) -> &Arc<dyn MemoryPool> {
        &self.pool
    }

    /// The bounds and null counts of a batch in the store's schema.
    pub fn statistics(&self, batch: &RecordBatch) -> Result<BatchStatistics> {
        let columns = self.fields.iter().zip(batch.columns());
        let columns = columns
            .filter(|(field, _)| !field.kind().is_nested())
            .map(|(field, values)| Ok((field.id, ColumnStats::of(Datum::all(values)?.iter()))));
        Ok(BatchStatistics { rows: batch.num_rows(), columns: columns.collect::<Result<_>>()? })
    }

    /// Numbers rows that have the table's columns and then, in a key table, their kinds. An append
    /// table's deletes end in the ids of their rows.
    pub(super) fn transport(&self, rows: &RecordBatch, first_offset: i64) -> Result<RecordBatch> {
        let offsets = (first_offset..).take(rows.num_rows());
        let offsets: ArrayRef = Arc::new(Int64Array::from_iter_values(offsets));
        let null = |column| new_null_array(self.schema.field(column).data_type(), rows.num_rows());
        let (values, rest) = rows.columns().split_at(self.table.fields.len());
        let system = match rest {
            [kinds] => [Arc::clone(kinds), Arc::clone(&offsets), offsets],
            [files, positions] => [offsets, Arc::clone(files), Arc::clone(positions)],
            _ => [offsets, null(1), null(2)],
        };
        let columns = [&system, values].concat();
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}

/// The table as a store sees it: one set of keys, in which the partition columns come last.
pub(super) fn across_partitions(table: &TableSchema) -> TableSchema {
    let mut whole = TableSchema { partition_keys: Vec::new(), ..table.clone() };
    whole.primary_keys.sort_by_key(|name| table.partition_keys.contains(name));
    whole
}

/// What lets a read skip one batch.
#[derive(Debug, Clone)]
pub struct BatchStatistics {
    rows: usize,
    columns: Vec<(i32, ColumnStats)>,
}

/// The rows and columns that are wanted from a view.
#[derive(Debug, Clone)]
pub struct ReadRequest {
    schema: SchemaRef,
    first_offset: i64,
    /// The store's columns, which the filter is over.
    fields: Arc<[DataField]>,
    pub(super) filter: Predicate,
}

impl ReadRequest {
    pub(super) fn new(
        store: &StoreRequest,
        wanted: &[DataField],
        first_offset: i64,
        filter: Predicate,
    ) -> Self {
        let fields = store.fields.as_slice().into();
        Self { schema: arrow_schema(wanted), first_offset, fields, filter }
    }

    /// The columns to give, which are found by name. They include `_VALUE_KIND`, which is 0 for
    /// every row in append mode.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Rows below this offset are committed, and must be left out.
    pub fn first_offset(&self) -> i64 {
        self.first_offset
    }

    /// The only values of a column that the filter accepts, if it lists them.
    pub fn values_of(&self, column: &str) -> Option<ArrayRef> {
        let field = self.fields.iter().find(|field| field.name == column)?;
        Datum::to_array(field.kind(), self.filter.values_of(field.id).points()?).ok()
    }

    /// Whether the filter may accept a row of the batch that has these statistics.
    pub fn may_match(&self, statistics: &BatchStatistics) -> bool {
        self.filter.may_match(statistics.rows as i64, &|id| {
            let column = statistics.columns.iter().find(|(other, _)| *other == id);
            column.map(|(_, stats)| stats.clone()).unwrap_or_default()
        })
    }

    /// The wanted rows and columns of a batch in the store's schema.
    pub fn select(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (batch, [_, kind]) = (self.filter(batch)?, system_fields());
        let column = |name: &String| match batch.column_by_name(name) {
            Some(column) => Ok(Arc::clone(column)),
            None if *name == kind.name => {
                Ok(Arc::new(Int8Array::from(vec![RowKind::Insert as i8; batch.num_rows()])) as _)
            }
            None => Err(Error::invalid(format!("a realtime store has no column '{name}'"))),
        };
        let columns =
            self.schema.fields().iter().map(|field| column(field.name())).try_collect()?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }

    /// The wanted rows of a batch in the store's schema, with all their columns.
    pub fn filter(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let is_unflushed = offsets(batch)?.iter().map(|offset| *offset >= self.first_offset);
        filter_rows(batch, &self.filter.mask(&self.fields, batch)? & &is_unflushed.collect())
    }
}

pub fn offsets(batch: &RecordBatch) -> Result<&[i64]> {
    let column = batch.column_by_name(OFFSET_COLUMN).filter(|column| column.null_count() == 0);
    match column.and_then(|column| column.as_primitive_opt::<Int64Type>()) {
        Some(offsets) => Ok(offsets.values()),
        None => Err(Error::invalid(format!("the rows need a BIGINT column {OFFSET_COLUMN}"))),
    }
}
