//! A Parquet file: its cached footer, and chosen rows of chosen columns.

mod int96;
mod pages;
mod row_groups;
mod zones;

use std::collections::HashMap;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field, Fields, Schema};
use async_trait::async_trait;
use datafusion::physical_plan::metrics::Count;
use futures::{FutureExt, StreamExt};
use headwater_base::{Error, Result};
use headwater_spec::checksums::{Checksums, PAGES_KEY, check_tail};
use headwater_spec::{DataField, DataFileMeta, FileId};
use itertools::Itertools;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{Encoding, LogicalType, TimeUnit};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};

use self::int96::{InSeconds, check_range};
pub use self::row_groups::batch_rows_of;
use self::row_groups::{RowGroupRead, reader_memory, widest_rows};
use self::zones::row_group_zones;
use super::decoding::{row_ranges, undecodable};
use super::{FileFormat, Zone};
use crate::merge::BatchStream;
use crate::read::Rows;
use crate::storage::{Cache, Location, Storage};

/// Enough for the footer and page index of most files, so that they come in one request.
const FOOTER_GUESS: u64 = 64 << 10;

struct ParquetFile {
    location: Location,
    footer: ArrowReaderMetadata,
    /// A file of ours has them.
    checksums: Option<Arc<Checksums>>,
    in_seconds: Option<InSeconds>,
    row_groups: Arc<[Range<u32>]>,
    /// By column name, as they are asked for.
    zones: Mutex<HashMap<String, Option<Arc<[Zone]>>>>,
}

pub async fn open(
    cache: &Arc<Cache>,
    location: &Location,
    size: u64,
) -> Result<Arc<dyn FileFormat>> {
    Ok(cache.get_or_load(&location.to_string(), || load(location.clone(), size)).await?)
}

async fn load(location: Location, size: u64) -> Result<(ParquetFile, usize)> {
    let footer = AssertUnwindSafe(read_footer(&location, size)).catch_unwind().await;
    let (footer, checksums) = footer.map_err(|_| undecodable(&location))??;
    // Only other engines' times can be out of range.
    let in_seconds = checksums.is_none().then(|| InSeconds::of(&footer)).transpose();
    let in_seconds = in_seconds.map_err(|error| Error::corrupt(&location, error))?.flatten();
    let counts = footer.metadata().row_groups().iter().map(|group| group.num_rows());
    let row_groups = row_ranges(&location, counts)?.into();
    let bytes =
        2 * footer.metadata().memory_size() + checksums.as_ref().map_or(0, Checksums::memory_size);
    let (checksums, zones) = (checksums.map(Arc::new), Mutex::default());
    Ok((ParquetFile { location, footer, checksums, in_seconds, row_groups, zones }, bytes))
}

#[async_trait]
impl FileFormat for ParquetFile {
    fn row_groups(&self) -> &[Range<u32>] {
        &self.row_groups
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.footer.schema().fields().find(name).map(|(position, _)| position)
    }

    fn zones(&self, field: &DataField) -> Option<Arc<[Zone]>> {
        let load = || row_group_zones(&self.footer, &self.row_groups, field).map(Arc::from);
        self.zones.lock().entry(field.name.clone()).or_insert_with(load).clone()
    }

    /// Not if the writer found few enough distinct values for a dictionary.
    fn is_selective(&self, name: &str) -> bool {
        let first_group = self.footer.metadata().row_groups().iter().take(1);
        let mut columns = first_group.flat_map(|group| group.columns());
        !columns.any(|c| c.column_path().parts() == [name] && c.dictionary_page_offset().is_some())
    }

    /// It misreads the form in which 0.1.0 wrote text and nanoseconds.
    fn is_misread_by_java(&self) -> bool {
        let file = self.footer.metadata().file_metadata();
        let is_misread = |chunk: &ColumnChunkMetaData| {
            chunk.encodings().any(|encoding| encoding == Encoding::DELTA_LENGTH_BYTE_ARRAY)
                || matches!(chunk.column_descr().logical_type_ref(), Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS)
        };
        file.created_by().is_some_and(|writer| writer.starts_with("parquet-rs"))
            && file.schema_descr().name() == "table"
            && self.footer.metadata().row_groups().iter().flat_map(|g| g.columns()).any(is_misread)
    }

    async fn check_bytes(&self) -> Result<()> {
        const BYTES_AT_ONCE: u64 = 8 << 20;
        let Some(checksums) = &self.checksums else { return Ok(()) };
        for range in checksums.stretches(BYTES_AT_ONCE) {
            let bytes = self.location.read_range(range.clone()).await?;
            checksums.check(range.start, &bytes).map_err(|error| error.in_file(&self.location))?;
        }
        Ok(())
    }

    /// One encoded row group, and two decoded batches.
    fn reader_memory(&self, columns: &[usize]) -> usize {
        let schema = self.footer.parquet_schema();
        let of_group = |group: &parquet::file::metadata::RowGroupMetaData| {
            let wanted = |leaf: &usize| columns.contains(&schema.get_column_root_idx(*leaf));
            reader_memory(group, (0..group.num_columns()).filter(wanted))
        };
        self.footer.metadata().row_groups().iter().map(of_group).max().unwrap_or(0)
    }

    fn row_bytes(&self, _: &DataFileMeta) -> usize {
        widest_rows(self.footer.metadata())
    }

    fn read(
        &self,
        storage: &Arc<Storage>,
        columns: &[usize],
        rows: &Rows,
        bytes_read: Count,
    ) -> Result<BatchStream> {
        let read = |footer: &ArrowReaderMetadata| RowGroupRead {
            storage: Arc::clone(storage),
            location: self.location.clone(),
            footer: footer.clone(),
            checksums: self.checksums.clone(),
            spans: Arc::clone(&self.row_groups),
            rows: rows.clone(),
            bytes_read: bytes_read.clone(),
            keeps_groups_apart: self.in_seconds.is_some(),
        };
        let batches = read(&self.footer).batches(columns)?;
        let Some(InSeconds { footer, columns: int96 }) = &self.in_seconds else {
            return Ok(batches);
        };
        let int96 = int96.iter().copied().filter(|column| columns.contains(column)).collect_vec();
        if int96.is_empty() {
            return Ok(batches);
        }
        let location = self.location.clone();
        let pairs = batches.zip(read(footer).batches(&int96)?);
        let checked = pairs.map(move |(batch, in_seconds)| {
            let batch = batch?;
            check_range(&batch, &in_seconds?).map_err(|error| error.in_file(&location))?;
            Ok(batch)
        });
        Ok(checked.boxed())
    }
}

async fn read_footer(
    file: &Location,
    size: u64,
) -> Result<(ArrowReaderMetadata, Option<Checksums>)> {
    let mut reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    let mut tail = file.read_range(size.saturating_sub(FOOTER_GUESS)..size).await?;
    while let Err(error) = reader.try_parse_sized(&tail, size) {
        tail = match error {
            ParquetError::NeedMoreData(needed) if needed > tail.len() && needed as u64 <= size => {
                file.read_range(size - needed as u64..size).await?
            }
            other => return Err(Error::corrupt(file, other)),
        };
    }
    let metadata = reader.finish().map_err(|error| Error::corrupt(file, error))?;
    let is_ours = FileId::parse(file.name()).is_some();
    let checksums = is_ours.then(|| checksums_in(&metadata, &tail, size)).transpose();
    let checksums = checksums.map_err(|error| error.in_file(file))?;
    let footer = with_string_views(metadata.into()).map_err(|error| Error::corrupt(file, error))?;
    Ok((footer, checksums))
}

/// `tail` is the end of the file, from its page index on or earlier.
fn checksums_in(metadata: &ParquetMetaData, tail: &[u8], size: u64) -> Result<Checksums> {
    let mut entries = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let pages =
        entries.find(|entry| entry.key == PAGES_KEY).and_then(|entry| entry.value.as_deref());
    let checksums = Checksums::decode(pages.unwrap_or_default())?;
    let start = checksums.end().saturating_add(tail.len() as u64).checked_sub(size);
    check_tail(start.and_then(|start| tail.get(start as usize..)).unwrap_or_default())?;
    Ok(checksums)
}

/// Has strings decoded straight into views, rather than copied and then cast.
fn with_string_views(metadata: Arc<ParquetMetaData>) -> ParquetResult<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(Arc::clone(&metadata), options.clone())?;
    let as_view = |field: &Arc<Field>| match field.data_type() {
        ArrowType::Utf8 => Arc::new(Field::clone(field).with_data_type(ArrowType::Utf8View)),
        _ => Arc::clone(field),
    };
    let fields: Fields = plain.schema().fields().iter().map(as_view).collect();
    ArrowReaderMetadata::try_new(metadata, options.with_schema(Arc::new(Schema::new(fields))))
}
