//! Dynamic buckets: a key's hash keeps its bucket, and new hashes fill one bucket after another.
//!
//! A bucket's hashes are held as sorted runs, on disk once memory is short. Each call reads all the
//! runs of the partitions that it meets, so it is given many rows at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Int32Type;
use async_trait::async_trait;
use headwater_base::Result;
use headwater_spec::{BinaryRow, BucketId, Changes, Files, IndexFileMeta, hash};
use itertools::Itertools;

use super::assigner::BucketAssigner;
use crate::memory::{Budget, Spill, Stored};
use crate::merge::gallop;
use crate::table::Table;
use crate::write::Destination;

/// How much input is worth a pass over runs that are all in memory.
const GATHERED_BYTES: usize = 8 << 20;
/// Runs are merged up to this many hashes.
const LONGEST_RUN: usize = 1 << 20;

pub struct DynamicBuckets {
    destination: Destination,
    /// The files that the new rows will join.
    files: Arc<Files>,
    partitions: Vec<PartitionIndex>,
    runs: Runs,
    target_rows: usize,
    max_buckets: i32,
}

/// The hash index of one partition.
struct PartitionIndex {
    partition: BinaryRow,
    buckets: BTreeMap<i32, Assigned>,
    /// No bucket below this one has room.
    filling: i32,
}

#[derive(Default)]
struct Assigned {
    stored: Vec<Arc<IndexFileMeta>>,
    runs: Vec<Stored>,
    has_new: bool,
}

/// Where runs are kept.
struct Runs {
    budget: Budget,
    spill: Spill,
    has_spilled: bool,
}

/// The content of a hash index file, sorted.
struct Hashes(ScalarBuffer<i32>);

impl DynamicBuckets {
    pub fn new(destination: &Destination, files: Arc<Files>) -> Result<Self> {
        let table = &destination.table;
        let max_buckets = table.options().dynamic_bucket_max_buckets()?;
        let (budget, spill) =
            (Budget::of(table, "HashIndex"), Spill::new(table.compute().runtime()));
        Ok(Self {
            destination: destination.clone(),
            files,
            partitions: Vec::new(),
            runs: Runs { budget, spill, has_spilled: false },
            target_rows: table.options().dynamic_bucket_target_rows()?.0 as usize,
            // Java keeps bucket numbers in 16 bits.
            max_buckets: if max_buckets > 0 { max_buckets } else { i16::MAX.into() },
        })
    }

    /// The bucket of each of a partition's hashes, which are sorted and distinct. `ages` has the
    /// first row of each.
    fn buckets_of(&mut self, partition: usize, hashes: &[i32], ages: &[usize]) -> Result<Vec<i32>> {
        let (index, mut found) = (&mut self.partitions[partition], vec![None; hashes.len()]);
        for (bucket, assigned) in &index.buckets {
            for run in &assigned.runs {
                let (run, mut at) = (hashes_in(run)?, 0);
                let step = (run.len() / hashes.len()).max(1);
                for (hash, found) in hashes.iter().zip(&mut found).filter(|(_, f)| f.is_none()) {
                    at = gallop(at..run.len(), step, |at| run[at] < *hash);
                    *found = (run.get(at) == Some(hash)).then_some(*bucket);
                }
            }
        }

        // Keys that arrive together stay together, which keeps the buckets' key ranges apart.
        let mut new = found.iter().positions(Option::is_none).collect_vec();
        new.sort_unstable_by_key(|at| ages[*at]);
        let (mut rest, mut added) = (&new[..], BTreeMap::<i32, Vec<i32>>::new());
        while !rest.is_empty() {
            let taken = index.buckets.get(&index.filling).map_or(0, Assigned::len);
            let is_overfull = index.filling >= self.max_buckets;
            let room =
                if is_overfull { usize::MAX } else { self.target_rows.saturating_sub(taken) };
            let (fitting, others) = rest.split_at(room.min(rest.len()));
            for at in fitting {
                let spread = is_overfull.then(|| hash::bucket_of(hashes[*at], self.max_buckets));
                found[*at] = spread.or(Some(index.filling));
            }
            index.filling += i32::from(!others.is_empty());
            rest = others;
        }
        new.sort_unstable();
        for at in new {
            added.entry(found[at].unwrap_or_default()).or_default().push(hashes[at]);
        }
        for (bucket, hashes) in added {
            let assigned = index.buckets.entry(bucket).or_default();
            assigned.has_new = true;
            self.runs.push(&mut assigned.runs, hashes.into())?;
        }
        Ok(found.into_iter().flatten().collect())
    }
}

#[async_trait]
impl BucketAssigner for DynamicBuckets {
    fn total_buckets(&self) -> i32 {
        -1
    }

    fn gathered_bytes(&self) -> usize {
        if self.runs.has_spilled { usize::MAX } else { GATHERED_BYTES }
    }

    async fn add_partition(&mut self, partition: &BinaryRow) -> Result<()> {
        let mut buckets = BTreeMap::<_, Assigned>::new();
        for (id, bucket) in self.files.partition(partition) {
            for file in bucket.index_files_of(IndexFileMeta::HASH) {
                let hashes = load(&self.destination.table, id, file).await?;
                let assigned = buckets.entry(id.bucket).or_default();
                assigned.stored.push(Arc::clone(file));
                self.runs.push(&mut assigned.runs, hashes.0.clone())?;
            }
        }
        self.partitions.push(PartitionIndex { partition: partition.clone(), buckets, filling: 0 });
        Ok(())
    }

    fn assign(&mut self, keys: &[Vec<ArrayRef>], partitions: &[usize]) -> Result<Vec<i32>> {
        let fields = self.destination.table.schema().bucket_key_fields()?;
        let mut rows = Vec::with_capacity(partitions.len());
        for key in keys {
            let first = rows.len();
            let hashes = hash::hash_rows(&fields, key)?.into_iter().zip(first..);
            rows.extend(hashes.map(|(hash, row)| (partitions[row] as u32, hash, row as u32)));
        }
        rows.sort_unstable();
        let mut assigned = vec![0; rows.len()];
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            let alike = || rows.chunk_by(|a, b| a.1 == b.1);
            let (hashes, ages): (Vec<_>, Vec<_>) =
                alike().map(|rows| (rows[0].1, rows[0].2 as usize)).unzip();
            for (rows, bucket) in
                alike().zip(self.buckets_of(rows[0].0 as usize, &hashes, &ages)?)
            {
                rows.iter().for_each(|(.., row)| assigned[*row as usize] = bucket);
            }
        }
        Ok(assigned)
    }

    /// Rewrites the index file of each bucket that got new hashes.
    async fn finish(&mut self, changes: &mut Changes) -> Result<()> {
        for PartitionIndex { partition, buckets, .. } in std::mem::take(&mut self.partitions) {
            for (bucket, assigned) in buckets.into_iter().filter(|(_, assigned)| assigned.has_new) {
                let mut all = Vec::with_capacity(assigned.len());
                for run in &assigned.runs {
                    all.extend_from_slice(&hashes_in(run)?);
                }
                all.sort();
                let (id, content) =
                    (BucketId { partition: partition.clone(), bucket }, hash::encode_index(&all));
                let file =
                    self.destination.put_index_file(&id, IndexFileMeta::HASH, all.len(), content);
                let file = Arc::new(file.await?);
                let change = changes.entry(id).or_default();
                change.added_index.push(file);
                change.removed_index.extend(assigned.stored);
            }
        }
        Ok(())
    }
}

impl Assigned {
    fn len(&self) -> usize {
        self.runs.iter().map(|run| run.rows).sum()
    }
}

impl Runs {
    /// Adds sorted hashes to a bucket's runs, merged with those that are not much longer.
    fn push(&mut self, runs: &mut Vec<Stored>, mut hashes: ScalarBuffer<i32>) -> Result<()> {
        while let Some(last) = runs
            .pop_if(|last| last.rows <= 2 * hashes.len() && last.rows + hashes.len() <= LONGEST_RUN)
        {
            hashes = hashes_in(&last)?.iter().merge(&hashes).copied().collect();
            let freed = if last.is_in_memory() { last.rows * size_of::<i32>() } else { 0 };
            self.budget.resize(self.budget.size().saturating_sub(freed));
        }
        let bytes = hashes.len() * size_of::<i32>();
        let column: ArrayRef = Arc::new(Int32Array::new(hashes, None));
        let batch = RecordBatch::try_from_iter([("hash", column)])?;
        // The rows need the rest.
        let fits =
            self.budget.size() + bytes <= self.budget.share() / 2 && self.budget.try_grow(bytes);
        self.has_spilled |= !fits;
        runs.push(if fits { Stored::in_memory(batch) } else { self.spill.put(&batch)? });
        Ok(())
    }
}

fn hashes_in(run: &Stored) -> Result<ScalarBuffer<i32>> {
    Ok(run.load()?.column(0).as_primitive::<Int32Type>().values().clone())
}

async fn load(table: &Table, id: &BucketId, file: &Arc<IndexFileMeta>) -> Result<Arc<Hashes>> {
    let location = table.paths().index_file(id, file)?;
    let (name, meta) = (location.to_string(), Arc::clone(file));
    let load = move || async move {
        let bytes = location.read().await?;
        let mut hashes = meta.decode_hashes(&bytes).map_err(|e| e.in_file(&location))?;
        hashes.sort_unstable();
        Ok((Hashes(hashes.into()), bytes.len()))
    };
    table.storage().cache().get_or_load(&name, load).await
}
