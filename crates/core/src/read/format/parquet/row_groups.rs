//! Decodes chosen rows of a Parquet file, fetching a few row groups' pages at a time.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::{Error, Result};
use headwater_spec::checksums::Checksums;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, RowSelection};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::pages::Pages;
use crate::merge::{BATCH_ROWS, BatchStream};
use crate::read::Rows;
use crate::read::format::decoding::undecodable;
use crate::storage::{Location, Storage};

/// Where selected and skipped stretches are shorter than this on average, Parquet decodes both and
/// filters, so it needs every page.
const SHORT_STRETCH: usize = 32;

/// Wide rows come in batches of about this size.
const BATCH_BYTES: usize = 4 << 20;

/// One read of one file.
pub struct RowGroupRead {
    pub storage: Arc<Storage>,
    pub location: Location,
    pub footer: ArrowReaderMetadata,
    pub checksums: Option<Arc<Checksums>>,
    /// The positions of each row group's rows.
    pub spans: Arc<[Range<u32>]>,
    pub rows: Rows,
    pub bytes_read: Count,
    /// Whether no batch may span row groups, so that two reads of the same rows pair up.
    pub keeps_groups_apart: bool,
}

/// Row groups whose pages are fetched together.
struct Load {
    pages: Pages,
    /// Counted from the first row of these groups.
    selected: Vec<Range<usize>>,
    num_rows: usize,
    batch_rows: usize,
}

/// The bytes of an average row of a row group, in these leaf columns.
fn row_bytes(group: &RowGroupMetaData, leaves: impl Iterator<Item = usize>) -> usize {
    // A dictionary holds a value once, however often it comes.
    let bytes = leaves.filter_map(|leaf| group.columns().get(leaf)).map(|chunk| {
        chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)).max(0)
    });
    (bytes.fold(0, i64::saturating_add) / group.num_rows().max(1)) as usize
}

/// About what a reader of these leaf columns holds: the encoded pages, a batch and its copy.
pub fn reader_memory(
    group: &RowGroupMetaData,
    leaves: impl Iterator<Item = usize> + Clone,
) -> usize {
    let (width, rows) = (row_bytes(group, leaves.clone()), group.num_rows().max(1) as usize);
    let chunks = leaves.filter_map(|leaf| group.columns().get(leaf)).map(|chunk| {
        let values =
            (chunk.num_values() as usize / rows).saturating_mul(batch_rows(width).min(rows));
        (chunk.compressed_size() as usize).saturating_add(values.saturating_mul(16))
    });
    chunks.fold(width.saturating_mul(2 * batch_rows(width).min(rows)), usize::saturating_add)
}

/// How many rows make a batch in all row groups and columns of a file.
pub fn batch_rows_of(footer: &ParquetMetaData) -> usize {
    batch_rows(widest_rows(footer))
}

/// The bytes of an average row in the row group where that is most.
pub fn widest_rows(footer: &ParquetMetaData) -> usize {
    let groups = footer.row_groups().iter();
    groups.map(|group| row_bytes(group, 0..group.num_columns())).max().unwrap_or(0)
}

/// How many rows of this width make a batch.
fn batch_rows(row_bytes: usize) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

impl RowGroupRead {
    /// The rows of these top-level columns, which come in the file's order.
    pub fn batches(self, columns: &[usize]) -> Result<BatchStream> {
        let (schema, location) = (self.footer.parquet_schema(), self.location.clone());
        let mask = ProjectionMask::roots(schema, columns.iter().copied());
        let leaves = (0..schema.num_columns()).filter(|leaf| mask.leaf_included(*leaf)).collect();
        let levels =
            parquet_to_arrow_field_levels(schema, mask, Some(self.footer.schema().fields()));
        let levels = Arc::new(levels.map_err(|error| Error::corrupt(&location, error))?);
        let read = Arc::new(self);
        let loads = stream::iter(Arc::clone(&read).loads(leaves));
        let fetches = loads.map(move |load| Arc::clone(&read).fetch(load));
        let loads = match location.can().seek_cheaply {
            true => fetches.then(|fetch| fetch).boxed(),
            // The next request is on its way while these rows are decoded.
            false => fetches.map(SpawnedTask::spawn).buffered(2).map(|done| done?).boxed(),
        };
        let decoded = loads.map(move |load| load?.decode(&levels, &location));
        Ok(decoded.try_flatten().boxed())
    }

    /// A load is at most about as large as a row group, which is what a reader reserves. That is
    /// enough for a lookup to fetch all its pages in one round trip.
    fn loads(
        self: Arc<Self>,
        leaves: Vec<usize>,
    ) -> impl Iterator<Item = Result<Load>> + Send + use<> {
        let metadata = Arc::clone(self.footer.metadata());
        let sizes = metadata.row_groups().iter().map(|group| {
            let sizes = leaves.iter().filter_map(|leaf| group.columns().get(*leaf));
            sizes.map(|chunk| chunk.compressed_size().max(0) as u64).fold(0, u64::saturating_add)
        });
        let enough = sizes.max().unwrap_or(0) / 2;
        let (name, location) = (self.location.to_string().into(), self.location.clone());
        let mut groups = 0..self.spans.len();
        let mut next = move || {
            let pages = Pages::new(&self.storage, &name, &metadata);
            let mut load =
                Load { pages, selected: Vec::new(), num_rows: 0, batch_rows: BATCH_ROWS };
            for group in groups.by_ref() {
                if load.add(group, &self.spans[group], &leaves, &self.rows) {
                    // Two reads that pair up need batches of the same rows, whatever their columns.
                    let group = metadata.row_group(group);
                    let width = match self.keeps_groups_apart {
                        true => row_bytes(group, 0..group.num_columns()),
                        false => row_bytes(group, leaves.iter().copied()),
                    };
                    load.batch_rows = load.batch_rows.min(batch_rows(width));
                }
                if load.pages.wanted_bytes() > enough
                    || self.keeps_groups_apart && load.num_rows > 0
                {
                    break;
                }
            }
            (load.num_rows > 0).then_some(load)
        };
        std::iter::from_fn(move || guarded(&location, &mut next).transpose())
    }

    async fn fetch(self: Arc<Self>, load: Result<Load>) -> Result<Load> {
        let mut load = load?;
        if load.num_rows < (2 * load.selected.len() + 1) * SHORT_STRETCH {
            load.pages.want_all();
        }
        let ranges = load.pages.wanted();
        if !ranges.is_empty() {
            let contents = self.location.read_ranges(&ranges).await?;
            self.bytes_read.add(contents.iter().map(|bytes| bytes.len()).sum());
            if let Some(checksums) = &self.checksums {
                for (range, bytes) in ranges.iter().zip(&contents) {
                    checksums.check(range.start, bytes).map_err(|e| e.in_file(&self.location))?;
                }
            }
            load.pages.fill(&ranges, contents);
        }
        Ok(load)
    }
}

impl Load {
    /// Returns whether any of the group's rows are wanted.
    fn add(&mut self, group: usize, span: &Range<u32>, leaves: &[usize], rows: &Rows) -> bool {
        let (mut wanted, before) = (rows.range(span.clone()), self.selected.len());
        let offset = |row: u32| self.num_rows + (row - span.start) as usize;
        while let Some(range) = wanted.next_range() {
            self.selected.push(offset(*range.start())..offset(*range.end()) + 1);
        }
        if self.selected.len() > before {
            self.num_rows += span.len();
            self.pages.add(group, span, leaves, rows);
        }
        self.selected.len() > before
    }

    fn decode(self, levels: &FieldLevels, file: &Location) -> Result<BatchStream> {
        let count: usize = self.selected.iter().map(Range::len).sum();
        let selection = (count < self.num_rows).then(|| {
            RowSelection::from_consecutive_ranges(self.selected.into_iter(), self.num_rows)
        });
        let (pages, size) = (self.pages, count.min(self.batch_rows));
        let reader = guarded(file, || {
            ParquetRecordBatchReader::try_new_with_row_groups(levels, &pages, size, selection)
        })?;
        let (mut reader, file) =
            (reader.map_err(|error| Error::corrupt(file, error))?, file.clone());
        let next = move || {
            let batch = guarded(&file, || reader.next())?.transpose();
            batch.map_err(|error| Error::corrupt(&file, error))
        };
        Ok(stream::iter(std::iter::repeat_with(next).map_while(Result::transpose)).boxed())
    }
}

/// Parquet's decoders trust their input in places, and not every file has checksums.
fn guarded<T>(file: &Location, work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| undecodable(file))
}
