//! Which statements use an index, and how much they read.

use super::{assert_index_scan, load, payload_name};
use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, cells, rows, run};

#[tokio::test]
async fn each_kind_of_comparison_selects_just_its_rows() {
    let db = TestStore::default().connect().await;
    load(&db, ", 'btree-index.block-size' = '200 b'").await;
    run(&db, "INSERT INTO t VALUES (7, NULL, 0), (5000, 7, 9)").await;
    let long_list = (0..100).map(|n| (n * 10 + 1).to_string()).collect::<Vec<_>>().join(", ");
    for (filter, count) in [
        ("a = 7", 5),
        ("a = 1000", 0),
        (&format!("a IN ({long_list})"), 500),
        ("a < 2 OR a >= 999", 15),
        ("a BETWEEN 100 AND 199", 500),
        ("a IS NULL", 1),
        ("a = 7.0", 5),
        ("a < 1.5", 10),
        ("a = 7 AND b = 9", 1),
        ("a = 8 OR b = 9", 6),
        // The term on `b` matches too many rows to be looked up.
        ("a = 8 AND b >= 0", 5),
    ] {
        let sql = format!("SELECT count(*) FROM t WHERE {filter}");
        assert_eq!(rows(&db, &sql).await, [count.to_string()], "{filter}");
        assert_index_scan(&db, &sql, &[&format!("rows_selected={count}"), "files_uncovered=0"])
            .await;
    }
}

#[tokio::test]
async fn negations_and_prefixes_use_the_index_where_few_rows_match() {
    let db = TestStore::default().connect().await;
    run(
        &db,
        "CREATE TABLE t (id INT PRIMARY KEY, s STRING)
           WITH ('bucket' = '1', 'deletion-vectors.enabled' = 'true', 'pk-btree.index.columns' = 's');
         INSERT INTO t SELECT value, CASE WHEN value < 20 THEN 'v' || value END FROM range(5000)",
    )
    .await;
    for (filter, count) in [("s IS NOT NULL", 20), ("s <> 'v3'", 19), ("s LIKE 'v1%'", 11)] {
        let sql = format!("SELECT id FROM t WHERE {filter}");
        assert_index_scan(&db, &sql, &[&format!("rows_selected={count}")]).await;
    }
}

#[tokio::test]
async fn parameters_joins_and_dml_use_the_index() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    load(&db, "").await;
    run(
        &db,
        "PREPARE by_a(INT) AS SELECT id FROM t WHERE a = $1;
         CREATE TABLE wanted (a INT); INSERT INTO wanted VALUES (3), (900)",
    )
    .await;
    let plan = db.sql("EXECUTE by_a(3)").await.unwrap().explain(false, true).unwrap();
    let plan = cells(&plan.collect().await.unwrap()).concat().concat();
    assert!(plan.contains("BTree") && plan.contains("rows_selected=5,"), "{plan}");

    assert_index_scan(&db, "SELECT id FROM wanted JOIN t USING (a)", &["rows_selected=10"]).await;
    assert_index_scan(&db, "UPDATE t SET b = -1 WHERE a = 3", &["rows_selected=5"]).await;
    assert_index_scan(&db, "DELETE FROM t WHERE b = -1", &["rows_selected=5"]).await;
    assert_eq!(rows(&db, "SELECT count(*) FROM t").await, ["4995"]);
}

#[tokio::test]
async fn a_lookup_fetches_one_block_once_and_a_wide_range_none() {
    let store = TestStore::default();
    load(&store.connect().await, ", 'btree-index.block-size' = '200 b'").await;
    let db = store.connect().await;
    let payload = payload_name(&db, "a").await;
    let fetches = || {
        let requests = store.take_requests().into_iter();
        requests
            .filter(|(request, path)| *request == Request::Get && path.ends_with(&payload))
            .count()
    };
    fetches();
    let wide = "SELECT id FROM t WHERE a > 10";
    assert_index_scan(&db, wide, &["files_unselective=1", "rows_selected=0"]).await;
    assert_eq!(fetches(), 2, "the footer and the index block");
    for expected in [1, 0] {
        assert_eq!(rows(&db, "SELECT min(id) FROM t WHERE a = 500").await, ["500"]);
        assert_eq!(fetches(), expected);
    }
}

#[tokio::test]
async fn the_operator_is_named_whenever_an_indexed_column_is_compared() {
    let db = TestStore::default().connect().await;
    load(&db, "").await;
    let names_index = async |filter| {
        rows(&db, &format!("EXPLAIN SELECT * FROM t WHERE {filter}"))
            .await
            .concat()
            .contains("BTree")
    };
    assert!(names_index("a <> 1").await && !names_index("id = 1").await);
    run(&db, "TRUNCATE TABLE t").await;
    assert!(names_index("a = 1").await);
    run(&db, "ALTER TABLE t SET TBLPROPERTIES ('global-index.enabled' = 'false')").await;
    assert!(!names_index("a = 1").await);
}
