//! Why a run ends early.

use std::io;

use datafusion::error::DataFusionError;

use crate::signals::Interrupt;

#[derive(Debug, derive_more::Display, derive_more::From)]
pub enum Failure {
    #[from(headwater::Error, DataFusionError)]
    Statement(headwater::Error),
    #[display("{_0}, line {_1}: {_2}")]
    InScript(String, usize, String),
    #[display("the input ended before COMMIT, so its transaction was rolled back")]
    OpenTransaction,
    #[display("cannot read {_0}: {_1}")]
    Input(String, io::Error),
    #[display("cannot print the result: {_0}")]
    Output(io::Error),
    #[display("interrupted")]
    Interrupted { interrupt: Interrupt, has_stopped: bool },
}
