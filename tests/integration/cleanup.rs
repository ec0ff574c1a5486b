//! Expiry, orphan removal and erasure: what they take, what they leave, and how they fail.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use headwater::{Clock, ErrorKind, Headwater};

use crate::model::MODES;
use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, rows, run, try_rows, walk};

const EXPIRE: &str = "CALL expire_snapshots('t', retain_max => 1, retain_min => 1)";
const SWEEP: &str = "CALL remove_orphan_files('t', older_than => now())";
const THREE_VERSIONS: &str = "CREATE TABLE t (id INT); INSERT INTO t VALUES (1);
    INSERT OVERWRITE t VALUES (2); INSERT OVERWRITE t VALUES (3)";

async fn warehouse_with(script: &str) -> (TestWarehouse, Headwater) {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, script).await;
    (warehouse, db)
}

async fn store_with(script: &str) -> (TestStore, Headwater) {
    let store = TestStore::default();
    let db = store.connect().await;
    run(&db, script).await;
    (store, db)
}

fn in_table(warehouse: &TestWarehouse, path: &str) -> PathBuf {
    Path::new(warehouse.path()).join("default.db/t").join(path)
}

fn put(path: PathBuf, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn age_two_days(folder: impl AsRef<Path>) {
    let then = SystemTime::now() - Duration::from_secs(2 * 24 * 3600);
    for path in walk(folder.as_ref()) {
        fs::File::open(path).unwrap().set_modified(then).unwrap();
    }
}

fn data_files(warehouse: &TestWarehouse) -> Vec<String> {
    warehouse.files("t").into_iter().filter(|file| file.ends_with(".parquet")).collect()
}

#[tokio::test]
async fn a_tag_keeps_its_vectors() {
    let (warehouse, db) = warehouse_with(
        "CREATE TABLE t (id INT) WITH ('deletion-vectors.enabled' = 'true',
             'compaction.delete-ratio-threshold' = '1');
         INSERT INTO t VALUES (1), (2), (3); DELETE FROM t WHERE id = 2;
         CALL create_tag('t', 'q1'); INSERT OVERWRITE t VALUES (9)",
    )
    .await;
    run(&db, &format!("{EXPIRE}; {SWEEP}")).await;
    let tagged = "SELECT id FROM t VERSION AS OF 'q1' ORDER BY id";
    assert_eq!(rows(&warehouse.connect().await, tagged).await, ["1", "3"]);
    run(&db, "CALL delete_tag('t', 'q1')").await;
    assert_eq!(data_files(&warehouse).len(), 1);
    assert!(!warehouse.files("t").iter().any(|file| file.starts_with("index/")));
}

#[tokio::test]
async fn cleanup_sees_a_branch_even_if_another_engine_deleted_its_tag() {
    let (warehouse, db) = warehouse_with(
        "CREATE TABLE t (id INT); INSERT INTO t VALUES (1); CALL create_tag('t', 'v');
         CALL create_branch('t', 'b', 'v'); INSERT INTO t$branch_b VALUES (2);
         INSERT OVERWRITE t VALUES (3)",
    )
    .await;
    for tag in ["tag/tag-v", "branch/branch-b/tag/tag-v"] {
        fs::remove_file(in_table(&warehouse, tag)).unwrap();
    }
    run(&db, EXPIRE).await;
    age_two_days(warehouse.path());
    assert!(rows(&db, "CALL remove_orphan_files('t')").await.is_empty());
    let db = warehouse.connect().await;
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["3"]);
    assert_eq!(rows(&db, "SELECT * FROM t$branch_b ORDER BY id").await, ["1", "2"]);
}

#[tokio::test]
async fn an_escaped_partition_path_is_cleaned_on_disks_and_object_stores() {
    let script = format!(
        "CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p); INSERT INTO t VALUES (1, 'x/y 5%');
         INSERT OVERWRITE t VALUES (2, 'x/y 5%'); {EXPIRE}; {SWEEP}"
    );
    let ((warehouse, local), (store, remote)) =
        (warehouse_with(&script).await, store_with(&script).await);
    for (db, files) in [(local, data_files(&warehouse)), (remote, store.paths(".parquet").await)] {
        assert_eq!(rows(&db, "SELECT * FROM t").await, ["2 x/y 5%"]);
        assert!(matches!(&files[..], [only] if only.contains("p=x%2Fy 5%25/bucket-0/")));
    }
}

#[tokio::test]
async fn orphans_are_listed_with_their_bytes_and_only_old_ones_go() {
    let (warehouse, db) = warehouse_with(THREE_VERSIONS).await;
    let orphans = ["bucket-0/data-x.parquet", "index/index-x", "manifest/manifest-x", "tag/.x.tmp"];
    for path in orphans.iter().chain(&["README", "notes/bucket-0/plan"]) {
        put(in_table(&warehouse, path), "12345");
    }
    age_two_days(warehouse.path());
    put(in_table(&warehouse, "bucket-0/data-being-written.parquet"), "");
    let mut before = warehouse.files("t");

    let listed = orphans.map(|path| format!("{} 5", in_table(&warehouse, path).display()));
    assert_eq!(rows(&db, "CALL remove_orphan_files('t', dry_run => true)").await, listed);
    assert_eq!(warehouse.files("t"), before);
    assert_eq!(rows(&db, "CALL remove_orphan_files('default.*')").await, listed);
    before.retain(|file| !orphans.contains(&file.as_str()));
    assert_eq!(warehouse.files("t"), before);
}

#[tokio::test]
async fn unreadable_metadata_stops_cleanup_before_it_deletes_anything() {
    let script = format!(
        "{THREE_VERSIONS}; CALL create_tag('t', 'v', 1); CALL create_branch('t', 'b', 'v')"
    );
    let (warehouse, _) = warehouse_with(&script).await;
    put(in_table(&warehouse, "bucket-0/data-stray.parquet"), "");
    let before = warehouse.files("t");
    let is_needed = |file: &&String| {
        file.contains("snapshot-") || file.contains("tag-") || file.contains("manifest-list")
    };
    for file in before.iter().filter(is_needed) {
        let path = in_table(&warehouse, file);
        let content = fs::read(&path).unwrap();
        fs::write(&path, "{").unwrap();
        for call in [EXPIRE, SWEEP] {
            let error = try_rows(&warehouse.connect().await, call).await.unwrap_err();
            assert!(error.to_string().contains(file), "{file}: {error}");
            assert_eq!(warehouse.files("t"), before);
        }
        fs::write(&path, content).unwrap();
    }
}

#[tokio::test]
async fn a_damaged_tag_or_branch_can_be_deleted() {
    let (warehouse, db) =
        warehouse_with(&format!("{THREE_VERSIONS}; CALL create_branch('t', 'b')")).await;
    put(in_table(&warehouse, "tag/tag-v"), "{");
    put(in_table(&warehouse, "branch/branch-b/snapshot/snapshot-1"), "{");
    run(&db, &format!("CALL delete_tag('t', 'v'); CALL delete_branch('t', 'b'); {EXPIRE}")).await;
    assert_eq!(data_files(&warehouse).len(), 1);
}

#[tokio::test]
async fn the_next_run_finishes_an_expiry_that_failed_or_was_killed_at_any_step() {
    let (whole, _) = store_with(&format!("{THREE_VERSIONS}; {EXPIRE}")).await;
    for step in ["snapshot-1", "snapshot-2", ".parquet", "manifest-list", "cleanup/"] {
        for is_killed in [false, true] {
            let (store, db) = store_with(THREE_VERSIONS).await;
            if is_killed {
                let pause = store.pause(Request::Delete, step);
                tokio::select! {
                    _ = rows(&db, EXPIRE) => panic!("{step} was never deleted"),
                    () = pause.reached() => {}
                }
            } else {
                store.fail(Request::Delete, step, 1);
                assert_eq!(try_rows(&db, EXPIRE).await.unwrap_err().kind(), ErrorKind::Storage);
            }
            store.lapse_locks().await;
            let db = store.sibling().connect().await;
            for id in rows(&db, "SELECT snapshot_id FROM t$snapshots").await {
                assert_eq!(rows(&db, &format!("SELECT * FROM t VERSION AS OF {id}")).await, [id]);
            }
            run(&db, EXPIRE).await;
            assert_eq!(store.paths("").await.len(), whole.paths("").await.len(), "{step}");
        }
    }
}

#[tokio::test]
async fn a_failed_deletion_fails_no_write_and_the_next_write_finishes_it() {
    let (store, db) = store_with(
        "CREATE TABLE t (id INT) WITH ('snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '1');
         INSERT INTO t VALUES (1)",
    )
    .await;
    store.fail(Request::Delete, ".parquet", usize::MAX);
    run(&db, "INSERT OVERWRITE t VALUES (2)").await;
    assert_eq!(store.paths(".parquet").await.len(), 2);
    store.heal();
    run(&db, "INSERT OVERWRITE t VALUES (3)").await;
    assert_eq!(store.paths(".parquet").await.len(), 1);
}

#[tokio::test]
async fn a_tag_that_races_with_expiry_is_whole_or_refused() {
    let (tag, read) = ("CALL create_tag('t', 'v', 1)", "SELECT * FROM t VERSION AS OF 'v'");
    let (store, db) = store_with(THREE_VERSIONS).await;
    let (other, pause) =
        (store.sibling().connect().await, store.pause(Request::Delete, "snapshot-1"));
    tokio::join!(run(&db, EXPIRE), pause.meanwhile(unlocked(&store, run(&other, tag))));
    assert_eq!(rows(&store.sibling().connect().await, read).await, ["1"]);

    let (store, db) = store_with(THREE_VERSIONS).await;
    let (other, pause) = (store.sibling().connect().await, store.pause(Request::Put, "tag-v"));
    let expire = unlocked(&store, run(&other, EXPIRE));
    let (tagged, ()) = tokio::join!(try_rows(&db, tag), pause.meanwhile(expire));
    assert_eq!(tagged.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(rows(&db, "SELECT * FROM t$tags").await.is_empty());
}

/// Does `work` as another engine would, which knows nothing of our lock.
async fn unlocked(store: &TestStore, work: impl Future<Output = ()>) {
    store.lapse_locks().await;
    work.await;
}

#[tokio::test]
async fn cleanup_names_a_tag_that_came_too_late_and_was_not_taken_back() {
    let (store, db) = store_with(THREE_VERSIONS).await;
    let (other, pause) = (store.sibling().connect().await, store.pause(Request::Put, "tag-v"));
    let expire = async {
        unlocked(&store, run(&other, EXPIRE)).await;
        store.fail(Request::Get, "snapshot-1", 1);
    };
    let tag = try_rows(&db, "CALL create_tag('t', 'v', 1)");
    tokio::join!(tag, pause.meanwhile(expire)).0.unwrap_err();

    let db = store.sibling().connect().await;
    run(&db, "INSERT OVERWRITE t VALUES (4)").await;
    for call in [EXPIRE, SWEEP] {
        let error = try_rows(&db, call).await.unwrap_err().to_string();
        assert!(error.contains("the tag 'v' stops all cleanup"), "{error}");
    }
    run(&db, &format!("CALL delete_tag('t', 'v'); {EXPIRE}; {SWEEP}")).await;
    assert_eq!(store.paths(".parquet").await.len(), 1);
}

#[tokio::test]
async fn a_stalled_writer_withdraws_an_id_that_has_expired_and_redoes_its_statement() {
    for (held, expected) in
        [("INSERT INTO t VALUES (100)", "110"), ("UPDATE t SET n = n * 2", "20")]
    {
        for later in
            ["INSERT INTO t VALUES (7)", "INSERT INTO t VALUES (3); INSERT INTO t VALUES (4)"]
        {
            let (store, db) = store_with("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)").await;
            let (other, pause) =
                (store.sibling().connect().await, store.pause(Request::Put, "snapshot-2"));
            let rival = format!("INSERT INTO t VALUES (2); {later}; {EXPIRE}");
            tokio::join!(run(&db, held), pause.meanwhile(run(&other, &rival)));
            assert_eq!(rows(&other, "SELECT sum(n) FROM t").await, [expected]);
            assert!(store.paths("snapshot-2").await.is_empty());
        }
    }
}

#[tokio::test]
async fn a_write_whose_version_expires_while_it_is_planned_is_redone() {
    let (store, other) = store_with("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)").await;
    let store = store.sibling();
    let (db, pause) = (store.connect().await, store.pause(Request::Get, "manifest-list"));
    let rival = format!("INSERT INTO t VALUES (2); {EXPIRE}");
    tokio::join!(run(&db, "UPDATE t SET n = n * 2"), pause.meanwhile(run(&other, &rival)));
    assert_eq!(rows(&other, "SELECT sum(n) FROM t").await, ["6"]);
}

#[tokio::test]
async fn expiry_hides_no_conflict() {
    let inserts = (1..=6).map(|id| format!("INSERT INTO t VALUES ({id});")).collect::<String>();
    let (store, db) = store_with(&format!(
        "CREATE TABLE t (id INT) WITH ('deletion-vectors.enabled' = 'true', 'write-only' = 'true'); {inserts}"
    ))
    .await;
    let (other, pause) = (store.sibling().connect().await, store.pause(Request::Put, "snapshot-7"));
    let rival = format!("CALL compact('t'); INSERT INTO t VALUES (7); {EXPIRE}");
    tokio::join!(run(&db, "DELETE FROM t WHERE id = 2"), pause.meanwhile(run(&other, &rival)));
    assert_eq!(rows(&other, "SELECT count(*), sum(id) FROM t").await, ["6 26"]);
}

#[tokio::test]
async fn expiry_reads_what_changed_and_nothing_while_nothing_is_due() {
    let (store, db) = store_with(
        "CREATE TABLE t (p INT, n INT) PARTITIONED BY (p) WITH ('manifest.target-file-size' = '1b',
             'snapshot.num-retained.min' = '1');
         INSERT INTO t SELECT value, 0 FROM range(50); INSERT INTO t VALUES (7, 1)",
    )
    .await;
    store.take_requests();
    run(&db, "INSERT OVERWRITE t VALUES (7, 2)").await;
    let concerns_expiry = |path: &str| path.contains("EARLIEST") || path.contains("consumer");
    assert!(!store.take_requests().iter().any(|(_, path)| concerns_expiry(path)));

    assert_eq!(rows(&store.connect().await, EXPIRE).await, ["2 6"]);
    let reads = store
        .take_requests()
        .into_iter()
        .filter(|(request, path)| *request == Request::Get && path.contains("manifest"));
    assert!(reads.count() <= 10, "the manifests of untouched partitions were read");
}

#[derive(Debug)]
struct HoursAhead(i64);

impl Clock for HoursAhead {
    fn now_millis(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + self.0 * 3_600_000
    }
}

#[tokio::test]
async fn time_expires_snapshots_consumers_and_partitions() {
    let (warehouse, _) = warehouse_with(
        "CREATE TABLE t (p INT, n INT) PARTITIONED BY (p) WITH ('snapshot.num-retained.min' = '1',
             'consumer.expiration-time' = '3 h', 'partition.expiration-time' = '5 h',
             'partition.expiration-strategy' = 'update-time');
         INSERT INTO t VALUES (1, 1); INSERT INTO t VALUES (1, 2); INSERT INTO t VALUES (1, 3)",
    )
    .await;
    put(in_table(&warehouse, "consumer/consumer-job"), r#"{"nextSnapshot": 2}"#);
    let state =
        "SELECT (SELECT min(snapshot_id) FROM t$snapshots), (SELECT count(*) FROM t$consumers),
                        (SELECT min(p) FROM t)";
    for (hours, expected) in [(2, "2 1 1"), (4, "4 0 1"), (6, "5 0 2")] {
        let db = Headwater::builder(warehouse.path()).clock(Arc::new(HoursAhead(hours)));
        let db = db.open().await.unwrap();
        run(&db, "INSERT INTO t VALUES (2, 0)").await;
        assert_eq!(rows(&db, state).await, [expected], "after {hours} hours");
    }
}

#[tokio::test]
async fn external_paths_are_cleaned_without_harm_to_a_table_that_shares_them() {
    let outside = TestWarehouse::new();
    let count = || walk(Path::new(outside.path())).len();
    let options = format!(
        "WITH ('data-file.external-paths' = 'file://{0}/data', 'global-index.external-path' = 'file://{0}/index',
               'data-file.external-paths.strategy' = 'round-robin')",
        outside.path()
    );
    let (_warehouse, db) = warehouse_with(&format!(
        "CREATE TABLE t (id INT) {options}; CREATE TABLE u (id INT) {options}; INSERT INTO u VALUES (7);
         INSERT INTO t VALUES (1); INSERT OVERWRITE t VALUES (2); {EXPIRE}"
    ))
    .await;
    assert_eq!(count(), 2);
    // Only its name can show that a file is an orphan of this table.
    let own = rows(&db, "SELECT file_path FROM t$files").await.remove(0);
    let own = own.rsplit('/').next().unwrap().replace("-0.parquet", "-9.parquet");
    for stray in [&format!("data/bucket-0/{own}"), "data/bucket-0/data-x.parquet"] {
        put(Path::new(outside.path()).join(stray), "");
    }
    age_two_days(outside.path());
    assert_eq!(rows(&db, "CALL remove_orphan_files('t')").await.len(), 1);
    run(&db, "INSERT OVERWRITE t VALUES (3); DROP TABLE t").await;
    assert_eq!(count(), 2);
    assert_eq!(rows(&db, "SELECT * FROM u").await, ["7"]);
}

#[tokio::test]
async fn an_external_path_that_cannot_be_reached_stops_no_cleanup() {
    let outside = TestWarehouse::new();
    let (_warehouse, db) = warehouse_with(&format!(
        "CREATE TABLE t (id INT) WITH ('data-file.external-paths' = 'hdfs://unused/t,file://{}',
             'data-file.external-paths.strategy' = 'specific-fs',
             'data-file.external-paths.specific-fs' = 'file');
         INSERT INTO t VALUES (1); INSERT OVERWRITE t VALUES (2); {EXPIRE}; {SWEEP}",
        outside.path()
    ))
    .await;
    assert_eq!(walk(Path::new(outside.path())).len(), 1);
    run(&db, "DROP TABLE t").await;
    assert_eq!(walk(Path::new(outside.path())).len(), 0);
}

#[tokio::test]
async fn a_file_on_none_of_the_tables_paths_is_never_deleted() {
    let outside = TestWarehouse::new();
    let (warehouse, db) = warehouse_with(&format!(
        "CREATE TABLE t (id INT); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);
         CALL compact('t', compact_strategy => 'full', options => 'data-file.external-paths=file://{},\
             data-file.external-paths.strategy=round-robin');
         INSERT OVERWRITE t VALUES (3)",
        outside.path()
    ))
    .await;
    #[cfg(unix)]
    std::os::unix::fs::symlink(
        format!("{}/bucket-0", outside.path()),
        in_table(&warehouse, "bucket-9"),
    )
    .unwrap();
    run(&db, &format!("{EXPIRE}; {SWEEP}; DROP TABLE t")).await;
    assert_eq!(walk(Path::new(outside.path())).len(), 1);
}

/// The files of `t` that have `text`, once manifests are decompressed.
fn files_with(warehouse: &TestWarehouse, text: &str) -> Vec<String> {
    const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
    let has_text = |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    let mut files = warehouse.files("t");
    files.retain(|file| {
        let bytes = fs::read(in_table(warehouse, file)).unwrap();
        let mut frames = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(ZSTD_MAGIC));
        has_text(&bytes)
            || frames.any(|at| {
                let mut frame = Vec::new();
                let _ = zstd::stream::copy_decode(&bytes[at..], &mut frame);
                has_text(&frame)
            })
    });
    files
}

#[tokio::test(flavor = "multi_thread")]
async fn purge_leaves_no_trace_of_a_deleted_row() {
    for mode in MODES.iter().filter(|mode| mode.can_delete()) {
        let (warehouse, db) = warehouse_with(&format!(
            "{}; INSERT INTO t VALUES (0, 1, 1, 'kept', 0), (0, 2, 2, 'secret', 0), (1, 3, 3, 'kept', 0);
             CALL compact('t'); DELETE FROM t WHERE id = 2",
            mode.create_table()
        ))
        .await;
        let before = warehouse.files("t");
        run(&db, "CALL purge('t', dry_run => true)").await;
        assert_eq!(warehouse.files("t"), before);
        assert!(files_with(&warehouse, "secret").iter().any(|file| file.starts_with("manifest/")));
        assert_eq!(rows(&db, "CALL purge('t')").await.len(), 3, "{}", mode.name);
        assert_eq!(files_with(&warehouse, "secret"), [""; 0], "{}", mode.name);
        assert_eq!(rows(&db, "SELECT id FROM t ORDER BY id").await, ["1", "3"]);
    }
}

#[tokio::test]
async fn purge_names_exactly_what_still_holds_a_deleted_row() {
    let (warehouse, db) = warehouse_with(
        "CREATE TABLE t (id INT PRIMARY KEY, s STRING) WITH ('bucket' = '1');
         INSERT INTO t VALUES (1, 'kept'); CALL create_tag('t', 'clean'); CALL create_branch('t', 'own', 'clean');
         INSERT INTO t$branch_own VALUES (5, 'its own');
         INSERT INTO t VALUES (2, 'secret'); CALL create_tag('t', 'v'); CALL create_branch('t', 'b', 'v');
         INSERT INTO t VALUES (3, 'secret'); CALL rollback('t', 2); DELETE FROM t WHERE id = 2",
    )
    .await;
    put(in_table(&warehouse, "consumer/consumer-job"), r#"{"nextSnapshot": 2}"#);
    let held =
        ["files held by tag v 1", "files held by checkpoint job 2", "files held by branch b 1"];
    assert_eq!(rows(&db, "CALL purge('t', dry_run => true)").await[3..6], held);
    assert_eq!(rows(&db, "CALL purge('t')").await[3..], held);

    fs::remove_file(in_table(&warehouse, "consumer/consumer-job")).unwrap();
    run(&db, "CALL delete_branch('t', 'b'); CALL delete_tag('t', 'v')").await;
    assert_eq!(rows(&db, "CALL purge('t')").await.len(), 3);
    assert_eq!(files_with(&warehouse, "secret"), [""; 0]);
}

#[tokio::test]
async fn verify_reports_every_problem_whatever_is_cached() {
    let (warehouse, db) = warehouse_with(
        "CREATE TABLE t (p INT, id INT, PRIMARY KEY (p, id)) PARTITIONED BY (p)
             WITH ('bucket' = '1', 'deletion-vectors.enabled' = 'true');
         INSERT INTO t SELECT value % 3, value FROM range(30); DELETE FROM t WHERE id = 2;
         SELECT * FROM t; CALL verify('t')",
    )
    .await;
    let files = warehouse.files("t");
    let damaged = ["p=0/", "p=1/", "index/"]
        .map(|folder| files.iter().find(|f| f.starts_with(folder)).unwrap());
    let [missing, short, flipped] = damaged.map(|file| in_table(&warehouse, file));
    fs::remove_file(missing).unwrap();
    fs::write(short, "PAR1").unwrap();
    let mut vectors = fs::read(&flipped).unwrap();
    *vectors.last_mut().unwrap() ^= 1;
    fs::write(flipped, vectors).unwrap();

    let error = try_rows(&db, "CALL verify('t')").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(damaged.iter().all(|file| error.to_string().contains(*file)), "{error}");
}

#[tokio::test]
async fn verify_finds_keys_in_the_wrong_bucket_or_order() {
    let (warehouse, db) = warehouse_with(
        "CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b)) WITH ('bucket' = '2', 'bucket-key' = 'a');
         INSERT INTO t SELECT value, -value FROM range(20)",
    )
    .await;
    let path = in_table(&warehouse, "schema/schema-0");
    let schema: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let edits = [
        ("/options/bucket-key", serde_json::json!("b"), "belongs in another bucket"),
        ("/primaryKeys", serde_json::json!(["b", "a"]), "not in ascending order"),
    ];
    for (pointer, value, problem) in edits {
        let mut edited = schema.clone();
        *edited.pointer_mut(pointer).unwrap() = value;
        fs::write(&path, edited.to_string()).unwrap();
        let error = try_rows(&db, "CALL verify('t')").await.unwrap_err().to_string();
        assert_eq!(error.matches(problem).count(), 2, "{error}");
    }
}

#[tokio::test]
async fn a_write_whose_files_were_taken_for_orphans_fails() {
    let (store, db) = store_with("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)").await;
    let (other, pause) = (store.sibling().connect().await, store.pause(Request::Put, "manifest-"));
    let sweep = async {
        while store.paths(".parquet").await.len() < 2 {
            tokio::task::yield_now().await;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
        // Its lists are not there yet, so nothing shows that it is under way.
        run(&other, SWEEP).await;
    };
    let lists = [0, 1].map(|_| store.pause(Request::Put, "manifest-"));
    let [first, second] = lists;
    let held = pause.meanwhile(first.meanwhile(second.meanwhile(sweep)));
    let (written, ()) = tokio::join!(try_rows(&db, "INSERT INTO t VALUES (2)"), held);
    assert!(written.unwrap_err().to_string().contains("was deleted or moved while the write ran"));
    assert_eq!(rows(&other, "SELECT * FROM t").await, ["1"]);
    run(&other, "CALL verify('t')").await;
}

#[tokio::test]
async fn a_branch_that_was_killed_while_it_was_made_is_absent_and_can_be_made_again() {
    let create = "CALL create_branch('t', 'b', 'v')";
    for step in ["branch-b/tag", "branch-b/snapshot/LATEST", "branch-b/schema/schema-0"] {
        let script = "CALL create_tag('t', 'v', 2)";
        let (store, db) = store_with(&format!("{THREE_VERSIONS}; {script}")).await;
        let pause = store.pause(Request::Put, step);
        tokio::select! {
            _ = rows(&db, create) => panic!("{step} was never written"),
            () = pause.reached() => {}
        }
        store.lapse_locks().await;
        let db = store.sibling().connect().await;
        assert!(rows(&db, "SELECT * FROM t$branches").await.is_empty(), "{step}");
        run(&db, &format!("{EXPIRE}; {create}")).await;
        assert_eq!(rows(&db, "SELECT * FROM t$branch_b").await, ["2"], "{step}");
    }
}

#[tokio::test]
async fn a_checkpoint_that_another_engine_moves_on_holds_no_snapshot_back() {
    let script = format!("{THREE_VERSIONS}; CALL save_checkpoint('t', 'job', 1)");
    let (warehouse, db) = warehouse_with(&script).await;
    run(&db, EXPIRE).await;
    assert_eq!(rows(&db, "SELECT min(snapshot_id) FROM t$snapshots").await, ["1"]);
    put(in_table(&warehouse, "consumer/consumer-job"), r#"{"nextSnapshot": 4}"#);
    run(&db, EXPIRE).await;
    assert_eq!(rows(&db, "SELECT snapshot_id FROM t$snapshots").await, ["3"]);
    assert_eq!(rows(&db, "SELECT consumer_id FROM t$consumers").await, ["job"]);
}
