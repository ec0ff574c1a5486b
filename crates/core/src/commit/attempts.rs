//! Tries a commit on top of the latest snapshot until it lands or conflicts.

use std::time::Instant;

use futures::future::{BoxFuture, OptionFuture};
use headwater_base::Result;
use tracing::{Instrument, field, info_span};

use super::last_look::Parent;
use super::prepare::{Prepared, prepare};
use super::publish::{Published, publish};
use super::{Attempt, Commit, Conflict, Retry, other_engines, properties};
use crate::catalog::Work;
use crate::table::{Table, Turn};

/// Whoever has the turn to commit for longer than this may have been stopped.
const PATIENCE_MILLIS: i64 = 2000;

/// How a commit ended. Each variant has the table as it then was.
#[must_use]
pub enum Outcome {
    Committed(Table),
    Conflicted(Conflict, Table),
}

impl Outcome {
    pub fn committed(self) -> Option<Table> {
        if let Self::Committed(table) = self { Some(table) } else { None }
    }
}

impl Commit {
    /// Commits on top of the latest snapshot. If there is nothing to change, it makes no snapshot.
    pub fn run<'a>(&'a self, retry: &'a Retry) -> BoxFuture<'a, Result<Outcome>> {
        #[expect(clippy::disallowed_methods, reason = "it is only reported")]
        let start = Instant::now();
        let attempt = move |expects_base| async move {
            let turn = self.base.take_turn(Work::Commit, PATIENCE_MILLIS).await?;
            let expects_base = expects_base && turn.as_ref().is_some_and(|t| !t.follows_another);
            let outcome = match self.base.root().can().lock_files {
                true => self.base.sharing(|t| self.attempt_locked(t, turn, start)).await?,
                false if retry.is_starved() => {
                    self.base.alone(|t| self.attempt_locked(t, None, start)).await?
                }
                false => self.attempt_unlocked(expects_base, start).await?,
            };
            Ok(outcome.map_or(Attempt::Again(false), Attempt::Done))
        };
        let span = info_span!("commit", table = %self.base.name(), kind = ?self.kind, snapshot = field::Empty);
        Box::pin(retry.run(!self.changes.is_empty(), attempt).instrument(span))
    }

    async fn attempt_locked(
        &self,
        latest: Table,
        turn: Option<Turn>,
        start: Instant,
    ) -> Result<Option<Outcome>> {
        if latest.unless_expired(latest.files().await).await?.is_none() {
            return Ok(None);
        }
        let asked_millis = latest.storage().now_millis();
        self.attempt(Parent::new(latest, asked_millis, turn), None, start).await
    }

    /// Where the lock would cost requests, the manifest lists stand in for it.
    async fn attempt_unlocked(
        &self,
        expects_base: bool,
        start: Instant,
    ) -> Result<Option<Outcome>> {
        let asked_millis = self.base.storage().now_millis();
        // Most commits meet no other, so the manifests do not wait to hear.
        let early = OptionFuture::from(expects_base.then(|| self.prepare_on_base()));
        let (latest, early) = futures::join!(self.base.latest_with_files(), early);
        let table = latest?;
        if !table.holds_lock() && (table.notices().is_locked || table.notices().has_pending) {
            // Whoever has the lock waits for those manifests to go.
            drop(early);
            return table.sharing(|_| async { Ok(None) }).await;
        }
        let early = early.filter(|_| table.is_at(&self.base));
        self.attempt(Parent::new(table, asked_millis, None), early, start).await
    }

    /// `None` if it is to be tried again.
    async fn attempt(
        &self,
        parent: Parent,
        early: Option<Result<Prepared>>,
        start: Instant,
    ) -> Result<Option<Outcome>> {
        let latest = &parent.table;
        if let Some(conflict) = self.conflict_with(latest).await? {
            return Ok(Some(Outcome::Conflicted(conflict, parent.table)));
        }
        let changes = self.changes_to(&*latest.files().await?);
        if changes.is_empty()
            && !self.is_forced
            && properties::are_set(&self.properties, latest).await?
        {
            return Ok(Some(Outcome::Committed(parent.table)));
        }
        other_engines::check_quiet(latest)?;
        other_engines::check_same_zone(latest).await?;
        let prepared = match early {
            Some(prepared) => prepared,
            None => prepare(self, latest, &changes).await,
        };
        let attempted = async { publish(&parent, prepared?).await }.await;
        Ok(match latest.unless_expired(attempted).await? {
            Some(Published::Landed(committed)) => {
                measure(&committed, start).await;
                Some(Outcome::Committed(committed))
            }
            Some(Published::Withdrawn) => Some(Outcome::Conflicted(Conflict::Stale, parent.table)),
            Some(Published::Lost) | None => None,
        })
    }

    async fn prepare_on_base(&self) -> Result<Prepared> {
        prepare(self, &self.base, &self.changes_to(&*self.base.files().await?)).await
    }
}

async fn measure(committed: &Table, start: Instant) {
    tracing::Span::current().record("snapshot", committed.snapshot_id());
    let metrics = committed.metrics();
    metrics.record_commit(start.elapsed());
    if committed.schema().has_primary_key()
        && let Ok(files) = committed.files().await
    {
        metrics.set_level_0_files(committed.name(), files.num_level_0_files());
    }
}
