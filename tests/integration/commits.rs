//! Commits that race, fail or lose their reply. Each race holds one writer just before its snapshot.

use headwater::{ErrorKind, Headwater};

use crate::stores::{Request, TestStore};
use crate::support::{rows, run, try_rows};

const SNAPSHOT: &str = "snapshot/snapshot-";

/// Runs `held` on one connection, with `rival` committing on another just before it does.
async fn race(setup: &str, held: &str, rival: &str) -> (Headwater, Vec<String>) {
    let store = TestStore::default();
    let (a, b) = (store.connect().await, store.sibling().connect().await);
    run(&a, setup).await;
    let pause = store.pause(Request::Put, SNAPSHOT);
    let (result, ()) = tokio::join!(rows(&a, held), pause.meanwhile(run(&b, rival)));
    (store.sibling().connect().await, result)
}

fn one_file_each(options: &str) -> String {
    let inserts = (1..=6).map(|id| format!("INSERT INTO t VALUES ({id});")).collect::<String>();
    format!("CREATE TABLE t (id INT) WITH ('write-only' = 'true'{options}); {inserts}")
}

#[tokio::test]
async fn the_later_snapshot_wins_a_key_however_many_rows_the_earlier_one_wrote() {
    for options in ["'bucket' = '1'", "'bucket' = '-1'", "'deletion-vectors.enabled' = 'true'"] {
        let setup = format!("CREATE TABLE t (id INT PRIMARY KEY, v STRING) WITH ({options})");
        let rival = "INSERT INTO t VALUES (1, 'first'), (2, 'first'), (3, 'first')";
        let (db, _) = race(&setup, "INSERT INTO t VALUES (3, 'second')", rival).await;
        assert_eq!(
            rows(&db, "SELECT * FROM t ORDER BY id").await,
            ["1 first", "2 first", "3 second"]
        );
    }
}

#[tokio::test]
async fn racing_writers_put_a_key_in_one_dynamic_bucket() {
    let setup =
        "CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH ('dynamic-bucket.target-row-num' = '1')";
    let (db, _) =
        race(setup, "INSERT INTO t VALUES (1, 1), (2, 1)", "INSERT INTO t VALUES (2, 0), (1, 0)")
            .await;
    assert_eq!(rows(&db, "SELECT * FROM t ORDER BY id").await, ["1 1", "2 1"]);
}

#[tokio::test]
async fn a_statement_that_read_changed_rows_is_redone() {
    for (key, vectors) in itertools::iproduct!(["PRIMARY KEY", ""], [true, false]) {
        let setup = format!(
            "CREATE TABLE t (id INT {key}, n INT) WITH ('deletion-vectors.enabled' = '{vectors}');
             INSERT INTO t VALUES (1, 1)"
        );
        let rival = "UPDATE t SET n = n + 1; INSERT INTO t VALUES (2, 5)";
        let (db, count) = race(&setup, "UPDATE t SET n = n * 10", rival).await;
        assert_eq!(count, ["2"]);
        assert_eq!(rows(&db, "SELECT * FROM t ORDER BY id").await, ["1 20", "2 50"]);
    }
}

#[tokio::test]
async fn an_insert_that_reads_its_own_table_is_redone() {
    let setup = "CREATE TABLE t (n BIGINT); INSERT INTO t VALUES (1)";
    let next = "INSERT INTO t SELECT max(n) + 1 FROM t";
    let (db, _) = race(setup, next, next).await;
    assert_eq!(rows(&db, "SELECT * FROM t ORDER BY n").await, ["1", "2", "3"]);
}

#[tokio::test]
async fn an_overwrite_replaces_what_was_committed_before_it() {
    let setup = "CREATE TABLE t (p INT, n INT) PARTITIONED BY (p)";
    let (db, _) =
        race(setup, "INSERT OVERWRITE t VALUES (1, 9)", "INSERT INTO t VALUES (1, 1), (2, 2)")
            .await;
    assert_eq!(rows(&db, "SELECT * FROM t ORDER BY p").await, ["1 9", "2 2"]);
}

#[tokio::test]
async fn a_rewrite_removes_only_the_files_that_it_read() {
    let (db, _) = race(&one_file_each(""), "CALL compact('t')", "INSERT INTO t VALUES (7)").await;
    assert_eq!(rows(&db, "SELECT count(*), sum(id) FROM t").await, ["7 28"]);
    assert_eq!(rows(&db, "SELECT count(*) FROM t$files").await, ["2"]);
}

#[tokio::test]
async fn a_compaction_and_a_delete_never_bring_the_row_back() {
    let (compact, delete) =
        ("CALL compact('t', compact_strategy => 'full')", "DELETE FROM t WHERE id = 2");
    for (key, vectors) in itertools::iproduct!(["PRIMARY KEY", ""], [true, false]) {
        let setup = format!(
            "CREATE TABLE t (id INT {key}) WITH ('deletion-vectors.enabled' = '{vectors}');
             INSERT INTO t VALUES (1), (2), (3), (4), (5), (6); INSERT INTO t VALUES (7)"
        );
        for (held, rival) in [(compact, delete), (delete, compact)] {
            let (db, _) = race(&setup, held, rival).await;
            assert_eq!(
                rows(&db, "SELECT count(*), sum(id) FROM t").await,
                ["6 26"],
                "{setup}; {held}"
            );
        }
    }
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_happens_once_and_keeps_its_files() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, "CREATE TABLE t (id INT)").await;
    store.lose_reply(SNAPSHOT);
    run(&db, "INSERT INTO t VALUES (5)").await;
    assert_eq!(store.paths(SNAPSHOT).await.len(), 1);
    assert_eq!(rows(&store.sibling().connect().await, "SELECT * FROM t").await, ["5"]);
}

#[tokio::test]
async fn a_commit_of_unknown_outcome_says_so_and_deletes_nothing() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, "CREATE TABLE t (id INT)").await;
    let pause = store.pause(Request::Put, "manifest-list");
    let go_dark = async {
        store.lose_reply(SNAPSHOT);
        store.fail(Request::Get, SNAPSHOT, usize::MAX);
    };
    let (result, ()) =
        tokio::join!(try_rows(&db, "INSERT INTO t VALUES (5)"), pause.meanwhile(go_dark));
    assert!(result.unwrap_err().to_string().contains("may have committed as snapshot 1"));
    store.heal();
    assert_eq!(rows(&store.sibling().connect().await, "SELECT * FROM t").await, ["5"]);
}

#[tokio::test]
async fn a_write_that_fails_leaves_no_file() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, "CREATE TABLE t (id INT PRIMARY KEY)").await;
    store.fail(Request::Put, "manifest-list", 1);
    assert_eq!(
        try_rows(&db, "INSERT INTO t VALUES (5)").await.unwrap_err().kind(),
        ErrorKind::Storage
    );
    // The deletions are tasks of their own.
    tokio::task::yield_now().await;
    assert_eq!(store.paths("/t/").await, ["warehouse/default.db/t/schema/schema-0"]);
}

#[tokio::test]
async fn the_next_writer_finishes_a_lookup_compaction_that_failed() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(
        &db,
        "CREATE TABLE t (p INT, id INT, n INT, PRIMARY KEY (p, id)) PARTITIONED BY (p) \
              WITH ('deletion-vectors.enabled' = 'true'); INSERT INTO t SELECT 1, value, 1 AS n FROM range(5000)",
    )
    .await;
    store.fail(Request::Put, "index/index-", usize::MAX);
    run(&db, "INSERT INTO t VALUES (1, 1, 2)").await;
    assert_eq!(db.metrics().upkeep_failures, 1);
    store.heal();
    // The row is there without the compaction, in a tag and after a rollback too.
    run(&db, "CALL create_tag('t', 'v'); CALL compact('t'); CALL rollback('t', tag => 'v')").await;
    for version in ["", "VERSION AS OF 'v'"] {
        assert_eq!(rows(&db, &format!("SELECT n FROM t {version} WHERE id = 1")).await, ["2"]);
    }
    run(&db, "INSERT INTO t SELECT 2, id, n FROM t WHERE id = 1").await;
    assert_eq!(rows(&db, "SELECT * FROM t WHERE id = 1 ORDER BY p").await, ["1 1 2", "2 1 2"]);
}

#[tokio::test]
async fn manifests_are_merged_and_a_wrong_hint_misleads_nobody() {
    let warehouse = crate::support::TestWarehouse::new();
    let db = warehouse.connect().await;
    run(
        &db,
        "CREATE TABLE t (id INT) WITH ('write-only' = 'true', 'manifest.merge-min-count' = '4')",
    )
    .await;
    for id in 1..=20 {
        run(&db, &format!("INSERT INTO t VALUES ({id})")).await;
    }
    let manifests = warehouse
        .files("t")
        .into_iter()
        .filter(|f| f.starts_with("manifest/") && !f.contains("list"));
    assert!(manifests.count() > 20, "no manifest was merged");
    for hint in ["3", "", "garbage"] {
        std::fs::write(format!("{}/default.db/t/snapshot/LATEST", warehouse.path()), hint).unwrap();
        assert_eq!(rows(&warehouse.connect().await, "SELECT sum(id) FROM t").await, ["210"]);
    }
}
