//! The server's own errors, and any error as a client gets it.

use std::fmt::Display;

use headwater::{Error, ErrorKind};
use headwater_base::sqlstate::{self, SqlState};

/// An error that is told apart by its code.
pub fn error(code: SqlState, message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message).with_sqlstate(code)
}

/// After it, where the next message begins or what it means is not known.
pub fn protocol_violation(message: impl Display) -> Error {
    error(sqlstate::PROTOCOL_VIOLATION, message)
}

/// A message that is whole, but does not suit its statement.
pub fn misuse(message: impl Display) -> Error {
    Error::unsupported(message).with_sqlstate(sqlstate::PROTOCOL_VIOLATION)
}

pub fn no_statement(name: &str) -> Error {
    error(
        sqlstate::INVALID_SQL_STATEMENT_NAME,
        format!("prepared statement '{name}' does not exist"),
    )
}

pub fn no_portal(name: &str) -> Error {
    error(sqlstate::INVALID_CURSOR_NAME, format!("cursor '{name}' does not exist"))
}

/// Whether the connection cannot go on after it.
pub fn is_fatal(error: &Error) -> bool {
    use sqlstate::*;
    let fatal = [
        CONNECTION_FAILURE,
        PROTOCOL_VIOLATION,
        ADMIN_SHUTDOWN,
        IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
    ];
    error.kind() == ErrorKind::Invalid && fatal.contains(&error.sqlstate())
}

/// A result that no longer has the columns that its client was told of.
pub fn changed_result() -> Error {
    Error::unsupported(CHANGED_RESULT)
}

/// Drivers know these words, and the routine that says them, and then prepare the statement again.
const CHANGED_RESULT: &str = "cached plan must not change result type";

/// The fields of an `ErrorResponse` or a `NoticeResponse`.
pub fn fields(severity: &str, code: &str, message: &str) -> Vec<(u8, String)> {
    /// Clients do not expect long ones, and a message may quote a value.
    const MAX_CHARACTERS: usize = 4000;
    let text = message.chars().take(MAX_CHARACTERS).map(|c| if c == '\0' { ' ' } else { c });
    let fields = [(b'S', severity.into()), (b'V', severity.into()), (b'C', code.into())];
    let routine = (message == CHANGED_RESULT).then(|| (b'R', "RevalidateCachedQuery".into()));
    fields.into_iter().chain([(b'M', text.collect())]).chain(routine).collect()
}
