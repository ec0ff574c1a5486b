//! Narrows a scan to the rows that the table's BTree indexes name.
//!
//! An index only ever saves work. Where a file has no payload, its payload is damaged or too many
//! rows match, there is no answer and the file is scanned.

mod payload;

use std::collections::HashMap;
use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{Bucket, BucketId, DataField, DataFileMeta, IndexFileMeta};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use self::payload::Payload;
use super::{IndexMetrics, Rows};
use crate::scan::{Part, Predicate, ValueSet};
use crate::table::Table;

/// Above one match in this many rows, skipping between matches is no faster than decoding all.
const ROWS_PER_MATCH: u64 = 100;
/// Finding this many matches costs next to nothing, however small the level.
const FEW_MATCHES: u64 = 1024;

/// Why a file has to be scanned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fallback {
    Unselective,
    Uncovered,
}

type Answer<T> = std::result::Result<T, Fallback>;

/// The indexes of the buckets in one scan. Its readers share it, so a payload is probed once.
#[derive(Debug)]
pub struct IndexSearch {
    table: Table,
    fields: Vec<DataField>,
    key: Vec<DataField>,
    buckets: HashMap<BucketId, Arc<Bucket>>,
    /// For each bucket that was asked about, by the name of the data file.
    covers: Mutex<HashMap<BucketId, HashMap<String, Cover>>>,
    /// By the name of the payload.
    probes: Mutex<HashMap<String, Arc<Probe>>>,
}

/// The payloads that cover one data file.
#[derive(Debug, Clone, Default)]
struct Cover {
    /// The id that they give to its first row.
    first_id: u64,
    /// See [`Sources::schema_id`](headwater_spec::Sources::schema_id).
    schema_id: i64,
    /// By field id.
    payloads: Arc<HashMap<i32, Arc<IndexFileMeta>>>,
}

#[derive(Debug)]
struct Probe {
    values: ValueSet,
    ids: OnceCell<Answer<Vec<u64>>>,
}

/// One search for the rows of one file.
struct FileSearch<'a> {
    search: &'a IndexSearch,
    bucket: &'a BucketId,
    file: &'a DataFileMeta,
    cover: Cover,
    /// Whether the primary key already narrows the read to a few rows.
    has_key: bool,
    metrics: &'a IndexMetrics,
}

impl IndexSearch {
    /// `None` if the table has no index that reads may use.
    pub fn new(table: &Table, buckets: Vec<(BucketId, Arc<Bucket>)>) -> Result<Option<Self>> {
        let fields = table.schema().indexed_fields().into_iter().cloned().collect_vec();
        if fields.is_empty() || !table.options().index_reads()? {
            return Ok(None);
        }
        Ok(Some(Self {
            table: table.clone(),
            fields,
            key: table.schema().key_fields()?,
            buckets: buckets.into_iter().collect(),
            covers: Mutex::default(),
            probes: Mutex::default(),
        }))
    }

    /// One of the buckets that it was made for.
    pub fn bucket(&self, id: &BucketId) -> Option<&Arc<Bucket>> {
        self.buckets.get(id)
    }

    /// The indexed columns.
    pub fn fields(&self) -> &[DataField] {
        &self.fields
    }

    /// The rows of a file that may match, deleted ones among them, unless it has to be scanned.
    pub async fn rows(
        &self,
        bucket: &BucketId,
        file: &DataFileMeta,
        part: Part,
        predicate: &Predicate,
        metrics: &IndexMetrics,
    ) -> Option<Rows> {
        let indexed = Some(predicate.on(&self.fields)).filter(|indexed| !indexed.is_true())?;
        let is_fixed = |field: &DataField| {
            !self.fields.contains(field) && predicate.values_of(field.id).points().is_some()
        };
        let (cover, has_key) = (self.cover(bucket, file), self.key.iter().all(is_fixed));
        let search = FileSearch { search: self, bucket, file, cover, has_key, metrics };
        let scanned = match search.rows(&indexed).await {
            Ok(rows) => return Some(rows),
            Err(Fallback::Uncovered) => &metrics.files_uncovered,
            Err(Fallback::Unselective) => &metrics.files_unselective,
        };
        scanned.add((part.start == 0).into());
        None
    }

    fn cover(&self, id: &BucketId, file: &DataFileMeta) -> Cover {
        let of_bucket = |bucket: &Arc<Bucket>| {
            let mut covers = HashMap::new();
            for sources in bucket.index_sources() {
                let payload =
                    |f: &DataField| Some((f.id, Arc::clone(bucket.payload(f.id, &sources)?)));
                let payloads = Arc::new(self.fields.iter().filter_map(payload).collect());
                let mut cover = Cover { first_id: 0, schema_id: sources.schema_id(), payloads };
                for file in &sources.files {
                    covers.insert(file.file_name.clone(), cover.clone());
                    cover.first_id = cover.first_id.saturating_add(file.row_count as u64);
                }
            }
            covers
        };
        let mut covers = self.covers.lock();
        let of_files = covers
            .entry(id.clone())
            .or_insert_with(|| self.buckets.get(id).map(of_bucket).unwrap_or_default());
        of_files.get(&file.file_name).cloned().unwrap_or_default()
    }

    /// The search of a payload for these values. A dynamic filter may have tightened since the last.
    fn probe(&self, payload: &IndexFileMeta, values: &ValueSet) -> Arc<Probe> {
        let mut probes = self.probes.lock();
        if let Some(probe) = probes.get(&payload.file_name).filter(|p| p.values == *values) {
            return Arc::clone(probe);
        }
        let probe = Arc::new(Probe { values: values.clone(), ids: OnceCell::new() });
        probes.insert(payload.file_name.clone(), Arc::clone(&probe));
        probe
    }
}

impl FileSearch<'_> {
    async fn rows(&self, predicate: &Predicate) -> Answer<Rows> {
        match predicate {
            Predicate::In(field_id, values) => self.rows_with(*field_id, values).await,
            Predicate::Or(any) => {
                let mut rows = Rows::new();
                for term in any {
                    rows |= Box::pin(self.rows(term)).await?;
                }
                Ok(rows)
            }
            // Any term that has an answer narrows the whole.
            Predicate::And(all) => {
                let mut so_far = Err(Fallback::Unselective);
                for term in all {
                    so_far = match (so_far, Box::pin(self.rows(term)).await) {
                        (Ok(some), Ok(others)) => Ok(some & others),
                        (Ok(rows), Err(_)) | (Err(_), Ok(rows)) => Ok(rows),
                        (Err(one), Err(other)) => Err(one.max(other)),
                    };
                }
                so_far
            }
        }
    }

    async fn rows_with(&self, field_id: i32, values: &ValueSet) -> Answer<Rows> {
        let field = self.search.fields.iter().find(|field| field.id == field_id);
        let (field, meta) =
            field.zip(self.cover.payloads.get(&field_id)).ok_or(Fallback::Uncovered)?;
        let probe = self.search.probe(meta, values);
        let ids = probe.ids.get_or_init(|| self.find(field, meta, values)).await;
        let ids = ids.as_ref().map_err(|fallback| *fallback)?;

        let first = self.cover.first_id;
        let own = ids[ids.partition_point(|id| *id < first)..].iter().map(|id| id - first);
        Ok(own.take_while(|row| *row < self.file.row_count as u64).map(|row| row as u32).collect())
    }

    async fn find(
        &self,
        field: &DataField,
        meta: &IndexFileMeta,
        values: &ValueSet,
    ) -> Answer<Vec<u64>> {
        let table = &self.search.table;
        let rows_to_scan = if self.has_key { 0 } else { meta.row_count as u64 };
        let limit = (rows_to_scan / ROWS_PER_MATCH).max(FEW_MATCHES);
        let search = async {
            if table.was_indexed_as_other_type(field, self.cover.schema_id).await? {
                return Ok(Err(Fallback::Uncovered));
            }
            self.metrics.payloads_probed.add(1);
            let ids =
                Payload::new(table, self.bucket, meta, field.kind())?.find(values, limit).await?;
            Result::<_>::Ok(ids.ok_or(Fallback::Unselective))
        };
        search.await.unwrap_or_else(|error| {
            tracing::warn!(
                "table {0}: scanning instead of using the index on '{1}', which CALL \
                 rebuild_index('{0}') repairs: {error}",
                table.name(),
                field.name,
            );
            Err(Fallback::Uncovered)
        })
    }
}
