//! Every procedure, with its parameters and its help.

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::Result;

use super::arguments::Arguments;
use super::{branches, compaction, expiry, history, routine, tags};
use crate::provider::Report;

pub struct Procedure {
    pub name: &'static str,
    /// In the order of positional arguments, after `table`.
    pub parameters: &'static [&'static str],
    pub description: &'static str,
    /// The arguments of an example.
    pub example: &'static str,
    pub run: fn(Arguments) -> BoxFuture<'static, Result<Report>>,
}

/// In the order of their names.
pub const ALL: &[Procedure] = &[
    Procedure {
        name: "compact",
        parameters: &[
            "partitions",
            "where",
            "compact_strategy",
            "order_strategy",
            "order_by",
            "options",
            "partition_idle_time",
        ],
        description: "Rewrites files into fewer, and applies deletes.",
        example: "'t', partitions => 'day=2026-01-05'",
        run: |arguments| compaction::compact(arguments).boxed(),
    },
    Procedure {
        name: "create_branch",
        parameters: &["branch", "tag"],
        description: "Starts a branch at a tag, or empty. Query it as t$branch_<name>.",
        example: "'t', 'trial', 'monday'",
        run: |arguments| branches::create_branch(arguments).boxed(),
    },
    Procedure {
        name: "create_tag",
        parameters: &["tag", "snapshot", "time_retained"],
        description: "Names a snapshot, by default the latest, and keeps it from expiring.",
        example: "'t', 'monday'",
        run: |arguments| tags::create_tag(arguments).boxed(),
    },
    Procedure {
        name: "delete_branch",
        parameters: &["branch"],
        description: "Deletes a branch.",
        example: "'t', 'trial'",
        run: |arguments| branches::delete_branch(arguments).boxed(),
    },
    Procedure {
        name: "delete_tag",
        parameters: &["tag"],
        description: "Deletes a tag, and the files that only it kept.",
        example: "'t', 'monday'",
        run: |arguments| tags::delete_tag(arguments).boxed(),
    },
    Procedure {
        name: "drop_checkpoint",
        parameters: &["name"],
        description: "Deletes a checkpoint, so that its snapshots may expire.",
        example: "'t', 'replica'",
        run: |arguments| tags::drop_checkpoint(arguments).boxed(),
    },
    Procedure {
        name: "expire_partitions",
        parameters: &[
            "expiration_time",
            "timestamp_formatter",
            "timestamp_pattern",
            "expire_strategy",
            "max_expires",
            "options",
        ],
        description: "Drops the partitions that are older than expiration_time.",
        example: "'t', expiration_time => '30 d'",
        run: |arguments| expiry::expire_partitions(arguments).boxed(),
    },
    Procedure {
        name: "expire_snapshots",
        parameters: &["retain_max", "retain_min", "older_than", "max_deletes"],
        description: "Deletes old snapshots, and the files that only they need.",
        example: "'t', retain_max => 10",
        run: |arguments| expiry::expire_snapshots(arguments).boxed(),
    },
    Procedure {
        name: "fast_forward",
        parameters: &["branch"],
        description: "Gives main the schemas, snapshots and tags of a branch.",
        example: "'t', 'trial'",
        run: |arguments| branches::fast_forward(arguments).boxed(),
    },
    Procedure {
        name: "flush",
        parameters: &["take_over"],
        description: "Puts a realtime table's unflushed rows in a snapshot.",
        example: "'t'",
        run: |arguments| routine::flush(arguments).boxed(),
    },
    Procedure {
        name: "maintain",
        parameters: &[],
        description: "Does the maintenance that a writer would do. 'db.*' takes a whole database.",
        example: "'t'",
        run: |arguments| routine::maintain(arguments).boxed(),
    },
    Procedure {
        name: "purge",
        parameters: &["dry_run"],
        description: "Removes deleted rows from the disk, and with them the table's history.",
        example: "'t', dry_run => true",
        run: |arguments| expiry::purge(arguments).boxed(),
    },
    Procedure {
        name: "rebuild_index",
        parameters: &["column"],
        description: "Builds a column's index again from the data files.",
        example: "'t', 'customer'",
        run: |arguments| compaction::rebuild_index(arguments).boxed(),
    },
    Procedure {
        name: "remove_orphan_files",
        parameters: &["older_than", "dry_run"],
        description: "Deletes files that nothing refers to, by default those over a day old.",
        example: "'t', dry_run => true",
        run: |arguments| expiry::remove_orphan_files(arguments).boxed(),
    },
    Procedure {
        name: "rescale",
        parameters: &["bucket_num", "partitions"],
        description: "Rewrites a table into another number of buckets.",
        example: "'t', 16",
        run: |arguments| compaction::rescale(arguments).boxed(),
    },
    Procedure {
        name: "restore",
        parameters: &["version", "snapshot", "tag", "timestamp"],
        description: "Brings back the rows of a snapshot or tag as a new commit, \
                      and keeps the history.",
        example: "'t', 3",
        run: |arguments| history::restore(arguments).boxed(),
    },
    Procedure {
        name: "rollback",
        parameters: &["snapshot", "tag", "version"],
        description: "Returns to a snapshot or tag, and deletes what came later.",
        example: "'t', tag => 'monday'",
        run: |arguments| history::rollback(arguments).boxed(),
    },
    Procedure {
        name: "save_checkpoint",
        parameters: &["name", "snapshot"],
        description: "Records how far a reader of changes has come, \
                      by default the latest snapshot.",
        example: "'t', 'replica'",
        run: |arguments| tags::save_checkpoint(arguments).boxed(),
    },
    Procedure {
        name: "verify",
        parameters: &[],
        description: "Fails unless every live file is present and consistent.",
        example: "'t'",
        run: |arguments| routine::verify(arguments).boxed(),
    },
];
