//! Where a connection's work runs, and what interrupts it.
//!
//! Work that may take long gets a thread of its own, so the system shares the cores between it and
//! the lookups beside it. The tasks that it starts go to the engine's runtime.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use headwater::{CommitWatch, Error, ErrorKind, Result};
use headwater_base::sqlstate;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use crate::errors::{error, is_fatal};
use crate::limits;
use crate::log::Notices;
use crate::shared::Seat;
use crate::turns::Turn;

/// How long a statement that is interrupted while it commits may take to find out if it did.
const COMMIT_TIME: Duration = Duration::from_secs(3);

pub struct Runner {
    pub seat: Seat,
    pub notices: Notices,
    /// Its own copy, since all connections wait for it all the time.
    pub draining: CancellationToken,
    turn: Option<Turn>,
}

pub fn shutting_down() -> Error {
    error(sqlstate::ADMIN_SHUTDOWN, "the server is shutting down")
}

impl Runner {
    pub fn new(seat: Seat) -> Self {
        Self {
            draining: seat.shared.draining.child_token(),
            seat,
            notices: Notices::default(),
            turn: None,
        }
    }

    /// Comes before the work that takes a thread.
    pub async fn take_turn(&mut self) {
        if self.turn.as_ref().is_none_or(Turn::has_run_out) {
            self.turn = Some(self.seat.shared.turns.take().await);
        }
    }

    pub fn end_turn(&mut self) {
        self.turn = None;
    }

    /// For work that computes little, and so stays in the connection's task.
    pub async fn quickly<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(contained(work));
        poll_fn(|context| {
            let _engine = self.seat.shared.engine.enter();
            work.as_mut().poll(context)
        })
        .await
    }

    /// For work that nothing interrupts.
    pub fn finish<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        block_in_place(|| self.seat.shared.engine.block_on(self.notices.during(contained(work))))
    }

    /// For work that ends when it is cancelled, has taken `limit`, or has lost its client.
    pub fn run<T>(
        &self,
        limit: Duration,
        hangup: impl Future<Output = Error>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (timeout, watch) = (limits::expiry(limit), CommitWatch::default());
        let cancelled = |why: &str| {
            error(sqlstate::QUERY_CANCELED, format!("canceling statement due to {why}"))
        };
        self.finish(async {
            let mut work = pin!(watch.during(work));
            let reason = tokio::select! {
                biased;
                () = self.seat.cancel.requested() => cancelled("user request"),
                () = timeout => cancelled("statement timeout"),
                outcome = &mut work => return outcome,
                () = self.seat.shared.halted.cancelled() => shutting_down(),
                lost = hangup => lost,
            };
            // The client would take the error to mean that nothing was changed.
            if !watch.may_have_committed() {
                return Err(reason);
            }
            tokio::time::timeout(COMMIT_TIME, work).await.unwrap_or_else(|_| {
                let doubt = reason.advise("It may have committed: check before you run it again");
                Err(if is_fatal(&doubt) {
                    doubt
                } else {
                    doubt.with_kind(ErrorKind::CommitUnknown)
                })
            })
        })
    }
}

/// A panic is a fault of ours, and ends no more than its statement.
async fn contained<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Error::internal("the statement has panicked")))
}
