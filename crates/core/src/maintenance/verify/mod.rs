//! Checks that a version's files are present, and consistent with each other and their manifests.

mod check;
mod data_files;
mod index_files;

use std::sync::Arc;

use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::{Bucket, BucketId, Files};
use itertools::Itertools;

use self::check::Check;
use crate::scan::{SplitFile, keyed_files};
use crate::storage::Location;
use crate::table::Table;

/// How much was checked.
#[derive(Debug, Clone, Copy)]
pub struct Verified {
    pub snapshot_id: i64,
    pub data_files: usize,
    pub index_files: usize,
    pub records: i64,
}

/// Reads every live file of the latest snapshot. The error lists every problem found.
pub async fn verify(table: &Table) -> Result<Verified> {
    table.check_readable()?;
    let (cached, table) = (table, table.uncached().await?);
    let files = table.files().await?;
    let job = |(id, bucket): (&BucketId, &Arc<Bucket>)| {
        let (table, id, bucket) = (table.clone(), id.clone(), Arc::clone(bucket));
        let job = cached.job(&bucket.files, 1);
        Check { table, id, bucket, job, hashes: None, problems: Vec::new() }.run()
    };
    let mut problems = table.compute().run_all(files.iter().map(job).collect()).await?.concat();
    let records = records(&files);
    if let Some(total) = table.snapshot().and_then(|snapshot| snapshot.total_record_count)
        && total != records
    {
        problems.push(format!("the snapshot counts {total} records, and its manifests {records}"));
    }
    if problems.is_empty() {
        return Ok(Verified {
            snapshot_id: table.snapshot_id(),
            data_files: files.num_files(),
            index_files: files.iter().map(|(_, bucket)| bucket.index_files.len()).sum(),
            records,
        });
    }
    let (id, count, list) = (table.snapshot_id(), problems.len(), problems.join("\n- "));
    Err(table.context(match table.is_expired().await? {
        true => Error::conflict(format!("snapshot {id} expired while it was checked: try again")),
        false => Error::malformed(format!("snapshot {id} has {count} problem(s):\n- {list}")),
    }))
}

fn records(files: &Files) -> i64 {
    let files = files.iter().flat_map(|(_, bucket)| &bucket.files);
    files.fold(0, |sum, file| sum.saturating_add(file.row_count))
}

impl Check {
    async fn run(mut self) -> Result<Vec<String>> {
        let bucket = Arc::clone(&self.bucket);
        for file in &bucket.index_files {
            let found = self.note(index_files::check(&self, file).await)?;
            self.hashes = found.flatten().or(self.hashes);
        }
        self.note(index_files::check_together(&self))?;
        for file in &bucket.files {
            self.note(data_files::check(&self, file).await)?;
        }
        if self.table.schema().has_primary_key() {
            let overlaps = self.note(self.overlaps().await)?;
            self.problems.extend(overlaps.into_iter().flatten());
        }
        Ok(self.problems)
    }

    /// Records damage and goes on. Any other failure says nothing about the table.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.problems.push(error.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Above level 0, the key ranges of a level's files are disjoint.
    async fn overlaps(&self) -> Result<Vec<String>> {
        let mut files = keyed_files(&self.table, SplitFile::all(&self.bucket)).await?;
        files.retain(|keyed| keyed.file.meta.level > 0);
        files.sort_by(|a, b| (a.file.meta.level, &a.min_key).cmp(&(b.file.meta.level, &b.min_key)));
        let folder = self.folder()?;
        let overlaps = files.iter().tuple_windows().filter_map(|(a, b)| {
            let (first, second) = (&a.file.meta, &b.file.meta);
            (first.level == second.level && a.max_key >= b.min_key).then(|| {
                let (first, second, level) = (&first.file_name, &second.file_name, first.level);
                format!("{first} and {second} in {folder} overlap in level {level}")
            })
        });
        Ok(overlaps.collect())
    }

    fn folder(&self) -> Result<Location> {
        self.table.paths().bucket(&self.id)
    }
}
