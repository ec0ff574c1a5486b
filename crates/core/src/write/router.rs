//! Finds each row's partition and bucket.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::HashMap;
use headwater_base::{Error, Result};
use headwater_spec::options::BucketFunction;
use headwater_spec::{BinaryRow, BucketId, BucketMode, Changes, DataField, Datum, Files};
use itertools::Itertools;

use super::Destination;
use super::dynamic_buckets::PartitionIndex;
use crate::merge::{KeyEncoder, Keys};

/// Gives each bucket that it meets a slot: 0, 1, 2 and so on.
pub struct Router {
    destination: Destination,
    /// The files that the new rows will join.
    files: Arc<Files>,
    mode: BucketMode,
    function: BucketFunction,
    partition_fields: Vec<DataField>,
    partition_encoder: KeyEncoder,
    partition_numbers: HashMap<Vec<u8>, usize>,
    partitions: Vec<Partition>,
    bucket_key: Vec<DataField>,
    slots: Vec<BucketId>,
}

struct Partition {
    row: BinaryRow,
    index: Option<PartitionIndex>,
    slots: HashMap<i32, usize>,
}

impl Router {
    pub fn new(destination: &Destination, files: Arc<Files>) -> Result<Self> {
        let schema = destination.table.schema();
        let partition_fields = schema.partition_fields()?;
        Ok(Self {
            destination: destination.clone(),
            files,
            mode: schema.bucket_mode()?,
            function: schema.options.bucket_function()?,
            partition_encoder: KeyEncoder::ordering(&partition_fields, false)?,
            partition_fields,
            partition_numbers: HashMap::default(),
            partitions: Vec::new(),
            bucket_key: schema.bucket_key_fields()?,
            slots: Vec::new(),
        })
    }

    pub fn slots(&self) -> &[BucketId] {
        &self.slots
    }

    /// About what the hash indexes of dynamic buckets take in memory.
    pub fn index_bytes(&self) -> usize {
        self.partitions.iter().filter_map(|p| p.index.as_ref()).map(PartitionIndex::bytes).sum()
    }

    /// What manifests record as the number of buckets.
    pub fn total_buckets(&self) -> i32 {
        if let BucketMode::Fixed(count) = self.mode { count } else { -1 }
    }

    /// The slot of each row of a batch that starts with the table's columns.
    pub async fn route(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let mut rows = self.partitions_of(batch).await?;
        let key = self.columns(batch, &self.bucket_key)?;
        let codes = match self.mode {
            BucketMode::Unaware | BucketMode::Fixed(1) => vec![0; rows.len()],
            BucketMode::Fixed(_) => self.function.codes(&self.bucket_key, &key)?,
            _ => BucketFunction::Default.codes(&self.bucket_key, &key)?,
        };
        for (row, code) in rows.iter_mut().zip(codes) {
            let partition = &mut self.partitions[*row];
            let bucket = match (&mut partition.index, self.mode) {
                (Some(index), _) => index.assign(code as i32),
                (None, BucketMode::Fixed(count)) => self.function.bucket(code, count),
                _ => 0,
            };
            *row = *partition.slots.entry(bucket).or_insert_with(|| {
                self.slots.push(BucketId { partition: partition.row.clone(), bucket });
                self.slots.len() - 1
            });
        }
        Ok(rows)
    }

    /// Adds the hash indexes that changed.
    pub async fn finish(self, changes: &mut Changes) -> Result<()> {
        for Partition { row, index, .. } in self.partitions {
            if let Some(index) = index {
                index.finish(&self.destination, &row, changes).await?;
            }
        }
        Ok(())
    }

    async fn partitions_of(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let columns = self.columns(batch, &self.partition_fields)?;
        let encoded =
            (!columns.is_empty()).then(|| self.partition_encoder.encode(&columns)).transpose()?;
        let Some(Keys::Rows(values)) = encoded else {
            if self.partitions.is_empty() {
                self.add_partition(BinaryRow::EMPTY).await?;
            }
            return Ok(vec![0; batch.num_rows()]);
        };
        let mut numbers = Vec::with_capacity(batch.num_rows());
        for row in 0..batch.num_rows() {
            numbers.push(match self.partition_numbers.get(values.value(row)) {
                Some(number) => *number,
                None => {
                    self.partition_numbers
                        .insert(values.value(row).to_vec(), self.partitions.len());
                    self.add_partition(BinaryRow::encode(
                        &self.partition_fields,
                        &Datum::row(&columns, row)?,
                    ))
                    .await?;
                    self.partitions.len() - 1
                }
            });
        }
        Ok(numbers)
    }

    async fn add_partition(&mut self, row: BinaryRow) -> Result<()> {
        let table = &self.destination.table;
        let mut counts = self
            .files
            .partition(&row)
            .filter(|(_, b)| !b.files.is_empty())
            .map(|(_, b)| b.total_buckets);
        if let BucketMode::Fixed(count) = self.mode
            && let Some(other) = counts.find(|found| *found != count)
        {
            let spec = table.paths().partition_spec(&row)?;
            let place = spec.iter().map(|(name, value)| format!(" {name}={value}")).join(",");
            return Err(Error::invalid(format!(
                "the data{place} is in {other} buckets, but 'bucket' is now {count}: \
                 CALL rescale('{}') rewrites it",
                table.name()
            )));
        }
        drop(counts);
        let index = match self.mode {
            BucketMode::Dynamic => Some(PartitionIndex::load(table, &self.files, &row).await?),
            _ => None,
        };
        self.partitions.push(Partition { row, index, slots: HashMap::default() });
        Ok(())
    }

    fn columns(&self, batch: &RecordBatch, fields: &[DataField]) -> Result<Vec<ArrayRef>> {
        let schema = self.destination.table.schema();
        fields
            .iter()
            .map(|field| Ok(Arc::clone(batch.column(schema.position(&field.name)?))))
            .collect()
    }
}
