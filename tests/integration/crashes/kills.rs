//! The shell is killed in the middle of each kind of work, and its table must be as of its last
//! reply or of the statement after that.
//!
//! `CRASH_KILLS=1000 cargo test kills -- --nocapture` kills it more often, and counts where.

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};

use super::replacement;
use crate::model::{MODES, Mode, Model, table_rows};
use crate::shell::shell;
use crate::support::{TestWarehouse, rows, run, try_rows};

const KILLS_PER_TABLE: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Work {
    Dml,
    Compaction,
    IndexBuild,
    Flush,
    Expiry,
    Copy,
    Transaction,
    Replacement,
    Backfill,
}

struct Victim {
    work: Work,
    random: StdRng,
    /// The kill comes within this long of the work's start. It settles near the work's duration.
    window: Duration,
    /// How many kills came before the work's reply.
    hits: usize,
}

impl Victim {
    fn suits(&self, mode: &Mode) -> bool {
        self.work != Work::IndexBuild
            || mode.has_key() && mode.options.contains("bucket=2 deletion")
    }

    fn statements(&mut self, model: &mut Model, create: &str) -> Vec<String> {
        let choices: &[&str] = match self.work {
            Work::Dml => return vec![model.next_write().0],
            Work::Transaction => {
                return vec![
                    "BEGIN".into(),
                    model.next_write().0,
                    model.next_write().0,
                    "COMMIT".into(),
                ];
            }
            Work::Replacement => return vec![replacement(model, create)],
            Work::Backfill => &["ALTER TABLE copy ADD COLUMN extra INT DEFAULT 7"],
            Work::Compaction => &["CALL compact('t', compact_strategy => 'full')"],
            Work::IndexBuild => &["CREATE INDEX ON t (rev)", "CALL rebuild_index('t')"],
            Work::Flush => &["CALL flush('t')"],
            Work::Expiry => &["CALL expire_snapshots('t', retain_max => 1)", "CALL purge('t')"],
            Work::Copy => &["CREATE TABLE copy AS SELECT * FROM t"],
        };
        vec![choices.iter().choose(&mut self.random).unwrap().to_string()]
    }

    async fn kill_on_one_table(&mut self, kills: usize) {
        let modes = MODES.iter().filter(|mode| self.suits(mode)).collect_vec();
        let mode = modes.into_iter().choose(&mut self.random).unwrap();
        let is_realtime = self.work == Work::Flush || self.random.random_ratio(1, 4);
        let warehouse = TestWarehouse::new();
        let create = mode.create_table_with(&format!(
            "snapshot.num-retained.min=1 snapshot.num-retained.max=8 realtime.enabled={is_realtime}"
        ));
        run(&warehouse.connect().await, &create).await;
        let mut model = Model::new(mode, self.random.random());
        for _ in 0..kills {
            self.kill_once(&warehouse, &mut model, &create).await;
        }
        // The killed processes' files are all found, and none that is needed goes with them.
        let db = warehouse.connect().await;
        run(&db, "CALL flush('t'); CALL purge('t')").await;
        run(&db, "CALL remove_orphan_files('t', older_than => now()); CALL verify('t')").await;
        let stored = warehouse.files("t").iter().filter(|file| file.contains("/data-")).count();
        assert_eq!(rows(&db, "SELECT count(*) FROM t$files").await, [stored.to_string()]);
        assert_eq!(table_rows(&db, "t").await, model.expected(|_| true), "{create}");
    }

    async fn kill_once(&mut self, warehouse: &TestWarehouse, model: &mut Model, create: &str) {
        const WORK: usize = 2;
        let (mut script, mut states) = (Vec::new(), vec![model.clone()]);
        for position in 0..=WORK + 1 {
            script.extend(match position {
                WORK => self.statements(model, create),
                _ => vec![model.next_write().0],
            });
            // Nothing shows before the last of them.
            states.resize(script.len(), states.last().unwrap().clone());
            states.push(model.clone());
        }
        let setup = match script[WORK].split(' ').nth(1) {
            Some("INDEX") => "DROP INDEX IF EXISTS ON t (rev)",
            Some("rebuild_index('t')") => "CREATE INDEX IF NOT EXISTS ON t (rev)",
            Some("TABLE") if self.work == Work::Backfill => {
                "DROP TABLE IF EXISTS copy; CREATE TABLE copy LIKE t; INSERT INTO copy SELECT * FROM t"
            }
            _ => "DROP TABLE IF EXISTS copy",
        };
        run(&warehouse.connect().await, setup).await;

        let mut process = shell(warehouse, &[]).spawn().unwrap();
        writeln!(process.stdin.as_mut().unwrap(), "{};", script.join(";\n")).unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut replies = output.filter(|line| line.starts_with("Elapsed"));
        let mut replied = replies.by_ref().take(WORK).count();
        std::thread::sleep(self.window.mul_f64(self.random.random()));
        process.kill().unwrap();
        replied += replies.count();
        let context = format!("{}, killed after {replied} of {script:#?}", model.mode.name);
        let errors = process.wait_with_output().unwrap().stderr;
        assert_eq!(String::from_utf8_lossy(&errors), "", "{context}");
        let is_hit = replied < script.len() - 1;
        self.hits += usize::from(is_hit);
        self.window = self.window.mul_f64(if is_hit { 1.05 } else { 0.8 });

        let db = warehouse.connect().await;
        let state_of = |found: Vec<String>| {
            let state =
                states.iter().skip(replied).take(2).rfind(|s| s.expected(|_| true) == found);
            state.unwrap_or_else(|| panic!("found {found:?} in {context}")).clone()
        };
        state_of(table_rows(&db, "t").await);
        if let Err(error) = try_rows(&db, "CALL verify('t')").await {
            panic!("{error}\n{context}");
        }
        if self.work == Work::Copy && try_rows(&db, "DESCRIBE copy").await.is_ok() {
            assert_eq!(table_rows(&db, "copy").await, states[WORK].expected(|_| true), "{context}");
        } else {
            assert!(self.work != Work::Copy || replied == WORK, "no copy in {context}");
        }
        if self.work == Work::Backfill {
            let extra = if rows(&db, "DESCRIBE copy").await.len() > 5 { "extra" } else { "7" };
            assert!(is_hit || extra == "extra", "no column in {context}");
            let filled = table_rows(&db, &format!("copy WHERE {extra} = 7")).await;
            assert_eq!(filled, states[0].expected(|_| true), "{context}");
        }
        // The last write may have committed without its lookup compaction.
        run(&db, "CALL maintain('t')").await;
        model.rows = state_of(table_rows(&db, "t").await).rows;
    }
}

#[tokio::test]
async fn a_killed_statement_is_whole_or_absent_and_an_acknowledged_one_is_there() {
    use Work::*;
    let all =
        [Dml, Compaction, IndexBuild, Flush, Expiry, Copy, Transaction, Replacement, Backfill];
    let kills = std::env::var("CRASH_KILLS").map_or(18, |count| count.parse::<usize>().unwrap());
    for (seed, work) in (0..).zip(all) {
        let (random, window) = (StdRng::seed_from_u64(seed), Duration::from_millis(30));
        let (mut victim, share) =
            (Victim { work, random, window, hits: 0 }, kills.div_ceil(all.len()));
        for done in (0..share).step_by(KILLS_PER_TABLE) {
            victim.kill_on_one_table(KILLS_PER_TABLE.min(share - done)).await;
        }
        println!("{work:?}: {} of {share} kills came before its reply", victim.hits);
    }
}
