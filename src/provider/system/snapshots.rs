//! `t$snapshots`: a row for each snapshot that has not expired.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};

use super::SystemTable;
use super::definition::Rows;
use crate::provider::{Report, row};

pub static TABLE: SystemTable = SystemTable {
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
    rows: |table, _| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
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
