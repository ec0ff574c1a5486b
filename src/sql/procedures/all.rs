//! Every procedure, with its parameters, its result and its help.

use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::Result;
use headwater_spec::TypeKind::{self, BigInt, Int};

use super::arguments::{Arguments, Rows};
use super::{branches, compaction, expiry, history, routine, tags};

const STRING: TypeKind = TypeKind::STRING;

pub struct Procedure {
    pub name: &'static str,
    /// In the order of positional arguments, after `table`.
    pub parameters: &'static [&'static str],
    /// Those of its result.
    pub columns: &'static [(&'static str, TypeKind)],
    pub description: &'static str,
    /// The arguments of an example.
    pub example: &'static str,
    pub run: fn(Arguments) -> BoxFuture<'static, Result<Rows>>,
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
        columns: &[("snapshot_id", BigInt), ("files_removed", BigInt), ("files_added", BigInt)],
        description: "Rewrites files into fewer, and applies deletes.",
        example: "'t', partitions => 'day=2026-01-05'",
        run: |arguments| compaction::compact(arguments).boxed(),
    },
    Procedure {
        name: "create_branch",
        parameters: &["branch", "tag"],
        columns: &[("branch_name", STRING), ("snapshot_id", BigInt)],
        description: "Starts a branch at a tag, or empty. Query it as t$branch_<name>.",
        example: "'t', 'trial', 'monday'",
        run: |arguments| branches::create_branch(arguments).boxed(),
    },
    Procedure {
        name: "create_tag",
        parameters: &["tag", "snapshot", "time_retained"],
        columns: &[("tag_name", STRING), ("snapshot_id", BigInt)],
        description: "Names a snapshot, by default the latest, and keeps it from expiring.",
        example: "'t', 'monday'",
        run: |arguments| tags::create_tag(arguments).boxed(),
    },
    Procedure {
        name: "delete_branch",
        parameters: &["branch"],
        columns: &[("branch_name", STRING), ("files_deleted", BigInt)],
        description: "Deletes a branch.",
        example: "'t', 'trial'",
        run: |arguments| branches::delete_branch(arguments).boxed(),
    },
    Procedure {
        name: "delete_tag",
        parameters: &["tag"],
        columns: &[("tag_name", STRING), ("files_deleted", BigInt)],
        description: "Deletes a tag, and the files that only it kept.",
        example: "'t', 'monday'",
        run: |arguments| tags::delete_tag(arguments).boxed(),
    },
    Procedure {
        name: "drop_checkpoint",
        parameters: &["name"],
        columns: &[("checkpoint", STRING), ("snapshot_id", BigInt)],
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
        columns: &[("expired_partitions", STRING)],
        description: "Drops the partitions that are older than expiration_time.",
        example: "'t', expiration_time => '30 d'",
        run: |arguments| expiry::expire_partitions(arguments).boxed(),
    },
    Procedure {
        name: "expire_snapshots",
        parameters: &["retain_max", "retain_min", "older_than", "max_deletes"],
        columns: &[("snapshots_expired", BigInt), ("files_deleted", BigInt)],
        description: "Deletes old snapshots, and the files that only they need.",
        example: "'t', retain_max => 10",
        run: |arguments| expiry::expire_snapshots(arguments).boxed(),
    },
    Procedure {
        name: "fast_forward",
        parameters: &["branch"],
        columns: &[("deleted", STRING), ("snapshot_id", BigInt), ("tag_name", STRING)],
        description: "Gives main the schemas, snapshots and tags of a branch.",
        example: "'t', 'trial'",
        run: |arguments| branches::fast_forward(arguments).boxed(),
    },
    Procedure {
        name: "flush",
        parameters: &["take_over"],
        columns: &[("snapshot_id", BigInt), ("rows_flushed", BigInt)],
        description: "Puts a realtime table's unflushed rows in a snapshot.",
        example: "'t'",
        run: |arguments| routine::flush(arguments).boxed(),
    },
    Procedure {
        name: "maintain",
        parameters: &[],
        columns: &[
            ("table_name", STRING),
            ("files_compacted", BigInt),
            ("partitions_expired", BigInt),
            ("consumers_expired", BigInt),
            ("snapshots_expired", BigInt),
            ("files_deleted", BigInt),
        ],
        description: "Does the maintenance that a writer would do. 'db.*' takes a whole database.",
        example: "'t'",
        run: |arguments| routine::maintain(arguments).boxed(),
    },
    Procedure {
        name: "purge",
        parameters: &["dry_run"],
        columns: &[("outcome", STRING), ("name", STRING), ("count", BigInt)],
        description: "Removes deleted rows from the disk, and with them the table's history.",
        example: "'t', dry_run => true",
        run: |arguments| expiry::purge(arguments).boxed(),
    },
    Procedure {
        name: "rebuild_index",
        parameters: &["column"],
        columns: &[
            ("snapshot_id", BigInt),
            ("payloads_removed", BigInt),
            ("payloads_added", BigInt),
        ],
        description: "Builds a column's index again from the data files.",
        example: "'t', 'customer'",
        run: |arguments| compaction::rebuild_index(arguments).boxed(),
    },
    Procedure {
        name: "remove_orphan_files",
        parameters: &["older_than", "dry_run"],
        columns: &[("file_path", STRING), ("file_size_in_bytes", BigInt)],
        description: "Deletes files that nothing refers to, by default those over a day old.",
        example: "'t', dry_run => true",
        run: |arguments| expiry::remove_orphan_files(arguments).boxed(),
    },
    Procedure {
        name: "rescale",
        parameters: &["bucket_num", "partitions"],
        columns: &[
            ("snapshot_id", BigInt),
            ("bucket_num", Int),
            ("partitions", BigInt),
            ("rows", BigInt),
        ],
        description: "Rewrites a table into another number of buckets.",
        example: "'t', 16",
        run: |arguments| compaction::rescale(arguments).boxed(),
    },
    Procedure {
        name: "restore",
        parameters: &["version", "snapshot", "tag", "timestamp"],
        columns: &[
            ("snapshot_id", BigInt),
            ("restored_snapshot_id", BigInt),
            ("rows_written", BigInt),
        ],
        description: "Brings back the rows of a snapshot or tag as a new commit, \
                      and keeps the history.",
        example: "'t', 3",
        run: |arguments| history::restore(arguments).boxed(),
    },
    Procedure {
        name: "rollback",
        parameters: &["snapshot", "tag", "version"],
        columns: &[("deleted", STRING), ("snapshot_id", BigInt), ("tag_name", STRING)],
        description: "Returns to a snapshot or tag, and deletes what came later.",
        example: "'t', tag => 'monday'",
        run: |arguments| history::rollback(arguments).boxed(),
    },
    Procedure {
        name: "save_checkpoint",
        parameters: &["name", "snapshot"],
        columns: &[("checkpoint", STRING), ("snapshot_id", BigInt)],
        description: "Records how far a reader of changes has come, \
                      by default the latest snapshot.",
        example: "'t', 'replica'",
        run: |arguments| tags::save_checkpoint(arguments).boxed(),
    },
    Procedure {
        name: "vacuum",
        parameters: &[],
        columns: &[
            ("table_name", STRING),
            ("snapshots_expired", BigInt),
            ("files_deleted", BigInt),
        ],
        description: "Deletes the snapshots that the table no longer retains, and old orphan files.",
        example: "'t'",
        run: |arguments| expiry::vacuum(arguments).boxed(),
    },
    Procedure {
        name: "verify",
        parameters: &[],
        columns: &[
            ("snapshot_id", BigInt),
            ("data_files", BigInt),
            ("index_files", BigInt),
            ("record_count", BigInt),
        ],
        description: "Fails unless every live file is present and consistent.",
        example: "'t'",
        run: |arguments| routine::verify(arguments).boxed(),
    },
];
