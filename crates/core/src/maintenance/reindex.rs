//! Brings the payloads of a whole table in line with its definitions, building some of them anew.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};
use headwater_base::Result;
use headwater_spec::{Bucket, BucketChange, BucketId, CommitKind, DataField};

use super::Compacted;
use super::compaction::run_tasks;
use crate::catalog::Work;
use crate::commit::CommitMessage;
use crate::table::{Job, Table};
use crate::write::compact::{Strategy, compact_files};
use crate::write::{Destination, update_payloads};

/// Replaces every payload of the `rebuilt` columns, and reconciles all others. Unlike a write, it
/// fails if a build does.
pub async fn reindex(table: &Table, rebuilt: &[DataField]) -> Result<Compacted> {
    let plan = |table: Table, buckets: BTreeSet<BucketId>| async move {
        let files = table.files().await?;
        let task = |id: BucketId| {
            let (bucket, name) = (files.bucket(&id), table.name().clone());
            let job = table.job(&bucket.files, rebuilt.len().max(1));
            let task = reindex_bucket(table.clone(), id, bucket, rebuilt.to_vec(), job);
            task.map_err(|error| error.in_table(name)).boxed()
        };
        Ok(buckets.into_iter().map(task).collect())
    };
    let turn = table.take_turn(Work::Merge, table.options().commit_timeout()?.0).await?;
    let table = &table.in_turn(turn.as_ref()).await?;
    let buckets = table.files().await?.iter().map(|(id, _)| id.clone()).collect();
    run_tasks(
        table,
        buckets,
        Strategy::Full,
        &|table, buckets| plan(table, buckets).boxed(),
        &|_, _| true,
    )
    .await
}

async fn reindex_bucket(
    table: Table,
    id: BucketId,
    bucket: Arc<Bucket>,
    rebuilt: Vec<DataField>,
    job: Arc<Job>,
) -> Result<CommitMessage> {
    let must_rewrite = !can_be_covered(&table, &bucket, &rebuilt).await?;
    let destination = Destination::new(&table.rewriting_all_files())?.with_job(job);
    let mut change = match must_rewrite {
        true => compact_files(&destination, &id, &bucket, Strategy::Full).await?,
        false => BucketChange::new(bucket.total_buckets),
    };

    let is_rebuilt = |field_id| rebuilt.iter().any(|field| field.id == field_id);
    let payloads = bucket.index_files.iter().cloned();
    change
        .removed_index
        .extend(payloads.filter(|f| f.as_payload().is_some_and(|(id, _)| is_rebuilt(id))));
    let failure = update_payloads(&destination, &id, &bucket, &mut change).await?.pop();
    failure.map_or_else(|| Ok(destination.into_message(CommitKind::Compact, [(id, change)])), Err)
}

/// Whether payloads of these columns can count for all of the bucket's files above level 0.
///
/// A file cannot become a source in place: Java takes a file that is removed and added at one
/// level for removed.
async fn can_be_covered(table: &Table, bucket: &Bucket, fields: &[DataField]) -> Result<bool> {
    for field in fields {
        for sources in bucket.index_sources() {
            if table.was_indexed_as_other_type(field, sources.schema_id()).await? {
                return Ok(false);
            }
        }
    }
    Ok(fields.is_empty() || bucket.files.iter().all(|f| f.level == 0 || f.is_index_source()))
}
