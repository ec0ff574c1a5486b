//! The rows that an open transaction holds back, laid over the view that it began with.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use headwater_base::Result;

use super::append::numbered;
use super::folders::Store;
use super::{
    MemoryStoreFactory, ReadRequest, Reader, RealtimeStore, RealtimeStoreFactory, RealtimeView,
    StoreWrite, Summary, Unflushed,
};

/// Rows that only one session sees. They are numbered as if they came next.
pub struct HeldRows {
    /// What was stored when the transaction first read the table.
    below: Unflushed,
    own: Arc<dyn RealtimeStore>,
    /// How many of the transaction's batches `own` has.
    batches: usize,
}

#[derive(Debug)]
struct Layers {
    views: Vec<Arc<dyn RealtimeView>>,
    summary: Summary,
}

impl HeldRows {
    /// On top of the unflushed rows that were `seen`, or of none at `offset`. `present` has the store.
    pub fn new(seen: Option<Unflushed>, offset: i64, present: Unflushed) -> Result<Self> {
        let none = Layers { views: Vec::new(), summary: Summary::empty_at(offset) };
        let mut below =
            seen.unwrap_or(Unflushed { view: Arc::new(none), first_offset: offset, ..present });
        // What queries remember of these rows must stay out of the store that others share.
        let Store { owner, request, rows, .. } = &*below.store;
        let (owner, request, rows) = (owner.clone(), request.clone(), Arc::clone(rows));
        let (checked, deleted) = Default::default();
        below.store = Arc::new(Store { owner, request, rows, checked, deleted });
        let own = MemoryStoreFactory.open(below.store.request.clone())?;
        Ok(Self { below, own, batches: 0 })
    }

    /// The offsets of the unflushed rows that it lies on. Its own come next.
    pub fn seen(&self) -> Range<i64> {
        self.below.first_offset..self.below.next_offset()
    }

    /// Whether those rows were in an earlier store than that of `present`.
    pub fn has_outlived_store(&self, present: &Unflushed) -> bool {
        let (then, now) = (&self.below.store.owner, &present.store.owner);
        !self.seen().is_empty() && (then.id != now.id || then.epoch != now.epoch)
    }

    /// The transaction's `rows` alone. Each call must have those of the one before, and may have more.
    pub fn own(&mut self, rows: &[RecordBatch]) -> Result<Unflushed> {
        let store = Arc::clone(&self.below.store);
        let (view, first_offset) = (self.own.view()?, self.seen().end);
        let mut own = Unflushed { log: Arc::clone(&self.below.log), store, view, first_offset };
        if self.batches < rows.len() {
            self.own.write(&StoreWrite::new(numbered(rows[self.batches..].to_vec(), &own)?, 0)?)?;
            (self.batches, own.view) = (rows.len(), self.own.view()?);
        }
        Ok(own)
    }

    /// The same, after the rows that were stored before them.
    pub fn all(&mut self, rows: &[RecordBatch]) -> Result<Unflushed> {
        let (own, mut summary) = (self.own(rows)?, self.below.view.summary().clone());
        summary.extend(own.view.summary());
        let view =
            Arc::new(Layers { views: vec![Arc::clone(&self.below.view), own.view], summary });
        Ok(Unflushed { view, first_offset: self.below.first_offset, ..own })
    }
}

impl RealtimeView for Layers {
    fn summary(&self) -> &Summary {
        &self.summary
    }

    fn read(&self, request: &ReadRequest) -> Result<Vec<Reader>> {
        let readers: Result<Vec<_>> = self.views.iter().map(|view| view.read(request)).collect();
        Ok(readers?.into_iter().flatten().collect())
    }
}
