//! Which threads may run a statement on a connection that they share.
//!
//! A session has one transaction. If another thread's write joined it, a rollback would undo rows
//! that had been acknowledged. So the thread that begins one has the connection until it ends.

use std::sync::Arc;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use headwater::{Error, ErrorKind, Headwater, Result, TransactionStatus};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};
use tokio::time::timeout;

/// How long a transaction may be idle and waited for. Its thread may be waiting for this one.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Turns {
    pub db: Headwater,
    /// Otherwise every statement is in a transaction, which all threads share.
    autocommit: bool,
    lock: Arc<RwLock<()>>,
    /// Between the statements of a transaction.
    kept: Mutex<Option<Kept>>,
}

#[derive(Debug)]
struct Kept {
    thread: ThreadId,
    since: Instant,
    lock: OwnedRwLockWriteGuard<()>,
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
            true => self.kept.lock().as_ref().is_some_and(|kept| kept.thread == thread),
            false => self.is_open(),
        }
    }

    pub async fn take(&self, thread: ThreadId, role: Role) -> Result<Turn<'_>> {
        let mut turn = Turn { turns: self, thread, alone: None, _shared: None };
        let kept = self.kept.lock().take_if(|kept| kept.thread == thread);
        let lock = Arc::clone(&self.lock);
        match kept {
            Some(kept) => turn.alone = Some(kept.lock),
            None if role == Role::Begins || !self.autocommit => {
                turn.alone = Some(self.wait_for(lock.write_owned()).await?);
            }
            None => turn._shared = Some(self.wait_for(lock.read_owned()).await?),
        }
        if !self.autocommit && role == Role::Other && !self.is_open() {
            self.db.sql("BEGIN").await?;
        }
        Ok(turn)
    }

    async fn wait_for<Guard>(&self, lock: impl Future<Output = Guard>) -> Result<Guard> {
        let mut lock = std::pin::pin!(lock);
        loop {
            if let Ok(guard) = timeout(PATIENCE, &mut lock).await {
                return Ok(guard);
            }
            if self.kept.lock().as_ref().is_some_and(|kept| kept.since.elapsed() >= PATIENCE) {
                let message = "another thread has left a transaction open on this connection: end \
                               it there, or give each thread a session() of its own";
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.db.transaction_status() != TransactionStatus::Idle
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let Self { turns, thread, alone, .. } = self;
        if let Some(lock) = alone.take().filter(|_| turns.autocommit && turns.is_open()) {
            *turns.kept.lock() = Some(Kept { thread: *thread, since: Instant::now(), lock });
        }
    }
}
