//! The merge engines that build a row from several versions: `partial-update` and `aggregation`.
//!
//! One pass over the kinds and sequence groups decides what each version means for each group of
//! columns. Then each column is folded on its own, by its aggregate function.

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, RowKind, TableSchema};
use itertools::Itertools;

use super::aggregate::{Aggregate, Function};
use super::arrays::columns_at;
use super::steps::Step;
use super::{KeyEncoder, Keys, Layout, Total};

/// What one version means for a group of columns.
#[derive(Debug, Clone, Copy)]
enum Event {
    /// The row starts over from this version.
    Restart,
    Add {
        newer: bool,
    },
    Retract {
        newer: bool,
    },
}

#[derive(Debug)]
enum Role {
    /// The same in every version.
    Key,
    /// Orders its sequence group.
    Order,
    /// Takes the value of its sequence group's newest version.
    Ordered,
    Aggregated(Aggregate),
}

/// Columns that share one order. The first group is that of the columns in no sequence group.
#[derive(Debug, Default)]
struct Group {
    order: Option<(Vec<usize>, KeyEncoder)>,
    /// Whether a delete that is newer in this group removes the whole row.
    removes_row: bool,
}

#[derive(Debug)]
pub struct Fold {
    /// Each table column's group and role.
    columns: Vec<(usize, Role)>,
    fields: Vec<DataField>,
    groups: Vec<Group>,
    is_partial_update: bool,
    ignore_delete: bool,
    remove_on_delete: bool,
}

impl Fold {
    pub fn aggregation(table: &TableSchema, layout: &Layout) -> Result<Self> {
        let sequence = table.options.sequence_field()?.0;
        let role = |field: &DataField| {
            if table.primary_keys.contains(&field.name) {
                return Ok(Role::Key);
            }
            let function = match sequence.contains(&field.name) {
                true => Function::LastValue,
                false => Function::of(table, field)?.unwrap_or(Function::LastNonNullValue),
            };
            Aggregate::new(table, field, function).map(Role::Aggregated)
        };
        let roles = layout.value_fields().iter().map(role);
        Ok(Self {
            columns: roles.map_ok(|role| (0, role)).try_collect()?,
            fields: layout.value_fields().into(),
            groups: vec![Group::default()],
            is_partial_update: false,
            ignore_delete: false,
            remove_on_delete: table.options.aggregation_remove_on_delete()?,
        })
    }

    pub fn partial_update(table: &TableSchema, layout: &Layout) -> Result<Self> {
        let options = &table.options;
        let declared =
            options.sequence_groups().map(|(order, members)| (order.0, members.0)).collect_vec();
        let removing = options.partial_update_remove_on_group()?.0;
        check_partial_update(table, &declared, &removing)?;

        let mut groups = vec![Group::default()];
        for (order, _) in &declared {
            let encoder = KeyEncoder::ordering(&table.fields_named(order)?, false)?;
            let removes_row = order.iter().any(|name| removing.contains(name));
            groups.push(Group { order: Some((layout.positions(order)?, encoder)), removes_row });
        }
        let column = |field: &DataField| {
            let name = &field.name;
            if table.primary_keys.contains(name) {
                return Ok((0, Role::Key));
            }
            if let Some(group) = declared.iter().position(|(order, _)| order.contains(name)) {
                return Ok((group + 1, Role::Order));
            }
            let aggregated =
                |function| Aggregate::new(table, field, function).map(Role::Aggregated);
            let group = declared.iter().position(|(_, members)| members.contains(name));
            match (group, Function::of(table, field)?) {
                (Some(group), None) => Ok((group + 1, Role::Ordered)),
                (Some(group), Some(function)) => Ok((group + 1, aggregated(function)?)),
                (None, None | Some(Function::LastNonNullValue)) => {
                    Ok((0, aggregated(Function::LastNonNullValue)?))
                }
                (None, Some(_)) => Err(Error::invalid(format!(
                    "under 'partial-update', the aggregated column '{name}' must be in a \
                     'fields.<column>.sequence-group'"
                ))),
            }
        };
        Ok(Self {
            columns: layout.value_fields().iter().map(column).try_collect()?,
            fields: layout.value_fields().into(),
            groups,
            is_partial_update: true,
            ignore_delete: options.ignore_delete()?,
            remove_on_delete: options.partial_update_remove_on_delete()?,
        })
    }

    fn aggregates(&self) -> impl Iterator<Item = &Aggregate> {
        self.columns.iter().filter_map(|(_, role)| match role {
            Role::Aggregated(aggregate) => Some(aggregate),
            _ => None,
        })
    }

    pub fn totals(&self) -> Vec<Total> {
        self.aggregates().filter_map(Aggregate::total).collect()
    }

    /// The `NOT NULL` columns that may be left without a value, and whether even inserts can do so.
    pub fn required(&self) -> impl Iterator<Item = (&DataField, bool)> {
        let columns = self.fields.iter().zip(&self.columns).filter(|(f, _)| !f.data_type.nullable);
        columns.filter_map(|(field, (group, role))| {
            let may_be_silent = self.groups[*group].order.as_ref().is_some_and(|(order, _)| {
                order.iter().all(|position| self.fields[*position].data_type.nullable)
            });
            let is_safe = match role {
                Role::Key | Role::Order => true,
                Role::Ordered => false,
                Role::Aggregated(own) => own.has_value_from_retractions() && !may_be_silent,
            };
            (!is_safe).then_some((field, may_be_silent))
        })
    }

    pub fn has_groups(&self) -> bool {
        self.groups.len() > 1
    }

    /// Whether folding one insert may give another row than itself.
    pub fn alters_lone_insert(&self) -> bool {
        self.has_groups() || self.aggregates().any(Aggregate::alters_lone_value)
    }

    pub fn check_retractable(&self) -> Result<()> {
        if self.remove_on_delete {
            return Ok(());
        }
        if self.is_partial_update && self.groups.len() == 1 {
            return Err(Error::invalid(
                "'merge-engine' = 'partial-update' takes no deletes: set \
                 'partial-update.remove-record-on-delete' or 'ignore-delete'",
            ));
        }
        self.aggregates().try_for_each(Aggregate::check_retractable)
    }

    /// One row for each key, whose versions end at `ends` in `versions` and are oldest first.
    pub fn apply(&self, versions: &RecordBatch, ends: &[usize]) -> Result<RecordBatch> {
        let order_of = |group: &Group| {
            let order = group.order.as_ref();
            order
                .map(|(positions, encoder)| encoder.encode(&columns_at(versions, positions)))
                .transpose()
        };
        let mut plan = Plan {
            fold: self,
            versions,
            orders: self.groups.iter().map(order_of).try_collect()?,
            newest: Vec::new(),
            events: vec![Vec::new(); self.groups.len()],
        };
        let keys = std::iter::once(&0).chain(ends).tuple_windows();
        let kinds =
            keys.map(|(start, end)| plan.key(*start, *end).map(|kind| kind as i8)).try_collect()?;

        let lasts = UInt32Array::from_iter_values(ends.iter().map(|end| *end as u32 - 1));
        let column = |(position, values): (usize, &dyn Array)| match self.columns.get(position) {
            None | Some((_, Role::Key)) => Ok(take(values, &lasts, None)?),
            Some((group, role)) => {
                let steps = plan.events[*group].iter().filter_map(|event| role.step(*event));
                match role {
                    Role::Aggregated(aggregate) => aggregate.fold(values, steps),
                    _ => Aggregate::replay(values, steps),
                }
            }
        };
        let columns =
            versions.columns().iter().map(AsRef::as_ref).enumerate().map(column).try_collect()?;
        let rows = Layout::with_kinds(&RecordBatch::try_new(versions.schema(), columns)?, kinds)?;
        let lacks_value = |(field, values): &(&DataField, &ArrayRef)| {
            let is_live = |row: &usize| !RowKind::retracts(Layout::kinds(&rows)[*row]);
            !field.data_type.nullable
                && values.null_count() > 0
                && (0..values.len()).filter(is_live).any(|row| values.is_null(row))
        };
        let lacking = self.fields.iter().zip(rows.columns()).find(lacks_value);
        let Some((DataField { name, .. }, _)) = lacking else { return Ok(rows) };
        let message = format!(
            "merging a key's rows leaves no value for column '{name}', which is NOT NULL: drop \
             that constraint, or insert the key before taking anything back"
        );
        Err(Error::constraint(name, message))
    }
}

/// An event with its version's row, or `None` at the end of a key.
type Entry = Option<(Event, usize)>;

impl Role {
    fn step(&self, entry: Entry) -> Option<Step> {
        let Some((event, row)) = entry else { return Some(Step::End) };
        match (self, event) {
            (_, Event::Restart) => Some(Step::Set(row)),
            (Self::Aggregated(_), Event::Add { newer: true }) => Some(Step::Add(row)),
            (Self::Aggregated(_), Event::Add { newer: false }) => Some(Step::AddOlder(row)),
            (Self::Aggregated(_), Event::Retract { .. }) => Some(Step::Retract(row)),
            (Self::Ordered, Event::Retract { newer: true }) => Some(Step::Clear),
            (_, Event::Add { newer } | Event::Retract { newer }) => newer.then_some(Step::Set(row)),
        }
    }
}

/// The events of every group, as they are worked out key by key.
struct Plan<'a> {
    fold: &'a Fold,
    versions: &'a RecordBatch,
    orders: Vec<Option<Keys>>,
    /// For each group, the version whose order columns the row has so far.
    newest: Vec<Option<usize>>,
    events: Vec<Vec<Entry>>,
}

impl Plan<'_> {
    /// Plans the versions of one key, and returns the kind of the merged row.
    fn key(&mut self, start: usize, end: usize) -> Result<RowKind> {
        let fold = self.fold;
        self.newest = vec![None; fold.groups.len()];
        let (mut deleted, mut added) = (false, !fold.is_partial_update);
        for (row, &kind) in (start..end).zip(&Layout::kinds(self.versions)[start..end]) {
            let is_delete = kind == RowKind::Delete as i8;
            deleted = false;
            if !RowKind::retracts(kind) {
                self.push(row, 0, |newer| Event::Add { newer });
                added = true;
                continue;
            }
            if fold.is_partial_update && row == start {
                self.restart(row);
            }
            if fold.ignore_delete {
                continue;
            }
            let removes = |(index, group): (usize, &Group)| {
                group.removes_row && self.is_newer(index, row) == Some(true)
            };
            deleted =
                is_delete && (fold.remove_on_delete || fold.groups.iter().enumerate().any(removes));
            if deleted {
                self.restart(row);
            } else if !fold.is_partial_update {
                self.push(row, 0, |newer| Event::Retract { newer });
            } else if fold.groups.len() > 1 {
                self.push(row, 1, |newer| Event::Retract { newer });
            } else {
                fold.check_retractable()?;
            }
        }
        self.events.iter_mut().for_each(|events| events.push(None));
        Ok(if deleted || !added { RowKind::Delete } else { RowKind::Insert })
    }

    /// `None` if the version leaves the group's order columns NULL, and so says nothing of it.
    fn is_newer(&self, group: usize, row: usize) -> Option<bool> {
        let (Some(keys), Some((positions, _))) =
            (&self.orders[group], &self.fold.groups[group].order)
        else {
            return Some(true);
        };
        let speaks = positions.iter().any(|position| self.versions.column(*position).is_valid(row));
        speaks.then(|| self.newest[group].is_none_or(|newest| keys.get(row) >= keys.get(newest)))
    }

    fn push(&mut self, row: usize, first_group: usize, event: impl Fn(bool) -> Event) {
        for group in first_group..self.events.len() {
            let Some(newer) = self.is_newer(group, row) else { continue };
            self.events[group].push(Some((event(newer), row)));
            if newer {
                self.newest[group] = Some(row);
            }
        }
    }

    fn restart(&mut self, row: usize) {
        self.newest.fill(Some(row));
        self.events.iter_mut().for_each(|events| events.push(Some((Event::Restart, row))));
    }
}

/// `groups` has each sequence group's order columns and members.
fn check_partial_update(
    table: &TableSchema,
    groups: &[(Vec<String>, Vec<String>)],
    removing: &[String],
) -> Result<()> {
    const ON_DELETE: &str = "'partial-update.remove-record-on-delete'";
    const ON_GROUP: &str = "'partial-update.remove-record-on-sequence-group'";
    let options = &table.options;
    let grouped = groups.iter().flat_map(|(order, members)| order.iter().chain(members).unique());
    let problem = if let Some(name) = grouped.clone().duplicates().next() {
        format!("column '{name}' is in two sequence groups")
    } else if let Some(name) = grouped.clone().find(|name| table.primary_keys.contains(name)) {
        format!("the key column '{name}' cannot be in a sequence group")
    } else if let Some(name) = removing.iter().find(|n| groups.iter().all(|g| !g.0.contains(n))) {
        format!("{ON_GROUP} has '{name}', which orders no sequence group")
    } else if options.partial_update_remove_on_delete()? && !groups.is_empty() {
        format!("{ON_DELETE} cannot go with sequence groups: use {ON_GROUP}")
    } else if options.ignore_delete()?
        && (options.partial_update_remove_on_delete()? || !removing.is_empty())
    {
        format!("'ignore-delete' cannot go with {ON_DELETE} or {ON_GROUP}")
    } else {
        return grouped.into_iter().try_for_each(|name| {
            table.position(name).map(drop).map_err(|error| error.context("a sequence group"))
        });
    };
    Err(Error::invalid(problem))
}
