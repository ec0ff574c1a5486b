//! Flushes that nobody asks for, what they record, and other engines' changes to a table.

use std::fs;
use std::path::Path;
use std::time::Duration;

use headwater::Headwater;
use serde_json::{Value, json};

use super::races::Host;
use super::{contents, create_table, table_file};
use crate::stores::Request;
use crate::support::{TestWarehouse, rows, run};
use crate::writer::batch;

async fn wait_for_flush(db: &Headwater) {
    for _ in 0..2000 {
        if rows(db, "SELECT unflushed_rows FROM t$realtime").await == ["0"] {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the rows were never flushed");
}

fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[tokio::test]
async fn rows_are_flushed_by_age_and_by_size() {
    let Host { b, .. } = &Host::new("", ", 'realtime.flush-interval' = '200 ms'").await;
    wait_for_flush(b).await;
    assert_eq!(rows(b, "SELECT sum(record_count) FROM t$files").await, ["1"]);

    let Host { b, .. } = &Host::new("", ", 'realtime.flush-size' = '2 kb'").await;
    run(b, "INSERT INTO t SELECT value, 1 FROM range(50)").await;
    assert!(b.metrics().oldest_unflushed.is_some());
    assert_eq!(b.metrics().commits, 0);
    run(b, "INSERT INTO t SELECT value, 1 FROM range(50)").await;
    wait_for_flush(b).await;
    assert_eq!(rows(b, "SELECT sum(record_count) FROM t$files").await, ["101"]);
}

#[tokio::test]
async fn flushes_by_age_follow_a_new_interval_and_a_new_name() {
    let Host { b, .. } = &Host::new("", ", 'realtime.flush-interval' = '1 h'").await;
    run(b, "ALTER TABLE t SET TBLPROPERTIES ('realtime.flush-interval' = '200 ms')").await;
    run(b, "INSERT INTO t VALUES (2, 2)").await;
    wait_for_flush(b).await;

    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let script = "CREATE TABLE old (n INT)
                  WITH ('realtime.enabled' = 'true', 'realtime.flush-interval' = '1 s');
                  INSERT INTO old VALUES (1); ALTER TABLE old RENAME TO t; INSERT INTO t VALUES (2)";
    run(&db, script).await;
    wait_for_flush(&db).await;
}

#[tokio::test]
async fn writers_are_held_back_when_flushing_falls_behind() {
    let Host { store, a, .. } = &Host::new("PRIMARY KEY", ", 'realtime.flush-size' = '2 kb'").await;
    store.fail(Request::Put, "manifest", usize::MAX);
    let writer = a.writer("t").open().await.unwrap();
    let mut stored = 0;
    while writer.write(batch((0..20).map(|n| (100 + stored + n, 1)))).await.is_ok() {
        stored += 20;
        assert!(stored < 200, "the store grew without bound");
    }
    assert_eq!(a.metrics().write_stalls, 1);
    store.heal();
    writer.write(batch([(2, 1)])).await.unwrap();
    writer.close().await.unwrap();
    assert_eq!(rows(a, "SELECT count(*) FROM t").await, [(stored + 2).to_string()]);
    let metrics = a.metrics();
    assert_eq!((metrics.level_0_files, metrics.oldest_unflushed), (2, None));
}

#[tokio::test]
async fn a_flush_records_the_end_offset_of_each_bucket_that_it_writes() {
    let warehouse = TestWarehouse::new();
    let script = "CREATE TABLE t (day STRING, n INT) PARTITIONED BY (day)
                  WITH ('realtime.enabled' = 'true');
                  INSERT INTO t VALUES ('a/b', 1), ('c', 2); CALL flush('t');
                  INSERT INTO t VALUES ('c', 3); CALL flush('t')";
    run(&warehouse.connect().await, script).await;
    let snapshot = read_json(table_file(&warehouse, "snapshot/snapshot-2"));
    assert_eq!(
        read_json(snapshot["properties"]["realtime.offsets"].as_str().unwrap()),
        json!({"version": 1, "offsets": [
            {"partition": {"day": "a/b"}, "bucket": 0, "offset": 2},
            {"partition": {"day": "c"}, "bucket": 0, "offset": 3},
        ]})
    );
}

#[tokio::test]
async fn a_warehouse_can_be_moved_with_its_unflushed_rows() {
    let (old, new) = (TestWarehouse::new(), TestWarehouse::new());
    let db = old.connect().await;
    run(&db, &create_table("", "")).await;
    run(&db, "INSERT INTO t VALUES (1, 1); CALL flush('t'); INSERT INTO t VALUES (2, 2)").await;
    fs::rename(old.path(), new.path()).unwrap();
    let db = new.connect().await;
    assert_eq!(rows(&db, "CALL flush('t')").await, ["2 1"]);
    assert_eq!(contents(&db).await, ["1 1", "2 2"]);
    run(&db, "DROP TABLE t").await;
    assert_eq!(fs::read_dir(format!("{}/.realtime", new.path())).unwrap().count(), 0);
}

#[tokio::test]
async fn unflushed_rows_follow_a_schema_change_by_another_engine() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, &format!("{}; INSERT INTO t VALUES (1, 1)", create_table("PRIMARY KEY", ""))).await;
    let mut schema = read_json(table_file(&warehouse, "schema/schema-0"));
    schema["fields"][1]["name"] = json!("renamed");
    schema["fields"].as_array_mut().unwrap().push(json!({"id": 2, "name": "n", "type": "INT"}));
    (schema["id"], schema["highestFieldId"]) = (json!(1), json!(2));
    fs::write(table_file(&warehouse, "schema/schema-1"), schema.to_string()).unwrap();

    assert_eq!(contents(&db).await, ["1 1 NULL"]);
    run(&db, "INSERT INTO t VALUES (2, 2, 2)").await;
    assert_eq!(contents(&db).await, ["1 1 NULL", "2 2 2"]);
    assert_eq!(rows(&db, "SELECT unflushed_rows FROM t$realtime").await, ["1"]);
}

#[tokio::test]
async fn an_unflushed_update_hides_the_row_that_the_btree_finds() {
    let options = ", 'bucket' = '1', 'deletion-vectors.enabled' = 'true', \
                   'pk-btree.index.columns' = 'n'";
    let Host { a, .. } = &Host::new("PRIMARY KEY", options).await;
    run(a, "INSERT INTO t SELECT value, value AS n FROM range(1000); CALL flush('t')").await;
    run(a, "UPDATE t SET n = -1 WHERE id = 5; INSERT INTO t VALUES (6, 5)").await;
    assert_eq!(rows(a, "SELECT id FROM t WHERE n = 5").await, ["6"]);
    let plan = rows(a, "EXPLAIN ANALYZE SELECT id FROM t WHERE n = 5").await.concat();
    for part in ["PaimonRealtimeExec", "PaimonBTreeScanExec", "rows_selected=1"] {
        assert!(plan.contains(part), "{plan}");
    }
}
