//! The table engine: files, catalogs, reads, writes, commits, changes and maintenance. No SQL.
//!
//! This crate is an internal of [`headwater`](https://docs.rs/headwater), and promises nothing.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

pub mod catalog;
pub mod changes;
pub mod commit;
pub mod maintenance;
pub mod memory;
pub mod merge;
pub mod metadata;
pub mod operation;
pub mod read;
pub mod realtime;
pub mod scan;
pub mod storage;
pub mod table;
#[cfg(test)]
mod testing;
pub mod transaction;
mod waiting_inserts;
pub mod warehouse;
pub mod write;
