//! Lost workers, wrong tokens and other warehouses.

use futures::TryStreamExt;
use headwater::{Error, ErrorKind, Headwater};

use super::{MERGED_TABLE, TOKEN, TestCluster, WorkerProcess};
use crate::shell::shell;
use crate::support::{TestWarehouse, rows, run, try_rows, walk};

const SHUFFLE: &str = "SELECT s, count(*) FROM t GROUP BY s ORDER BY s";

fn assert_names(error: &Error, kind: ErrorKind, words: &str) {
    assert!(error.to_string().contains(words), "{error}");
    assert_eq!(error.kind(), kind, "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_worker_is_needed_and_is_named_until_it_is_back() {
    let mut cluster = TestCluster::start();
    let db = cluster.connect().await;
    run(&db, &format!("{MERGED_TABLE}; CREATE TABLE copy (id BIGINT)")).await;
    let expected = rows(&db, SHUFFLE).await;
    for worker in &mut cluster.workers {
        worker.kill();
        for sql in ["SELECT * FROM t", SHUFFLE, "INSERT INTO copy SELECT id FROM t"] {
            let lost = format!("worker {}: it does not answer", worker.url);
            assert_names(&try_rows(&db, sql).await.unwrap_err(), ErrorKind::Storage, &lost);
        }
        *worker =
            WorkerProcess::start_at(&cluster.warehouse, worker.url.trim_start_matches("http://"));
        assert_eq!(rows(&db, SHUFFLE).await, expected);
    }
    assert_eq!(rows(&db, "SELECT count(*) FROM copy").await, ["0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_dies_while_it_streams_fails_the_query() {
    let mut cluster = TestCluster::start();
    let db = cluster.connect().await;
    run(&db, MERGED_TABLE).await;
    // Far more than any buffer holds.
    let endless = "SELECT a.id, b.id, c.id FROM t a, t b, t c";
    let mut batches = db.sql(endless).await.unwrap().execute_stream().await.unwrap();
    batches.try_next().await.unwrap().unwrap();
    cluster.workers[1].kill();
    let error = batches.try_for_each(async |_| Ok(())).await.unwrap_err();
    assert_names(&error.into(), ErrorKind::Storage, &cluster.workers[1].url);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_file_keeps_its_name_and_kind() {
    let cluster = TestCluster::start();
    let db = cluster.connect().await;
    run(&db, "CREATE TABLE t (s STRING); INSERT INTO t VALUES ('a'); INSERT INTO t VALUES ('b')")
        .await;
    let files = walk(cluster.warehouse.path().as_ref());
    let file = files.iter().find(|file| file.extension() == Some("parquet".as_ref())).unwrap();
    std::fs::remove_file(file).unwrap();
    let error = try_rows(&db, SHUFFLE).await.unwrap_err();
    assert_names(&error, ErrorKind::Corrupt, &format!("{} is missing", file.display()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_serves_only_its_own_token_and_warehouse() {
    let (cluster, other) = (TestCluster::start(), TestWarehouse::new());
    run(&cluster.warehouse.connect().await, MERGED_TABLE).await;
    run(&other.connect().await, MERGED_TABLE).await;
    let at = |warehouse: &str| Headwater::builder(warehouse).workers([&cluster.workers[0].url]);
    for (builder, words) in [
        (cluster.builder().worker_token("another"), "the token is wrong or missing"),
        (at(cluster.warehouse.path()), "the token is wrong or missing"),
        (at(other.path()).worker_token(TOKEN), "it reads only its own warehouse"),
    ] {
        let error = try_rows(&builder.open().await.unwrap(), SHUFFLE).await.unwrap_err();
        assert_names(&error, ErrorKind::Invalid, words);
    }
    let respelt = at(&format!("{}/default.db/..", cluster.warehouse.path())).worker_token(TOKEN);
    assert_eq!(rows(&respelt.open().await.unwrap(), SHUFFLE).await.len(), 2);
}

#[test]
fn a_worker_without_a_token_refuses_to_start_even_on_loopback() {
    let mut command = shell(&TestWarehouse::new(), &["worker", "--listen", "127.0.0.1:0"]);
    let output = command.env_remove("HEADWATER_WORKER_TOKEN").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("needs a token"));
}

#[test]
fn the_default_address_is_loopback() {
    let output = shell(&TestWarehouse::new(), &["worker", "--help"]).output().unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    assert!(help.contains("127.0.0.1:7700]"), "{help}");
}

#[tokio::test]
async fn a_url_that_is_no_workers_is_refused_at_once() {
    for url in ["", "https://localhost:7700", "http://localhost:7700/path", "localhost:port"] {
        let opened = Headwater::builder(TestWarehouse::new().path()).workers([url]).open().await;
        assert_names(&opened.unwrap_err(), ErrorKind::Invalid, "use http://host:port");
    }
}
