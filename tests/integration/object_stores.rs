//! What is asked of an object store, and what is refused on one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use headwater::{ErrorKind, Headwater};
use object_store::ObjectStoreExt;
use serde_json::{Value, json};

use crate::s3::{Endpoint, SECRET};
use crate::shell::shell;
use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, rows, run, try_rows};

#[tokio::test]
async fn a_store_that_ignores_conditions_is_read_but_never_written() {
    let store = TestStore::default();
    run(&store.connect().await, "CREATE TABLE t AS SELECT 1 AS n").await;
    let before = store.paths("").await;
    let db = store.ignoring_conditions().connect().await;
    for sql in [
        "INSERT INTO t VALUES (2)",
        "ALTER TABLE t ADD COLUMN m INT",
        "CALL create_tag('t', 'a')",
        "CREATE TABLE u (n INT)",
    ] {
        let error = try_rows(&db, sql).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert!(error.to_string().contains("If-None-Match"), "{error}");
    }
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["1"]);
    // The deletions of staged files are tasks of their own.
    tokio::task::yield_now().await;
    assert_eq!(store.paths("").await, before);
}

#[tokio::test]
async fn only_the_first_commit_probes_the_store() {
    let store = TestStore::default();
    let db = store.connect().await;
    let probes = || store.take_requests().iter().filter(|(_, path)| path.contains("probe")).count();
    run(&db, "CREATE TABLE t (n INT)").await;
    assert_eq!(probes(), 3);
    run(&db, "INSERT INTO t VALUES (1); CREATE TABLE u AS SELECT 1 AS n").await;
    assert_eq!(probes(), 0);
}

#[tokio::test]
async fn the_copy_of_a_tag_is_not_taken_for_a_commit_under_way() {
    let db = TestStore::default().connect().await;
    let script = "
        CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH ('commit.timeout' = '10 s');
        INSERT INTO t VALUES (1, 1), (2, 1); INSERT INTO t VALUES (2, 2);
        CALL create_tag('t', 'before'); CREATE INDEX ON t (n)";
    run(&db, script).await;
    assert_eq!(rows(&db, "SELECT sum(n) FROM t VERSION AS OF 'before'").await, ["3"]);
}

#[tokio::test]
async fn one_failed_delete_leaves_neither_a_probe_nor_a_staged_file() {
    let store = TestStore::default();
    let db = store.connect().await;
    store.fail(Request::Delete, "probe", 1);
    run(&db, "CREATE TABLE t (n INT)").await;
    assert_eq!(store.paths("probe").await, [""; 0]);

    let before = store.paths("").await;
    store.fail(Request::Put, "manifest-list", 1);
    store.fail(Request::Delete, "data-", 1);
    try_rows(&db, "INSERT INTO t VALUES (1)").await.unwrap_err();
    for _ in 0..100 {
        tokio::task::yield_now().await;
    }
    assert_eq!(store.paths("").await, before);
}

#[tokio::test]
async fn reading_writes_nothing() {
    let store = TestStore::default();
    run(
        &store.connect().await,
        "CREATE TABLE t (id INT PRIMARY KEY, n INT)
             WITH ('bucket' = '1', 'deletion-vectors.enabled' = 'true');
         INSERT INTO t VALUES (1, 1), (2, 2); CREATE INDEX ON t (n); CALL create_tag('t', 'a');
         CALL save_checkpoint('t', 'c'); DELETE FROM t WHERE id = 1",
    )
    .await;
    let reader = store.sibling();
    run(
        &reader.connect().await,
        "SHOW TABLES; SHOW CREATE TABLE t; SELECT * FROM t WHERE n = 2; SELECT * FROM t$files;
         SELECT * FROM t VERSION AS OF 'a'; SELECT * FROM changes_since_checkpoint('t', 'c');
         CALL verify('t')",
    )
    .await;
    let mut requests = reader.take_requests();
    requests.retain(|(request, _)| matches!(request, Request::Put | Request::Delete));
    assert_eq!(requests, []);
}

#[tokio::test]
async fn an_upload_in_parts_is_aborted_unless_it_completes() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, "CREATE TABLE t (v STRING) WITH ('file.compression' = 'none')").await;
    let insert =
        "INSERT INTO t SELECT repeat(lpad(CAST(value AS STRING), 4, '0'), 3000) FROM range(1000)";
    let aborts = async || {
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        let abort = (Request::Delete, "upload".to_owned());
        store.take_requests().into_iter().filter(|request| *request == abort).count()
    };
    store.fail(Request::Put, "upload", 1);
    try_rows(&db, insert).await.unwrap_err();
    assert_eq!(aborts().await, 1);

    run(&db, insert).await;
    assert_eq!(aborts().await, 0);
    assert_eq!(rows(&db, "SELECT sum(octet_length(v)) FROM t").await, ["12000000"]);
}

#[tokio::test]
async fn a_name_that_a_listing_would_change_is_refused() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, "CREATE TABLE t (p STRING, n INT) PARTITIONED BY (p); INSERT INTO t VALUES ('é', 1)")
        .await;
    let before = store.paths("").await;
    for name in ["a\u{85}b", "a\u{2028}b", "a\u{FFFE}b", "a\u{FFFF}b"] {
        for statement in [
            "INSERT INTO t VALUES ('NAME', 2)",
            r#"CREATE DATABASE "NAME""#,
            r#"CREATE TABLE "NAME" (n INT)"#,
            r#"ALTER TABLE t RENAME TO "NAME""#,
            "CALL create_tag('t', 'NAME')",
            "CALL create_branch('t', 'NAME')",
            "CALL save_checkpoint('t', 'NAME')",
        ] {
            let sql = statement.replace("NAME", name);
            assert_eq!(try_rows(&db, &sql).await.unwrap_err().kind(), ErrorKind::Invalid, "{sql}");
            assert_eq!(store.paths("").await, before, "{sql}");
        }
    }
}

/// Makes a snapshot of `t` look like one that Java committed some minutes ago.
async fn disown(store: &TestStore, id: i64, minutes: i64) {
    let path = format!("warehouse/default.db/t/snapshot/snapshot-{id}").into();
    let bytes = store.get(&path).await.unwrap().bytes().await.unwrap();
    let mut snapshot: Value = serde_json::from_slice(&bytes).unwrap();
    snapshot["commitUser"] = json!("4b0c6b0e-flink");
    snapshot["timeMillis"] = json!(chrono::Utc::now().timestamp_millis() - minutes * 60_000);
    store.put(&path, snapshot.to_string().into()).await.unwrap();
}

#[tokio::test]
async fn a_commit_beside_another_engine_needs_quiet_or_consent() {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, "CREATE TABLE t AS SELECT 1 AS n").await;
    disown(&store, 1, 61).await;
    run(&db, "INSERT INTO t VALUES (2)").await;

    disown(&store, 2, 5).await;
    let refusal = try_rows(&db, "INSERT INTO t VALUES (4)").await.unwrap_err().to_string();
    assert!(refusal.contains("another engine committed snapshot 2"), "{refusal}");
    assert_eq!(rows(&db, "SELECT sum(n) FROM t").await, ["3"]);
    run(&db, refusal.split_once("run: ").unwrap().1).await;
    run(&db, "INSERT INTO t VALUES (4)").await;
    assert_eq!(rows(&db, "SELECT sum(n) FROM t").await, ["7"]);
}

#[tokio::test]
async fn consent_can_be_given_while_realtime_rows_wait_for_it() {
    let (store, logs) = (TestStore::default(), TestWarehouse::new());
    let builder = Headwater::builder("memory://test/warehouse").realtime_dir(logs.path());
    let db = builder.object_store(Arc::new(store.clone())).open().await.unwrap();
    run(
        &db,
        "CREATE TABLE t AS SELECT 1 AS n; ALTER TABLE t SET TBLPROPERTIES ('realtime.enabled' = 'true');
         INSERT INTO t VALUES (2)",
    )
    .await;
    disown(&store, 1, 5).await;
    let refusal = try_rows(&db, "CALL flush('t')").await.unwrap_err().to_string();
    run(&db, refusal.split_once("run: ").unwrap().1).await;
    assert_eq!(rows(&db, "SELECT sum(n) FROM t VERSION AS OF 2").await, ["3"]);
}

/// A URL that `store` fails to serve goes to an address where nothing listens.
async fn mounted(url: &str, store: &TestStore) -> headwater::Result<Headwater> {
    let nowhere = Endpoint::new("http://127.0.0.1:1".into());
    let builder = Headwater::builder(url).configure_s3(|_| nowhere.settings());
    builder.object_store(Arc::new(store.clone())).open().await
}

#[tokio::test]
async fn s3_and_s3a_are_one_bucket() {
    let store = TestStore::default();
    let db = mounted("s3a://b/w", &store).await.unwrap();
    run(
        &db,
        "CREATE TABLE t (n INT) WITH ('data-file.external-paths' = 's3://b/x',
             'data-file.external-paths.strategy' = 'round-robin'); INSERT INTO t VALUES (1)",
    )
    .await;
    let db = mounted("s3://b/w", &store).await.unwrap();
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["1"]);
    run(&db, "DROP TABLE t").await;
    assert_eq!(store.paths("").await, [""; 0]);
}

#[tokio::test]
async fn a_url_with_credentials_is_refused_without_showing_them() {
    let error = mounted("s3://id:hush@b/w", &TestStore::default()).await.unwrap_err().to_string();
    assert!(error.contains("credentials") && !error.contains("hush"), "{error}");
}

#[tokio::test]
async fn no_plan_shows_the_credentials() {
    let (warehouse, endpoint) = (TestWarehouse::new(), Endpoint::new("http://127.0.0.1:1".into()));
    let builder = Headwater::builder(warehouse.path()).configure_s3(|_| endpoint.settings());
    let db = builder.open().await.unwrap();
    run(&db, "CREATE TABLE t AS SELECT 1 AS n").await;
    let frame = db.sql("SELECT * FROM t").await.unwrap();
    let shown = format!("{db:?} {frame:?} {:?}", frame.clone().create_physical_plan().await);
    assert!(!shown.contains(SECRET));
}

/// A server that rejects every request and, as S3 does, quotes it.
fn quoting_server() -> Endpoint {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = Endpoint::new(format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let body = format!(
                "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>{request}</CanonicalRequest></Error>"
            );
            let head = format!("connection: close\r\ncontent-length: {}", body.len());
            write!(stream, "HTTP/1.1 403 Forbidden\r\n{head}\r\n\r\n{body}").ok();
        }
    });
    endpoint
}

#[test]
fn the_shell_explains_bad_settings_and_shows_no_credential() {
    let warehouse = TestWarehouse::on_s3(&quoting_server());
    for (name, value, expected) in [
        ("AWS_SESSION_TOKEN", "hush", "SignatureDoesNotMatch"),
        ("AWS_SESSION_TOKEN", "hush\n", "AWS_SESSION_TOKEN has a space"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:1", "must be a URL"),
    ] {
        let mut command = shell(&warehouse, &["-c", "SELECT * FROM t"]);
        let error = String::from_utf8(command.env(name, value).output().unwrap().stderr).unwrap();
        assert!(error.contains(expected), "{error}");
        assert!(!error.contains("hush") && !error.contains(SECRET), "{error}");
    }
}
