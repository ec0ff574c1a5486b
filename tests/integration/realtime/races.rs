//! Queries, writes and flushes that overlap, numbered as in `docs/internals/realtime.md`. Most races hold a
//! request to the object store. The last is in [`kills`](super::kills).

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use datafusion::physical_plan::{collect, execute_stream};
use futures::TryStreamExt;
use headwater::{Error, ErrorKind, Headwater, HeadwaterBuilder, WriteBatch};
use object_store::ObjectStoreExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::hooks::hooked;
use super::{contents, create_table, store_files, table_file};
use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, cells, rows, run, try_rows};
use crate::writer::{batch, feed};

pub const SNAPSHOT: &str = "snapshot/snapshot-";
pub const SUMS: &str = ", 'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum'";
const OFFSETS: &str = "SELECT committed_offset, next_offset FROM t$realtime";

/// Two connections to one bucket that share a realtime folder. `store` is the first one's.
pub struct Host {
    pub store: TestStore,
    pub a: Headwater,
    pub b: Headwater,
    _folder: TempDir,
}

pub fn builder(store: &TestStore, folder: &TempDir) -> HeadwaterBuilder {
    let builder = Headwater::builder("memory://test/warehouse");
    builder.object_store(Arc::new(store.clone())).realtime_dir(folder.path())
}

impl Host {
    /// With the row `1 1` unflushed.
    pub async fn new(key: &str, options: &str) -> Self {
        let (store, folder) = (TestStore::default(), TempDir::new().unwrap());
        let a = builder(&store, &folder).open().await.unwrap();
        let b = builder(&store.sibling(), &folder).open().await.unwrap();
        run(&b, &format!("{}; INSERT INTO t VALUES (1, 1)", create_table(key, options))).await;
        Self { store, a, b, _folder: folder }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn race_01_queries_see_whole_acknowledged_writes_once_while_flushes_run() {
    let vectors = format!("{SUMS}, 'deletion-vectors.enabled' = 'true'");
    for (key, options) in [("", ""), ("PRIMARY KEY", SUMS), ("PRIMARY KEY", &vectors)] {
        let warehouse = TestWarehouse::new();
        let db = warehouse.connect().await;
        run(&db, &create_table(key, options)).await;
        let acknowledged = Arc::new(AtomicI64::new(0));
        let (writer, written) = (db.writer("t").open().await.unwrap(), Arc::clone(&acknowledged));
        let writing = tokio::spawn(async move {
            for _ in 0..150 {
                writer.write(batch([(1, 1), (2, 1), (3, 1)])).await.unwrap();
                written.fetch_add(3, Ordering::SeqCst);
            }
        });
        let flush = async |db: Headwater| {
            while !writing.is_finished() {
                rows(&db, "CALL flush('t')").await;
                tokio::task::yield_now().await;
            }
        };
        let query = async |db: Headwater| {
            while !writing.is_finished() {
                let before = acknowledged.load(Ordering::SeqCst);
                let sum = &rows(&db, "SELECT coalesce(sum(n), 0) FROM t").await[0];
                let (sum, after) = (sum.parse().unwrap(), acknowledged.load(Ordering::SeqCst));
                assert!((before..=after + 3).contains(&sum) && sum % 3 == 0, "{before} {sum}");
                tokio::task::yield_now().await;
            }
        };
        let other = warehouse.connect().await;
        tokio::join!(flush(db.clone()), flush(other.clone()), query(db.clone()), query(other));
        writing.await.unwrap();
        assert_eq!(rows(&db, "SELECT sum(n) FROM t").await, ["450"]);
    }
}

#[tokio::test]
async fn race_02_writes_and_queries_go_on_during_each_step_of_a_flush() {
    for step in ["bucket-0/data", ".offsets", SNAPSHOT, "LATEST"] {
        let Host { store, a, b, _folder } =
            Host::new("PRIMARY KEY", &format!("{SUMS}, 'deletion-vectors.enabled' = 'true'")).await;
        let meanwhile = store.pause(Request::Put, step).meanwhile(async {
            assert_eq!(contents(&b).await, ["1 1"], "{step}");
            run(&b, "INSERT INTO t VALUES (1, 10)").await;
            assert_eq!(contents(&b).await, ["1 11"], "{step}");
        });
        tokio::join!(run(&a, "CALL flush('t')"), meanwhile);
        assert_eq!(contents(&a).await, ["1 11"]);
        assert_eq!(rows(&a, "SELECT unflushed_rows FROM t$realtime").await, ["1"]);
    }
}

#[tokio::test]
async fn race_02_flushes_that_overlap_commit_each_row_once_and_in_order() {
    let Host { store, a, b, _folder } = Host::new("", "").await;
    let mut second = tokio::task::JoinSet::new();
    let overlap = store.pause(Request::Put, "bucket-0/data").meanwhile(async {
        run(&b, "INSERT INTO t VALUES (2, 2), (3, 3)").await;
        let other = b.clone();
        second.spawn(async move { rows(&other, "CALL flush('t')").await });
        while store_files(&b, "log").await.len() < 3 {
            tokio::task::yield_now().await;
        }
    });
    let (first, ()) = tokio::join!(rows(&a, "CALL flush('t')"), overlap);
    assert_eq!([first, second.join_all().await.concat()].concat(), ["1 1", "2 2"]);
    assert_eq!(contents(&a).await, ["1 1", "2 2", "3 3"]);
}

#[tokio::test]
async fn race_03_a_flush_at_any_point_of_planning_a_query_loses_and_repeats_nothing() {
    for skipped in 0..2 {
        let Host { store, a, b, _folder } = Host::new("", "").await;
        let frame = a.sql("SELECT sum(n) FROM t").await.unwrap();
        // The owner file is read just before the view is taken, and the schema just after.
        let owner = store.pause(Request::Get, "realtime-owner");
        let flush = run(&b, "INSERT INTO t VALUES (2, 10); CALL flush('t')");
        let interfere = async {
            match skipped {
                0 => owner.meanwhile(flush).await,
                _ => {
                    let next = owner.meanwhile(async { store.pause(Request::Get, "snapshot") });
                    next.await.meanwhile(flush).await;
                }
            }
        };
        let (found, ()) = tokio::join!(frame.collect(), interfere);
        assert_eq!(cells(&found.unwrap()), [["11"]]);
    }
}

#[tokio::test]
async fn race_04_rows_that_are_sealed_or_committed_but_not_freed_come_once() {
    for (step, offsets) in [(SNAPSHOT, "0 1"), ("LATEST", "1 1")] {
        let Host { store, a, b, _folder } = Host::new("", "").await;
        let meanwhile = store.pause(Request::Put, step).meanwhile(async {
            assert_eq!(store_files(&b, "log").await.len(), 2);
            assert_eq!(rows(&b, OFFSETS).await, [offsets]);
            assert_eq!(contents(&b).await, ["1 1"], "{step}");
        });
        tokio::join!(run(&a, "CALL flush('t')"), meanwhile);
    }
}

#[tokio::test]
async fn race_05_an_open_reader_keeps_its_rows_when_their_log_is_freed() {
    let Host { a, b, _folder, .. } = Host::new("", "").await;
    run(&a, "INSERT INTO t SELECT value, 1 FROM range(20000)").await;
    let plan = a.sql("SELECT * FROM t").await.unwrap().create_physical_plan().await.unwrap();
    let mut batches = execute_stream(plan, a.context().task_ctx()).unwrap();
    let first = batches.try_next().await.unwrap().unwrap().num_rows();
    run(&b, "CALL flush('t')").await;
    let rest: Vec<_> = batches.map_ok(|batch| batch.num_rows()).try_collect().await.unwrap();
    assert!(!rest.is_empty());
    assert_eq!(first + rest.iter().sum::<usize>(), 20001);
    assert_eq!(a.context().runtime_env().memory_pool.reserved(), 0);
}

#[tokio::test]
async fn race_05_a_planned_query_keeps_its_rows_when_their_log_is_freed() {
    let Host { a, b, _folder, .. } = Host::new("PRIMARY KEY", "").await;
    run(&a, "INSERT INTO t SELECT value, 1 FROM range(20000)").await;
    let frame = a.sql("SELECT sum(n) FROM t").await.unwrap();
    let plan = frame.create_physical_plan().await.unwrap();
    assert_eq!(store_files(&a, "index").await.len(), 1);
    run(&b, "INSERT INTO t VALUES (1, 5); CALL flush('t')").await;
    assert_eq!(store_files(&a, "index").await.len(), 0);
    assert_eq!(cells(&collect(plan, a.context().task_ctx()).await.unwrap()), [["20000"]]);
    assert_eq!(rows(&a, "SELECT memory_bytes FROM t$realtime").await, ["0"]);
}

#[tokio::test]
async fn race_06_a_committed_offset_inside_a_segment_cuts_it_by_row() {
    for (key, options) in [("", ""), ("PRIMARY KEY", SUMS)] {
        let warehouse = TestWarehouse::new();
        let db = warehouse.connect().await;
        run(&db, &format!("{}; INSERT INTO t VALUES (1, 1)", create_table(key, options))).await;
        let log = store_files(&db, "log").await.remove(0);
        let one_row = fs::read(&log).unwrap();
        run(&db, "INSERT INTO t VALUES (1, 10)").await;
        let both_rows = fs::read(&log).unwrap();

        // Our stores commit whole segments, so the log is swapped around a flush of its first row.
        fs::write(&log, one_row).unwrap();
        run(&warehouse.connect().await, "CALL flush('t')").await;
        fs::remove_file(&store_files(&db, "log").await[0]).unwrap();
        fs::write(&log, both_rows).unwrap();
        let db = warehouse.connect().await;
        for offsets in ["1 2", "2 2"] {
            assert_eq!(rows(&db, OFFSETS).await, [offsets]);
            assert_eq!(rows(&db, "SELECT sum(n) FROM t").await, ["11"]);
            run(&db, "CALL flush('t')").await;
        }
    }
}

#[tokio::test]
async fn race_06_a_frame_from_before_a_flush_is_planned_on_the_new_snapshot() {
    let Host { a, b, _folder, .. } = Host::new("", "").await;
    let frame = a.sql("SELECT sum(n) FROM t").await.unwrap();
    run(&b, "CALL flush('t'); INSERT INTO t VALUES (2, 10)").await;
    assert_eq!(cells(&frame.collect().await.unwrap()), [["11"]]);
}

#[tokio::test]
async fn race_07_a_flush_never_skips_a_sealed_segment_that_is_missing() {
    for missing in 0..2 {
        let Host { store, a, b, _folder } = Host::new("", "").await;
        store.fail(Request::Put, "manifest", usize::MAX);
        for id in 2..=3 {
            try_rows(&a, "CALL flush('t')").await.unwrap_err();
            run(&b, &format!("INSERT INTO t VALUES ({id}, {id})")).await;
        }
        fs::remove_file(&store_files(&b, "log").await[missing]).unwrap();
        for sql in ["SELECT * FROM t", "CALL flush('t')"] {
            assert_eq!(try_rows(&b, sql).await.unwrap_err().kind(), ErrorKind::Corrupt, "{sql}");
        }
        assert_eq!(rows(&b, "SELECT count(*) FROM t$snapshots").await, ["0"]);
    }
}

#[tokio::test]
async fn race_07_a_flush_that_fails_or_loses_its_reply_is_repeated_without_harm() {
    for step in [Some("bucket-0/data"), Some(".offsets"), Some("manifest"), Some(SNAPSHOT), None] {
        let Host { store, a, b, _folder } = Host::new("", "").await;
        match step {
            Some(step) => store.fail(Request::Put, step, usize::MAX),
            None => store.lose_reply(SNAPSHOT),
        }
        let outcome = try_rows(&a, "CALL flush('t')").await;
        assert!(outcome.is_err() || step.is_none());
        run(&b, "INSERT INTO t VALUES (2, 2)").await;
        assert_eq!(contents(&b).await, ["1 1", "2 2"]);
        run(&b, "CALL flush('t')").await;
        assert_eq!(rows(&b, "SELECT sum(record_count) FROM t$files").await, ["2"]);
    }
}

/// A new folder takes over and writes. Both are about to flush, and the old folder's goes first.
async fn flush_second(
    [(old, old_store), (new, new_store)]: [(&Headwater, &TestStore); 2],
    writes: &str,
) {
    let [old_commit, new_commit] = [old_store, new_store].map(|s| s.pause(Request::Put, SNAPSHOT));
    let (has_won, won) = tokio::sync::oneshot::channel();
    let winner = async {
        run(old, "CALL flush('t')").await;
        has_won.send(()).unwrap();
    };
    let script = format!("CALL flush('t', take_over => true); {writes}; CALL flush('t')");
    let (has_arrived, arrived) = tokio::sync::oneshot::channel();
    let (may_start, start) = tokio::sync::oneshot::channel();
    let loser = async {
        start.await.unwrap();
        run(new, &script).await;
    };
    let hold_winner = old_commit.meanwhile(async {
        may_start.send(()).unwrap();
        arrived.await.unwrap();
    });
    let hold_loser = new_commit.meanwhile(async {
        has_arrived.send(()).unwrap();
        won.await.unwrap();
    });
    tokio::join!(winner, loser, hold_winner, hold_loser);
}

#[tokio::test]
async fn race_08_a_flush_that_loses_to_another_keeps_the_winners_offsets() {
    let (old_store, folders) = (TestStore::default(), [(); 2].map(|()| TempDir::new().unwrap()));
    let new_store = old_store.sibling();
    let old = builder(&old_store, &folders[0]).open().await.unwrap();
    let new = builder(&new_store, &folders[1]).open().await.unwrap();
    let create = "CREATE TABLE t (id INT, n INT) PARTITIONED BY (n)
                  WITH ('realtime.enabled' = 'true')";
    run(&old, &format!("{create}; INSERT INTO t VALUES (1, 1)")).await;

    flush_second([(&old, &old_store), (&new, &new_store)], "INSERT INTO t VALUES (2, 2)").await;
    assert_eq!(contents(&new).await, ["1 1", "2 2"]);
    let metrics = new.metrics();
    assert!(metrics.commit_retries > 0 && metrics.commits > 0, "{metrics:?}");
    assert!(metrics.longest_commit <= metrics.commit_time, "{metrics:?}");
    let read = async |path: &str| -> Value {
        let path = path.trim_start_matches("memory://test/").into();
        serde_json::from_slice(&new_store.get(&path).await.unwrap().bytes().await.unwrap()).unwrap()
    };
    let snapshot = read("warehouse/default.db/t/snapshot/snapshot-2").await;
    assert_eq!(
        read(snapshot["properties"]["realtime.offsets"].as_str().unwrap()).await["offsets"],
        json!([
            {"partition": {"n": "1"}, "bucket": 0, "offset": 1},
            {"partition": {"n": "2"}, "bucket": 0, "offset": (1_i64 << 40) + 1},
        ])
    );
}

#[tokio::test]
async fn race_08_a_flush_that_loses_to_another_brings_no_deleted_value_back() {
    let options = ", 'merge-engine' = 'partial-update', \
                   'partial-update.remove-record-on-delete' = 'true'";
    let Host { store, a, _folder, .. } = Host::new("PRIMARY KEY", options).await;
    run(&a, "CALL flush('t'); INSERT INTO t VALUES (2, 2)").await;
    let (new_store, elsewhere) = (store.sibling(), TempDir::new().unwrap());
    let new = builder(&new_store, &elsewhere).open().await.unwrap();
    let writes = "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, NULL)";
    flush_second([(&a, &store), (&new, &new_store)], writes).await;
    assert!(new.metrics().commit_retries > 0);
    assert_eq!(contents(&new).await, ["1 NULL", "2 2"]);
}

#[tokio::test]
async fn race_08_another_folder_is_refused_until_it_takes_over() {
    let Host { store, a, _folder, .. } = Host::new("", "").await;
    let elsewhere = TempDir::new().unwrap();
    let other = builder(&store.sibling(), &elsewhere).open().await.unwrap();
    let refused = async |db: &Headwater| {
        try_rows(db, "INSERT INTO t VALUES (9, 9)").await.unwrap_err().to_string()
    };
    assert!(refused(&other).await.contains("take_over => true"));
    assert!(refused(&store.sibling().connect().await).await.contains("--realtime-dir"));
    assert_eq!(contents(&other).await, [""; 0]);

    // The first folder's flush lands after the other has begun to write.
    let take_over = "CALL flush('t', take_over => true); INSERT INTO t VALUES (2, 2)";
    let meanwhile = store.pause(Request::Put, SNAPSHOT).meanwhile(run(&other, take_over));
    tokio::join!(run(&a, "CALL flush('t')"), meanwhile);
    assert_eq!(contents(&other).await, ["1 1", "2 2"]);
    assert!(refused(&a).await.contains("take_over => true"));
    run(&other, "CALL flush('t')").await;
    assert_eq!(contents(&a).await, ["1 1", "2 2"]);
}

#[tokio::test]
async fn race_09_compaction_and_expiry_around_a_flush_keep_rows_and_offsets() {
    let Host { store, a, b, _folder } = Host::new("PRIMARY KEY", SUMS).await;
    run(&a, "CALL flush('t'); INSERT INTO t VALUES (1, 10)").await;
    let compaction = store.pause(Request::Put, SNAPSHOT).meanwhile(run(&b, "CALL compact('t')"));
    tokio::join!(run(&a, "CALL flush('t')"), compaction);
    run(&b, "CALL compact('t'); CALL expire_snapshots('t', retain_max => 1, retain_min => 1)")
        .await;
    run(&b, "INSERT INTO t VALUES (1, 100)").await;
    assert_eq!(contents(&a).await, ["1 111"]);
    assert_eq!(rows(&a, OFFSETS).await, ["2 3"]);
}

#[tokio::test]
async fn race_10_a_live_writer_goes_on_after_an_overwrite_but_not_after_a_rollback() {
    let Host { a, b, _folder, .. } = Host::new("", "").await;
    let writer = feed(&a).await;
    let write = async |id| writer.write(WriteBatch::new(batch([(id, id)])).offset(id)).await;
    run(&b, "CALL create_tag('t', 'start')").await;
    write(2).await.unwrap();
    run(&b, "INSERT OVERWRITE t VALUES (0, 0)").await;
    write(3).await.unwrap();
    assert_eq!(contents(&b).await, ["0 0", "3 3"]);
    run(&b, "DELETE FROM t").await;
    write(4).await.unwrap();
    assert_eq!(contents(&b).await, ["4 4"]);

    run(&b, "CALL rollback('t', tag => 'start')").await;
    assert_eq!(write(5).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(contents(&b).await, ["1 1"]);
    assert_eq!(feed(&a).await.offset(), None);
}

#[tokio::test]
async fn race_10_a_query_never_lays_its_view_over_a_snapshot_that_was_rolled_back_to() {
    let Host { store, a, b, _folder } = Host::new("", "").await;
    let script = "CALL create_tag('t', 'start'); DELETE FROM t; INSERT INTO t VALUES (2, 10)";
    run(&b, script).await;
    let frame = a.sql("SELECT sum(n) FROM t").await.unwrap();
    let owner = store.pause(Request::Get, "realtime-owner");
    let interfere = async {
        let next = owner.meanwhile(async { store.pause(Request::List, "snapshot") });
        next.await.meanwhile(run(&b, "CALL rollback('t', tag => 'start')")).await;
    };
    let (found, ()) = tokio::join!(frame.collect(), interfere);
    assert_eq!(cells(&found.unwrap()), [["1"]]);
}

#[tokio::test]
async fn race_10_a_rollback_by_another_engine_is_noticed() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, &create_table("", "")).await;
    let writer = feed(&db).await;
    for id in 1..=3 {
        writer.flush().await.unwrap();
        writer.write(WriteBatch::new(batch([(id, id)])).offset(id)).await.unwrap();
    }
    fs::write(table_file(&warehouse, "snapshot/LATEST"), "1").unwrap();
    fs::remove_file(table_file(&warehouse, "snapshot/snapshot-2")).unwrap();
    let error = try_rows(&db, "SELECT * FROM t").await.unwrap_err();
    assert!(error.to_string().contains("offsets 1 to 1"), "{error}");
    assert_eq!(writer.write(batch([(4, 4)])).await.unwrap_err().kind(), ErrorKind::Corrupt);
    run(&db, "CALL flush('t', take_over => true)").await;
    assert_eq!(contents(&db).await, ["1 1", "3 3"]);
}

#[tokio::test]
async fn race_11_a_store_that_fails_to_free_its_rows_repeats_none() {
    let (warehouse, fails) = (TestWarehouse::new(), Arc::new(AtomicBool::new(true)));
    let failing = Arc::clone(&fails);
    let factory =
        hooked(move |step| match step == "before free" && failing.load(Ordering::SeqCst) {
            true => Err(Error::new(ErrorKind::Storage, "injected failure")),
            false => Ok(()),
        });
    let db = Headwater::builder(warehouse.path()).realtime_store(factory).open().await.unwrap();
    run(&db, &create_table("", "")).await;
    run(&db, "INSERT INTO t VALUES (1, 1); CALL flush('t'); INSERT INTO t VALUES (2, 2)").await;
    assert_eq!(db.metrics().upkeep_failures, 1);
    assert_eq!(contents(&db).await, ["1 1", "2 2"]);
    assert_eq!(store_files(&db, "log").await.len(), 2);

    fails.store(false, Ordering::SeqCst);
    assert_eq!(rows(&db, "CALL flush('t')").await, ["2 1"]);
    assert_eq!(contents(&db).await, ["1 1", "2 2"]);
    assert_eq!(store_files(&db, "log").await.len(), 1);
}

#[tokio::test]
async fn race_12_an_unflushed_change_hides_a_row_from_a_filter_on_its_old_value() {
    for options in ["", ", 'deletion-vectors.enabled' = 'true'"] {
        let Host { a, b, _folder, .. } = Host::new("PRIMARY KEY", options).await;
        run(&a, "INSERT INTO t VALUES (2, 1), (3, 1); CALL flush('t')").await;
        run(&a, "UPDATE t SET n = 2 WHERE id = 1; DELETE FROM t WHERE id = 2").await;
        assert_eq!(rows(&b, OFFSETS).await, ["3 5"]);
        assert_eq!(rows(&b, "SELECT id FROM t WHERE n = 1").await, ["3"], "{options}");
    }
}

#[tokio::test]
async fn race_13_offsets_and_sequence_numbers_keep_rising_when_the_writer_is_replaced() {
    let Host { a, b, _folder, .. } = Host::new("PRIMARY KEY", "").await;
    for (n, db) in (2..).zip([&a, &b, &a, &a, &b]) {
        let writer = db.writer("t").open().await.unwrap();
        writer.write(batch([(1, n)])).await.unwrap();
        if n % 2 == 0 {
            writer.close().await.unwrap();
        }
        assert_eq!(rows(&a, OFFSETS).await, [format!("{} {n}", n - n % 2)]);
        assert_eq!(contents(&a).await, [format!("1 {n}")]);
    }
    let numbers = rows(&a, "SELECT DISTINCT max_sequence_number FROM t$files").await;
    assert_eq!(numbers.len(), 3);
}
