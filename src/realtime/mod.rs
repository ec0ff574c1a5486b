//! The stores that hold a realtime table's rows until a flush puts them in a snapshot.
//!
//! A table has one [`RealtimeStore`], in which each row has an offset. A flush seals the store's
//! building segment and commits it together with its end offset. A query takes a [`RealtimeView`]
//! first and a snapshot second, and reads from the view what lies above the snapshot's offset.
//!
//! [`DurableStoreFactory`] is the default. An application can give the builder
//! [`MemoryStoreFactory`], or a factory of its own that passes the [`conformance`] suite.

mod append;
pub mod conformance;
mod deleted;
mod disk;
mod durable;
mod homes;
mod key_set;
mod label;
mod lock;
mod memory;
mod outcomes;
mod overlay;
mod owner;
mod replaced;
mod request;
mod rows;
mod store;
mod unflushed;

pub(crate) use self::append::{Append, Appended, SourceStep, awaits_rescale};
pub use self::durable::DurableStoreFactory;
pub(crate) use self::homes::{DEFAULT_FOLDER, Flusher, Home, Homes, WriteLock};
pub(crate) use self::lock::FileGuard;
pub use self::memory::MemoryStoreFactory;
pub(crate) use self::replaced::Replaced;
pub use self::request::{BatchStatistics, OFFSET_COLUMN, ReadRequest, StoreMode, StoreRequest};
pub use self::store::{
    Reader, RealtimeStore, RealtimeStoreFactory, RealtimeView, StoreWrite, Summary,
};
pub(crate) use self::unflushed::{Unflushed, stored_offsets};
