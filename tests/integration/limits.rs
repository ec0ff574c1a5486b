//! Input at and beyond the limits of `docs/reference/limits.md`, and names that try to leave their folder.

use std::fs::File;
use std::path::Path;

use datafusion::parquet::basic::Encoding;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use headwater::ErrorKind;
use itertools::Itertools;

use crate::shell::shell;
use crate::support::{TestWarehouse, rows, run, try_rows, walk};

#[tokio::test]
async fn a_statement_too_deep_for_the_stack_is_refused() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    for (start, repeated, end) in [
        ("SELECT 1", " + 1", ""),
        ("SELECT 1", " + CASE WHEN true THEN 1 END", ""),
        ("SELECT 1", "::STRUCT<a INT, b INT>", ""),
        ("SELECT 1", " IS NULL", ""),
        ("DELETE FROM t WHERE true", " OR id IN (1, 2)", ""),
        ("SELECT 1, 2", " UNION ALL SELECT 1, 2", ""),
        ("SELECT * FROM t", " CROSS JOIN t", ""),
        ("SELECT ", "(", "1"),
        ("SELECT NULL::INT", "[]", ""),
        ("SELECT NULL::", "ARRAY<", "INT"),
        ("SELECT NULL::", "STRUCT<a INT, b ", "INT"),
        ("", "EXPLAIN ", "SELECT 1"),
    ] {
        let sql = format!("{start}{}{end}", repeated.repeat(2000));
        let error = try_rows(&db, &sql).await.unwrap_err().to_string();
        assert!(error.contains("at most 100"), "{repeated}: {error}");
    }
}

#[tokio::test]
async fn a_long_statement_that_is_flat_runs() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let values = (0..1500).map(|n| format!("(-{n} + 1)")).join(", ");
    assert_eq!(rows(&db, &format!("SELECT count(*) FROM (VALUES {values})")).await, ["1500"]);
    let branches = (0..1100).map(|n| format!("WHEN value = {n} THEN -{n}")).join(" ");
    assert_eq!(rows(&db, &format!("SELECT CASE {branches} END FROM range(7, 8)")).await, ["-7"]);
}

#[tokio::test]
async fn no_statement_makes_a_type_too_deep_to_read_back() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let nested = |depth| format!("{}INT{}", "ROW<a ".repeat(depth), " >".repeat(depth));
    run(&db, &format!("CREATE TABLE t (c {}); INSERT INTO t VALUES (NULL)", nested(32))).await;
    assert_eq!(rows(&warehouse.connect().await, "SELECT * FROM t").await, ["NULL"]);
    for sql in [
        format!("CREATE TABLE u (c {})", nested(33)),
        "CREATE TABLE u AS SELECT named_struct('a', c) AS c FROM t".to_owned(),
        format!("ALTER TABLE t ADD COLUMN c.b {}", nested(32)),
    ] {
        let error = try_rows(&db, &sql).await.unwrap_err().to_string();
        assert!(error.contains("types nest at most 32 deep"), "{error}");
    }
}

#[tokio::test]
async fn columns_and_buckets_are_bounded() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let columns = (0..10_001).map(|n| format!("c{n} INT")).join(", ");
    let error = try_rows(&db, &format!("CREATE TABLE t ({columns})")).await.unwrap_err();
    assert!(error.to_string().contains("10000 columns"), "{error}");

    let create =
        |buckets| format!("CREATE TABLE t (id INT PRIMARY KEY) WITH ('bucket' = '{buckets}')");
    assert_eq!(try_rows(&db, &create(100_001)).await.unwrap_err().kind(), ErrorKind::Invalid);
    run(&db, &format!("{}; INSERT INTO t VALUES (1), (2), (3)", create(100_000))).await;
    assert_eq!(rows(&db, "SELECT * FROM t WHERE id = 2").await, ["2"]);
}

#[cfg(unix)]
#[test]
fn a_write_has_more_partitions_than_it_may_open_files() {
    let warehouse = TestWarehouse::new();
    let sql = "CREATE TABLE t (p INT, id INT, PRIMARY KEY (p, id)) PARTITIONED BY (p);
        INSERT INTO t SELECT value % 300, value FROM range(3000);
        SELECT count(*) AS n, count(DISTINCT p) AS p FROM t";
    let shell = shell(&warehouse, &["-q", "-m", "64m", "-c", sql]);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -n 128 && exec \"$@\"", "sh"]).arg(shell.get_program());
    limited.args(shell.get_args()).env("DATAFUSION_EXECUTION_TARGET_PARTITIONS", "4");
    let output = limited.output().unwrap();
    assert!(output.stdout.ends_with(b"n,p\n3000,300\n"), "{output:?}");
}

#[tokio::test]
async fn no_name_leaves_its_folder() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t AS SELECT 1 AS n; CALL create_tag('t', 'a')").await;
    let files = || walk(Path::new(warehouse.path())).into_iter().sorted().collect_vec();
    let before = files();
    for name in ["..", ".", "../t", "x/../../schema/schema-0", "/", "..\\t", "a\nb", "a\0", " "] {
        for statement in [
            r#"CREATE DATABASE "NAME""#,
            r#"DROP DATABASE "NAME" CASCADE"#,
            r#"CREATE TABLE "NAME" (n INT)"#,
            r#"CREATE TABLE "NAME".t (n INT)"#,
            r#"DROP TABLE "NAME""#,
            r#"DROP TABLE "t$branch_NAME""#,
            r#"ALTER TABLE t RENAME TO "NAME""#,
            r#"ALTER TABLE t RENAME TO "NAME".t"#,
            r#"INSERT INTO "t$branch_NAME" VALUES (2)"#,
            "SELECT * FROM t VERSION AS OF 'NAME'",
            "CALL create_tag('t', 'NAME')",
            "CALL delete_tag('t', 'NAME')",
            "CALL rollback('t', tag => 'NAME')",
            "CALL create_branch('t', 'NAME', 'a')",
            "CALL delete_branch('t', 'NAME')",
            "CALL fast_forward('t', 'NAME')",
            "CALL save_checkpoint('t', 'NAME')",
            "CALL drop_checkpoint('t', 'NAME')",
        ] {
            let sql = statement.replace("NAME", name);
            assert!(try_rows(&db, &sql).await.is_err(), "{sql}");
            assert_eq!(files(), before, "{sql}");
        }
    }
}

#[tokio::test]
async fn a_wide_table_has_a_bounded_number_of_costly_encoders() {
    let warehouse = TestWarehouse::new();
    let columns = (0..200).map(|n| format!("{n} AS c{n}")).join(", ");
    let db = warehouse.connect().await;
    let options = "WITH ('parquet.writer.version' = 'v2')";
    run(&db, &format!("CREATE TABLE t {options} AS SELECT {columns}")).await;
    assert_eq!(rows(&db, "SELECT c1, c199 FROM t").await, ["1 199"]);
    let path = format!("{}/default.db/t/{}", warehouse.path(), warehouse.files("t")[0]);
    let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(path).unwrap()).unwrap();
    let encodings = footer.row_group(0).columns().iter().flat_map(|column| column.encodings());
    assert!(encodings.filter(|used| *used == Encoding::DELTA_BINARY_PACKED).count() <= 128);
}
