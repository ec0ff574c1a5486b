//! Universal compaction: which of a bucket's sorted runs to merge, and into which level.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use headwater_base::Result;
use headwater_spec::options::{ChangelogProducer, MergeEngine};
use headwater_spec::{Bucket, DataFileMeta, Options};
use itertools::Itertools;

use crate::table::Table;

/// How much a compaction takes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// Only what other engines must see before a write returns: level 0 where old rows are looked up.
    Lookup,
    /// The rest of `Minor`, which can wait.
    Background,
    /// What the table's options call for, which may be nothing.
    Minor,
    /// Everything, into the top level.
    Full,
}

/// The runs to merge. They are always whole levels.
#[derive(Debug)]
pub struct Pick {
    pub levels: RangeInclusive<i32>,
    pub output_level: i32,
    /// Whether every run is merged.
    pub is_full: bool,
    /// Whether no older row is left for a delete to hide.
    pub drops_deletes: bool,
}

impl Pick {
    pub fn includes(&self, file: &DataFileMeta) -> bool {
        self.levels.contains(&file.level)
    }
}

#[derive(Debug, Clone, Copy)]
struct Run {
    level: i32,
    size: u64,
}

/// Newest first.
fn runs_of(bucket: &Bucket) -> Vec<Run> {
    let files =
        bucket.files.iter().sorted_by_key(|file| (file.level, Reverse(file.max_sequence_number)));
    let join = |a: Run, b: Run| match a.level > 0 && a.level == b.level {
        true => Ok(Run { size: a.size + b.size, ..a }),
        false => Err((a, b)),
    };
    files.map(|file| Run { level: file.level, size: file.file_size }).coalesce(join).collect()
}

pub fn num_sorted_runs(bucket: &Bucket) -> usize {
    runs_of(bucket).len()
}

pub fn pick(table: &Table, bucket: &Bucket, strategy: Strategy) -> Result<Option<Pick>> {
    let (options, mut runs) = (table.options(), runs_of(bucket));
    let needs_lookup = options.needs_lookup()?;
    // Its writer is about to move it up.
    let lowest = i32::from(strategy == Strategy::Background && needs_lookup);
    runs.retain(|run| run.level >= lowest);
    let Some(oldest) = runs.last() else { return Ok(None) };

    let mut count = match strategy {
        Strategy::Full => runs.len(),
        Strategy::Lookup => runs.iter().take_while(|run| run.level == 0).count(),
        _ if is_due_in_full(table, bucket, &runs)? => runs.len(),
        _ if needs_lookup => count_to_merge(options, &runs)?.max(count_to_make_room(&runs)),
        _ => count_to_merge(options, &runs)?,
    };
    if count == 0 {
        return Ok(None);
    }
    // The output needs a level of its own above 0.
    while runs.get(count).is_some_and(|next| next.level <= 1) {
        count += 1;
    }
    let mut picked = bucket.files.iter().filter(|file| file.level <= runs[count - 1].level);
    // Folding a delete with later rows loses it, which would bring the older columns back.
    let folds =
        matches!(options.merge_engine()?, MergeEngine::PartialUpdate | MergeEngine::Aggregation);
    let loses_deletes = folds && !needs_lookup && picked.any(|f| f.may_have_deletes());
    let periodic = options.full_compaction_delta_commits()?.is_some();
    if loses_deletes
        || periodic && options.changelog_producer()? == ChangelogProducer::FullCompaction
    {
        count = runs.len();
    }
    let top_level = options.top_level()?.max(oldest.level);
    Ok(Some(Pick {
        levels: lowest..=runs[count - 1].level,
        output_level: runs.get(count).map_or(top_level, |next| next.level - 1),
        is_full: count == runs.len(),
        drops_deletes: count == runs.len() || options.deletion_vectors()?,
    }))
}

/// How many runs move up so that the next writes find free levels below them: those that fill the
/// lowest levels, if there is a gap after them.
fn count_to_make_room(runs: &[Run]) -> usize {
    let filled = runs.iter().zip(1..).take_while(|(run, level)| run.level == *level).count();
    if filled < runs.len() { filled } else { 0 }
}

/// How many of the newest runs Java's rules merge.
fn count_to_merge(options: &Options, runs: &[Run]) -> Result<usize> {
    let trigger = options.compaction_trigger()?.0 as usize;
    let size = |runs: &[Run]| runs.iter().map(|run| u128::from(run.size)).sum::<u128>();
    let ratio = 100 + u128::from(options.size_ratio()?);
    // Takes in each next run that is no larger, within the ratio, than all those taken.
    let is_too_large =
        |next: &usize| size(&runs[..*next]) * ratio < u128::from(runs[*next].size) * 100;
    let extended =
        |count: usize| (count..runs.len()).find(is_too_large).unwrap_or(runs.len().max(count));
    if runs.len() >= trigger {
        let (newer, oldest) = runs.split_at(runs.len() - 1);
        if size(newer) * 100 > u128::from(options.max_size_amplification()?) * size(oldest) {
            return Ok(runs.len());
        }
        if let count @ 2.. = extended(1) {
            return Ok(count);
        }
    }
    if runs.len() > trigger {
        return Ok(extended(runs.len() - trigger + 1));
    }
    let level_0 = runs.iter().take_while(|run| run.level == 0).count();
    let forced_up = level_0 > 0 && (options.needs_lookup()? || options.force_up_level_0()?);
    Ok(if forced_up { extended(level_0) } else { 0 })
}

/// Whether an option asks for a full compaction before the size rules would.
fn is_due_in_full(table: &Table, bucket: &Bucket, runs: &[Run]) -> Result<bool> {
    let options = table.options();
    let (oldest, newer) = match runs.split_last() {
        Some((oldest, newer)) if oldest.level > 0 => (Some(oldest), newer),
        _ => (None, runs),
    };
    if newer.is_empty() {
        return Ok(false);
    }
    let for_changelog = options.changelog_producer()? == ChangelogProducer::FullCompaction;
    let commits =
        options.full_compaction_delta_commits()?.map(|n| n.0).or(for_changelog.then_some(1));
    let newer_size: u64 = newer.iter().map(|run| run.size).sum();
    let total_size = newer_size + oldest.map_or(0, |run| run.size);
    let last_full =
        bucket.files.iter().filter(|file| oldest.is_some_and(|run| run.level == file.level));
    let last_full = last_full.filter_map(|file| file.created_millis()).max();
    let is_old =
        |interval: i64| last_full.is_none_or(|then| table.storage().now_millis() - then > interval);
    Ok(commits.is_some_and(|commits| newer.len() as u64 >= commits)
        || options.total_size_threshold()?.is_some_and(|limit| total_size < limit.0)
        || options.incremental_size_threshold()?.is_some_and(|limit| newer_size > limit.0)
        || options.optimization_interval()?.is_some_and(|interval| is_old(interval.0)))
}
