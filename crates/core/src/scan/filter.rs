//! A scan's filter, and the partitions and buckets that it leaves.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use datafusion::common::cast::as_boolean_array;
use datafusion::physical_expr::PhysicalExpr;
use headwater_base::Result;
use headwater_spec::options::BucketFunction;
use headwater_spec::{
    BinaryRow, Bucket, BucketId, ColumnStats, DataField, Datum, Files, SimpleStats, TableSchema,
    arrow_schema, batch_of, hash,
};
use itertools::Itertools;

use super::Predicate;

/// More combinations of values than this hit most buckets or partitions anyway.
const MAX_COMBINATIONS: usize = 10_000;

#[derive(Debug, Clone, Default)]
pub struct ScanFilter {
    pub predicate: Predicate,
    /// Conditions over a batch of the partition columns. These are applied exactly.
    pub partition_conditions: Vec<Arc<dyn PhysicalExpr>>,
}

impl ScanFilter {
    pub fn new(predicate: Predicate) -> Self {
        Self { predicate, partition_conditions: Vec::new() }
    }

    /// Whether manifest entries with these statistics may be of a wanted partition.
    pub fn may_match_partitions(&self, fields: &[DataField], stats: &SimpleStats) -> bool {
        self.predicate.may_match(1, &|id| {
            let Some((index, field)) = fields.iter().find_position(|field| field.id == id) else {
                return ColumnStats::default();
            };
            // Null counts are not exact when entries were merged, so only "none" is believed.
            let stats = stats.column(index, field.kind());
            ColumnStats { null_count: stats.null_count.filter(|nulls| *nulls == 0), ..stats }
        })
    }

    /// The wanted ones among these partitions.
    pub fn partitions<'a>(
        &self,
        schema: &TableSchema,
        partitions: impl Iterator<Item = &'a BinaryRow>,
    ) -> Result<HashSet<&'a BinaryRow>> {
        let fields = schema.partition_fields()?;
        let partitions = partitions.dedup().collect_vec();
        if self.predicate.on(&fields).is_true() && self.partition_conditions.is_empty() {
            return Ok(partitions.into_iter().collect());
        }
        let batch = partition_batch(&fields, &partitions)?;
        Ok(self.partition_mask(&fields, &batch)?.set_indices().map(|n| partitions[n]).collect())
    }

    /// Which rows of a batch of the partition columns are in a wanted partition.
    pub fn partition_mask(
        &self,
        fields: &[DataField],
        batch: &RecordBatch,
    ) -> Result<BooleanBuffer> {
        let mut mask = self.predicate.mask(fields, batch)?;
        for condition in &self.partition_conditions {
            // Only on the rows that are left, as an earlier condition may guard a later one.
            let outcome = condition.evaluate_selection(batch, &mask.clone().into())?;
            let outcome = outcome.into_array(batch.num_rows())?;
            mask = &mask & &as_boolean_array(&outcome)?.iter().map(|v| v == Some(true)).collect();
        }
        Ok(mask)
    }

    /// The buckets that may hold a match.
    pub fn buckets<'a>(
        &self,
        schema: &TableSchema,
        files: &'a Files,
    ) -> Result<Vec<(&'a BucketId, &'a Arc<Bucket>)>> {
        let mut candidates = match self.named_partitions(schema)? {
            Some(named) => named.iter().flat_map(|partition| files.partition(partition)).collect(),
            None => files.iter().collect_vec(),
        };
        let partitions = self.partitions(schema, candidates.iter().map(|(id, _)| &id.partition))?;
        let mut router = self.router(schema)?;
        candidates.retain(|(id, bucket)| {
            let reaches = |router: &mut Router| router.reaches(id.bucket, bucket.total_buckets);
            partitions.contains(&id.partition) && router.as_mut().is_none_or(reaches)
        });
        Ok(candidates)
    }

    /// The only partitions that can match, in the order of [`Files`], if the predicate lists them.
    fn named_partitions(&self, schema: &TableSchema) -> Result<Option<BTreeSet<BinaryRow>>> {
        let fields = schema.partition_fields()?;
        // These have one encoding, whoever wrote them.
        let is_plain = |value: &Datum| matches!(value, Datum::Int(_) | Datum::Bytes(_));
        let named = self.combinations(&fields).filter(|all| all.iter().flatten().all(is_plain));
        Ok(named.map(|all| all.iter().map(|values| BinaryRow::encode(&fields, values)).collect()))
    }

    /// The values that some columns can have together, if the predicate fixes each to a few.
    fn combinations(&self, fields: &[DataField]) -> Option<Vec<Vec<Datum>>> {
        let sets = fields.iter().map(|field| self.predicate.values_of(field.id)).collect_vec();
        let points = sets.iter().map(|set| set.points()).collect::<Option<Vec<_>>>()?;
        let count = points.iter().try_fold(1, |n: usize, values| n.checked_mul(values.len()))?;
        let columns = points.into_iter().map(|values| values.into_iter().cloned());
        (!fields.is_empty() && count <= MAX_COMBINATIONS)
            .then(|| columns.multi_cartesian_product().collect())
    }

    /// `None` unless the predicate fixes every column of the bucket key to a few values.
    fn router(&self, schema: &TableSchema) -> Result<Option<Router>> {
        let fields = schema.bucket_key_fields()?;
        let Some(keys) = self.combinations(&fields).map(Vec::into_iter) else { return Ok(None) };
        let function = schema.options.bucket_function()?;
        let codes = match function {
            BucketFunction::Default => {
                keys.map(|key| Some(hash::hash_values(&fields, &key).into())).collect()
            }
            BucketFunction::Mod => keys.map(|key| key.first()?.as_int()).collect(),
            BucketFunction::Hive => None,
        };
        Ok(codes.map(|codes| Router { function, codes, reached: HashMap::new() }))
    }
}

/// Finds the buckets of some keys. Each partition may have its own number of buckets.
struct Router {
    function: BucketFunction,
    /// Each key's hash, or under `mod` its value.
    codes: Vec<i64>,
    reached: HashMap<i32, HashSet<i32>>,
}

impl Router {
    fn reaches(&mut self, bucket: i32, total_buckets: i32) -> bool {
        let bucket_of = |code: &i64| self.function.bucket(*code, total_buckets);
        total_buckets <= 0 || {
            let reached = self.reached.entry(total_buckets);
            reached.or_insert_with(|| self.codes.iter().map(bucket_of).collect()).contains(&bucket)
        }
    }
}

/// A row for each partition.
fn partition_batch(fields: &[DataField], partitions: &[&BinaryRow]) -> Result<RecordBatch> {
    let rows: Vec<_> = partitions.iter().map(|partition| partition.decode(fields)).try_collect()?;
    let column = |(index, field): (usize, &DataField)| {
        Datum::to_array(field.kind(), rows.iter().map(|row| &row[index]))
    };
    let columns = fields.iter().enumerate().map(column).try_collect()?;
    batch_of(arrow_schema(fields), columns, rows.len())
}
