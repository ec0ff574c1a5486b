//! The decoders of `headwater`, compiled from its sources without the rest of it.

#![allow(dead_code, unused_imports)]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/format/mod.rs"]
mod format;
#[path = "../../src/format/fuzz.rs"]
mod format_targets;
#[path = "../../src/fuzz.rs"]
mod fuzz;

#[path = "../../src/metadata"]
mod metadata {
    mod avro;
    mod container;
    mod files;
    pub mod fuzz;
    mod manifest;
    pub mod options;
    mod partition_path;
    mod payloads;
    mod schema;
    mod snapshot;
    mod stats;

    use self::options::Options;
    use self::{files::*, manifest::*, schema::*, snapshot::*, stats::*};
}

#[path = "../../src/cola"]
mod cola {
    mod file;
    mod pin;
    mod read;
    #[path = "../../fuzz/src/cola_target.rs"]
    pub mod target;

    const STRIDE: usize = 16;
}

#[path = "../../src/realtime"]
mod realtime {
    pub mod durable {
        pub mod fuzz;
        mod log;
    }
    mod disk;
    mod store;
    mod request {
        pub const DELETED_COLUMN: &str = "deleted";
    }

    use self::store::{StoreWrite, Summary};

    const OFFSET_COLUMN: &str = "offset";
    pub struct ReadRequest;
    pub struct StoreRequest;
}

#[path = "../../src/ingest/source/csv/records.rs"]
mod records;
#[path = "../../src/bin/headwater/statements.rs"]
mod statements;
mod text_targets;

#[path = "../../src/ingest"]
mod ingest {
    pub mod json;
    #[path = "../../fuzz/src/cells.rs"]
    mod rows;

    pub mod source {
        pub mod text {
            pub fn is_line_end(byte: &u8) -> bool {
                matches!(byte, b'\n' | b'\r')
            }
        }
    }
}

/// What the decoders use of layers that are not compiled here.
#[path = "../../src/storage"]
mod storage {
    mod file_id;

    use std::io;

    pub use self::file_id::FileId;

    pub struct Storage;

    impl Storage {
        fn unique_id(&self) -> uuid::Uuid {
            uuid::Uuid::nil()
        }
    }

    pub fn cannot(
        verb: &str,
        _: &std::path::Path,
    ) -> impl FnOnce(io::Error) -> crate::error::Error {
        move |cause| crate::error::Error::storage(verb, cause)
    }

    pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
        result.map(Some)
    }

    pub fn sync_content(_: &std::fs::File, _: &std::path::Path) -> io::Result<()> {
        Ok(())
    }

    pub fn sync_path(_: &std::path::Path) -> io::Result<()> {
        Ok(())
    }

    pub use {sync_path as create_folder, sync_path as sync_ancestors};
}

mod merge {
    pub fn batch_bytes(batch: &datafusion::arrow::array::RecordBatch) -> usize {
        batch.get_array_memory_size()
    }
}

pub use self::cola::target::cola_file;
pub use self::format_targets::*;
pub use self::metadata::fuzz::*;
pub use self::realtime::durable::fuzz::realtime_log;
pub use self::text_targets::*;
