//! The work of reading changes follows their size, not the table's.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use headwater::Headwater;

use crate::support::{TestWarehouse, rows, run};

/// How many changes there are since `from`, and how many whole rows were decoded to find them.
async fn changes_and_cost(db: &Headwater, from: i64, filter: &str) -> (usize, usize) {
    let sql = format!("SELECT * FROM changes_since('t', {from}) WHERE {filter}");
    let plan = db.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
    let batches = collect(Arc::clone(&plan), db.context().task_ctx()).await.unwrap();
    let leaf = std::iter::successors(Some(&plan), |node| node.children().pop()).last().unwrap();
    let decoded = leaf.metrics().unwrap().sum_by_name("rows_decoded").unwrap().as_usize();
    (batches.iter().map(|batch| batch.num_rows()).sum(), decoded)
}

async fn loaded(warehouse: &TestWarehouse, key: &str, options: &str) -> (Headwater, i64) {
    let db = warehouse.connect().await;
    run(
        &db,
        &format!(
            "CREATE TABLE t (p INT, id INT, s STRING{key}) PARTITIONED BY (p) WITH ({options})"
        ),
    )
    .await;
    run(&db, "INSERT INTO t SELECT value % 2, value, 'row ' || value FROM range(20000)").await;
    let snapshot = db.changes("t").await.unwrap().latest_snapshot().await.unwrap();
    (db, snapshot)
}

#[tokio::test]
async fn one_upsert_costs_a_few_rows_even_after_a_full_compaction() {
    for options in ["'bucket' = '2'", "'bucket' = '-1'", "'deletion-vectors.enabled' = 'true'"] {
        let warehouse = TestWarehouse::new();
        let (db, from) = loaded(&warehouse, ", PRIMARY KEY (p, id)", options).await;
        for sql in ["INSERT INTO t VALUES (0, 5000, 'new')", "CALL compact('t')"] {
            run(&db, sql).await;
            let (changes, decoded) = changes_and_cost(&db, from, "true").await;
            assert!(changes == 2 && decoded < 10, "{options}, {sql}: {changes}, {decoded}");
        }
    }
}

#[tokio::test]
async fn an_append_costs_its_own_rows_even_after_a_compaction() {
    let warehouse = TestWarehouse::new();
    let (db, from) = loaded(&warehouse, "", "'deletion-vectors.enabled' = 'true'").await;
    run(&db, "INSERT INTO t VALUES (0, 1, 'new'); DELETE FROM t WHERE id = 8").await;
    run(&db, "CALL compact('t', compact_strategy => 'full')").await;
    assert_eq!(changes_and_cost(&db, from, "true").await, (2, 2));
}

#[tokio::test]
async fn partition_and_key_filters_spare_reading() {
    let warehouse = TestWarehouse::new();
    let (db, from) = loaded(&warehouse, ", PRIMARY KEY (p, id)", "'bucket' = '2'").await;
    run(&db, "UPDATE t SET s = 'new' WHERE id % 50 < 2").await;
    let (_, all) = changes_and_cost(&db, from, "true").await;
    assert_eq!(changes_and_cost(&db, from, "p = 1").await, (800, all / 2));
    let (changes, decoded) = changes_and_cost(&db, from, "p = 1 AND id = 51").await;
    assert!(changes == 2 && decoded < all / 8, "{changes}, {decoded} of {all}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rewrite_that_is_larger_than_the_pool_is_compared_on_disk() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let load = "SELECT value, repeat('x', 400) || value FROM range(60000)";
    run(&db, &format!("CREATE TABLE t (id INT, s STRING); INSERT INTO t {load}")).await;
    run(&db, &format!("INSERT OVERWRITE t {load} WHERE value <> 7")).await;

    let runtime = RuntimeEnvBuilder::new().with_memory_limit(40 << 20, 1.0).build_arc().unwrap();
    let context = SessionContext::new_with_config_rt(SessionConfig::new(), runtime);
    let small = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
    assert_eq!(rows(&small, "SELECT id, _change FROM changes_between('t', 1, 2)").await, ["7 -D"]);
}
