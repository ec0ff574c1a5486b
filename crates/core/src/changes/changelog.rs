//! The changes of one commit: its changelog files, or else its difference from the one before.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int8Type;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::options::ChangelogProducer;
use headwater_spec::{ManifestEntry, ManifestFileMeta};
use itertools::Itertools;

use super::delta::Piece;
use super::narrowed::check_pieces_fit;
use super::planner::Planner;
use super::view::View;
use super::{ChangeBatch, ChangeRead, ChangeStream, Span};
use crate::merge::system_fields;
use crate::scan::{ScanFilter, SplitFile};
use crate::table::Table;

/// The changes of a span of one commit. Those of one key are in order.
pub async fn commit_changes(
    read: &ChangeRead,
    commit: &Span,
    filter: &ScanFilter,
) -> Result<ChangeStream> {
    let (before, after) = (logged_level(&commit.before)?, logged_level(&commit.after)?);
    let is_continuous = before == after || commit.before.snapshot().is_none();
    let list = commit.after.snapshot().and_then(|snapshot| snapshot.changelog());
    if let Some(list) = list.filter(|_| after.is_some() && is_continuous) {
        let manifests = commit.after.manifests().list(list).await?;
        return from_files(read, &commit.after, &manifests, filter).await;
    }
    // Rows that the changelog has not reached are left out, since it will report them later.
    let schema = read.table.schema();
    let view = |version, level| match level {
        Some(level) => View::new(version, schema, level),
        None => View::as_queried(version, schema),
    };
    let (before, after) = (view(&commit.before, before)?, view(&commit.after, after)?);
    let tasks = Planner { before, after, schema, filter }.plan().await?;
    let read = read.clone();
    Ok(stream::iter(tasks).flat_map(move |task| read.task(task)).boxed())
}

/// The level at which a row enters the table's changelog files, if it has any.
fn logged_level(version: &Table) -> Result<Option<i32>> {
    Ok(match version.options().changelog_producer()? {
        _ if !version.schema().has_primary_key() => None,
        ChangelogProducer::None => None,
        ChangelogProducer::Input => Some(0),
        ChangelogProducer::Lookup => Some(1),
        ChangelogProducer::FullCompaction => Some(version.options().top_level()?),
    })
}

async fn from_files(
    read: &ChangeRead,
    version: &Table,
    manifests: &[ManifestFileMeta],
    filter: &ScanFilter,
) -> Result<ChangeStream> {
    let entries = read.table.manifests().entries(manifests).await?;
    let entries = entries.iter().flat_map(|entries| entries.iter()).collect_vec();
    let partitions =
        filter.partitions(read.table.schema(), entries.iter().map(|e| &e.partition))?;
    let piece =
        |e: &ManifestEntry| Piece::whole(&e.bucket_id(), SplitFile::whole(Arc::clone(&e.file)));
    let wanted = entries.iter().filter(|entry| partitions.contains(&entry.partition));
    let pieces = wanted.copied().map(piece).collect_vec();
    check_pieces_fit(version, read, &pieces).await?;
    let [_, kind] = system_fields();
    let fields = read.fields.iter().cloned().chain([kind]).collect_vec();
    let width = read.fields.len();
    let rows = read.pieces(pieces, &fields, &read.stored_predicate());
    let changes = rows.map_ok(move |batch| ChangeBatch {
        columns: batch.columns()[..width].to_vec(),
        kinds: batch.column(width).as_primitive::<Int8Type>().clone(),
    });
    Ok(changes.boxed())
}
