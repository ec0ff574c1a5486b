//! The stores that hold a realtime table's rows until a flush puts them in a snapshot.
//!
//! A table has one [`RealtimeStore`], in which each row has an offset. A flush seals the store's
//! building segment and commits it together with its end offset. A query takes a [`RealtimeView`]
//! first and a snapshot second, and reads from the view what lies above the snapshot's offset.
//!
//! [`DurableStoreFactory`] is the default. An application can give the builder
//! [`MemoryStoreFactory`], or a factory of its own that passes the [`conformance`] suite.

pub use headwater_core::realtime::{
    BatchStatistics, DurableStoreFactory, MemoryStoreFactory, OFFSET_COLUMN, ReadRequest, Reader,
    RealtimeStore, RealtimeStoreFactory, RealtimeView, StoreMode, StoreRequest, StoreWrite,
    Summary, conformance,
};
