//! Payloads through failures, races, little memory and changes of definition.

use std::fs;
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use headwater::Headwater;

use super::{assert_index_scan, load, payload_name, payloads};
use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, rows, run, try_rows};

const LOOKUP: &str = "SELECT count(*) FROM t WHERE a = 7";
const COVERED: [&str; 2] = ["a 5 5000 1.0", "b 5 5000 1.0"];

#[tokio::test]
async fn payloads_change_in_the_snapshot_that_changes_their_level() {
    let db = TestStore::default().connect().await;
    load(&db, "").await;
    let first = payload_name(&db, "a").await;
    run(&db, "DELETE FROM t WHERE id = 7; INSERT INTO t VALUES (8, 7, 0)").await;
    assert!(payload_name(&db, "a").await.contains(&first), "a vector outdates no payload");
    assert_eq!(payloads(&db).await, ["a 4 1 1.0", COVERED[0], "b 4 1 1.0", COVERED[1]]);

    // One level is emptied and the other replaced.
    run(&db, "CALL compact('t')").await;
    assert_eq!(payloads(&db).await, ["a 5 4999 1.0", "b 5 4999 1.0"]);
    assert_eq!(
        rows(&db, "SELECT commit_kind FROM t$snapshots ORDER BY snapshot_id").await.join(" "),
        "APPEND COMPACT APPEND COMPACT APPEND COMPACT COMPACT"
    );
}

#[tokio::test]
async fn a_failed_build_leaves_only_its_own_column_and_level_uncovered() {
    let store = TestStore::default();
    let db = store.connect().await;
    store.fail(Request::Put, "index/index-", 1);
    load(&db, "").await;
    assert_eq!(payloads(&db).await, COVERED[1..]);
    assert_eq!(rows(&db, LOOKUP).await, ["5"]);
    assert_index_scan(&db, LOOKUP, &["files_uncovered=1"]).await;

    store.fail(Request::Put, "index/index-", 1);
    let error = try_rows(&db, "CALL rebuild_index('t')").await.unwrap_err().to_string();
    assert!(error.contains("cannot index column 'a' in level 5"), "{error}");

    run(&db, "INSERT INTO t VALUES (5000, 7, 0)").await;
    assert_index_scan(&db, LOOKUP, &["files_uncovered=0", "rows_selected=6"]).await;
}

#[tokio::test]
async fn a_build_whose_reply_is_lost_leaves_no_file() {
    let store = TestStore::default();
    store.lose_reply("index/index-");
    load(&store.connect().await, "").await;
    assert_eq!(store.paths("index/index-").await.len(), 1);
}

#[tokio::test]
async fn racing_builders_leave_no_duplicate() {
    for rival in ["CALL rebuild_index('t')", "CALL compact('t', compact_strategy => 'minor')"] {
        let store = TestStore::default();
        let (db, other) = (store.connect().await, store.sibling().connect().await);
        store.fail(Request::Put, "index/index-", 2);
        load(&db, "").await;
        let pause = store.pause(Request::Put, "snapshot/snapshot-");
        tokio::join!(run(&db, "CALL compact('t')"), pause.meanwhile(run(&other, rival)));
        assert_eq!(payloads(&db).await, COVERED);
    }
}

#[tokio::test]
async fn the_next_write_follows_a_changed_definition() {
    let db = TestStore::default().connect().await;
    load(&db, "").await;
    run(&db, "ALTER TABLE t SET TBLPROPERTIES ('pk-btree.index.columns' = 'id,b')").await;
    assert_eq!(payloads(&db).await, ["a 5 5000 0.0", COVERED[1]]);
    run(&db, "DELETE FROM t WHERE id = 0").await;
    assert_eq!(payloads(&db).await, [COVERED[1], "id 5 5000 1.0"]);
}

#[tokio::test]
async fn a_damaged_payload_means_a_scan_until_it_is_rebuilt() {
    let warehouse = TestWarehouse::new();
    load(&warehouse.connect().await, "").await;
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 4] = [
        |_| None,
        |bytes| Some(bytes[..100].to_vec()),
        |bytes| Some([b"other", &bytes[5..]].concat()),
        // A later version of the format.
        |bytes| Some([&bytes[..bytes.len() - 8], &[3, 0, 0, 0], b"ITBP"].concat()),
    ];
    for damage in damages {
        let db = warehouse.connect().await;
        let path =
            format!("{}/default.db/t/index/{}", warehouse.path(), payload_name(&db, "a").await);
        match damage(fs::read(&path).unwrap()) {
            Some(bytes) => fs::write(&path, bytes).unwrap(),
            None => fs::remove_file(&path).unwrap(),
        }
        assert_eq!(rows(&db, LOOKUP).await, ["5"]);
        assert_index_scan(&db, LOOKUP, &["files_uncovered=1"]).await;
        assert!(try_rows(&db, "CALL verify('t')").await.unwrap_err().to_string().contains(&path));
        run(&db, "CALL rebuild_index('t', 'a'); CALL verify('t')").await;
        assert_index_scan(&db, LOOKUP, &["rows_selected=5"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_build_that_spills_writes_the_same_bytes() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(
        &db,
        "CREATE TABLE t (id INT PRIMARY KEY, s STRING)
           WITH ('bucket' = '1', 'deletion-vectors.enabled' = 'true', 'target-file-row-num' = '9000');
         INSERT INTO t SELECT value, nullif(repeat('x', 20) || (value * 7919 % 5003), repeat('x', 20) || 1)
           FROM range(150000);
         CREATE INDEX ON t (s)",
    )
    .await;
    let stored = async || {
        let name = payload_name(&db, "s").await;
        (fs::read(format!("{}/default.db/t/index/{name}", warehouse.path())).unwrap(), name)
    };
    let in_memory = stored().await;

    let runtime = RuntimeEnvBuilder::new().with_memory_limit(6 << 20, 1.0).build().unwrap();
    let context = SessionContext::new_with_config_rt(SessionConfig::new(), Arc::new(runtime));
    let tight = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
    run(&tight, "CALL rebuild_index('t')").await;
    let spilled = stored().await;
    assert!(spilled.0 == in_memory.0 && spilled.1 != in_memory.1);
    assert_eq!(tight.context().runtime_env().memory_pool.reserved(), 0);
}
