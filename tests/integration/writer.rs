//! The Rust writer and its source offsets, on ordinary and realtime tables.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use headwater::{ErrorKind, Headwater, RowKind, WriteBatch, Writer};

use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, rows, run};

/// Rows of `t (id BIGINT, n BIGINT)`, with the columns in the other order.
pub fn batch(rows: impl IntoIterator<Item = (i64, i64)>) -> RecordBatch {
    let (ids, ns): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    RecordBatch::try_from_iter([("n", column(ns)), ("id", column(ids))]).unwrap()
}

async fn table(key: &str, realtime: bool) -> (TestWarehouse, Headwater) {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let options = format!("'realtime.enabled' = '{realtime}'");
    run(&db, &format!("CREATE TABLE t (id BIGINT {key}, n BIGINT) WITH ({options})")).await;
    (warehouse, db)
}

pub async fn feed(db: &Headwater) -> Writer {
    db.writer("t").source("feed").open().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn many_tasks_share_a_writer_and_closing_it_makes_one_snapshot() {
    for realtime in [false, true] {
        let (_warehouse, db) = table("", realtime).await;
        let writer = db.writer("t").open().await.unwrap();
        let tasks = (0..50).map(|task| {
            let writer = writer.clone();
            tokio::spawn(async move {
                for round in 0..4 {
                    writer.write(batch([(task * 4 + round, 1)])).await.unwrap();
                }
            })
        });
        futures::future::try_join_all(tasks).await.unwrap();
        let visible = if realtime { "200" } else { "0" };
        assert_eq!(rows(&db, "SELECT count(*) FROM t").await, [visible]);

        writer.clone().close().await.unwrap();
        assert_eq!(rows(&db, "SELECT count(*), sum(id) FROM t").await, ["200 19900"]);
        assert_eq!(rows(&db, "SELECT delta_record_count FROM t$snapshots").await, ["200"]);
        let late = writer.write(batch([(0, 0)])).await.unwrap_err();
        assert!(late.to_string().contains("closed"), "{late}");
    }
}

#[tokio::test]
async fn kinds_apply_and_a_refused_batch_changes_nothing() {
    for realtime in [false, true] {
        let (_warehouse, db) = table("PRIMARY KEY", realtime).await;
        let writer = feed(&db).await;
        writer.write(WriteBatch::new(batch([(1, 1), (2, 1)])).offset(5)).await.unwrap();
        let one = || WriteBatch::new(batch([(3, 1)]));
        for (refused, cause) in [
            (one().offset(5), "at offset 5"),
            (one().kinds([]).offset(6), "1 rows but 0 kinds"),
            (batch([(3, 1)]).project(&[0]).unwrap().into(), "lacks the column 'id'"),
        ] {
            let error = writer.write(refused).await.unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
        let changes = WriteBatch::new(batch([(1, 1), (2, 2)]));
        writer.write(changes.kinds([RowKind::Delete, RowKind::UpdateAfter])).await.unwrap();
        writer.commit().await.unwrap();
        assert_eq!(rows(&db, "SELECT * FROM t").await, ["2 2"]);
        assert_eq!(writer.offset(), Some(5));
    }
}

#[tokio::test]
async fn a_source_resumes_after_what_is_durable_whatever_else_is_committed() {
    for realtime in [false, true] {
        let (warehouse, db) = table("", realtime).await;
        let writer = feed(&db).await;
        assert_eq!(writer.offset(), None);
        let first = WriteBatch::new(batch([(1, 1)])).offset(10);
        writer.write(first.keyed_offset("a/0", 3).keyed_offset("b", 4)).await.unwrap();
        writer.commit().await.unwrap();
        writer.write(WriteBatch::new(batch([(2, 1)])).offset(20)).await.unwrap();
        drop(writer);

        let db = warehouse.connect().await;
        let expected = if realtime { 20 } else { 10 };
        assert_eq!(feed(&db).await.offset(), Some(expected));
        assert_eq!(rows(&db, "SELECT count(*) * 10 FROM t").await, [expected.to_string()]);
        run(&db, "INSERT INTO t VALUES (7, 7); DELETE FROM t WHERE id = 1; CALL compact('t')")
            .await;
        let writer = feed(&db).await;
        assert_eq!(writer.offset(), Some(expected));
        assert_eq!(writer.keyed_offsets(), [("a/0".into(), 3), ("b".into(), 4)].into());

        writer.write(WriteBatch::new(batch([])).offset(30)).await.unwrap();
        writer.close().await.unwrap();
        assert_eq!(
            rows(&db, "SELECT * FROM t$offsets").await,
            ["feed NULL 30 30", "feed a/0 3 3", "feed b 4 4"]
        );
    }
}

#[tokio::test]
async fn two_writers_of_one_source_never_both_apply_a_record() {
    for realtime in [false, true] {
        let (warehouse, db) = table("", realtime).await;
        let (first, second) = (feed(&db).await, feed(&warehouse.connect().await).await);
        let apply = async |writer: &Writer| {
            writer.write(WriteBatch::new(batch([(1, 1)])).offset(1)).await?;
            writer.commit().await
        };
        apply(&first).await.unwrap();
        assert_eq!(apply(&second).await.unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(rows(&db, "SELECT count(*) FROM t").await, ["1"]);
    }
}

#[tokio::test]
async fn a_writer_that_lost_rows_refuses_to_go_on_without_them() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, "CREATE TABLE t (id BIGINT, n BIGINT)").await;
    let writer = feed(&db).await;
    writer.write(WriteBatch::new(batch([(1, 1)])).offset(1)).await.unwrap();
    store.fail(Request::Put, "manifest", usize::MAX);
    writer.commit().await.unwrap_err();
    store.heal();
    let error = writer.write(WriteBatch::new(batch([(2, 1)])).offset(2)).await.unwrap_err();
    assert!(error.to_string().contains("open another"), "{error}");
    assert_eq!(feed(&db).await.offset(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_may_lack_a_column_that_was_added_after_its_writer_was_opened() {
    for realtime in [false, true] {
        let (_warehouse, db) = table("PRIMARY KEY", realtime).await;
        let writer = feed(&db).await;
        writer.write(batch([(1, 1)])).await.unwrap();
        run(&db, "ALTER TABLE t ADD COLUMN note STRING; ALTER TABLE t ALTER COLUMN note SET DEFAULT 'new'").await;
        writer.commit().await.unwrap();
        writer.write(batch([(2, 1)])).await.unwrap();
        writer.write(WriteBatch::new(batch([(3, 1)])).offset(1)).await.unwrap();
        writer.close().await.unwrap();
        let found = rows(&db, "SELECT id, note FROM t ORDER BY id").await;
        // Only the log had taken the first row before the table changed.
        assert_eq!(found, [if realtime { "1 NULL" } else { "1 new" }, "2 new", "3 new"]);

        let error = feed(&db).await.write(batch([(4, 1)])).await.unwrap_err();
        assert!(error.to_string().contains("lacks the column 'note'"), "{error}");
    }
}

#[tokio::test]
async fn deferred_batches_wait_and_many_of_them_bypass_the_log() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t (id BIGINT PRIMARY KEY, s STRING) WITH ('realtime.enabled' = 'true')")
        .await;
    let writer = db.writer("t").open().await.unwrap();
    let state = "SELECT count(*), (SELECT unflushed_rows FROM t$realtime) FROM t";
    for (count, bytes, before, after) in [(2, 1, "0 0", "2 2"), (20, 1 << 20, "2 2", "20 0")] {
        let query = format!("SELECT value AS id, repeat('x', {bytes}) AS s FROM range({count})");
        for batch in db.sql(&query).await.unwrap().collect().await.unwrap() {
            writer.write(WriteBatch::new(batch).deferred()).await.unwrap();
        }
        assert_eq!(rows(&db, state).await, [before]);
        writer.commit().await.unwrap();
        assert_eq!(rows(&db, state).await, [after]);
    }
}
