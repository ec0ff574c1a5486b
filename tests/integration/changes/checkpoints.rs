//! Checkpoints under races and failures.

use crate::stores::{Request, TestStore};
use crate::support::{rows, run, try_rows};

const APPLY: &str =
    "INSERT INTO log SELECT id FROM changes_since_checkpoint('t', 'job', advance => true)";
const CONSUMERS: &str = "SELECT consumer_id, next_snapshot_id FROM t$consumers ORDER BY 1";

async fn three_commits() -> (TestStore, headwater::Headwater) {
    let store = TestStore::default();
    let db = store.connect().await;
    run(
        &db,
        "CREATE TABLE t (id INT); CREATE TABLE log (id INT); CALL save_checkpoint('t', 'job')",
    )
    .await;
    run(&db, "INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)").await;
    (store, db)
}

#[tokio::test]
async fn the_base_follows_whichever_save_wins() {
    for (slow, fast) in [(2, 3), (3, 2)] {
        for file in ["consumer-job", "consumer-job.base"] {
            let (store, db) = three_commits().await;
            let other = store.sibling().connect().await;
            let save = |at| format!("CALL save_checkpoint('t', 'job', {at})");
            let (pause, slow, fast) = (store.pause(Request::Put, file), save(slow), save(fast));
            tokio::join!(run(&db, &slow), pause.meanwhile(run(&other, &fast)));

            let at = db.changes("t").await.unwrap().checkpoint("job").await.unwrap().unwrap();
            assert_eq!(
                rows(&db, CONSUMERS).await,
                [format!("job {}", at + 1), format!("job.base {at}")]
            );
        }
    }
}

#[tokio::test]
async fn a_write_whose_checkpoint_was_not_saved_is_not_applied_again() {
    let (store, db) = three_commits().await;
    store.fail(Request::Put, "t/consumer/consumer-", usize::MAX);
    assert_eq!(rows(&db, APPLY).await, ["3"]);
    assert_eq!(rows(&db, CONSUMERS).await, ["job 1", "job.base 1"]);
    store.heal();

    // The record outlives other commits to the target.
    run(&db, "INSERT INTO log VALUES (0); CALL compact('log'); INSERT INTO t VALUES (4)").await;
    assert_eq!(rows(&store.sibling().connect().await, APPLY).await, ["1"]);
    assert_eq!(rows(&db, "SELECT id FROM log ORDER BY 1").await, ["0", "1", "2", "3", "4"]);
    assert_eq!(rows(&db, CONSUMERS).await, ["job 5", "job.base 4"]);
}

#[tokio::test]
async fn a_write_that_fails_leaves_its_checkpoint() {
    let (store, db) = three_commits().await;
    store.fail(Request::Put, "log/manifest", usize::MAX);
    try_rows(&db, APPLY).await.unwrap_err();
    store.heal();
    assert_eq!(rows(&db, APPLY).await, ["3"]);
}

#[tokio::test]
async fn two_writes_from_one_checkpoint_apply_each_change_once() {
    let (store, db) = three_commits().await;
    let other = store.sibling().connect().await;
    let pause = store.pause(Request::Put, "log/snapshot/snapshot-");
    let rival = async {
        run(&other, APPLY).await;
        run(&other, "INSERT INTO t VALUES (4)").await;
    };
    let (count, ()) = tokio::join!(rows(&db, APPLY), pause.meanwhile(rival));
    assert_eq!(count, ["1"]);
    assert_eq!(rows(&db, "SELECT id FROM log ORDER BY 1").await, ["1", "2", "3", "4"]);
}
