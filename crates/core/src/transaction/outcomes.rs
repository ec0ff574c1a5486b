//! Looks at what a commit's rows will merge to, where that could be an error or no row at all.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;
use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketId, DataFileMeta};
use itertools::Itertools;

use crate::commit::{Commit, Replace};
use crate::merge::Merger;
use crate::read::{Retyped, TableRead, check_totals, meet, merger_of_totals, reach_of};
use crate::scan::SplitFile;
use crate::table::Table;

/// Refuses rows that would fail every later read: those that take a sum or a product beyond its
/// type, or leave a `NOT NULL` column without a value.
pub async fn refuse_overflow(commit: &Commit) -> Result<()> {
    let table = &commit.base;
    let Some(merger) = merger_of_totals(table.schema())? else { return Ok(()) };
    for (id, change) in commit.changes.iter().filter(|(_, change)| !change.added.is_empty()) {
        let old = bucket_before(commit, id).await?;
        if !reach_of(table, &merger, old.files.iter().chain(&change.added).collect()).await?.fits()
        {
            commit.sync().await?;
            let files = [SplitFile::all(&old), whole(change.added.iter())];
            check_totals(table, id, &merger, files).await.map_err(|error| table.context(error))?;
        }
    }
    Ok(())
}

/// The buckets in which a stored delete outranks one of a `MERGE`'s inserts by its sequence field.
///
/// The statement's own deletes are in other files than its inserts.
pub async fn blocked_buckets(commit: &Commit) -> Result<BTreeSet<BucketId>> {
    let table = &commit.base;
    let (merger, mut blocked) = (Merger::new(table.schema(), &[])?, BTreeSet::new());
    for (id, change) in &commit.changes {
        let bucket = bucket_before(commit, id).await?;
        if !bucket.files.iter().chain(&change.added).any(|file| file.may_have_deletes()) {
            continue;
        }
        commit.sync().await?;
        let (deletes, inserts): (Vec<_>, Vec<_>) =
            change.added.iter().partition(|file| file.may_have_deletes());
        let old = [SplitFile::all(&bucket), whole(deletes)].concat();
        let mut windows = meet(table, id, merger.layout(), [old, whole(inserts)]).await?;
        while let Some([old, new]) = windows.try_next().await? {
            match merger.outranking_delete(&old, &new)? {
                Some(number) if number >= bucket.next_sequence_number() => {
                    return Err(table.context(Error::unsupported(
                        "MERGE deletes a key and inserts it with a lower 'sequence.field' or \
                         sequence group, and changed nothing: use two statements",
                    )));
                }
                Some(_) => blocked.extend([id.clone()]),
                None => {}
            }
        }
    }
    Ok(blocked)
}

async fn bucket_before(commit: &Commit, id: &BucketId) -> Result<Arc<Bucket>> {
    Ok(match commit.replace {
        Replace::Nothing => commit.base.files().await?.bucket(id),
        _ => Arc::default(),
    })
}

fn whole<'a>(files: impl IntoIterator<Item = &'a Arc<DataFileMeta>>) -> Vec<SplitFile> {
    files.into_iter().cloned().map(SplitFile::whole).collect_vec()
}

/// Refuses new rows that a column, narrowed since they were written, would hold as other values.
pub async fn refuse_misfits(commit: &Commit, latest: &Table) -> Result<()> {
    for column in Retyped::narrowed(commit.base.schema(), latest.schema()) {
        let read = TableRead::new(&commit.base, std::slice::from_ref(&column.old));
        for (id, change) in &commit.changes {
            let rows = read.files(id, whole(change.added.iter().chain(&change.changelog)));
            if let Some(misfit) = column.find_misfit_in(rows).await? {
                let (name, kind) = (&column.new.name, column.new.kind());
                let message = format!(
                    "column '{name}' has just become {kind}, where {misfit}. Nothing was written"
                );
                return Err(latest.context(Error::constraint(name, message)));
            }
        }
    }
    Ok(())
}
