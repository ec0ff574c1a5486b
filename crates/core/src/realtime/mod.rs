//! The stores that hold a realtime table's rows until a flush puts them in a snapshot.

mod append;
pub mod conformance;
mod deleted;
mod disk;
mod durable;
mod folders;
mod held;
mod key_set;
mod label;
mod latest;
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
mod waiting;

pub use self::durable::DurableStoreFactory;
pub use self::folders::{DEFAULT_FOLDER, LogFolder, RealtimeFolder, WriteLock};
pub use self::held::HeldRows;
pub use self::latest::NextLook;
pub use self::lock::FileGuard;
pub use self::memory::MemoryStoreFactory;
pub use self::replaced::Replaced;
pub use self::request::{BatchStatistics, OFFSET_COLUMN, ReadRequest, StoreMode, StoreRequest};
pub use self::store::{
    Reader, RealtimeStore, RealtimeStoreFactory, RealtimeView, StoreWrite, Summary,
};
pub use self::unflushed::{TableView, Unflushed, stored_offsets};
pub use self::waiting::{Append, Appended, SourceStep};
