//! Groups the versions of each key, oldest first, and hands them to the table's merge engine.

use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use headwater_base::{Error, Result};
use headwater_spec::options::{MergeEngine, SortOrder};
use headwater_spec::{DataField, RowKind, TableSchema};
use itertools::Itertools;

use super::arrays::{columns_at, filter_rows};
use super::fold::Fold;
use super::order::{Version, for_each_key};
use super::{
    KeyEncoder, Keys, Layout, Merged, Reach, RowComparer, Total, Versions, interleave_rows,
};

/// The level of a run that was made of several of level 0, and so may repeat a key.
pub const COMBINED: i32 = -1;

#[derive(Debug)]
enum Engine {
    Last,
    First,
    Fold(Fold),
}

/// Merges key-value batches as one table's options say.
#[derive(Debug)]
pub struct Merger {
    layout: Arc<Layout>,
    engine: Engine,
    /// The positions of `sequence.field`, which orders versions before their numbers do.
    sequence_field: Option<(Vec<usize>, KeyEncoder)>,
    ignore_delete: bool,
    /// Lookup compaction stores whole rows, so of a key's versions above level 0 only the newest counts.
    lookup_stores_whole_rows: bool,
    lookup_folds: bool,
}

impl Merger {
    /// A merger whose batches start with the `wanted` columns.
    pub fn new(table: &TableSchema, wanted: &[DataField]) -> Result<Self> {
        let options = &table.options;
        let layout = Arc::new(Layout::new(table, wanted)?);
        let engine = match options.merge_engine()? {
            MergeEngine::Deduplicate => Engine::Last,
            MergeEngine::FirstRow => Engine::First,
            MergeEngine::PartialUpdate => Engine::Fold(Fold::partial_update(table, &layout)?),
            MergeEngine::Aggregation => Engine::Fold(Fold::aggregation(table, &layout)?),
        };
        let sequence_field = match options.sequence_field()?.0 {
            names if names.is_empty() => None,
            names => {
                let descending = options.sequence_order()? == SortOrder::Descending;
                let encoder = KeyEncoder::ordering(&table.fields_named(&names)?, descending)?;
                Some((layout.positions(&names)?, encoder))
            }
        };
        // Vectors hide replaced rows themselves. What they leave is from before they were enabled.
        let stores_whole_rows = options.lookup_stores_whole_rows()?;
        Ok(Self {
            lookup_stores_whole_rows: stores_whole_rows && !matches!(engine, Engine::First),
            lookup_folds: options.needs_lookup()?,
            ignore_delete: options.ignore_delete()?,
            layout,
            engine,
            sequence_field,
        })
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// Whether a newer row always replaces the older one, which therefore need not be read.
    pub fn newest_replaces(&self) -> bool {
        matches!(self.engine, Engine::Last) && self.sequence_field.is_none()
    }

    /// Whether a merged row may be made of several versions.
    pub fn folds(&self) -> bool {
        matches!(self.engine, Engine::Fold(_))
    }

    /// The table's columns whose folding may give a value that they cannot hold.
    pub fn totals(&self) -> Vec<Total> {
        let Engine::Fold(fold) = &self.engine else { return Vec::new() };
        fold.totals()
    }

    /// The `NOT NULL` columns that folding may leave without a value.
    pub fn required(&self) -> Vec<DataField> {
        let Engine::Fold(fold) = &self.engine else { return Vec::new() };
        fold.required().map(|(field, _)| field.clone()).collect()
    }

    /// The reach of no versions at all.
    pub fn reach(&self) -> Reach {
        let Engine::Fold(fold) = &self.engine else { return Reach::default() };
        Reach::new(fold.totals(), fold.required().map(|(_, by_inserts)| by_inserts).max())
    }

    /// Refuses retractions that a later merge could not apply, before they are stored.
    pub fn check_retractable(&self) -> Result<()> {
        match &self.engine {
            Engine::Last => Ok(()),
            Engine::First => Err(Error::invalid(
                "'merge-engine' = 'first-row' takes no -U or -D rows: set 'ignore-delete' to drop them",
            )),
            Engine::Fold(fold) => fold.check_retractable(),
        }
    }

    /// Merges inputs that may be in any order and repeat keys.
    pub fn merge(&self, inputs: &[Versions]) -> Result<Merged> {
        self.merge_with(inputs, None, false)
    }

    /// The same, given all rows as the [orders](super::key_order) of consecutive inputs.
    pub fn merge_runs(&self, inputs: &[Versions], orders: &[Version]) -> Result<Merged> {
        self.merge_with(inputs, Some(orders), false)
    }

    /// Like [`Self::merge`], for rows that leave level 0 by a lookup. As in Java, a key's only version
    /// is then folded too, so that a retraction becomes a row that later ones add to.
    pub fn merge_for_lookup(&self, inputs: &[Versions]) -> Result<Merged> {
        self.merge_with(inputs, None, self.lookup_folds)
    }

    /// Whether [`Self::merge_for_lookup`] may change a key's only version, if that is of this sort.
    pub fn alters_lone_row(&self, retracts: bool) -> bool {
        matches!(&self.engine, Engine::Fold(fold) if retracts || fold.alters_lone_insert())
            && self.lookup_folds
    }

    /// The sequence number of an `old` delete that would hide or alter a `new` row of its key, for
    /// being later by `sequence.field` or a sequence group.
    pub fn outranking_delete(&self, old: &[Versions], new: &[Versions]) -> Result<Option<i64>> {
        let merged = |inputs: &[Versions]| self.merge(inputs)?.into_versions(&self.layout);
        let retracts =
            |rows: &Versions, row: usize| RowKind::retracts(Layout::kinds(&rows.batch)[row]);
        let before = merged(old)?;
        if !(0..before.keys.len()).any(|row| retracts(&before, row)) {
            return Ok(None);
        }
        let (alone, after) = (merged(new)?, merged(&[old, new].concat())?);
        let compared =
            (0..self.layout.value_fields().len()).filter(|_| self.has_groups()).collect_vec();
        let (comparer, mut found) =
            (RowComparer::new(&alone.batch, &after.batch, &compared)?, None);
        before.keys.find_all(&alone.keys, |old, new| {
            let both = after.keys.seek(0, |key| key < alone.keys.get(new));
            let differs = retracts(&after, both) || comparer.difference(new, both).is_some();
            if retracts(&before, old) && !retracts(&alone, new) && differs {
                found = found.max(Some(Layout::sequence_numbers(&before.batch)[old]));
            }
        });
        Ok(found)
    }

    /// Whether columns, rather than the order of writing, may decide between a key's versions.
    pub fn orders_by_columns(&self) -> bool {
        self.sequence_field.is_some() || self.has_groups()
    }

    fn has_groups(&self) -> bool {
        matches!(&self.engine, Engine::Fold(fold) if fold.has_groups())
    }

    /// As few versions as merge like all of these, whichever others they meet.
    pub fn combine(&self, inputs: &[Versions]) -> Result<Merged> {
        if self.folds() { Ok(self.sort(inputs)) } else { self.merge(inputs) }
    }

    fn merge_with(
        &self,
        inputs: &[Versions],
        orders: Option<&[Version]>,
        is_lookup: bool,
    ) -> Result<Merged> {
        let mut sources = inputs.iter().map(|input| input.batch.clone()).collect_vec();
        let history = History::new(self, inputs)?;
        let counts = |(input, row): &&Version| {
            !self.ignore_delete || !RowKind::retracts(history.kinds[*input as usize][*row as usize])
        };
        let altered = [false, true].map(|retracts| self.alters_lone_row(retracts));
        let is_altered = |(input, row): &Version| {
            altered[usize::from(RowKind::retracts(history.kinds[*input as usize][*row as usize]))]
        };
        let mut rows = Vec::with_capacity(sources.iter().map(RecordBatch::num_rows).sum());
        let (mut to_fold, mut fold_ends) = (Vec::new(), Vec::new());
        for_each_key(inputs, orders, |versions| {
            if versions.len() > 1 {
                history.arrange(versions);
            }
            let picked = match (&versions[..], &self.engine) {
                ([only], _) if !is_lookup || !is_altered(only) => only,
                (_, Engine::Last) => versions.iter().rfind(counts).unwrap_or(&versions[0]),
                (_, Engine::First) => versions.iter().find(counts).unwrap_or(&versions[0]),
                (_, Engine::Fold(_)) => {
                    rows.push((inputs.len(), fold_ends.len()));
                    to_fold.extend(versions.iter().map(widen));
                    return fold_ends.push(to_fold.len());
                }
            };
            rows.push(widen(picked));
        });
        let schema = Arc::clone(self.layout.schema());
        if let Engine::Fold(fold) = &self.engine
            && !fold_ends.is_empty()
        {
            sources.push(fold.apply(&interleave_rows(&schema, &sources, &to_fold)?, &fold_ends)?);
        }
        Ok(Merged { schema, sources, rows })
    }

    /// The live rows of a window of sorted runs, in any order, with the first `columns` columns.
    ///
    /// Most keys of the largest run are in no other, so only those that are go through the merge.
    pub fn merge_unordered(
        &self,
        mut window: Vec<Versions>,
        columns: usize,
    ) -> Result<Vec<RecordBatch>> {
        let total: usize = window.iter().map(|run| run.keys.len()).sum();
        let is_most = |run: &Versions| run.keys.len() * 2 > total && run.level != COMBINED;
        let Some(largest) = window.iter().position(is_most) else {
            return self.merge(&window)?.without_deletes().into_unordered(columns);
        };
        let whole = window[largest].clone();
        let Versions { batch, keys, .. } = &whole;
        let mut alone = BooleanBufferBuilder::new(keys.len());
        alone.append_n(keys.len(), true);
        let others = window.iter().enumerate().filter(|(index, _)| *index != largest);
        for (_, other) in others {
            keys.find_all(&other.keys, |row, _| alone.set_bit(row, false));
        }
        let mut alone = alone.finish();
        window[largest] = whole.filter(&self.layout, !&alone)?;
        let mut batches = self.merge(&window)?.without_deletes().into_unordered(columns)?;

        let kinds = Layout::kinds(batch);
        if RowKind::retracts(kinds.iter().fold(0, |all, kind| all | kind)) {
            alone = &alone & &kinds.iter().map(|kind| !RowKind::retracts(*kind)).collect();
        }
        batches.push(filter_rows(&batch.project(&(0..columns).collect_vec())?, alone)?);
        batches.retain(|batch| batch.num_rows() > 0);
        Ok(batches)
    }

    /// For each key, the row of the last input that has it, whatever the merge engine.
    pub fn overlay(&self, inputs: &[Versions]) -> Merged {
        self.arranged(inputs, |versions, rows| rows.extend(versions.last().map(widen)))
    }

    /// Every row, by key and then in the order of the inputs.
    pub fn sort(&self, inputs: &[Versions]) -> Merged {
        self.arranged(inputs, |versions, rows| rows.extend(versions.iter().map(widen)))
    }

    fn arranged(
        &self,
        inputs: &[Versions],
        keep: impl Fn(&[Version], &mut Vec<(usize, usize)>),
    ) -> Merged {
        let mut rows = Vec::new();
        for_each_key(inputs, None, |versions| keep(versions, &mut rows));
        let sources = inputs.iter().map(|input| input.batch.clone()).collect();
        Merged { schema: Arc::clone(self.layout.schema()), sources, rows }
    }
}

fn widen((input, row): &Version) -> (usize, usize) {
    (*input as usize, *row as usize)
}

/// What decides the order of a key's versions, for each input.
struct History<'a> {
    sequence_numbers: Vec<&'a [i64]>,
    kinds: Vec<&'a [i8]>,
    sequence_fields: Vec<Keys>,
    /// Only where lookup compaction stores whole rows.
    levels: Option<Vec<i32>>,
}

impl<'a> History<'a> {
    fn new(merger: &Merger, inputs: &'a [Versions]) -> Result<Self> {
        let batches = || inputs.iter().map(|input| &input.batch);
        let levels = inputs.iter().map(|input| input.level);
        let encode = |(positions, encoder): &(Vec<usize>, KeyEncoder)| {
            batches().map(|batch| encoder.encode(&columns_at(batch, positions))).try_collect()
        };
        Ok(Self {
            sequence_numbers: batches().map(Layout::sequence_numbers).collect(),
            kinds: batches().map(Layout::kinds).collect(),
            sequence_fields: merger.sequence_field.as_ref().map_or(Ok(Vec::new()), encode)?,
            levels: merger.lookup_stores_whole_rows.then(|| levels.collect()),
        })
    }

    /// Puts one key's versions oldest first, less those that no longer count.
    fn arrange(&self, versions: &mut Vec<Version>) {
        if let Some(levels) = &self.levels {
            let level = |(input, _): &Version| levels[*input as usize];
            let newest = versions.iter().map(level).filter(|level| *level > 0).min();
            versions.retain(|version| level(version) <= 0 || Some(level(version)) == newest);
        }
        versions.sort_by_key(|version| {
            let (input, row) = widen(version);
            let field = self.sequence_fields.get(input).map(|keys| keys.get(row));
            (field, self.sequence_numbers[input][row])
        });
    }
}
