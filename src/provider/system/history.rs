//! The system tables of a table's past, and of what keeps that from expiring.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_core::metadata::{Named, SchemaStore};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::definition::{Rows, SystemTable};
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

/// A row for each snapshot that has not expired.
pub static SNAPSHOTS: SystemTable = SystemTable {
    name: "snapshots",
    columns: &[
        ("snapshot_id", BigInt),
        ("schema_id", BigInt),
        ("commit_user", TypeKind::STRING),
        ("commit_identifier", BigInt),
        ("commit_kind", TypeKind::STRING),
        ("commit_time", Report::TIME),
        ("base_manifest_list", TypeKind::STRING),
        ("delta_manifest_list", TypeKind::STRING),
        ("changelog_manifest_list", TypeKind::STRING),
        ("total_record_count", BigInt),
        ("delta_record_count", BigInt),
        ("changelog_record_count", BigInt),
        ("watermark", BigInt),
        ("next_row_id", BigInt),
    ],
    rows: |table, _| snapshots(table).boxed(),
};

async fn snapshots(table: Table) -> Result<Rows> {
    let store = table.snapshots();
    let snapshots: Vec<_> =
        stream::iter(store.ids().await?).map(|id| store.get(id)).buffered(16).try_collect().await?;
    let rows = snapshots.into_iter().flatten().map(|snapshot| {
        row![
            snapshot.id,
            snapshot.schema_id,
            &snapshot.commit_user,
            snapshot.commit_identifier,
            snapshot.commit_kind.as_str(),
            snapshot.time_millis,
            &snapshot.base_manifest_list,
            &snapshot.delta_manifest_list,
            snapshot.changelog_manifest_list.as_ref(),
            snapshot.total_record_count,
            snapshot.delta_record_count,
            snapshot.changelog_record_count,
            snapshot.watermark,
            snapshot.next_row_id,
        ]
    });
    Ok(rows.collect())
}
