//! Merges that need more than SQL to set up: totals near their type's end, and Java's schemas.

use std::collections::BTreeMap;

use futures::future::join_all;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{TestWarehouse, rows, run, try_rows};

const SUMS: &str =
    "'bucket' = '1', 'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum'";

/// Changes a table's first schema as no statement may.
fn edit_schema(warehouse: &TestWarehouse, edit: impl FnOnce(&mut serde_json::Value)) {
    let path = format!("{}/default.db/t/schema/schema-0", warehouse.path());
    let mut schema = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    edit(&mut schema);
    std::fs::write(path, schema.to_string()).unwrap();
}

#[tokio::test]
async fn a_write_is_refused_exactly_if_a_sum_would_not_fit() {
    let modes = [
        "'metadata.stats-mode' = 'none'",
        "'deletion-vectors.enabled' = 'true'",
        "'realtime.enabled' = 'true'",
    ];
    for (seed, mode) in (0..).zip(modes) {
        let (warehouse, mut random) = (TestWarehouse::new(), StdRng::seed_from_u64(seed));
        let (db, mut sums) = (warehouse.connect().await, BTreeMap::<i32, i8>::new());
        run(&db, &format!("CREATE TABLE t (id INT PRIMARY KEY, n TINYINT) WITH ({SUMS}, {mode})"))
            .await;
        let mut refusals = 0;
        for step in 0..40 {
            let (id, n) = (random.random_range(0..2), random.random_range(-110..=110));
            let sum = sums.get(&id).unwrap_or(&0).checked_add(n);
            match try_rows(&db, &format!("INSERT INTO t VALUES ({id}, {n})")).await {
                Ok(_) => drop(sums.insert(id, sum.expect(mode))),
                Err(error) => {
                    assert!(sum.is_none() && error.to_string().contains("wider type"), "{error}");
                    refusals += 1;
                }
            }
            if step % 9 == 8 && mode.contains("realtime") {
                run(&db, "CALL flush('t')").await;
            }
        }
        let expected = sums.iter().map(|(id, n)| format!("{id} {n}")).collect_vec();
        assert_eq!(rows(&db, "SELECT * FROM t ORDER BY id").await, expected, "{mode}");
        assert!(refusals > 0 && db.metrics().upkeep_failures == 0, "{mode}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_race_cannot_overflow_a_sum_together() {
    for mode in ["'write-only' = 'true'", "'realtime.enabled' = 'true'"] {
        let warehouse = TestWarehouse::new();
        let db = warehouse.connect().await;
        run(&db, &format!("CREATE TABLE t (id INT PRIMARY KEY, n TINYINT) WITH ({SUMS}, {mode})"))
            .await;
        let writes = (0..8).map(|_| {
            let db = db.clone();
            tokio::spawn(async move { try_rows(&db, "INSERT INTO t VALUES (1, 30)").await.is_ok() })
        });
        let accepted =
            join_all(writes).await.into_iter().filter(|is| *is.as_ref().unwrap()).count();
        assert_eq!(
            (accepted, rows(&db, "SELECT n FROM t").await),
            (4, vec!["120".to_owned()]),
            "{mode}"
        );
    }
}

#[tokio::test]
async fn a_sum_that_another_writer_overflowed_can_be_flushed_widened_and_truncated() {
    for cure in
        ["ALTER TABLE t ALTER COLUMN n TYPE INT", "TRUNCATE t", "INSERT INTO t VALUES (1, -100)"]
    {
        let warehouse = TestWarehouse::new();
        let create = format!(
            "CREATE TABLE t (id INT PRIMARY KEY, n TINYINT) WITH ({SUMS}, 'realtime.enabled' = 'true')"
        );
        run(&warehouse.connect().await, &create).await;
        edit_schema(&warehouse, |schema| {
            schema["options"]["fields.n.aggregate-function"] = "max".into()
        });
        run(&warehouse.connect().await, "INSERT INTO t VALUES (1, 100), (1, 100)").await;
        edit_schema(&warehouse, |schema| {
            schema["options"]["fields.n.aggregate-function"] = "sum".into()
        });

        let db = warehouse.connect().await;
        run(&db, &format!("CALL flush('t'); {cure}; CALL flush('t')")).await;
        let expected = match &cure[..1] {
            "A" => vec!["200"],
            "T" => vec![],
            _ => vec!["100"],
        };
        assert_eq!(rows(&db, "SELECT n FROM t").await, expected);
    }
}

#[tokio::test]
async fn a_partition_column_that_the_key_lacks_cannot_be_changed() {
    let warehouse = TestWarehouse::new();
    let create = "CREATE TABLE t (p INT, id INT, v INT, PRIMARY KEY (p, id)) PARTITIONED BY (p)";
    run(&warehouse.connect().await, &format!("{create} WITH ('bucket' = '2')")).await;
    edit_schema(&warehouse, |schema| schema["primaryKeys"] = serde_json::json!(["id"]));
    let db = warehouse.connect().await;
    run(&db, "INSERT INTO t VALUES (1, 1, 0), (2, 1, 0)").await;
    let merge =
        "MERGE INTO t USING (VALUES (1)) s (id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET";
    for sql in ["UPDATE t SET p = 3 WHERE p = 1", &format!("{merge} p = p + 10")] {
        let error = try_rows(&db, sql).await.unwrap_err().to_string();
        assert!(error.contains("the partition column 'p' cannot be changed"), "{error}");
    }
    // Each partition's row of the key is matched once.
    assert_eq!(rows(&db, &format!("{merge} v = p")).await, ["2"]);
    assert_eq!(rows(&db, "SELECT * FROM t ORDER BY p").await, ["1 1 1", "2 1 2"]);
}
