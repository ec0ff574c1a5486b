//! Brings the payloads of a whole table in line with its definitions, building some of them anew.

use std::collections::BTreeSet;
use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{Bucket, BucketChange, BucketId, DataField, IndexFileMeta, Options};
use itertools::Itertools;

use super::compact::commit_valid;
use crate::commit::Retry;
use crate::maintenance::CommitMessage;
use crate::table::{Job, Table};
use crate::write::compact::{Strategy, compact_files};
use crate::write::{Destination, update_payloads};

/// What reindexing did.
#[derive(Debug)]
pub struct Reindexed {
    pub table: Table,
    pub payloads_removed: usize,
    pub payloads_added: usize,
}

/// Replaces every payload of the `rebuilt` columns, and reconciles all others. Unlike a write, it
/// fails if a build does.
pub async fn reindex(table: &Table, rebuilt: &[DataField]) -> Result<Reindexed> {
    let mut done = Reindexed { table: table.clone(), payloads_removed: 0, payloads_added: 0 };
    let mut waiting: BTreeSet<_> = table.files().await?.iter().map(|(id, _)| id.clone()).collect();
    let mut retry = Retry::new(table);
    loop {
        let (table, files) = (&done.table, done.table.files().await?);
        let job = |id: &BucketId| {
            let bucket = files.bucket(id);
            let job = table.job(&bucket.files, rebuilt.len().max(1));
            reindex_bucket(table.clone(), id.clone(), bucket, rebuilt.to_vec(), job)
        };
        match table.environment().run_all(waiting.iter().map(job).collect()).await {
            Ok(messages) => {
                let changes =
                    messages.iter().map(|m| (m.bucket.clone(), m.change.clone())).collect_vec();
                let committed = commit_valid(table, messages).await?;
                (done.table, waiting) = (committed.table, committed.conflicted);
                for (_, change) in changes.iter().filter(|(id, _)| !waiting.contains(id)) {
                    let payloads = |files: &[Arc<IndexFileMeta>]| {
                        files.iter().filter_map(|file| file.as_payload()).count()
                    };
                    done.payloads_removed += payloads(&change.removed_index);
                    done.payloads_added += payloads(&change.added_index);
                }
            }
            // Its sources may have been compacted by another writer, and then have expired.
            Err(_) if table.is_expired().await? => {}
            Err(error) => return Err(table.context(error)),
        }
        if waiting.is_empty() {
            return Ok(done);
        }
        retry.pause().await?;
        done.table = done.table.latest_with_files().await?;
    }
}

async fn reindex_bucket(
    table: Table,
    id: BucketId,
    bucket: Arc<Bucket>,
    rebuilt: Vec<DataField>,
    job: Arc<Job>,
) -> Result<CommitMessage> {
    let must_rewrite = !can_be_covered(&table, &bucket, &rebuilt).await?;
    let rewriting = Options::from_iter([("compaction.force-rewrite-all-files", "true")]);
    let destination = Destination::new(&table.with_options(&rewriting))?.with_job(job);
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
    destination.job.end();
    match failure {
        Some(failure) => Err(failure),
        None => Ok(CommitMessage { destination, bucket: id, change }),
    }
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
