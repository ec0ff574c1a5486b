//! What one client may take of a server that others share.

use std::time::Duration;

/// Of each thread that plans or runs a statement. Only what is used takes memory.
pub const STACK_BYTES: usize = 64 << 20;
/// Of one message, and of one row of a `COPY`.
pub const MESSAGE_BYTES: usize = 64 << 20;
/// Of the text of one message. Its syntax tree takes a hundred times as much.
pub const SQL_BYTES: usize = 16 << 20;
/// Of a message from somebody who has not logged in.
pub const LOGIN_BYTES: usize = 10_000;
pub const LOGIN_TIME: Duration = Duration::from_secs(30);
/// How many may be logging in at once. Beyond that, the one that has taken longest goes.
pub const LOGINS: usize = 512;
/// The prepared statements and portals of one session.
pub const KEPT_COUNT: usize = 10_000;
pub const KEPT_BYTES: usize = 256 << 20;
/// The portals of one session that have more rows to give.
pub const OPEN_PORTALS: usize = 100;

/// The limits that a flag can change. A time of zero is no limit.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    pub statement_time: Duration,
    /// For a client that neither sends nor reads, while the server holds something for it.
    pub idle_transaction_time: Duration,
    /// For the statements and transactions that are under way when the server is told to end.
    pub drain_time: Duration,
}

/// The stricter of two limits.
pub fn shorter(first: Duration, second: Duration) -> Duration {
    [first, second].into_iter().filter(|limit| !limit.is_zero()).min().unwrap_or_default()
}

/// Ends when a limit has passed.
pub fn expiry(limit: Duration) -> impl Future<Output = ()> + use<> {
    // Made here, so that the caller's runtime keeps the time.
    let sleep = (!limit.is_zero()).then(|| tokio::time::sleep(limit));
    async move {
        match sleep {
            Some(sleep) => sleep.await,
            None => std::future::pending().await,
        }
    }
}
