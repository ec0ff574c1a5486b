//! Brings the payloads of a bucket's BTree indexes up to date with a change.
//!
//! A writer keeps no state of its own: each time, it compares the payloads that the bucket has with
//! those that its levels call for. Missing, stale, duplicate and undefined ones are all one case.

mod build;
mod sort;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketChange, BucketId};

use self::build::build_payload;
use super::Destination;

/// Adds to `change` whatever leaves one payload for each indexed column and level, and no other.
///
/// A build that fails leaves its column uncovered in that level, and nothing else. The errors of
/// those builds are returned.
pub async fn update_payloads(
    destination: &Destination,
    id: &BucketId,
    bucket: &Bucket,
    change: &mut BucketChange,
) -> Result<Vec<Error>> {
    let table = &destination.table;
    let indexes = table.schema().indexes()?;
    if indexes.is_empty() && bucket.index_files.iter().all(|file| file.as_payload().is_none()) {
        return Ok(Vec::new());
    }
    let mut after = bucket.clone();
    after.apply(change);
    let (mut kept, mut failures) = (HashSet::new(), Vec::new());
    for sources in after.index_sources().iter().filter(|sources| sources.row_count() > 0) {
        for index in &indexes {
            if table.was_indexed_as_other_type(&index.field, sources.schema_id()).await? {
                continue;
            }
            if let Some(payload) = after.payload(index.field.id, sources) {
                kept.insert(&payload.file_name);
                continue;
            }
            match build_payload(destination, id, index, sources).await {
                Ok(payload) => change.added_index.push(Arc::new(payload)),
                Err(error) => failures.push(error.context(format_args!(
                    "cannot index column '{}' in level {} of {}",
                    index.field.name,
                    sources.level,
                    table.paths().bucket_path(id)?,
                ))),
            }
        }
    }
    let payloads = after.index_files.iter().filter(|file| file.as_payload().is_some());
    change.removed_index.extend(payloads.filter(|file| !kept.contains(&file.file_name)).cloned());
    Ok(failures)
}
