//! The engine's errors as the package's exceptions.

use headwater::{Error, ErrorKind, Subject};
use pyo3::prelude::*;

/// An exception of the class with this name in `headwater._errors`.
pub fn exception(py: Python<'_>, class: &str, message: impl ToString) -> PyErr {
    let new = || py.import("headwater._errors")?.getattr(class)?.call1((message.to_string(),));
    new().map_or_else(|failure| failure, PyErr::from_value)
}

pub fn raised(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Invalid => "ProgrammingError",
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::AlreadyExists => "AlreadyExistsError",
        ErrorKind::Constraint => "ConstraintError",
        ErrorKind::Conflict => "ConflictError",
        ErrorKind::CommitUnknown => "CommitUnknownError",
        ErrorKind::Storage => "StorageError",
        ErrorKind::Corrupt => "CorruptError",
        ErrorKind::Unsupported => "NotSupportedError",
        ErrorKind::Resources => "ResourcesError",
        _ => "InternalError",
    };
    let raised = exception(py, class, error);
    let name = |(attribute, subject)| raised.value(py).setattr(attribute, error.name_of(subject));
    let subjects = [("table", Subject::Table), ("column", Subject::Column)];
    subjects.into_iter().try_for_each(name).err().unwrap_or(raised)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| raised(py, &error.into()))
    }
}
