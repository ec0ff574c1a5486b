//! Finds a key that one `MERGE` changes twice, among any number of keys.

use std::sync::Arc;

use arrow::array::{AsArray, Decimal128Array, RecordBatch};
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Field, Schema, SchemaRef};
use datafusion::common::HashSet;
use futures::TryStreamExt;
use headwater_base::{Error, Result};
use itertools::Itertools;

use crate::memory::{Budget, Sorter};
use crate::merge::BATCH_ROWS;
use crate::table::Table;

/// What a set takes for a key while it grows.
const BYTES_PER_KEY: usize = 64;

/// Fingerprints of keys: in a set while that fits, and then in a sort, which tells only at the end.
pub struct ChangedKeys {
    table: Table,
    budget: Budget,
    set: HashSet<u128>,
    sorted: Option<Sorter>,
}

impl ChangedKeys {
    pub fn new(table: &Table) -> Self {
        let budget = Budget::of(table, "MergeMatches");
        Self { table: table.clone(), budget, set: HashSet::default(), sorted: None }
    }

    /// Returns false if one of them is found to be there already.
    pub async fn insert(&mut self, mut prints: Vec<u128>) -> Result<bool> {
        if self.sorted.is_none() && self.budget.try_grow(BYTES_PER_KEY * prints.len()) {
            return Ok(prints.into_iter().all(|print| self.set.insert(print)));
        }
        prints.extend(std::mem::take(&mut self.set));
        self.budget.resize(0);
        let schema = schema();
        self.sorted = self.sorted.take().or_else(|| Sorter::of(&self.table, &schema, &[0]));
        let sorted = self.sorted.as_mut().ok_or_else(|| Error::internal("a sort has no key"))?;
        for prints in prints.chunks(BATCH_ROWS) {
            let prints =
                Decimal128Array::from_iter_values(prints.iter().map(|print| *print as i128));
            sorted.push(RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(prints)])?).await?;
        }
        Ok(true)
    }

    pub async fn are_distinct(self) -> Result<bool> {
        let Some(sorted) = self.sorted else { return Ok(true) };
        let (mut batches, mut last) = (sorted.finish().await?, None);
        while let Some(batch) = batches.try_next().await? {
            let prints = batch.column(0).as_primitive::<Decimal128Type>().values();
            if last.iter().chain(prints).tuple_windows().any(|(a, b)| a == b) {
                return Ok(false);
            }
            last = prints.last().copied().or(last);
        }
        Ok(true)
    }
}

fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("key", Decimal128Type::DATA_TYPE, false)]))
}
