//! A store that keeps Arrow batches in the memory of one process.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, concat_batches, lexsort_to_indices, take_record_batch};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use headwater_base::Result;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{
    BatchStatistics, OFFSET_COLUMN, ReadRequest, Reader, RealtimeStore, RealtimeStoreFactory,
    RealtimeView, StoreMode, StoreRequest, StoreWrite, Summary,
};
use crate::merge::BATCH_ROWS;

/// Opens stores that write nothing to disk. Other processes see their rows only once they are
/// flushed, and rows that are not are lost with the process.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct MemoryStoreFactory;

impl RealtimeStoreFactory for MemoryStoreFactory {
    fn open(&self, request: StoreRequest) -> Result<Arc<dyn RealtimeStore>> {
        let reservation = MemoryConsumer::new("RealtimeStore").register(request.memory_pool());
        let building = Segment::empty_at(&Arc::new(request), 0);
        let segments = Mutex::new(Segments { sealed: Vec::new(), building });
        Ok(Arc::new(MemoryStore { reservation, segments }))
    }
}

#[derive(Debug)]
struct MemoryStore {
    /// Each batch splits its own share off this, and returns it with the last view.
    reservation: MemoryReservation,
    segments: Mutex<Segments>,
}

#[derive(Debug)]
struct Segments {
    sealed: Vec<Arc<Segment>>,
    building: Segment,
}

#[derive(Debug, Clone)]
struct Segment {
    request: Arc<StoreRequest>,
    summary: Summary,
    batches: Vec<Arc<Written>>,
}

#[derive(Debug)]
struct Written {
    batch: RecordBatch,
    statistics: Option<BatchStatistics>,
    reservation: MemoryReservation,
}

impl Segment {
    fn empty_at(request: &Arc<StoreRequest>, end_offset: i64) -> Self {
        let summary = Summary::empty_at(end_offset);
        Self { request: Arc::clone(request), summary, batches: Vec::new() }
    }

    fn sorted(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let order = self.request.key().chain([OFFSET_COLUMN]);
        let order = order.filter_map(|name| batch.column_by_name(name).cloned());
        let order = order.map(|values| SortColumn { values, options: None }).collect_vec();
        Ok(take_record_batch(batch, &lexsort_to_indices(&order, None)?)?)
    }
}

impl Segments {
    fn all(&self) -> impl Iterator<Item = &Segment> {
        self.sealed.iter().map(AsRef::as_ref).chain([&self.building])
    }
}

impl RealtimeStore for MemoryStore {
    fn write(&self, write: &StoreWrite) -> Result<()> {
        let building = &mut self.segments.lock().building;
        write.check_follows(building.summary.end_offset)?;
        let reservation = self.reservation.new_empty();
        reservation.try_grow(write.summary.bytes as usize)?;
        let request = &building.request;
        let batch = concat_batches(request.schema(), &write.batches)?;
        let statistics =
            request.keeps_statistics().then(|| request.statistics(&batch)).transpose()?;
        building.batches.push(Arc::new(Written { batch, statistics, reservation }));
        building.summary.extend(&write.summary);
        Ok(())
    }

    fn seal(&self) -> Result<()> {
        let Segments { sealed, building } = &mut *self.segments.lock();
        if !building.batches.is_empty() {
            let next = Segment::empty_at(&building.request, building.summary.end_offset);
            sealed.push(Arc::new(std::mem::replace(building, next)));
        }
        Ok(())
    }

    fn sealed_segments(&self) -> Result<Vec<Arc<dyn RealtimeView>>> {
        Ok(self.segments.lock().sealed.iter().map(|segment| Arc::clone(segment) as _).collect())
    }

    fn view(&self) -> Result<Arc<dyn RealtimeView>> {
        let segments = self.segments.lock();
        let mut view = Segment::empty_at(&segments.building.request, 0);
        for segment in segments.all() {
            view.summary.extend(&segment.summary);
            view.batches.extend(segment.batches.iter().cloned());
        }
        Ok(Arc::new(view))
    }

    fn advance_committed_offset(&self, end: i64) -> Result<()> {
        self.segments.lock().sealed.retain(|segment| segment.summary.end_offset > end);
        Ok(())
    }

    fn memory_usage(&self) -> usize {
        let segments = self.segments.lock();
        segments.all().flat_map(|s| &s.batches).map(|written| written.reservation.size()).sum()
    }
}

impl RealtimeView for Segment {
    fn summary(&self) -> &Summary {
        &self.summary
    }

    fn read(&self, request: &ReadRequest) -> Result<Vec<Reader>> {
        let may_match = |written: &&Arc<Written>| {
            written.statistics.as_ref().is_none_or(|statistics| request.may_match(statistics))
        };
        let batches = self.batches.iter().filter(may_match);
        let mut batches = batches.map(|written| written.batch.clone()).collect_vec();
        if self.request.mode() == StoreMode::PrimaryKey {
            let wanted: Vec<_> = batches.iter().map(|batch| request.filter(batch)).try_collect()?;
            let all = self.sorted(&concat_batches(self.request.schema(), &wanted)?)?;
            let slice = |start| all.slice(start, BATCH_ROWS.min(all.num_rows() - start));
            batches = (0..all.num_rows()).step_by(BATCH_ROWS).map(slice).collect();
        }
        let request = request.clone();
        Ok(vec![Box::new(batches.into_iter().map(move |batch| request.select(&batch)))])
    }
}
