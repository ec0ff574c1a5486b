//! Lookup compaction: new rows meet the rows that they replace, on their way out of level 0.
//!
//! For each key, the old row is looked up, marked in its file's deletion vector, merged with the
//! new versions and reported in the changelog, as far as the table asks for each. The
//! `full-compaction` changelog is the same thing, with everything below the top level as new.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::async_try_stream;
use futures::{StreamExt, TryStreamExt};
use headwater_base::Result;
use headwater_spec::options::{ChangelogProducer, MergeEngine};
use headwater_spec::{BucketChange, BucketId, DataFileMeta};
use itertools::Itertools;
use tokio::sync::Mutex;

use super::universal::Pick;
use crate::memory::Budget;
use crate::merge::{BatchStream, Key, Merged, Merger, Versions, changelog, windows};
use crate::read::{Hits, Lookup, TableRead};
use crate::scan::{KeyedFile, Predicate, sorted_runs};
use crate::write::{DeletedRows, Destination, FileRole, RollingWriter};

type Merge = fn(&Merger, &[Versions]) -> Result<Merged>;

pub struct LookupCompaction {
    destination: Destination,
    id: BucketId,
    merger: Arc<Merger>,
    /// Files below this level hold new rows.
    newest_older_level: i32,
    older: Vec<KeyedFile>,
    lookup: Lookup,
    marks_old_rows: bool,
    keeps_first_row: bool,
    is_to_top: bool,
    /// The most old rows that are fetched at once.
    fetched_bytes: usize,
    pub has_changelog: bool,
    /// The columns that must differ for an update to be reported, if any must.
    compared: Option<Vec<usize>>,
    output: Mutex<(DeletedRows, Option<RollingWriter>)>,
}

impl LookupCompaction {
    /// `None` if this compaction has no use for old rows.
    pub fn new(
        destination: &Destination,
        id: &BucketId,
        merger: &Arc<Merger>,
        files: &[KeyedFile],
        pick: &Pick,
    ) -> Result<Option<Arc<Self>>> {
        let (schema, options) = (destination.table.schema(), destination.table.options());
        let producer = options.changelog_producer()?;
        let newest_older_level = match producer {
            _ if options.needs_lookup()? => 1,
            ChangelogProducer::FullCompaction if pick.is_full => pick.output_level,
            _ => return Ok(None),
        };
        let has_changelog =
            matches!(producer, ChangelogProducer::Lookup | ChangelogProducer::FullCompaction);
        let writer =
            has_changelog.then(|| RollingWriter::new(destination, id, FileRole::Changelog));
        let ignored = options.changelog_deduplicate_ignore()?.0;
        let compared = schema.fields.iter().positions(|field| !ignored.contains(&field.name));

        let mut older = files.to_vec();
        older.retain(|file| file.file.meta.level >= newest_older_level);
        if merger.newest_replaces() && !has_changelog {
            // An old row in a picked file is dropped by the rewrite, and needs no mark.
            older.retain(|file| !pick.includes(&file.file.meta));
        }
        Ok(Some(Arc::new(Self {
            destination: destination.clone(),
            id: id.clone(),
            merger: Arc::clone(merger),
            newest_older_level,
            lookup: Lookup::new(&destination.table, id, older.clone())?,
            older,
            marks_old_rows: options.deletion_vectors()?,
            keeps_first_row: options.merge_engine()? == MergeEngine::FirstRow,
            is_to_top: pick.is_full,
            fetched_bytes: 4 * Budget::of(&destination.table, "LookupCompaction").batch_bytes(),
            has_changelog,
            compared: options.changelog_deduplicate()?.then(|| compared.collect()),
            output: Mutex::new((DeletedRows::new(), writer.transpose()?)),
        })))
    }

    pub fn applies_to(&self, file: &DataFileMeta) -> bool {
        file.level < self.newest_older_level
    }

    /// Whether the file's rows come out of it as they went in.
    pub fn leaves_rows_of(&self, file: &KeyedFile) -> bool {
        let (merger, meta) = (&self.merger, &file.file.meta);
        // Java moves a file of inserts to the top level as it is.
        let is_folded = meta.may_have_deletes() && merger.alters_lone_row(true)
            || !self.is_to_top && merger.alters_lone_row(false);
        !self.applies_to(meta)
            || merger.newest_replaces()
            || !is_folded && !self.meets_old_rows(file)
    }

    /// Looks up the keys of a file that keeps its rows, for the vectors and the changelog alone.
    pub async fn in_place(self: &Arc<Self>, file: &KeyedFile) -> Result<()> {
        let schema = self.destination.table.schema();
        let merger = match self.has_changelog {
            true => Arc::clone(&self.merger),
            false if self.meets_old_rows(file) => Arc::new(Merger::new(schema, &[])?),
            false => return Ok(()),
        };
        let rows = self.stream(merger, vec![file.clone()], Merger::merge).await?;
        rows.try_for_each(|_| async { Ok(()) }).await
    }

    /// The whole new row of each key in these files, in key order.
    pub async fn rows(self: &Arc<Self>, files: Vec<KeyedFile>) -> Result<BatchStream> {
        self.stream(Arc::clone(&self.merger), files, Merger::merge_for_lookup).await
    }

    /// Adds the changelog to `change`, and returns the rows that were replaced.
    pub async fn finish(&self, change: &mut BucketChange) -> Result<DeletedRows> {
        let (deleted_rows, changelog) = std::mem::take(&mut *self.output.lock().await);
        if let Some(changelog) = changelog {
            change.changelog.extend(changelog.finish().await?);
        }
        Ok(deleted_rows)
    }

    fn meets_old_rows(&self, file: &KeyedFile) -> bool {
        self.older.iter().any(|old| old.overlaps(file))
    }

    async fn stream(
        self: &Arc<Self>,
        merger: Arc<Merger>,
        files: Vec<KeyedFile>,
        merge: Merge,
    ) -> Result<BatchStream> {
        let layout = Arc::clone(merger.layout());
        let read = TableRead::new(&self.destination.table, layout.value_fields());
        let runs = read.runs(&self.id, &sorted_runs(files), &layout, &Predicate::TRUE).await?;
        let shared = Arc::clone(self);
        let mut windows = windows(Arc::clone(&layout), runs);
        let rows_out = async_try_stream(move |mut output| async move {
            let needs_old_rows = shared.has_changelog || !merger.newest_replaces();
            while let Some(window) = windows.try_next().await? {
                let mut waiting = vec![window];
                while let Some(new) = waiting.pop() {
                    // The new rows alone may add up to more than fits, so a fold has to wait.
                    let newest =
                        if merger.folds() { merger.overlay(&new) } else { merger.merge(&new)? };
                    let newest = newest.into_versions(&layout)?;
                    let hits = shared.lookup.find(&layout, &newest).await?;
                    let bytes: usize = hits.iter().map(|hit| hit.bytes).sum();
                    if needs_old_rows && bytes > shared.fetched_bytes && newest.keys.len() > 1 {
                        waiting.extend(halves(&new, newest.keys.get(newest.keys.len() / 2)));
                        continue;
                    }
                    let fetched = if needs_old_rows { &hits[..] } else { &[] };
                    let before = shared.lookup.fetch(&layout, fetched).await?;
                    let after =
                        match merger.folds() || !merger.newest_replaces() && !before.is_empty() {
                            true => shared.merged(&merger, merge, &before, &new)?,
                            false => newest,
                        };
                    output.emit(shared.report(&merger, hits, &before, after).await?).await;
                }
            }
            Ok(())
        });
        Ok(rows_out.boxed())
    }

    fn merged(
        &self,
        merger: &Merger,
        merge: Merge,
        before: &[Versions],
        new: &[Versions],
    ) -> Result<Versions> {
        let merged = merge(merger, &[before, new].concat())?;
        let merged =
            if self.keeps_first_row { merged.without_first_inputs(before.len()) } else { merged };
        merged.into_versions(merger.layout())
    }

    /// Notes the old rows as deleted, and writes the changelog. Returns the new rows.
    async fn report(
        &self,
        merger: &Merger,
        hits: Vec<Hits>,
        before: &[Versions],
        after: Versions,
    ) -> Result<RecordBatch> {
        let (deleted_rows, writer) = &mut *self.output.lock().await;
        for hit in hits.into_iter().filter(|_| self.marks_old_rows) {
            *deleted_rows.entry(hit.file.meta.file_name.clone()).or_default() |= hit.rows;
        }
        if let Some(writer) = writer {
            let before = merger.overlay(before).into_versions(merger.layout())?;
            writer.write(changelog(&before, &after, self.compared.as_deref())?).await?;
        }
        Ok(after.batch)
    }
}

/// The rows from `middle` on, and those before it.
fn halves(window: &[Versions], middle: Key) -> [Vec<Versions>; 2] {
    let cut = |run: &Versions| {
        let at = run.keys.seek(0, |key| key < middle);
        (run.slice(at, run.keys.len() - at), run.slice(0, at))
    };
    let (later, earlier) = window.iter().map(cut).unzip();
    [later, earlier]
}
