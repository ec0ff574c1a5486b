//! What the commits between two versions did, with compaction left out.
//!
//! Two file sets cannot tell a rewritten row from a changed one. The commits can, so a small write
//! stays cheap to report when a large compaction follows it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::{Bucket, BucketId, BucketMode, CommitKind, TableSchema};

use super::Span;
use super::delta::{Delta, Piece, num_rows};
use super::view::{View, merges_alike};
use crate::scan::SplitFile;

/// Walking this many commits is always cheap, and each further one costs about as much as
/// comparing `ROWS_PER_COMMIT` rows.
const FEW_COMMITS: u64 = 16;
const ROWS_PER_COMMIT: u64 = 2000;

/// What was written to one bucket.
#[derive(Debug, Default)]
pub struct Writes {
    /// In an append table these sum to the change. In a key table they hold every changed key.
    pub delta: Delta,
    /// Files with the same rows as the later version's, from before the last compactions. They
    /// share more with the earlier version.
    pub uncompacted: Option<Arc<Bucket>>,
    /// Whether anything but compaction removed a file.
    pub is_overwritten: bool,
}

/// The writes to each of `buckets`, or `None` if the commits cannot tell, or cost more to walk
/// than `rows` rows to compare.
pub async fn writes(
    before: &View,
    after: &View,
    buckets: &BTreeSet<BucketId>,
    rows: u64,
) -> Result<Option<BTreeMap<BucketId, Writes>>> {
    let span = Span { before: before.table.clone(), after: after.table.clone() };
    let commits = span.after.snapshot_id().abs_diff(span.before.snapshot_id());
    let mut writes: BTreeMap<_, _> =
        buckets.iter().map(|id| (id.clone(), Writes::default())).collect();
    if commits > FEW_COMMITS + rows / ROWS_PER_COMMIT
        || !before.counts_like(after)
        || !span.is_in_history().await?
    {
        return Ok(None);
    }
    let mut commits = span.commits();
    while let Some(commit) = commits.try_next().await? {
        if !compaction_keeps_rows(commit.schema())?
            || !merges_alike(commit.schema(), span.schema())?
        {
            return Ok(None);
        }
        let compacts =
            commit.after.snapshot().is_some_and(|s| s.commit_kind == CommitKind::Compact);
        let (then, now) = (commit.before.files().await?, commit.after.files().await?);
        for id in then.differences(&now) {
            if let Some(writes) = writes.get_mut(id) {
                writes.add(after, id, &then.bucket(id), now.bucket(id), compacts).await?;
            }
        }
    }
    Ok(Some(writes))
}

fn compaction_keeps_rows(schema: &TableSchema) -> Result<bool> {
    Ok(schema.bucket_mode()? != BucketMode::Postpone
        && schema.options.get("record-level.expire-time").is_none())
}

impl Writes {
    async fn add(
        &mut self,
        view: &View,
        id: &BucketId,
        then: &Bucket,
        now: Arc<Bucket>,
        compacts: bool,
    ) -> Result<()> {
        let live: HashSet<_> = now.files.iter().map(|file| file.identity()).collect();
        let mut removed = then.files.iter().filter(|file| !live.contains(&file.identity()));
        if compacts && view.table.schema().has_primary_key() {
            let moved_up = removed.filter(|file| file.level < view.lowest_level);
            let whole = |file| Piece::whole(id, SplitFile::whole(Arc::clone(file)));
            self.delta.come.extend(moved_up.map(whole));
            return Ok(());
        }
        let delta = Delta::between(&view.table, id, &view.files(then), &view.files(&now)).await?;
        // Older engines call a commit that only marks deleted rows a compaction.
        if compacts && num_rows(&delta.gone) == num_rows(&delta.come) {
            return Ok(());
        }
        self.delta.extend(delta);
        self.is_overwritten |= removed.next().is_some();
        self.uncompacted = (view.lowest_level == 0).then(|| Arc::clone(&now));
        Ok(())
    }
}
