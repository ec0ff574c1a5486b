//! Applies the rows that `UPDATE`, `DELETE` and `MERGE` work out, or refuses what would go wrong.
//!
//! A batch of edits has the table's columns as they are to be, an [`Action`], and then as much of
//! the row as it was as [`Edits::old_fields`] asks for.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int8Array, Int64Array, RecordBatch, new_null_array,
};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int8Type;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::{Error, Result};
use headwater_spec::options::{ChangelogProducer, MergeEngine};
use headwater_spec::{DataField, Operation, RowKind, TableSchema, arrow_schema};
use itertools::Itertools;

use super::changed_keys::ChangedKeys;
use crate::memory::{Budget, Spill, Spool};
use crate::merge::{BatchStream, KeyEncoder, Keys, Layout, Merger, RowComparer, Versions};
use crate::read::{RowIds, row_id_fields, row_ids};
use crate::table::Table;
use crate::write::check_columns;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(i8)]
pub enum Action {
    Insert,
    Update,
    Delete,
}

/// What a statement may do, which decides what has to be checked.
#[derive(Debug, Clone, Default)]
pub struct Edits {
    pub actions: Vec<Action>,
    /// Whether a join may bring one row of the table more than once.
    pub may_repeat: bool,
    /// Whether two inserts of one key count as that too, rather than the last one winning.
    pub inserts_once: bool,
}

impl Edits {
    /// Those of a plain `UPDATE` or `DELETE`.
    pub fn only(action: Action) -> Self {
        Self { actions: vec![action], ..Self::default() }
    }

    /// Refuses a statement that the table's merge engine would not carry out as SQL means it.
    pub fn check_allowed(&self, schema: &TableSchema) -> Result<()> {
        let (options, has) = (&schema.options, |action| self.actions.contains(&action));
        let problem = match options.merge_engine()? {
            _ if !schema.has_primary_key() || !has(Action::Update) && !has(Action::Delete) => {
                return Ok(());
            }
            MergeEngine::Aggregation => "'merge-engine' = 'aggregation' would aggregate the change",
            MergeEngine::FirstRow => "'merge-engine' = 'first-row' would ignore the change",
            _ if !has(Action::Delete) => return Ok(()),
            _ if options.ignore_delete()? => "'ignore-delete' would ignore the delete",
            _ => return Merger::new(schema, &schema.fields)?.check_retractable(),
        };
        Err(Error::unsupported(format!(
            "its rows cannot be updated or deleted, since {problem}: use INSERT OVERWRITE"
        )))
    }

    /// Whether an earlier delete could outrank a row that the statement says it has inserted.
    pub fn inserts_may_lose(&self, schema: &TableSchema) -> Result<bool> {
        Ok(self.actions.contains(&Action::Insert)
            && schema.has_primary_key()
            && Merger::new(schema, &[])?.orders_by_columns())
    }

    /// The columns of the old row that follow the action.
    pub fn old_fields(&self, table: &Table) -> Result<Vec<DataField>> {
        let schema = table.schema();
        match schema.has_primary_key() {
            _ if self.actions == [Action::Insert] => Ok(Vec::new()),
            // A store needs the values too, in case the row moves before its delete is flushed.
            false if table.is_realtime()? => Ok([&schema.fields[..], &row_id_fields()].concat()),
            false => Ok(row_id_fields().into()),
            true if needs_whole_old_row(schema)? => Ok(schema.fields.clone()),
            true => identity(schema),
        }
    }
}

/// The columns that tell a key table's rows apart. With fixed buckets, Java allows a key that lacks a
/// partition column, and each partition then has its own row of that key.
pub fn identity(schema: &TableSchema) -> Result<Vec<DataField>> {
    let names = schema.primary_keys.iter().chain(&schema.partition_keys).unique();
    schema.fields_named(&names.cloned().collect_vec())
}

fn needs_whole_old_row(schema: &TableSchema) -> Result<bool> {
    Ok(!Merger::new(schema, &[])?.newest_replaces()
        || schema.options.changelog_producer()? == ChangelogProducer::Input)
}

/// What some edits come to.
pub enum Edit {
    /// Rows of the table's columns, and their kinds if those are not the table's to decide.
    Write(Vec<ArrayRef>, Option<Int8Array>),
    /// Rows that go from an append table, in its [old fields](Edits::old_fields).
    Delete(RecordBatch),
}

impl Edit {
    fn of_kind(columns: Vec<ArrayRef>, kind: RowKind) -> Self {
        let kinds = Int8Array::from(vec![kind as i8; columns[0].len()]);
        Self::Write(columns, Some(kinds))
    }
}

/// Applies the edits of one statement.
pub struct Editor {
    edits: Edits,
    schema: Arc<TableSchema>,
    old_fields: Vec<DataField>,
    /// `None` for an append table.
    merger: Option<Arc<Merger>>,
    /// The keys that were updated or deleted.
    changed: ChangedKeys,
    /// Inserts wait here if the statement may also delete their keys, which would take them along.
    inserts: Option<Spool>,
    deleted: RowIds,
    /// Whether a row has come twice, after which nothing may be written.
    pub has_repeats: bool,
    pub counts: Operation,
}

/// What is left to do when a statement's rows have ended.
pub struct LastEdits {
    /// The rows of every [`Edit::Delete`].
    pub deleted: RowIds,
    /// Rows of the table's columns.
    pub inserts: BatchStream,
    /// Whether those must not be merged with the rows before them until they are read.
    pub are_apart: bool,
}

impl Editor {
    pub fn new(table: &Table, edits: &Edits) -> Result<Self> {
        let schema = table.schema();
        let merger = schema.has_primary_key().then(|| Merger::new(schema, &schema.fields));
        let waits = merger.is_some()
            && [Action::Insert, Action::Delete].iter().all(|a| edits.actions.contains(a));
        let spool =
            || Spool::new(Budget::of(table, "MergeInserts"), Spill::new(table.compute().runtime()));
        Ok(Self {
            edits: edits.clone(),
            schema: Arc::clone(schema),
            old_fields: edits.old_fields(table)?,
            merger: merger.transpose()?.map(Arc::new),
            changed: ChangedKeys::new(table),
            inserts: waits.then(spool),
            deleted: RowIds::default(),
            has_repeats: false,
            counts: Operation::new(""),
        })
    }

    pub async fn apply(&mut self, batch: &RecordBatch) -> Result<Vec<Edit>> {
        let mut all = Vec::new();
        let width = self.schema.fields.len();
        for action in self.edits.actions.clone() {
            let actions = batch.column(width).as_primitive::<Int8Type>();
            let is_wanted = BooleanArray::from_unary(actions, |other| other == action as i8);
            let rows = filter_record_batch(batch, &is_wanted)?;
            if rows.num_rows() == 0 {
                continue;
            }
            let kinds = [RowKind::Insert, RowKind::UpdateAfter, RowKind::Delete];
            self.counts.count(kinds[action as usize], rows.num_rows());
            let (new, old) = (&rows.columns()[..width], &rows.columns()[width + 1..]);
            all.extend(match self.merger.clone() {
                Some(merger) => self.of_key_table(&merger, action, new, old).await?,
                None => self.of_append_table(action, new, old)?,
            });
        }
        Ok(all)
    }

    /// `None` if a row has come twice.
    pub async fn finish(self) -> Result<Option<LastEdits>> {
        if self.has_repeats || !self.changed.are_distinct().await? {
            return Ok(None);
        }
        let are_apart = self.inserts.is_some() && self.merger.is_some_and(|m| !m.newest_replaces());
        let inserts = stream::iter(self.inserts.map(|spool| Arc::new(spool).replay())).flatten();
        Ok(Some(LastEdits {
            deleted: self.deleted,
            inserts: inserts.err_into().boxed(),
            are_apart,
        }))
    }

    fn of_append_table(
        &mut self,
        action: Action,
        new: &[ArrayRef],
        old: &[ArrayRef],
    ) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        if let (Action::Update | Action::Delete, [.., files, positions]) = (action, old) {
            self.has_repeats |= !row_ids([files, positions]).all(|row| self.deleted.insert(row));
            let rows = RecordBatch::try_new(arrow_schema(&self.old_fields), old.into())?;
            edits.push(Edit::Delete(rows));
        }
        if action != Action::Delete {
            edits.push(Edit::Write(new.to_vec(), None));
        }
        Ok(edits)
    }

    async fn of_key_table(
        &mut self,
        merger: &Merger,
        action: Action,
        new: &[ArrayRef],
        old: &[ArrayRef],
    ) -> Result<Vec<Edit>> {
        let schema = Arc::clone(&self.schema);
        let mut new = check_columns(&schema.fields, new)?;
        let key_fields = identity(&schema)?;
        let key = select(&schema.fields, &new, &key_fields)?;
        let Edits { may_repeat, inserts_once, .. } = self.edits;
        if may_repeat && (inserts_once || action != Action::Insert) {
            self.has_repeats |= !self.changed.insert(fingerprints(&key_fields, &key)?).await?;
        }
        if action == Action::Insert {
            let Some(inserts) = &mut self.inserts else { return Ok(vec![Edit::Write(new, None)]) };
            inserts.push(RecordBatch::try_new(arrow_schema(&schema.fields), new)?)?;
            return Ok(Vec::new());
        }
        if let Some(column) = first_difference(&key, &select(&self.old_fields, old, &key_fields)?)?
        {
            let name = &key_fields[column].name;
            let role = if schema.primary_keys.contains(name) { "key" } else { "partition" };
            return Err(Error::invalid(format!(
                "the {role} column '{name}' cannot be changed: delete the row and insert a new one"
            )));
        }

        let kind = if action == Action::Update { RowKind::UpdateAfter } else { RowKind::Delete };
        if action == Action::Delete && merger.folds() {
            new = without_values(&schema, new)?;
        }
        if !merger.newest_replaces() {
            check_engine_obeys(merger, old, &new, kind)?;
        }
        let reports_before = action == Action::Update
            && !merger.folds()
            && schema.options.changelog_producer()? == ChangelogProducer::Input;
        let before = reports_before.then(|| Edit::of_kind(old.to_vec(), RowKind::UpdateBefore));
        Ok(before.into_iter().chain([Edit::of_kind(new, kind)]).collect())
    }
}

/// The `wanted` ones among `columns`, which are those of `fields`.
fn select(fields: &[DataField], columns: &[ArrayRef], wanted: &[DataField]) -> Result<RecordBatch> {
    let column = |wanted: &DataField| {
        fields.iter().position(|f| f.id == wanted.id).map(|i| Arc::clone(&columns[i]))
    };
    Ok(RecordBatch::try_new(arrow_schema(wanted), wanted.iter().filter_map(column).collect())?)
}

fn first_difference(left: &RecordBatch, right: &RecordBatch) -> Result<Option<usize>> {
    let comparer = RowComparer::new(left, right, &(0..left.num_columns()).collect_vec())?;
    Ok((0..left.num_rows()).find_map(|row| comparer.difference(row, row)))
}

fn fingerprints(fields: &[DataField], keys: &RecordBatch) -> Result<Vec<u128>> {
    let print = |key: Option<&[u8]>| {
        murmur3::murmur3_x64_128(&mut key.unwrap_or_default(), 0).map_err(Error::internal)
    };
    match KeyEncoder::new(fields)?.encode(keys.columns())? {
        Keys::Ints(keys) => Ok(keys.iter().map(|key| *key as u128).collect()),
        Keys::Rows(keys) => keys.iter().map(print).collect(),
    }
}

/// Under `partial-update`, a later insert of the key builds on the delete's values, so it has none.
fn without_values(schema: &TableSchema, columns: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
    let needed = Layout::new(schema, &schema.partition_fields()?)?;
    let blank = |(field, column): (&DataField, ArrayRef)| match field.data_type.nullable
        && !needed.fields().contains(field)
    {
        true => new_null_array(column.data_type(), column.len()),
        false => column,
    };
    Ok(schema.fields.iter().zip(columns).map(blank).collect())
}

/// Merges each old row with its change, as a later read will, and refuses any other outcome.
fn check_engine_obeys(
    merger: &Merger,
    old: &[ArrayRef],
    new: &[ArrayRef],
    kind: RowKind,
) -> Result<()> {
    let layout = merger.layout();
    let versions = |columns: &[ArrayRef], number: i64, kind: RowKind| {
        let rows = columns[0].len();
        let system: [ArrayRef; 2] = [
            Arc::new(Int64Array::from(vec![number; rows])),
            Arc::new(Int8Array::from(vec![kind as i8; rows])),
        ];
        let batch = RecordBatch::try_new(Arc::clone(layout.schema()), [columns, &system].concat())?;
        // Each row is a key of its own: they are in no order, and partitions may share a key.
        Result::<_>::Ok(Versions { batch, keys: Keys::Ints((0..rows as i64).collect()), level: 0 })
    };
    let inputs = [versions(old, 0, RowKind::Insert)?, versions(new, 1, kind)?];
    let outcome = merger.merge(&inputs)?.without_deletes().into_batch()?;
    if kind == RowKind::Delete {
        return match outcome.num_rows() {
            0 => Ok(()),
            _ => Err(Error::unsupported(
                "'partial-update' would keep a row that is to be deleted: \
                 'partial-update.remove-record-on-sequence-group' must name a column that the row has",
            )),
        };
    }
    let values = (0..layout.value_fields().len()).collect_vec();
    let wanted = merger.overlay(&inputs[1..]).into_batch()?;
    match first_difference(&outcome.project(&values)?, &wanted.project(&values)?)? {
        None => Ok(()),
        Some(column) => Err(Error::unsupported(format!(
            "the merge engine would ignore or alter the new value of column '{}': an update cannot \
             lower a 'sequence.field' or sequence group, nor under 'partial-update' set NULL or an \
             aggregated column",
            layout.fields()[column].name
        ))),
    }
}
