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
//! [`Headwater::builder`] opens a warehouse inside an application's own `SessionContext`.

#![warn(missing_docs)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

// In the order of the layers: a module imports only from those above it.
mod error;

mod storage;

mod format;

mod metadata;

pub mod cola;

mod table;

mod merge;

mod scan;

mod read;

mod commit;

mod write;

mod maintenance;

mod changes;
pub mod realtime;

mod operation;

mod exec;

mod provider;

mod sql;

mod feed;

mod context;

/// The DataFusion that this crate is built on, so that an application uses the same one.
pub use datafusion;

pub use crate::context::{Headwater, HeadwaterBuilder, WriterBuilder};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::feed::{ChangeFeed, CommitChanges, CommitStream};
pub use crate::format::RowKind;
pub use crate::maintenance::{AppendCompactCoordinator, AppendCompactTask, CommitMessage};
pub use crate::operation::{WriteBatch, Writer};
pub use crate::storage::Clock;
pub use crate::table::Metrics;
pub use crate::table::Version;
