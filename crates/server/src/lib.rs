//! A warehouse behind the PostgreSQL protocol, with maintenance that runs by itself.
//!
//! This crate is an internal of [`headwater`](https://docs.rs/headwater), and promises nothing.
//!
//! A [`Server`] gives each client a `connection`, which reads `statement`s and has the engine run
//! them. `values` are in PostgreSQL's types, and `pg_catalog` describes the tables as tools expect.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod connection;
mod copy;
mod errors;
mod limits;
mod log;
mod metrics;
mod pg_catalog;
mod server;
mod settings;
mod shared;
mod statement;
mod tls;
mod turns;
mod users;
mod values;

pub use self::limits::{Limits, STACK_BYTES};
pub use self::log::log_to_stderr;
pub use self::server::{Options, Server};
pub use self::tls::Tls;
pub use self::users::{Users, Verifier};
