//! Apache Paimon tables for Apache DataFusion, with no JVM.
//!
//! [`Headwater`] opens a warehouse on a disk or an object store, and runs SQL on it. Flink, Spark
//! and pypaimon read and write the same files.
//!
//! ```
//! use headwater::Headwater;
//!
//! # #[tokio::main] async fn main() -> headwater::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let warehouse = folder.path().to_str().unwrap();
//! let db = Headwater::open(warehouse).await?;
//! db.sql("CREATE TABLE orders (id BIGINT PRIMARY KEY, status STRING)").await?;
//! db.sql("INSERT INTO orders VALUES (1, 'new'), (2, 'new')").await?;
//!
//! // A row with a known key replaces the old one.
//! db.sql("INSERT INTO orders VALUES (2, 'paid')").await?;
//! assert_eq!(db.sql("SELECT * FROM orders").await?.count().await?, 2);
//!
//! db.sql("CALL compact('orders')").await?.show().await?;
//! # Ok(()) }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Add the warehouse to an application's own `SessionContext` | [`install`] |
//! | Choose the object store, the clock or the memory limit | [`HeadwaterBuilder`] |
//! | List, create, describe and scan tables without SQL | [`Table`], [`Schema`] |
//! | Serve many users from one warehouse | [`Headwater::session`], [`Headwater::session_for`], [`Prepared`] |
//! | Store Arrow batches in one call, or query them | [`Rows`] |
//! | Write Arrow batches from many tasks, with source offsets | [`Writer`] |
//! | Read or follow a table's changes | [`ChangeFeed`] |
//! | Schedule the compaction of an append table | [`AppendCompactCoordinator`] |
//! | Watch commits, retries and failed maintenance | [`Metrics`] |
//! | Decide what to do about a failure | [`ErrorKind`] |
//! | Keep unflushed rows in a store of one's own | [`realtime`], and the index [`cola`] |
//!
//! The feature `distributed` is on by default. It adds `Worker` and `HeadwaterBuilder::workers`,
//! which run queries on several machines. The `headwater` command is the crate `headwater-cli`.

#![deny(missing_docs)]
#![warn(missing_debug_implementations)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod builder;
mod context;
#[cfg(feature = "distributed")]
mod distributed;
mod exec;
mod feed;
pub mod ingest;
mod plans;
mod provider;
pub mod realtime;
mod relation;
mod rows;
mod schema;
mod serving;
mod sql;
mod table;
mod writer;

/// The DataFusion that this crate is built on, so that an application uses the same one.
pub use datafusion;
pub use headwater_base::{Error, ErrorKind, Result, Subject};
#[doc(inline)]
pub use headwater_cola as cola;
pub use headwater_core::catalog::Access;
pub use headwater_core::commit::CommitMessage;
pub use headwater_core::maintenance::{
    AppendCompactCoordinator, AppendCompactTask, SweepLag, Sweeper,
};
pub use headwater_core::memory::default_memory_limit;
pub use headwater_core::operation::{TableColumn, WriteBatch, Writer};
pub use headwater_core::storage::{Clock, CommitWatch};
pub use headwater_core::table::{Metrics, Version};
pub use headwater_spec::RowKind;
/// The crate whose stores [`HeadwaterBuilder::object_store`] takes.
pub use object_store;

pub use crate::builder::{HeadwaterBuilder, install};
pub use crate::context::{Headwater, TransactionStatus};
#[cfg(feature = "distributed")]
pub use crate::distributed::Worker;
pub use crate::feed::{ChangeFeed, CommitChanges, CommitStream};
pub use crate::provider::VersionPin;
pub use crate::relation::Relation;
pub use crate::rows::Rows;
pub use crate::schema::Schema;
pub use crate::sql::{
    Executed, Parameter, Parameters, Prepared, Rewriter, WriteMode, WriteOptions,
};
pub use crate::table::Table;
pub use crate::writer::WriterBuilder;
