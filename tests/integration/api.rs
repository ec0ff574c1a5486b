//! The typed Rust API: errors as data, sessions, tables without SQL, and spans.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use headwater::ErrorKind::{AlreadyExists, CommitUnknown, Constraint, Invalid, NotFound, Storage};
use headwater::{Error, Headwater, Schema, Subject};
use parking_lot::Mutex;
use tracing::instrument::WithSubscriber;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, cells, rows, run, try_rows};

#[tokio::test]
async fn an_error_says_as_data_what_is_missing_taken_or_broken() {
    use Subject::*;
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(2) NOT NULL)
            WITH ('bucket' = '1', 'deletion-vectors.enabled' = 'true');
        CREATE TABLE sums (id INT PRIMARY KEY, n TINYINT)
            WITH ('merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');
        INSERT INTO t VALUES (1, 'a'); INSERT INTO sums VALUES (1, 100); CREATE INDEX ON t (s);
        CALL create_tag('t', 'v1'); CALL create_branch('t', 'b'); CREATE DATABASE d;
        CREATE VIEW v AS SELECT 1";
    run(&db, setup).await;
    for (sql, kind, subject, name) in [
        ("SELECT * FROM nope", NotFound, Table, "default.nope"),
        ("INSERT INTO d.nope VALUES (1)", NotFound, Table, "d.nope"),
        ("DROP TABLE nope", NotFound, Table, "default.nope"),
        ("DROP VIEW nope", NotFound, Table, "default.nope"),
        ("CALL compact('nope')", NotFound, Table, "default.nope"),
        ("USE nope", NotFound, Database, "nope"),
        ("SELECT nope FROM t", NotFound, Column, "nope"),
        ("UPDATE t SET nope = 1", NotFound, Column, "nope"),
        ("ALTER TABLE t DROP COLUMN nope", NotFound, Column, "nope"),
        ("SELECT * FROM t VERSION AS OF 99", NotFound, Snapshot, "99"),
        ("SELECT * FROM t VERSION AS OF 'nope'", NotFound, Tag, "nope"),
        ("CALL fast_forward('t', 'nope')", NotFound, Branch, "nope"),
        ("CALL drop_checkpoint('t', 'nope')", NotFound, Checkpoint, "nope"),
        ("CALL nope('t')", NotFound, Procedure, "nope"),
        ("CREATE TABLE t (n INT)", AlreadyExists, Table, "default.t"),
        ("ALTER TABLE t RENAME TO sums", AlreadyExists, Table, "default.sums"),
        ("CREATE VIEW v AS SELECT 2", AlreadyExists, Table, "default.v"),
        ("CREATE DATABASE d", AlreadyExists, Database, "d"),
        ("ALTER TABLE t ADD COLUMN s INT", AlreadyExists, Column, "s"),
        ("CREATE INDEX ON t (s)", AlreadyExists, Index, "s"),
        ("CALL create_tag('t', 'v1')", AlreadyExists, Tag, "v1"),
        ("CALL create_branch('t', 'b')", AlreadyExists, Branch, "b"),
        ("INSERT INTO t VALUES (2, NULL)", Constraint, Column, "s"),
        ("INSERT INTO t SELECT NULL, s FROM t", Constraint, Column, "id"),
        ("UPDATE t SET s = s || 'long'", Constraint, Column, "s"),
        ("INSERT INTO sums VALUES (2, 1000)", Constraint, Column, "n"),
        ("INSERT INTO sums VALUES (1, 100)", Constraint, Column, "n"),
        ("ALTER TABLE t SET TBLPROPERTIES ('write-only' = 'x')", Invalid, Option, "write-only"),
    ] {
        let error = try_rows(&db, sql).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.subject()),
            (kind, Some((subject, name))),
            "{sql}: {error}"
        );
    }
    let error = try_rows(&db, "INSERT INTO t VALUES (2, NULL)").await.unwrap_err();
    assert_eq!(error.name_of(Table), Some("default.t"));
}

#[tokio::test]
async fn only_a_failure_of_the_commit_itself_leaves_the_outcome_unknown() {
    let store = TestStore::default();
    let db = store.connect().await;
    // An `ALTER` of the first would wait until its commit can no longer land.
    run(&db, "CREATE TABLE t (n INT); CREATE TABLE u (n INT)").await;
    let failure = async |path: &str, sql: &str| -> Error {
        store.fail(Request::Put, path, usize::MAX);
        let error = try_rows(&db, sql).await.unwrap_err();
        store.heal();
        error
    };
    assert_eq!(failure("bucket-0", "INSERT INTO t VALUES (1)").await.kind(), Storage);
    let error = failure("snapshot-1", "INSERT INTO t VALUES (1)").await;
    assert_eq!((error.kind(), error.name_of(Subject::Snapshot)), (CommitUnknown, Some("1")));
    assert_eq!(failure("schema-1", "ALTER TABLE u ADD COLUMN m INT").await.kind(), CommitUnknown);
}

#[tokio::test]
async fn sessions_share_the_warehouse_and_nothing_else() {
    let store = TestStore::default();
    let first = store.connect().await;
    let own =
        "CREATE DATABASE d; USE d; SET TIME ZONE 'Asia/Tokyo'; CREATE TEMP VIEW v AS SELECT 1;
        PREPARE p AS SELECT 1; CREATE TABLE t AS SELECT 7 AS n";
    run(&first, own).await;
    let second = first.session().unwrap();
    for sql in ["SELECT * FROM t", "SELECT * FROM d.v", "EXECUTE p"] {
        assert!(try_rows(&second, sql).await.is_err(), "{sql}");
    }
    let noon = "SELECT date_part('hour', TIMESTAMPTZ '2026-01-01 12:00:00Z')::INT";
    assert_eq!([rows(&first, noon).await, rows(&second, noon).await], [["21"], ["12"]]);

    store.take_requests();
    assert_eq!(rows(&second, "SELECT n FROM d.t").await, ["7"]);
    assert!(store.take_requests().iter().all(|(_, path)| !path.contains("manifest")));
    run(&second, "INSERT INTO d.t VALUES (8)").await;
    assert_eq!(first.metrics().commits, 2);
    let pool = |db: &Headwater| Arc::clone(&db.context().runtime_env().memory_pool);
    assert!(Arc::ptr_eq(&pool(&first), &pool(&second)));
    let refused = try_rows(&second, "SET datafusion.runtime.memory_limit = '1G'").await;
    assert_eq!(refused.unwrap_err().kind(), Invalid);
}

#[tokio::test]
async fn a_table_is_made_described_read_and_dropped_without_sql() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let columns = [("id", DataType::Int64), ("Day", DataType::Date32), ("note", DataType::Utf8)];
    let columns =
        ArrowSchema::new(columns.map(|(name, kind)| Field::new(name, kind, true)).to_vec());
    let schema = Schema::from_arrow(&columns).unwrap().with_primary_key(["Day", "id"]);
    let schema =
        schema.with_partition_keys(["Day"]).with_option("bucket", "2").with_comment("it's");
    db.create_database("d").await.unwrap();
    let table = db.create_table("d.\"My t\"", schema.clone()).await.unwrap();
    assert_eq!(
        db.create_table("d.\"My t\"", schema.clone()).await.unwrap_err().kind(),
        AlreadyExists
    );
    let bad = schema.with_primary_key(["nope"]);
    assert_eq!(
        db.create_table("bad", bad).await.unwrap_err().subject(),
        Some((Subject::Column, "nope"))
    );
    assert_eq!(db.databases().await.unwrap(), ["d", "default"]);
    assert_eq!(db.tables("d").await.unwrap(), ["My t"]);
    assert_eq!(db.tables("nope").await.unwrap_err().kind(), NotFound);

    let stored = db.table("d.My t").await.unwrap().schema();
    assert_eq!(
        (stored.primary_key(), stored.comment()),
        (&["Day".into(), "id".into()][..], Some("it's"))
    );
    assert!(stored.options().any(|option| option == ("bucket", "2")));
    let nullable: Vec<_> =
        stored.columns().iter().map(|column| column.field().is_nullable()).collect();
    assert_eq!(nullable, [false, false, true]);
    assert_eq!(
        db.create_table("copy", stored.clone()).await.unwrap().schema().to_arrow(),
        stored.to_arrow()
    );

    let writer = table.writer().open().await.unwrap();
    for note in ["old", "new"] {
        let row = format!("SELECT 1 AS id, DATE '2026-01-31' AS \"Day\", '{note}' AS note");
        writer.write(db.sql(&row).await.unwrap().collect().await.unwrap().remove(0)).await.unwrap();
        writer.commit().await.unwrap();
    }
    assert_eq!(
        cells(&table.scan().unwrap().collect().await.unwrap()),
        [["1", "2026-01-31", "new"]]
    );
    assert_eq!(cells(&table.scan_at(1).await.unwrap().collect().await.unwrap())[0][2], "old");
    db.drop_table("d.\"My t\"").await.unwrap();
    assert_eq!(db.table("d.My t").await.unwrap_err().kind(), NotFound);
}

#[tokio::test]
async fn a_compaction_is_committed_once_by_another_connection() {
    let warehouse = TestWarehouse::new();
    let (worker, committer) = (warehouse.connect().await, warehouse.connect().await);
    let setup =
        "CREATE TABLE t (n INT) WITH ('write-only' = 'true', 'compaction.min.file-num' = '2');
        INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)";
    run(&worker, setup).await;
    let mut messages = worker.append_compact_coordinator("t").await.unwrap().run().await.unwrap();
    let bytes = messages.remove(0).into_bytes().await.unwrap();
    let commit = async || committer.commit(vec![committer.commit_message(&bytes).await?]).await;
    assert_eq!(commit().await.unwrap(), Some(3));
    assert_eq!(commit().await.unwrap_err().kind(), headwater::ErrorKind::Conflict);
    assert_eq!(
        rows(&worker, "SELECT sum(n), (SELECT count(*) FROM t$files) FROM t").await,
        ["3 1"]
    );
}

#[tokio::test]
async fn statements_commits_and_compactions_have_spans() {
    struct Names(Arc<Mutex<Vec<&'static str>>>);

    impl<S: tracing::Subscriber> Layer<S> for Names {
        fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
            if span.metadata().target().starts_with("headwater") {
                self.0.lock().push(span.metadata().name());
            }
        }
    }

    let (warehouse, names) = (TestWarehouse::new(), Arc::new(Mutex::new(Vec::new())));
    let db = warehouse.connect().await;
    run(
        &db,
        "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)",
    )
    .await;
    // With only one subscriber, `tracing` turns a span off for all if another thread meets it first.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let listener = tracing_subscriber::registry().with(Names(Arc::clone(&names)));
    run(&db, "CALL compact('t')").with_subscriber(listener).await;
    assert_eq!(*names.lock(), ["statement", "compaction", "commit"]);
}
