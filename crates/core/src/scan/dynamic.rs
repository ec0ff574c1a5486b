//! The filters that joins and top-k sorts hand to a scan, which tighten as the query runs.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::{
    snapshot_generation, snapshot_physical_expr,
};
use headwater_base::Result;
use headwater_spec::{DataField, Datum};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{Predicate, ValueSet};

#[derive(Debug)]
pub struct DynamicFilter {
    filters: Vec<Arc<dyn PhysicalExpr>>,
    fields: Arc<[DataField]>,
    /// The column that the table's files are sorted by.
    first_key: Option<i32>,
    current: Mutex<Option<Arc<Generation>>>,
}

/// The filters as they stood at one time.
#[derive(Debug)]
struct Generation {
    numbers: Vec<u64>,
    predicate: Predicate,
    keys: ValueSet,
}

impl DynamicFilter {
    /// `filters` are over `fields`, in a table with this primary `key`.
    pub fn new(
        filters: &[Arc<dyn PhysicalExpr>],
        fields: &Arc<[DataField]>,
        key: &[DataField],
    ) -> Self {
        Self {
            filters: filters.to_vec(),
            fields: Arc::clone(fields),
            first_key: key.first().map(|field| field.id),
            current: Mutex::default(),
        }
    }

    /// What the filters say now.
    pub fn predicate(&self) -> Result<Predicate> {
        Ok(self.current()?.predicate.clone())
    }

    /// Whether a row may still match if its first key column is `least` or more.
    pub fn wants_keys_from(&self, least: &Datum) -> Result<bool> {
        Ok(least.is_null() || self.current()?.keys.overlaps(least, &Datum::Null))
    }

    fn current(&self) -> Result<Arc<Generation>> {
        let numbers = self.filters.iter().map(snapshot_generation).collect_vec();
        let mut current = self.current.lock();
        if let Some(known) = current.as_ref().filter(|known| known.numbers == numbers) {
            return Ok(Arc::clone(known));
        }
        let filters = self.filters.iter().map(|filter| snapshot_physical_expr(Arc::clone(filter)));
        let terms = filters.map_ok(|filter| Predicate::from_expr(&filter, &self.fields));
        let predicate = terms.process_results(|terms| Predicate::and(terms))?;
        let keys = self.first_key.map_or_else(ValueSet::all, |id| predicate.values_of(id));
        Ok(Arc::clone(current.insert(Arc::new(Generation { numbers, predicate, keys }))))
    }
}
