//! Finds rows by key in the levels above 0. It decodes keys only, and caches them by row group.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::compute::concat_batches;
use futures::{StreamExt, TryStreamExt};
use headwater_base::Result;
use headwater_spec::{BucketId, DataField, Datum, arrow_schema};
use itertools::Itertools;

use super::data_file::rows_in;
use super::{DataFile, FileRead, ReadMetrics, Rows, deletion_vector};
use crate::merge::{KeyEncoder, Keys, Layout, Versions, release_unused};
use crate::scan::{KeyedFile, SplitFile};
use crate::table::Table;

/// Looks up keys in some files of one bucket.
pub struct Lookup {
    table: Table,
    bucket: BucketId,
    key: Vec<DataField>,
    /// Newest level first.
    files: Vec<KeyedFile>,
}

/// The rows that one file has for the keys that were looked up.
pub struct Hits {
    pub file: SplitFile,
    pub rows: Rows,
    /// About what fetching them takes.
    pub bytes: usize,
}

impl Lookup {
    pub fn new(table: &Table, bucket: &BucketId, mut files: Vec<KeyedFile>) -> Result<Self> {
        files.sort_by_key(|file| file.file.meta.level);
        let key = table.schema().key_fields()?;
        Ok(Self { table: table.clone(), bucket: bucket.clone(), key, files })
    }

    /// The newest live row of each key. `probes` is sorted, with each key once.
    pub async fn find(&self, layout: &Layout, probes: &Versions) -> Result<Vec<Hits>> {
        let first_column = probes.batch.column(layout.key_positions()[0]);
        let mut found = vec![false; probes.keys.len()];
        let mut hits = Vec::new();
        for KeyedFile { file, min_key, max_key, .. } in &self.files {
            let candidates = between(first_column, &min_key[0], &max_key[0])?;
            if found[candidates.clone()].iter().all(|found| *found) {
                continue;
            }
            let opened = DataFile::open(&self.table, &self.bucket, &file.meta).await?;
            let deleted = deletion_vector(&self.table, &self.bucket, file).await?;
            // The bounds of floats may leave out NaN.
            let zones = opened.zones(&self.key[0]).filter(|_| !self.key[0].kind().is_float());
            let mut positions = Vec::new();
            for (index, group) in opened.row_groups().iter().enumerate() {
                let candidates = match zones.as_ref().map(|zones| &zones[index].stats) {
                    Some(stats) => between(first_column, &stats.min, &stats.max)?,
                    None => candidates.clone(),
                };
                if candidates.is_empty() {
                    continue;
                }
                let keys = self.keys_of(&opened, group).await?;
                let wanted = probes.keys.slice(candidates.start, candidates.len());
                keys.find_all(&wanted, |row, probe| {
                    let (position, found) =
                        (group.start + row as u32, &mut found[candidates.start + probe]);
                    if !*found && deleted.as_ref().is_none_or(|deleted| !deleted.contains(position))
                    {
                        *found = true;
                        positions.push(position);
                    }
                });
            }
            if !positions.is_empty() {
                let bytes = positions.len().saturating_mul(opened.format.row_bytes(&file.meta));
                hits.push(Hits {
                    file: file.clone(),
                    rows: positions.into_iter().collect(),
                    bytes,
                });
            }
        }
        Ok(hits)
    }

    /// The rows that were found, each file's in key order.
    pub async fn fetch(&self, layout: &Layout, hits: &[Hits]) -> Result<Vec<Versions>> {
        let mut rows = Vec::new();
        for Hits { file, rows: positions, .. } in hits {
            let opened = DataFile::open(&self.table, &self.bucket, &file.meta).await?;
            let batch = read_all(&opened, layout.fields(), positions.clone()).await?;
            rows.push(Versions::new(layout, batch, file.meta.level)?);
        }
        Ok(rows)
    }

    async fn keys_of(&self, file: &DataFile, group: &Range<u32>) -> Result<Arc<Keys>> {
        let load = || {
            let (file, key, rows) = (file.clone(), self.key.clone(), rows_in(group.clone()));
            async move {
                let keys =
                    KeyEncoder::new(&key)?.encode(read_all(&file, &key, rows).await?.columns())?;
                let bytes = keys.memory_size();
                Ok((keys, bytes))
            }
        };
        // The encoding follows the key's types, which a later schema may have widened.
        let types = self.key.iter().map(DataField::kind).join(",");
        self.table
            .storage()
            .cache()
            .get_or_load(&format!("{}#{}#{types}", file.location(), group.start), load)
            .await
    }
}

async fn read_all(file: &DataFile, fields: &[DataField], rows: Rows) -> Result<RecordBatch> {
    let batches = file.read(FileRead { fields, rows, deleted: None }, &ReadMetrics::default())?;
    // Scattered strings would hold on to all the pages that they lie in.
    let batches = batches.map(|batch| release_unused(&batch?));
    Ok(concat_batches(&arrow_schema(fields), &batches.try_collect::<Vec<_>>().await?)?)
}

/// The rows of a sorted column from `min` to `max`. A null bound is no bound.
fn between(sorted: &dyn Array, min: &Datum, max: &Datum) -> Result<Range<usize>> {
    let count_while = |holds: &dyn Fn(Datum) -> bool| -> Result<usize> {
        let (mut low, mut high) = (0, sorted.len());
        while low < high {
            let middle = low.midpoint(high);
            if holds(Datum::at(sorted, middle)?) { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    };
    let start = count_while(&|value| value < *min)?;
    Ok(start..count_while(&|value| max.is_null() || value <= *max)?.max(start))
}
