//! Looks at what rows will merge to before the store takes them, since a flush cannot refuse them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int8Type;
use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::{RowKind, Snapshot};
use itertools::Itertools;

use super::key_set::{KeySet, each, filter_for, rows_where};
use super::overlay::{after_files, committed};
use super::unflushed::Unflushed;
use crate::merge::{Layout, Merger, Reach, Versions};
use crate::read::{merger_of_totals, reach_of};
use crate::scan::ScanFilter;
use crate::table::Table;

/// The reach of a table's totals at one snapshot and offset.
pub(super) struct KnownReach {
    snapshot: Option<Arc<Snapshot>>,
    schema_id: i64,
    end_offset: i64,
    reach: Reach,
}

impl Unflushed {
    /// Refuses checked rows that would take a sum or a product beyond its type. Once they are
    /// stored, the result may be [remembered](Self::remember), to spare the next write a scan.
    pub(super) async fn check_totals(
        &self,
        table: &Table,
        rows: &[RecordBatch],
    ) -> Result<Option<KnownReach>> {
        let Some(merger) = merger_of_totals(table.schema())? else { return Ok(None) };
        let (mut reach, mut end_offset) = (self.reach(table, &merger).await?, self.next_offset());
        let fields = merger.layout().value_fields();
        let positions: Vec<_> =
            fields.iter().map(|f| table.schema().position(&f.name)).try_collect()?;
        for batch in rows {
            reach.add_rows(batch.project(&positions)?.columns(), kinds(batch))?;
            end_offset += batch.num_rows() as i64;
        }
        if !reach.fits() {
            let merger = Self::merger(table, fields)?;
            merger.merge_for_lookup(&self.meet(table, merger.layout(), rows).await?.concat())?;
        }
        let (snapshot, schema_id) = (table.snapshot().cloned(), table.schema().id);
        Ok(Some(KnownReach { snapshot, schema_id, end_offset, reach }))
    }

    pub(super) fn remember(&self, table: &Table, known: KnownReach) {
        table.storage().cache().insert(&self.cache_name(), Arc::new(known), 1 << 10);
    }

    /// Whether a delete, stored or among these checked rows, would outrank one of the others.
    pub async fn has_outranking_delete(&self, table: &Table, rows: &[RecordBatch]) -> Result<bool> {
        let merger = Self::merger(table, &[])?;
        let [mut old, all] = self.meet(table, merger.layout(), rows).await?;
        let mut new = Vec::new();
        for Versions { batch, level, .. } in all {
            for (side, retracts) in [(&mut old, true), (&mut new, false)] {
                let mask = kinds(&batch).iter().map(|kind| RowKind::retracts(*kind) == retracts);
                let rows = filter_record_batch(&batch, &BooleanArray::new(mask.collect(), None))?;
                side.push(Versions::new(merger.layout(), rows, level)?);
            }
        }
        Ok(merger.outranking_delete(&old, &new)?.is_some())
    }

    async fn reach(&self, table: &Table, merger: &Merger) -> Result<Reach> {
        if let Some(known) = table.storage().cache().get::<KnownReach>(&self.cache_name())
            && table.is_at_snapshot(known.snapshot.as_deref())
            && (known.schema_id, known.end_offset) == (table.schema().id, self.next_offset())
        {
            return Ok(known.reach.clone());
        }
        let (files, mut reach) = (table.files().await?, merger.reach());
        for bucket in files.iter().map(|(_, bucket)| bucket).collect_vec() {
            reach.or(&reach_of(table, merger, bucket.files.iter().collect()).await?);
        }
        // The totals are the first columns.
        let mut batches = self.records(table, merger.layout().fields(), &ScanFilter::default())?;
        while let Some(batch) = batches.try_next().await? {
            reach.add_rows(batch.columns(), kinds(&batch))?;
        }
        Ok(reach)
    }

    /// The committed and unflushed versions of the keys of some checked rows, and those rows.
    async fn meet(
        &self,
        table: &Table,
        layout: &Arc<Layout>,
        rows: &[RecordBatch],
    ) -> Result<[Vec<Versions>; 2]> {
        let fields = layout.value_fields().iter();
        let positions: Vec<_> = fields.map(|f| table.schema().position(&f.name)).try_collect()?;
        let (mut new, mut offsets) = (Vec::new(), self.next_offset()..);
        for batch in rows {
            let numbers = Int64Array::from_iter_values(offsets.by_ref().take(batch.num_rows()));
            let system =
                [Arc::new(numbers) as ArrayRef, Arc::clone(batch.column(batch.num_columns() - 1))];
            let columns = [batch.project(&positions)?.columns(), &system].concat();
            let batch = RecordBatch::try_new(Arc::clone(layout.schema()), columns)?;
            new.push(after_files(Versions::new(layout, batch, 0)?)?);
        }
        let (mut old, mut keys) = (committed(table, layout, &new).await?, KeySet::default());
        keys.extend(new.iter().flat_map(|versions| each(&versions.keys)));
        let filter = filter_for(layout, &new.iter().map(|part| &part.batch).collect_vec())?;
        let mut windows = self.versions(table, layout, &filter)?;
        while let Some(window) = windows.try_next().await? {
            for part in window {
                let rows = rows_where(layout, &part.batch, |key| keys.contains(key))?;
                old.push(after_files(Versions::new(layout, rows, 0)?)?);
            }
        }
        Ok([old, new])
    }

    fn cache_name(&self) -> String {
        self.store.folder().display().to_string()
    }
}

fn kinds(batch: &RecordBatch) -> &[i8] {
    batch.column(batch.num_columns() - 1).as_primitive::<Int8Type>().values()
}
