//! What DataFusion's own parser and planner reach after `headwater::install`.

use std::sync::Arc;

use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::DFParser;
use headwater::{ErrorKind, Headwater};

use crate::support::{TestWarehouse, cells, rows, try_rows};

/// An application's context, and another connection, which sees only what is stored.
struct Application {
    context: SessionContext,
    other: Headwater,
    warehouse: TestWarehouse,
}

impl Application {
    async fn new() -> Self {
        let (warehouse, context) = (TestWarehouse::new(), SessionContext::new());
        headwater::install(&context, warehouse.path()).await.unwrap();
        Self { context, other: warehouse.connect().await, warehouse }
    }

    /// The rows of the last statement.
    async fn try_run(&self, script: &str) -> datafusion::error::Result<Vec<String>> {
        let mut last = Vec::new();
        for sql in script.split(';') {
            last = cells(&self.context.sql(sql).await?.collect().await?);
        }
        Ok(last.iter().map(|row| row.join(" ")).collect())
    }

    async fn run(&self, script: &str) -> Vec<String> {
        self.try_run(script).await.unwrap_or_else(|error| panic!("{script}\n{error}"))
    }

    async fn error_of(&self, script: &str) -> String {
        self.try_run(script).await.expect_err(script).to_string()
    }

    async fn stored(&self, table: &str) -> Vec<String> {
        rows(&self.other, &format!("SELECT * FROM {table} ORDER BY 1")).await
    }

    async fn has(&self, table: &str) -> bool {
        match try_rows(&self.other, &format!("SELECT * FROM {table}")).await {
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            outcome => outcome.map(|_| true).unwrap(),
        }
    }
}

#[tokio::test]
async fn create_table_makes_a_paimon_table_with_its_key_and_defaults() {
    let app = Application::new().await;
    app.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 7, at TIMESTAMP DEFAULT now());
         CREATE TABLE IF NOT EXISTS t (other INT);
         INSERT INTO t (id, n) VALUES (1, 0);
         INSERT INTO t (id) VALUES (1), (2);
         CREATE SCHEMA sales;
         CREATE TABLE sales.copy AS SELECT id, n, at > '2020-01-01' AS is_late FROM t",
    )
    .await;
    assert_eq!(app.stored("sales.copy").await, ["1 7 true", "2 7 true"]);
    rows(&app.other, "INSERT INTO t (id) VALUES (3)").await;
    assert_eq!(app.run("SELECT count(at), count(DISTINCT at) FROM t").await, ["3 2"]);
    assert!(app.error_of("CREATE TABLE t (n INT)").await.contains("already exists"));
    assert!(app.error_of("CREATE TABLE u (n INT UNIQUE)").await.contains("UNIQUE"));

    app.run("DROP TABLE t; DROP SCHEMA sales CASCADE").await;
    assert!(!app.has("t").await && !app.has("sales.copy").await);
}

#[tokio::test]
async fn a_replacement_that_fails_keeps_the_table() {
    let app = Application::new().await;
    app.run("CREATE TABLE t AS SELECT 1 AS n").await;
    let failing = "CREATE OR REPLACE TABLE t AS SELECT 1 / (n - 1) AS m FROM t";
    assert!(app.error_of(failing).await.contains("Divide by zero"));
    let external = "CREATE OR REPLACE EXTERNAL TABLE t STORED AS CSV LOCATION 'missing.csv'";
    assert!(app.error_of(external).await.contains("DROP TABLE first"));
    app.error_of("CREATE OR REPLACE VIEW t AS SELECT 2").await;
    assert_eq!(app.stored("t").await, ["1"]);

    app.run("CREATE OR REPLACE TABLE t AS SELECT n + 1 AS m, 'new' AS s FROM t").await;
    assert_eq!(app.stored("t").await, ["2 new"]);
    assert_eq!(app.stored("t VERSION AS OF 1").await, ["1"]);
}

#[tokio::test]
async fn create_external_table_takes_options_and_partitions() {
    let app = Application::new().await;
    let (folder, columns) = (tempfile::tempdir().unwrap(), "(p INT, id INT, PRIMARY KEY (p, id))");
    for (name, location) in [("inside", ""), ("outside", folder.path().to_str().unwrap())] {
        app.run(&format!(
            "CREATE EXTERNAL TABLE {name} {columns} STORED AS PAIMON PARTITIONED BY (p)
               LOCATION '{location}' OPTIONS ('bucket' '3', 'file.compression' 'snappy');
             INSERT INTO {name} VALUES (1, 1), (1, 1), (2, 1)"
        ))
        .await;
        let options = format!("SELECT value FROM {name}$options WHERE key = 'bucket'");
        assert_eq!(app.run(&options).await, ["3"]);
        assert_eq!(app.run(&format!("SELECT count(*) FROM {name}$partitions")).await, ["2"]);
    }
    assert_eq!(app.stored("inside").await, ["1 1", "2 1"]);
    assert!(!app.has("outside").await && folder.path().join("snapshot").exists());
}

#[tokio::test]
async fn views_last_and_the_applications_own_tables_do_not() {
    let app = Application::new().await;
    let batches = app.context.sql("SELECT 1 AS n").await.unwrap().collect().await.unwrap();
    let memory = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
    app.context.register_table("memory", Arc::new(memory)).unwrap();
    app.context
        .register_table("frame", app.context.table("memory").await.unwrap().into_view())
        .unwrap();
    app.run(
        "CREATE TABLE t AS SELECT * FROM frame;
         CREATE VIEW v AS SELECT 0;
         CREATE OR REPLACE VIEW v AS SELECT n + 1 AS m FROM t",
    )
    .await;
    assert_eq!(app.stored("v").await, ["2"]);
    assert!(!app.has("memory").await && !app.has("frame").await);

    assert!(app.context.deregister_table("t").is_err(), "only a statement deletes a table");
    app.run("DROP VIEW v").await;
    assert!(app.has("t").await && !app.has("v").await);
}

#[tokio::test]
async fn a_result_that_the_application_keeps_and_renews_stays_in_memory() {
    let app = Application::new().await;
    for n in 0..2 {
        let frame = app.context.sql(&format!("VALUES ({n})")).await.unwrap();
        let plan = frame.clone().into_optimized_plan().unwrap();
        let batches = frame.collect().await.unwrap();
        if app.context.table_exist("kept").unwrap() {
            app.run("SELECT * FROM kept").await;
            app.context.deregister_table("kept").unwrap();
        }
        let rows = MemTable::try_new(Arc::clone(plan.schema().inner()), vec![batches]).unwrap();
        app.context.register_table("kept", Arc::new(rows)).unwrap();
        assert_eq!(app.run("SELECT * FROM kept").await, [n.to_string()]);
        assert!(!app.has("kept").await);
    }
}

#[tokio::test]
async fn a_frame_is_written_to_a_table() {
    let app = Application::new().await;
    app.run("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT)").await;
    for (query, how, expected) in [
        ("SELECT value AS id, 0 AS n FROM range(2)", InsertOp::Append, &["0 0", "1 0"][..]),
        ("SELECT 1 AS id, 5 AS n", InsertOp::Append, &["0 0", "1 5"]),
        ("SELECT 7 AS id, 7 AS n", InsertOp::Overwrite, &["7 7"]),
    ] {
        let options = DataFrameWriteOptions::new().with_insert_operation(how);
        app.context.sql(query).await.unwrap().write_table("t", options).await.unwrap();
        assert_eq!(app.stored("t").await, expected);
    }
}

#[tokio::test]
async fn transactions_indexes_procedures_and_versions_are_reached() {
    let app = Application::new().await;
    app.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT);
         CREATE INDEX ON t (n);
         START TRANSACTION; INSERT INTO t VALUES (1, 1), (2, 2); DELETE FROM t WHERE id = 2",
    )
    .await;
    assert!(app.stored("t").await.is_empty());
    app.run("COMMIT; SELECT * FROM create_tag('t', 'first')").await;
    app.run("START TRANSACTION; DELETE FROM t; ROLLBACK").await;
    app.run("UPDATE t SET n = 5; SELECT * FROM compact('t'); EXPLAIN SELECT * FROM rollback('t', tag => 'first')")
        .await;
    assert_eq!(app.stored("t").await, ["1 5"]);
    assert_eq!(app.run("SELECT * FROM table_at('t', 'first')").await, ["1 1"]);
    assert!(app.warehouse.files("t").iter().any(|file| file.contains("index")));

    // DataFusion's planner passes over the clause that this dialect parses.
    app.run("SET datafusion.sql_parser.dialect = 'databricks'").await;
    assert_eq!(app.run("SELECT t.n FROM t VERSION AS OF 1").await, ["1"]);
}

#[tokio::test]
async fn a_parsed_statement_keeps_all_its_clauses() {
    let app = Application::new().await;
    let script = "CREATE TABLE t (id INT PRIMARY KEY, n INT CHECK (n > 0));
        INSERT INTO t VALUES (1, 1);
        INSERT INTO t VALUES (1, 2) ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n;
        CALL create_tag('t', 'one')";
    for statement in DFParser::parse_sql(script).unwrap() {
        app.other.statement(statement).await.unwrap();
    }
    assert_eq!(app.stored("t VERSION AS OF 'one'").await, ["1 3"]);
    assert!(app.error_of("INSERT INTO t VALUES (2, 0)").await.contains("t_n_check"));
}
