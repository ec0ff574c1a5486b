//! BTree indexes: that they agree with scans, are used, and survive failures and cleanup.

mod agreement;
mod lifecycle;
mod queries;
mod retention;

use headwater::Headwater;

use crate::support::rows;

/// Without statistics in the manifests, only an index rules out a file.
const OPTIONS: &str = "'bucket' = '1', 'deletion-vectors.enabled' = 'true', \
                       'metadata.stats-mode' = 'none', 'pk-btree.index.columns' = 'a,b'";

/// Makes `t (id, a, b)` with 5,000 rows, where `a` is `id % 1000` and `b` is `id % 7`.
async fn load(db: &Headwater, more_options: &str) {
    let columns = "id INT PRIMARY KEY, a INT, b INT";
    rows(db, &format!("CREATE TABLE t ({columns}) WITH ({OPTIONS}{more_options})")).await;
    rows(db, "INSERT INTO t SELECT value, value % 1000, value % 7 FROM range(5000)").await;
}

/// Each payload's column, level, rows and coverage.
async fn payloads(db: &Headwater) -> Vec<String> {
    let sql = "SELECT index_field_name, level, row_count, coverage FROM t$table_indexes
               WHERE index_type = 'btree' ORDER BY 1, 2";
    rows(db, sql).await
}

async fn payload_name(db: &Headwater, column: &str) -> String {
    let sql = format!("SELECT file_name FROM t$table_indexes WHERE index_field_name = '{column}'");
    rows(db, &sql).await.concat()
}

/// Runs a statement, and checks that the line of its index operator has all of these.
async fn assert_index_scan(db: &Headwater, sql: &str, expected: &[&str]) {
    let plan = rows(db, &format!("EXPLAIN ANALYZE {sql}")).await.join("\n");
    let line = plan.lines().find(|line| line.contains("BTree"));
    let line = line.unwrap_or_else(|| panic!("{sql}\nuses no index:\n{plan}"));
    let parts: Vec<_> = line.split([',', ' ', '[', ']']).collect();
    assert!(expected.iter().all(|part| parts.contains(part)), "{sql}\nlacks {expected:?}:\n{line}");
}
