//! How far the compaction of a bucket is behind its writers.

use headwater_base::Result;
use headwater_spec::{Bucket, BucketId, Files};

use super::{Eagerness, plan_tasks};
use crate::table::Table;
use crate::write::compact::{Strategy, has_work, sorted_run_levels};

/// A writer waits at this many times the files or runs that call for a compaction.
const TOLERANCE: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backlog {
    None,
    /// The table's options call for a compaction.
    Due,
    /// A writer has to wait for it.
    Overdue,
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
        let (options, levels) = (table.options(), sorted_run_levels(bucket));
        let usual = options.compaction_trigger()?.0.saturating_mul(TOLERANCE);
        let most = options.stop_trigger()?.map_or(usual, |runs| runs.0);
        let lacks_free_level =
            options.needs_lookup()? && levels.contains(&0) && levels.contains(&1);
        Ok(match has_work(table, bucket, Strategy::Background)? {
            true if levels.len() as u64 > most || lacks_free_level => Self::Overdue,
            true => Self::Due,
            false => Self::None,
        })
    }

    fn of_files(table: &Table, files: &Files, id: &BucketId) -> Result<Self> {
        let tasks = plan_tasks(table, id, &files.bucket(id), Eagerness::Unasked, None)?;
        let most = table.options().min_file_num()?.0.saturating_mul(TOLERANCE);
        Ok(match tasks.iter().map(|task| task.compact_before().count() as u64).max() {
            Some(files) if files > most => Self::Overdue,
            Some(_) => Self::Due,
            None => Self::None,
        })
    }
}
