//! A statement, stream or writer that is dropped gives back its tasks, memory and files.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::StreamExt;
use headwater::Headwater;
use tempfile::TempDir;
use tokio::runtime::Handle;

use crate::support::{TestWarehouse, rows, run, try_rows, walk};

/// Keys out of order, so that they are sorted, and enough of them for several files.
const ROWS: &str = "SELECT value * 7 % 3000, value FROM range(3000)";
const TOTALS: &str = "SELECT count(*), sum(n) FROM t";

struct Trial {
    warehouse: TestWarehouse,
    spills: TempDir,
    runtime: Arc<RuntimeEnv>,
    db: Headwater,
}

impl Trial {
    async fn new(definition: &str) -> Self {
        let (warehouse, spills) = (TestWarehouse::new(), TempDir::new().unwrap());
        let runtime = RuntimeEnvBuilder::new().with_temp_file_path(spills.path());
        let runtime = runtime.with_memory_limit(64 << 20, 1.0).build_arc().unwrap();
        let config = SessionConfig::new().with_target_partitions(2).with_batch_size(512);
        let context = SessionContext::new_with_config_rt(config, Arc::clone(&runtime));
        let db = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
        let insert = format!("INSERT INTO t {ROWS}");
        run(&db, &format!("CREATE TABLE t {definition}; {insert}; {insert}")).await;
        Self { warehouse, spills, runtime, db }
    }

    /// Tasks end at their next turn, and a sync that has begun is waited for.
    async fn check_all_is_free(&self, after: &str) {
        let held = || {
            let tasks = Handle::current().metrics().num_alive_tasks();
            let spills = walk(self.spills.path()).len();
            (tasks, self.runtime.memory_pool.reserved(), spills)
        };
        for _ in (0..6000).take_while(|_| held() != (0, 0, 0)) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(held(), (0, 0, 0), "tasks, bytes and spill files after {after}");
        assert_eq!(self.db.metrics().rows_remaining, 0, "after {after}");
        let orphans = "CALL remove_orphan_files('t', older_than => now(), dry_run => true)";
        assert_eq!(rows(&self.db, orphans).await, [""; 0], "after {after}");
        let database = std::path::Path::new(self.warehouse.path()).join("default.db");
        let is_known = |path: &std::path::PathBuf| {
            // The next `CREATE` or `DROP` sweeps up a folder that was on its way out.
            path.to_str().unwrap().contains("/.dropped-")
                || ["t", "copy"].iter().any(|table| path.starts_with(database.join(table)))
        };
        assert_eq!(walk(&database).into_iter().find(|path| !is_known(path)), None, "after {after}");
    }

    /// Drops the statement later and later, until it has had its effect.
    async fn cancel_everywhere(&self, sql: &str) {
        let before = (self.warehouse.files("t"), rows(&self.db, TOTALS).await);
        for waits in (0..).map(|step| 1.6_f64.powi(step) as usize) {
            let outcome = cancel_after(waits, try_rows(&self.db, sql)).await;
            self.check_all_is_free(&format!("{waits} waits of {sql}")).await;
            if outcome.transpose().unwrap().is_some() || self.warehouse.files("t") != before.0 {
                assert!(waits > 1, "{sql} was never cancelled");
                return run(&self.db, "CALL verify('t')").await;
            }
            assert_eq!(rows(&self.db, TOTALS).await, before.1, "{sql}");
        }
    }
}

/// The future's output, unless it has to wait this often first.
async fn cancel_after<T>(mut waits: usize, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    let poll = poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Pending => {
            waits -= 1;
            if waits == 0 { Poll::Ready(None) } else { Poll::Pending }
        }
        ready => ready.map(Some),
    });
    poll.await
}

#[tokio::test]
async fn a_cancelled_statement_leaves_nothing_behind() {
    let key =
        "(id BIGINT PRIMARY KEY, n BIGINT) WITH ('bucket' = '2', 'write-buffer-size' = '32kb'";
    let indexed =
        format!("{key}, 'deletion-vectors.enabled' = 'true', 'pk-btree.index.columns' = 'n')");
    let (insert, update) = (format!("INSERT INTO t {ROWS}"), "UPDATE t SET n = n + 1");
    let query = "SELECT * FROM t a JOIN t b USING (id) ORDER BY a.n";
    let copy = "CREATE TABLE IF NOT EXISTS copy AS SELECT * FROM t";
    for (definition, statements) in [
        (format!("{key})"), vec![query, &insert, update, "CALL compact('t')"]),
        (indexed, vec!["CALL rebuild_index('t')"]),
        ("(id BIGINT, n BIGINT)".into(), vec![update, copy]),
    ] {
        let trial = Trial::new(&definition).await;
        for sql in statements {
            trial.cancel_everywhere(sql).await;
        }
    }
}

#[tokio::test]
async fn a_dropped_stream_or_writer_leaves_nothing_behind() {
    let trial =
        Trial::new("(id BIGINT PRIMARY KEY, n BIGINT) WITH ('write-buffer-size' = '32kb')").await;
    let (db, files) = (&trial.db, trial.warehouse.files("t"));
    for sql in ["SELECT * FROM t", "SELECT * FROM t ORDER BY n", "SELECT * FROM changelog('t', 0)"]
    {
        let mut batches = db.sql(sql).await.unwrap().execute_stream().await.unwrap();
        batches.next().await.unwrap().unwrap();
        drop(batches);
        trial.check_all_is_free(sql).await;
    }

    let writer = db.writer("t").open().await.unwrap();
    for batch in db.sql("SELECT * FROM t ORDER BY -id").await.unwrap().collect().await.unwrap() {
        writer.write(batch).await.unwrap();
    }
    assert_ne!(trial.warehouse.files("t"), files, "the writer has written no file");
    drop(writer);
    trial.check_all_is_free("a writer").await;
    assert_eq!(trial.warehouse.files("t"), files);
}
