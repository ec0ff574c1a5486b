//! Makes up statements, and does to the model what SQL says that each does.

use std::fmt::{self, Display};

use itertools::Itertools;
use rand::Rng;

use super::{Engine, Model};

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub p: i32,
    pub id: i32,
    pub n: Option<i32>,
    pub s: Option<String>,
    pub rev: i32,
}

/// A statement that the model has already carried out, and the count that it must return.
pub struct Step {
    pub sql: String,
    pub count: Option<usize>,
}

type Condition = (String, Box<dyn Fn(&Row) -> bool + Send>);

fn or_null(value: Option<impl Display>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

impl Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {} {} {}",
            self.p,
            self.id,
            or_null(self.n),
            or_null(self.s.as_ref()),
            self.rev
        )
    }
}

impl Row {
    fn key(&self) -> (i32, i32) {
        (self.p, self.id)
    }
}

fn values(rows: &[Row]) -> String {
    let tuple = |Row { p, id, n, s, rev }: &Row| {
        let s = or_null(s.as_ref().map(|s| format!("'{s}'")));
        format!("({p}, {id}, CAST({} AS INT), CAST({s} AS TEXT), {rev})", or_null(*n))
    };
    format!("VALUES {}", rows.iter().map(tuple).join(", "))
}

impl Model {
    pub fn next_statement(&mut self) -> Step {
        let edits = self.mode.can_delete();
        // Whether a delete outranks a later row with a lower `rev` depends on when it is compacted.
        let deletes = edits && self.mode.engine != Engine::SequenceField;
        match self.random.random_range(0..20) {
            0..3 if edits => self.update(),
            3..6 if deletes => self.delete(),
            6..9 if deletes => self.merge(),
            9 => self.overwrite(),
            10 | 11 => {
                let strategy = if self.random.random() { "full" } else { "minor" };
                Step {
                    sql: format!("CALL compact('t', compact_strategy => '{strategy}')"),
                    count: None,
                }
            }
            _ => {
                let rows = self.random_rows();
                rows.iter().for_each(|row| self.insert(row.clone()));
                Step { sql: format!("INSERT INTO t {}", values(&rows)), count: Some(rows.len()) }
            }
        }
    }

    /// The next statement that is not a compaction, and its count.
    pub fn next_write(&mut self) -> (String, usize) {
        loop {
            if let Step { sql, count: Some(count) } = self.next_statement() {
                return (sql, count);
            }
        }
    }

    fn random_rows(&mut self) -> Vec<Row> {
        let random = &mut self.random;
        // Often from a narrow range of keys, so that some files overlap and others do not.
        let low = random.random_range(0..12);
        let ids = if random.random() { low..low + 4 } else { 0..16 };
        let count = random.random_range(1..10);
        let row = |_| Row {
            p: random.random_range(0..2),
            id: random.random_range(ids.clone()),
            n: Some(random.random_range(0..10)).filter(|n| *n < 9),
            s: Some("xy".repeat(random.random_range(0..12))).filter(|s| s.len() > 4),
            rev: random.random_range(0..4),
        };
        (0..count).map(row).collect()
    }

    fn insert(&mut self, new: Row) {
        let Some(old) =
            self.rows.iter_mut().find(|old| self.mode.has_key() && old.key() == new.key())
        else {
            return self.rows.push(new);
        };
        let s = new.s.clone().or(old.s.clone());
        *old = match self.mode.engine {
            Engine::FirstRow => return,
            Engine::SequenceField if new.rev < old.rev => return,
            Engine::PartialUpdate => Row { n: new.n.or(old.n), s, ..new },
            Engine::Aggregation => Row {
                n: old.n.into_iter().chain(new.n).sum1(),
                s,
                rev: old.rev.max(new.rev),
                ..new
            },
            _ => new,
        };
    }

    fn condition(&mut self) -> Condition {
        let (p, id, n) = (
            self.random.random_range(0..2),
            self.random.random_range(0..16),
            self.random.random_range(0..9),
        );
        let greatest = self.rows.iter().filter_map(|row| row.n).max();
        match self.random.random_range(0..8) {
            0 => (format!("p = {p}"), Box::new(move |row| row.p == p)),
            1 | 2 => {
                (format!("id IN ({id}, {n})"), Box::new(move |row| row.id == id || row.id == n))
            }
            3 => (format!("p = {p} AND id > {id}"), Box::new(move |row| row.p == p && row.id > id)),
            4 => ("s IS NULL".to_owned(), Box::new(|row| row.s.is_none())),
            5 => (
                "n IN (SELECT max(n) FROM t)".to_owned(),
                Box::new(move |row| row.n.is_some() && row.n == greatest),
            ),
            _ => (
                format!("n BETWEEN {n} AND {n} + 1"),
                Box::new(move |row| row.n == Some(n) || row.n == Some(n + 1)),
            ),
        }
    }

    fn update(&mut self) -> Step {
        let (condition, holds) = self.condition();
        let hit = self.rows.iter_mut().filter(|row| holds(row));
        let count =
            hit.map(|row| (row.n, row.rev) = (Some(row.n.unwrap_or(0) + 1), row.rev + 1)).count();
        Step {
            sql: format!("UPDATE t SET n = coalesce(n, 0) + 1, rev = rev + 1 WHERE {condition}"),
            count: Some(count),
        }
    }

    fn delete(&mut self) -> Step {
        let (condition, holds) = self.condition();
        let count = self.rows.extract_if(.., |row| holds(row)).count();
        Step { sql: format!("DELETE FROM t WHERE {condition}"), count: Some(count) }
    }

    fn overwrite(&mut self) -> Step {
        let rows = self.random_rows();
        self.rows.retain(|old| self.mode.partitioned && rows.iter().all(|new| new.p != old.p));
        rows.iter().for_each(|row| self.insert(row.clone()));
        Step { sql: format!("INSERT OVERWRITE t {}", values(&rows)), count: Some(rows.len()) }
    }

    fn merge(&mut self) -> Step {
        let source = self.random_rows().into_iter().unique_by(Row::key).collect_vec();
        let prunes = self.random.random_ratio(1, 3);
        let unmatched =
            source.iter().filter(|new| self.rows.iter().all(|old| old.key() != new.key()));
        let inserted = unmatched.filter(|new| new.rev > 0).cloned().collect_vec();
        let mut count = inserted.len();
        self.rows.retain_mut(|old| {
            let new = source.iter().find(|new| new.key() == old.key());
            let deletes = new.map_or(prunes && old.id % 5 == 0, |new| new.n.is_none());
            count += usize::from(deletes || new.is_some());
            old.n = new.and_then(|new| new.n).or(old.n);
            !deletes
        });
        self.rows.extend(inserted);
        let sql = format!(
            "MERGE INTO t USING ({}) AS u (p, id, n, s, rev) ON t.p = u.p AND t.id = u.id \
             WHEN MATCHED AND u.n IS NULL THEN DELETE WHEN MATCHED THEN UPDATE SET n = u.n \
             WHEN NOT MATCHED AND u.rev > 0 THEN INSERT VALUES (u.p, u.id, u.n, u.s, u.rev){}",
            values(&source),
            if prunes { " WHEN NOT MATCHED BY SOURCE AND t.id % 5 = 0 THEN DELETE" } else { "" },
        );
        Step { sql, count: Some(count) }
    }
}
