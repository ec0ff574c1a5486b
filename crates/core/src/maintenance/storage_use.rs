//! Adds up a table's data, changelog and index files by what keeps them on the disk.

use std::collections::{BTreeMap, HashMap};
use std::slice::from_ref;

use headwater_base::Result;

use super::cleanup::{History, UsedFile, UsedFiles, files_beyond};
use crate::metadata::BASE_SUFFIX;
use crate::metadata::offsets::PROPERTIES_CONSUMER;
use crate::table::Table;

/// The files that one holder keeps. Each file counts for only the first of its holders.
#[derive(Debug)]
pub struct StorageUse {
    /// `live`, `tag`, `branch`, `checkpoint` or `snapshots`.
    pub holder: &'static str,
    pub name: Option<String>,
    pub files: usize,
    pub bytes: u64,
    /// Of the files that nothing else keeps, once the snapshots have expired.
    pub exclusive_bytes: u64,
}

type Sizes = BTreeMap<String, u64>;

/// The live files first, and last those that only unexpired snapshots keep.
pub async fn storage_use(table: &Table) -> Result<Vec<StorageUse>> {
    let (own, others): (Vec<_>, Vec<_>) =
        History::load(table).await?.0.into_iter().partition(|b| b.name == table.name().branch);
    let (anchor, own) = (table.snapshot(), own.into_iter().next());
    let (snapshots, tags) = own.map(|own| (own.snapshots, own.tags)).unwrap_or_default();
    let anchor = anchor.map(|latest| latest.without_changelog());
    let beyond = async |snapshots| files_beyond(table, anchor.as_ref(), snapshots).await.map(sizes);

    let live = sizes(files_beyond(table, None, anchor.as_slice()).await?);
    let mut holders = vec![("live", None, live)];
    for (name, tagged) in &tags {
        holders.push(("tag", Some(name.clone()), beyond(from_ref(tagged)).await?));
    }
    let branches: Vec<_> =
        others.iter().map(|branch| (branch.name.clone(), branch.all())).collect();
    for (name, all) in &branches {
        holders.push(("branch", name.clone().or(Some("main".into())), beyond(all).await?));
    }
    let mut checkpoints = BTreeMap::<_, i64>::new();
    for consumer in table.consumers().list().await? {
        let name = consumer.name.strip_suffix(BASE_SUFFIX).unwrap_or(&consumer.name).to_owned();
        let first = checkpoints.entry(name).or_insert(i64::MAX);
        *first = consumer.value.next_snapshot.min(*first);
    }
    for (name, first) in checkpoints.into_iter().filter(|(name, _)| name != PROPERTIES_CONSUMER) {
        let unread = &snapshots[snapshots.partition_point(|snapshot| snapshot.id < first)..];
        holders.push(("checkpoint", Some(name), beyond(unread).await?));
    }
    let mut counts = HashMap::<_, usize>::new();
    for file in holders.iter().flat_map(|(.., files)| files.keys()) {
        *counts.entry(file.clone()).or_default() += 1;
    }
    let ids = snapshots.first().zip(snapshots.last()).map(|(a, b)| format!("{} to {}", a.id, b.id));
    holders.push(("snapshots", ids, beyond(&snapshots).await?));

    let mut counted = std::collections::HashSet::new();
    let add_up = |(holder, name, mut files): (_, _, Sizes)| {
        files.retain(|file, _| counted.insert(file.clone()));
        let is_exclusive = |(file, _): &(&String, _)| counts.get(*file).is_none_or(|n| *n == 1);
        let exclusive_bytes = files.iter().filter(is_exclusive).map(|(_, size)| size).sum();
        StorageUse {
            holder,
            name,
            files: files.len(),
            bytes: files.values().sum(),
            exclusive_bytes,
        }
    };
    Ok(holders.into_iter().map(add_up).collect())
}

/// The metadata knows no other file's size.
fn sizes(files: UsedFiles) -> Sizes {
    let size = |(name, file): (String, UsedFile)| match file {
        UsedFile::Data(_, meta) if meta.file_name == name => Some((name, meta.file_size)),
        UsedFile::Index(entry) => Some((name, entry.file.file_size)),
        _ => None,
    };
    files.into_iter().filter_map(size).collect()
}
