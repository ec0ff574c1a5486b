//! Dynamic buckets: a key's hash keeps its bucket, and new hashes fill one bucket after another.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use async_trait::async_trait;
use datafusion::common::HashMap;
use headwater_base::Result;
use headwater_spec::{BinaryRow, BucketId, Changes, Files, IndexFileMeta, hash};
use itertools::Itertools;

use super::assigner::BucketAssigner;
use crate::table::Table;
use crate::write::Destination;

pub struct DynamicBuckets {
    pub destination: Destination,
    /// The files that the new rows will join.
    pub files: Arc<Files>,
    pub partitions: Vec<(BinaryRow, PartitionIndex)>,
}

#[async_trait]
impl BucketAssigner for DynamicBuckets {
    fn total_buckets(&self) -> i32 {
        -1
    }

    async fn add_partition(&mut self, partition: &BinaryRow) -> Result<()> {
        let index = PartitionIndex::load(&self.destination.table, &self.files, partition).await?;
        self.partitions.push((partition.clone(), index));
        Ok(())
    }

    fn assign(&mut self, key: &[ArrayRef], partitions: &[usize]) -> Result<Vec<i32>> {
        let hashes = hash::hash_rows(&self.destination.table.schema().bucket_key_fields()?, key)?;
        let rows = hashes.into_iter().zip(partitions);
        Ok(rows.map(|(hash, at)| self.partitions[*at].1.assign(hash)).collect())
    }

    fn bytes(&self) -> usize {
        self.partitions.iter().map(|(_, index)| index.bytes()).sum()
    }

    async fn finish(&mut self, changes: &mut Changes) -> Result<()> {
        for (partition, index) in std::mem::take(&mut self.partitions) {
            index.finish(&self.destination, &partition, changes).await?;
        }
        Ok(())
    }
}

/// The content of a hash index file, sorted.
struct Hashes(Vec<i32>);

#[derive(Default)]
struct Assigned {
    stored: Vec<(Arc<IndexFileMeta>, Arc<Hashes>)>,
    new: Vec<i32>,
}

/// The hash index of one partition.
pub struct PartitionIndex {
    buckets: BTreeMap<i32, Assigned>,
    new: HashMap<i32, i32>,
    /// No bucket below this one has room.
    filling: i32,
    target_rows: usize,
    max_buckets: i32,
}

impl Assigned {
    fn len(&self) -> usize {
        self.new.len() + self.stored.iter().map(|(_, hashes)| hashes.0.len()).sum::<usize>()
    }
}

impl PartitionIndex {
    async fn load(table: &Table, files: &Files, partition: &BinaryRow) -> Result<Self> {
        let mut buckets = BTreeMap::<_, Assigned>::new();
        for (id, bucket) in files.partition(partition) {
            for file in bucket.index_files_of(IndexFileMeta::HASH) {
                let location = table.paths().index_file(id, file)?;
                let (name, meta) = (location.to_string(), Arc::clone(file));
                let load = move || async move {
                    let bytes = location.read().await?;
                    let mut hashes =
                        meta.decode_hashes(&bytes).map_err(|e| e.in_file(&location))?;
                    hashes.sort_unstable();
                    Ok((Hashes(hashes), bytes.len()))
                };
                let hashes = table.storage().cache().get_or_load(&name, load).await?;
                buckets.entry(id.bucket).or_default().stored.push((Arc::clone(file), hashes));
            }
        }
        let max_buckets = table.options().dynamic_bucket_max_buckets()?;
        Ok(Self {
            buckets,
            new: HashMap::default(),
            filling: 0,
            target_rows: table.options().dynamic_bucket_target_rows()?.0 as usize,
            // Java keeps bucket numbers in 16 bits.
            max_buckets: if max_buckets > 0 { max_buckets } else { i16::MAX.into() },
        })
    }

    fn bytes(&self) -> usize {
        let hashes: usize = self.buckets.values().map(Assigned::len).sum();
        // While the map grows, it has its old table too.
        hashes * size_of::<i32>() + self.new.allocation_size() / 2 * 3
    }

    fn assign(&mut self, hash: i32) -> i32 {
        let has_it = |assigned: &Assigned| {
            assigned.stored.iter().any(|(_, h)| h.0.binary_search(&hash).is_ok())
        };
        let stored =
            || self.buckets.iter().find(|(_, assigned)| has_it(assigned)).map(|(bucket, _)| bucket);
        if let Some(bucket) = self.new.get(&hash).or_else(stored) {
            return *bucket;
        }
        let is_full =
            |bucket| self.buckets.get(&bucket).is_some_and(|b| b.len() >= self.target_rows);
        while self.filling < self.max_buckets && is_full(self.filling) {
            self.filling += 1;
        }
        let bucket = match self.filling < self.max_buckets {
            true => self.filling,
            false => hash::bucket_of(hash, self.max_buckets),
        };
        self.buckets.entry(bucket).or_default().new.push(hash);
        self.new.insert(hash, bucket);
        bucket
    }

    /// Rewrites the index file of each bucket that got new hashes.
    async fn finish(
        self,
        destination: &Destination,
        partition: &BinaryRow,
        changes: &mut Changes,
    ) -> Result<()> {
        for (bucket, Assigned { stored, mut new }) in self.buckets {
            if new.is_empty() {
                continue;
            }
            new.sort_unstable();
            let sorted = stored.iter().map(|(_, hashes)| &hashes.0).chain([&new]);
            let all = sorted.kmerge().copied().collect_vec();
            let id = BucketId { partition: partition.clone(), bucket };
            let content = hash::encode_index(&all);
            let file =
                destination.put_index_file(&id, IndexFileMeta::HASH, all.len(), content).await?;
            let change = changes.entry(id).or_default();
            change.added_index.push(Arc::new(file));
            change.removed_index.extend(stored.into_iter().map(|(file, _)| file));
        }
        Ok(())
    }
}
