//! The Rust API: an application's own context, and the append compaction coordinator.

use datafusion::prelude::SessionContext;
use headwater::{ErrorKind, Headwater};

use crate::support::{TestWarehouse, cells, rows, run};

#[tokio::test]
async fn a_plain_context_runs_queries_and_dml_beside_its_own_tables() {
    let warehouse = TestWarehouse::new();
    let context = SessionContext::new();
    context.sql("CREATE TABLE mine AS VALUES (1, 'a'), (2, 'b')").await.unwrap();
    let db = Headwater::builder(warehouse.path()).context(context.clone()).open().await.unwrap();
    run(&db, "CREATE TABLE t (id INT PRIMARY KEY, v STRING)").await;

    let plain = async |sql| cells(&context.sql(sql).await.unwrap().collect().await.unwrap());
    plain("INSERT INTO t SELECT * FROM mine").await;
    assert_eq!(plain("DELETE FROM t WHERE id IN (SELECT max(column1) FROM mine)").await, [["1"]]);
    plain("UPDATE t SET v = v || '!'").await;
    assert_eq!(plain("SELECT * FROM paimon.default.t").await, [["1", "a!"]]);

    let error = context.sql("CREATE TABLE lost (id INT)").await.unwrap_err();
    assert!(error.to_string().contains("Headwater::sql"), "{error}");
}

#[tokio::test]
async fn a_write_is_done_without_collecting_its_result() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    db.sql("CREATE TABLE t (n INT)").await.unwrap();
    let count = db.sql("INSERT INTO t VALUES (1)").await.unwrap();
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["1"]);
    count.collect().await.unwrap();
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["1"]);
}

async fn with_small_files(warehouse: &TestWarehouse, options: &str) -> Headwater {
    let db = warehouse.connect().await;
    run(
        &db,
        &format!(
            "CREATE TABLE t (p INT, n BIGINT) PARTITIONED BY (p)
               WITH ('write-only' = 'true', 'target-file-row-num' = '2' {options});
             INSERT INTO t SELECT 1, value FROM range(600) UNION ALL SELECT 2, value FROM range(8)"
        ),
    )
    .await;
    db
}

#[tokio::test(flavor = "multi_thread")]
async fn the_coordinator_packs_small_files_by_weight() {
    let warehouse = TestWarehouse::new();
    let db = with_small_files(&warehouse, "").await;
    let coordinator = db.append_compact_coordinator("t").await.unwrap();
    let coordinator = coordinator.with_option("target-file-row-num", "1000");

    // Each file weighs 4 MiB and a bin closes at 512 MiB. Partition 2 has too few files.
    let tasks = coordinator.plan().await.unwrap();
    assert_eq!(
        tasks.iter().map(|task| task.compact_before().count()).collect::<Vec<_>>(),
        [128, 128, 44]
    );
    assert!(coordinator.clone().with_partition([("p", "9")]).plan().await.unwrap().is_empty());

    let before = warehouse.files("t");
    drop(coordinator.run().await.unwrap());
    assert_eq!(warehouse.files("t"), before, "uncommitted files are deleted");
    assert_eq!(db.commit(coordinator.run().await.unwrap()).await.unwrap(), Some(2));
    assert_eq!(rows(&db, "SELECT count(*), sum(record_count) FROM t$files").await, ["7 608"]);
    assert_eq!(rows(&db, "SELECT sum(n) FROM t").await, ["179728"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_coordinator_applies_vectors_and_yields_to_a_later_delete() {
    let warehouse = TestWarehouse::new();
    let outside = format!("{}/outside", warehouse.path());
    let db = with_small_files(&warehouse, ", 'deletion-vectors.enabled' = 'true'").await;
    let compact = async || {
        let coordinator =
            db.append_compact_coordinator("t").await.unwrap().with_partition([("p", "2")]);
        let coordinator = coordinator
            .with_option("data-file.external-paths", format!("file://{outside}"))
            .with_option("data-file.external-paths.strategy", "round-robin");
        coordinator.run().await.unwrap()
    };
    run(&db, "DELETE FROM t WHERE p = 2 AND n = 0").await;
    let stale = compact().await;
    run(&db, "DELETE FROM t WHERE p = 2 AND n = 1").await;
    assert_eq!(db.commit(stale).await.unwrap_err().kind(), ErrorKind::Conflict);

    run(&db, "DELETE FROM t WHERE p = 2 AND n = 2").await;
    db.commit(compact().await).await.unwrap();
    assert_eq!(rows(&db, "SELECT count(*), sum(n) FROM t WHERE p = 2").await, ["5 25"]);
    let moved =
        format!("SELECT record_count FROM t$files WHERE file_path LIKE '{outside}/p=2/bucket-0/%'");
    assert_eq!(rows(&db, &moved).await, ["1"]);
}

#[tokio::test]
async fn the_coordinator_refuses_other_tables_by_name() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE k (id INT PRIMARY KEY); CREATE TABLE b (id INT) WITH ('bucket' = '2', 'bucket-key' = 'id')").await;
    for (table, reason) in [("k", "a primary key"), ("b", "buckets")] {
        let error = db.append_compact_coordinator(table).await.unwrap_err().to_string();
        assert!(error.contains(&format!("table default.{table}: it has {reason}")), "{error}");
    }
}
