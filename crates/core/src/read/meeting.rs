//! What rows that are about to be committed will come to, once they meet the stored ones.

use std::collections::HashSet;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use headwater_base::Result;
use headwater_spec::options::MergeEngine;
use headwater_spec::{BucketId, DataFileMeta, TableSchema};
use itertools::Itertools;

use super::TableRead;
use crate::merge::{Layout, Merger, Reach, SortedRun, Versions, windows};
use crate::scan::{Cut, KeyedFile, Predicate, SplitFile, ValueSet, keyed_files, sorted_runs};
use crate::table::Table;

/// Stands for the level of the new rows, to tell them from the others in a window.
const NEW: i32 = -2;

/// A merger of only those columns whose merge can fail, if a table has any: its
/// [totals](crate::merge::Total), and then those that are `NOT NULL` and may be left without a value.
pub fn merger_of_totals(schema: &TableSchema) -> Result<Option<Merger>> {
    use MergeEngine::{Aggregation, PartialUpdate};
    if !schema.has_primary_key()
        || !matches!(schema.options.merge_engine()?, Aggregation | PartialUpdate)
    {
        return Ok(None);
    }
    let all = Merger::new(schema, &schema.fields)?;
    let fields = all.totals().into_iter().map(|total| total.field).chain(all.required());
    let fields = fields.unique_by(|field| field.id).collect_vec();
    (!fields.is_empty()).then(|| Merger::new(schema, &fields)).transpose()
}

/// How far some files of one bucket can take a key's totals, by their statistics.
pub async fn reach_of(
    table: &Table,
    merger: &Merger,
    mut files: Vec<&Arc<DataFileMeta>>,
) -> Result<Reach> {
    files.sort_by_key(|file| file.level);
    let mut reach = merger.reach();
    // A level above 0 has a key in one of its files only.
    for run in files.chunk_by(|a, b| a.level > 0 && a.level == b.level) {
        let before = reach.clone();
        for file in run {
            let mut with_file = before.clone();
            with_file.add_file(file, &*table.schemas().get(file.schema_id).await?);
            reach.or(&with_file);
        }
    }
    Ok(reach)
}

/// The versions of the keys of the `new` files, window by window: the old ones, and the new ones.
pub async fn meet(
    table: &Table,
    bucket: &BucketId,
    layout: &Arc<Layout>,
    [old, new]: [Vec<SplitFile>; 2],
) -> Result<BoxStream<'static, Result<[Vec<Versions>; 2]>>> {
    let (mut old, new) = (keyed_files(table, old).await?, keyed_files(table, new).await?);
    old.retain(|old| new.iter().any(|new| old.overlaps(new)));
    let range =
        |file: &KeyedFile| Cut::below(file.min_key[0].clone())..Cut::above(file.max_key[0].clone());
    let keys = match table.schema().key_fields()?.first().filter(|key| !key.kind().is_float()) {
        Some(first) => Predicate::column(first.id, ValueSet::new(new.iter().map(range), false)),
        None => Predicate::TRUE,
    };
    let read = TableRead::new(table, layout.value_fields());
    let mut runs = read.runs(bucket, &sorted_runs(old), layout, &keys).await?;
    let new = read.runs(bucket, &sorted_runs(new), layout, &Predicate::TRUE).await?;
    runs.extend(new.into_iter().map(|run| SortedRun { level: NEW, ..run }));

    let layout = Arc::clone(layout);
    let sides = windows(Arc::clone(&layout), runs).map(move |window| {
        let (new, old): (Vec<_>, Vec<_>) = window?.into_iter().partition(|run| run.level == NEW);
        let keys: HashSet<_> = new.iter().flat_map(|run| run.keys.iter()).collect();
        let of_new_keys = |run: &Versions| {
            run.filter(&layout, run.keys.iter().map(|key| keys.contains(&key)).collect())
        };
        Ok([old.iter().map(of_new_keys).try_collect()?, new])
    });
    Ok(sides.boxed())
}

/// Fails if the merge of a key of the `new` files does. The files must be readable.
pub async fn check_totals(
    table: &Table,
    bucket: &BucketId,
    merger: &Merger,
    files: [Vec<SplitFile>; 2],
) -> Result<()> {
    let mut windows = meet(table, bucket, merger.layout(), files).await?;
    while let Some(sides) = windows.try_next().await? {
        merger.merge_for_lookup(&sides.concat())?;
    }
    Ok(())
}
