//! Plans a net difference: finds the buckets that differ, and the cheapest way to compare each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{Bucket, BucketId, BucketMode, Datum, RowKind, TableSchema};
use itertools::Itertools;

use super::delta::{Delta, Piece, num_rows};
use super::history::{self, Writes};
use super::keyed::Side;
use super::narrowed::check_version_fits;
use super::view::View;
use super::{Span, Task};
use crate::scan::{ScanFilter, Split, keyed_files, plan_bucket, sections};

/// Keys are looked up while no more than one row in this many is touched. Else all are compared.
const SPARSE: u64 = 4;

/// A bucket whose rows may differ.
struct Changed {
    id: BucketId,
    before: Arc<Bucket>,
    after: Arc<Bucket>,
    delta: Delta,
    writes: Option<Writes>,
}

pub(super) struct Planner<'a> {
    pub before: View,
    pub after: View,
    /// The schema of the changes.
    pub schema: &'a TableSchema,
    pub filter: &'a ScanFilter,
}

/// The tasks that give the net difference. Rows that fail `filter` may be left out, or wrong.
pub async fn plan_difference(span: &Span, filter: &ScanFilter) -> Result<Vec<Task>> {
    let schema = span.schema();
    let before = View::as_queried(&span.before, schema)?;
    Planner { before, after: View::as_queried(&span.after, schema)?, schema, filter }.plan().await
}

impl Planner<'_> {
    pub async fn plan(&self) -> Result<Vec<Task>> {
        let mut changed = self.changed_buckets().await?;
        let ids: BTreeSet<_> = changed.iter().map(|bucket| bucket.id.clone()).collect();
        for view in [&self.before, &self.after] {
            check_version_fits(&view.table, self.schema, &ids).await?;
        }
        if self.is_direct()
            && changed.iter().any(|bucket| bucket.delta.loses_files())
            && !self.has_moved_keys(&changed)?
        {
            let rows = changed.iter().map(|bucket| bucket.delta.num_rows()).sum();
            if let Some(mut writes) = history::writes(&self.before, &self.after, &ids, rows).await?
            {
                changed.iter_mut().for_each(|bucket| bucket.writes = writes.remove(&bucket.id));
            }
        }
        let mut tasks = Vec::new();
        for group in self.groups(changed)? {
            tasks.extend(match self.schema.has_primary_key() {
                true => self.plan_keys(group).await?,
                false => self.plan_rows(group),
            });
        }
        Ok(tasks)
    }

    /// Whether equal files are sure to mean equal rows.
    fn is_direct(&self) -> bool {
        self.before.is_direct && self.after.is_direct
    }

    /// Whether an end is a tag's copy that has gathered the keys of dynamic buckets, which no commit did.
    fn has_moved_keys(&self, changed: &[Changed]) -> Result<bool> {
        let mut states = changed.iter().flat_map(|bucket| [&bucket.before, &bucket.after]);
        Ok(self.schema.bucket_mode()? == BucketMode::Dynamic
            && states.any(|bucket| !bucket.files.is_empty() && bucket.total_buckets >= 0))
    }

    async fn changed_buckets(&self) -> Result<Vec<Changed>> {
        // In this order, since the later files are then a few manifests away from the earlier.
        let (then, now) = (self.before.table.files().await?, self.after.table.files().await?);
        let mut ids = BTreeSet::new();
        for files in [&then, &now] {
            // A key that moves between partitions must be seen in both.
            match self.schema.bucket_mode()? {
                BucketMode::CrossPartition => ids.extend(files.iter().map(|(id, _)| id)),
                _ => ids
                    .extend(self.filter.buckets(self.schema, files)?.into_iter().map(|(id, _)| id)),
            }
        }
        if self.is_direct() && self.before.counts_like(&self.after) {
            ids = then.differences(&now).filter(|id| ids.contains(id)).collect();
        }
        let mut changed = Vec::new();
        // Postponed rows, in bucket -2, are not visible until they are placed.
        for id in ids.into_iter().filter(|id| id.bucket >= 0) {
            let (before, after) = (then.bucket(id), now.bucket(id));
            let (old, new) = (self.before.files(&before), self.after.files(&after));
            let delta = Delta::between(&self.after.table, id, &old, &new).await?;
            if !delta.is_empty() || !self.is_direct() {
                changed.push(Changed { id: id.clone(), before, after, delta, writes: None });
            }
        }
        Ok(changed)
    }

    /// Puts together the buckets between which a row may have moved.
    fn groups(&self, changed: Vec<Changed>) -> Result<Vec<Vec<Changed>>> {
        let (schema, fields) = (self.schema, self.schema.partition_fields()?);
        let has_moved_keys = self.has_moved_keys(&changed)?;
        let mut partitions: BTreeMap<Vec<Datum>, Vec<Changed>> = BTreeMap::new();
        for bucket in changed {
            let values = bucket.id.partition.decode(&fields)?.into_iter().zip(&fields);
            let fixed = values.filter(|(_, f)| {
                !schema.has_primary_key() || schema.primary_keys.contains(&f.name)
            });
            partitions.entry(fixed.map(|(value, _)| value).collect()).or_default().push(bucket);
        }
        let mode = schema.bucket_mode()?;
        let keeps_rows_apart = |buckets: &[Changed]| match mode {
            BucketMode::CrossPartition => false,
            _ if has_moved_keys => false,
            // A key keeps its bucket for as long as the partition keeps its hash index.
            BucketMode::Dynamic => buckets.iter().all(|bucket| match &bucket.writes {
                Some(writes) => !writes.is_overwritten,
                None => !bucket.delta.loses_files(),
            }),
            _ => {
                let states = buckets.iter().flat_map(|bucket| [&bucket.before, &bucket.after]);
                let mut counts = states.filter(|b| !b.files.is_empty()).map(|b| b.total_buckets);
                counts.all_equal_value().is_ok_and(|count| count > 0)
            }
        };
        let split = |buckets: Vec<Changed>| match keeps_rows_apart(&buckets) {
            true => buckets.into_iter().map(|bucket| vec![bucket]).collect(),
            false => vec![buckets],
        };
        Ok(partitions.into_values().flat_map(split).collect())
    }

    fn plan_rows(&self, group: Vec<Changed>) -> Vec<Task> {
        let mut delta = Delta::default();
        for Changed { delta: by_files, writes, .. } in group {
            let by_writes = writes.map(|writes| writes.delta);
            delta.extend(
                by_writes.filter(|d| d.num_rows() <= by_files.num_rows()).unwrap_or(by_files),
            );
        }
        let (kind, pieces) = match (delta.gone.is_empty(), delta.come.is_empty()) {
            (true, _) => (RowKind::Insert, delta.come),
            (_, true) => (RowKind::Delete, delta.gone),
            _ => return vec![Task::Cancel(delta)],
        };
        let task = |piece: Piece| match piece.rows {
            Some(_) => Task::Piece(kind, piece),
            None => Task::Split(kind, self.after.clone(), Split::raw(&piece.bucket, piece.file)),
        };
        pieces.into_iter().map(task).collect()
    }

    async fn plan_keys(&self, mut group: Vec<Changed>) -> Result<Vec<Task>> {
        let (mut before, mut after) = (Side::new(&self.before), Side::new(&self.after));
        let (mut by_files, mut by_writes) = (Vec::new(), Some(Vec::new()));
        for bucket in &mut group {
            let mut delta = std::mem::take(&mut bucket.delta);
            match (bucket.writes.take(), &mut by_writes) {
                (Some(writes), Some(pieces)) => {
                    if let Some(uncompacted) = writes.uncompacted {
                        let (old, new) =
                            (self.before.files(&bucket.before), self.after.files(&uncompacted));
                        delta = Delta::between(&self.after.table, &bucket.id, &old, &new).await?;
                        bucket.after = uncompacted;
                    }
                    pieces.extend(writes.delta.into_pieces());
                }
                _ => by_writes = None,
            }
            by_files.extend(delta.into_pieces());
            for (side, state) in [(&mut before, &bucket.before), (&mut after, &bucket.after)] {
                let files = keyed_files(&side.view.table, side.view.files(state)).await?;
                side.files.extend(files.into_iter().map(|file| (bucket.id.clone(), file)));
            }
        }
        if let Some(touched) = by_writes.filter(|touched| {
            num_rows(touched) < num_rows(&by_files) && is_sparse(touched, &before, &after)
        }) {
            let task = (!touched.is_empty()).then_some(Task::LookUp { before, after, touched });
            return Ok(task.into_iter().collect());
        }

        let mut tasks = Vec::new();
        for (before, after, touched) in by_section(before, after, by_files) {
            if touched.is_empty() && self.is_direct() {
                continue;
            }
            if before.files.is_empty() {
                tasks.extend(self.plan_one_side(RowKind::Insert, &after).await?);
            } else if after.files.is_empty() {
                tasks.extend(self.plan_one_side(RowKind::Delete, &before).await?);
            } else if self.is_direct() && is_sparse(&touched, &before, &after) {
                tasks.push(Task::LookUp { before, after, touched });
            } else {
                tasks.push(Task::Compare { before, after });
            }
        }
        Ok(tasks)
    }

    /// Keys that only one version has need no comparing, so they are read as a query reads them.
    async fn plan_one_side(&self, kind: RowKind, side: &Side) -> Result<Vec<Task>> {
        let view = &side.view;
        let predicate =
            view.predicate(&super::task::on_stored(self.schema, &self.filter.predicate));
        let mut tasks = Vec::new();
        for (id, files) in side.by_bucket() {
            let vectors = files.iter().filter_map(|file| file.file.deletions.as_ref());
            let index_files = vectors.map(|(index, _)| index).unique_by(|index| &index.file_name);
            let bucket = Bucket {
                index_files: index_files.cloned().collect(),
                files: files.iter().map(|file| Arc::clone(&file.file.meta)).collect(),
                ..Bucket::default()
            };
            let splits = plan_bucket(&view.table, &id, &bucket, &predicate, false).await?;
            tasks.extend(splits.into_iter().map(|split| Task::Split(kind, view.clone(), split)));
        }
        Ok(tasks)
    }
}

fn is_sparse(touched: &[Piece], before: &Side, after: &Side) -> bool {
    num_rows(touched).saturating_mul(SPARSE) <= before.num_rows().max(after.num_rows())
}

/// Cuts both sides, and the pieces of their files, where no file's key range is crossed.
fn by_section(before: Side, after: Side, touched: Vec<Piece>) -> Vec<(Side, Side, Vec<Piece>)> {
    let all = before.files.iter().chain(&after.files).map(|(_, file)| file.clone());
    let (mut parts, mut place) = (Vec::new(), HashMap::new());
    for section in sections(all.collect()) {
        place.extend(section.iter().map(|file| (file.file.meta.file_name.clone(), parts.len())));
        parts.push((Side::new(&before.view), Side::new(&after.view), Vec::new()));
    }
    for file in before.files {
        parts[place[&file.1.file.meta.file_name]].0.files.push(file);
    }
    for file in after.files {
        parts[place[&file.1.file.meta.file_name]].1.files.push(file);
    }
    for piece in touched {
        parts[place[&piece.file.meta.file_name]].2.push(piece);
    }
    parts
}
