//! The fuzz targets, and those decoders that lie outside `headwater-spec`, compiled by path.

#![allow(dead_code, unused_imports)]

#[path = "../../crates/spec/src/fuzz/metadata.rs"]
mod metadata_targets;
#[path = "../../crates/spec/src/fuzz/rows.rs"]
pub mod row_targets;

mod cola_target;
#[path = "../../crates/cola/src/file/mod.rs"]
mod file;
#[path = "../../crates/cola/src/pin.rs"]
mod pin;
#[path = "../../crates/cola/src/read/mod.rs"]
mod read;

const STRIDE: usize = 16;

#[path = "../../crates/core/src/realtime"]
mod realtime {
    pub mod durable {
        pub mod fuzz;
        mod log;
    }
    mod store;
    mod request {
        use arrow::array::{AsArray, RecordBatch};
        use arrow::datatypes::Int64Type;

        pub const DELETED_COLUMN: &str = "deleted";

        pub fn offsets(batch: &RecordBatch) -> headwater_base::Result<&[i64]> {
            Ok(batch.column(0).as_primitive::<Int64Type>().values())
        }
    }

    use self::store::{StoreWrite, Summary};

    const OFFSET_COLUMN: &str = "offset";
    pub struct ReadRequest;
    pub struct StoreRequest;
}

mod merge {
    pub fn batch_bytes(batch: &arrow::array::RecordBatch) -> usize {
        batch.get_array_memory_size()
    }
}

#[path = "../../crates/ingest/src/json.rs"]
mod json;
#[path = "../../crates/ingest/src/lines.rs"]
mod lines;
#[path = "../../crates/ingest/src/decode/csv/records.rs"]
mod records;
#[path = "../../crates/ingest/src/rows/cell.rs"]
mod rows;
mod text_targets;

// The targets of `headwater-spec` name its items from the crate's root.
use headwater_spec::*;

pub use self::cola_target::cola_file;
use self::lines::is_line_end;
pub use self::metadata_targets::*;
pub use self::realtime::durable::fuzz::realtime_log;
// `deletion_vector` is not among them, as its file imports that name from here.
pub use self::row_targets::{binary_row, btree_block, btree_file, btree_meta, hash_index};
pub use self::text_targets::*;
