//! Reading and writing a table's manifests. Their names are unique, so all of them are cached.

use std::sync::Arc;

use bytes::Bytes;
use headwater_base::{Error, Result};
use headwater_spec::manifest::{BLOCK_RECORDS, IndexRecord, ManifestBlocks, avro, partition_stats};
use headwater_spec::{
    FileId, FileKind, Files, IndexManifestEntry, ListRef, ManifestEntry, ManifestFileMeta,
    SimpleStats, Snapshot, TableSchema,
};
use itertools::Itertools;
use serde::de::DeserializeOwned;

use crate::storage::{FileStatus, Location, Staging, Storage, read_all};

/// Roughly what a decoded entry takes, for the cache's accounts.
const ENTRY_BYTES: usize = 1024;
const LIST_PREFIX: &str = "manifest-list-";
/// Snapshot ids start at 1.
const NO_SNAPSHOT: i64 = 0;
/// Part of a table's files is gathered anew for each query, and all of them only once. So a part
/// has to be this many times smaller.
const SMALL_PART: i64 = 16;

type WantedPartitions<'a> = dyn Fn(&SimpleStats) -> bool + Sync + 'a;

/// A table's `manifest` folder, which its branches share.
#[derive(Debug, Clone)]
pub struct ManifestStore {
    storage: Arc<Storage>,
    folder: Location,
}

/// The files of the snapshot that was read or written last. A later one is a few manifests away.
struct KnownFiles {
    delta_manifest_list: String,
    index_manifest: Option<String>,
    manifests: Vec<String>,
    files: Arc<Files>,
}

/// A manifest, or one block of it.
struct Part<'a> {
    manifest: &'a ManifestFileMeta,
    block: Option<(Arc<ManifestBlocks>, usize)>,
}

impl ManifestStore {
    pub fn new(storage: &Arc<Storage>, root: &Location) -> Self {
        Self { storage: Arc::clone(storage), folder: root.join("manifest") }
    }

    /// The location of a manifest, manifest list or index manifest.
    pub fn file(&self, name: &str) -> Result<Location> {
        super::paths::file_in(&self.folder, name)
    }

    pub async fn list(&self, (name, size): ListRef<'_>) -> Result<Arc<Vec<ManifestFileMeta>>> {
        self.read(name, size, Some).await
    }

    /// The manifests that make up a snapshot, oldest first.
    pub async fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFileMeta>> {
        let (base, delta) =
            futures::try_join!(self.list(snapshot.base()), self.list(snapshot.delta()))?;
        Ok(base.iter().chain(delta.iter()).cloned().collect())
    }

    /// The entries of each of these manifests.
    pub async fn entries(
        &self,
        manifests: &[ManifestFileMeta],
    ) -> Result<Vec<Arc<Vec<ManifestEntry>>>> {
        read_all(manifests.iter().map(|manifest| self.entries_of(manifest)).collect()).await
    }

    async fn entries_of(&self, manifest: &ManifestFileMeta) -> Result<Arc<Vec<ManifestEntry>>> {
        self.read(&manifest.file_name, Some(manifest.file_size), Some).await
    }

    /// The live index files of a snapshot.
    pub async fn index(&self, snapshot: &Snapshot) -> Result<Arc<Vec<IndexManifestEntry>>> {
        let Some(name) = &snapshot.index_manifest else { return Ok(Arc::default()) };
        let live = |record: IndexRecord| (record.kind == FileKind::Add).then(|| record.into());
        self.read(name, None, live).await
    }

    /// The live files of a snapshot.
    pub async fn files(&self, snapshot: &Snapshot) -> Result<Arc<Files>> {
        self.files_where(snapshot, None).await
    }

    /// The live files of a snapshot, for a caller that needs only the partitions within the bounds
    /// that `wanted` accepts. Other partitions may be there too, whole or in part.
    pub async fn files_where(
        &self,
        snapshot: &Snapshot,
        wanted: Option<&WantedPartitions<'_>>,
    ) -> Result<Arc<Files>> {
        let known = self.storage.cache().get::<KnownFiles>(&self.folder.to_string());
        if let Some(known) = &known
            && known.delta_manifest_list == snapshot.delta_manifest_list
            && known.index_manifest == snapshot.index_manifest
        {
            return Ok(Arc::clone(&known.files));
        }
        let (manifests, index) =
            futures::try_join!(self.manifests(snapshot), self.index(snapshot))?;
        let is_prefix = |known: &Arc<KnownFiles>| {
            let names = manifests.iter().map(|meta| &meta.file_name);
            names.take(known.manifests.len()).eq(&known.manifests)
        };
        let known = known.filter(is_prefix);
        if let (None, Some(wanted)) = (&known, wanted)
            && let Some(entries) = self.few_entries(&manifests, wanted).await?
        {
            let entries = entries.iter().flat_map(|entries| entries.iter());
            return Ok(Arc::new(Files::from_entries(entries, &index)));
        }
        let (mut files, unread) = match known {
            Some(known) => (Files::clone(&known.files), &manifests[known.manifests.len()..]),
            None => (Files::default(), &manifests[..]),
        };
        files.replay(self.entries(unread).await?.iter().flat_map(|entries| entries.iter()));
        files.set_index(&index);
        let files = Arc::new(files);
        self.remember(snapshot, &manifests, Arc::clone(&files));
        Ok(files)
    }

    /// The entries that may be of wanted partitions, in order, if they are a small part of all.
    async fn few_entries(
        &self,
        manifests: &[ManifestFileMeta],
        wanted: &WantedPartitions<'_>,
    ) -> Result<Option<Vec<Arc<Vec<ManifestEntry>>>>> {
        let candidates = manifests.iter().filter(|meta| wanted(&meta.partition_stats));
        let searches = candidates.map(|meta| self.parts(meta, wanted)).collect();
        let parts = read_all(searches).await?.into_iter().flatten().collect_vec();
        let size = |part: &Part| match part.block {
            Some(_) => BLOCK_RECORDS as i64,
            None => part.manifest.num_entries(),
        };
        let all = manifests.iter().map(ManifestFileMeta::num_entries).fold(0, i64::saturating_add);
        if parts.iter().map(size).fold(0, i64::saturating_add) > all / SMALL_PART {
            return Ok(None);
        }
        read_all(parts.into_iter().map(|part| self.part_entries(part)).collect()).await.map(Some)
    }

    async fn parts<'a>(
        &self,
        manifest: &'a ManifestFileMeta,
        wanted: &WantedPartitions<'_>,
    ) -> Result<Vec<Part<'a>>> {
        let whole = vec![Part { manifest, block: None }];
        if manifest.num_entries() <= BLOCK_RECORDS as i64 {
            return Ok(whole);
        }
        let file = self.file(&manifest.file_name)?;
        let (name, size) = (file.to_string(), manifest.file_size);
        let load = move || async move {
            let content = read_whole(&file, Some(size)).await?;
            let blocks = ManifestBlocks::open(content).map_err(|error| error.in_file(&file))?;
            let bytes = blocks.bytes();
            Ok((blocks, bytes))
        };
        let blocks = self.storage.cache().get_or_load(&name, load).await?;
        if blocks.partitions.is_empty() {
            return Ok(whole);
        }
        let part = |number| Part { manifest, block: Some((Arc::clone(&blocks), number)) };
        Ok(blocks.partitions.iter().positions(wanted).map(part).collect())
    }

    async fn part_entries(&self, part: Part<'_>) -> Result<Arc<Vec<ManifestEntry>>> {
        let Some((blocks, number)) = part.block else {
            return self.entries_of(part.manifest).await;
        };
        let file = self.file(&part.manifest.file_name)?;
        let name = format!("{file}/{number}");
        let load = move || async move {
            let entries = blocks.entries(number).map_err(|error| error.in_file(&file))?;
            Ok((entries, BLOCK_RECORDS * ENTRY_BYTES))
        };
        self.storage.cache().get_or_load(&name, load).await
    }

    /// Notes the files of a snapshot that is made of `manifests`.
    pub fn remember(&self, snapshot: &Snapshot, manifests: &[ManifestFileMeta], files: Arc<Files>) {
        // The entries themselves are charged to their manifests.
        let bytes = files.num_files() * ENTRY_BYTES / 4;
        let known = KnownFiles {
            delta_manifest_list: snapshot.delta_manifest_list.clone(),
            index_manifest: snapshot.index_manifest.clone(),
            manifests: manifests.iter().map(|meta| meta.file_name.clone()).collect(),
            files,
        };
        self.storage.cache().insert(&self.folder.to_string(), Arc::new(known), bytes);
    }

    /// How many entries fill a manifest of the target size.
    pub fn entries_per_manifest(&self, schema: &TableSchema) -> Result<usize> {
        const ENCODED_ENTRY_BYTES: u64 = 128;
        Ok((schema.options.manifest_target_size()?.0 / ENCODED_ENTRY_BYTES).max(1) as usize)
    }

    /// Encodes entries as manifests of about the target size. Nothing is written until the
    /// returned drafts are.
    pub fn draft_manifests(
        &self,
        staging: &Staging,
        schema: &TableSchema,
        entries: &[ManifestEntry],
    ) -> Result<(Vec<ManifestFileMeta>, Vec<Draft>)> {
        // By partition, so that bounds prune. The sort is stable, which keeps each bucket's entries
        // in their order.
        let partition_fields = schema.partition_fields()?;
        let mut entries = entries.to_vec();
        entries.sort_by_cached_key(|e| (e.partition.decode(&partition_fields).ok(), e.bucket));
        let draft = |entries: &[ManifestEntry]| {
            let content = ManifestBlocks::encode(&partition_fields, entries)?;
            let draft = self.draft(staging.next_name("manifest-"), content, entries.to_vec());
            Ok((summarize(&draft, schema, entries)?, draft))
        };
        entries.chunks(self.entries_per_manifest(schema)?).map(draft).collect()
    }

    /// A list's number is the id of its snapshot, by which [`Self::own_lists`] knows it.
    pub fn draft_list(&self, snapshot_id: i64, manifests: &[ManifestFileMeta]) -> Result<Draft> {
        let content = avro::encode(&avro::MANIFEST_LIST, manifests)?;
        let name = format!("{LIST_PREFIX}{}-{snapshot_id}", FileId::new(self.storage.unique_id()));
        Ok(self.draft(name, content, manifests.to_vec()))
    }

    /// A list that no commit will publish, so that nobody waits for one.
    pub fn draft_list_for_tag(&self, manifests: &[ManifestFileMeta]) -> Result<Draft> {
        self.draft_list(NO_SNAPSHOT, manifests)
    }

    /// The lists that our commits have put on an object store, each with the id that it was meant for.
    pub async fn own_lists(&self) -> Result<Vec<(FileStatus, i64)>> {
        let listed = self.folder.tags_after(LIST_PREFIX).await?.into_iter().flatten();
        Ok(listed
            .filter_map(|list| FileId::parse(list.location.name()).map(|(_, id)| (list, id as i64)))
            .filter(|(_, id)| *id != NO_SNAPSHOT)
            .collect())
    }

    pub fn draft_index(
        &self,
        staging: &Staging,
        entries: Vec<IndexManifestEntry>,
    ) -> Result<Draft> {
        let records = entries.iter().map(IndexRecord::from).collect_vec();
        let content = avro::encode(&avro::INDEX_MANIFEST, &records)?;
        Ok(self.draft(staging.next_name("index-manifest-"), content, entries))
    }

    /// Writes drafts side by side, which on an object store takes one round trip.
    pub async fn write(&self, staging: &Arc<Staging>, drafts: Vec<Draft>) -> Result<()> {
        let writes = drafts
            .into_iter()
            .map(|draft| staging.put(self.folder.join(draft.name), draft.content));
        futures::future::try_join_all(writes).await.map(drop)
    }

    fn draft<T: Send + Sync + 'static>(
        &self,
        name: String,
        content: Vec<u8>,
        records: Vec<T>,
    ) -> Draft {
        let bytes = records.len() * ENTRY_BYTES;
        self.storage.cache().insert(&self.folder.join(&name).to_string(), Arc::new(records), bytes);
        Draft { name, content }
    }

    async fn read<R: DeserializeOwned + 'static, T: Send + Sync + 'static>(
        &self,
        name: &str,
        size: Option<u64>,
        convert: fn(R) -> Option<T>,
    ) -> Result<Arc<Vec<T>>> {
        let file = self.file(name)?;
        let name = file.to_string();
        let load = move || async move {
            let bytes = read_whole(&file, size).await?;
            let records = avro::decode(&bytes).map_err(|error| error.in_file(&file))?;
            let weight = records.len() * ENTRY_BYTES;
            Ok((records.into_iter().filter_map(convert).collect_vec(), weight))
        };
        self.storage.cache().get_or_load(&name, load).await
    }
}

async fn read_whole(file: &Location, size: Option<u64>) -> Result<Bytes> {
    let bytes = file.read().await?;
    match size.filter(|size| *size != bytes.len() as u64) {
        Some(size) => Err(Error::corrupt(file, format!("it has {} of {size} bytes", bytes.len()))),
        None => Ok(bytes),
    }
}

/// An encoded file of the manifest folder that is yet to be written.
pub struct Draft {
    pub name: String,
    content: Vec<u8>,
}

impl Draft {
    pub fn size(&self) -> u64 {
        self.content.len() as u64
    }
}

fn summarize(
    draft: &Draft,
    schema: &TableSchema,
    entries: &[ManifestEntry],
) -> Result<ManifestFileMeta> {
    let added = entries.iter().filter(|entry| entry.kind == FileKind::Add).count();
    let buckets = entries.iter().map(|entry| entry.bucket);
    let levels = entries.iter().map(|entry| entry.file.level);
    Ok(ManifestFileMeta {
        version: ManifestFileMeta::VERSION,
        file_name: draft.name.clone(),
        file_size: draft.size(),
        num_added_files: added as i64,
        num_deleted_files: (entries.len() - added) as i64,
        partition_stats: partition_stats(&schema.partition_fields()?, entries)?,
        schema_id: schema.id,
        min_bucket: buckets.clone().min(),
        max_bucket: buckets.max(),
        min_level: levels.clone().min(),
        max_level: levels.max(),
        min_row_id: None,
        max_row_id: None,
    })
}
