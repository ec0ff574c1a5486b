//! The model with a past: whatever is done to a table's history, each version that is retained
//! reads as it did, and no file outlives its last user.

use std::collections::BTreeMap;

use headwater::Headwater;
use itertools::Itertools;
use rand::Rng;
use rand::seq::IteratorRandom;

use super::{MODES, Mode, Model, Row, seeds, table_rows};
use crate::support::{TestWarehouse, rows, try_rows};

/// What a query of one version gives.
#[derive(Debug, Clone)]
struct State {
    rows: Vec<Row>,
    /// Whether `rev`, the last column, is a BIGINT by now.
    is_wide: bool,
}

/// What one branch should retain.
#[derive(Debug, Clone, Default)]
struct Branch {
    /// `None` for a snapshot in the middle of a statement.
    snapshots: BTreeMap<i64, Option<State>>,
    tags: BTreeMap<String, (i64, State)>,
    rows: Vec<Row>,
    is_wide: bool,
}

struct Trial {
    warehouse: TestWarehouse,
    db: Headwater,
    model: Model,
    main: Branch,
    /// The branch `b`.
    side: Option<Branch>,
    /// Whether a rollback or fast-forward has left orphans.
    has_orphans: bool,
    log: Vec<String>,
}

impl Trial {
    fn context(&self) -> String {
        format!("{}, after\n{};", self.model.mode.name, self.log.join(";\n"))
    }

    async fn run(&mut self, sql: String) -> Vec<String> {
        self.log.push(sql.clone());
        try_rows(&self.db, &sql).await.unwrap_or_else(|error| panic!("{error}\n{}", self.context()))
    }

    /// Main or, at times, the side branch, with its name in SQL.
    fn pick(&mut self) -> (&'static str, Branch) {
        match self.side.clone().filter(|_| self.model.random.random_ratio(1, 3)) {
            Some(side) => ("t$branch_b", side),
            None => ("t", self.main.clone()),
        }
    }

    async fn step(&mut self) {
        let (name, mut branch) = self.pick();
        let random = &mut self.model.random;
        let known = branch.snapshots.iter().filter_map(|(id, state)| Some((*id, state.clone()?)));
        let (snapshot, tag) =
            (known.choose(random), branch.tags.clone().into_iter().choose(random));
        let is_shared = |tag: &String| {
            self.main.tags.contains_key(tag)
                && self.side.iter().any(|side| side.tags.contains_key(tag))
        };
        let shared = branch.tags.iter().filter(|(tag, _)| is_shared(tag));
        let newest_shared = shared.map(|(_, (id, _))| *id).max().unwrap_or(0);
        let tag_is_shared = tag.as_ref().is_some_and(|(tag, _)| is_shared(tag));
        match (random.random_range(0..24), snapshot, tag) {
            (0..3, Some((id, state)), _) => {
                let tag = format!("v{}", self.log.len());
                self.run(format!("CALL create_tag('{name}', '{tag}', {id})")).await;
                branch.tags.insert(tag, (id, state));
            }
            (3, _, Some((tag, _))) if !tag_is_shared => {
                self.run(format!("CALL delete_tag('{name}', '{tag}')")).await;
                branch.tags.remove(&tag);
            }
            (4..8, _, Some((tag, (id, state)))) if self.side.is_none() => {
                self.run(format!("CALL create_branch('t', 'b', '{tag}')")).await;
                let State { rows, is_wide } = state.clone();
                let (snapshots, tags) =
                    ([(id, Some(state.clone()))].into(), [(tag, (id, state))].into());
                self.side = Some(Branch { snapshots, tags, rows, is_wide });
            }
            (4, ..) if self.side.is_some() => {
                self.run("CALL delete_branch('t', 'b')".into()).await;
                return self.side = None;
            }
            (5, ..) if self.side.is_some() => return self.fast_forward().await,
            (8, Some((id, state)), _) | (9, _, Some((_, (id, state)))) if id >= newest_shared => {
                self.run(format!("CALL rollback('{name}', {id})")).await;
                branch.snapshots.split_off(&id);
                branch.tags.retain(|_, (tagged, _)| *tagged <= id);
                branch.rows = state.rows.clone();
                branch.snapshots.insert(id, Some(state));
                self.has_orphans = true;
            }
            (count @ 10..13, ..) => {
                let keep = count - 9;
                self.run(format!("CALL expire_snapshots('{name}', retain_max => {keep})")).await;
                while branch.snapshots.len() > keep {
                    branch.snapshots.pop_first();
                }
            }
            (13, ..) => self.remove_orphans().await,
            (14, ..) if !branch.is_wide => {
                self.run(format!("ALTER TABLE {name} ALTER COLUMN rev TYPE BIGINT")).await;
                branch.is_wide = true;
            }
            _ => self.write(name, &mut branch).await,
        }
        if name == "t" { self.main = branch } else { self.side = Some(branch) }
    }

    async fn write(&mut self, name: &str, branch: &mut Branch) {
        self.model.rows = branch.rows.clone();
        let sql = self.model.next_statement().sql;
        let sql = sql.replace("INTO t USING", &format!("INTO {name} AS t USING"));
        let sql = ["INTO t V", "OVERWRITE t", "UPDATE t", "FROM t", "('t'"]
            .iter()
            .fold(sql, |sql, words| sql.replace(words, &words.replace('t', name)));
        let is_dml = !sql.starts_with("CALL");
        self.run(sql).await;
        branch.rows = self.model.rows.clone();

        let ids = self.snapshot_ids(name).await;
        let known = branch.snapshots.keys().max().copied().unwrap_or(0);
        let state = State { rows: branch.rows.clone(), is_wide: branch.is_wide };
        for id in ids.iter().filter(|id| **id > known) {
            branch.snapshots.insert(*id, Some(state.clone()).filter(|_| Some(id) == ids.last()));
        }
        // Writers expire too.
        while is_dml && ids.last() > Some(&known) && branch.snapshots.len() > RETAINED {
            branch.snapshots.pop_first();
        }
    }

    async fn fast_forward(&mut self) {
        for row in self.run("CALL fast_forward('t', 'b')".into()).await {
            match row.split(' ').collect_tuple().unwrap() {
                ("snapshot", id, _) => drop(self.main.snapshots.remove(&id.parse().unwrap())),
                (_, _, tag) => drop(self.main.tags.remove(tag)),
            }
        }
        let side = self.side.clone().unwrap();
        self.main.snapshots.extend(side.snapshots);
        self.main.tags.extend(side.tags);
        (self.main.rows, self.main.is_wide, self.has_orphans) = (side.rows, side.is_wide, true);
    }

    async fn remove_orphans(&mut self) {
        let orphans = self.run("CALL remove_orphan_files('t', older_than => now())".into()).await;
        assert!(self.has_orphans || orphans.is_empty(), "{orphans:?} leaked: {}", self.context());
        self.has_orphans = false;
    }

    async fn snapshot_ids(&self, name: &str) -> Vec<i64> {
        let ids = rows(&self.db, &format!("SELECT snapshot_id FROM {name}$snapshots")).await;
        ids.iter().map(|id| id.parse().unwrap()).collect()
    }

    /// Reads every retained version, through a connection that has nothing cached.
    async fn check(&self) {
        let db = self.warehouse.connect().await;
        for (name, branch) in
            [("t", &self.main)].into_iter().chain(self.side.iter().map(|side| ("t$branch_b", side)))
        {
            let ids = branch.snapshots.keys().copied().collect_vec();
            assert_eq!(self.snapshot_ids(name).await, ids, "{name}: {}", self.context());
            let latest = State { rows: branch.rows.clone(), is_wide: branch.is_wide };
            let snapshots = branch
                .snapshots
                .iter()
                .filter_map(|(id, state)| Some((format!("VERSION AS OF {id}"), state.as_ref()?)));
            let tags = branch
                .tags
                .iter()
                .map(|(tag, (_, state))| (format!("VERSION AS OF '{tag}'"), state));
            for (version, state) in
                snapshots.chain(tags).chain([(String::new(), &latest)]).collect_vec()
            {
                let context = || format!("{name} {version}: {}", self.context());
                let frame = db.sql(&format!("SELECT * FROM {name} {version}")).await;
                let frame = frame.unwrap_or_else(|error| panic!("{error}\n{}", context()));
                let width = frame.schema().field(4).data_type().primitive_width();
                assert_eq!(width == Some(8), state.is_wide, "{}", context());
                let found =
                    frame.collect().await.unwrap_or_else(|error| panic!("{error}\n{}", context()));
                let found =
                    crate::support::cells(&found).into_iter().map(|row| row.join(" ")).sorted();
                let expected = state.rows.iter().map(Row::to_string).sorted().collect_vec();
                assert_eq!(found.collect_vec(), expected, "{}", context());
            }
        }
    }

    /// Once nothing but the latest snapshot is kept, only its files are left.
    async fn finish(mut self) {
        self.remove_orphans().await;
        if self.side.take().is_some() {
            self.run("CALL delete_branch('t', 'b')".into()).await;
        }
        for tag in std::mem::take(&mut self.main.tags).keys() {
            self.run(format!("CALL delete_tag('t', '{tag}')")).await;
        }
        self.run("CALL expire_snapshots('t', retain_max => 1)".into()).await;
        self.remove_orphans().await;
        let files = self.warehouse.files("t");
        let count = |part| files.iter().filter(|file| file.contains(part)).count().to_string();
        let verified = self.run("CALL verify('t')".into()).await.concat();
        let live = verified.split(' ').skip(1).take(2).collect_vec();
        assert_eq!([count("/data-"), count("index/")], live[..], "{}", self.context());
        self.model.rows = self.main.rows.clone();
        assert_eq!(table_rows(&self.db, "t").await, self.model.expected(|_| true));
    }
}

const RETAINED: usize = 5;

async fn check_history(mode: &'static Mode, seed: u64) {
    let warehouse = TestWarehouse::new();
    let (db, model) = (warehouse.connect().await, Model::new(mode, seed));
    let (main, side, log) = Default::default();
    let mut trial = Trial { warehouse, db, model, main, side, has_orphans: false, log };
    let retention = format!("snapshot.num-retained.min=1 snapshot.num-retained.max={RETAINED}");
    trial.run(mode.create_table_with(&retention)).await;
    for _ in 0..30 {
        trial.step().await;
        trial.check().await;
    }
    trial.finish().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_retained_version_reads_as_it_did() {
    // The modes that differ in the kinds of file that they make.
    let kinds = [
        "fixed buckets",
        "dynamic buckets",
        "vectors",
        "lookup changelog",
        "input changelog",
        "append with vectors",
    ];
    for seed in seeds() {
        let modes = (0..).zip(MODES).filter(|(_, mode)| kinds.contains(&mode.name));
        let trials =
            modes.map(|(index, mode)| tokio::spawn(check_history(mode, seed * 1000 + index)));
        futures::future::try_join_all(trials).await.unwrap();
    }
}
