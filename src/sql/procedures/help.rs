//! `procedures()`: a table of the procedures, with their arguments and what they do.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::datasource::MemTable;
use datafusion::error::Result as DataFusionResult;
use datafusion::prelude::SessionContext;
use headwater_base::Error;
use headwater_spec::TypeKind;
use itertools::Itertools;

use super::ALL;
use crate::provider::{Report, row};

/// Each procedure's name, what it does, and the arguments of an example.
const HELP: &[(&str, &str, &str)] = &[
    (
        "compact",
        "Rewrites files into fewer, and applies deletes.",
        "'t', partitions => 'day=2026-01-05'",
    ),
    (
        "create_branch",
        "Starts a branch at a tag, or empty. Query it as t$branch_<name>.",
        "'t', 'trial', 'monday'",
    ),
    (
        "create_tag",
        "Names a snapshot, by default the latest, and keeps it from expiring.",
        "'t', 'monday'",
    ),
    ("delete_branch", "Deletes a branch.", "'t', 'trial'"),
    ("delete_tag", "Deletes a tag, and the files that only it kept.", "'t', 'monday'"),
    (
        "drop_checkpoint",
        "Deletes a checkpoint, so that its snapshots may expire.",
        "'t', 'replica'",
    ),
    (
        "expire_partitions",
        "Drops the partitions that are older than expiration_time.",
        "'t', expiration_time => '30 d'",
    ),
    (
        "expire_snapshots",
        "Deletes old snapshots, and the files that only they need.",
        "'t', retain_max => 10",
    ),
    ("fast_forward", "Gives main the schemas, snapshots and tags of a branch.", "'t', 'trial'"),
    ("flush", "Puts a realtime table's unflushed rows in a snapshot.", "'t'"),
    (
        "maintain",
        "Does the maintenance that a writer would do. 'db.*' takes a whole database.",
        "'t'",
    ),
    (
        "purge",
        "Removes deleted rows from the disk, and with them the table's history.",
        "'t', dry_run => true",
    ),
    ("rebuild_index", "Builds a column's index again from the data files.", "'t', 'customer'"),
    (
        "remove_orphan_files",
        "Deletes files that nothing refers to, by default those over a day old.",
        "'t', dry_run => true",
    ),
    ("rescale", "Rewrites a table into another number of buckets.", "'t', 16"),
    (
        "restore",
        "Brings back the rows of a snapshot or tag as a new commit, and keeps the history.",
        "'t', 3",
    ),
    (
        "rollback",
        "Returns to a snapshot or tag, and deletes what came later.",
        "'t', tag => 'monday'",
    ),
    (
        "save_checkpoint",
        "Records how far a reader of changes has come, by default the latest snapshot.",
        "'t', 'replica'",
    ),
    ("verify", "Fails unless every live file is present and consistent.", "'t'"),
];

pub fn register_procedure_help(context: &SessionContext) {
    context.register_udtf("procedures", Arc::new(Procedures));
}

#[derive(Debug)]
struct Procedures;

impl TableFunctionImpl for Procedures {
    fn call_with_args(
        &self,
        arguments: TableFunctionArgs,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        if !arguments.exprs().is_empty() {
            return Err(Error::invalid("procedures() takes no argument: filter by its name").into());
        }
        let rows = ALL.iter().map(|procedure| {
            let help = HELP.iter().find(|(name, ..)| *name == procedure.name);
            row![
                procedure.name,
                ["table"].iter().chain(procedure.parameters).join(", "),
                help.map(|(_, description, _)| *description),
                help.map(|(name, _, example)| format!("CALL {name}({example})")),
            ]
        });
        let columns =
            ["name", "arguments", "description", "example"].map(|name| (name, TypeKind::STRING));
        let batch = Report::new(&columns, rows.sorted().collect()).to_batch()?;
        Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
    }
}
