//! How many requests a statement makes to an object store, and how many wait for each other.

use crate::stores::TestStore;
use crate::support::{rows, run};

const SETUP: &str =
    "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT, note STRING) WITH ('bucket' = '2');
    INSERT INTO t SELECT value, value * 7, 'note ' || value FROM range(30000);
    INSERT INTO t SELECT value, 0, 'again' FROM range(0, 30000, 100)";

#[tokio::test]
async fn a_warm_key_read_takes_two_round_trips() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, SETUP).await;
    run(&db, "SELECT * FROM t WHERE id BETWEEN 100 AND 110").await;
    let read = async {
        assert_eq!(
            rows(&db, "SELECT * FROM t WHERE id = 25001").await,
            ["25001 175007 note 25001"]
        );
    };
    assert_eq!(store.requests_and_round_trips(read).await.1, 2);
}

#[tokio::test]
async fn a_small_commit_takes_twelve_requests_in_five_round_trips() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, SETUP).await;
    let insert = run(&db, "INSERT INTO t VALUES (1, 1, 'one')");
    assert_eq!(store.requests_and_round_trips(insert).await, (12, 5));
}

#[tokio::test]
async fn files_are_opened_side_by_side() {
    let store = TestStore::default();
    run(
        &store.connect().await,
        "CREATE TABLE t (p BIGINT, n BIGINT) PARTITIONED BY (p);
         INSERT INTO t SELECT value, value AS n FROM range(16)",
    )
    .await;
    let db = store.connect().await;
    let read = async { assert_eq!(rows(&db, "SELECT sum(n) FROM t").await, ["120"]) };
    let (requests, round_trips) = store.requests_and_round_trips(read).await;
    assert!(requests > 32 && round_trips <= 10, "{requests} in {round_trips}");
}

#[tokio::test]
async fn a_reader_keeps_up_where_snapshot_ids_gain_a_digit() {
    let store = TestStore::default();
    let (writer, near, far) = (store.connect().await, store.connect().await, store.connect().await);
    run(&writer, "CREATE TABLE t (n INT) WITH ('write-only' = 'true')").await;
    for count in 1..=102 {
        run(&writer, "INSERT INTO t VALUES (1)").await;
        for reader in [8, 11, 97, 102].contains(&count).then_some(&far).into_iter().chain([&near]) {
            assert_eq!(rows(reader, "SELECT count(*) FROM t").await, [count.to_string()]);
        }
    }
}

#[tokio::test]
async fn readers_of_a_cold_table_fetch_each_file_as_often_as_one_does() {
    let store = TestStore::default();
    run(&store.connect().await, SETUP).await;
    let fetches = async |readers: usize| {
        let db = store.connect().await;
        let (reads, mut requests) =
            ((0..readers).map(|_| rows(&db, "SELECT * FROM t WHERE id = 25001")), Vec::new());
        let slowly = async {
            futures::future::join_all(reads).await;
            requests = store.take_requests();
        };
        store.requests_and_round_trips(slowly).await;
        let is_cached = |path: &str| path.contains("/manifest/") || path.contains("/bucket-");
        requests.iter().filter(|(_, path)| is_cached(path)).count()
    };
    let alone = fetches(1).await;
    assert!(alone > 4 && fetches(8).await == alone, "{alone}");
}
