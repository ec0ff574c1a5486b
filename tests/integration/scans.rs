//! What a scan skips, how it is shared out, and how it copes with little memory.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use headwater::Headwater;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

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
async fn a_query_of_few_partitions_decodes_few_blocks_of_the_manifests() {
    let store = Arc::new(object_store::memory::InMemory::new());
    let connect =
        || Headwater::builder("memory://test/warehouse").object_store(store.clone()).open();
    run(
        &connect().await.unwrap(),
        "CREATE TABLE t (p INT, n INT) PARTITIONED BY (p);
         INSERT INTO t SELECT value, value AS n FROM range(5000);
         INSERT INTO t VALUES (NULL, -1), (9000, -2);
         DELETE FROM t WHERE p = 300",
    )
    .await;
    let db = connect().await.unwrap();
    for (condition, expected) in [
        ("p = 0", vec!["0"]),
        ("p = 4999", vec!["4999"]),
        ("p BETWEEN 299 AND 301", vec!["299", "301"]),
        ("p IS NULL", vec!["-1"]),
        ("p > 4999", vec!["-2"]),
    ] {
        let sql = format!("SELECT n FROM t WHERE {condition} ORDER BY n");
        assert_eq!(rows(&db, &sql).await, expected);
    }
    assert_scan(&db, "SELECT n FROM t WHERE p = 1000", &["files=1/256"]).await;
    assert_scan(&db, "SELECT n FROM t WHERE p < 1000", &["files=999/5001"]).await;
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

#[tokio::test]
async fn a_subquery_is_worked_out_only_for_the_keys_that_its_join_needs() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t AS SELECT value % 100 AS part, value AS n FROM range(5000)").await;
    let sql = "SELECT n FROM (VALUES (3, 9), (4, 9999)) wanted (part, n) \
               WHERE n > (SELECT avg(n) FROM t WHERE t.part = wanted.part)";
    assert_eq!(rows(&db, sql).await, ["9999"]);
    assert_scan(&db, sql, &["DynamicFilter [ part@0 >= 3 AND part@0 <= 4"]).await;
}

/// A counter of the scan in `EXPLAIN ANALYZE`, which shows large ones as in `8.19 K`.
async fn counter(db: &Headwater, sql: &str, name: &str) -> f64 {
    let line = scan_line(db, sql).await;
    let shown = line.split(&format!("{name}=")).nth(1).unwrap().split([',', ']']).next().unwrap();
    match shown.strip_suffix(" K") {
        Some(thousands) => thousands.parse::<f64>().unwrap() * 1000.0,
        None => shown.parse().unwrap(),
    }
}

#[tokio::test]
async fn the_first_keys_and_the_keys_with_a_value_are_found_without_merging_all() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(
        &db,
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT, note STRING) WITH ('bucket' = '1');
         INSERT INTO t SELECT value, value * 7 % 50021, 'old' FROM range(100000)",
    )
    .await;
    let first = "SELECT id, note FROM t ORDER BY id LIMIT 3";
    assert_eq!(rows(&db, first).await, ["0 old", "1 old", "2 old"]);
    assert!(counter(&db, first, "output_rows").await < 20_000.0);

    run(&db, "INSERT INTO t VALUES (1, 0, 'new'), (99999, 7, 'new'); DELETE FROM t WHERE id = 0")
        .await;
    assert_eq!(rows(&db, first).await, ["1 new", "2 old", "3 old"]);
    assert!(counter(&db, first, "rows_merged").await < 20_000.0);

    let by_value = "SELECT id, note FROM t WHERE n = 7 ORDER BY note";
    assert_eq!(rows(&db, by_value).await, ["99999 new", "50022 old"]);
    assert_eq!(counter(&db, by_value, "rows_merged").await, 5.0);

    // Once a scan has merged all rows, the later ones know which to leave out.
    let totals = "SELECT count(*), sum(id), sum(n), min(note) FROM t";
    let merged = rows(&db, totals).await;
    assert_eq!(counter(&db, totals, "rows_merged").await, 0.0);
    assert_eq!(rows(&db, totals).await, merged);
    assert_eq!(rows(&db, by_value).await, ["99999 new", "50022 old"]);
    assert_eq!(rows(&db, first).await, ["1 new", "2 old", "3 old"]);
    assert_eq!(rows(&db, "SELECT id FROM t ORDER BY id DESC LIMIT 1").await, ["99999"]);
}

#[tokio::test]
async fn scattered_rows_come_right_from_fresh_and_from_cached_pages() {
    const COLUMNS: &str =
        "value * 3, CASE WHEN value % 5 > 0 THEN repeat('x', value % 40) || value END,
        'kind ' || (value % 3), range(value % 4)";
    let mut random = StdRng::seed_from_u64(7);
    for codec in ["zstd", "snappy", "none"] {
        let warehouse = TestWarehouse::new();
        let db = warehouse.connect().await;
        let setup = format!(
            "CREATE TABLE t (id BIGINT, text STRING, kind STRING, list ARRAY<BIGINT>) WITH
               ('file.compression' = '{codec}', 'parquet.page.size' = '2kb', 'file.block-size' = '400kb');
             INSERT INTO t SELECT {COLUMNS} FROM range(20000)"
        );
        run(&db, &setup).await;
        for (count, within) in [(1, 20_000), (6, 20_000), (6, 20_000), (60, 20_000), (200, 3000)] {
            let ids = (0..count).map(|_| 3 * random.random_range(0..within)).join(", ");
            assert_eq!(
                rows(&db, &format!("SELECT * FROM t WHERE id IN ({ids}) ORDER BY 1")).await,
                rows(
                    &db,
                    &format!(
                        "SELECT {COLUMNS} FROM range(20000) WHERE value * 3 IN ({ids}) ORDER BY 1"
                    )
                )
                .await,
            );
        }
    }
}
