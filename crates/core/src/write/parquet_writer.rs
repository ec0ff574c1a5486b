//! Encodes one Parquet file, with its columns in parallel and while the next rows are gathered.
//!
//! Files are shaped for lookups as well as scans: small row groups, small pages, a page index, and
//! a dictionary only where it pays. Other values are plain, which every Java Paimon reads rightly.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, TimestampNanosecondArray};
use arrow::compute::{max, min};
use arrow::datatypes::{
    DataType as ArrowType, FieldRef, Schema, SchemaRef, TimestampNanosecondType,
};
use datafusion::common::HashSet;
use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_spec::checksums::{BLANK, Checksums, PAGES_KEY, TAIL_KEY, seal_tail};
use headwater_spec::options::{Compression, ParquetVersion, keys};
use headwater_spec::{ColumnStats, DataField, Datum, Options, output_schema};
use itertools::Itertools;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{Compression as Codec, Encoding, Type as Physical, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::file_stats::FileStats;
use super::int96;
use super::parquet_schema::parquet_schema;
use crate::merge::{BATCH_ROWS, batch_bytes};
use crate::read::{has_nan, map_leaf_values, map_leaves};
use crate::storage::FileSink;

/// Longer bounds than any manifest keeps by default.
const STATISTICS_BYTES: usize = 1024;

/// Each delta encoder takes a megabyte at once, so the further columns of a wide table are plain.
const MAX_DELTA_COLUMNS: usize = 128;

const MAGIC_BYTES: usize = 4;

pub struct ParquetWriter {
    schema: SchemaRef,
    /// The same with bytes for nanoseconds, as it is encoded.
    encoded_schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    columns: ArrowRowGroupWriterFactory,
    sink: FileSink,
    /// The row group that is being encoded, column by column.
    encoding: Vec<BoxFuture<'static, Result<Vec<ArrowColumnChunk>>>>,
    checksums: Checksums,
    nanos: HashMap<String, ColumnStats>,
}

impl ParquetWriter {
    /// `sample` is the first row group, by which encodings are chosen.
    pub fn new(
        fields: &[DataField],
        options: &Options,
        sample: &[RecordBatch],
        sink: FileSink,
    ) -> Result<Self> {
        let schema = output_schema(fields);
        let as_bytes = |leaf: &ArrowType| match int96::is_nanos(leaf) {
            true => ArrowType::FixedSizeBinary(int96::BYTES),
            false => leaf.clone(),
        };
        let encoded_schema = Arc::new(Schema::new(map_leaves(schema.fields(), &mut { as_bytes })));
        let encoded = parquet_schema(fields, true)?;
        let properties = Arc::new(properties(&encoded, options, sample)?);
        let open = |schema: SchemaDescriptor| {
            SerializedFileWriter::new(Vec::new(), schema.root_schema_ptr(), Arc::clone(&properties))
        };
        let mut file = open(encoded)?;
        let columns = ArrowRowGroupWriterFactory::new(&file, Arc::clone(&encoded_schema));
        if encoded_schema.fields() != schema.fields() {
            file = open(parquet_schema(fields, false)?)?;
        }
        let (encoding, checksums, nanos) = Default::default();
        Ok(Self { schema, encoded_schema, file, columns, sink, encoding, checksums, nanos })
    }

    /// Starts to encode a row group, once the one before it is written.
    pub async fn write_row_group(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        self.flush().await?;
        let is_large = batches.iter().map(RecordBatch::num_rows).sum::<usize>() > BATCH_ROWS / 2;
        let mut writers =
            self.columns.create_column_writers(self.file.flushed_row_groups().len())?.into_iter();
        let parquet = self.file.schema_descr();
        let leaves = (0..parquet.num_columns())
            .map(|leaf| parquet.get_column_root_idx(leaf))
            .dedup_with_count();
        for (count, column) in leaves {
            let field = Arc::clone(&self.encoded_schema.fields()[column]);
            let arrays = batches.iter().map(|batch| Arc::clone(batch.column(column))).collect_vec();
            for times in arrays.iter().filter(|array| int96::is_nanos(array.data_type())) {
                add_times(self.nanos.entry(field.name().clone()).or_default(), times)?;
            }
            let writers = writers.by_ref().take(count).collect();
            let encode = move || encode(&field, arrays, writers);
            self.encoding.push(match is_large {
                true => SpawnedTask::spawn(async move { encode() }).map(|done| done?).boxed(),
                false => futures::future::ok(encode()?).boxed(),
            });
        }
        Ok(())
    }

    /// The size of the row groups that are written so far.
    pub fn bytes_written(&self) -> u64 {
        self.file.bytes_written() as u64
    }

    /// Writes the row group that is being encoded.
    pub async fn flush(&mut self) -> Result<()> {
        let mut chunks = Vec::new();
        for column in mem::take(&mut self.encoding) {
            chunks.extend(column.await?);
        }
        if chunks.is_empty() {
            return Ok(());
        }
        let mut lengths = vec![if self.checksums.end() == 0 { MAGIC_BYTES } else { 0 }];
        for (chunk, column) in chunks.iter_mut().zip(self.file.schema_descr().columns()) {
            if column.physical_type() == Physical::INT96 {
                int96::relabel(chunk.close_mut(), Arc::clone(column))?;
            }
            lengths.extend(page_lengths(chunk.close()));
        }
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        self.file.flush().map_err(Error::internal)?;
        let bytes = mem::take(self.file.inner_mut());
        self.checksums.extend(&bytes, lengths)?;
        self.sink.write(bytes.into()).await
    }

    /// At least one row group must have been written. The sink is for the caller to finish.
    pub async fn finish(mut self) -> Result<(FileStats, FileSink)> {
        self.flush().await?;
        for (key, value) in [(PAGES_KEY, self.checksums.encode()), (TAIL_KEY, BLANK.to_owned())] {
            self.file.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
        }
        let footer = self.file.finish()?;
        let mut tail = mem::take(self.file.inner_mut());
        seal_tail(&mut tail)?;
        self.sink.write(tail.into()).await?;
        Ok((FileStats { arrow: self.schema, footer, nanos: self.nanos }, self.sink))
    }
}

/// That of the dictionary, which may be 0, and then those of the data pages.
fn page_lengths(chunk: &ColumnCloseResult) -> Vec<usize> {
    let pages = chunk.offset_index.iter().flat_map(|index| index.page_locations());
    let data = pages.map(|page| page.compressed_page_size as usize).collect_vec();
    let dictionary = (chunk.metadata.compressed_size() as usize).saturating_sub(data.iter().sum());
    [vec![dictionary], data].concat()
}

fn add_times(stats: &mut ColumnStats, times: &ArrayRef) -> Result<()> {
    let nanos = times.as_primitive::<TimestampNanosecondType>();
    let ends: TimestampNanosecondArray = [min(nanos), max(nanos)].into_iter().collect();
    let ends = Datum::all(&ends.with_data_type(times.data_type().clone()))?;
    let null_count = Some(stats.null_count.unwrap_or(0) + times.null_count() as i64);
    *stats =
        ColumnStats { null_count, ..ColumnStats::of(ends.iter().chain([&stats.min, &stats.max])) };
    Ok(())
}

fn encode(
    field: &FieldRef,
    arrays: Vec<ArrayRef>,
    mut writers: Vec<ArrowColumnWriter>,
) -> Result<Vec<ArrowColumnChunk>> {
    for array in &arrays {
        let array = match array.data_type() == field.data_type() {
            true => Arc::clone(array),
            false => map_leaf_values(array, &mut int96::encode)?,
        };
        for (leaf, writer) in compute_leaves(field, &array)?.iter().zip(&mut writers) {
            writer.write(leaf)?;
        }
    }
    let mut chunks: Vec<_> = writers.into_iter().map(ArrowColumnWriter::close).try_collect()?;
    // Parquet leaves NaN out of its bounds, and Java would then skip it in `x > 50`.
    if arrays.iter().any(has_nan) {
        for closed in chunks.iter_mut().map(ArrowColumnChunk::close_mut) {
            closed.metadata = closed.metadata.clone().into_builder().clear_statistics().build()?;
            closed.column_index = None;
        }
    }
    Ok(chunks)
}

fn properties(
    schema: &SchemaDescriptor,
    options: &Options,
    sample: &[RecordBatch],
) -> Result<WriterProperties> {
    /// A codec and an encoder for each column would take longer to set up than all else, and save
    /// next to nothing.
    const TINY_BYTES: usize = 4 << 10;
    let is_tiny = matches!(sample, [all] if all.num_rows() < 100 && batch_bytes(all) < TINY_BYTES);
    let codec = match options.file_compression()? {
        _ if is_tiny && options.get(keys::file_compression).is_none() => Codec::UNCOMPRESSED,
        Compression::Zstd => Codec::ZSTD(ZstdLevel::try_new(options.zstd_level()?)?),
        Compression::Snappy => Codec::SNAPPY,
        Compression::Lz4 => Codec::LZ4,
        Compression::Gzip => Codec::GZIP(Default::default()),
        Compression::None => Codec::UNCOMPRESSED,
    };
    let mut builder = WriterProperties::builder()
        .set_compression(codec)
        .set_data_page_size_limit((options.page_size()?.0 as usize).max(1))
        .set_data_page_row_count_limit(BATCH_ROWS)
        .set_statistics_truncate_length(Some(STATISTICS_BYTES));
    // Java 1.0.0 cannot read them.
    let has_deltas = options.parquet_version()? == ParquetVersion::V2;
    for (leaf, column) in schema.columns().iter().enumerate() {
        let is_nested = column.path().parts().len() > 1;
        let dictionary = match options.dictionary()? {
            Some(chosen) => chosen,
            None => is_nested || repeats_enough(sample, schema.get_column_root_idx(leaf))?,
        };
        builder = builder.set_column_dictionary_enabled(column.path().clone(), dictionary);
        let is_integer = matches!(column.physical_type(), Physical::INT32 | Physical::INT64);
        if is_integer && has_deltas && !dictionary && !is_tiny && leaf < MAX_DELTA_COLUMNS {
            builder =
                builder.set_column_encoding(column.path().clone(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    Ok(builder.build())
}

/// Whether a column has few distinct values, judging by how often a small sample repeats itself.
fn repeats_enough(batches: &[RecordBatch], column: usize) -> Result<bool> {
    /// Every lookup decodes the whole dictionary.
    const MAX_DISTINCT: usize = 8192;
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let most = MAX_DISTINCT.min(rows / 4);
    // Enough draws for that many values to repeat a few times.
    let draws = 4 * most.isqrt().max(1);
    let (mut seen, mut sampled) = (HashSet::with_capacity(draws), 0);
    for batch in batches {
        for row in (0..batch.num_rows()).step_by(rows.div_ceil(draws).max(1)) {
            seen.insert(Datum::at(batch.column(column), row)?);
            sampled += 1;
        }
    }
    // The birthday bound: n draws from d values repeat about n² / 2d times.
    let distinct =
        (seen.len().pow(2) / 2).checked_div(sampled - seen.len()).map(|d| d.max(seen.len()));
    Ok(distinct.is_some_and(|distinct| distinct <= most))
}
