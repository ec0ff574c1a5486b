//! Which threads may run a statement on a connection that they share.
//!
//! A session has one transaction. If another thread's write joined it, a rollback would undo rows
//! that had been acknowledged. So the thread that begins one has the connection until it ends.

use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Duration;

use headwater::{Error, ErrorKind, Headwater, Result, TransactionStatus};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};
use tokio::time::timeout;

/// The other thread may be waiting for this one.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Turns {
    pub db: Headwater,
    /// Otherwise every statement is in a transaction, which all threads share.
    autocommit: bool,
    lock: Arc<RwLock<()>>,
    /// Between the statements of a transaction.
    kept: Mutex<Option<(ThreadId, OwnedRwLockWriteGuard<()>)>>,
}

/// What a statement does to a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Begins,
    /// It ends one, or can be no part of one.
    Apart,
    Other,
}

pub struct Turn<'a> {
    turns: &'a Turns,
    thread: ThreadId,
    alone: Option<OwnedRwLockWriteGuard<()>>,
    _shared: Option<OwnedRwLockReadGuard<()>>,
}

impl Role {
    pub fn of(first_word: &str) -> Self {
        match first_word {
            "BEGIN" | "START" => Self::Begins,
            "COMMIT" | "END" | "ROLLBACK" | "ABORT" => Self::Apart,
            _ => Self::Other,
        }
    }
}

impl Turns {
    pub fn new(db: Headwater, autocommit: bool) -> Self {
        Self { db, autocommit, lock: Arc::default(), kept: Mutex::default() }
    }

    /// Whether the next statement of this thread would run in a transaction that is open.
    pub fn is_in_transaction(&self, thread: ThreadId) -> bool {
        match self.autocommit {
            true => self.kept.lock().as_ref().is_some_and(|(owner, _)| *owner == thread),
            false => self.is_open(),
        }
    }

    pub async fn take(&self, thread: ThreadId, role: Role) -> Result<Turn<'_>> {
        let mut turn = Turn { turns: self, thread, alone: None, _shared: None };
        let kept = self.kept.lock().take_if(|(owner, _)| *owner == thread);
        let lock = Arc::clone(&self.lock);
        match kept {
            Some((_, kept)) => turn.alone = Some(kept),
            None if !self.autocommit => turn.alone = Some(lock.write_owned().await),
            None if role == Role::Begins => {
                turn.alone = Some(timeout(PATIENCE, lock.write_owned()).await.map_err(busy)?);
            }
            None => turn._shared = Some(timeout(PATIENCE, lock.read_owned()).await.map_err(busy)?),
        }
        if !self.autocommit && role == Role::Other && !self.is_open() {
            self.db.sql("BEGIN").await?;
        }
        Ok(turn)
    }

    pub fn is_open(&self) -> bool {
        self.db.transaction_status() != TransactionStatus::Idle
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let Self { turns, thread, alone, .. } = self;
        if let Some(alone) = alone.take().filter(|_| turns.autocommit && turns.is_open()) {
            *turns.kept.lock() = Some((*thread, alone));
        }
    }
}

fn busy(_: tokio::time::error::Elapsed) -> Error {
    let message = format!(
        "another thread has kept this connection for {} s, and a transaction needs it alone: give \
         each thread a session() of its own",
        PATIENCE.as_secs()
    );
    Error::new(ErrorKind::Conflict, message)
}
