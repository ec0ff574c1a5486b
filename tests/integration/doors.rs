//! What must not be written, deleted, shared or hidden by a statement that means something else.

use std::fs;
use std::path::{Path, PathBuf};

use headwater::Headwater;

use crate::support::{TestWarehouse, rows, run, try_rows, walk};

const REALTIME: &str = "CREATE TABLE t (id INT PRIMARY KEY) WITH ('realtime.enabled' = 'true');
    INSERT INTO t VALUES (1); CALL flush('t'); INSERT INTO t VALUES (2)";

async fn refusal(db: &Headwater, sql: &str) -> String {
    try_rows(db, sql).await.expect_err(sql).to_string()
}

fn contents(folder: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = walk(Path::new(folder));
    files.sort();
    files.into_iter().map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

fn copy_folder(from: &str, to: &str) {
    for (file, content) in contents(from) {
        let copy = Path::new(to).join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, content).unwrap();
    }
}

#[tokio::test]
async fn copy_writes_nowhere_among_the_files_of_a_table() {
    let (warehouse, other) = (TestWarehouse::new(), TestWarehouse::new());
    let (db, stranger) = (warehouse.connect().await, other.connect().await);
    run(&db, "CREATE TABLE t AS SELECT 1 AS n").await;
    let (root, data) =
        (warehouse.path(), rows(&db, "SELECT file_path FROM t$files").await.remove(0));
    std::os::unix::fs::symlink(format!("{root}/default.db/t"), format!("{}/link", other.path()))
        .unwrap();
    let before = contents(root);
    for target in [
        data,
        format!("{root}/default.db/t/"),
        format!("file://{root}/default.db/t/snapshot/snapshot-2"),
        format!("{root}/out/../default.db/t/new/x.parquet"),
        format!("{}/link/x.parquet", other.path()),
    ] {
        for db in [&db, &stranger] {
            for explain in ["", "EXPLAIN ANALYZE"] {
                let sql = format!("{explain} COPY (SELECT 2) TO '{target}' STORED AS PARQUET");
                assert!(refusal(db, &sql).await.contains("among the files of"), "{sql}");
            }
        }
    }
    let bucket = format!("{root}/default.db/t/bucket-0/");
    run(&db, &format!("CREATE EXTERNAL TABLE x STORED AS PARQUET LOCATION '{bucket}'")).await;
    assert!(refusal(&db, "INSERT INTO x VALUES (2)").await.contains("among the files of"));
    assert_eq!(contents(root), before);
    assert_eq!(rows(&db, &format!("COPY t TO '{root}/export/t.csv'")).await, ["1"]);
}

#[tokio::test]
async fn a_read_only_connection_writes_nothing_in_the_warehouse() {
    let (warehouse, elsewhere) = (TestWarehouse::new(), TestWarehouse::new());
    let (db, root) = (warehouse.connect().await, warehouse.path());
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, s STRING) WITH ('realtime.enabled' = 'true');
        INSERT INTO t SELECT value, repeat('x', 1000) || value FROM range(4000)";
    run(&db, setup).await;
    drop(db);
    let index = walk(Path::new(root)).into_iter().find_map(|file| {
        file.ancestors()
            .filter(|p| p.is_dir())
            .find(|p| p.extension() == Some("index".as_ref()))
            .map(Path::to_owned)
    });
    fs::remove_dir_all(index.unwrap()).unwrap();
    let before = contents(root);
    let db = Headwater::builder(root).read_only(true).open().await.unwrap();
    assert_eq!(rows(&db, "SELECT count(*) FROM t WHERE id > 9").await, ["3990"]);
    run(&db, &format!("CALL verify('t'); COPY t TO '{}/t.csv'", elsewhere.path())).await;
    for sql in [
        &format!("COPY t TO '{root}/t.csv'"),
        "CALL flush('t')",
        "DROP TABLE t",
        "CALL create_tag('t', 'a')",
        "ALTER TABLE t RENAME TO u",
    ] {
        assert!(refusal(&db, sql).await.contains("read-only"), "{sql}");
    }
    db.close().await.unwrap();
    assert!(contents(root) == before);
}

#[tokio::test]
async fn a_warehouse_that_was_copied_without_its_logs_says_so() {
    let (original, whole, part) =
        (TestWarehouse::new(), TestWarehouse::new(), TestWarehouse::new());
    run(&original.connect().await, REALTIME).await;
    copy_folder(original.path(), whole.path());
    assert_eq!(rows(&whole.connect().await, "SELECT * FROM t ORDER BY id").await, ["1", "2"]);

    copy_folder(&format!("{}/default.db", original.path()), &format!("{}/default.db", part.path()));
    let db = part.connect().await;
    for sql in ["SELECT * FROM t", "INSERT INTO t VALUES (3)", "CALL verify('t')"] {
        assert!(refusal(&db, sql).await.contains("is gone, so rows that were never"), "{sql}");
    }
    run(&db, "CALL flush('t', take_over => true)").await;
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
async fn a_copied_table_does_not_share_the_store_and_a_moved_one_keeps_it() {
    let warehouse = TestWarehouse::new();
    let (db, folder) = (warehouse.connect().await, format!("{}/default.db", warehouse.path()));
    run(&db, REALTIME).await;
    fs::rename(format!("{folder}/t"), format!("{folder}/moved")).unwrap();
    // As a writer leaves it that has not noticed the move.
    copy_folder(&format!("{folder}/moved/metadata"), &format!("{folder}/t/metadata"));
    run(&db, "ALTER TABLE moved RENAME TO u").await;
    for copy in ["a", "b"] {
        copy_folder(&format!("{folder}/u"), &format!("{folder}/{copy}"));
    }
    for sql in ["SELECT * FROM a", "INSERT INTO a VALUES (9)"] {
        assert!(refusal(&db, sql).await.contains(&format!("it is a copy of {folder}/u")), "{sql}");
    }
    let script = "INSERT INTO u VALUES (3); CALL flush('a', take_over => true);
        INSERT INTO a VALUES (4); DROP TABLE b";
    run(&db, script).await;
    assert_eq!(rows(&db, "SELECT * FROM u ORDER BY id").await, ["1", "2", "3"]);
    assert_eq!(rows(&db, "SELECT * FROM a ORDER BY id").await, ["1", "2", "4"]);
}

#[tokio::test]
async fn an_external_table_has_its_unflushed_rows() {
    let (warehouse, other) = (TestWarehouse::new(), TestWarehouse::new());
    run(&warehouse.connect().await, REALTIME).await;
    let db = other.connect().await;
    let location = format!("{}/default.db/t", warehouse.path());
    run(&db, &format!("CREATE EXTERNAL TABLE x STORED AS PAIMON LOCATION '{location}'")).await;
    assert_eq!(rows(&db, "SELECT * FROM x ORDER BY id").await, ["1", "2"]);
}

#[tokio::test]
async fn drop_database_spares_what_is_not_a_whole_table() {
    let warehouse = TestWarehouse::new();
    let (db, folder) = (warehouse.connect().await, format!("{}/d.db", warehouse.path()));
    run(&db, "CREATE DATABASE d; CREATE TABLE d.t AS SELECT 1 AS n").await;
    fs::remove_dir_all(format!("{folder}/t/schema")).unwrap();
    let before = contents(&folder);
    assert!(refusal(&db, "DROP DATABASE d").await.contains("CASCADE"));
    assert_eq!(contents(&folder), before);
    run(&db, "DROP DATABASE d CASCADE").await;
    assert!(!Path::new(&folder).exists());
}

#[tokio::test]
async fn a_table_that_cannot_be_opened_hides_no_other() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE a (n INT); CREATE TABLE v (n BIGINT); CREATE TABLE z (n INT)").await;
    let schema = format!("{}/default.db/v/schema/schema-0", warehouse.path());
    fs::write(&schema, fs::read_to_string(&schema).unwrap().replace("BIGINT", "VARIANT")).unwrap();
    // It cannot be listed, whoever we are.
    let looped = format!("{}/default.db/loop", warehouse.path());
    std::os::unix::fs::symlink(&looped, &looped).unwrap();

    let db = warehouse.connect().await;
    let listed = rows(&db, "SHOW TABLES").await.join("\n");
    assert!(["a", "v", "z"].iter().all(|t| listed.contains(&format!("default {t} "))), "{listed}");
    assert_eq!(rows(&db, "SHOW COLUMNS FROM z").await.len(), 1);
    let described = "SELECT table_name FROM information_schema.columns WHERE column_name = 'n'";
    assert_eq!(rows(&db, &format!("{described} ORDER BY 1")).await, ["a", "z"]);
    assert!(refusal(&db, "SELECT * FROM v").await.contains("VARIANT"));
}

#[tokio::test]
async fn orphan_removal_spares_the_files_of_another_warehouse_on_an_external_path() {
    let (one, two, shared) = (TestWarehouse::new(), TestWarehouse::new(), TestWarehouse::new());
    let create = format!(
        "CREATE TABLE t WITH ('data-file.external-paths' = 'file://{}',
            'data-file.external-paths.strategy' = 'round-robin') AS SELECT 1 AS n",
        shared.path()
    );
    let (one, two) = (one.connect().await, two.connect().await);
    run(&one, &create).await;
    run(&two, &create).await;
    run(&one, "CALL remove_orphan_files('t', older_than => now()); CALL purge('t'); DROP TABLE t")
        .await;
    assert_eq!(rows(&two, "SELECT sum(n) FROM t").await, ["1"]);
    assert_eq!(walk(Path::new(shared.path())).len(), 1);
}

#[tokio::test]
async fn purge_leaves_no_folder_that_names_a_deleted_partition() {
    let warehouse = TestWarehouse::new();
    let script = "CREATE TABLE t (email STRING, n INT) PARTITIONED BY (email);
        INSERT INTO t VALUES ('ann', 1), ('bob', 2); DELETE FROM t WHERE email = 'ann';
        CALL purge('t')";
    run(&warehouse.connect().await, script).await;
    let folder = |name| Path::new(warehouse.path()).join(format!("default.db/t/email={name}"));
    assert!(!folder("ann").exists() && folder("bob").exists());
}

#[tokio::test]
async fn copy_overwrites_no_data_file_on_an_external_path() {
    let (warehouse, shared) = (TestWarehouse::new(), TestWarehouse::new());
    let (db, shared) = (warehouse.connect().await, shared.path());
    let create = format!(
        "CREATE TABLE t WITH ('data-file.external-paths' = 'file://{shared}',
            'data-file.external-paths.strategy' = 'round-robin', 'data-file.prefix' = 'part')
         AS SELECT 1 AS n"
    );
    run(&db, &create).await;
    let copy = format!("COPY (SELECT 2) TO '{}'", walk(Path::new(shared))[0].display());
    assert!(refusal(&db, &copy).await.contains("among the files of"));
    assert_eq!(rows(&db, &format!("COPY t TO '{shared}/bucket-1/data-1.csv'")).await, ["1"]);
}

#[tokio::test]
async fn a_failed_create_takes_no_file_that_its_folder_had() {
    let warehouse = TestWarehouse::new();
    let (db, folder) = (warehouse.connect().await, format!("{}/default.db/t", warehouse.path()));
    run(&db, "CREATE TABLE t AS SELECT * FROM range(2)").await;
    for lost in ["schema", "snapshot"] {
        fs::remove_dir_all(format!("{folder}/{lost}")).unwrap();
    }
    let before = warehouse.files("t");
    let data = walk(Path::new(&format!("{folder}/bucket-0"))).remove(0);
    run(&db, &format!("CREATE EXTERNAL TABLE x STORED AS PARQUET LOCATION '{}'", data.display()))
        .await;
    let create = |n| format!("CREATE TABLE t AS SELECT {n} AS n FROM x");
    assert!(refusal(&db, &create("1 / value")).await.contains("zero"));
    assert_eq!(warehouse.files("t"), before);
    run(&db, &create("value")).await;
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["0", "1"]);
}

#[tokio::test]
async fn a_log_in_another_warehouse_is_not_called_gone() {
    let (home, other) = (TestWarehouse::new(), TestWarehouse::new());
    let db = home.connect().await;
    run(&db, "CREATE TABLE t (id INT) WITH ('realtime.enabled' = 'true')").await;
    let location = format!("{}/default.db/t", home.path());
    let script = format!(
        "CREATE EXTERNAL TABLE x STORED AS PAIMON LOCATION '{location}';
         INSERT INTO x VALUES (1)"
    );
    let writer = other.connect().await;
    run(&writer, &script).await;
    assert!(refusal(&db, "INSERT INTO t VALUES (2)").await.contains("write it from there"));
    writer.close().await.unwrap();
    assert_eq!(rows(&db, "SELECT * FROM t").await, ["1"]);
}
