//! Finds rows by key in the levels above 0. It decodes keys only, and caches them by row group.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Array;
use headwater_base::Result;
use headwater_spec::{BucketId, DataField, Datum};
use itertools::Itertools;

use super::data_file::rows_in;
use super::{DataFile, ReadMetrics, Rows, deletion_vector};
use crate::merge::{KeyEncoder, Keys, Layout, Versions};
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
                let keys = cached_keys(&self.table, &self.key, &opened, group).await?;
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
                hits.push(Hits { file: file.clone(), rows: Rows::from_iter(positions), bytes });
            }
        }
        Ok(hits)
    }

    /// The rows that were found, each file's in key order.
    pub async fn fetch(&self, layout: &Layout, hits: &[Hits]) -> Result<Vec<Versions>> {
        let mut rows = Vec::new();
        for Hits { file, rows: positions, .. } in hits {
            let opened = DataFile::open(&self.table, &self.bucket, &file.meta).await?;
            let batch =
                opened.fetch(layout.fields(), positions.clone(), &ReadMetrics::default()).await?;
            rows.push(Versions::new(layout, batch, file.meta.level)?);
        }
        Ok(rows)
    }
}

/// The keys of some consecutive rows of a file, which stay in the cache.
pub(super) async fn cached_keys(
    table: &Table,
    key: &[DataField],
    file: &DataFile,
    rows: &Range<u32>,
) -> Result<Arc<Keys>> {
    let load = || {
        let (file, key, rows) = (file.clone(), key.to_vec(), rows_in(rows.clone()));
        async move {
            let batch = file.fetch(&key, rows, &ReadMetrics::default()).await?;
            let keys = KeyEncoder::new(&key)?.encode(batch.columns())?;
            let bytes = keys.memory_size();
            Ok((keys, bytes))
        }
    };
    // The encoding follows the key's types, which a later schema may have widened.
    let name =
        format!("{}#{rows:?}#{}", file.location(), key.iter().map(DataField::kind).format(","));
    table.storage().cache().get_or_load(&name, load).await
}

/// The rows of a sorted column from `min` to `max`. A null bound is no bound.
fn between(sorted: &dyn Array, min: &Datum, max: &Datum) -> Result<Range<usize>> {
    let start = bisect(0..sorted.len(), |row| Ok(Datum::at(sorted, row)? < *min))?;
    let end = bisect(0..sorted.len(), |row| Ok(max.is_null() || Datum::at(sorted, row)? <= *max))?;
    Ok(start..end.max(start))
}

/// The first of `range` that is not `before`, where looking at one may fail.
pub(super) fn bisect(range: Range<usize>, before: impl Fn(usize) -> Result<bool>) -> Result<usize> {
    let Range { start: mut low, end: mut high } = range;
    while low < high {
        let middle = low.midpoint(high);
        if before(middle)? { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}
