//! How far the compaction of a bucket is behind its writers.

use headwater_base::Result;
use headwater_spec::{Bucket, BucketId, Files};

use super::{Eagerness, plan_tasks};
use crate::table::Table;
use crate::write::compact::{Strategy, has_work, num_sorted_runs};

/// Each stage begins at this many times the files or runs of the one before.
const TOLERANCE: u64 = 4;
/// A write that finds no free level merges with the newest run, which takes no time up to this size.
const SMALL_RUN_BYTES: u64 = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backlog {
    None,
    /// The table's options call for a compaction.
    Due,
    /// A writer does it before it returns, unless somebody is compacting already.
    Overdue,
    /// It waits for whoever is.
    Critical,
}

impl Backlog {
    /// The worst among these buckets.
    pub fn of<'a>(
        table: &Table,
        files: &Files,
        buckets: impl IntoIterator<Item = &'a BucketId>,
    ) -> Result<Self> {
        let mut worst = Self::None;
        for id in buckets {
            worst = worst.max(match table.schema().has_primary_key() {
                true => Self::of_runs(table, &files.bucket(id))?,
                false => Self::of_files(table, files, id)?,
            });
        }
        Ok(worst)
    }

    fn of_runs(table: &Table, bucket: &Bucket) -> Result<Self> {
        if !has_work(table, bucket, Strategy::Background)? {
            return Ok(Self::None);
        }
        let (options, runs) = (table.options(), num_sorted_runs(bucket) as u64);
        let level_1 = bucket.files.iter().filter(|file| file.level == 1);
        let is_blocked = options.needs_lookup()?
            && level_1.map(|file| file.file_size).sum::<u64>() > SMALL_RUN_BYTES;
        Ok(match options.stop_trigger()? {
            _ if is_blocked => Self::Critical,
            Some(most) if runs > most.0 => Self::Critical,
            Some(_) => Self::Due,
            None => Self::by_count(runs, options.compaction_trigger()?.0),
        })
    }

    fn of_files(table: &Table, files: &Files, id: &BucketId) -> Result<Self> {
        let tasks = plan_tasks(table, id, &files.bucket(id), Eagerness::Unasked, None)?;
        let most = tasks.iter().map(|task| task.compact_before().count() as u64).max();
        let trigger = table.options().min_file_num()?.0;
        Ok(most.map_or(Self::None, |files| Self::by_count(files, trigger)))
    }

    fn by_count(count: u64, trigger: u64) -> Self {
        let overdue = trigger.saturating_mul(TOLERANCE);
        match count {
            _ if count > overdue.saturating_mul(TOLERANCE) => Self::Critical,
            _ if count > overdue => Self::Overdue,
            _ => Self::Due,
        }
    }
}
