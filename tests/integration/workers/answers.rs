//! What runs on the workers, what stays with the coordinator, and that the answer is the same.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use headwater::Headwater;
use itertools::Itertools;

use super::{MERGED_TABLE, TOKEN, TestCluster, plan};
use crate::shell::shell;
use crate::support::{TestWarehouse, rows, run};

/// Each query must use the workers, and give what it gives without them.
async fn assert_alike(db: &Headwater, alone: &Headwater, queries: &[&str]) {
    for sql in queries {
        let plan = plan(db, sql).await;
        assert!(plan.contains("DistributedExec"), "{sql}\n{plan}");
        let (mut found, mut expected) = (rows(db, sql).await, rows(alone, sql).await);
        if !sql.contains("ORDER BY") || sql.contains("OVER") {
            found.sort();
            expected.sort();
        }
        assert!(!expected.is_empty(), "{sql}");
        assert_eq!(found, expected, "{sql}\n{plan}");
    }
}

/// Joins of `t` with another relation that has the columns `id` and `n`, in every direction.
fn joins(other: &str) -> Vec<String> {
    let join = |kind| {
        format!(
            "SELECT count(*), sum(a.n), sum(b.n) FROM t a {kind} JOIN {other} b ON a.id = b.id + 5"
        )
    };
    let semi =
        |not| format!("SELECT sum(b.id) FROM {other} b WHERE b.id + 1 {not} IN (SELECT id FROM t)");
    let union = format!(
        "SELECT n, count(*) FROM (SELECT n FROM t UNION ALL SELECT n FROM {other}) GROUP BY n"
    );
    let unequal = format!("SELECT count(*) FROM t a, {other} b WHERE a.id < b.n");
    let joins = ["INNER", "LEFT", "RIGHT", "FULL"].map(join).into_iter();
    joins.chain(["", "NOT"].map(semi)).chain([union, unequal]).collect()
}

fn texts(queries: &[String]) -> Vec<&str> {
    queries.iter().map(String::as_str).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_of_every_shape_agree() {
    let cluster = TestCluster::start();
    let (db, alone) = (cluster.connect().await, cluster.warehouse.connect().await);
    run(&db, MERGED_TABLE).await;
    let queries = [
        "SELECT * FROM t",
        "SELECT count(*) FROM t",
        "SELECT s, count(DISTINCT n), avg(id) FROM t GROUP BY s",
        "SELECT id FROM t WHERE s = 'old' ORDER BY id DESC",
        "SELECT id FROM t ORDER BY n, id LIMIT 7 OFFSET 3",
        "SELECT id, rank() OVER (PARTITION BY n ORDER BY id) FROM t",
        "SELECT id FROM t WHERE n > (SELECT avg(n) FROM t)",
        "SELECT count(*) FROM t JOIN (VALUES (3), (4), (11)) v (id) USING (id)",
        "SELECT sum(n) FROM t VERSION AS OF 2",
    ];
    for partitions in [1, 3] {
        run(&db, &format!("SET datafusion.execution.target_partitions = {partitions}")).await;
        assert_alike(&db, &alone, &queries).await;
        assert_alike(&db, &alone, &texts(&joins("t"))).await;
    }
    let zoned = "SET datafusion.execution.time_zone = '+05:00'";
    futures::join!(run(&db, zoned), run(&alone, zoned));
    assert_alike(&db, &alone, &["SELECT to_timestamp(n) FROM t"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_means_the_same_after_its_way_to_a_worker() {
    let cluster = TestCluster::start();
    let (db, alone) = (cluster.connect().await, cluster.warehouse.connect().await);
    run(&db, MERGED_TABLE).await;
    let queries = [
        "SELECT n, sum(id::DECIMAL(15, 2)), sum(id * 0.5::DECIMAL(38, 1)) FROM t GROUP BY n",
        "SELECT n, sum(DISTINCT id::DECIMAL(15, 2)), count(DISTINCT s) FROM t GROUP BY n",
        "SELECT id, sum(id) FILTER (WHERE s = 'old') OVER (PARTITION BY n) FROM t",
        "SELECT id, lag(nullif(s, 'old')) IGNORE NULLS OVER (PARTITION BY id % 5 ORDER BY id) FROM t",
        // One sort serves both, so that one of them runs backwards.
        "SELECT id, lag(id) OVER (PARTITION BY n ORDER BY id) AS a,
           lag(id) OVER (PARTITION BY n ORDER BY id DESC) AS b FROM t",
        "SELECT n, count(*) FROM (SELECT n FROM t LIMIT 4294967296) GROUP BY n",
    ];
    assert_alike(&db, &alone, &queries).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_task_of_a_join_sees_the_same_limited_rows() {
    let cluster = TestCluster::start();
    let db = cluster.connect().await;
    run(&db, MERGED_TABLE).await;
    let sql = "SELECT count(*) FROM (SELECT id FROM t WHERE s > '' LIMIT 9) a JOIN t USING (id)";
    let plan = plan(&db, sql).await;
    let gathered = plan.lines().zip(plan.lines().skip(1));
    for (_, below) in gathered.filter(|(line, _)| line.contains("PartitionsExec: fetch=9")) {
        assert!(below.contains("NetworkCoalesceExec"), "{plan}");
    }
    for _ in 0..10 {
        assert_eq!(rows(&db, sql).await, ["9"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_of_all_pairs_shares_its_workers_threads() {
    let cluster = TestCluster::start();
    let (db, alone) = (cluster.connect().await, cluster.warehouse.connect().await);
    run(&db, MERGED_TABLE).await;
    for (join, sql) in [
        ("CrossJoinExec", "SELECT max(a.id + b.id) FROM t a, t b"),
        ("NestedLoopJoinExec", "SELECT count(*) FROM t a, t b WHERE a.id < b.n"),
    ] {
        let plan = plan(&db, sql).await;
        let above = plan.lines().take_while(|line| !line.contains(join)).last().unwrap();
        assert!(above.contains("CooperativeExec"), "{plan}");
        assert_alike(&db, &alone, &[sql]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn vectors_indexes_and_old_schemas_reach_the_workers() {
    let cluster = TestCluster::start();
    let (db, alone) = (cluster.connect().await, cluster.warehouse.connect().await);
    let options =
        "'bucket' = '4', 'deletion-vectors.enabled' = 'true', 'pk-btree.index.columns' = 'n'";
    run(&db, &MERGED_TABLE.replace("'bucket' = '4'", options)).await;
    run(&db, "ALTER TABLE t DROP COLUMN s; ALTER TABLE t ADD COLUMN s INT; UPDATE t SET s = 1 WHERE id < 50").await;
    let lookup = "SELECT * FROM t WHERE n = 3";
    assert_alike(&db, &alone, &["SELECT * FROM t", lookup]).await;
    let analyzed = plan(&db, &format!("ANALYZE {lookup}")).await;
    assert!(
        analyzed.contains("DistributedExec") && analyzed.contains("payloads_probed"),
        "{analyzed}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_of_every_kind_of_table_agree() {
    let cluster = TestCluster::start();
    let (db, alone) = (cluster.connect().await, cluster.warehouse.connect().await);
    for (key, vectors) in ["", ", PRIMARY KEY (p, id)"].into_iter().cartesian_product([false, true])
    {
        let script = format!(
            "CREATE TABLE t (p BIGINT, id BIGINT, s STRING {key}) PARTITIONED BY (p)
               WITH ('deletion-vectors.enabled' = '{vectors}');
             INSERT INTO t SELECT value % 3, value, 'a' FROM range(300);
             CALL create_tag('t', 'loaded');
             DELETE FROM t WHERE id < 6;
             CALL create_tag('t', 'few');
             UPDATE t SET s = 'b' WHERE id % 2 = 0"
        );
        run(&db, &script).await;
        let queries = [
            "SELECT * FROM changes_since('t', 0)",
            "SELECT * FROM changes_between('t', 'loaded', 'few')",
            "SELECT * FROM changes_since('t', 'loaded')",
            "SELECT id FROM changes_since('t', 'few') WHERE p > 0 AND upper(s) = 'B'",
        ];
        assert_alike(&db, &alone, &queries).await;
        run(&db, "DROP TABLE t").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn unflushed_rows_count_once() {
    let cluster = TestCluster::start();
    let (db, alone) = (cluster.connect().await, cluster.warehouse.connect().await);
    run(&db, MERGED_TABLE).await;
    for (key, expected) in [(", PRIMARY KEY (p, id)", "120 70"), ("", "150 70")] {
        let script = format!(
            "CREATE TABLE r (p BIGINT, id BIGINT, n BIGINT {key}) PARTITIONED BY (p)
               WITH ('bucket' = '1', 'bucket-key' = 'id', 'realtime.enabled' = 'true');
             INSERT INTO r SELECT value % 4, value, 0 FROM range(80);
             CALL flush('r');
             INSERT INTO r SELECT value % 4, value, 1 FROM range(50, 120)"
        );
        run(&db, &script).await;
        assert_eq!(rows(&db, "SELECT count(*), sum(n) FROM r").await, [expected]);
        assert_alike(&db, &alone, &["SELECT * FROM r", "SELECT n, count(*) FROM r GROUP BY n"])
            .await;
        assert_alike(&db, &alone, &texts(&joins("r"))).await;
        run(&db, "DROP TABLE r").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn outside_files_and_own_functions_stay_with_the_coordinator() {
    let (cluster, elsewhere) = (TestCluster::start(), TestWarehouse::new());
    let (db, alone) = (cluster.connect().await, cluster.warehouse.connect().await);
    run(&db, MERGED_TABLE).await;
    run(&elsewhere.connect().await, MERGED_TABLE).await;
    let file = format!("'{}/rows.parquet'", elsewhere.path());
    run(&db, &format!("COPY (SELECT * FROM t WHERE id < 300) TO {file}")).await;
    assert_alike(&db, &alone, &texts(&joins(&file))).await;

    // The workers have another function of this name.
    let first = Arc::new(|arguments: &[ColumnarValue]| Ok(arguments[0].clone()));
    let abs =
        create_udf("abs", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, first);
    for connection in [&db, &alone] {
        connection.context().register_udf(abs.clone());
    }
    assert_alike(&db, &alone, &["SELECT n, sum(abs(-id)) FROM t GROUP BY n"]).await;

    let script = format!(
        "CREATE EXTERNAL TABLE outside STORED AS PAIMON LOCATION '{0}/default.db/t';
         CREATE TABLE spread WITH ('primary-key' = 'id', 'bucket' = '4',
           'data-file.external-paths' = 'file://{0}/data', 'data-file.external-paths.strategy' = 'round-robin')
           AS SELECT * FROM t",
        elsewhere.path()
    );
    run(&db, &script).await;
    for table in ["outside", "spread"] {
        let found = rows(&db, &format!("SELECT sum(n) FROM {table}")).await;
        assert_eq!(found, rows(&alone, "SELECT sum(n) FROM t").await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_row_of_a_key_wins_although_workers_read_them() {
    let cluster = TestCluster::start();
    let db = cluster.connect().await;
    run(&db, "CREATE TABLE log (id BIGINT, n BIGINT) WITH ('write-only' = 'true')").await;
    run(&db, "CREATE TABLE latest (id INT PRIMARY KEY, n BIGINT)").await;
    // The first file is by far the slowest to read.
    for (n, count) in [(0, 100_000), (1, 50), (2, 50), (3, 50)] {
        run(&db, &format!("INSERT INTO log SELECT value % 50, {n} FROM range({count})")).await;
    }
    let insert = "INSERT INTO latest SELECT * FROM log";
    assert!(plan(&db, insert).await.contains("DistributedExec"));
    run(&db, insert).await;
    assert_eq!(rows(&db, "SELECT count(*), min(n) FROM latest").await, ["50 3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_split_is_cut_and_an_ordered_read_outlasts_its_buffers() {
    let cluster = TestCluster::start();
    let (db, alone) = (cluster.connect().await, cluster.warehouse.connect().await);
    let script = "
        CREATE TABLE t (id BIGINT, s STRING) WITH ('file.compression' = 'none', 'file.block-size' = '512 kb');
        INSERT INTO t SELECT value, repeat(CAST(value AS VARCHAR), 20) FROM range(60000);
        SET datafusion.execution.target_partitions = 2;
        SET datafusion.execution.batch_size = 1000;
        SET distributed.worker_connection_buffer_budget_bytes = 1000";
    run(&db, script).await;
    assert_alike(&db, &alone, &["SELECT id FROM t ORDER BY id"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_shell_uses_even_a_single_worker() {
    let cluster = TestCluster::start();
    run(&cluster.warehouse.connect().await, MERGED_TABLE).await;
    let sql = "EXPLAIN SELECT max(id) FROM t; SELECT max(id) AS top FROM t";
    let mut command =
        shell(&cluster.warehouse, &["-q", "--workers", &cluster.workers[0].url, "-c", sql]);
    let output = command.env("HEADWATER_WORKER_TOKEN", TOKEN).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("DistributedExec") && printed.ends_with("top\n1197\n"), "{printed}");
}
