//! Keeps the list of manifests short, without rewriting the whole table's entries each time.

use headwater_base::Result;
use headwater_spec::{FileKind, ManifestEntry, ManifestFileMeta};
use itertools::Itertools;

use crate::metadata::Draft;
use crate::storage::Staging;
use crate::table::Table;

/// The same files in fewer manifests, once `manifest.merge-min-count` small ones have piled up.
/// With `in_full` all are merged now, which leaves no trace of a removed file.
pub async fn merge(
    table: &Table,
    staging: &Staging,
    mut manifests: Vec<ManifestFileMeta>,
    in_full: bool,
) -> Result<(Vec<ManifestFileMeta>, Vec<Draft>)> {
    let full = table.manifests().entries_per_manifest(table.schema())? as i64;
    let small = manifests.iter().filter(|manifest| manifest.num_entries() < full).count();
    if !in_full && (small as u64) < table.options().manifest_merge_min_count()?.0.max(2) {
        return Ok((manifests, Vec::new()));
    }
    let start = if in_full { 0 } else { start_of_merge(&manifests) };
    let entries = table.manifests().entries(&manifests.split_off(start)).await?;
    let merged = ManifestEntry::merge(entries.iter().flat_map(|entries| entries.iter()));
    let merged =
        merged.into_iter().filter(|e| start > 0 || e.kind == FileKind::Add).cloned().collect_vec();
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
