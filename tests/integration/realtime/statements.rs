//! Which statements flush first, and writers and queries under a table that changes.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use headwater::Headwater;
use tempfile::TempDir;

use super::races::{Host, SNAPSHOT, builder};
use super::{contents, create_table};
use crate::stores::Request;
use crate::support::{TestWarehouse, rows, run, try_rows};
use crate::writer::batch;

async fn unflushed(db: &Headwater) -> String {
    rows(db, "SELECT unflushed_rows FROM t$realtime").await.remove(0)
}

#[tokio::test]
async fn a_statement_that_needs_a_snapshot_holds_inserts_back_until_it_is_committed() {
    for (change, expected) in [
        ("INSERT OVERWRITE t SELECT id, 5 FROM t", &["1 2", "1 5"][..]),
        ("TRUNCATE TABLE t", &["1 2"]),
    ] {
        let Host { store, a, b, .. } = &Host::new("", "").await;
        let mut insert = Box::pin(run(b, "INSERT INTO t VALUES (1, 2)"));
        let flush = store.pause(Request::Put, SNAPSHOT);
        let meanwhile = async {
            let commit = flush.meanwhile(async { store.pause(Request::Put, SNAPSHOT) }).await;
            let waits = async {
                assert!(futures::poll!(&mut insert).is_pending());
                assert_eq!(contents(b).await, ["1 1"], "{change}");
            };
            commit.meanwhile(waits).await;
        };
        tokio::join!(run(a, change), meanwhile);
        insert.await;
        assert_eq!(contents(a).await, expected, "{change}");
        assert_eq!(unflushed(a).await, "1");
    }
}

#[tokio::test]
async fn saving_a_checkpoint_flushes_where_the_store_is_and_works_elsewhere() {
    let Host { store, a, .. } = &Host::new("", "").await;
    let folder = TempDir::new().unwrap();
    let elsewhere = builder(&store.sibling(), &folder).open().await.unwrap();
    assert_eq!(rows(&elsewhere, "CALL save_checkpoint('t', 'far')").await, ["far 0"]);
    assert_eq!(unflushed(a).await, "1");

    a.changes("t").await.unwrap().save_checkpoint("near", 0).await.unwrap();
    assert_eq!(unflushed(a).await, "0");
    let changes = "SELECT id FROM changes_since_checkpoint('t', 'far')";
    assert_eq!(rows(&elsewhere, changes).await, ["1"]);
}

#[tokio::test]
async fn a_writer_notices_what_became_of_its_table() {
    let Host { a, b, .. } = &Host::new("PRIMARY KEY", "").await;
    let writer = a.writer("t").open().await.unwrap();
    let refusal = async || writer.write(batch([(9, 9)])).await.unwrap_err().to_string();
    run(b, "ALTER TABLE t RENAME COLUMN n TO m").await;
    assert!(refusal().await.contains("'n'"));
    run(b, "ALTER TABLE t RENAME COLUMN m TO n").await;
    writer.write(batch([(2, 2)])).await.unwrap();
    assert_eq!(unflushed(b).await, "1");

    run(b, "ALTER TABLE t SET TBLPROPERTIES ('realtime.enabled' = 'false')").await;
    writer.write(batch([(3, 3)])).await.unwrap();
    assert_eq!(contents(b).await, ["1 1", "2 2"]);
    writer.commit().await.unwrap();
    run(b, "ALTER TABLE t SET TBLPROPERTIES ('realtime.enabled' = 'true')").await;
    writer.write(batch([(4, 4)])).await.unwrap();
    assert_eq!(contents(b).await, ["1 1", "2 2", "3 3", "4 4"]);

    run(b, &format!("DROP TABLE t; {}", create_table("PRIMARY KEY", ""))).await;
    assert!(refusal().await.contains("dropped"));
    assert_eq!(contents(b).await, [""; 0]);
}

#[tokio::test]
async fn a_write_that_is_alone_reads_the_tables_state_once() {
    let Host { store, a, .. } = &Host::new("PRIMARY KEY", "").await;
    run(a, "CALL flush('t')").await;
    let writer = a.writer("t").open().await.unwrap();
    let reads_of = |part| store.take_requests().iter().filter(|r| r.1.contains(part)).count();
    store.take_requests();
    writer.write(batch([(2, 2)])).await.unwrap();
    assert_eq!(reads_of("t/schema"), 1);

    // A statement also has to find its table, and its log folder.
    run(a, "INSERT INTO t VALUES (3, 3)").await;
    assert_eq!(reads_of("realtime-owner"), 2);
}

#[tokio::test]
async fn a_key_query_is_estimated_to_be_small_however_much_is_unflushed() {
    let Host { a, .. } = &Host::new("PRIMARY KEY", "").await;
    run(a, "INSERT INTO t SELECT value, 1 FROM range(20000)").await;
    let settings = "SET datafusion.execution.target_partitions = 4;
        SET datafusion.execution.use_row_number_estimates_to_optimize_partitioning = true";
    run(a, settings).await;
    let plan = rows(a, "EXPLAIN SELECT * FROM t WHERE id = 7").await.concat();
    assert!(plan.contains("PaimonRealtimeExec") && !plan.contains("Repartition"), "{plan}");
}

#[tokio::test]
async fn more_unflushed_keys_than_fit_in_memory_still_replace_their_rows() {
    for key in ["id", "name, id"] {
        let warehouse = TestWarehouse::new();
        let db = warehouse.connect().await;
        let script = format!(
            "CREATE TABLE t (id BIGINT, name STRING, n BIGINT, PRIMARY KEY ({key}))
             WITH ('realtime.enabled' = 'true', 'bucket' = '1');
             INSERT INTO t SELECT value, concat('k', value % 3), 1 FROM range(3000);
             CALL flush('t');
             INSERT INTO t SELECT value, concat('k', value % 3), 0 FROM range(0, 40000, 2);
             DELETE FROM t WHERE id = 1"
        );
        run(&db, &script).await;

        let runtime = RuntimeEnvBuilder::new().with_memory_limit(128 << 10, 1.0).build_arc();
        let config = SessionConfig::new().with_target_partitions(1);
        let context = SessionContext::new_with_config_rt(config, runtime.unwrap());
        let pool = Arc::clone(&context.runtime_env().memory_pool);
        let small = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
        let totals = try_rows(&small, "SELECT count(*), sum(n) FROM t").await;
        assert_eq!(totals.unwrap(), ["21499 1499"], "{key}");
        assert_eq!(pool.reserved(), 0);
    }
}

#[tokio::test]
async fn a_batch_of_unflushed_rows_does_not_hold_the_strings_of_all_before_it() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let script =
        "CREATE TABLE t (id BIGINT PRIMARY KEY, s STRING) WITH ('realtime.enabled' = 'true');
                  INSERT INTO t SELECT value / 3, repeat('x', 100) FROM range(60000);
                  SET datafusion.execution.target_partitions = 1";
    run(&db, script).await;
    let batches = db.sql("SELECT s FROM t").await.unwrap().collect().await.unwrap();
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 20000);
    assert!(batches.iter().all(|batch| batch.get_array_memory_size() < 4 << 20));
}
