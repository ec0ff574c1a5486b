//! `headwater._native`: the engine as the Python package calls it.
//!
//! The API that users see is in `python/headwater/`. This crate moves work onto the engine's threads,
//! and values across the border. `_native.pyi` there describes it.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod answer;
mod catalog;
mod changes;
mod connection;
mod error;
mod export;
mod import;
mod parameters;
mod threads;
mod turns;
mod values;
mod warnings;
mod writer;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        answer::{Answer, Reader},
        changes::Changes,
        connection::Connection,
        import::Input,
        threads::{after_fork, before_fork},
        writer::Writer,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `headwater` command.
    #[pyfunction]
    fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
        py.detach(|| headwater_cli::main(words))
    }
}
