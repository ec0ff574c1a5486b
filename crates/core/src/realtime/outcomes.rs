//! Looks at what rows will merge to before the store takes them, since a flush cannot refuse them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::{RowKind, Snapshot};
use itertools::Itertools;

use super::key_set::keys_of;
use super::overlay::{after_files, committed};
use super::unflushed::Unflushed;
use crate::merge::{Layout, Merger, Reach, Versions, positions_in};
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
        let positions = positions_in(table.schema(), fields)?;
        for batch in rows {
            reach.add_rows(batch.project(&positions)?.columns(), Layout::kinds(batch))?;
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
        for rows in all {
            let retracts: BooleanBuffer =
                Layout::kinds(&rows.batch).iter().copied().map(RowKind::retracts).collect();
            new.push(rows.filter(merger.layout(), !&retracts)?);
            old.push(rows.filter(merger.layout(), retracts)?);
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
            reach.add_rows(batch.columns(), Layout::kinds(&batch))?;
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
        let positions = positions_in(table.schema(), layout.value_fields())?;
        let (mut new, mut offsets) = (Vec::new(), self.next_offset()..);
        for batch in rows {
            let numbers = Int64Array::from_iter_values(offsets.by_ref().take(batch.num_rows()));
            let system =
                [Arc::new(numbers) as ArrayRef, Arc::clone(batch.column(batch.num_columns() - 1))];
            let columns = [batch.project(&positions)?.columns(), &system].concat();
            let batch = RecordBatch::try_new(Arc::clone(layout.schema()), columns)?;
            new.push(after_files(Versions::new(layout, batch, 0)?)?);
        }
        let mut old = committed(table, layout, &new).await?;
        let (keys, filter) = keys_of(layout, &new)?;
        let mut windows = self.versions(table, layout, &filter)?;
        while let Some(window) = windows.try_next().await? {
            for part in window {
                let is_wanted = part.keys.iter().map(|key| keys.contains(key)).collect();
                old.push(after_files(part.filter(layout, is_wanted)?)?);
            }
        }
        Ok([old, new])
    }

    fn cache_name(&self) -> String {
        self.store.folder().display().to_string()
    }
}
