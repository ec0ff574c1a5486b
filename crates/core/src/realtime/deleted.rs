//! Finds the rows that an append table's unflushed deletes remove.
//!
//! A delete is logged as the whole row, with the place where its statement saw it. A flush or a
//! compaction, by any engine, may move the row before the delete is flushed. The delete then
//! removes a row of the same values, which no query can tell from the one that it meant.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{filter_record_batch, is_not_null};
use arrow::row::Rows as Encoded;
use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::{DataField, Datum, TypeKind};
use itertools::Itertools;

use super::folders::Deleted;
use super::request::{deleted_fields, offset_field};
use super::unflushed::Unflushed;
use crate::merge::{batch_bytes, row_converter};
use crate::read::{
    RowIds, Rows, TableRead, deletion_vector, row_id_fields, row_ids, with_canonical_nans,
};
use crate::scan::{Cut, Level0, Predicate, ScanFilter, SplitFile, ValueSet, plan_scan};
use crate::table::Table;

/// The most that moved rows take while the table is searched for them.
const SEARCH_BYTES: usize = 64 << 20;

impl Unflushed {
    /// Whether this is an append table's view with deletes.
    pub fn has_deletes(&self) -> bool {
        self.view.summary().deletes > 0
    }

    /// The rows of the snapshot and of the view that are gone. Each query goes on from the last.
    pub async fn deleted(&self, table: &Table) -> Result<Arc<RowIds>> {
        if !self.has_deletes() {
            return Ok(Arc::default());
        }
        let known = self.store.deleted.lock().clone();
        let known = known.filter(|known| known.leads_to(table, self));
        let mut deleted = known.unwrap_or_else(|| Deleted::none(table));
        deleted.extend(table, self).await?;
        *self.store.deleted.lock() = Some(deleted.clone());
        Ok(deleted.rows)
    }

    /// The same for a store's sealed segments, oldest first.
    pub async fn deleted_by_all(table: &Table, segments: &[Self]) -> Result<Arc<RowIds>> {
        let mut deleted = Deleted::none(table);
        for segment in segments {
            deleted.extend(table, segment).await?;
        }
        Ok(deleted.rows)
    }
}

impl Deleted {
    fn none(table: &Table) -> Self {
        let (snapshot, schema_id) = (table.snapshot().cloned(), table.schema().id);
        Self { rows: Arc::default(), snapshot, schema_id, end_offset: 0 }
    }

    fn leads_to(&self, table: &Table, unflushed: &Unflushed) -> bool {
        table.is_at_snapshot(self.snapshot.as_deref())
            && self.schema_id == table.schema().id
            && self.end_offset <= unflushed.next_offset()
    }

    /// Adds the view's deletes that come after these.
    async fn extend(&mut self, table: &Table, unflushed: &Unflushed) -> Result<()> {
        let start = std::mem::replace(&mut self.end_offset, unflushed.next_offset());
        if !unflushed.has_deletes() || start == self.end_offset {
            return Ok(());
        }
        let later = ValueSet::between(Cut::below(Datum::Int(start)), Cut::Top);
        let later = ScanFilter::new(Predicate::column(offset_field().id, later));
        let fields = table.schema().fields.iter().cloned().chain(deleted_fields()).collect_vec();
        let mut records = unflushed.records(table, &fields, &later)?;

        let (found, mut moved) = (Arc::make_mut(&mut self.rows), Vec::new());
        let reservation = table.reservation("UnflushedDeletes");
        while let Some(batch) = records.try_next().await? {
            let deletes = filter_record_batch(&batch, &is_not_null(ids_of(&batch)[1])?)?;
            let rest = take_in_place(table, &deletes, unflushed.first_offset, found).await?;
            // The rows, their encoding, and their values in the filter.
            let fits = reservation.try_grow(4 * batch_bytes(&rest)).is_ok();
            moved.extend(Some(rest).filter(|rest| rest.num_rows() > 0));
            if !fits || reservation.size() > SEARCH_BYTES {
                take_equal(table, &std::mem::take(&mut moved), found).await?;
                reservation.free();
            }
        }
        take_equal(table, &moved, found).await
    }
}

/// A batch here has the table's columns and then these.
fn ids_of(batch: &RecordBatch) -> [&ArrayRef; 2] {
    [2, 1].map(|from_end| batch.column(batch.num_columns() - from_end))
}

/// Takes the rows that are still where they were seen, and returns the other deletes.
async fn take_in_place(
    table: &Table,
    deletes: &RecordBatch,
    first_offset: i64,
    found: &mut RowIds,
) -> Result<RecordBatch> {
    let names = row_ids(ids_of(deletes)).filter_map(|(file, _)| file).dedup();
    // For each file that is live, the rows that its vector has deleted.
    let mut vectors: HashMap<_, Option<Arc<Rows>>> = names.map(|name| (name, None)).collect();
    for (id, bucket) in table.files().await?.iter() {
        if bucket.files.iter().any(|file| vectors.contains_key(file.file_name.as_str())) {
            for file in SplitFile::all(bucket) {
                if let Some(vector) = vectors.get_mut(file.meta.file_name.as_str()) {
                    *vector = Some(deletion_vector(table, id, &file).await?.unwrap_or_default());
                }
            }
        }
    }
    let has_moved = row_ids(ids_of(deletes)).map(|(file, position)| {
        let is_there = match file.and_then(|file| vectors.get(file)) {
            Some(vector) => vector.as_ref().is_some_and(|gone| !gone.contains(position as u32)),
            None => position >= first_offset,
        };
        !(is_there && found.insert((file, position)))
    });
    Ok(filter_record_batch(deletes, &has_moved.collect())?)
}

/// Takes a committed row of the same values for each delete. Another engine may have left none.
async fn take_equal(table: &Table, deletes: &[RecordBatch], found: &mut RowIds) -> Result<()> {
    if deletes.is_empty() {
        return Ok(());
    }
    let fields = &table.schema().fields;
    let converter = row_converter(fields)?;
    let encode = |batch: &RecordBatch| -> Result<Encoded> {
        let columns = batch.columns()[..fields.len()].iter().cloned().map(with_canonical_nans);
        Ok(converter.convert_columns(&columns.collect_vec())?)
    };
    let encoded: Vec<_> = deletes.iter().map(encode).try_collect()?;
    let mut wanted = encoded.iter().flatten().map(|row| row.data()).counts();
    let mut missing: usize = wanted.values().sum();

    let filter = ScanFilter::new(accepting(fields, deletes)?);
    let read = fields.iter().cloned().chain(row_id_fields()).collect_vec();
    let read = TableRead::new(table, &read).with_predicate(filter.predicate.clone());
    let mut batches = read.splits(plan_scan(table, &filter, Level0::Always).await?.splits);
    while let Some(batch) = batches.try_next().await? {
        let batch = filter.predicate.filter(fields, &batch)?;
        for (row, id) in encode(&batch)?.iter().zip(row_ids(ids_of(&batch))) {
            if let Some(count @ 1..) = wanted.get_mut(row.data())
                && found.insert(id)
            {
                (*count, missing) = (*count - 1, missing - 1);
            }
        }
        if missing == 0 {
            break;
        }
    }
    Ok(())
}

/// Accepts these rows, and others that combine their values.
fn accepting(fields: &[DataField], rows: &[RecordBatch]) -> Result<Predicate> {
    let term = |(position, field): (usize, &DataField)| {
        let columns = rows.iter().map(|batch| batch.column(position));
        let values: Vec<_> = columns.clone().map(|c| Datum::all(c)).flatten_ok().try_collect()?;
        let null = ValueSet::new([], columns.clone().any(|column| column.null_count() > 0));
        Ok(Predicate::column(field.id, ValueSet::union([ValueSet::equal_to(values), null])))
    };
    // No NaN is equal to another.
    let is_exact = |(_, field): &(usize, &DataField)| {
        !field.kind().is_nested() && !matches!(field.kind(), TypeKind::Float | TypeKind::Double)
    };
    let terms: Result<Vec<_>> = fields.iter().enumerate().filter(is_exact).map(term).collect();
    Ok(Predicate::and(terms?))
}
