//! The table engine: files, catalogs, reads, writes, commits, changes and maintenance. No SQL.
//!
//! This crate is an internal of [`headwater`](https://docs.rs/headwater), and promises nothing.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

// In the order of the layers: a module imports only from those above it.
pub mod storage;

pub mod metadata;

pub mod catalog;

pub mod table;

pub mod merge;

pub mod memory;

pub mod scan;

pub mod read;

pub mod commit;

pub mod write;

pub mod changes;

pub mod realtime;

pub mod transaction;

pub mod maintenance;

pub mod warehouse;

pub mod operation;

#[cfg(test)]
mod testing;
