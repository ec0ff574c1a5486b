//! The one error type, sorted by what the caller does next.

use std::error::Error as _;
use std::fmt::Display;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;

/// The result of a fallible `headwater` call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an [`Error`].
///
/// A frame fails with DataFusion's error type, which converts back without losing the kind:
///
/// ```
/// use headwater::{Error, ErrorKind, Headwater};
///
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let db = Headwater::open(folder.path().to_str().unwrap()).await?;
/// let failure = db.sql("SELECT 1 / value FROM range(2)").await?.collect().await.unwrap_err();
/// assert_eq!(Error::from(failure).kind(), ErrorKind::Invalid);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong. Correct it and try again.
    Invalid,
    /// Other writers got in the way and nothing was changed. Try again.
    Conflict,
    /// The disk, the object store or a worker failed. Try again once it is back. If it failed
    /// during a commit, the message says that the write may have happened: check that first.
    Storage,
    /// A file is missing or damaged. Restore the file that the message names.
    Corrupt,
    /// The table or option is valid Paimon, but `headwater` does not implement it.
    Unsupported,
    /// Memory ran out. Raise the limit or ask for less.
    Resources,
    /// A fault in `headwater` itself. Please report it.
    Internal,
}

/// A failure, with a message that names the table, file, column or option concerned.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of the given kind, for code that plugs into `headwater`.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn conflict(message: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub(crate) fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {message}"))
    }

    /// `action` completes "cannot …", as in `read /data/t/schema/schema-0`.
    pub(crate) fn storage(action: impl Display, cause: impl Display) -> Self {
        Self::new(ErrorKind::Storage, format!("cannot {action}: {cause}"))
    }

    pub(crate) fn corrupt(file: impl Display, detail: impl Display) -> Self {
        Self::new(
            ErrorKind::Corrupt,
            format!("{file} is damaged: {detail}. Restore it from a backup"),
        )
    }

    /// Bytes that do not decode, where the file is not known yet: see [`Self::in_file`].
    pub(crate) fn malformed(detail: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, detail)
    }

    /// Names the file that was being decoded.
    pub(crate) fn in_file(self, file: impl Display) -> Self {
        match self.kind {
            ErrorKind::Corrupt => Self::corrupt(file, self.message),
            _ => self.context(file),
        }
    }

    /// Prefixes the message with what it concerns, keeping the kind.
    pub(crate) fn context(self, subject: impl Display) -> Self {
        Self::new(self.kind, format!("{subject}: {}", self.message))
    }

    /// For a failure of the very step that commits, which may have been done all the same.
    pub(crate) fn in_doubt(self) -> Self {
        let advice = "The statement may have committed: check before you run it again";
        Self::new(self.kind, format!("{}. {advice}", self.message))
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let kind = match error.find_root() {
            DataFusionError::External(cause) => match cause.downcast_ref::<Self>() {
                Some(ours) => return ours.clone(),
                None => ErrorKind::Invalid,
            },
            DataFusionError::ResourcesExhausted(_) => ErrorKind::Resources,
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorKind::Storage,
            // Such as a full disk under a spill file.
            DataFusionError::ArrowError(error, ..)
                if error.source().is_some_and(|cause| cause.is::<std::io::Error>()) =>
            {
                ErrorKind::Storage
            }
            DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
            DataFusionError::Internal(_) => ErrorKind::Internal,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::{ArrowError, Error, ErrorKind};

    #[test]
    fn a_failing_disk_under_arrow_is_no_fault_of_the_request() {
        let full = ArrowError::from(io::Error::from(io::ErrorKind::StorageFull));
        assert_eq!(Error::from(full).kind(), ErrorKind::Storage);
        assert_eq!(Error::from(ArrowError::DivideByZero).kind(), ErrorKind::Invalid);
    }
}
