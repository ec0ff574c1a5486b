//! Queries, writes and flushes that overlap. Most races hold a request to the object store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use datafusion::physical_plan::collect;
use headwater::realtime::{
    DurableStoreFactory, RealtimeStore, RealtimeStoreFactory, RealtimeView, StoreRequest,
    StoreWrite,
};
use headwater::{Error, ErrorKind, Headwater, HeadwaterBuilder, Result};
use tempfile::TempDir;

use super::{contents, create_table, store_files};
use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, cells, rows, run, try_rows};
use crate::writer::batch;

const SNAPSHOT: &str = "snapshot/snapshot-";
const SUMS: &str = ", 'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum'";

/// Two connections to one bucket that share a realtime folder. `store` is the first one's.
pub struct Host {
    pub store: TestStore,
    pub a: Headwater,
    pub b: Headwater,
    _folder: TempDir,
}

pub fn builder(store: &TestStore, folder: &TempDir) -> HeadwaterBuilder {
    let builder = Headwater::builder("memory://test/warehouse");
    builder.object_store(Arc::new(store.clone())).realtime_dir(folder.path())
}

impl Host {
    /// With the row `1 1` unflushed.
    pub async fn new(key: &str, options: &str) -> Self {
        let (store, folder) = (TestStore::default(), TempDir::new().unwrap());
        let a = builder(&store, &folder).open().await.unwrap();
        let b = builder(&store.sibling(), &folder).open().await.unwrap();
        run(&b, &format!("{}; INSERT INTO t VALUES (1, 1)", create_table(key, options))).await;
        Self { store, a, b, _folder: folder }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_see_whole_acknowledged_writes_once_while_flushes_run() {
    let vectors = format!("{SUMS}, 'deletion-vectors.enabled' = 'true'");
    for (key, options) in [("", ""), ("PRIMARY KEY", SUMS), ("PRIMARY KEY", &vectors)] {
        let warehouse = TestWarehouse::new();
        let db = warehouse.connect().await;
        run(&db, &create_table(key, options)).await;
        let acknowledged = Arc::new(AtomicI64::new(0));
        let (writer, written) = (db.writer("t").open().await.unwrap(), Arc::clone(&acknowledged));
        let writing = tokio::spawn(async move {
            for _ in 0..150 {
                writer.write(batch([(1, 1), (2, 1), (3, 1)])).await.unwrap();
                written.fetch_add(3, Ordering::SeqCst);
            }
        });
        let flush = async |db: Headwater| {
            while !writing.is_finished() {
                rows(&db, "CALL flush('t')").await;
                tokio::task::yield_now().await;
            }
        };
        let query = async |db: Headwater| {
            while !writing.is_finished() {
                let before = acknowledged.load(Ordering::SeqCst);
                let sum = &rows(&db, "SELECT coalesce(sum(n), 0) FROM t").await[0];
                let (sum, after) = (sum.parse().unwrap(), acknowledged.load(Ordering::SeqCst));
                assert!((before..=after + 3).contains(&sum) && sum % 3 == 0, "{before} {sum}");
                tokio::task::yield_now().await;
            }
        };
        let other = warehouse.connect().await;
        tokio::join!(flush(db.clone()), flush(other.clone()), query(db.clone()), query(other));
        writing.await.unwrap();
        assert_eq!(rows(&db, "SELECT sum(n) FROM t").await, ["450"]);
    }
}

#[tokio::test]
async fn writes_and_queries_go_on_during_each_step_of_a_flush() {
    for step in ["bucket-0/data", ".offsets", SNAPSHOT, "LATEST"] {
        let Host { store, a, b, _folder } =
            Host::new("PRIMARY KEY", &format!("{SUMS}, 'deletion-vectors.enabled' = 'true'")).await;
        let meanwhile = store.pause(Request::Put, step).meanwhile(async {
            assert_eq!(contents(&b).await, ["1 1"], "{step}");
            run(&b, "INSERT INTO t VALUES (1, 10)").await;
            assert_eq!(contents(&b).await, ["1 11"], "{step}");
        });
        tokio::join!(run(&a, "CALL flush('t')"), meanwhile);
        assert_eq!(contents(&a).await, ["1 11"]);
        assert_eq!(rows(&a, "SELECT unflushed_rows FROM t$realtime").await, ["1"]);
    }
}

#[tokio::test]
async fn a_flush_at_any_point_of_planning_a_query_loses_and_repeats_nothing() {
    for skipped in 0..2 {
        let Host { store, a, b, _folder } = Host::new("", "").await;
        let frame = a.sql("SELECT sum(n) FROM t").await.unwrap();
        // The owner file is read just before the view is taken, and the schema just after.
        let owner = store.pause(Request::Get, "realtime-owner");
        let flush = run(&b, "INSERT INTO t VALUES (2, 10); CALL flush('t')");
        let interfere = async {
            match skipped {
                0 => owner.meanwhile(flush).await,
                _ => {
                    let next = owner.meanwhile(async { store.pause(Request::Get, "snapshot") });
                    next.await.meanwhile(flush).await;
                }
            }
        };
        let (found, ()) = tokio::join!(frame.collect(), interfere);
        assert_eq!(cells(&found.unwrap()), [["11"]]);
    }
}

#[tokio::test]
async fn a_planned_query_keeps_its_rows_when_their_log_is_freed() {
    let Host { a, b, _folder, .. } = Host::new("PRIMARY KEY", "").await;
    run(&a, "INSERT INTO t SELECT value, 1 FROM range(20000)").await;
    let frame = a.sql("SELECT sum(n) FROM t").await.unwrap();
    let plan = frame.create_physical_plan().await.unwrap();
    assert_eq!(store_files(&a, "index").await.len(), 1);
    run(&b, "INSERT INTO t VALUES (1, 5); CALL flush('t')").await;
    assert_eq!(store_files(&a, "index").await.len(), 0);
    assert_eq!(cells(&collect(plan, a.context().task_ctx()).await.unwrap()), [["20000"]]);
    assert_eq!(rows(&a, "SELECT memory_bytes FROM t$realtime").await, ["0"]);
}

#[tokio::test]
async fn a_flush_that_fails_or_loses_its_reply_is_repeated_without_harm() {
    for step in [Some("bucket-0/data"), Some(".offsets"), Some("manifest"), Some(SNAPSHOT), None] {
        let Host { store, a, b, _folder } = Host::new("", "").await;
        match step {
            Some(step) => store.fail(Request::Put, step, usize::MAX),
            None => store.lose_reply(SNAPSHOT),
        }
        let outcome = try_rows(&a, "CALL flush('t')").await;
        assert!(outcome.is_err() || step.is_none());
        run(&b, "INSERT INTO t VALUES (2, 2)").await;
        assert_eq!(contents(&b).await, ["1 1", "2 2"]);
        run(&b, "CALL flush('t')").await;
        assert_eq!(rows(&b, "SELECT sum(record_count) FROM t$files").await, ["2"]);
    }
}

#[tokio::test]
async fn a_compaction_during_a_flush_keeps_rows_and_offsets() {
    let Host { store, a, b, _folder } = Host::new("PRIMARY KEY", SUMS).await;
    run(&a, "CALL flush('t'); INSERT INTO t VALUES (1, 10)").await;
    let compaction = store.pause(Request::Put, SNAPSHOT).meanwhile(run(&b, "CALL compact('t')"));
    tokio::join!(run(&a, "CALL flush('t')"), compaction);
    run(&b, "CALL compact('t'); INSERT INTO t VALUES (1, 100)").await;
    assert_eq!(contents(&a).await, ["1 111"]);
    assert_eq!(rows(&a, "SELECT committed_offset, next_offset FROM t$realtime").await, ["2 3"]);
}

#[tokio::test]
async fn another_folder_is_refused_until_it_takes_over() {
    let Host { store, a, _folder, .. } = Host::new("", "").await;
    let elsewhere = TempDir::new().unwrap();
    let other = builder(&store.sibling(), &elsewhere).open().await.unwrap();
    let refused = async |db: &Headwater| {
        try_rows(db, "INSERT INTO t VALUES (9, 9)").await.unwrap_err().to_string()
    };
    assert!(refused(&other).await.contains("take_over => true"));
    assert!(refused(&store.sibling().connect().await).await.contains("--realtime-dir"));
    assert_eq!(contents(&other).await, [""; 0]);

    // The first folder's flush lands after the other has begun to write.
    let take_over = "CALL flush('t', take_over => true); INSERT INTO t VALUES (2, 2)";
    let meanwhile = store.pause(Request::Put, SNAPSHOT).meanwhile(run(&other, take_over));
    tokio::join!(run(&a, "CALL flush('t')"), meanwhile);
    assert_eq!(contents(&other).await, ["1 1", "2 2"]);
    assert!(refused(&a).await.contains("take_over => true"));
    run(&other, "CALL flush('t')").await;
    assert_eq!(contents(&a).await, ["1 1", "2 2"]);
}

/// The durable store, which cannot free segments while `fails` is set.
#[derive(Debug)]
struct Stubborn<T> {
    inner: T,
    fails: Arc<AtomicBool>,
}

impl RealtimeStoreFactory for Stubborn<DurableStoreFactory> {
    fn open(&self, request: StoreRequest) -> Result<Arc<dyn RealtimeStore>> {
        Ok(Arc::new(Stubborn { inner: self.inner.open(request)?, fails: Arc::clone(&self.fails) }))
    }
}

impl RealtimeStore for Stubborn<Arc<dyn RealtimeStore>> {
    fn write(&self, write: &StoreWrite) -> Result<()> {
        self.inner.write(write)
    }

    fn seal(&self) -> Result<()> {
        self.inner.seal()
    }

    fn sealed_segments(&self) -> Result<Vec<Arc<dyn RealtimeView>>> {
        self.inner.sealed_segments()
    }

    fn view(&self) -> Result<Arc<dyn RealtimeView>> {
        self.inner.view()
    }

    fn advance_committed_offset(&self, end: i64) -> Result<()> {
        match self.fails.load(Ordering::SeqCst) {
            true => Err(Error::new(ErrorKind::Storage, "injected failure")),
            false => self.inner.advance_committed_offset(end),
        }
    }

    fn memory_usage(&self) -> usize {
        self.inner.memory_usage()
    }
}

#[tokio::test]
async fn a_store_that_fails_to_free_its_rows_repeats_none() {
    let (warehouse, fails) = (TestWarehouse::new(), Arc::new(AtomicBool::new(true)));
    let factory = Stubborn { inner: DurableStoreFactory::default(), fails: Arc::clone(&fails) };
    let builder = Headwater::builder(warehouse.path()).realtime_store(Arc::new(factory));
    let db = builder.open().await.unwrap();
    run(&db, &create_table("", "")).await;
    run(&db, "INSERT INTO t VALUES (1, 1); CALL flush('t'); INSERT INTO t VALUES (2, 2)").await;
    assert_eq!(db.metrics().upkeep_failures, 1);
    assert_eq!(contents(&db).await, ["1 1", "2 2"]);
    assert_eq!(store_files(&db, "log").await.len(), 2);

    fails.store(false, Ordering::SeqCst);
    assert_eq!(rows(&db, "CALL flush('t')").await, ["2 1"]);
    assert_eq!(contents(&db).await, ["1 1", "2 2"]);
    assert_eq!(store_files(&db, "log").await.len(), 1);
}
