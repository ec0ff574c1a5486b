//! [`FileFormat`]: all that is asked of a data file, whatever its format.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::physical_plan::metrics::Count;
use headwater_base::Result;
use headwater_spec::{ColumnStats, DataField, DataFileMeta};

use crate::merge::BatchStream;
use crate::read::Rows;
use crate::read::evolve::{ScalarCast, conform_scalar};
use crate::storage::Storage;

/// Some consecutive rows, and what is known of one column in them.
#[derive(Debug)]
pub struct Zone {
    pub rows: Range<u32>,
    pub stats: ColumnStats,
    /// A row group's pages, if the file has a page index.
    pub pages: Vec<Zone>,
}

/// A data file whose footer has been read. A format need not have what the defaults do without.
#[async_trait]
pub trait FileFormat: Send + Sync {
    /// The stretches of rows that can be decoded apart from the others.
    fn row_groups(&self) -> &[Range<u32>];

    /// The position of a top-level column.
    fn column(&self, name: &str) -> Option<usize>;

    /// About what a reader of these columns holds.
    fn reader_memory(&self, columns: &[usize]) -> usize;

    /// `rows` of the `columns`, which come in the file's order.
    fn read(
        &self,
        storage: &Arc<Storage>,
        columns: &[usize],
        rows: &Rows,
        bytes_read: Count,
    ) -> Result<BatchStream>;

    /// What takes the scalars that [`Self::read`] gives to the table's types.
    fn scalar_cast(&self) -> ScalarCast {
        conform_scalar
    }

    /// The statistics of a scalar column, which `field` describes as it was written.
    fn zones(&self, _field: &DataField) -> Option<Arc<[Zone]>> {
        None
    }

    /// Whether finding a few values in this column first would save decoding the other columns.
    fn is_selective(&self, _name: &str) -> bool {
        false
    }

    /// About how wide a decoded row is.
    fn row_bytes(&self, meta: &DataFileMeta) -> usize {
        (4 * meta.file_size / meta.row_count.max(1) as u64) as usize
    }

    /// Whether it is a file of 0.1.0 that Java before 2.1 reads wrong values from.
    fn is_misread_by_java(&self) -> bool {
        false
    }

    /// Checks all bytes that have a checksum of ours, also those that no query reads.
    async fn check_bytes(&self) -> Result<()> {
        Ok(())
    }
}
