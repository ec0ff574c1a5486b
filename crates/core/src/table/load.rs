//! Finds a table's latest snapshot and schemas.

use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::Snapshot;

use super::Table;
use super::pinned::Place;
use crate::catalog::Pending;
use crate::metadata::{Latest, Notices, SchemaStore, Schemas};

impl Table {
    /// The latest version of the table in this place, or `None` if there is no table.
    pub fn load(place: Arc<Place>) -> BoxFuture<'static, Result<Option<Self>>> {
        Box::pin(async move {
            loop {
                let (Latest { mut snapshot, hint_beyond }, mut schemas, notices) =
                    place.look().await?;
                if notices.has_pending {
                    let Some(pending) = Pending::load(&place.root).await? else { continue };
                    if pending.hides(&place.root, place.name.branch.as_deref()).await? {
                        return Ok(None);
                    }
                    match pending {
                        Pending::Rewind(rewind)
                            if rewind.branch == place.name.branch
                                && rewind.still_applies(snapshot.as_deref()) =>
                        {
                            if let Some(source) = rewind.source_root(&place.root)? {
                                let storage = &place.resources.storage;
                                schemas = SchemaStore::new(storage, &source).load().await?;
                            }
                            snapshot = Some(rewind.target);
                        }
                        Pending::Redefine { branch, schema }
                            if branch == place.name.branch
                                && snapshot.as_ref().is_some_and(|s| s.schema_id == schema.id) =>
                        {
                            schemas = Some(place.schemas.adopt(schema, Vec::new()));
                        }
                        // It may have arrived only after the look.
                        Pending::Arrive { .. } => {
                            (Latest { snapshot, .. }, schemas, _) = place.look().await?;
                        }
                        _ => {}
                    }
                } else if schemas.is_none() {
                    place.check_absent(snapshot.as_deref()).await?;
                } else if let Some(hint) = hint_beyond {
                    place.check_not_lost(hint, snapshot.as_deref()).await?;
                }
                let Some(schemas) = schemas else { return Ok(None) };
                if let Some(snapshot) = &snapshot {
                    // Reading in an older schema than the snapshot's would hide columns.
                    schemas.get(snapshot.schema_id.max(schemas.latest().id)).await?;
                }
                return Ok(Some(Self { notices, ..Self::new(place, schemas, snapshot)? }));
            }
        })
    }

    /// Refuses a branch whose `LATEST` hint names a snapshot that is lost. `last` is the newest
    /// that is left.
    pub async fn check_not_lost(
        &self,
        branch: Option<&str>,
        hint: i64,
        last: Option<&Snapshot>,
    ) -> Result<()> {
        self.place.on_branch(branch.unwrap_or("main"))?.check_not_lost(hint, last).await
    }
}

impl Place {
    async fn look(&self) -> Result<(Latest, Option<Arc<Schemas>>, Notices)> {
        let (latest, (schemas, notices)) =
            futures::try_join!(self.snapshots.find_latest(), self.schemas_and_notices())?;
        // The two were read side by side, so a table that was being made or dropped can look
        // empty, and one that was being altered can have a snapshot in a later schema.
        let Some(found) = schemas.as_ref().map(|schemas| schemas.latest().id) else {
            return Ok((latest, schemas, notices));
        };
        let latest = match &latest.snapshot {
            Some(snapshot) if snapshot.schema_id <= found => return Ok((latest, schemas, notices)),
            Some(_) => latest,
            None => self.snapshots.find_latest().await?,
        };
        let (schemas, notices) = self.schemas_and_notices().await?;
        Ok((latest, schemas, notices))
    }

    async fn schemas_and_notices(&self) -> Result<(Option<Arc<Schemas>>, Notices)> {
        match self.name.branch {
            None => self.schemas.load_with_notices().await,
            Some(_) if self.schemas.is_unpublished() => self.schemas.load_with_notices().await,
            Some(_) => futures::try_join!(self.schemas.load(), self.notices()),
        }
    }

    async fn notices(&self) -> Result<Notices> {
        SchemaStore::new(&self.resources.storage, &self.root).notices().await
    }

    /// A snapshot with no schema means damage, unless the table is just being made or dropped.
    async fn check_absent(&self, snapshot: Option<&Snapshot>) -> Result<()> {
        if let Some(snapshot) = snapshot.filter(|_| self.name.branch.is_none())
            && !self.notices().await?.has_pending
            && self.snapshots.file(snapshot.id).exists().await?
        {
            self.schemas.file(snapshot.schema_id).read().await?;
        }
        Ok(())
    }

    async fn check_not_lost(&self, hint: i64, last: Option<&Snapshot>) -> Result<()> {
        // A rollback deletes the hint before any snapshot.
        if self.snapshots.latest_hint().await? != Some(hint)
            || self.snapshots.file(hint).exists().await?
        {
            return Ok(());
        }
        // On an object store our hint can arrive after a rollback or a drop, which takes the lists.
        if !self.root.can().lock_files
            && last.is_none_or(Snapshot::is_ours)
            && self.manifests.own_lists().await?.iter().all(|(_, id)| *id != hint)
        {
            return Ok(());
        }
        Err(Error::malformed(format!(
            "{} is missing, though LATEST names it. Restore it from a backup, or delete {} to go \
             on without the commits after snapshot {}",
            self.snapshots.file(hint),
            self.snapshots.folder().join("LATEST"),
            last.map_or(0, |last| last.id)
        )))
    }
}
