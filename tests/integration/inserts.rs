//! `INSERT … SELECT` reads on every core, and the last row of a key still wins.

use datafusion::prelude::{SessionConfig, SessionContext};
use headwater::Headwater;
use itertools::Itertools;

use crate::support::{TestWarehouse, rows, run};

/// With four partitions, and a file of many row groups in which each key comes ten times.
/// It declares no order, since DataFusion would keep that one by itself.
async fn with_file(warehouse: &TestWarehouse) -> (Headwater, String) {
    let config = SessionConfig::new().with_target_partitions(4).with_repartition_file_min_size(1);
    let context = SessionContext::new_with_config(config).enable_url_table();
    let db = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
    let file = format!("'{}/rows.parquet'", warehouse.path());
    let query = "SELECT value % 2000 AS id, value % 20000 AS n FROM range(20000)";
    let copy = format!("COPY ({query}) TO {file} OPTIONS ('format.max_row_group_size' '500')");
    let partitions = "SET datafusion.execution.target_partitions";
    run(&db, &format!("{partitions} = 1; {copy}; {partitions} = 4")).await;
    (db, file)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_is_read_in_parts_and_written_in_order() {
    let warehouse = TestWarehouse::new();
    let (db, file) = with_file(&warehouse).await;
    // Under the small buffer each partition has a writer of its own.
    for (buffer, is_in_parts) in [("256 mb", false), ("64 kb", true)] {
        for (key, options, expected) in [
            ("PRIMARY KEY", "", "2000 18000"),
            ("PRIMARY KEY", ", 'bucket' = '2', 'deletion-vectors.enabled' = 'true'", "2000 18000"),
            ("PRIMARY KEY", ", 'merge-engine' = 'first-row'", "2000 0"),
            ("", "", "20000 0"),
        ] {
            let with = format!("'write-buffer-size' = '{buffer}'{options}");
            run(&db, &format!("CREATE TABLE t (id BIGINT {key}, n BIGINT) WITH ({with})")).await;
            let plan =
                rows(&db, &format!("EXPLAIN INSERT INTO t SELECT * FROM {file}")).await.concat();
            assert!(plan.contains("PaimonWriteExec") && plan.contains("4 groups"), "{plan}");
            for verb in ["INTO", "OVERWRITE"] {
                run(&db, &format!("INSERT {verb} t SELECT * FROM {file}")).await;
                assert_eq!(rows(&db, "SELECT count(*), min(n) FROM t").await, [expected], "{with}");
            }
            if key.is_empty() {
                let files = rows(&db, "SELECT count(*) FROM t$files").await;
                assert_eq!(files != ["1"], is_in_parts, "{files:?}");
            }
            run(&db, "CALL verify('t'); DROP TABLE t").await;
        }
    }
}

/// With more files than partitions, one that is done could take the next file from another.
#[tokio::test(flavor = "multi_thread")]
async fn many_files_are_written_in_the_order_of_their_names() {
    let warehouse = TestWarehouse::new();
    let (db, _) = with_file(&warehouse).await;
    let (folder, numbers) = (format!("{}/many", warehouse.path()), 10..34);
    for n in numbers.clone() {
        let query = format!("SELECT value % 2000 AS id, '{n}' AS n FROM range(2000)");
        run(&db, &format!("COPY ({query}) TO '{folder}/{n}.parquet'")).await;
    }
    let expected = format!("{} 2000", numbers.into_iter().join(","));
    let all = format!("SELECT * FROM '{folder}/*.parquet'");
    let halves = ["[12]", "3"].map(|tens| all.replace("*.", &format!("{tens}?.")));
    for buffer in ["256 mb", "64 kb"] {
        let newer = format!("{all} WHERE id > (SELECT coalesce(max(id), -1) FROM t)");
        for query in [&all, &newer, &halves.join(" UNION ALL ")] {
            let with = format!(
                "'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'listagg',
                 'write-buffer-size' = '{buffer}'"
            );
            run(&db, &format!("CREATE TABLE t (id BIGINT PRIMARY KEY, n STRING) WITH ({with})"))
                .await;
            run(&db, &format!("INSERT INTO t {query}")).await;
            let found = rows(&db, "SELECT n, count(*) FROM t GROUP BY n").await;
            assert_eq!(found, [expected.as_str()], "{query} under {buffer}");
            run(&db, "DROP TABLE t").await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_takes_the_first_rows_of_a_file() {
    let warehouse = TestWarehouse::new();
    let (db, file) = with_file(&warehouse).await;
    run(&db, &format!("CREATE TABLE t AS SELECT * FROM {file} WHERE n % 2 = 0 LIMIT 3000")).await;
    assert_eq!(rows(&db, "SELECT count(*), max(n) FROM t").await, ["3000 5998"]);
}

#[tokio::test]
async fn the_query_of_a_write_is_its_child() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2)")
        .await;
    let update = db.context().sql("UPDATE t SET n = 0 WHERE id > 1").await.unwrap();
    let write = update.create_physical_plan().await.unwrap();
    assert_eq!((write.name(), write.children().len()), ("PaimonWriteExec", 1));
    // An overwrite of a realtime table is planned again, after the flush.
    run(&db, "CREATE TABLE live (id INT PRIMARY KEY, n INT) WITH ('realtime.enabled' = 'true')")
        .await;
    for write in ["INSERT INTO live", "INSERT OVERWRITE live", "INSERT INTO t"] {
        let ran = rows(&db, &format!("EXPLAIN ANALYZE {write} SELECT id + 2, n FROM t")).await;
        let scanned =
            |line: &str| line.contains("PaimonScanExec") && line.contains("output_rows=2");
        assert!(ran.concat().lines().any(scanned), "{write}: {ran:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_buffer_is_sorted_on_every_core_and_the_last_row_still_wins() {
    let warehouse = TestWarehouse::new();
    let (db, _) = with_file(&warehouse).await;
    for key in ["BIGINT", "STRING"] {
        let load =
            "SELECT value * 7919 % 70001, value, 'a long enough text ' || value FROM range(90000)";
        let create = format!("CREATE TABLE t (id {key} PRIMARY KEY, n BIGINT, s STRING)");
        run(&db, &format!("{create}; INSERT INTO t {load}")).await;
        let found = "SELECT count(*), min(n) FROM t
                     WHERE id::BIGINT = n * 7919 % 70001 AND s = 'a long enough text ' || n";
        assert_eq!(rows(&db, found).await, ["70001 19999"]);
        run(&db, "CALL verify('t'); DROP TABLE t").await;
    }
}
