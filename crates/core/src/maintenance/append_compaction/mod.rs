//! Compaction of append tables: small files, and files with many deleted rows, are rewritten.

mod clustering;
mod packing;

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketChange, BucketId, BucketMode, CommitKind, Options};

pub use self::clustering::{Clustering, OrderStrategy};
pub use self::packing::Eagerness;
use self::packing::Rules;
use super::{partition_predicate, with_overrides};
use crate::commit::CommitMessage;
use crate::read::TableRead;
use crate::scan::{ScanFilter, SplitFile};
use crate::table::{Job, Table};
use crate::write::{DeletedRows, Destination, rewrite_files, update_vectors};

/// Plans and runs the compaction of an append table without buckets, at one snapshot.
#[derive(Debug, Clone)]
pub struct AppendCompactCoordinator {
    table: Table,
    partitions: Vec<Vec<(String, String)>>,
    overrides: Options,
}

/// Files of one partition that are rewritten together.
#[derive(Debug)]
pub struct AppendCompactTask {
    table: Table,
    id: BucketId,
    bucket: Arc<Bucket>,
    files: Vec<SplitFile>,
    clustering: Option<Clustering>,
    job: Arc<Job>,
}

impl AppendCompactCoordinator {
    #[doc(hidden)]
    pub fn new(table: Table) -> Result<Self> {
        let has = match table.schema().bucket_mode()? {
            BucketMode::Unaware => {
                return Ok(Self { table, partitions: Vec::new(), overrides: Options::default() });
            }
            _ if table.schema().has_primary_key() => "a primary key",
            _ => "buckets ('bucket' is not -1)",
        };
        Err(table.context(Error::invalid(format!(
            "it has {has}, so the append compaction coordinator does not apply: use CALL compact"
        ))))
    }

    /// Takes the partitions with all these column values. Each call adds more partitions; without
    /// any, all are taken.
    #[must_use]
    pub fn with_partition<K: Into<String>, V: Into<String>>(
        mut self,
        values: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.partitions.push(values.into_iter().map(|(k, v)| (k.into(), v.into())).collect());
        self
    }

    /// Overrides a table option, such as `target-file-size`, for this compaction.
    #[must_use]
    pub fn with_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.overrides.set(key, value);
        self
    }

    /// The work to do, which is none if no partition has enough small files.
    pub async fn plan(&self) -> Result<Vec<AppendCompactTask>> {
        let table = with_overrides(&self.table, &self.overrides)?;
        let filter = ScanFilter::new(partition_predicate(&table, &self.partitions)?);
        let files = table.files().await?;
        let mut tasks = Vec::new();
        for (id, bucket) in filter.buckets(table.schema(), &files)? {
            tasks.extend(plan_tasks(&table, id, bucket, Eagerness::Asked, None)?);
        }
        Ok(tasks)
    }

    /// Plans, and runs the tasks in parallel. Nothing is committed.
    pub async fn run(&self) -> Result<Vec<CommitMessage>> {
        let tasks = self.plan().await?.into_iter().map(AppendCompactTask::run);
        self.table.compute().run_all(tasks.collect()).await
    }
}

/// The tasks of one bucket. With `clustering` there is one, of all its files.
pub fn plan_tasks(
    table: &Table,
    id: &BucketId,
    bucket: &Arc<Bucket>,
    eagerness: Eagerness,
    clustering: Option<&Clustering>,
) -> Result<Vec<AppendCompactTask>> {
    let mut files = SplitFile::all(bucket);
    let rules = || Rules::new(table.schema(), eagerness);
    let groups = match (clustering, table.schema().bucket_mode()?) {
        (Some(_), _) => vec![files],
        _ if eagerness == Eagerness::Full && table.options().force_rewrite_all_files()? => {
            files.sort_by_key(|file| file.meta.min_sequence_number);
            vec![files]
        }
        (None, BucketMode::Unaware) => {
            packing::by_size(&rules()?, files, table.options().file_num_limit()?.0 as usize)
        }
        (None, _) => packing::in_order(&rules()?, files),
    };
    let task = |files: Vec<SplitFile>| AppendCompactTask {
        job: table.job(files.iter().map(|file| &file.meta), 1),
        table: table.clone(),
        id: id.clone(),
        bucket: Arc::clone(bucket),
        files,
        clustering: clustering.cloned(),
    };
    Ok(groups.into_iter().filter(|files| !files.is_empty()).map(task).collect())
}

impl AppendCompactTask {
    /// The names of the files that it rewrites.
    pub fn compact_before(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.meta.file_name.as_str())
    }

    /// Rewrites the files in the latest schema, without their deleted rows.
    pub async fn run(self) -> Result<CommitMessage> {
        let Self { table, id, bucket, files, clustering, job } = self;
        let destination = Destination::new(&table)?.with_job(job);
        let mut change = BucketChange::new(bucket.total_buckets);
        change.removed = files.iter().map(|file| Arc::clone(&file.meta)).collect();
        let read = |fields: &[_]| TableRead::new(&table, fields).files(&id, files.clone());
        let rows = match clustering {
            Some(clustering) => clustering.sorted(&table, read).await?,
            None => read(&table.schema().fields),
        };
        change.added = rewrite_files(&destination, &id, &change.removed, rows).await?;
        update_vectors(&destination, &id, &bucket, DeletedRows::new(), &mut change).await?;
        Ok(destination.into_message(CommitKind::Compact, [(id, change)]))
    }
}
