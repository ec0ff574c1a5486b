//! Keeps the list of manifests short, without rewriting the whole table's entries each time.

use itertools::Itertools;

use crate::error::Result;
use crate::metadata::{Draft, FileKind, ManifestEntry, ManifestFileMeta};
use crate::storage::Staging;
use crate::table::Table;

/// The same files in fewer manifests, once `manifest.merge-min-count` small ones have piled up.
pub async fn merge(
    table: &Table,
    staging: &Staging,
    mut manifests: Vec<ManifestFileMeta>,
) -> Result<(Vec<ManifestFileMeta>, Vec<Draft>)> {
    let full = table.manifests().entries_per_manifest(table.schema())? as i64;
    let small = manifests.iter().filter(|manifest| manifest.num_entries() < full).count();
    if (small as u64) < table.options().manifest_merge_min_count()?.0.max(2) {
        return Ok((manifests, Vec::new()));
    }
    let start = start_of_merge(&manifests);
    let entries = table.manifests().entries(&manifests.split_off(start)).await?;
    let merged = ManifestEntry::merge(entries.iter().flat_map(|entries| entries.iter()));
    let mut merged =
        merged.into_iter().filter(|e| start > 0 || e.kind == FileKind::Add).cloned().collect_vec();
    // By partition, so that a manifest's bounds prune. The sort is stable, which keeps each
    // bucket's files in the order in which they were added.
    let fields = table.schema().partition_fields()?;
    merged.sort_by_cached_key(|entry| (entry.partition.decode(&fields).ok(), entry.bucket));
    let (new, drafts) = table.manifests().draft_manifests(staging, table.schema(), &merged)?;
    manifests.extend(new);
    Ok((manifests, drafts))
}

/// The newest manifests are merged, back to the first that is more than twice their size. Each
/// entry is therefore rewritten only a logarithmic number of times.
fn start_of_merge(manifests: &[ManifestFileMeta]) -> usize {
    let (mut start, mut newer) = (0, 0_i64);
    let tolerated = manifests.len() / 2;
    for (index, manifest) in manifests.iter().enumerate().rev() {
        if index < tolerated && manifest.num_entries() > newer.saturating_mul(2) {
            start = index + 1;
            break;
        }
        newer = newer.saturating_add(manifest.num_entries());
    }
    start
}
