//! Why a run ends early.

use std::io;

use datafusion::error::DataFusionError;

use crate::signals::Interrupt;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Statement(#[from] headwater::Error),
    #[error("cannot read {0}: {1}")]
    Input(String, io::Error),
    #[error("cannot print the result: {0}")]
    Output(io::Error),
    #[error("interrupted")]
    Interrupted { interrupt: Interrupt, has_stopped: bool },
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Statement(error.into())
    }
}
