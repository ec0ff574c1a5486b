//! What a write waits for, and what it leaves to the background.

use headwater::Headwater;
use itertools::Itertools;

use crate::shell::csv;
use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, acknowledged, rows, run};

const CREATE: &str = "CREATE TABLE t (id INT PRIMARY KEY, n INT)";
const RUNS: &str = "SELECT count(*) FROM t$files";

async fn upsert(db: &Headwater, n: usize) {
    acknowledged(db, &format!("INSERT INTO t VALUES (1, {n}), ({n} + 2, {n})")).await.unwrap();
}

#[tokio::test]
async fn a_writer_goes_on_beside_a_compaction_until_it_is_too_far_ahead() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, &format!("{CREATE} WITH ('num-sorted-run.stop-trigger' = '8')")).await;
    // Only a compaction reads a data file.
    let pause = store.pause(Request::Get, "/bucket-0/");
    for n in 0..5 {
        upsert(&db, n).await;
    }
    let late = pause.meanwhile(async {
        for n in 5..8 {
            upsert(&db, n).await;
        }
        assert_eq!(acknowledged(&db, RUNS).await.unwrap(), ["8"]);
        assert_eq!(db.metrics().write_stalls, 0);
        let writer = db.clone();
        let late = tokio::spawn(async move { upsert(&writer, 8).await });
        while db.metrics().write_stalls == 0 {
            tokio::task::yield_now().await;
        }
        assert!(!late.is_finished());
        Some(late)
    });
    late.await.unwrap().await.unwrap();
    db.wait_for_maintenance().await;
    assert_eq!(rows(&db, "SELECT count(*) < 6 FROM t$files").await, ["true"]);
    assert_eq!(rows(&db, "SELECT count(*), sum(n) FROM t").await, ["10 44"]);
}

#[tokio::test]
async fn rows_that_are_replaced_during_a_compaction_stay_replaced() {
    let store = TestStore::default();
    let (db, other) = (store.connect().await, store.connect().await);
    run(
        &other,
        &format!(
            "{CREATE}; CREATE INDEX ON t (n); INSERT INTO t SELECT value, 0 FROM range(100);
             INSERT INTO t SELECT value, 1 FROM range(0, 100, 2)"
        ),
    )
    .await;
    let pause = store.pause(Request::Put, "/bucket-0/");
    let writes = "INSERT INTO t VALUES (1, 2), (2, 2), (100, 2); DELETE FROM t WHERE id IN (3, 4)";
    let (compacted, ()) =
        tokio::join!(rows(&db, "CALL compact('t')"), pause.meanwhile(run(&other, writes)));
    // Its own two files became one, with no second try that would have taken the third too.
    assert!(compacted[0].ends_with(" 2 1"), "{compacted:?}");
    let counts = "SELECT n, count(*) FROM t GROUP BY n ORDER BY n";
    assert_eq!(rows(&db, counts).await, ["0 48", "1 48", "2 3"]);
    assert_eq!(rows(&db, "SELECT id FROM t WHERE n = 1 AND id < 7 ORDER BY id").await, ["0", "6"]);
    let coverage = "SELECT DISTINCT coverage FROM t$table_indexes WHERE index_type = 'btree'";
    assert_eq!(rows(&db, coverage).await, ["1.0"]);
    run(&db, "CALL verify('t')").await;
    assert!(
        rows(&db, "CALL remove_orphan_files('t', older_than => now(), dry_run => true)")
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn a_compaction_that_is_overtaken_twice_keeps_the_deletes_of_both_times() {
    let store = TestStore::default();
    let (db, other) = (store.connect().await, store.sibling().connect().await);
    let fill = "INSERT INTO t SELECT value, 0 FROM range(10); INSERT INTO t VALUES (9, 1)";
    run(&other, &format!("{CREATE} WITH ('deletion-vectors.enabled' = 'true'); {fill}")).await;
    let merging = store.pause(Request::Put, "/bucket-0/");
    let writes = async {
        let first = async {
            run(&other, "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (2, 1)").await;
            store.pause(Request::Put, "/index/")
        };
        let marking = merging.meanwhile(first).await;
        marking.meanwhile(run(&other, "DELETE FROM t WHERE id = 3")).await;
    };
    let (compacted, ()) = tokio::join!(rows(&db, "CALL compact('t')"), writes);
    assert!(compacted[0].ends_with(" 2 1"), "{compacted:?}");
    assert_eq!(rows(&db, "SELECT count(*), sum(id), sum(n) FROM t").await, ["8 41 2"]);
}

#[tokio::test]
async fn a_rescale_leaves_no_write_out_of_the_stored_changelog() {
    for producer in ["lookup", "full-compaction"] {
        let db = TestStore::default().connect().await;
        // Such a table's writes are all yet to be compacted.
        let options = format!("'changelog-producer' = '{producer}', 'write-only' = 'true'");
        let fill = "INSERT INTO t SELECT value, 0 FROM range(10)";
        run(&db, &format!("{CREATE} WITH ({options}); {fill}; CALL rescale('t', 2)")).await;
        let stored = "SELECT sum(changelog_record_count) FROM t$snapshots";
        assert_eq!(rows(&db, stored).await, ["10"], "{producer}");
    }
}

#[tokio::test]
async fn rows_that_are_written_during_a_rescale_are_carried_over() {
    let sums = "WITH ('merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum')";
    let (upserts, delete) = (
        "INSERT INTO t VALUES (1, 5), (100, 5); INSERT INTO t VALUES (1, 7)",
        "DELETE FROM t WHERE id < 10",
    );
    for (options, writes, expected) in [
        ("", upserts, "101 111"),
        ("", delete, "90 90"),
        ("", "INSERT OVERWRITE t VALUES (1, 2)", "1 2"),
        ("WITH ('deletion-vectors.enabled' = 'true')", upserts, "101 111"),
        ("WITH ('deletion-vectors.enabled' = 'true')", delete, "90 90"),
        (sums, upserts, "101 117"),
    ] {
        let store = TestStore::default();
        let (db, other) = (store.connect().await, store.connect().await);
        run(&db, &format!("{CREATE} {options}; INSERT INTO t SELECT value, 1 FROM range(100)"))
            .await;
        let pause = store.pause(Request::Put, "/bucket-3/");
        tokio::join!(run(&db, "CALL rescale('t', 4)"), pause.meanwhile(run(&other, writes)));
        assert_eq!(rows(&other, "SELECT count(*), sum(n) FROM t").await, [expected], "{options}");
        run(&other, "INSERT INTO t VALUES (1, 0); CALL verify('t')").await;
    }
}

#[test]
fn a_shell_does_its_share_before_it_exits() {
    let warehouse = TestWarehouse::new();
    let retention = "'snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '3'";
    csv(&warehouse, &format!("{CREATE} WITH ({retention})"));
    for n in 0..6 {
        csv(&warehouse, &format!("INSERT INTO t VALUES ({n}, {n})"));
    }
    let counts = "SELECT (SELECT count(*) FROM t$files) f, (SELECT count(*) FROM t$snapshots) s";
    assert_eq!(csv(&warehouse, counts), "f,s\n1,3\n");
}

#[test]
fn programs_that_end_without_closing_leave_a_bounded_backlog() {
    let warehouse = TestWarehouse::new();
    // Its runtime ends before any task has had a turn.
    let program = |sql: &str| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { acknowledged(&warehouse.connect().await, sql).await.unwrap() })
    };
    let retention = "'snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '3'";
    program(&format!("{CREATE} WITH ({retention})"));
    for n in 0..60 {
        program(&format!("INSERT INTO t VALUES ({n}, {n})"));
    }
    let count = |table| program(&format!("SELECT count(*) FROM {table}"))[0].parse().unwrap();
    let [files, snapshots, rows]: [usize; 3] = ["t$files", "t$snapshots", "t"].map(count);
    assert!(files <= 24 && snapshots <= 20 && rows == 60, "{files} {snapshots} {rows}");
}

#[tokio::test(flavor = "multi_thread")]
async fn long_statements_finish_beside_a_steady_writer() {
    let statements = [
        "INSERT INTO t SELECT value * 7919 % 40000, 1 FROM range(40000)",
        "DELETE FROM t WHERE n = 1 AND id % 4 = 0",
        "MERGE INTO t USING (SELECT value AS id FROM range(0, 40000, 2)) s ON t.id = s.id
         WHEN MATCHED THEN UPDATE SET n = 2",
        "CALL compact('t')",
        "CREATE INDEX ON t (n)",
        "CALL rescale('t', 3)",
        "UPDATE t SET n = 3 WHERE n = 1",
        "CALL compact('t')",
    ];
    for options in ["", ", 'bucket' = '-1'"] {
        let warehouse = TestWarehouse::new();
        let (db, writer) = (warehouse.connect().await, warehouse.connect().await);
        run(&db, &format!("{CREATE} WITH ('commit.timeout' = '2 min'{options})")).await;
        let (stop, mut stopped) = tokio::sync::oneshot::channel::<()>();
        // Its keys lie on both sides of the others.
        let steady = tokio::spawn(async move {
            for count in 1.. {
                let sql = format!("INSERT INTO t VALUES (-{count}, 0), (40000 + {count}, 0)");
                acknowledged(&writer, &sql).await.unwrap();
                if stopped.try_recv().is_ok() {
                    writer.close().await.unwrap();
                    return count;
                }
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
            0
        });
        run(&db, &statements.iter().join(";")).await;
        stop.send(()).unwrap();
        let steady = format!("0 {}", 2 * steady.await.unwrap());
        let counts = rows(&db, "SELECT n, count(*) FROM t GROUP BY n ORDER BY n").await;
        assert_eq!(counts, [&steady, "2 10000", "3 20000"], "{options}");
        run(&db, "CALL verify('t')").await;
    }
}
