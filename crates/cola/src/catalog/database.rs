//! The SQLite connection: its settings, its version, its transactions and its errors.

use std::path::{Path, PathBuf};
use std::time::Duration;

use headwater_base::{Error, Result};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, Params, Row, ToSql, TransactionBehavior};

use crate::file::{Id, Kind};

const VERSION: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"COLA");
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether a transaction waits for the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commit {
    /// It matters only to running processes, or to a later durable commit. That one syncs the
    /// write-ahead log, and so this transaction too.
    Lazy,
    Durable,
}

pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
    sync: bool,
    /// After a failed commit, what this connection sees may not be what the disk holds.
    uncertain: bool,
}

impl Database {
    pub(super) fn open(path: PathBuf, sync: bool) -> Result<Self> {
        let connect = || {
            let connection = Connection::open(&path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.set_prepared_statement_cache_capacity(64);
            connection.pragma_update(None, "journal_mode", "WAL")?;
            connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA fullfsync = ON")?;
            Ok(connection)
        };
        let connection = connect().map_err(failure(&path))?;
        Ok(Self { connection, path, sync, uncertain: false })
    }

    /// Whether the schema is yet to be created. Any schema but ours is an error.
    pub(super) fn is_blank(&self) -> Result<bool> {
        let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                     FROM pragma_application_id, pragma_user_version";
        match self.sql()?.row::<(i32, i32, i64)>(query, ())? {
            Some((0, 0, 0)) => Ok(true),
            Some((APPLICATION_ID, VERSION, _)) => Ok(false),
            Some((APPLICATION_ID, version, _)) => Err(Error::unsupported(format_args!(
                "{} has catalog version {version} and this release reads {VERSION}. \
                 Open it with the release that wrote it",
                self.path.display()
            ))),
            _ => Err(Error::corrupt(self.path.display(), "it is not a COLA catalog")),
        }
    }

    pub(super) fn create_schema(&mut self) -> Result<()> {
        let script = format!(
            "{} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};",
            include_str!("schema.sql")
        );
        self.write(Commit::Durable, |sql| {
            sql.connection.execute_batch(&script).map_err(failure(sql.path))
        })
    }

    pub(super) fn sql(&self) -> Result<Sql<'_>> {
        if self.uncertain {
            return Err(Error::storage(
                format_args!("use {}", self.path.display()),
                "a commit failed. Open the catalog again, and replay the operation to learn its outcome",
            ));
        }
        Ok(Sql { connection: &self.connection, path: &self.path })
    }

    /// Runs `change` under the write lock, and rolls it back if it fails.
    pub(super) fn write<T>(
        &mut self,
        commit: Commit,
        change: impl FnOnce(Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let level = if self.sync && commit == Commit::Durable { "FULL" } else { "NORMAL" };
        let connection = self.sql()?.connection;
        connection.pragma_update(None, "synchronous", level).map_err(failure(&self.path))?;
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .map_err(failure(&self.path))?;
        let outcome = change(Sql { connection: &transaction, path: &self.path })?;
        transaction.commit().inspect_err(|_| self.uncertain = true).map_err(failure(&self.path))?;
        Ok(outcome)
    }
}

/// Runs statements, and names the database in their errors.
#[derive(Clone, Copy)]
pub(super) struct Sql<'a> {
    connection: &'a Connection,
    path: &'a Path,
}

impl Sql<'_> {
    /// Returns the number of rows changed.
    pub(super) fn execute(self, statement: &str, params: impl Params) -> Result<usize> {
        let run = || self.connection.prepare_cached(statement)?.execute(params);
        run().map_err(failure(self.path))
    }

    pub(super) fn rows<T>(self, query: &str, params: impl Params) -> Result<Vec<T>>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        let mut query = self.connection.prepare_cached(query).map_err(failure(self.path))?;
        let rows = query.query_map(params, |row| row.try_into());
        rows.and_then(Iterator::collect).map_err(failure(self.path))
    }

    /// For queries that give at most one row.
    pub(super) fn row<T>(self, query: &str, params: impl Params) -> Result<Option<T>>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        Ok(self.rows(query, params)?.pop())
    }

    /// For queries that give one column.
    pub(super) fn column<T: FromSql>(self, query: &str, params: impl Params) -> Result<Vec<T>> {
        Ok(self.rows(query, params)?.into_iter().map(|(value,)| value).collect())
    }

    pub(super) fn damaged(self, detail: impl std::fmt::Display) -> Error {
        Error::corrupt(self.path.display(), detail)
    }
}

fn failure(path: &Path) -> impl FnOnce(rusqlite::Error) -> Error {
    use rusqlite::Error::{
        FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType,
        ToSqlConversionFailure,
    };
    move |cause| match (cause.sqlite_error_code(), &cause) {
        (Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase), _)
        | (_, FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..)) => {
            Error::corrupt(path.display(), cause)
        }
        (Some(ErrorCode::DatabaseBusy), _) => Error::conflict(format_args!(
            "another process has kept {} locked for {BUSY_TIMEOUT:?}. Try again",
            path.display()
        )),
        (Some(ErrorCode::TooBig), _) | (_, ToSqlConversionFailure(_)) => {
            Error::invalid(format_args!("an argument is too large for {}: {cause}", path.display()))
        }
        _ => Error::storage(format_args!("use {}", path.display()), cause),
    }
}

impl ToSql for Id {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.to_string().into())
    }
}

impl FromSql for Id {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::parse(value.as_str()?).ok_or(FromSqlError::InvalidType)
    }
}

impl FromSql for Kind {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or(FromSqlError::InvalidType)
    }
}
