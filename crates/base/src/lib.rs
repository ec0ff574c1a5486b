//! What every part of `headwater` needs: the error type, syncs of the local disk, and SQL as text.
//!
//! This crate is an internal of [`headwater`](https://docs.rs/headwater), and promises nothing.

#![deny(missing_docs)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

pub mod disk;
mod error;
pub mod float;
mod foreign;
pub mod quote;
pub mod script;
pub mod sqlstate;

pub use self::error::{Error, ErrorKind, Result, Subject};
