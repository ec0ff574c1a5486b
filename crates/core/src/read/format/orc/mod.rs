//! An ORC file: its cached footer, and chosen rows of chosen columns.

mod writer_zone;

use std::io;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Schema, TimeUnit};
use bytes::Bytes;
use datafusion::physical_plan::metrics::Count;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use headwater_base::{Error, Result};
use headwater_spec::{ColumnStats, DataField, DataFileMeta, Datum, TableSchema, TypeKind};
use itertools::Itertools;
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::error::OrcError;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::AsyncChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata_async};
use orc_rust::statistics::TypeStatistics;
use orc_rust::stripe::Stripe;

use self::writer_zone::{StripeFooter, WriterZone};
use super::FileFormat;
use super::decoding::{has_any, map_leaf_values, map_leaves, row_ranges, undecodable};
use crate::merge::{BATCH_ROWS, BatchStream};
use crate::read::Rows;
use crate::read::cast::from_nanos;
use crate::read::evolve::{ScalarCast, conform_scalar};
use crate::storage::{Cache, Location, Storage};

/// Timestamps are decoded as this, nanoseconds in 128 bits, in which every stored value fits.
const NANOS: ArrowType = ArrowType::Decimal128(38, 9);

struct OrcFile {
    location: Location,
    size: u64,
    footer: FileMetadata,
    stripes: Vec<Range<u32>>,
}

/// With the zone by which its instants are shifted.
#[derive(Clone)]
struct Shifted(Arc<OrcFile>, Option<WriterZone>);

pub async fn open(
    cache: &Arc<Cache>,
    location: &Location,
    meta: &DataFileMeta,
    written: &TableSchema,
) -> Result<Arc<dyn FileFormat>> {
    let load = || OrcFile::load(location.clone(), meta.file_size);
    let file = cache.get_or_load(&location.to_string(), load).await?;
    file.shift(meta, written).map(|shift| Arc::new(Shifted(file, shift)) as _)
}

/// It is pruned only as a whole, by the statistics in its manifest entry.
impl FileFormat for Shifted {
    fn row_groups(&self) -> &[Range<u32>] {
        &self.0.stripes
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.0.column(name)
    }

    /// Their share of a stripe, and a batch of each.
    fn reader_memory(&self, columns: &[usize]) -> usize {
        let stripes = self.0.footer.stripe_metadatas().iter();
        let largest =
            stripes.map(|stripe| stripe.data_length().min(self.0.size)).max().unwrap_or(0);
        let per_column = largest as usize / self.0.footer.root_data_type().children().len().max(1);
        let batch_rows = self.0.stripes.iter().map(Range::len).max().unwrap_or(0).min(BATCH_ROWS);
        columns.len() * (per_column + 32 * batch_rows)
    }

    fn read(
        &self,
        _: &Arc<Storage>,
        columns: &[usize],
        rows: &Rows,
        bytes_read: Count,
    ) -> Result<BatchStream> {
        let root = self.0.footer.root_data_type();
        let ids = columns.iter().map(|column| root.children()[*column].data_type().column_index());
        let mask = ProjectionMask::roots(root, ids.collect_vec());
        let wanted = self.0.stripes.iter().positions(|stripe| has_any(rows, stripe));
        let (file, rows, location) =
            (self.clone(), Arc::new(rows.clone()), self.0.location.clone());
        let batches = stream::iter(wanted.collect_vec()).then(move |index| {
            let Self(file, shift) = file.clone();
            file.stripe(index, mask.clone(), Arc::clone(&rows), shift, bytes_read.clone())
        });
        // The decoders trust their input in places, and streams have no checksum.
        let batches = AssertUnwindSafe(batches.try_flatten()).catch_unwind();
        Ok(batches.map(move |batch| batch.map_err(|_| undecodable(&location))?).boxed())
    }

    fn scalar_cast(&self) -> ScalarCast {
        |values, written, wanted| conform_scalar(&as_written(values, written)?, written, wanted)
    }
}

impl OrcFile {
    async fn load(location: Location, size: u64) -> Result<(Self, usize)> {
        /// About what the footer holds for one column of one stripe.
        const STATISTICS_BYTES: usize = 200;
        let mut source =
            Source { location: location.clone(), size, bytes_read: Count::new(), footer: None };
        let footer = AssertUnwindSafe(read_metadata_async(&mut source)).catch_unwind().await;
        let footer =
            footer.map_err(|_| undecodable(&location))?.map_err(|e| read_error(&location, e))?;
        let counts = footer.stripe_metadatas().iter().map(|stripe| stripe.number_of_rows());
        let stripes = row_ranges(&location, counts)?;
        let bytes = (stripes.len() + 1) * footer.column_file_statistics().len() * STATISTICS_BYTES;
        Ok((Self { location, size, footer, stripes }, bytes))
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.footer.root_data_type().children().iter().position(|column| column.name() == name)
    }

    /// The zone by which its instants are shifted, if they are, where a stripe names none.
    fn shift(&self, meta: &DataFileMeta, written: &TableSchema) -> Result<Option<WriterZone>> {
        let bounds = |field: &DataField| {
            let ArrowType::Timestamp(unit, Some(_)) = field.kind().to_arrow() else { return None };
            let column = &self.footer.root_data_type().children()[self.column(&field.name)?];
            let stored =
                self.footer.column_file_statistics().get(column.data_type().column_index())?;
            let TypeStatistics::Timestamp { min_utc, max_utc, .. } = stored.type_statistics()?
            else {
                return None;
            };
            let ColumnStats { min: Datum::Int(min), max: Datum::Int(max), .. } =
                meta.column_stats(written, field)
            else {
                return None;
            };
            let millis = |time: i64| match unit {
                TimeUnit::Second => time.saturating_mul(1000),
                TimeUnit::Millisecond => time,
                TimeUnit::Microsecond => time / 1000,
                TimeUnit::Nanosecond => time / 1_000_000,
            };
            Some([(*min_utc, millis(min)), (*max_utc, millis(max))])
        };
        let bounds = written.fields.iter().filter_map(bounds).flatten().collect_vec();
        Ok(written.options.orc_shifts_instants()?.then(|| WriterZone::fitting(&bounds)))
    }

    /// Decodes a stripe as far as its last wanted row. orc-rust's own row selection repeats a run
    /// that is longer than a batch, so unwanted rows are dropped here.
    async fn stripe(
        self: Arc<Self>,
        index: usize,
        mask: ProjectionMask,
        rows: Arc<Rows>,
        shift: Option<WriterZone>,
        bytes_read: Count,
    ) -> Result<BatchStream> {
        let projected = self.footer.root_data_type().project(&mask);
        let fields = projected.create_arrow_schema(&Default::default()).fields;
        let mut is_shifted = Vec::new();
        let fields = map_leaves(&fields, &mut |leaf| {
            is_shifted.push(shift.is_some() && matches!(leaf, ArrowType::Timestamp(_, Some(_))));
            if matches!(leaf, ArrowType::Timestamp(..)) { NANOS } else { leaf.clone() }
        });
        let mut source =
            Source { location: self.location.clone(), size: self.size, bytes_read, footer: None };
        let metadata = &self.footer.stripe_metadatas()[index];
        let stored = source.read(metadata.footer_offset(), metadata.footer_length()).await?;
        let StripeFooter { stored, zone } = StripeFooter::open(stored, self.footer.compression())
            .map_err(|error| error.in_file(&self.location))?;
        let zone = zone.map(WriterZone::Named).or(shift).unwrap_or(WriterZone::Local);
        source.footer = Some((metadata.footer_offset(), stored));
        let stripe = Stripe::new_async(&mut source, &self.footer, &projected, metadata).await;
        let decoder = stripe.and_then(|stripe| {
            NaiveStripeDecoder::new(stripe, Schema::new(fields).into(), BATCH_ROWS)
        });
        let mut decoder = decoder.map_err(|error| read_error(&self.location, error))?;

        let mut left = self.stripes[index].clone();
        let batches = std::iter::from_fn(move || {
            rows.range(left.clone()).next()?;
            let batch = match decoder.next() {
                Some(Ok(batch)) if (1..=left.len()).contains(&batch.num_rows()) => batch,
                failure => {
                    left.start = left.end;
                    return Some(Err(match failure {
                        Some(Err(error)) => read_error(&self.location, error),
                        _ => undecodable(&self.location),
                    }));
                }
            };
            let positions = left.start..left.start + batch.num_rows() as u32;
            left.start = positions.end;
            let batch =
                select(batch, positions, &rows).and_then(|b| unshifted(b, &is_shifted, &zone));
            Some(batch.map_err(|error| error.context(&self.location)))
        });
        Ok(stream::iter(batches.filter_ok(|batch| batch.num_rows() > 0)).boxed())
    }
}

/// Decoded values of a scalar type, as the table's type has them.
fn as_written(values: &ArrayRef, kind: &TypeKind) -> Result<ArrayRef> {
    match kind {
        TypeKind::Timestamp { .. } if *values.data_type() == NANOS => {
            from_nanos(values.as_primitive::<Decimal128Type>(), kind)
        }
        // ORC pads these when it writes, and Java's reader takes the padding off.
        TypeKind::Char(_) if let Some(texts) = values.as_string_opt::<i32>() => {
            let trimmed = texts.iter().map(|text| Some(text?.trim_end_matches(' ')));
            Ok(Arc::new(trimmed.collect::<StringArray>()))
        }
        _ => Ok(Arc::clone(values)),
    }
}

/// `is_shifted` has an entry for each scalar.
fn unshifted(batch: RecordBatch, is_shifted: &[bool], zone: &WriterZone) -> Result<RecordBatch> {
    if !is_shifted.contains(&true) {
        return Ok(batch);
    }
    let mut is_shifted = is_shifted.iter();
    let mut leaf = |values: &ArrayRef| match is_shifted.next() {
        Some(true) => zone.undo_shift(values),
        _ => Ok(Arc::clone(values)),
    };
    let columns = batch.columns().iter().map(|column| map_leaf_values(column, &mut leaf));
    Ok(RecordBatch::try_new(batch.schema(), columns.try_collect()?)?)
}

fn select(batch: RecordBatch, positions: Range<u32>, rows: &Rows) -> Result<RecordBatch> {
    if rows.contains_range(positions.clone()) {
        return Ok(batch);
    }
    let mut wanted = vec![false; positions.len()];
    rows.range(positions.clone()).for_each(|row| wanted[(row - positions.start) as usize] = true);
    Ok(filter_record_batch(&batch, &BooleanArray::from(wanted))?)
}

/// Our own errors pass through orc-rust's as they are. Any other means a bad file.
fn read_error(location: &Location, error: OrcError) -> Error {
    match &error {
        OrcError::IoError { source, .. }
            if let Some(ours) = source.get_ref().and_then(|e| e.downcast_ref::<Error>()) =>
        {
            ours.clone()
        }
        _ => Error::corrupt(location, error),
    }
}

struct Source {
    location: Location,
    size: u64,
    bytes_read: Count,
    /// A stripe's footer that has been read, and where it starts.
    footer: Option<(u64, Bytes)>,
}

impl Source {
    async fn read(&mut self, start: u64, length: u64) -> Result<Bytes> {
        if let Some((_, footer)) = self.footer.take_if(|(offset, _)| *offset == start) {
            return Ok(footer);
        }
        let end = start.checked_add(length).filter(|end| *end <= self.size);
        let end = end.ok_or_else(|| undecodable(&self.location))?;
        self.bytes_read.add(length as usize);
        // An object store refuses an empty range.
        if length == 0 { Ok(Bytes::new()) } else { self.location.read_range(start..end).await }
    }
}

impl AsyncChunkReader for Source {
    fn len(&mut self) -> BoxFuture<'_, io::Result<u64>> {
        std::future::ready(Ok(self.size)).boxed()
    }

    fn get_bytes(&mut self, start: u64, length: u64) -> BoxFuture<'_, io::Result<Bytes>> {
        self.read(start, length).map(|bytes| bytes.map_err(io::Error::other)).boxed()
    }
}
