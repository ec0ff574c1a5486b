//! What `sql_tests/` cannot show of query forms and functions: names, parameters, a plain context.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use datafusion::scalar::ScalarValue;
use headwater::Headwater;
use itertools::Itertools;

use crate::support::{TestWarehouse, cells, rows, run};

const TABLE: &str = r#"
    CREATE TABLE t (id INT PRIMARY KEY, d DATE, j JSON, tags ARRAY<STRING>, r ROW<s STRING, n INT>);
    INSERT INTO t VALUES (1, '2024-02-03', '{"a": "x", "b": ["y"]}', ['p', 'q'], NULL)"#;

#[tokio::test]
async fn results_have_the_names_that_the_statement_gives_them() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, TABLE).await;
    for (query, names) in [
        ("SELECT d, d::text FROM t", "d d"),
        ("SELECT 1, 1, 2 AS x, 3 AS x", "1 1 x x"),
        ("SELECT a.id, b.id, a.id FROM t a, t b ORDER BY 3", "id id id"),
        ("SELECT * FROM (SELECT id, id FROM t) s UNION SELECT 0, 0", "id id"),
        ("SELECT id, *, id + 1 AS id FROM t", "id id d j tags r id"),
        ("SELECT u.* FROM t, unnest(tags) WITH ORDINALITY u", "u ordinality"),
        ("SELECT * FROM unnest([1], [2])", "unnest unnest"),
    ] {
        let frame = db.sql(query).await.unwrap();
        assert_eq!(frame.schema().fields().iter().map(|field| field.name()).join(" "), names);
        let schema = frame.collect().await.unwrap()[0].schema();
        assert_eq!(schema.fields().iter().map(|field| field.name()).join(" "), names);
    }
}

#[tokio::test]
async fn functions_take_parameters() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, TABLE).await;
    let query = "SELECT date_add(d, $1), j->>$2, if(id = 1, $2, 'no'), id, id FROM t \
                 WHERE j->>'a' = $3";
    let values: Vec<ScalarValue> = vec![2.into(), "b".into(), "x".into()];
    let frame = db.sql(query).await.unwrap().with_param_values(values).unwrap();
    assert_eq!(cells(&frame.collect().await.unwrap()), [["2024-02-05", r#"["y"]"#, "b", "1", "1"]]);
}

#[tokio::test]
async fn a_plain_context_has_the_forms_that_its_planner_lets_through() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, TABLE).await;
    let frame = async |sql| db.context().sql(sql).await?.collect().await;
    let plain = async |sql| cells(&frame(sql).await.unwrap());

    let lateral = "SELECT id, tag, n FROM t, unnest(tags) WITH ORDINALITY u (tag, n) ORDER BY n";
    assert_eq!(plain(lateral).await, [["1", "p", "1"], ["1", "q", "2"]]);
    let json = "SELECT j->'b'->>-1, j->>'c' IS NULL, (j->>'a') || '!', '[]'::jsonb FROM t \
                WHERE j->>'a' = 'x' AND 'x' = j->>'a' AND j->>'a' < j->'b'->>0";
    assert_eq!(plain(json).await, [["y", "true", "x!", "[]"]]);
    let error = frame("SELECT j->>'a' || '!' FROM t").await.unwrap_err();
    assert!(error.to_string().contains("(j ->> 'a') || b"), "{error}");
    let calls =
        "SELECT max_by(year(d), id), count_if(id > 0), sum(id), sum(id::double) AS s FROM t";
    assert_eq!(plain(calls).await, [["2024", "1", "1", "1.0"]]);
    plain("UPDATE t SET r = ROW('x', 1.5)").await;
    assert_eq!(plain("SELECT r.s, r.n FROM t").await, [["x", "2"]]);
}

#[tokio::test]
async fn an_application_keeps_its_own_function_of_one_of_our_names() {
    let (warehouse, context) = (TestWarehouse::new(), SessionContext::new());
    for name in ["year", "json_length", "max_by"] {
        let mine = Arc::new(|_: &[ColumnarValue]| Ok(ScalarValue::from("mine").into()));
        let (takes, volatility) = (vec![DataType::Utf8], Volatility::Immutable);
        context.register_udf(create_udf(name, takes, DataType::Utf8, volatility, mine));
    }
    let db = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
    let query = "SELECT year('a'), json_length('b'), max_by('c'), month('2024-02-03')";
    let batches = db.sql(query).await.unwrap().collect().await.unwrap();
    assert_eq!(cells(&batches), [["mine", "mine", "mine", "2"]]);
}

#[tokio::test]
async fn a_chain_of_arrows_is_refused_before_it_overflows_the_stack() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let chain = |length| format!("SELECT j{} FROM (VALUES ('[1]')) t (j)", "->0".repeat(length));
    assert_eq!(rows(&db, &chain(99)).await, ["NULL"]);
    let error = db.sql(&chain(900)).await.unwrap_err();
    assert!(error.to_string().contains("100 joins or arrows"), "{error}");
}
