//! `t$tags`, `t$branches` and `t$consumers`: what keeps a table's past from expiring.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::metadata::{Named, SchemaStore};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::SystemTable;
use super::definition::Rows;
use crate::provider::{Report, row};

pub static TAGS: SystemTable = SystemTable {
    name: "tags",
    columns: &[
        ("tag_name", TypeKind::STRING),
        ("snapshot_id", BigInt),
        ("schema_id", BigInt),
        ("commit_time", Report::TIME),
        ("record_count", BigInt),
        ("create_time", Report::TIME),
        ("time_retained", TypeKind::STRING),
    ],
    rows: |table, _| tags(table).boxed(),
};

pub static BRANCHES: SystemTable = SystemTable {
    name: "branches",
    columns: &[("branch_name", TypeKind::STRING), ("create_time", Report::TIME)],
    rows: |table, _| branches(table).boxed(),
};

pub static CONSUMERS: SystemTable = SystemTable {
    name: "consumers",
    columns: &[("consumer_id", TypeKind::STRING), ("next_snapshot_id", BigInt)],
    rows: |table, _| consumers(table).boxed(),
};

async fn tags(table: Table) -> Result<Rows> {
    let rows = table.tags().list().await?.into_iter().map(|Named { name, value: tag, .. }| {
        row![
            name,
            tag.snapshot.id,
            tag.snapshot.schema_id,
            tag.snapshot.time_millis,
            tag.snapshot.total_record_count,
            tag.create_time().map(|time| time.and_utc().timestamp_millis()),
            tag.time_retained.map(|seconds| format!("PT{seconds}S")),
        ]
    });
    Ok(rows.collect())
}

async fn branches(table: Table) -> Result<Rows> {
    let mut rows = Rows::new();
    for name in table.visible_branches().await? {
        let schemas = SchemaStore::new(table.storage(), &table.root_of_branch(Some(&name)));
        let files = schemas.folder().list().await?.files;
        rows.push(row![name, files.iter().map(|file| file.modified_millis).min()]);
    }
    Ok(rows)
}

async fn consumers(table: Table) -> Result<Rows> {
    let consumers = table.consumers().list().await?.into_iter();
    Ok(consumers.map(|consumer| row![consumer.name, consumer.value.next_snapshot]).collect())
}
