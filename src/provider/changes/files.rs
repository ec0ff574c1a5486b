//! `file_changes`: a row for each data file that a commit added or removed.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::TableType;
use futures::TryStreamExt;
use headwater_base::Result;
use headwater_core::changes::Span;
use headwater_spec::TypeKind::{self, BigInt, Int};
use headwater_spec::{Datum, FileKind};

use super::ChangeRange;
use crate::provider::system::partition_text;
use crate::provider::{Report, computed, row};

const COLUMNS: &[(&str, TypeKind)] = &[
    ("snapshot_id", BigInt),
    ("commit_kind", TypeKind::STRING),
    ("kind", TypeKind::STRING),
    ("partition", TypeKind::STRING),
    ("bucket", Int),
    ("level", Int),
    ("file_path", TypeKind::STRING),
    ("record_count", BigInt),
    ("file_size_in_bytes", BigInt),
];

pub fn file_changes(range: ChangeRange) -> Arc<dyn TableProvider> {
    computed(Report::schema(COLUMNS), TableType::View, move |started| {
        let range = range.clone();
        async move {
            let span = range.span(&*range.latest(started).await?).await?;
            Ok(vec![Report::new(COLUMNS, rows(&span).await?).to_batch()?])
        }
    })
}

async fn rows(span: &Span) -> Result<Vec<Vec<Datum>>> {
    let (table, mut rows) = (&span.after, Vec::new());
    let mut commits = span.commits();
    while let Some(commit) = commits.try_next().await? {
        let Some(snapshot) = commit.after.snapshot() else { continue };
        let manifests = table.manifests().list(snapshot.delta()).await?;
        for entry in table.manifests().entries(&manifests).await?.iter().flat_map(|e| e.iter()) {
            rows.push(row![
                snapshot.id,
                snapshot.commit_kind.as_str(),
                if entry.kind == FileKind::Add { "ADD" } else { "DELETE" },
                partition_text(&entry.partition, table.schema())?,
                entry.bucket,
                entry.file.level,
                table.paths().data_file(&entry.bucket_id(), &entry.file)?.to_string(),
                entry.file.row_count,
                entry.file.file_size,
            ]);
        }
    }
    Ok(rows)
}
