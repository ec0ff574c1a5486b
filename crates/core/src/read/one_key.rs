//! Reads the row of one key, for a server that is asked for thousands each second.
//!
//! Setting up a file's decoders takes longer than all else in such a lookup. So the rows around the
//! key are decoded with it, and stay in the cache.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::{BucketId, DataField, Datum, arrow_schema, batch_of};
use itertools::Itertools;

use super::data_file::rows_in;
use super::lookup::cached_keys;
use super::{DataFile, ReadMetrics, TableRead, deletion_vector};
use crate::merge::{BATCH_ROWS, KeyEncoder, Keys, Merger, Versions, release_spare};
use crate::scan::{Predicate, Split, SplitFile};
use crate::storage::read_all;
use crate::table::Table;

/// A page of ours has as many.
const KEYS_AT_ONCE: u32 = BATCH_ROWS as u32;
const BLOCK_ROWS: usize = 512;
const BLOCK_BYTES: usize = 256 << 10;

/// The rows of some splits that have the key which `predicate` names. Others may come too.
pub async fn read_key(
    table: &Table,
    fields: &[DataField],
    predicate: &Predicate,
    splits: Vec<Split>,
) -> Result<Vec<RecordBatch>> {
    let key = table.schema().key_fields()?;
    let predicate = predicate.on(&key);
    // On an object store the search would take a round trip for each step.
    let Some(probe) = probe_of(&key, &predicate)?.filter(|_| table.root().can().seek_cheaply)
    else {
        let read = TableRead::new(table, fields).with_predicate(predicate);
        let reads = splits.into_iter().map(|split| read.split(split).try_collect::<Vec<_>>());
        return Ok(read_all(reads.collect()).await?.concat());
    };
    let (search, mut found) = (Search { table, key, predicate, probe }, Vec::new());
    for split in &splits {
        match split.files().next() {
            Some(file) if !split.needs_merge => {
                found.extend(search.row(&split.bucket, file, fields).await?);
            }
            _ => found.extend(search.merged(split, fields).await?),
        }
    }
    Ok(found)
}

/// The one key that a predicate leaves, if it does.
fn probe_of(key: &[DataField], predicate: &Predicate) -> Result<Option<Keys>> {
    let column = |field: &DataField| match predicate.values_of(field.id).points().as_deref() {
        Some([only]) => Some(Datum::to_array(field.kind(), [*only])),
        _ => None,
    };
    let columns = key.iter().map(column).collect::<Option<Result<Vec<_>>>>();
    columns.map(|columns| KeyEncoder::new(key)?.encode(&columns?)).transpose()
}

struct Search<'a> {
    table: &'a Table,
    key: Vec<DataField>,
    predicate: Predicate,
    probe: Keys,
}

/// Some consecutive rows of a file, in the columns that were asked of them so far.
struct Block {
    fields: Vec<DataField>,
    rows: RecordBatch,
}

impl Search<'_> {
    async fn merged(&self, split: &Split, fields: &[DataField]) -> Result<Vec<RecordBatch>> {
        let (merger, mut versions) = (Merger::new(self.table.schema(), fields)?, Vec::new());
        for file in split.files() {
            if let Some(row) = self.row(&split.bucket, file, merger.layout().fields()).await? {
                versions.push(Versions::new(merger.layout(), row, file.meta.level)?);
            }
        }
        if versions.is_empty() {
            Ok(Vec::new())
        } else {
            merger.merge_unordered(versions, fields.len())
        }
    }

    /// The key's row in one file, unless a vector deletes it.
    async fn row(
        &self,
        bucket: &BucketId,
        file: &SplitFile,
        fields: &[DataField],
    ) -> Result<Option<RecordBatch>> {
        let opened = DataFile::open(self.table, bucket, &file.meta).await?;
        let Some(position) = self.position(&opened).await? else { return Ok(None) };
        let deleted = deletion_vector(self.table, bucket, file).await?;
        if deleted.is_some_and(|deleted| deleted.contains(position)) {
            return Ok(None);
        }
        let length =
            (BLOCK_BYTES / opened.format.row_bytes(&file.meta).max(1)).clamp(1, BLOCK_ROWS);
        let offset = position as usize % length;
        let start = position - offset as u32;
        let (cache, name) =
            (self.table.storage().cache(), format!("{}#{start}", opened.location()));
        let known = cache.get::<Block>(&name);
        let columns = match known.as_ref().and_then(|block| block.row(fields, offset)) {
            Some(columns) => columns,
            None => {
                let all = fields.iter().chain(known.iter().flat_map(|block| &block.fields));
                let all = all.unique_by(|field| field.id).cloned().collect_vec();
                let rows =
                    rows_in(start..opened.num_rows().min(start.saturating_add(length as u32)));
                let rows = Box::pin(opened.fetch(&all, rows, &ReadMetrics::default())).await?;
                let rows = release_spare(&rows)?;
                let columns = rows.slice(offset, 1).columns()[..fields.len()].to_vec();
                let bytes = rows.get_array_memory_size() + size_of_val(&all[..]);
                cache.insert(&name, Arc::new(Block { fields: all, rows }), bytes);
                columns
            }
        };
        batch_of(arrow_schema(fields), columns, 1).map(Some)
    }

    /// Searches by halves, among the rows that the file's statistics leave.
    async fn position(&self, file: &DataFile) -> Result<Option<u32>> {
        let candidates = file.prune(&self.key, &self.predicate, true);
        let Some((first, last)) = candidates.min().zip(candidates.max()) else { return Ok(None) };
        let (mut low, mut high) = (first / KEYS_AT_ONCE, last / KEYS_AT_ONCE + 1);
        let wanted = self.probe.get(0);
        while low < high {
            let middle = low.midpoint(high);
            let start = middle * KEYS_AT_ONCE;
            let rows = start..file.num_rows().min(start.saturating_add(KEYS_AT_ONCE));
            let keys = cached_keys(self.table, &self.key, file, &rows).await?;
            match keys.seek(0, |key| key < wanted) {
                row if row == keys.len() => low = middle + 1,
                row if keys.get(row) == wanted => return Ok(Some(start + row as u32)),
                0 => high = middle,
                _ => break,
            }
        }
        Ok(None)
    }
}

impl Block {
    fn row(&self, fields: &[DataField], offset: usize) -> Option<Vec<ArrayRef>> {
        let position = |field| self.fields.iter().position(|own| own == field);
        fields
            .iter()
            .map(|field| Some(self.rows.column(position(field)?).slice(offset, 1)))
            .collect()
    }
}
