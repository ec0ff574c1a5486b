//! The system tables of a table's past, and of what keeps that from expiring.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_core::metadata::{Named, SchemaStore};
use headwater_core::table::Table;
use headwater_spec::Snapshot;
use headwater_spec::TypeKind::{self, BigInt};

use super::definition::{SystemTable, system_table};
use crate::provider::Report;

pub static TAGS: SystemTable = system_table! {
    name: "tags",
    rows: |table, _| table.tags().list().await?,
    columns: |Named { name, value: tag, .. }| {
        "tag_name": TypeKind::STRING = name,
        "snapshot_id": BigInt = tag.snapshot.id,
        "schema_id": BigInt = tag.snapshot.schema_id,
        "commit_time": Report::TIME = tag.snapshot.time_millis,
        "record_count": BigInt = tag.snapshot.total_record_count,
        "create_time": Report::TIME = tag.create_time().map(|at| at.and_utc().timestamp_millis()),
        "time_retained": TypeKind::STRING = tag.time_retained.map(|secs| format!("PT{secs}S")),
    }
};

pub static BRANCHES: SystemTable = system_table! {
    name: "branches",
    rows: |table, _| table.visible_branches().await?,
    columns: |name| {
        let schemas = SchemaStore::new(table.storage(), &table.root_of_branch(Some(&name)));
        let files = schemas.folder().list().await?.files;
        "branch_name": TypeKind::STRING = name,
        "create_time": Report::TIME = files.iter().map(|file| file.modified_millis).min(),
    }
};

pub static CONSUMERS: SystemTable = system_table! {
    name: "consumers",
    rows: |table, _| table.consumers().list().await?,
    columns: |consumer| {
        "consumer_id": TypeKind::STRING = consumer.name,
        "next_snapshot_id": BigInt = consumer.value.next_snapshot,
    }
};

/// A row for each snapshot that has not expired.
pub static SNAPSHOTS: SystemTable = system_table! {
    name: "snapshots",
    rows: |table, _| snapshots(&table).await?,
    columns: |snapshot| {
        "snapshot_id": BigInt = snapshot.id,
        "schema_id": BigInt = snapshot.schema_id,
        "commit_user": TypeKind::STRING = &snapshot.commit_user,
        "commit_identifier": BigInt = snapshot.commit_identifier,
        "commit_kind": TypeKind::STRING = snapshot.commit_kind.as_str(),
        "commit_time": Report::TIME = snapshot.time_millis,
        "base_manifest_list": TypeKind::STRING = &snapshot.base_manifest_list,
        "delta_manifest_list": TypeKind::STRING = &snapshot.delta_manifest_list,
        "changelog_manifest_list": TypeKind::STRING = snapshot.changelog_manifest_list.as_ref(),
        "total_record_count": BigInt = snapshot.total_record_count,
        "delta_record_count": BigInt = snapshot.delta_record_count,
        "changelog_record_count": BigInt = snapshot.changelog_record_count,
        "watermark": BigInt = snapshot.watermark,
        "next_row_id": BigInt = snapshot.next_row_id,
    }
};

pub(super) async fn snapshots(table: &Table) -> Result<Vec<Arc<Snapshot>>> {
    let store = table.snapshots();
    let found = stream::iter(store.ids().await?).map(|id| store.get(id)).buffered(16);
    Ok(found.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}
