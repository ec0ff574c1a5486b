//! Reads each row's offset, checks that offsets rise, and marks the rows that the table has.
//!
//! Messages have their own. Other records have them among their fields, or in `kcat`'s envelopes.
//! Kafka's offsets count within one partition of one topic, so those two are part of their key
//! whether or not `--offset-key` names them.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use itertools::Itertools;

use crate::rows::{Rows, Status};
use crate::{Excerpt, Offset, Offsets, Options, Problem, find_name};

/// The key that is stored once a topic has taken over the offsets that were stored without one.
const ADOPTED: &str = "(by topic)";
/// Starts the key that says which tables `--source-table` took, up to the stored offsets.
const SELECTION: &str = "(of tables) ";

/// A record's place in its source.
#[derive(Debug, Clone, Copy)]
pub struct Position {
    sequence: usize,
    offset: i64,
}

/// The offsets of one key.
#[derive(Clone)]
struct Sequence {
    key: Arc<str>,
    stored: Option<i64>,
    last: Option<i64>,
}

/// Follows the offsets of a run. Its files are one input, so offsets rise from each to the next.
#[derive(Clone)]
pub struct OffsetTracker {
    column: String,
    key_fields: Vec<String>,
    /// Whether a Kafka message's topic, and its partition, stand before those fields in a key.
    implied: [bool; 2],
    /// The key for `--source-table`. The events that it leaves out, and the tombstones, which name
    /// no table, move no offset: the name may be mistyped.
    selection: Option<String>,
    has_begun: bool,
    /// Stored offsets under their new keys, which the next commit is to have.
    adopted: Offsets,
    sequences: Vec<Sequence>,
    by_key: HashMap<String, usize>,
}

impl OffsetTracker {
    /// `stored` has the last offset that the table holds for each key.
    pub fn new(options: &Options, stored: Offsets) -> Option<Self> {
        let by_key = stored.keys().cloned().zip(0..).collect();
        let sequence =
            |(key, offset)| Sequence { key: Arc::from(key), stored: Some(offset), last: None };
        options.offsets_name()?;
        let column = options.offset_column.clone().unwrap_or_else(|| "offset".to_owned());
        let is_given = |field| find_name(field, &options.offset_key).is_some();
        let is_by_partition = find_name("offset", [&column]).is_some() || is_given("partition");
        Some(Self {
            column,
            implied: ["topic", "partition"].map(|field| is_by_partition && !is_given(field)),
            selection: (!options.source_table.is_empty())
                .then(|| format!("{SELECTION}{}", options.source_table.iter().sorted().join(","))),
            has_begun: false,
            adopted: Offsets::new(),
            key_fields: options.offset_key.clone(),
            sequences: stored.into_iter().map(sequence).collect(),
            by_key,
        })
    }

    /// The position of each row that has one and is new to the table.
    pub fn read(&mut self, rows: &mut Rows) -> Vec<Option<Position>> {
        let mut positions = vec![None; rows.len()];
        let mut key = String::new();
        for record in rows.records() {
            let is_left_out =
                matches!(rows.statuses[record.start], Status::Foreign | Status::Empty);
            if is_left_out && self.selection.is_some() {
                continue;
            }
            let has_field = || rows.offset_fields[0].get(record.start).has_value();
            if !self.has_begun && (rows.origin.offset(record.start).is_some() || has_field()) {
                self.has_begun = true;
                if let Err(problem) = self.begin(rows, record.start) {
                    rows.statuses[record].fill(Status::fatal(problem));
                    break;
                }
            }
            let position = match self.locate(rows, record.start, &mut key) {
                Ok(position) => position,
                Err(problem) => {
                    rows.refuse(record.start, || problem);
                    continue;
                }
            };
            let sequence = &mut self.sequences[position.sequence];
            let last = sequence.last.replace(position.offset);
            if let Some(last) = last.filter(|last| *last >= position.offset) {
                let problem = self.not_rising(position, last);
                rows.statuses[record].fill(Status::fatal(problem));
            } else if sequence.stored >= Some(position.offset) {
                rows.statuses[record].fill(Status::Replayed);
            } else {
                for change in rows.changes.get_mut(record.clone()).into_iter().flatten() {
                    change.offset =
                        Some(Offset { key: Arc::clone(&sequence.key), value: position.offset });
                }
                positions[record].fill(Some(position));
            }
        }
        positions
    }

    /// How far the source has come, once it has passed `positions`.
    pub fn reached(&mut self, positions: &[Option<Position>]) -> Offsets {
        let mut reached = BTreeMap::new();
        reached.extend(positions.iter().flatten().map(|at| (at.sequence, at.offset)));
        let named = |(at, last): (usize, i64)| (self.sequences[at].key.to_string(), last);
        mem::take(&mut self.adopted).into_iter().chain(reached.into_iter().map(named)).collect()
    }

    /// Compares the stored keys with those of the input, at its first row.
    fn begin(&mut self, rows: &Rows, row: usize) -> Result<(), Problem> {
        let first = self.implied_key(rows, row);
        let (selections, stored): (Vec<_>, Vec<_>) = (self.sequences.iter())
            .filter_map(|sequence| Some((&*sequence.key, sequence.stored?)))
            .partition(|(key, _)| key.starts_with(SELECTION));
        if let Some((key, _)) = selections.iter().find(|s| Some(s.0) != self.selection.as_deref()) {
            return Err(Problem::of_row(format!(
                "the table has this source's offsets from a run with --source-table {}, which \
                 went past the events of other tables. Use the same flag, or name another --source",
                &key[SELECTION.len()..]
            )));
        }
        if !self.key_fields.is_empty() && matches!(stored[..], [("", _)]) {
            return Err(other_flags("without"));
        }
        self.adopted.extend(self.selection.clone().map(|key| (key, 0)));
        let is_message = rows.origin.offset(row).is_some();
        if is_message || !first.is_empty() && self.by_key.contains_key(ADOPTED) {
            return Ok(());
        }
        let parts = |key: &str| if key.is_empty() { 0 } else { key.split('/').count() };
        let stored = || stored.iter().copied();
        let old: Vec<_> = stored().filter(|(key, _)| parts(key) == self.key_fields.len()).collect();
        let is_keyed = |(key, _): (&str, i64)| first.is_empty() || parts(key) == 1;
        if self.key_fields.is_empty() && old.is_empty() && stored().any(is_keyed) {
            return Err(other_flags("with"));
        }
        if first.is_empty() || old.is_empty() {
            return Ok(());
        }
        let mut others = (row..rows.len()).map(|row| self.implied_key(rows, row));
        if others.any(|other| !other.is_empty() && other != first) {
            return Err(Problem::of_row(
                "the table has this source's offsets without their topic or partition, and the \
                 input has several. First run the one that they belong to, alone",
            ));
        }
        let moved = |(key, offset): (&str, i64)| match key {
            "" => (first.clone(), offset),
            _ => (format!("{first}/{key}"), offset),
        };
        self.adopt(old.into_iter().map(moved).collect());
        Ok(())
    }

    /// Version 0.1.0 stored a topic's offsets under the `--offset-key` fields alone. The first topic
    /// to come takes them over, and any other starts afresh.
    fn adopt(&mut self, offsets: Offsets) {
        self.adopted.extend(offsets.into_iter().chain([(ADOPTED.to_owned(), 0)]));
        for (key, offset) in self.adopted.clone() {
            let at = self.sequence(&key);
            self.sequences[at].stored = self.sequences[at].stored.max(Some(offset));
        }
    }

    fn implied_key(&self, rows: &Rows, row: usize) -> String {
        let mut key = String::new();
        self.push_implied(rows, row, &mut key);
        key
    }

    /// Starts a key with what a Kafka message adds to it.
    fn push_implied(&self, rows: &Rows, row: usize, key: &mut String) {
        let parts = rows.kafka_place(row).into_iter().flatten().zip(self.implied);
        for (part, _) in parts.filter(|(_, is_implied)| *is_implied) {
            key.push_str(if key.is_empty() { "" } else { "/" });
            key.push_str(&part);
        }
    }

    fn sequence(&mut self, key: &str) -> usize {
        self.by_key.get(key).copied().unwrap_or_else(|| {
            self.by_key.insert(key.to_owned(), self.sequences.len());
            self.sequences.push(Sequence { key: key.into(), stored: None, last: None });
            self.sequences.len() - 1
        })
    }

    /// `key` is only a buffer, kept from row to row.
    fn locate(&mut self, rows: &Rows, row: usize, key: &mut String) -> Result<Position, Problem> {
        if let Some(Offset { key, value }) = rows.origin.offset(row) {
            return Ok(Position { sequence: self.sequence(key), offset: *value });
        }
        let cell = |field: usize, name: &str, flag: &str| {
            let cell = Some(rows.offset_fields[field].get(row)).filter(|cell| cell.has_value());
            cell.ok_or_else(|| Problem::of_column(name, format!("{flag} needs it in every row")))
        };
        let text = cell(0, &self.column, "--offset-column")?.text;
        let offset = text.trim().parse().ok().filter(|offset| (0..i64::MAX).contains(offset));
        let offset = offset.ok_or_else(|| {
            Problem::of_value(&self.column, &text, "is not an offset: a whole number from 0 up")
        })?;

        key.clear();
        self.push_implied(rows, row, key);
        for (index, name) in self.key_fields.iter().enumerate() {
            let part = cell(index + 1, name, "--offset-key")?.text;
            key.push_str(if index == 0 && key.is_empty() { "" } else { "/" });
            // Or `a/b` and `c` would share their offsets with `a` and `b/c`.
            match self.key_fields.len() > 1 && part.contains(['/', '%']) {
                true => key.push_str(&part.trim().replace('%', "%25").replace('/', "%2F")),
                false => key.push_str(part.trim()),
            }
        }
        Ok(Position { sequence: self.sequence(key), offset })
    }

    fn not_rising(&self, position: Position, last: i64) -> Problem {
        let advice = match &*self.sequences[position.sequence].key {
            "" => ". If the input mixes partitions, name their field with --offset-key".to_owned(),
            key => format!(", for the key {}. Offsets must rise", Excerpt(key)),
        };
        let reason = format!("is not above the offset before it, {last}{advice}");
        Problem::of_value(&self.column, &position.offset.to_string(), reason)
    }
}

fn other_flags(with: &str) -> Problem {
    Problem::of_row(format!(
        "the table has this source's offsets from a run {with} --offset-key, so this one would \
         write its rows again. Use the same flags, or name another --source"
    ))
}
