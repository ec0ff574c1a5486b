//! What a scan skips, how it is shared out, and how it copes with little memory.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use headwater::Headwater;

use crate::support::{TestWarehouse, rows, run};

/// The line of the scan in `EXPLAIN ANALYZE`.
async fn scan_line(db: &Headwater, sql: &str) -> String {
    let plan = rows(db, &format!("EXPLAIN ANALYZE {sql}")).await.join("\n");
    plan.lines().find(|line| line.contains("PaimonScanExec")).unwrap_or(&plan).to_owned()
}

async fn assert_scan(db: &Headwater, sql: &str, expected: &[&str]) {
    let line = scan_line(db, sql).await;
    assert!(
        expected.iter().all(|part| line.contains(part)),
        "{sql}\nlacks one of {expected:?} in\n{line}"
    );
}

#[tokio::test]
async fn partitions_buckets_files_and_row_groups_are_pruned() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(
        &db,
        "CREATE TABLE t (p INT, id INT, n INT, PRIMARY KEY (p, id)) PARTITIONED BY (p)
           WITH ('bucket' = '2', 'bucket-function.type' = 'mod', 'file.block-size' = '1b');
         INSERT INTO t SELECT value / 6000, value % 6000, 0 FROM range(12000);
         INSERT INTO t VALUES (0, 7000, 1), (0, 7001, 1)",
    )
    .await;
    assert_scan(
        &db,
        "SELECT * FROM t",
        &["partitions=2/2, buckets=4/4, files=6/6", "merged_splits=0"],
    )
    .await;
    assert_scan(&db, "SELECT * FROM t WHERE p + 1 = 2", &["partitions=1/2", "files=2/6"]).await;
    assert_scan(&db, "SELECT * FROM t WHERE n = 1", &["files=2/6"]).await;
    assert_scan(&db, "SELECT id FROM t LIMIT 3", &["files=1/6", "projection=[id]"]).await;
    assert_scan(
        &db,
        "SELECT * FROM t WHERE p = 0 AND id = 4",
        &["buckets=1/4, files=1/6", "row_groups_pruned=2", "output_rows=1,"],
    )
    .await;
    let merge = "MERGE INTO t USING (VALUES (1, 5)) s(p, id) ON t.p = s.p AND t.id = s.id WHEN MATCHED THEN DELETE";
    assert_scan(&db, merge, &["buckets=1/4, files=1/6"]).await;
    assert_scan(&db, "SELECT * FROM t WHERE p = 1", &["merged_splits=1"]).await;
    assert!(!scan_line(&db, "SELECT count(*) FROM t WHERE p = 0").await.contains("PaimonScanExec"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bucket_is_merged_in_parallel_and_within_the_memory_limit() {
    let warehouse = TestWarehouse::new();
    let open = |bytes| {
        let runtime =
            Arc::new(RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).build().unwrap());
        let context = SessionContext::new_with_config_rt(
            SessionConfig::new().with_target_partitions(3),
            runtime,
        );
        Headwater::builder(warehouse.path()).context(context).open()
    };
    let db = open(4 << 20).await.unwrap();
    // Keys out of order, and many times the write buffer.
    run(
        &db,
        "CREATE TABLE t (id STRING PRIMARY KEY, n BIGINT, filler STRING)
           WITH ('bucket' = '1', 'write-only' = 'true', 'file.compression' = 'none');
         INSERT INTO t SELECT value * 7919 % 30011, value / 30011, repeat(CAST(value AS TEXT), 8) FROM range(60022)",
    )
    .await;
    let totals = "SELECT count(*), min(n), count(filler) FROM t";
    assert_eq!(rows(&db, totals).await, ["30011 1 30011"]);

    let tight = open(1 << 20).await.unwrap();
    assert!(!scan_line(&tight, totals).await.contains("runs_spilled=0"));
    assert_eq!(rows(&tight, totals).await, ["30011 1 30011"]);
    run(&tight, "CALL compact('t')").await;
    assert_eq!(rows(&tight, totals).await, ["30011 1 30011"]);
    assert_eq!(tight.context().runtime_env().memory_pool.reserved(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_joins_a_scan_of_several_partitions_ends() {
    let warehouse = TestWarehouse::new();
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
    let db = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
    run(
        &db,
        "CREATE TABLE t (id BIGINT PRIMARY KEY, s STRING) WITH ('bucket' = '2', 'file.compression' = 'none');
         INSERT INTO t SELECT value, value || repeat('x', 1000) FROM range(4000)",
    )
    .await;
    for sql in [
        "MERGE INTO t USING (SELECT value * 2 AS id FROM range(1500)) u ON t.id = u.id WHEN MATCHED THEN UPDATE SET s = upper(s)",
        "UPDATE t SET s = lower(s) WHERE id IN (SELECT value * 2 FROM range(1500))",
    ] {
        // Only so that a deadlock fails the test instead of stalling it.
        let count = tokio::time::timeout(std::time::Duration::from_secs(300), rows(&db, sql));
        assert_eq!(count.await.unwrap(), ["1500"]);
    }
}
