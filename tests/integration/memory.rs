//! Statements under a tiny memory limit give what they give with none, and hold no large batch.

use std::sync::Arc;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit, PeakRecordingPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use headwater::Headwater;
use itertools::Itertools;

use crate::shell::shell;
use crate::support::{TestWarehouse, rows, run, try_rows};

async fn connect(warehouse: &TestWarehouse, limit: Option<usize>) -> Headwater {
    let config = SessionConfig::new().with_target_partitions(3).with_batch_size(128);
    let builder =
        Headwater::builder(warehouse.path()).context(SessionContext::new_with_config(config));
    limit
        .into_iter()
        .fold(builder, |builder, bytes| builder.memory_limit(bytes))
        .open()
        .await
        .unwrap()
}

async fn sorted(db: &Headwater, sql: &str) -> Vec<String> {
    rows(db, sql).await.into_iter().sorted().collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_spill_and_give_the_same_rows() {
    let warehouse = TestWarehouse::new();
    let (free, tight) =
        (connect(&warehouse, None).await, connect(&warehouse, Some(256 << 10)).await);
    run(
        &free,
        "CREATE TABLE a (id BIGINT PRIMARY KEY, k BIGINT, s STRING) WITH ('bucket' = '3');
         INSERT INTO a SELECT value, CASE WHEN value % 3 = 0 THEN 7 WHEN value % 11 > 0
           THEN value * 7919 % 5000 END, md5(value::STRING) FROM range(4000);
         CREATE TABLE b AS SELECT value * 31 % 4500 AS k, [md5(value::STRING)] AS list,
           named_struct('s', md5((-value)::STRING)) AS r FROM range(4000)",
    )
    .await;
    for sql in [
        "SELECT * FROM a JOIN b USING (k)",
        "SELECT * FROM a FULL JOIN b ON a.k = b.k AND a.id % 5 <> b.k % 7",
        "SELECT * FROM a WHERE k NOT IN (SELECT k FROM b) OR id IN (SELECT k * 2 FROM b)",
        "SELECT s, (SELECT max(r.s) FROM b WHERE b.k = a.k) FROM a",
        "SELECT a.s, n FROM a LEFT JOIN (SELECT k AS n FROM b WHERE k < 9) ON id < n ORDER BY 1",
        "SELECT s, row_number() OVER (ORDER BY k, s), count(*) OVER (PARTITION BY id % 500) FROM a",
        "SELECT s, row_number() OVER (ORDER BY s), lead(id, 200) OVER (ORDER BY id % 999, id) FROM a",
        "SELECT s, count(*), max(k) FROM a GROUP BY s",
        "SELECT named_struct('s', s), make_array(s) FROM a ORDER BY s LIMIT 3000",
        "SELECT value, repeat('x', CASE WHEN value > 3000 THEN 2000 ELSE 1 END) FROM range(4000)
         ORDER BY value * 7919 % 4001 LIMIT 300",
    ] {
        assert!(sorted(&tight, sql).await == sorted(&free, sql).await, "{sql}");
        let plan = rows(&tight, &format!("EXPLAIN ANALYZE {sql}")).await.join("\n");
        assert!(
            plan.matches("spill_count=").count() > plan.matches("spill_count=0").count(),
            "{plan}"
        );
    }
    // The tasks that a `LIMIT` has cut short end at their next turn.
    let reserved = || tight.context().runtime_env().memory_pool.reserved();
    for _ in (0..6000).take_while(|_| reserved() > 0) {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    assert_eq!(reserved(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_spills_and_still_finds_a_row_that_matches_twice() {
    let merge = |source| {
        format!(
            "MERGE INTO t USING ({source}) s ON t.id = s.id
             WHEN MATCHED AND s.id % 5 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = s.v
             WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v)
             WHEN NOT MATCHED BY SOURCE AND t.id % 7 = 0 THEN DELETE"
        )
    };
    let source = "SELECT value * 7919 % 9001 AS id, md5(value::STRING) AS v FROM range(6000)";
    for key in ["PRIMARY KEY", ""] {
        let mut outcomes = Vec::new();
        for limit in [None, Some(256 << 10)] {
            let warehouse = TestWarehouse::new();
            let db = connect(&warehouse, limit).await;
            run(&db, &format!("CREATE TABLE t (id BIGINT {key}, v STRING)")).await;
            run(&db, "INSERT INTO t SELECT value, 'old' FROM range(6000)").await;
            let twice = merge(format!("{source} UNION ALL SELECT 0, 'again'"));
            let error = try_rows(&db, &twice).await.unwrap_err().to_string();
            assert!(error.contains("more than one source row"), "{error}");
            let count = rows(&db, &merge(source.to_owned())).await;
            outcomes.push((count, sorted(&db, "SELECT * FROM t").await));
        }
        assert!(outcomes[0] == outcomes[1], "with '{key}'");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn many_runs_merge_to_the_same_rows_in_any_memory() {
    for options in [
        "'sequence.field' = 'n'",
        "'merge-engine' = 'aggregation', 'fields.s.aggregate-function' = 'listagg'",
        "'merge-engine' = 'partial-update', 'changelog-producer' = 'lookup'",
    ] {
        let warehouse = TestWarehouse::new();
        let (free, tight) =
            (connect(&warehouse, None).await, connect(&warehouse, Some(96 << 10)).await);
        // Each flush of the tiny buffer is a run.
        let insert = "INSERT INTO t SELECT value * 7919 % 601, value * 13 % 17,
            CASE WHEN value % 3 > 0 THEN value::STRING END FROM range(3000)";
        let create = format!(
            "CREATE TABLE t (id INT PRIMARY KEY, n INT, s STRING)
             WITH ('bucket' = '1', 'write-only' = 'true', 'write-buffer-size' = '1 kb', {options})"
        );
        run(&free, &format!("{create}; {insert}; CALL compact('t'); {insert}")).await;
        assert_eq!(rows(&free, "SELECT count(*) > 20 FROM t$files").await, ["true"]);
        let expected = sorted(&free, "SELECT * FROM t").await;
        assert!(sorted(&tight, "SELECT * FROM t").await == expected, "{options}");
        let plan = rows(&tight, "EXPLAIN ANALYZE SELECT * FROM t").await.join("\n");
        assert!(!plan.contains("runs_spilled=0"), "{plan}");
        run(&tight, "CALL compact('t')").await;
        assert!(sorted(&free, "SELECT * FROM t").await == expected, "{options}");
    }
}

#[cfg(unix)]
#[test]
fn a_bucket_has_more_runs_than_the_process_may_open_files() {
    let warehouse = TestWarehouse::new();
    let sql = "CREATE TABLE t (id INT PRIMARY KEY, n INT)
          WITH ('bucket' = '1', 'write-only' = 'true', 'write-buffer-size' = '1 b');
        SET datafusion.execution.batch_size = 10;
        INSERT INTO t SELECT 9 - value % 10, value FROM range(1500);
        SELECT count(*) AS files FROM t$files; SELECT sum(n) AS n FROM t;
        CALL compact('t'); SELECT sum(n) AS n FROM t";
    let shell = shell(&warehouse, &["-q", "-m", "64k", "-c", sql]);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -n 100 && exec \"$@\"", "sh"]).arg(shell.get_program());
    let output = limited.args(shell.get_args()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("files\n150\nn\n14945\n") && text.ends_with("n\n14945\n"), "{output:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn wide_rows_travel_in_small_batches() {
    const LIMIT: usize = 8 << 20;
    let warehouse = TestWarehouse::new();
    let pool = Arc::new(PeakRecordingPool::new(Arc::new(GreedyMemoryPool::new(LIMIT))));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::clone(&pool) as _).build_arc();
    let config = SessionConfig::new().with_target_partitions(2);
    let context = SessionContext::new_with_config_rt(config, runtime.unwrap());
    let db = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
    let wide =
        "SELECT value * 37 % 400 AS id, repeat(md5(value::STRING), 1600) AS v FROM range(400)";
    run(&db, &format!("CREATE TABLE t (id BIGINT PRIMARY KEY, v STRING); INSERT INTO t {wide}"))
        .await;
    for sql in [
        wide,
        "SELECT * FROM t WHERE id % 1000 < 999",
        "SELECT * FROM t ORDER BY id DESC",
        "SELECT v FROM t JOIN range(400) r ON r.value = t.id",
    ] {
        let batches = db.sql(sql).await.unwrap().execute_stream().await.unwrap();
        let sizes: Vec<_> = batches.map_ok(|batch| batch.num_rows()).try_collect().await.unwrap();
        assert!(
            sizes.iter().sum::<usize>() == 400 && sizes.iter().all(|n| *n <= 100),
            "{sql}: {sizes:?}"
        );
    }
    assert!(pool.peak_reserved() <= 2 * LIMIT, "{}", pool.peak_reserved());
}

#[tokio::test]
async fn a_session_has_a_limit_which_writes_follow() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let limit = db.context().runtime_env().memory_pool.memory_limit();
    assert!(
        matches!(limit, MemoryLimit::Finite(n) if Some(n) == headwater::default_memory_limit())
    );

    let insert = "INSERT OVERWRITE t SELECT value * 7919 % 30011 FROM range(30011)";
    let create =
        "CREATE TABLE t (id BIGINT PRIMARY KEY) WITH ('bucket' = '1', 'write-only' = 'true')";
    run(&db, &format!("{create}; {insert}")).await;
    assert_eq!(rows(&db, "SELECT count(*) FROM t$files").await, ["1"]);
    run(&db, &format!("SET datafusion.runtime.memory_limit = '512K'; {insert}")).await;
    assert_eq!(
        rows(&db, "SELECT count(*) > 2, sum(record_count) FROM t$files").await,
        ["true 30011"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_hashes_of_dynamic_buckets_spill() {
    let warehouse = TestWarehouse::new();
    let tight = connect(&warehouse, Some(128 << 10)).await;
    run(
        &tight,
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT)
           WITH ('dynamic-bucket.target-row-num' = '7000', 'write-only' = 'true');
         INSERT INTO t SELECT value % 20000, 1 FROM range(25000);
         INSERT INTO t SELECT value, 2 FROM range(15000, 25000)",
    )
    .await;
    let free = connect(&warehouse, None).await;
    assert_eq!(rows(&free, "SELECT count(*), sum(n) FROM t").await, ["25000 35000"]);
    let hashes = "SELECT row_count FROM t$table_indexes ORDER BY bucket";
    assert_eq!(rows(&free, hashes).await, ["7000", "7000", "7000", "4000"]);
}
