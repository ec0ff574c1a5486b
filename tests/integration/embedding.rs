//! The Rust API: an application's own context, and the append compaction coordinator.

use datafusion::arrow::datatypes::Schema;
use datafusion::prelude::{SessionContext, col, lit};
use datafusion::scalar::ScalarValue;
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
}

#[tokio::test]
async fn a_plain_context_keeps_constants_as_they_are_written() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t (n INT, at TIMESTAMP(3))").await;

    let plain = async |sql| cells(&db.context().sql(sql).await.unwrap().collect().await.unwrap());
    plain("INSERT INTO t SELECT x * 2, y FROM (VALUES (1.5, '2024-01-01')) v (x, y)").await;
    assert_eq!(plain("SELECT n FROM t WHERE at < '2024-01-01 00:00:00.0005'").await, [["3"]]);
}

#[tokio::test]
async fn a_plain_context_gives_right_answers_for_all_its_tables() {
    let (warehouse, context) = (TestWarehouse::new(), SessionContext::new());
    context.sql("CREATE TABLE mine (sku INT) AS VALUES (10), (NULL)").await.unwrap();
    let db = Headwater::builder(warehouse.path()).context(context.clone()).open().await.unwrap();
    run(&db, "CREATE TABLE t (sku INT, price DECIMAL(10, 2), at TIMESTAMPTZ, until TIMESTAMP)")
        .await;

    let frame = async |sql| context.sql(sql).await?.collect().await;
    let plain = async |sql| cells(&frame(sql).await.unwrap());
    plain("SET timezone = 'Europe/Berlin'").await;
    plain("INSERT INTO t VALUES (19.5, 0.50, '2024-01-02 00:30', TIMESTAMP '9999-12-31')").await;
    plain("UPDATE t SET price = price * 1.15").await;
    assert_eq!(
        plain("DELETE FROM t WHERE sku = 9 OR sku NOT IN (SELECT sku FROM mine)").await,
        [["0"]]
    );
    plain("CREATE VIEW open AS SELECT * FROM t WHERE until > DATE '2026-01-05'").await;
    let hour = "extract(hour FROM (at AT TIME ZONE 'America/Denver')::timestamp)";
    let query = format!("SELECT sku, price, at::date, {hour} FROM open");
    assert_eq!(
        cells(&context.sql(&query).await.unwrap().collect().await.unwrap()),
        [["20", "0.58", "2024-01-02", "16"]]
    );

    plain("INSERT INTO mine SELECT 1.9").await;
    assert_eq!(plain("SELECT min(sku) FROM mine").await, [["2"]]);
    let overflow = context.table("t").await.unwrap().select([col("sku") * lit(i32::MAX)]).unwrap();
    assert!(overflow.collect().await.unwrap_err().to_string().contains("overflow"));
    let error = frame("SELECT sku FROM t RIGHT JOIN mine USING (sku)").await.unwrap_err();
    assert!(error.to_string().contains("write ON"), "{error}");
    let error = frame("SELECT true IS DISTINCT FROM true AND false FROM t").await.unwrap_err();
    assert!(error.to_string().contains("(a IS DISTINCT FROM b) AND c"), "{error}");
    let unknown = "SELECT (sku = ANY (a)) IS NULL, (sku < ANY (a)) IS NULL, array_has(a, sku) \
                   FROM t, (SELECT array_agg(sku) AS a FROM mine)";
    assert_eq!(plain(unknown).await, [["true", "true", "false"]]);
}

#[tokio::test]
async fn a_frame_has_the_schema_of_its_rows() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t AS SELECT 1.50 AS price, now() AS at; SET TIME ZONE 'Asia/Tokyo'")
        .await;

    let query = "SELECT avg(price), max(at), coalesce(max(price), 1::double) FROM t";
    let frame = db.sql(query).await.unwrap();
    let types = |schema: &Schema| {
        schema.fields().iter().map(|field| field.data_type().clone()).collect::<Vec<_>>()
    };
    let promised = types(frame.schema().as_arrow());
    assert_eq!(promised, types(&frame.collect().await.unwrap()[0].schema()));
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

#[tokio::test(flavor = "multi_thread")]
async fn datafusion_cli_runs_dml_system_tables_and_change_functions() {
    use datafusion_cli::print_format::PrintFormat;
    use datafusion_cli::print_options::{MaxRows, PrintOptions};

    let (warehouse, context) = (TestWarehouse::new(), SessionContext::new());
    let db = Headwater::builder(warehouse.path()).context(context.clone()).open().await.unwrap();
    run(&db, "CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE TABLE seen (what STRING)").await;
    let options = PrintOptions {
        format: PrintFormat::Csv,
        quiet: true,
        maxrows: MaxRows::Unlimited,
        color: false,
        instrumented_registry: Default::default(),
    };
    // It prints its answers, so those to check are put in a table.
    let script = "
        INSERT INTO t VALUES (1, 10), (2, 20);
        UPDATE t SET n = 21 WHERE id = 2;
        DELETE FROM t WHERE id = 1;
        INSERT INTO seen SELECT commit_kind FROM t$snapshots WHERE snapshot_id = 1;
        INSERT INTO seen SELECT _change FROM changes_since('t', 1)";
    datafusion_cli::exec::exec_from_commands(&context, vec![script.to_owned()], &options)
        .await
        .unwrap();
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["2 21"]);
    assert_eq!(rows(&db, "SELECT * FROM seen ORDER BY what").await, ["+U", "-D", "-U", "APPEND"]);
}

#[tokio::test]
async fn a_write_with_parameters_runs_when_it_has_their_values() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t (id BIGINT PRIMARY KEY)").await;
    for (sql, value, expected) in [
        ("INSERT INTO t VALUES ($1), (8)", 7, &["7", "8"][..]),
        ("DELETE FROM t WHERE id = $1", 8, &["7"][..]),
    ] {
        let values = vec![ScalarValue::Int64(Some(value))];
        let write = db.sql(sql).await.unwrap().with_param_values(values).unwrap();
        write.collect().await.unwrap();
        assert_eq!(rows(&db, "SELECT * FROM t ORDER BY id").await, expected);
    }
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
    let messages = coordinator.run().await.unwrap();
    assert_eq!(messages.iter().flat_map(|message| message.compact_after()).count(), 3);
    assert_eq!(db.commit(messages).await.unwrap(), Some(2));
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

#[tokio::test]
async fn metrics_count_the_rows_of_each_kind_of_work() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let create = "CREATE TABLE log (n BIGINT)
            WITH ('write-only' = 'true', 'compaction.min.file-num' = '2');
        CREATE TABLE keyed (id BIGINT PRIMARY KEY) WITH ('bucket' = '1', 'write-only' = 'true');
        CREATE TABLE live (n BIGINT) WITH ('realtime.enabled' = 'true');
        CREATE TABLE indexed (id BIGINT PRIMARY KEY, n BIGINT)
            WITH ('bucket' = '1', 'deletion-vectors.enabled' = 'true');
        CREATE INDEX ON indexed (n);
        INSERT INTO indexed SELECT value, -value FROM range(70)";
    run(&db, create).await;
    for (statement, rows) in [
        ("INSERT INTO log SELECT * FROM range(100)", 100),
        ("INSERT INTO log SELECT * FROM log", 100),
        ("CALL compact('log')", 200),
        ("CALL verify('log')", 200),
        ("SELECT * FROM log", 0),
        ("INSERT INTO keyed SELECT * FROM range(30)", 30),
        ("INSERT INTO keyed SELECT * FROM range(20, 50)", 30),
        ("CALL compact('keyed')", 50),
        ("CALL rescale('keyed', 2)", 50),
        ("INSERT INTO live VALUES (1), (2)", 2),
        ("CALL flush('live')", 2),
        ("CALL rebuild_index('indexed')", 70),
    ] {
        let before = db.metrics().rows_processed;
        run(&db, statement).await;
        let after = db.metrics();
        assert_eq!((after.rows_processed - before, after.rows_remaining), (rows, 0), "{statement}");
    }
}
