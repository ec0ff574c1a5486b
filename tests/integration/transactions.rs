//! What a transaction stores, and how it fares beside other connections.

use headwater::{ErrorKind, Headwater};
use rand::Rng;

use crate::model::{MODES, Mode, Model, seeds, table_rows};
use crate::support::{TestWarehouse, rows, run, try_rows};

const LAYOUTS: [&str; 5] = [
    "'primary-key' = 'id'",
    "'primary-key' = 'id', 'bucket' = '2', 'deletion-vectors.enabled' = 'true'",
    "'primary-key' = 'id', 'bucket' = '1', 'realtime.enabled' = 'true'",
    "'bucket' = '-1'",
    "'realtime.enabled' = 'true'",
];

/// Two connections to a table `t` with the rows (1, 10) and (2, 20).
async fn two_connections(options: &str) -> (TestWarehouse, Headwater, Headwater) {
    let warehouse = TestWarehouse::new();
    let (db, other) = (warehouse.connect().await, warehouse.connect().await);
    run(&db, &format!("CREATE TABLE t (id INT, n INT) WITH ({options})")).await;
    run(&db, "INSERT INTO t VALUES (1, 10); INSERT INTO t VALUES (2, 20)").await;
    (warehouse, db, other)
}

async fn check_history(mode: &'static Mode, seed: u64) {
    let (warehouse, mut model) = (TestWarehouse::new(), Model::new(mode, seed));
    let (db, other) = (warehouse.connect().await, warehouse.connect().await);
    let is_realtime = model.random.random_ratio(1, 3);
    let mut log = vec![mode.create_table_with(&format!("realtime.enabled={is_realtime}"))];
    run(&db, &log[0]).await;
    let commits = "SELECT 1 FROM t$history WHERE statement NOT IN ('COMPACT', 'FLUSH', 'RESCALE')";
    for ending in ["COMMIT", "COMMIT", "ROLLBACK", "COMMIT"] {
        let (before, commits_before) = (model.clone(), rows(&db, commits).await.len());
        run(&db, "BEGIN").await;
        for _ in 0..4 {
            let (sql, count) = model.next_write();
            log.push(sql.clone());
            let result = try_rows(&db, &sql).await.map_err(|error| error.to_string());
            assert_eq!(result, Ok(vec![count.to_string()]), "{log:#?}");
            if model.random.random() {
                let (filter, expected) = model.random_filter();
                let found = table_rows(&db, &format!("t WHERE {filter}")).await;
                assert_eq!(found, expected, "where {filter}, after {log:#?}");
            }
        }
        assert_eq!(table_rows(&other, "t").await, before.expected(|_| true), "{log:#?}");
        log.push(ending.to_owned());
        try_rows(&db, ending).await.unwrap_or_else(|error| panic!("{error}\n{log:#?}"));
        if ending == "ROLLBACK" {
            model.rows = before.rows;
        }
        assert_eq!(table_rows(&other, "t").await, model.expected(|_| true), "{log:#?}");
        assert!(rows(&db, commits).await.len() <= commits_before + 1, "{log:#?}");
    }
    let orphans = "CALL remove_orphan_files('t', older_than => now())";
    assert_eq!(rows(&other, orphans).await, [""; 0], "{log:#?}");
    run(&other, "CALL verify('t')").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_agrees_with_the_model_commits_once_and_leaves_no_file() {
    for seed in seeds() {
        let check = |(index, mode)| tokio::spawn(check_history(mode, seed * 1000 + index));
        futures::future::try_join_all((0..).zip(MODES).map(check)).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_try_again_after_a_conflict_lose_no_update() {
    async fn add_one(db: &Headwater) -> headwater::Result<Vec<String>> {
        try_rows(db, "BEGIN").await?;
        let n = try_rows(db, "SELECT n FROM t WHERE id = 1").await?.concat();
        try_rows(db, &format!("UPDATE t SET n = {n} + 1 WHERE id = 1")).await?;
        try_rows(db, "COMMIT").await
    }
    for options in LAYOUTS {
        let (_warehouse, db, other) = two_connections(options).await;
        let client = async |db: &Headwater| {
            for _ in 0..5 {
                while let Err(error) = add_one(db).await {
                    assert_eq!(error.kind(), ErrorKind::Conflict, "{options}: {error}");
                    run(db, "ROLLBACK").await;
                }
            }
        };
        tokio::join!(client(&db), client(&other));
        assert_eq!(rows(&db, "SELECT n FROM t ORDER BY id").await, ["20", "20"], "{options}");
    }
}

#[tokio::test]
async fn a_row_that_a_query_would_have_found_fails_the_commit() {
    for options in LAYOUTS {
        let (_warehouse, db, other) = two_connections(options).await;
        run(&db, "BEGIN; SELECT * FROM t WHERE id = 3; INSERT INTO t VALUES (4, 40)").await;
        run(&other, "INSERT INTO t VALUES (3, 30)").await;
        let error = try_rows(&db, "COMMIT").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict, "{options}: {error}");
        assert_eq!(rows(&db, "SELECT id FROM t ORDER BY id").await, ["1", "2", "3"], "{options}");
    }
}

#[tokio::test]
async fn a_compaction_or_a_flush_fails_no_transaction_on_a_key_table() {
    let writes = [
        "UPDATE t SET n = 7 WHERE id = 1; DELETE FROM t WHERE id = 2",
        "INSERT OVERWRITE t VALUES (1, 7)",
        "DELETE FROM t; INSERT INTO t VALUES (1, 7)",
    ];
    for (options, write) in itertools::iproduct!(&LAYOUTS[..3], writes) {
        let (_warehouse, db, other) = two_connections(options).await;
        run(&db, &format!("BEGIN; {write}")).await;
        run(&other, "CALL flush('t'); CALL compact('t')").await;
        try_rows(&db, "COMMIT").await.unwrap_or_else(|error| panic!("{options}: {write}\n{error}"));
        assert_eq!(rows(&other, "SELECT * FROM t").await, ["1 7"], "{options}: {write}");
    }
}

#[tokio::test]
async fn a_transaction_whose_files_were_taken_for_orphans_commits_nothing() {
    let (_warehouse, db, other) = two_connections(LAYOUTS[0]).await;
    run(&db, "BEGIN; INSERT INTO t VALUES (3, 30); SELECT * FROM t").await;
    assert!(!rows(&other, "CALL remove_orphan_files('t', older_than => now())").await.is_empty());
    assert_eq!(try_rows(&db, "COMMIT").await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(rows(&other, "SELECT id FROM t ORDER BY id").await, ["1", "2"]);
}

#[tokio::test]
async fn many_inserts_make_one_file() {
    for options in [LAYOUTS[0], LAYOUTS[3]] {
        let (_warehouse, db, _) = two_connections(options).await;
        run(&db, "TRUNCATE t; BEGIN").await;
        for id in 0..30 {
            run(&db, &format!("INSERT INTO t VALUES ({id}, 0)")).await;
        }
        run(&db, "COMMIT").await;
        let added = "SELECT record_count FROM t$files VERSION AS OF 4";
        assert_eq!(rows(&db, added).await, ["30"], "{options}");
    }
}
