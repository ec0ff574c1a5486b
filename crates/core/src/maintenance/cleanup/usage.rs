//! Which files some snapshots use and another does not, at a cost that follows their difference.
//!
//! A snapshot uses a data file if its manifests add the file's name more often than they delete
//! it. Manifests that two snapshots share cancel out, so only the others are read. This needs no
//! assumption about how the snapshots are related, or about the order of a manifest's entries.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::{
    BucketId, DataFileMeta, FileKind, IndexManifestEntry, ManifestFileMeta, Snapshot,
};
use itertools::Itertools;

use crate::metadata::file_in;
use crate::metadata::offsets::BUCKET_OFFSETS;
use crate::storage::{CONCURRENCY, Location, read_all};
use crate::table::Table;

/// Files by name. Names are unique, and unlike paths they have only one spelling.
pub type UsedFiles = BTreeMap<String, UsedFile>;

/// What it takes to find a file that a snapshot uses.
#[derive(Debug, Clone)]
pub enum UsedFile {
    /// A file in this folder of the table.
    In(&'static str),
    /// A data or changelog file, or one of its extra files.
    Data(BucketId, Arc<DataFileMeta>),
    Index(IndexManifestEntry),
}

impl UsedFile {
    pub fn locate(&self, table: &Table, name: &str) -> Result<Location> {
        match self {
            Self::In(folder) => file_in(&table.root().join(folder), name),
            Self::Data(id, meta) if meta.file_name == name => table.paths().data_file(id, meta),
            Self::Data(id, meta) => file_in(&table.paths().data_file(id, meta)?.parent(), name),
            Self::Index(IndexManifestEntry { partition, bucket, file }) => {
                let id = BucketId { partition: partition.clone(), bucket: *bucket };
                table.paths().index_file(&id, file)
            }
        }
    }
}

/// The files that any of `snapshots` uses and `anchor` does not. It is fastest if each snapshot
/// is close to the one before it.
pub async fn files_beyond(
    table: &Table,
    anchor: Option<&Arc<Snapshot>>,
    snapshots: &[Arc<Snapshot>],
) -> Result<UsedFiles> {
    let mut found = UsedFiles::new();
    if snapshots.is_empty() {
        return Ok(found);
    }
    let mut previous = match anchor {
        Some(anchor) => parts_of(table, anchor).await?,
        None => Parts::new(),
    };
    // How many more times than the anchor the present snapshot uses each file.
    let mut surplus = HashMap::<String, i64>::new();
    let reads = snapshots.iter().map(|snapshot| parts_of(table, snapshot)).collect_vec();
    let mut steps = stream::iter(reads).buffered(CONCURRENCY);
    while let Some(parts) = steps.try_next().await? {
        let reads = [(&parts, &previous, 1), (&previous, &parts, -1)].map(|(own, other, sign)| {
            let differing = own.iter().filter(|(name, _)| !other.contains_key(*name));
            differing.map(|(name, part)| part.uses(table, name, sign)).collect_vec()
        });
        let uses = read_all(reads.into_iter().flatten().collect()).await?;
        let uses = uses.into_iter().flatten().collect_vec();
        for (name, _, count) in &uses {
            *surplus.entry(name.clone()).or_default() += count;
        }
        let beyond = uses.into_iter().filter(|(name, ..)| surplus[name] > 0);
        found.extend(beyond.map(|(name, file, _)| (name, file)));
        previous = parts;
    }
    Ok(found)
}

/// The files that a snapshot or its manifest lists name, by their names.
type Parts = BTreeMap<String, Part>;

enum Part {
    /// A file in this folder of the table that leads to no further part.
    Leaf(&'static str),
    Manifest(ManifestFileMeta),
    IndexManifest(Arc<Snapshot>),
}

const MANIFEST: &str = "manifest";
pub(super) const OFFSETS: &str = "metadata";

async fn parts_of(table: &Table, snapshot: &Arc<Snapshot>) -> Result<Parts> {
    let mut parts = Parts::new();
    for list in [snapshot.base(), snapshot.delta()].into_iter().chain(snapshot.changelog()) {
        parts.insert(list.0.to_owned(), Part::Leaf(MANIFEST));
        for meta in table.manifests().list(list).await?.iter() {
            parts.insert(meta.file_name.clone(), Part::Manifest(meta.clone()));
        }
    }
    if let Some(name) = &snapshot.index_manifest {
        parts.insert(name.clone(), Part::IndexManifest(Arc::clone(snapshot)));
    }
    parts.extend(snapshot.statistics.clone().map(|name| (name, Part::Leaf("statistics"))));
    parts.extend(offsets_file(snapshot).map(|name| (name.to_owned(), Part::Leaf(OFFSETS))));
    Ok(parts)
}

/// The name of the file with a realtime table's offsets, if the snapshot has one.
pub(super) fn offsets_file(snapshot: &Snapshot) -> Option<&str> {
    snapshot.properties.as_ref()?.get(BUCKET_OFFSETS)?.rsplit('/').next()
}

impl Part {
    /// The part itself and the files that it names, each with `sign`, or its opposite if deleted.
    async fn uses(
        &self,
        table: &Table,
        name: &str,
        sign: i64,
    ) -> Result<Vec<(String, UsedFile, i64)>> {
        let folder = if let Self::Leaf(folder) = self { folder } else { MANIFEST };
        let mut uses = vec![(name.to_owned(), UsedFile::In(folder), sign)];
        match self {
            Self::Leaf(_) => {}
            Self::Manifest(meta) => {
                let entries = table.manifests().entries(std::slice::from_ref(meta)).await?;
                for entry in entries.iter().flat_map(|entries| entries.iter()) {
                    let count = if entry.kind == FileKind::Add { sign } else { -sign };
                    for name in [&entry.file.file_name].into_iter().chain(&entry.file.extra_files) {
                        let file = UsedFile::Data(entry.bucket_id(), Arc::clone(&entry.file));
                        uses.push((name.clone(), file, count));
                    }
                }
            }
            Self::IndexManifest(snapshot) => {
                let entries = table.manifests().index(snapshot).await?;
                for entry in entries.iter().unique_by(|entry| &entry.file.file_name) {
                    uses.push((entry.file.file_name.clone(), UsedFile::Index(entry.clone()), sign));
                }
            }
        }
        Ok(uses)
    }
}
