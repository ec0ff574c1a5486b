//! Reads splits: raw files as they are, overlapping runs through the merge engine.

use std::future::ready;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::{BucketId, DataField, DataFileMeta, Datum};
use itertools::Itertools;

use super::data_file::rows_in;
use super::format::has_any;
use super::{DataFile, FileRead, IndexSearch, ReadMetrics, Rows, deletion_vector, row_id_fields};
use crate::merge::{BatchStream, Merger, windows};
use crate::scan::{Cut, DynamicFilter, Part, Predicate, Split, SplitFile, ValueSet};
use crate::table::Table;

/// Reads some columns of one version of a table.
#[derive(Debug, Clone)]
pub struct TableRead {
    pub(super) table: Table,
    pub(super) fields: Arc<[DataField]>,
    predicate: Predicate,
    dynamic: Option<Arc<DynamicFilter>>,
    index: Option<Arc<IndexSearch>>,
    pub(super) metrics: ReadMetrics,
}

impl TableRead {
    pub fn new(table: &Table, fields: &[DataField]) -> Self {
        Self {
            table: table.clone(),
            fields: fields.into(),
            predicate: Predicate::TRUE,
            dynamic: None,
            index: None,
            metrics: ReadMetrics::default(),
        }
    }

    /// Lets the read skip rows that fail `predicate`. Some of them may still come.
    pub fn with_predicate(self, predicate: Predicate) -> Self {
        Self { predicate, ..self }
    }

    /// Lets the read of a key table stop once it has passed the last key that `filter` accepts,
    /// which is what makes `ORDER BY key LIMIT n` quick.
    pub fn with_dynamic_filter(self, filter: Arc<DynamicFilter>) -> Self {
        Self { dynamic: Some(filter), ..self }
    }

    /// Lets the read ask these indexes for the rows that meet its predicate.
    pub fn with_index(self, index: Option<Arc<IndexSearch>>) -> Self {
        Self { index, ..self }
    }

    pub fn with_metrics(self, metrics: ReadMetrics) -> Self {
        Self { metrics, ..self }
    }

    /// The rows of a split. A raw file's are in order, a merge's in no particular order.
    pub fn split(&self, split: Split) -> BatchStream {
        let read = self.clone();
        let open = async move {
            match split.files().next() {
                Some(file) if !split.needs_merge => read.raw(&split.bucket, file, split.part).await,
                _ => read.merged(&split).await,
            }
        };
        open.try_flatten_stream().boxed()
    }

    /// The rows of some splits, one after another.
    pub fn splits(&self, splits: Vec<Split>) -> BatchStream {
        let read = self.clone();
        stream::iter(splits).flat_map(move |split| read.split(split)).boxed()
    }

    /// The live rows of some files, one after another, without merging.
    pub fn files(&self, bucket: &BucketId, files: Vec<SplitFile>) -> BatchStream {
        self.splits(files.into_iter().map(|file| Split::raw(bucket, file)).collect())
    }

    /// Every row of one file, live or not.
    pub fn file(&self, bucket: &BucketId, file: &Arc<DataFileMeta>) -> BatchStream {
        self.split(Split::raw(bucket, SplitFile::whole(Arc::clone(file))))
    }

    async fn raw(&self, bucket: &BucketId, file: &SplitFile, part: Part) -> Result<BatchStream> {
        let mut found = None;
        if let Some(index) = &self.index {
            let hits = index.rows(bucket, &file.meta, part, &self.predicate, &self.metrics.index);
            found = hits.await.map(|hits| (index, hits));
        }
        if found.as_ref().is_some_and(|(_, hits)| hits.is_empty()) {
            return Ok(stream::empty().boxed());
        }
        let (opened, deleted) = self.open(bucket, file).await?;
        let groups = &opened.row_groups()[part.of(opened.row_groups().len())];
        let rows =
            rows_in(groups.first().map_or(0, |g| g.start)..groups.last().map_or(0, |g| g.end));
        let Some((index, mut hits)) = found else {
            return self.scan(&opened, rows, deleted).await;
        };
        hits &= rows;
        if let Some(deleted) = deleted {
            hits -= &*deleted;
        }
        self.metrics.index.rows_selected.add(hits.len() as usize);
        let rest = self.predicate.only(&|id| index.fields().iter().all(|field| field.id != id));
        let request = FileRead { fields: &self.fields, rows: hits, deleted: None };
        self.read_matching(&opened, request, &rest).await
    }

    pub(super) async fn scan(
        &self,
        file: &DataFile,
        rows: Rows,
        deleted: Option<Arc<Rows>>,
    ) -> Result<BatchStream> {
        let request = FileRead { fields: &self.fields, rows, deleted };
        let batches = self.read_matching(file, request, &self.predicate).await?;
        let (read, key) = (self.clone(), self.table.schema().key_fields()?);
        let first = key.first().and_then(|key| self.fields.iter().position(|f| f.id == key.id));
        let Some(first) = first.filter(|_| self.dynamic.is_some()) else { return Ok(batches) };
        let is_wanted =
            move |batch: &RecordBatch| ready(read.wants_any_from([batch.column(first)]));
        Ok(batches.try_take_while(is_wanted).boxed())
    }

    /// Whether the predicate lists the values of every key column.
    pub(super) fn is_lookup(&self) -> Result<bool> {
        let key = self.table.schema().key_fields()?;
        Ok(key.iter().all(|field| self.predicate.values_of(field.id).points().is_some()))
    }

    async fn merged(&self, split: &Split) -> Result<BatchStream> {
        let merger = Merger::new(self.table.schema(), &self.fields)?;
        // A merge fetches from all its files at once, which an object store needs.
        let is_near = self.table.root().can().seek_cheaply;
        let name = if is_near { self.name_of(split, &merger)? } else { None };
        if let Some(name) = &name
            && let Some(live) = self.live_files(name, split).await?
        {
            return Ok(self.unmerged(split, live));
        }
        let key = self.table.schema().key_fields()?;
        // A value filter below the merge would hide a new version and so reveal an old one.
        let part = self.keys_of_part(split).await?;
        let mut keys = Predicate::and([self.predicate.on(&key), part.clone()]);
        if !merger.folds() && split.runs.len() > 1 && is_near {
            let wanted = Predicate::and([self.predicate.clone(), part]);
            keys = Predicate::and([keys, self.candidate_keys(split, &wanted).await?]);
        }
        if keys.is_false() {
            return Ok(stream::empty().boxed());
        }
        let runs = self.runs_to_query(&split.bucket, &split.runs, &merger, &keys).await?;
        let (columns, rows_merged) = (self.fields.len(), self.metrics.rows_merged.clone());
        let (read, first) = (self.clone(), merger.layout().key_positions()[0]);
        let windows = windows(Arc::clone(merger.layout()), runs).try_take_while(move |window| {
            ready(read.wants_any_from(window.iter().map(|run| run.batch.column(first))))
        });
        let total = Count::new();
        let (counted, read, split) = (total.clone(), self.clone(), split.clone());
        let end = stream::once(async move {
            name.inspect(|name| read.note_merge(name, &split, total.value()));
        });
        let merged = windows.map(move |window| {
            let window = window?;
            let rows = window.iter().map(|versions| versions.keys.len()).sum();
            [&rows_merged, &counted].iter().for_each(|count| count.add(rows));
            let batches = merger.merge_unordered(window, columns)?;
            Result::<_>::Ok(stream::iter(batches).map(Ok))
        });
        Ok(merged.try_flatten().chain(end.filter_map(|()| ready(None))).boxed())
    }

    /// Whether a reader that has come as far as these values of the first key column should go on.
    fn wants_any_from<'a>(&self, runs: impl IntoIterator<Item = &'a ArrayRef>) -> Result<bool> {
        let Some(filter) = &self.dynamic else { return Ok(true) };
        let firsts =
            runs.into_iter().filter(|keys| !keys.is_empty()).map(|keys| Datum::at(keys, 0));
        match firsts.process_results(|firsts| firsts.min())? {
            Some(least) => filter.wants_keys_from(&least),
            None => Ok(true),
        }
    }

    /// The range of the first key column that is this part's, cut at the row groups of the
    /// largest run. Every part works out the same cuts, so the ranges tile the key space.
    pub(super) async fn keys_of_part(&self, split: &Split) -> Result<Predicate> {
        let key = self.table.schema().key_fields()?;
        let largest =
            split.runs.iter().max_by_key(|run| run.0.iter().map(|f| f.meta.file_size).sum::<u64>());
        let (Some(run), Some(first), true) = (largest, key.first(), split.part != Part::WHOLE)
        else {
            return Ok(Predicate::TRUE);
        };
        let mut starts: Vec<Datum> = Vec::new();
        for file in &run.0 {
            let zones = DataFile::open(&self.table, &split.bucket, &file.meta).await?.zones(first);
            starts.extend(zones.unwrap_or_default().iter().map(|zone| zone.stats.min.clone()));
        }
        let starts =
            starts.into_iter().filter(|start| !start.is_null()).sorted().skip(1).map(Cut::below);
        let cuts = std::iter::once(Cut::Bottom).chain(starts).chain([Cut::Top]).collect_vec();
        let own = split.part.of(cuts.len() - 1);
        let keys = ValueSet::between(cuts[own.start].clone(), cuts[own.end].clone());
        Ok(Predicate::column(first.id, keys))
    }

    pub(super) async fn open(
        &self,
        bucket: &BucketId,
        file: &SplitFile,
    ) -> Result<(DataFile, Option<Arc<Rows>>)> {
        self.metrics.files_opened.add(1);
        futures::try_join!(
            DataFile::open(&self.table, bucket, &file.meta),
            deletion_vector(&self.table, bucket, file),
        )
    }

    /// Reads the requested rows, less as many as can cheaply be told to fail the predicate.
    pub(super) async fn read_matching(
        &self,
        file: &DataFile,
        mut request: FileRead<'_>,
        predicate: &Predicate,
    ) -> Result<BatchStream> {
        if !predicate.is_true() {
            let columns = &self.table.schema().fields;
            let in_groups = &request.rows & file.prune(columns, predicate, false);
            let groups =
                |rows: &Rows| file.row_groups().iter().filter(|group| has_any(rows, group)).count();
            self.metrics.row_groups_pruned.add(groups(&request.rows) - groups(&in_groups));
            request.rows = &in_groups & file.prune(columns, predicate, true);
            self.metrics.page_rows_pruned.add((in_groups.len() - request.rows.len()) as usize);
            self.find_points(file, &mut request, predicate).await?;
        }
        file.read(request, &self.metrics)
    }

    /// For a lookup of a few values, decodes that column first and the others only where it
    /// matched. On an object store the second round trip would cost more than this saves.
    async fn find_points(
        &self,
        file: &DataFile,
        request: &mut FileRead<'_>,
        predicate: &Predicate,
    ) -> Result<()> {
        /// Above this share of the rows, skipping between matches is no faster than decoding.
        const ROWS_PER_POINT: u64 = 64;
        let schema = self.table.schema();
        let lookup = predicate.conjuncts().iter().find_map(|term| {
            let Predicate::In(id, values) = term else { return None };
            let field = schema.field_by_id(*id).filter(|field| file.is_selective(field))?;
            (values.points()?.len() as u64 * ROWS_PER_POINT <= request.rows.len())
                .then_some((field, values))
        });
        let Some((field, values)) =
            lookup.filter(|_| request.fields.len() > 1 && file.location().can().seek_cheaply)
        else {
            return Ok(());
        };
        let [_, position] = row_id_fields();
        let fields = [field.clone(), position];
        let rows = std::mem::take(&mut request.rows);
        let mut batches =
            file.read(FileRead { fields: &fields, rows, deleted: None }, &self.metrics)?;
        while let Some(batch) = batches.try_next().await? {
            let positions = batch.column(1).as_primitive::<Int64Type>();
            let matches = values.mask(batch.column(0), field.kind())?;
            request.rows.extend(matches.set_indices().map(|row| positions.value(row) as u32));
        }
        if let Some(deleted) = request.deleted.take() {
            request.rows -= &*deleted;
        }
        Ok(())
    }
}
