//! What follows when another engine has renamed its snapshot over ours, on a local disk.
//!
//! Ours was never acknowledged, and our own writers build on neither until it is clear which
//! stays. But a second writer of that engine may have read ours in the meantime, and may yet commit
//! on top of it. So the next id is taken, by an empty commit, before our files are let go.

use headwater_base::{Error, Result};
use headwater_spec::{Changes, CommitKind};

use super::create::{continues, create};
use super::last_look::Parent;
use super::prepare::{Prepared, prepare};
use super::{Commit, properties};
use crate::table::Table;

/// Returns once nothing can be built on `ours` any more.
pub async fn close_off(parent: &Table, ours: &Prepared) -> Result<()> {
    let (snapshots, id) = (parent.snapshots(), ours.snapshot.id);
    let rival = parent.latest().await?.at(snapshots.get(id).await?);
    let empty = Commit::new(&rival, CommitKind::Append, Changes::new());
    if rival.snapshot().is_some() {
        let prepared = prepare(&empty, &rival, &empty.changes).await?;
        properties::protect(&rival, &prepared.snapshot).await?;
        let asked_millis = rival.storage().now_millis();
        // If it is replaced too, its few files are left as orphans.
        create(&empty, &Parent { table: rival, asked_millis }, &prepared).await?;
    }
    if let Some(next) = snapshots.get(id + 1).await?
        && !next.is_ours()
        && continues(parent, &next, ours).await?
    {
        return Err(Error::malformed(format!(
            "two writers of another engine raced each other, and snapshot {} lacks what one \
             committed as snapshot {id}. Give that engine a lock, and write those rows again",
            next.id
        )));
    }
    Ok(())
}
