//! Spares a bucket's first load from being rewritten by its first compaction.
//!
//! A compaction must take all of level 0. While the load is still there, merging a few small
//! upserts would therefore rewrite the whole bucket. Moving the load to the top level costs nothing.

use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::options::ChangelogProducer;
use headwater_spec::{Bucket, BucketChange, DataFileMeta, FileSource};

use crate::scan::KeyedFile;
use crate::table::Table;

/// A smaller file is as quickly rewritten.
const MIN_BYTES: u64 = 1 << 20;

/// The upgrade of the oldest files of a bucket that has only level 0, if they are large, do not
/// overlap, and need nothing done to them on the way up.
pub fn upgrade(
    table: &Table,
    bucket: &Bucket,
    files: &[KeyedFile],
    top_level: i32,
) -> Result<BucketChange> {
    let mut change = BucketChange::new(bucket.total_buckets);
    let options = table.options();
    if files.iter().any(|file| file.file.meta.level > 0)
        || options.needs_lookup()?
        || options.changelog_producer()? == ChangelogProducer::FullCompaction
    {
        return Ok(change);
    }
    let mut by_age: Vec<_> = files.iter().collect();
    by_age.sort_by_key(|file| file.file.meta.max_sequence_number);
    for (taken, file) in by_age.iter().enumerate() {
        let meta = &file.file.meta;
        if meta.file_size < MIN_BYTES
            || meta.may_have_deletes()
            || by_age[..taken].iter().any(|older| older.overlaps(file))
        {
            break;
        }
        change.removed.push(Arc::clone(meta));
        change.added.push(upgraded(meta, top_level));
    }
    Ok(change)
}

/// A file moved to `level`. A rewrite would give the same rows, so it counts as compacted and can
/// be indexed.
pub fn upgraded(file: &DataFileMeta, level: i32) -> Arc<DataFileMeta> {
    Arc::new(DataFileMeta { level, file_source: Some(FileSource::Compact), ..file.clone() })
}
