//! Random statements on every kind of table, against a list of rows in memory.
//!
//! `MODEL_SEEDS=100 cargo test model` runs more histories than the usual one for each mode.

mod history;
mod modes;
mod statements;

use headwater::Headwater;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub use self::modes::{Engine, MODES, Mode};
pub use self::statements::{Row, Step};
use crate::support::{TestWarehouse, rows, try_rows};

/// What the table `t (p INT, id INT, n INT, s STRING, rev INT)` should hold.
#[derive(Debug, Clone)]
pub struct Model {
    pub mode: &'static Mode,
    pub rows: Vec<Row>,
    pub random: StdRng,
}

impl Model {
    pub fn new(mode: &'static Mode, seed: u64) -> Self {
        Self { mode, rows: Vec::new(), random: StdRng::seed_from_u64(seed) }
    }

    /// The rows that `keep` accepts, sorted and as [`table_rows`] gives them.
    pub fn expected(&self, keep: impl Fn(&Row) -> bool) -> Vec<String> {
        let mut rows: Vec<_> =
            self.rows.iter().filter(|row| keep(row)).map(Row::to_string).collect();
        rows.sort();
        rows
    }

    /// A random condition, and the rows that meet it.
    pub fn random_filter(&mut self) -> (String, Vec<String>) {
        let (p, id, n) = (
            self.random.random_range(0..2),
            self.random.random_range(0..16),
            self.random.random_range(0..9),
        );
        match self.random.random_range(0..8) {
            0 => (format!("id = {id}"), self.expected(|row| row.id == id)),
            1 => {
                (format!("p = {p} AND id >= {id}"), self.expected(|row| row.p == p && row.id >= id))
            }
            2 => (
                format!("n = {n} OR s IS NULL"),
                self.expected(|row| row.n == Some(n) || row.s.is_none()),
            ),
            3 => (format!("NOT (n > {n})"), self.expected(|row| row.n.is_some_and(|own| own <= n))),
            _ => ("true".to_owned(), self.expected(|_| true)),
        }
    }

    /// Runs one random statement on both the table and the model, and returns it.
    pub async fn step(&mut self, db: &Headwater) -> String {
        let Step { sql, count } = self.next_statement();
        let result = try_rows(db, &sql).await;
        let result = result.unwrap_or_else(|error| panic!("{}: {sql}\n{error}", self.mode.name));
        if let Some(count) = count {
            assert_eq!(result, [count.to_string()], "{}: the count of {sql}", self.mode.name);
        }
        sql
    }
}

/// The sorted rows of `source`, which is a table and whatever may follow it in a query.
pub async fn table_rows(db: &Headwater, source: &str) -> Vec<String> {
    let mut found = rows(db, &format!("SELECT p, id, n, s, rev FROM {source}")).await;
    found.sort();
    found
}

/// The seeds to try for each mode.
pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("MODEL_SEEDS").map_or(1, |count| count.parse().unwrap())
}

async fn check_history(mode: &'static Mode, seed: u64) {
    let warehouse = TestWarehouse::new();
    let mut db = warehouse.connect().await;
    let mut model = Model::new(mode, seed);
    let mut history = vec![mode.create_table()];
    rows(&db, &history[0]).await;
    for _ in 0..30 {
        history.push(model.step(&db).await);
        if model.random.random_ratio(1, 8) {
            db = warehouse.connect().await;
        }
        let (filter, expected) = model.random_filter();
        let context =
            format!("{}, seed {seed}, where {filter}, after\n{};", mode.name, history.join(";\n"));
        assert_eq!(table_rows(&db, &format!("t WHERE {filter}")).await, expected, "{context}");
    }
    let context = format!("{}, seed {seed}, after\n{};", mode.name, history.join(";\n"));
    assert_eq!(table_rows(&db, "t").await, model.expected(|_| true), "{context}");
    assert_eq!(
        rows(&db, "SELECT count(*) FROM t").await,
        [model.rows.len().to_string()],
        "{context}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn every_table_mode_agrees_with_the_model() {
    for seed in seeds() {
        let histories = (0..)
            .zip(MODES)
            .map(|(index, mode)| tokio::spawn(check_history(mode, seed * 1000 + index)));
        futures::future::try_join_all(histories).await.unwrap();
    }
}
