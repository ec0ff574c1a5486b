//! What the table should hold: the model, given each write at the moment when it commits.
//!
//! A statement is made from a seed, so it can be applied to whatever rows precede its commit. A
//! transaction is one write of several statements.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use super::world::Scenario;
use crate::model::{Mode, Model, Row};

pub type WriteId = usize;

pub struct History {
    mode: &'static Mode,
    /// One for each write that has committed, after the empty table's.
    versions: Vec<Vec<Row>>,
    writes: Vec<Write>,
    pub latest_snapshot: i64,
    flushed_offset: Value,
    /// The snapshots that tags and checkpoints must keep, by what `VERSION AS OF` calls them.
    pub pins: BTreeMap<String, i64>,
    /// The paths of the tags that were put after their snapshots had expired.
    pub late_tags: BTreeSet<String>,
    pub snapshots_deleted: usize,
    pub files_deleted: usize,
    /// New schemas and snapshots under an expired id, either of which may fail any transaction.
    pub setbacks: usize,
    pub statements_ended: usize,
}

#[derive(Debug, Clone, Copy)]
pub enum Statement {
    Write(u64),
    Query(u64),
}

/// The sorted rows that each statement of a write returns.
type Results = Vec<Vec<String>>;

struct Write {
    statements: Vec<Statement>,
    sql: String,
    /// The last version when it began.
    began_at: usize,
    /// Once it has committed, what it should have returned.
    committed: Option<Results>,
    /// Whether its writer was told that it changed nothing.
    is_denied: bool,
}

impl History {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            mode: scenario.mode,
            versions: vec![Vec::new()],
            writes: Vec::new(),
            latest_snapshot: 0,
            flushed_offset: Value::Null,
            pins: BTreeMap::new(),
            late_tags: BTreeSet::new(),
            snapshots_deleted: 0,
            files_deleted: 0,
            setbacks: 0,
            statements_ended: 0,
        }
    }

    pub fn last(&self) -> usize {
        self.versions.len() - 1
    }

    /// The write's id, and the SQL of its statements.
    pub fn begin(&mut self, statements: Vec<Statement>) -> (WriteId, Vec<String>) {
        let script = statements.iter().map(|each| self.run(*each, &mut Vec::new()).0).collect_vec();
        let (sql, began_at) = (script.join("; "), self.last());
        self.writes.push(Write { statements, sql, began_at, committed: None, is_denied: false });
        (self.writes.len() - 1, script)
    }

    pub fn snapshot_created(&mut self, snapshot: &Value, write: Option<WriteId>) {
        // A writer that stalled may create an id that has been used and has expired.
        if snapshot["id"] != self.latest_snapshot + 1 {
            self.setbacks += 1;
            return self.snapshots_deleted += 1;
        }
        self.latest_snapshot += 1;
        let offset = &snapshot["properties"]["headwater.realtime.offset"];
        let is_flush = std::mem::replace(&mut self.flushed_offset, offset.clone()) != *offset;
        let is_maintenance = snapshot["commitKind"] == "COMPACT"
            || snapshot["commitUser"].as_str().unwrap().contains("rescale");
        if let Some(write) = write.filter(|_| !is_flush && !is_maintenance) {
            self.commit(write);
        }
    }

    pub fn file_deleted(&mut self, path: &str) {
        self.files_deleted += 1;
        let was_late = self.late_tags.remove(path);
        self.snapshots_deleted += usize::from(was_late || path.contains("/snapshot-"));
    }

    pub fn commit(&mut self, id: WriteId) {
        let (results, rows) = self.apply(id, self.last());
        let Write { sql, committed, is_denied, .. } = &mut self.writes[id];
        assert!(committed.replace(results).is_none(), "once: {sql} has committed twice");
        assert!(!*is_denied, "failed means absent: {sql} has committed");
        self.versions.push(rows);
    }

    pub fn acknowledge(&mut self, id: WriteId, results: &Results) {
        let Write { sql, began_at, committed, .. } = &self.writes[id];
        if let Some(expected) = committed {
            assert_eq!(results, expected, "serial: the results of {sql}");
            return;
        }
        let changes_nothing = |version: usize| {
            let (expected, rows) = self.apply(id, version);
            expected == *results && text(&rows) == text(&self.versions[version])
        };
        assert!((*began_at..=self.last()).any(changes_nothing), "durable: {sql} never committed");
        self.writes[id].is_denied = true;
    }

    /// Checks that one version explains all that an open transaction has returned.
    pub fn check_isolated(&self, id: WriteId, results: &Results) {
        let Write { sql, began_at, .. } = &self.writes[id];
        let explains = |version| self.apply(id, version).0.starts_with(results);
        assert!((*began_at..=self.last()).any(explains), "isolated: {sql} gave {results:?}");
    }

    /// Notes that the write's error did not say that it may have committed.
    pub fn deny(&mut self, id: WriteId) {
        let Write { sql, committed, is_denied, .. } = &mut self.writes[id];
        assert!(committed.is_none(), "failed means absent: {sql} has committed");
        *is_denied = true;
    }

    /// The first version from `oldest` on that a query could have read `found` from. `query` gives
    /// its sorted result on a model.
    pub fn find(
        &self,
        check: &str,
        found: &[String],
        oldest: usize,
        query: impl Fn(Model) -> Vec<String>,
    ) -> usize {
        let result = |rows: Vec<Row>| query(Model { rows, ..Model::new(self.mode, 0) });
        let window = &self.versions[oldest..];
        let at = window.iter().position(|rows| result(rows.clone()) == found);
        let results = || window.iter().map(|rows| format!("{:?}", result(rows.clone()))).join("\n");
        oldest
            + at.unwrap_or_else(|| {
                panic!("{check}: found\n{found:?}\nand not one of\n{}", results())
            })
    }

    fn apply(&self, id: WriteId, version: usize) -> (Results, Vec<Row>) {
        let (mut rows, statements) = (self.versions[version].clone(), &self.writes[id].statements);
        (statements.iter().map(|each| self.run(*each, &mut rows).1).collect(), rows)
    }

    /// Does a statement to `rows`, and gives its SQL and its result.
    fn run(&self, statement: Statement, rows: &mut Vec<Row>) -> (String, Vec<String>) {
        let (Statement::Write(seed) | Statement::Query(seed)) = statement;
        let mut model = Model { rows: std::mem::take(rows), ..Model::new(self.mode, seed) };
        let outcome = match statement {
            Statement::Write(_) => {
                let (sql, count) = model.next_write();
                (sql, vec![count.to_string()])
            }
            Statement::Query(_) => {
                let (filter, found) = model.random_filter();
                (format!("SELECT * FROM t WHERE {filter}"), found)
            }
        };
        *rows = model.rows;
        outcome
    }
}

fn text(rows: &[Row]) -> Vec<String> {
    rows.iter().map(Row::to_string).sorted().collect()
}
