//! How far back a new table's defaults let a mistake be undone, and what that costs on disk.
//!
//! `UPSERTS=10000 cargo test --profile bench undo -- --nocapture` measures the figure in the manual.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use chrono::DateTime;
use headwater::{Clock, Headwater};

use crate::support::{TestWarehouse, rows, run, try_rows, walk};

const HOUR: i64 = 60 * 60 * 1000;
const DAY: i64 = 24 * HOUR;
const START: i64 = 1_800_000_000_000;

#[derive(Debug)]
struct SetClock(AtomicI64);

impl Clock for SetClock {
    fn now_millis(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A table of `keys` rows after `commits` upserts of 1%, spread over three days. Each sets `n` to
/// the time at which it ran.
async fn three_days(
    warehouse: &TestWarehouse,
    options: &str,
    keys: i64,
    commits: i64,
) -> Headwater {
    let clock = Arc::new(SetClock(START.into()));
    let db =
        Headwater::builder(warehouse.path()).clock(Arc::clone(&clock) as _).open().await.unwrap();
    let create = "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT, s STRING)";
    let load = format!("INSERT INTO t SELECT value, 0, md5(value || '') FROM range({keys})");
    run(&db, &format!("{create} {options}; {load}")).await;
    for commit in 1..=commits {
        let now = START + 3 * DAY * commit / commits;
        clock.0.store(now, Ordering::Relaxed);
        let ids = format!("range({}, {keys}, 100)", commit * 37 % 100);
        run(&db, &format!("INSERT INTO t SELECT value, {now}, md5(value || '{now}') FROM {ids}"))
            .await;
    }
    db
}

/// The time of the newest write in a version.
async fn newest(db: &Headwater, version: &str) -> i64 {
    rows(db, &format!("SELECT max(n) FROM t VERSION AS OF {version}")).await[0].parse().unwrap()
}

#[tokio::test]
async fn a_hundred_commits_a_day_can_each_be_restored_for_three_days() {
    let warehouse = TestWarehouse::new();
    // With vectors every write takes two snapshots.
    let options = "WITH ('bucket' = '1', 'deletion-vectors.enabled' = 'true')";
    let db = three_days(&warehouse, options, 100, 300).await;
    run(&db, "DELETE FROM t WHERE id > 0; CALL maintain('t')").await;
    let appends = "SELECT count(*) FROM t$snapshots WHERE commit_kind = 'APPEND'";
    assert_eq!(rows(&db, appends).await, ["302"]);
    run(&db, "CALL restore('t', 1)").await;
    assert_eq!(rows(&db, "SELECT count(*), max(n) FROM t").await, ["100 0"]);
}

#[tokio::test]
async fn with_more_commits_a_version_of_each_day_and_the_last_hour_stay() {
    let upserts = std::env::var("UPSERTS").ok().map(|count| count.parse().unwrap());
    // The quick run keeps a tenth of the snapshots, so that fewer commits outnumber them.
    let (options, keys, commits) = match upserts {
        Some(upserts) => ("", 1_000_000, upserts),
        None => ("WITH ('snapshot.num-retained.min' = '61')", 100, 90),
    };
    let warehouse = TestWarehouse::new();
    let db = three_days(&warehouse, options, keys, commits).await;
    assert!(try_rows(&db, "SELECT * FROM t VERSION AS OF 1").await.is_err());

    let expired = DateTime::from_timestamp_millis(START + 20 * HOUR).unwrap().to_rfc3339();
    let error = try_rows(&db, &format!("CALL restore('t', timestamp => '{expired}')")).await;
    assert!(error.unwrap_err().to_string().contains("before then is tag => '2027"));

    let oldest = rows(&db, "SELECT min(snapshot_id) FROM t$snapshots").await.remove(0);
    let mut times = vec![START, newest(&db, &oldest).await];
    assert!(times[1] <= START + 3 * DAY - HOUR);
    for tag in rows(&db, "SELECT tag_name FROM t$tags").await {
        times.push(newest(&db, &format!("'{tag}'")).await.max(START));
    }
    times.sort();
    let pause = 3 * DAY / commits;
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] <= DAY + pause), "{times:?}");

    if upserts.is_some() {
        let stored: u64 = walk(Path::new(warehouse.path()))
            .iter()
            .map(|file| file.metadata().unwrap().len())
            .sum();
        run(&db, "CALL compact('t')").await;
        let live: u64 =
            rows(&db, "SELECT sum(file_size_in_bytes) FROM t$files").await[0].parse().unwrap();
        println!(
            "{stored} bytes are stored, {:.1} times the live {live}",
            stored as f64 / live as f64
        );
        assert!(stored <= 30 * live);
    }
}
