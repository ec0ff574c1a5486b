//! Finds each row's partition and bucket.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::HashMap;
use headwater_base::{Error, Result};
use headwater_spec::{BinaryRow, BucketId, BucketMode, DataField, Datum, Files};

use super::assigner::BucketAssigner;
use super::dynamic::DynamicBuckets;
use super::fixed::FixedBuckets;
use crate::merge::{KeyEncoder, Keys, columns_at, positions_in};
use crate::write::Destination;

/// Gives each bucket that it meets a slot: 0, 1, 2 and so on.
pub struct Router {
    pub assigner: Box<dyn BucketAssigner>,
    partition_fields: Vec<DataField>,
    partition_encoder: KeyEncoder,
    partition_numbers: HashMap<Vec<u8>, usize>,
    /// Each with the slots of its buckets.
    partitions: Vec<(BinaryRow, HashMap<i32, usize>)>,
    /// Where the columns of the partition and of the bucket key are in a batch.
    partition_columns: Vec<usize>,
    bucket_key: Vec<usize>,
    slots: Vec<BucketId>,
}

impl Router {
    /// For new rows that will join `files`.
    pub fn new(destination: &Destination, files: Arc<Files>) -> Result<Self> {
        let (table, schema) = (destination.table.clone(), destination.table.schema());
        let partition_fields = schema.partition_fields()?;
        Ok(Self {
            assigner: match schema.bucket_mode()? {
                BucketMode::Fixed(count) => Box::new(FixedBuckets { table, files, count }),
                BucketMode::Unaware => Box::new(FixedBuckets { table, files, count: -1 }),
                BucketMode::Dynamic => Box::new(DynamicBuckets::new(destination, files)?),
                other => return Err(Error::internal(format!("{other:?} has no assigner"))),
            },
            partition_encoder: KeyEncoder::ordering(&partition_fields, false)?,
            partition_columns: positions_in(schema, &partition_fields)?,
            partition_fields,
            partition_numbers: HashMap::default(),
            partitions: Vec::new(),
            bucket_key: positions_in(schema, &schema.bucket_key_fields()?)?,
            slots: Vec::new(),
        })
    }

    pub fn slots(&self) -> &[BucketId] {
        &self.slots
    }

    /// The slot of each row of some batches that start with the table's columns.
    pub async fn route(&mut self, batches: &[RecordBatch]) -> Result<Vec<usize>> {
        let mut rows = Vec::new();
        for batch in batches {
            rows.extend(self.partitions_of(batch).await?);
        }
        let keys: Vec<_> =
            batches.iter().map(|batch| columns_at(batch, &self.bucket_key)).collect();
        let (buckets, mut last) = (self.assigner.assign(&keys, &rows)?, None);
        for (row, bucket) in rows.iter_mut().zip(buckets) {
            if let Some((_, slot)) = last.filter(|(place, _)| *place == (*row, bucket)) {
                *row = slot;
                continue;
            }
            let place = (*row, bucket);
            let (partition, slots) = &mut self.partitions[*row];
            *row = *slots.entry(bucket).or_insert_with(|| {
                self.slots.push(BucketId { partition: partition.clone(), bucket });
                self.slots.len() - 1
            });
            last = Some((place, *row));
        }
        Ok(rows)
    }

    async fn partitions_of(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let columns = columns_at(batch, &self.partition_columns);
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
            if let Some(number) = self.partition_numbers.get(values.value(row)) {
                numbers.push(*number);
                continue;
            }
            numbers.push(self.partitions.len());
            self.partition_numbers.insert(values.value(row).to_vec(), self.partitions.len());
            let partition = BinaryRow::encode(&self.partition_fields, &Datum::row(&columns, row)?);
            self.add_partition(partition).await?;
        }
        Ok(numbers)
    }

    async fn add_partition(&mut self, row: BinaryRow) -> Result<()> {
        self.assigner.add_partition(&row).await?;
        self.partitions.push((row, HashMap::default()));
        Ok(())
    }
}
