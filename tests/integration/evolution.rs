//! Schema changes under random writes, races and failures.

use rand::Rng;

use crate::model::{MODES, Model, seeds, table_rows};
use crate::stores::{Request, TestStore};
use crate::support::{TestWarehouse, rows, run, try_rows};

#[tokio::test(flavor = "multi_thread")]
async fn no_change_alters_a_row_now_or_in_the_past() {
    let changes = [
        "ALTER TABLE t SET ('deletion-vectors.enabled' = 'true')",
        "ALTER TABLE t SET ('deletion-vectors.enabled' = 'false')",
        "ALTER TABLE t ALTER n TYPE BIGINT",
        "ALTER TABLE t ALTER n TYPE DOUBLE; ALTER TABLE t ALTER n TYPE INT",
        "ALTER TABLE t RENAME id TO k, ADD x INT FIRST; CALL compact('t'); \
         ALTER TABLE t DROP x, RENAME k TO id",
        "CALL rescale('t', 3)",
    ];
    // With vectors on, a write-only table hides new rows until it is compacted.
    let modes = MODES.iter().filter(|mode| !mode.options.contains("write-only"));
    for (mode, seed) in itertools::iproduct!(modes, seeds()) {
        let db = TestStore::default().connect().await;
        run(&db, &mode.create_table_with("snapshot.num-retained.min=1000")).await;
        let (mut model, mut history) = (Model::new(mode, seed), Vec::new());
        for _ in 0..5 {
            model.step(&db).await;
            model.step(&db).await;
            let latest = rows(&db, "SELECT max(snapshot_id) FROM t$snapshots").await.remove(0);
            history.push((latest, model.expected(|_| true)));
            let script = changes[model.random.random_range(0..changes.len())];
            for sql in script.split(';') {
                if let Err(error) = try_rows(&db, sql).await {
                    let excuses =
                        ["cannot go with", "no fixed number", "an index needs deletion vectors"];
                    assert!(
                        excuses.iter().any(|e| error.to_string().contains(e)),
                        "{sql}: {error}"
                    );
                }
            }
            assert_eq!(
                table_rows(&db, "t").await,
                model.expected(|_| true),
                "{}: {script}",
                mode.name
            );
        }
        for (snapshot, expected) in history.into_iter().filter(|(id, _)| id != "NULL") {
            let source = format!("t VERSION AS OF {snapshot}");
            assert_eq!(table_rows(&db, &source).await, expected, "{}: {source}", mode.name);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_loses_the_race_is_made_on_top_of_the_winner() {
    let store = TestStore::default();
    let (a, b) = (store.connect().await, store.sibling().connect().await);
    run(&a, "CREATE TABLE t (id INT)").await;
    let held = store.pause(Request::Put, "schema-1");
    tokio::join!(
        run(&a, "ALTER TABLE t ADD COLUMN a INT"),
        held.meanwhile(async {
            // As another engine would, which knows nothing of our lock.
            store.lapse_locks().await;
            run(&b, "ALTER TABLE t ADD COLUMN b INT; INSERT INTO t VALUES (1, 2)").await;
        }),
    );
    assert_eq!(rows(&a, "SELECT id, a, b FROM t").await, ["1 NULL 2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_value_written_during_the_check_is_checked_too() {
    let store = TestStore::default();
    let (a, b) = (store.connect().await, store.sibling().connect().await);
    run(&b, "CREATE TABLE t (n INT); INSERT INTO t VALUES (1)").await;
    let held = store.pause(Request::Get, "data-");
    let (narrowed, ()) = tokio::join!(
        try_rows(&a, "ALTER TABLE t ALTER n TYPE TINYINT"),
        held.meanwhile(run(&b, "INSERT INTO t VALUES (1000)")),
    );
    assert!(narrowed.unwrap_err().to_string().contains("'1000' does not fit"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_a_narrowing_change_overtakes_is_refused() {
    let store = TestStore::default();
    let (a, b) = (store.connect().await, store.sibling().connect().await);
    run(&a, "CREATE TABLE t (n BIGINT)").await;
    let writer = a.writer("t").open().await.unwrap();
    let batch = a.sql("SELECT 5000000000 AS n").await.unwrap().collect().await.unwrap().remove(0);
    writer.write(headwater::WriteBatch::new(batch)).await.unwrap();
    run(&b, "ALTER TABLE t ALTER n TYPE INT").await;
    let error = writer.close().await.unwrap_err().to_string();
    assert!(error.contains("column 'n' has just become INT"), "{error}");
    assert_eq!(rows(&b, "SELECT count(*) FROM t").await, ["0"]);
}

/// As Java leaves a table when it is told to switch vectors on without compacting.
#[tokio::test(flavor = "multi_thread")]
async fn files_from_before_vectors_are_still_merged() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let script = "
        CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH ('bucket' = '1',
            'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');
        INSERT INTO t SELECT value, 1 FROM range(5000);
        CALL compact('t');
        INSERT INTO t VALUES (1, 10);
        CALL compact('t', compact_strategy => 'minor', options => 'compaction.force-up-level-0=true');
        INSERT INTO t VALUES (1, 100)";
    run(&db, script).await;
    assert_eq!(rows(&db, "SELECT level FROM t$files ORDER BY 1").await, ["0", "5", "6"]);
    let schema = |id: i32| format!("{}/default.db/t/schema/schema-{id}", warehouse.path());
    let mut json: serde_json::Value =
        serde_json::from_slice(&std::fs::read(schema(0)).unwrap()).unwrap();
    json["options"]["deletion-vectors.enabled"] = "true".into();
    std::fs::write(schema(1), json.to_string()).unwrap();

    assert_eq!(rows(&db, "SELECT n FROM t WHERE id = 1").await, ["111"]);
    run(&db, "INSERT INTO t VALUES (1, 1000)").await;
    assert_eq!(rows(&db, "SELECT count(*), max(n) FROM t").await, ["5000 1111"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rename_on_an_object_store_happens_wholly_or_not_at_all() {
    for (request, path, name) in [
        (Request::Put, "/u/schema/unfinished", "t"),
        (Request::Put, "/t/schema/unfinished", "t"),
        (Request::Delete, "/u/schema/unfinished", "u"),
        (Request::Delete, "snapshot-2", "u"),
        (Request::Delete, "schema-0", "u"),
    ] {
        let store = TestStore::default();
        let db = store.connect().await;
        run(&db, "CREATE TABLE t (p STRING, n INT) PARTITIONED BY (p)").await;
        run(&db, "INSERT INTO t VALUES ('5% a/b', 1); INSERT INTO t VALUES ('c', 2)").await;
        store.fail(request, path, usize::MAX);
        assert_eq!(try_rows(&db, "ALTER TABLE t RENAME TO u").await.is_ok(), name == "u");
        store.heal();
        let other = if name == "t" { "u" } else { "t" };
        try_rows(&db, &format!("SELECT * FROM {other}")).await.unwrap_err();
        run(&db, &format!("DROP TABLE IF EXISTS {other}")).await;
        assert_eq!(store.paths(&format!("/{other}/")).await, [""; 0], "{path}");
        assert_eq!(rows(&db, &format!("SELECT sum(n) FROM {name}")).await, ["3"]);
    }
}

#[tokio::test]
async fn a_rename_keeps_its_source_if_the_store_only_pretends_to_copy() {
    let store = TestStore::default().losing_copies();
    let db = store.connect().await;
    run(&db, "CREATE TABLE t AS SELECT 1 AS n").await;
    let error = try_rows(&db, "ALTER TABLE t RENAME TO u").await.unwrap_err();
    assert!(error.to_string().contains("made no whole copy"), "{error}");
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
async fn show_create_table_gives_a_statement_that_makes_the_same_table() {
    let db = TestStore::default().connect().await;
    let create = r#"
        CREATE TABLE "My t" (day DATE DEFAULT DATE '2024-02-29', "Id" BIGINT COMMENT 'it''s',
            "primary" STRING NOT NULL DEFAULT 'a''b', "select" DECIMAL(5, 2) DEFAULT -1.5,
            at TIMESTAMP(3) WITH LOCAL TIME ZONE DEFAULT '2024-02-29 10:00:00.5',
            deep MAP<INT, ARRAY<ROW<"a b" BYTES NOT NULL COMMENT 'c', d TIME(3)>>>,
            PRIMARY KEY (day, "Id")) COMMENT 'all' PARTITIONED BY (day) WITH ('bucket' = '4')"#;
    let describe = r#"SELECT * EXCLUDE (update_time) FROM "My t$schemas""#;
    run(&db, create).await;
    let original = rows(&db, describe).await;
    let shown = rows(&db, r#"SHOW CREATE TABLE "My t""#).await.remove(0);
    run(&db, r#"DROP TABLE "My t""#).await;
    run(&db, shown.strip_prefix("paimon default My t ").unwrap()).await;
    assert_eq!(rows(&db, describe).await, original);

    run(&db, "CREATE VIEW v AS SELECT 1").await;
    assert_eq!(
        rows(&db, "SHOW CREATE TABLE v").await,
        ["paimon default v CREATE VIEW v AS SELECT 1"]
    );
}
