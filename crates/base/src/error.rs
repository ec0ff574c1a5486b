//! The one error type, sorted by what the caller does next.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::sqlstate::{self, SqlState};

/// The result of a fallible `headwater` call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong. Correct it and try again.
    Invalid,
    /// The request names something that is not there. [`Error::subject`] says what.
    NotFound,
    /// The request creates something that is there already. [`Error::subject`] says what.
    AlreadyExists,
    /// The session's user has no right to it. Ask whoever grants those.
    Denied,
    /// A row does not suit its table, such as a NULL in a `NOT NULL` column. Nothing was written.
    Constraint,
    /// Other writers got in the way and nothing was changed. Try again.
    Conflict,
    /// The very step that commits failed, and may have been done all the same. Look at the table
    /// before you try again.
    CommitUnknown,
    /// The disk, the object store or a worker failed. Try again once it is back.
    Storage,
    /// A file is missing or damaged. Restore the file that the error names.
    Corrupt,
    /// The table or option is valid Paimon, but `headwater` does not implement it.
    Unsupported,
    /// Memory ran out. Raise the limit or ask for less.
    Resources,
    /// A fault in `headwater` itself. Please report it.
    Internal,
}

/// The kinds of thing that an [`Error`] can be about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is its own word")]
pub enum Subject {
    Database,
    /// A table or a view, as `database.table`.
    Table,
    Branch,
    Tag,
    /// A snapshot, by its id.
    Snapshot,
    Checkpoint,
    Column,
    Index,
    Option,
    Procedure,
    /// A file, by its path or URL.
    File,
}

/// A failure: its kind, a message for people, and the names of what it concerns.
#[derive(Debug, Clone, Serialize, Deserialize, derive_more::Display)]
#[display("{}", _0.message)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The nearest to the cause comes first.
    subjects: Vec<(Subject, String)>,
    /// Where it says more than the kind and the subject do.
    sqlstate: Option<String>,
}

impl Error {
    /// An error of the given kind, for code that plugs into `headwater`.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, message, subjects: Vec::new(), sqlstate: None }))
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is missing, taken, damaged or broken, with its name.
    pub fn subject(&self) -> Option<(Subject, &str)> {
        self.0.subjects.first().map(|(subject, name)| (*subject, name.as_str()))
    }

    /// The name of the table, column, file or other subject that it concerns, if there is one.
    pub fn name_of(&self, subject: Subject) -> Option<&str> {
        self.0.subjects.iter().find(|found| found.0 == subject).map(|found| found.1.as_str())
    }

    /// The code that PostgreSQL has for such a failure, as `42P01` for a missing table.
    pub fn sqlstate(&self) -> &str {
        use ErrorKind::*;
        use sqlstate::*;
        let subject = self.subject().map(|(subject, _)| subject);
        self.0.sqlstate.as_deref().unwrap_or(match (self.kind(), subject) {
            (Invalid, Some(Subject::Option)) => INVALID_PARAMETER_VALUE,
            (Invalid, _) => SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION,
            (NotFound, Some(Subject::Database)) => INVALID_SCHEMA_NAME,
            (NotFound, Some(Subject::Table | Subject::Branch)) => UNDEFINED_TABLE,
            (NotFound, Some(Subject::Column)) => UNDEFINED_COLUMN,
            (NotFound, Some(Subject::Procedure)) => UNDEFINED_FUNCTION,
            (NotFound, Some(Subject::File)) => UNDEFINED_FILE,
            (NotFound, _) => UNDEFINED_OBJECT,
            (AlreadyExists, Some(Subject::Database)) => DUPLICATE_SCHEMA,
            (AlreadyExists, Some(Subject::Table | Subject::Index)) => DUPLICATE_TABLE,
            (AlreadyExists, Some(Subject::Column)) => DUPLICATE_COLUMN,
            (AlreadyExists, _) => DUPLICATE_OBJECT,
            (Denied, _) => INSUFFICIENT_PRIVILEGE,
            (Constraint, _) => INTEGRITY_CONSTRAINT_VIOLATION,
            (Conflict, _) => SERIALIZATION_FAILURE,
            (CommitUnknown, _) => STATEMENT_COMPLETION_UNKNOWN,
            (Storage, _) => IO_ERROR,
            (Corrupt, _) => DATA_CORRUPTED,
            (Unsupported, _) => FEATURE_NOT_SUPPORTED,
            (Resources, _) => OUT_OF_MEMORY,
            (Internal, _) => INTERNAL_ERROR,
        })
    }

    /// Notes what the error concerns, and leaves the message as it is.
    #[must_use]
    pub fn about(mut self, subject: Subject, name: impl Display) -> Self {
        self.0.subjects.push((subject, name.to_string()));
        self
    }
}

/// How the crates of `headwater` make their errors.
#[doc(hidden)]
impl Error {
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(subject: Subject, name: impl Display, message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message).about(subject, name)
    }

    pub fn already_exists(subject: Subject, name: impl Display, message: impl Display) -> Self {
        Self::new(ErrorKind::AlreadyExists, message).about(subject, name)
    }

    pub fn no_such_table(name: impl Display) -> Self {
        Self::not_found(Subject::Table, &name, format_args!("table {name} not found"))
    }

    pub fn table_exists(name: impl Display) -> Self {
        Self::already_exists(Subject::Table, &name, format_args!("table {name} already exists"))
    }

    pub fn database_exists(name: &str) -> Self {
        let message = format_args!("database '{name}' already exists");
        Self::already_exists(Subject::Database, name, message)
    }

    pub fn constraint(column: &str, message: impl Display) -> Self {
        Self::new(ErrorKind::Constraint, message).about(Subject::Column, column)
    }

    /// For a failure to turn a value into one that its column can store.
    pub fn into_constraint(self) -> Self {
        if self.kind() == ErrorKind::Invalid { self.with_kind(ErrorKind::Constraint) } else { self }
    }

    pub fn denied(message: impl Display) -> Self {
        Self::new(ErrorKind::Denied, format_args!("permission denied: {message}"))
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format_args!("internal error: {message}"))
    }

    /// `action` completes "cannot …", as in `reach the worker`.
    pub fn storage(action: impl Display, cause: impl Display) -> Self {
        Self::new(ErrorKind::Storage, format_args!("cannot {action}: {cause}"))
    }

    /// "cannot `verb` `file`".
    pub fn io(verb: &str, file: impl Display, cause: impl Display) -> Self {
        Self::storage(format_args!("{verb} {file}"), cause).about(Subject::File, file)
    }

    pub fn corrupt(file: impl Display, detail: impl Display) -> Self {
        let message = format_args!("{file} is damaged: {detail}. Restore it from a backup");
        Self::new(ErrorKind::Corrupt, message).about(Subject::File, &file)
    }

    /// Bytes that do not decode, where the file is not known yet: see [`Self::in_file`].
    pub fn malformed(detail: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, detail)
    }

    /// A file in one of our own formats that a later release wrote.
    pub fn newer_format(file: impl Display, version: impl Display) -> Self {
        Self::unsupported(format_args!("{file} is in version {version} of its format"))
            .about(Subject::File, file)
    }

    /// Names the file that was being decoded.
    pub fn in_file(self, file: impl Display) -> Self {
        match self.kind() {
            ErrorKind::Corrupt => Self::corrupt(file, self),
            _ => self.context(&file).about(Subject::File, file),
        }
    }

    pub fn in_table(self, name: impl Display) -> Self {
        self.context(format_args!("table {name}")).about(Subject::Table, name)
    }

    pub fn in_column(self, name: &str) -> Self {
        self.context(format_args!("column '{name}'")).about(Subject::Column, name)
    }

    pub fn in_option(self, key: &str) -> Self {
        self.context(format_args!("option '{key}'")).about(Subject::Option, key)
    }

    /// Prefixes the message with what it concerns.
    pub fn context(mut self, prefix: impl Display) -> Self {
        self.0.message = format!("{prefix}: {self}");
        self
    }

    /// Adds a sentence to the message.
    pub fn advise(mut self, advice: impl Display) -> Self {
        self.0.message = format!("{self}. {advice}");
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        // A value that its column cannot store is still the same fault.
        self.0.sqlstate.take_if(|_| kind != ErrorKind::Constraint);
        self.0.kind = kind;
        self
    }

    pub fn with_sqlstate(mut self, code: SqlState) -> Self {
        self.0.sqlstate = Some(code.to_owned());
        self
    }

    /// For an error of the very step that commits, which a failing store may have done all the same.
    pub fn in_doubt(self) -> Self {
        if self.kind() != ErrorKind::Storage {
            return self;
        }
        self.advise("The statement may have committed: check before you run it again")
            .with_kind(ErrorKind::CommitUnknown)
    }
}

impl std::error::Error for Error {}
