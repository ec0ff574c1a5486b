//! Compares the table with its history, straight from its files and while nothing else moves.

use std::sync::Arc;

use headwater::Headwater;
use itertools::Itertools;

use super::process::Process;
use super::world::World;
use crate::model::Model;
use crate::support::{cells, try_rows};

pub struct Auditor {
    world: Arc<World>,
    db: Headwater,
    /// No cache can hide a deleted file from this one.
    uncached: Headwater,
    /// The rows of each snapshot, from its changes alone.
    replicas: Vec<Vec<String>>,
    /// The first version that the last of those can be.
    replicated: usize,
    /// What had happened by the last look.
    statements_ended: usize,
    files_deleted: usize,
    version: usize,
}

fn everything(model: Model) -> Vec<String> {
    model.expected(|_| true)
}

async fn sorted_rows(db: &Headwater, check: &str, sql: &str) -> Vec<String> {
    let rows = try_rows(db, sql).await.unwrap_or_else(|error| panic!("{check}: {sql}\n{error}"));
    rows.into_iter().sorted().collect()
}

impl Auditor {
    pub async fn new(world: &Arc<World>) -> Self {
        let builder = || Process::outside(world).builder().read_only(true);
        Self {
            world: Arc::clone(world),
            db: builder().open().await.unwrap(),
            uncached: builder().cache_size(0).open().await.unwrap(),
            replicas: vec![Vec::new()],
            replicated: 0,
            statements_ended: 0,
            files_deleted: 0,
            version: 0,
        }
    }

    /// Checks whatever the last step can have changed.
    pub async fn check(&mut self) {
        let (has_committed, has_deleted, has_moved) = {
            let history = self.world.history.lock();
            let has_ended = self.statements_ended < history.statements_ended;
            self.statements_ended = history.statements_ended;
            let has_deleted = has_ended && self.files_deleted < history.files_deleted;
            if has_deleted {
                self.files_deleted = history.files_deleted;
            }
            let has_moved = std::mem::replace(&mut self.version, history.last()) != history.last();
            (history.latest_snapshot >= self.replicas.len() as i64, has_deleted, has_moved)
        };
        if has_committed {
            self.check_changes().await;
        }
        if has_committed || has_moved {
            let check = "the table is the model";
            let found = sorted_rows(&self.db, check, "SELECT * FROM t").await;
            self.world.history.lock().find(check, &found, self.version, everything);
        }
        if has_committed || has_deleted {
            sorted_rows(&self.db, "verify", "CALL verify('t')").await;
        }
        if has_deleted {
            self.check_pins().await;
        }
    }

    /// Once only the latest snapshot is kept, it has every write, and no other data is left.
    pub async fn check_nothing_is_left(&self) {
        let found = sorted_rows(&self.uncached, "durable", "SELECT * FROM t").await;
        assert_eq!(Some(&found), self.replicas.last(), "changes replay: at the end");
        self.world.history.lock().find("durable", &found, self.version, everything);

        let data = self.world.files().into_iter().filter(|path| path.contains("/data-"));
        let live = sorted_rows(&self.db, "no leak", "SELECT count(*) FROM t$files").await;
        assert_eq!(live, [data.count().to_string()], "no leak: the live and the stored data files");
    }

    async fn check_changes(&mut self) {
        let (check, id) = ("changes replay", self.replicas.len() as i64);
        let changes = async {
            let changes = self.db.changes("t").await?.between(id - 1, id).await?;
            headwater::Result::<_>::Ok(changes.collect().await?)
        };
        let changes = changes.await.unwrap_or_else(|error| panic!("{check}: {error}"));
        let mut rows = self.replicas.last().unwrap().clone();
        for change in cells(&changes) {
            let row = change[..5].join(" ");
            if change[5].starts_with('+') {
                rows.push(row);
            } else {
                let old = rows.iter().position(|old| *old == row);
                rows.remove(old.unwrap_or_else(|| panic!("{check}: {change:?} has no row")));
            }
        }
        rows.sort();
        self.replicated = self.world.history.lock().find(check, &rows, self.replicated, everything);
        self.replicas.push(rows);
    }

    async fn check_pins(&self) {
        let (check, pins) = ("cleanup spares", self.world.history.lock().pins.clone());
        for (version, id) in pins {
            let sql = format!("SELECT * FROM t VERSION AS OF {version}");
            let found = sorted_rows(&self.uncached, check, &sql).await;
            assert_eq!(found, self.replicas[id as usize], "{check}: {sql}");
        }
    }
}
