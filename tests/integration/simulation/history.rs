//! What the table should hold: the model, given each write at the moment when it commits.
//!
//! A statement is made from a seed, so it can be applied to whatever rows precede its commit.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use super::world::Scenario;
use crate::model::{Mode, Model, Row, Step};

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
    pub statements_ended: usize,
}

struct Write {
    seed: u64,
    sql: String,
    /// The last version when it began.
    began_at: usize,
    /// Once it has committed, the count that it should return.
    committed: Option<Option<usize>>,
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
            statements_ended: 0,
        }
    }

    pub fn last(&self) -> usize {
        self.versions.len() - 1
    }

    /// The statement of this seed, and its id unless it is a compaction.
    pub fn begin(&mut self, seed: u64) -> (String, Option<WriteId>) {
        let Step { sql, count } = self.apply(seed, 0).0;
        let began_at = self.last();
        let write = Write { seed, sql: sql.clone(), began_at, committed: None, is_denied: false };
        self.writes.push(write);
        (sql, count.map(|_| self.writes.len() - 1))
    }

    pub fn snapshot_created(&mut self, snapshot: &Value, write: Option<WriteId>) {
        // A writer that stalled may create an id that has been used and has expired.
        if snapshot["id"] != self.latest_snapshot + 1 {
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
        let (Step { sql, count }, rows) = self.apply(self.writes[id].seed, self.last());
        assert!(self.writes[id].committed.is_none(), "once: {sql} has committed twice");
        assert!(!self.writes[id].is_denied, "failed means absent: {sql} has committed");
        self.versions.push(rows);
        self.writes[id].committed = Some(count);
    }

    pub fn acknowledge(&mut self, id: WriteId, count: usize) {
        let Write { seed, sql, began_at, committed, .. } = &self.writes[id];
        if let Some(expected) = *committed {
            assert_eq!(Some(count), expected, "serial: the count of {sql}");
            return;
        }
        let changes_nothing = |version: usize| {
            let (step, rows) = self.apply(*seed, version);
            step.count == Some(count) && rows == self.versions[version]
        };
        assert!((*began_at..=self.last()).any(changes_nothing), "durable: {sql} never committed");
        self.writes[id].is_denied = true;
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

    fn apply(&self, seed: u64, version: usize) -> (Step, Vec<Row>) {
        let rows = self.versions[version].clone();
        let mut model = Model { rows, ..Model::new(self.mode, seed) };
        (model.next_statement(), model.rows)
    }
}
