//! Reads each row's offset, checks that offsets rise, and marks the rows that the table has.

use std::collections::{BTreeMap, HashMap};

use super::Options;
use super::event::Offsets;
use super::rows::{Excerpt, Fate, Problem, Rows};

/// A record's place in its source.
#[derive(Debug, Clone, Copy)]
pub struct Position {
    sequence: usize,
    offset: i64,
}

/// The offsets of one key.
struct Sequence {
    key: String,
    stored: Option<i64>,
    last: Option<i64>,
}

/// Follows the offsets of a run. Its files are one input, so offsets rise from each to the next.
pub struct OffsetTracker {
    column: String,
    key_fields: Vec<String>,
    sequences: Vec<Sequence>,
    by_key: HashMap<String, usize>,
}

impl OffsetTracker {
    /// `stored` has the last offset that the table holds for each key.
    pub fn new(options: &Options, stored: Offsets) -> Option<Self> {
        let by_key = stored.keys().cloned().zip(0..).collect();
        let sequence = |(key, offset)| Sequence { key, stored: Some(offset), last: None };
        Some(Self {
            column: options.offset_column.clone()?,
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
                rows.fates[record].fill(Fate::Fatal(Box::new(problem)));
            } else if sequence.stored >= Some(position.offset) {
                rows.fates[record].fill(Fate::Replayed);
            } else {
                positions[record].fill(Some(position));
            }
        }
        positions
    }

    /// How far the source has come, once it has passed `positions`.
    pub fn reached(&self, positions: &[Option<Position>]) -> Offsets {
        let mut reached = BTreeMap::new();
        for position in positions.iter().flatten() {
            reached.insert(position.sequence, position.offset);
        }
        reached.into_iter().map(|(at, last)| (self.sequences[at].key.clone(), last)).collect()
    }

    /// `key` is only a buffer, kept from row to row.
    fn locate(&mut self, rows: &Rows, row: usize, key: &mut String) -> Result<Position, Problem> {
        let cell = |mark: usize, name: &str, flag: &str| {
            let cell = Some(rows.marks[mark].get(row)).filter(|cell| cell.has_value());
            cell.ok_or_else(|| Problem::of_column(name, format!("{flag} needs it in every row")))
        };
        let text = cell(0, &self.column, "--offset-column")?.text;
        let offset = text.trim().parse().ok().filter(|offset| (0..i64::MAX).contains(offset));
        let offset = offset.ok_or_else(|| {
            Problem::of_value(&self.column, &text, "is not an offset: a whole number from 0 up")
        })?;

        key.clear();
        for (index, name) in self.key_fields.iter().enumerate() {
            let part = cell(index + 1, name, "--offset-key")?.text;
            key.push_str(if index == 0 { "" } else { "/" });
            // Or `a/b` and `c` would share their offsets with `a` and `b/c`.
            match self.key_fields.len() > 1 && part.contains(['/', '%']) {
                true => key.push_str(&part.trim().replace('%', "%25").replace('/', "%2F")),
                false => key.push_str(part.trim()),
            }
        }
        let sequence = self.by_key.get(key.as_str()).copied().unwrap_or_else(|| {
            self.by_key.insert(key.clone(), self.sequences.len());
            self.sequences.push(Sequence { key: key.clone(), stored: None, last: None });
            self.sequences.len() - 1
        });
        Ok(Position { sequence, offset })
    }

    fn not_rising(&self, position: Position, last: i64) -> Problem {
        let advice = match self.sequences[position.sequence].key.as_str() {
            "" => ". If the input mixes partitions, name their field with --offset-key".to_owned(),
            key => format!(", for the key {}. Offsets must rise", Excerpt(key)),
        };
        let reason = format!("is not above the offset before it, {last}{advice}");
        Problem::of_value(&self.column, &position.offset.to_string(), reason)
    }
}
