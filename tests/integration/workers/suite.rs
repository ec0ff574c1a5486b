//! The SQL files and the model's random histories give the same answers through workers.

use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use sqllogictest::{Normalizer, Record, default_validator};

use super::TestCluster;
use crate::model::{MODES, Model, seeds, table_rows};
use crate::sql_files::{Connection, files, runner};
use crate::support::rows;

fn in_any_order(normalize: Normalizer, found: &[Vec<String>], expected: &[String]) -> bool {
    let found = found.iter().map(|row| row.iter().map(normalize).join(" "));
    found.sorted().eq(expected.iter().map(normalize).sorted())
}

static DISTRIBUTED: AtomicUsize = AtomicUsize::new(0);

fn has(plan: &dyn ExecutionPlan, test: &dyn Fn(&dyn ExecutionPlan) -> bool) -> bool {
    test(plan) || plan.children().iter().any(|child| has(child.as_ref(), test))
}

/// Any scan of several parts does, but for what `docs/internals/workers.md` keeps on the coordinator.
fn scans_run_on_workers(sql: &str, plan: &dyn ExecutionPlan) {
    let is_divisible = |node: &dyn ExecutionPlan| {
        node.name() == "PaimonScanExec" && node.properties().partitioning.partition_count() > 1
    };
    let may_stay =
        |node: &dyn ExecutionPlan| matches!(node.name(), "UnionExec" | "RecursiveQueryExec");
    let is_distributed = has(plan, &|node| node.name() == "DistributedExec");
    assert!(is_distributed || has(plan, &may_stay) || !has(plan, &is_divisible), "{sql}");
    DISTRIBUTED.fetch_add(is_distributed.into(), Ordering::Relaxed);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sql_suite_passes() {
    let mut failures = Vec::new();
    for file in files() {
        let cluster = TestCluster::start();
        let mut runner = runner(|| async {
            Ok(Connection {
                db: cluster.connect().await,
                warehouse: cluster.warehouse.path().to_owned(),
                check_plan: scans_run_on_workers,
            })
        });
        for record in sqllogictest::parse_file(&file).unwrap() {
            // Rows that no one has ordered come from whichever worker is first.
            let is_unordered =
                matches!(&record, Record::Query { sql, .. } if !sql.contains("ORDER BY"));
            runner.with_validator(if is_unordered { in_any_order } else { default_validator });
            failures.extend(runner.run_async(record).await.err().map(|error| error.to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    // Most of the suite's tables are one small split.
    assert!(DISTRIBUTED.load(Ordering::Relaxed) > 60 || std::env::var_os("SLT").is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn every_table_mode_agrees_with_the_model() {
    let cluster = TestCluster::start();
    let db = cluster.connect().await;
    for (seed, (index, mode)) in seeds().cartesian_product((0..).zip(MODES).collect_vec()) {
        let mut model = Model::new(mode, seed * 1000 + index);
        let mut history = vec![mode.create_table()];
        rows(&db, &history[0]).await;
        for _ in 0..8 {
            history.push(model.step(&db).await);
            let (filter, expected) = model.random_filter();
            let context = format!("seed {seed}, where {filter}, after\n{};", history.join(";\n"));
            assert_eq!(table_rows(&db, &format!("t WHERE {filter}")).await, expected, "{context}");
        }
        rows(&db, "DROP TABLE t").await;
    }
}
