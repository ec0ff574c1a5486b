//! The errors of our dependencies as ours, and ours through DataFusion and back.

use std::error::Error as _;

use arrow::error::ArrowError;

use crate::sqlstate::{self, SqlState};
use crate::{Error, ErrorKind};

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match ours_within(&error) {
            Some(ours) => ours.clone(),
            None => {
                let ours = Self::new(kind_of(&error), format_args!("Arrow error: {error}"));
                sqlstate_of(&error).into_iter().fold(ours, Self::with_sqlstate)
            }
        }
    }
}

fn ours_within<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Error> {
    std::iter::successors(Some(error), |error| (*error).source()).find_map(|e| e.downcast_ref())
}

fn kind_of(error: &ArrowError) -> ErrorKind {
    match error.source() {
        // Such as a full disk under a spill file.
        Some(cause) if cause.is::<std::io::Error>() => ErrorKind::Storage,
        #[cfg(feature = "datafusion")]
        Some(cause) if let Some(inner) = cause.downcast_ref() => datafusion::sorted(inner).kind(),
        _ => ErrorKind::Invalid,
    }
}

fn sqlstate_of(error: &ArrowError) -> Option<SqlState> {
    match error {
        ArrowError::DivideByZero => Some(sqlstate::DIVISION_BY_ZERO),
        ArrowError::ArithmeticOverflow(_) => Some(sqlstate::NUMERIC_VALUE_OUT_OF_RANGE),
        ArrowError::ParseError(_) => Some(sqlstate::INVALID_TEXT_REPRESENTATION),
        ArrowError::CastError(text)
        | ArrowError::ComputeError(text)
        | ArrowError::InvalidArgumentError(text) => Some(sqlstate_of_value(text)),
        _ => None,
    }
}

/// Arrow and DataFusion tell only in words what is wrong with a value.
fn sqlstate_of_value(text: &str) -> SqlState {
    let says = |words: &[&str]| words.iter().any(|words| text.contains(words));
    if says(&["Cannot cast string", "Cannot cast '", "Cannot cast value '"]) {
        sqlstate::INVALID_TEXT_REPRESENTATION
    } else if says(&["out of range", "verflow", "too large", "too small", "Can't cast value"]) {
        sqlstate::NUMERIC_VALUE_OUT_OF_RANGE
    } else if says(&["more than one row"]) {
        sqlstate::CARDINALITY_VIOLATION
    } else {
        sqlstate::DATA_EXCEPTION
    }
}

#[cfg(feature = "datafusion")]
mod datafusion {
    use datafusion_common::{DataFusionError, SchemaError};
    use parquet::errors::ParquetError;
    use sqlparser::parser::ParserError;

    use crate::sqlstate::{self, SqlState};
    use crate::{Error, ErrorKind, Subject};

    impl From<Error> for DataFusionError {
        fn from(error: Error) -> Self {
            Self::External(Box::new(error))
        }
    }

    impl From<DataFusionError> for Error {
        fn from(error: DataFusionError) -> Self {
            super::ours_within(&error).cloned().unwrap_or_else(|| sorted(&error))
        }
    }

    impl From<ParquetError> for Error {
        fn from(error: ParquetError) -> Self {
            Self::internal(format!("cannot encode Parquet: {error}"))
        }
    }

    impl From<ParserError> for Error {
        fn from(error: ParserError) -> Self {
            DataFusionError::from(error).into()
        }
    }

    impl From<tokio::task::JoinError> for Error {
        fn from(error: tokio::task::JoinError) -> Self {
            Self::internal(error)
        }
    }

    pub fn sorted(error: &DataFusionError) -> Error {
        let kind = match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => ErrorKind::Resources,
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorKind::Storage,
            DataFusionError::ArrowError(cause, ..) => super::kind_of(cause),
            DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
            DataFusionError::Internal(_) => ErrorKind::Internal,
            DataFusionError::SchemaError(cause, _)
                if let SchemaError::FieldNotFound { field, .. } = &**cause =>
            {
                return Error::not_found(Subject::Column, &field.name, error);
            }
            DataFusionError::Plan(text) | DataFusionError::Execution(text)
                if let Some((kind, name)) = about_table(text) =>
            {
                let name = name.strip_prefix("paimon.").unwrap_or(name);
                return Error::new(kind, error).about(Subject::Table, name);
            }
            _ => ErrorKind::Invalid,
        };
        let code = sqlstate_of(error.find_root()).filter(|_| kind == ErrorKind::Invalid);
        code.into_iter().fold(Error::new(kind, error), Error::with_sqlstate)
    }

    fn sqlstate_of(error: &DataFusionError) -> Option<SqlState> {
        match error {
            DataFusionError::SQL(..) => Some(sqlstate::SYNTAX_ERROR),
            DataFusionError::ArrowError(cause, ..) => super::sqlstate_of(cause),
            DataFusionError::SchemaError(cause, _) => match **cause {
                SchemaError::AmbiguousReference { .. } => Some(sqlstate::AMBIGUOUS_COLUMN),
                _ => Some(sqlstate::DUPLICATE_COLUMN),
            },
            DataFusionError::Plan(text)
                if text.starts_with("Invalid function") || text.starts_with("table function") =>
            {
                Some(sqlstate::UNDEFINED_FUNCTION)
            }
            DataFusionError::Execution(text) => Some(super::sqlstate_of_value(text)),
            _ => None,
        }
    }

    /// DataFusion tells of a missing or a taken name only in words.
    fn about_table(text: &str) -> Option<(ErrorKind, &str)> {
        let (noun, rest) = text.split_once(" '")?;
        let (name, verdict) = rest.rsplit_once("' ")?;
        let kind = match verdict {
            _ if !matches!(noun, "table" | "Table" | "View") => return None,
            "not found" | "doesn't exist." => ErrorKind::NotFound,
            "already exists" => ErrorKind::AlreadyExists,
            _ => return None,
        };
        Some((kind, name))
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
