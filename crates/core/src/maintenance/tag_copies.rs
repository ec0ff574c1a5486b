//! Keeps a table's old tags readable by Java, once it has got deletion vectors or fixed buckets.
//!
//! Java reads a tag under the table's present options. With vectors it skips level 0 and merges
//! nothing, and with fixed buckets it looks for a key in the first of several dynamic ones. So such a
//! tag gets a copy of its rows in one level. It goes on naming its old files, with every row
//! marked as deleted, since Java's expiry takes a tag's files to be those of its snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use headwater_base::Result;
use headwater_spec::options::keys;
use headwater_spec::{
    BinaryRow, BucketChange, BucketMode, Changes, DataFileMeta, FileKind, Files, ManifestEntry,
    Options, Snapshot, TableSchema,
};
use itertools::Itertools;

use super::cleanup::{branch_from_tag, release};
use crate::commit::Replace;
use crate::scan::{ScanFilter, SplitFile};
use crate::storage::Staging;
use crate::table::Table;
use crate::transaction::{Transaction, copy_rows};
use crate::write::{DeletedRows, Destination, update_vectors};

/// What some tags are to become. Dropping it deletes the new files.
pub struct TagCopies(Vec<(Vec<String>, SnapshotCopy)>);

/// A snapshot's rows, in the form in which Java reads them now.
pub struct SnapshotCopy {
    original: Arc<Snapshot>,
    pub snapshot: Arc<Snapshot>,
    stagings: Vec<Arc<Staging>>,
}

impl TagCopies {
    /// For the tags that Java would misread under the options of `table`.
    pub async fn prepare(table: &Table) -> Result<Self> {
        let mut copies = Vec::new();
        if !table.schema().has_primary_key() || !table.options().deletion_vectors()? {
            return Ok(Self(copies));
        }
        let mut tags = table.tags().list().await?;
        tags.sort_by_key(|tag| tag.value.snapshot.id);
        for same in tags.chunk_by(|a, b| a.value.snapshot == b.value.snapshot) {
            let names = same.iter().map(|tag| tag.name.clone()).collect_vec();
            let snapshot = &same[0].value.snapshot;
            let copy = SnapshotCopy::of(table, snapshot).await?;
            copies.extend(copy.map(|copy| (names, copy)));
        }
        Ok(Self(copies))
    }

    /// Replaces the tags that a conversion has left as they were, since it was cut short.
    pub async fn update(table: &Table) -> Result<()> {
        let copies = Self::prepare(table).await?;
        if copies.0.is_empty() {
            return Ok(());
        }
        table.alone(|table| async move { copies.publish(&table).await }).await
    }

    /// Replaces the tags that are still as they were. `table` holds the exclusive lock.
    pub async fn publish(self, table: &Table) -> Result<()> {
        for (names, copy) in self.0 {
            for name in names {
                let tag = table.tags().get(&name).await?;
                let Some(mut tag) = tag.filter(|tag| tag.snapshot == copy.original) else {
                    continue;
                };
                // Java's expiry would no longer spare the first manifest list of the branch.
                if let Some(branch) = branch_from_tag(table, &name, &copy.original, None).await? {
                    tracing::warn!(
                        "table {}: other engines must read the tag '{name}' in the branch '{branch}'",
                        table.name()
                    );
                    continue;
                }
                copy.keep();
                tag.snapshot = Arc::clone(&copy.snapshot);
                let released = [copy.original.without_changelog()];
                release(table, &released, table.tags().replace(&name, &tag)).await?;
            }
        }
        Ok(())
    }
}

impl SnapshotCopy {
    /// `None` if Java reads the snapshot rightly under the options of `table`.
    pub async fn of(table: &Table, original: &Arc<Snapshot>) -> Result<Option<Self>> {
        if !table.schema().has_primary_key() || !table.options().deletion_vectors()? {
            return Ok(None);
        }
        if original.schema_id < table.schema().first_schema_id() {
            return Ok(None);
        }
        let schema = table.schemas().get(original.schema_id).await?;
        let source = table.at(Some(Arc::clone(original))).in_schema(schema);
        let had_vectors = source.options().deletion_vectors()?;
        let loses_index = source.schema().bucket_mode()? == BucketMode::Dynamic
            && table.schema().bucket_mode()? != BucketMode::Dynamic;
        if had_vectors && !loses_index || source.check_writable().is_err() {
            return Ok(None);
        }
        let files = source.files().await?;
        let partitions = misread_partitions(&files, had_vectors, loses_index);
        if partitions.is_empty() {
            return Ok(None);
        }

        let old = || partitions.iter().flat_map(|partition| files.partition(partition));
        let old_files = || old().flat_map(|(_, bucket)| &bucket.files);
        let free_level = old_files().map(|file| file.level).max().unwrap_or(0).saturating_add(1);
        let options = Options::default()
            .with(keys::bucket, source.options().bucket()?.max(1))
            .with(keys::deletion_vectors, true)
            .with(keys::num_levels, free_level.max(table.options().top_level()?).saturating_add(1));
        let target = source.clone().with_options(&options);
        let mut transaction = Transaction::begin(&target, Replace::WrittenPartitions).await?;
        let (everything, job) = (ScanFilter::default(), table.job(old_files(), 1));
        let as_they_are = |batch: &RecordBatch| Ok(batch.columns().to_vec());
        copy_rows(&source, &everything, &partitions, as_they_are, &mut transaction, job).await?;
        let mut commit = transaction.prepare().await?;

        let destination = Destination::new(&target)?;
        for (id, bucket) in old() {
            let whole = |file: &Arc<DataFileMeta>| {
                (file.file_name.clone(), (0..file.row_count as u32).collect())
            };
            let deleted: DeletedRows = bucket.files.iter().map(whole).collect();
            let change = commit.changes.entry(id.clone()).or_default();
            update_vectors(&destination, id, bucket, deleted, change).await?;
        }
        let snapshot = with_changes(&source, original, &commit.changes, &destination).await?.into();
        commit.stagings.push(destination.staging);
        commit.sync().await?;
        Ok(Some(Self { original: Arc::clone(original), snapshot, stagings: commit.stagings }))
    }

    /// Gives the new files up to a tag that may name them.
    pub fn keep(&self) {
        self.stagings.iter().for_each(|staging| drop(staging.keep()));
    }
}

fn misread_partitions(files: &Files, had_vectors: bool, loses_index: bool) -> BTreeSet<BinaryRow> {
    let misread = files.iter().filter(|(id, bucket)| {
        let mut live = SplitFile::all(bucket);
        live.retain(|file| file.live_rows() != Some(0));
        let levels = || live.iter().map(|file| file.meta.level);
        !had_vectors && (levels().contains(&0) || !levels().all_equal())
            || loses_index && id.bucket > 0 && !live.is_empty()
    });
    misread.map(|(id, _)| id.partition.clone()).collect()
}

/// The same commit, as if its table had had these further files and vectors from the start.
async fn with_changes(
    source: &Table,
    original: &Snapshot,
    changes: &Changes,
    Destination { staging, .. }: &Destination,
) -> Result<Snapshot> {
    let added = |(id, change): (_, &BucketChange)| {
        let entry = |file| ManifestEntry::new(FileKind::Add, id, change.total_buckets, file);
        change.added.iter().map(entry).collect_vec()
    };
    let (store, entries) = (source.manifests(), changes.iter().flat_map(added).collect_vec());
    let (new, mut drafts) = store.draft_manifests(staging, source.schema(), &entries)?;
    let old = store.list(original.base()).await?;
    let list = store.draft_list_for_tag(&[&old[..], &new].concat())?;
    let mut files = Files::clone(&*source.files().await?);
    files.apply(changes);
    let index = store.draft_index(staging, files.index_entries())?;
    let rows: i64 = entries.iter().map(|entry| entry.file.row_count).sum();
    let snapshot = Snapshot {
        base_manifest_list: list.name.clone(),
        base_manifest_list_size: Some(list.size()),
        index_manifest: Some(index.name.clone()),
        total_record_count: original.total_record_count.map(|total| total + rows),
        ..original.clone()
    };
    drafts.extend([list, index]);
    store.write(staging, drafts).await?;
    Ok(snapshot)
}

/// The schema in which a branch goes on from this tag, if the tag is a copy.
pub(super) async fn schema_of_copy(
    table: &Table,
    tagged: &Arc<Snapshot>,
) -> Result<Option<TableSchema>> {
    let source = table.as_of(Arc::clone(tagged)).await?;
    let (files, mut schema) = (source.files().await?, TableSchema::clone(source.schema()));
    let has_vectors = files.iter().any(|(_, bucket)| !bucket.deletion_vectors().is_empty());
    let is_fixed =
        files.iter().any(|(_, bucket)| bucket.total_buckets >= 0 && !bucket.files.is_empty());
    if schema.has_primary_key() && has_vectors {
        schema.options.set(keys::deletion_vectors, "true");
    }
    if schema.bucket_mode()? == BucketMode::Dynamic && is_fixed {
        schema.options.add_default_buckets(&Options::default());
    }
    let (id, time_millis) = (schema.id + 1, table.storage().now_millis());
    Ok((schema != **source.schema()).then_some(TableSchema { id, time_millis, ..schema }))
}
