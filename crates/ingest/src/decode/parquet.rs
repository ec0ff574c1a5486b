//! Parquet files, a batch at a time.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::atomic::Ordering;

use arrow::array::{RecordBatch, RecordBatchReader};
use headwater_base::{Error, Result, Subject};
use headwater_core::read::batch_rows_of;
use itertools::Itertools;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;

use super::{Decoder, Format, Input, Piece};
use crate::Content;
use crate::parquet::{
    Int96Chunk, TAIL, footer_range, in_micros, mended, micro_columns, without_foreign_field,
};
use crate::rows::{Cells, Field, Origin, Rows, Status, Values};
use crate::schema::{Target, ValueType};

/// What pandas calls an index that has no name.
const FRAME_INDEX: &str = "__index_level_0__";

impl Format {
    /// Apache Parquet.
    pub const PARQUET: Self = Self {
        name: "parquet",
        aliases: &[],
        description: "Apache Parquet",
        endings: &["parquet", "pq"],
        has_changes: false,
        open: |input| Ok(Box::new(Parquet::open(input)?)),
    };
}

struct Parquet {
    input: Input,
    batches: ParquetRecordBatchReader,
    /// Comes first, so that even a file with no rows shows its columns.
    empty_batch: Option<RecordBatch>,
    rows: u64,
    rows_read: u64,
}

impl Parquet {
    fn open(input: &Input) -> Result<Self> {
        let (Content::Bytes(mut bytes), is_compressed) = input.open()? else {
            return Err(Error::unsupported("messages cannot be Parquet").context(input));
        };
        if let Some(path) = input.source.path().filter(|_| !input.is_stream() && !is_compressed) {
            return Self::new(File::open(path).map_err(|cause| input.io_error(&cause))?, input);
        }
        // The index is at the end, and a stream cannot go back.
        let mut whole = Vec::new();
        let read = input.stop.while_opening(|| bytes.read_to_end(&mut whole));
        read.map_err(|cause| input.io_error(&cause))?;
        Self::new(bytes::Bytes::from(whole), input)
    }

    fn new(file: impl ChunkReader + 'static, input: &Input) -> Result<Self> {
        let damaged = |cause: ParquetError| unreadable(input, cause);
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file);
        let footer = footer.or_else(|error| second_try(&file).ok_or(error)).map_err(damaged)?;
        let footer = mended(footer.into()).map_err(damaged)?;
        let needs = Int96Chunk::all(&footer).into_iter().map(|chunk| {
            let Range { start, end } = chunk.range();
            let length = end.min(file.len()).saturating_sub(start);
            chunk.needs(file.get_bytes(start, length as usize)?)
        });
        let needs: Vec<_> = needs.try_collect().map_err(damaged)?;
        let columns = micro_columns(&footer, &needs).map_err(|error| error.context(input))?;
        let footer = in_micros(footer, &columns).map_err(damaged)?;

        let rows = footer.file_metadata().num_rows().max(1) as u64;
        let footer = ArrowReaderMetadata::try_new(footer, Default::default()).map_err(damaged)?;
        let batch_rows = batch_rows_of(footer.metadata());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer);
        let batches = builder.with_batch_size(batch_rows).build().map_err(damaged)?;
        let empty_batch = Some(RecordBatch::new_empty(batches.schema()));
        Ok(Self { input: input.clone(), batches, empty_batch, rows, rows_read: 0 })
    }
}

impl Decoder for Parquet {
    fn cut(&mut self, _: &Target, _: bool) -> Result<Option<Piece>> {
        let Some(batch) = self.empty_batch.take().map(Ok).or_else(|| self.batches.next()) else {
            return Ok(None);
        };
        let (input, first) = (self.input.clone(), self.rows_read + 1);
        let batch = batch.map_err(|cause| unreadable(&input, cause))?;
        self.rows_read += batch.num_rows() as u64;
        if let Some(size) = input.source.size() {
            let share = u128::from(size) * u128::from(self.rows_read) / u128::from(self.rows);
            input.bytes_read.store(size.min(share as u64), Ordering::Relaxed);
        }
        Ok(Some(Box::new(move |target| rows_of(batch, first, &input, target))))
    }
}

fn rows_of(batch: RecordBatch, first: u64, input: &Input, target: &Target) -> Result<Rows> {
    let refuse = |problem| input.error(&problem);
    let mut names = batch.schema_ref().fields().iter().map(|f| f.name().clone()).collect_vec();
    let index = row_numbers(&batch, target).inspect(|index| names[*index].clear());
    let columns = target.columns_for(&names).map_err(refuse)?;
    if index.is_some() && !target.spares_row_numbers(&columns) {
        target.column_for(FRAME_INDEX).map_err(refuse)?;
    }
    let fields = columns.into_iter().zip(batch.columns()).filter_map(|(name, array)| {
        let declared = Some(ValueType::holding(array.data_type()));
        Some(Field { name: name?, values: Values::Array(array.clone()), declared })
    });
    let offsets = target.find_offset_fields(&names).map_err(refuse)?.into_iter();
    let offset_fields = offsets.map(|at| Cells::from_array(batch.column(at))).try_collect()?;
    let (statuses, fields) = (vec![Status::Keep; batch.num_rows()], fields.collect());
    let origin = Origin::Batch { first, batch };
    let mut rows = Rows { origin, statuses, fields, offset_fields, ..Rows::default() };
    rows.skipped.row_numbers = index.map_or(0, |_| rows.len() as u64);
    Ok(rows)
}

/// Where a batch has an index of pandas that only numbers the rows, and that the table lacks.
fn row_numbers(batch: &RecordBatch, target: &Target) -> Option<usize> {
    let (index, field) = batch.schema_ref().column_with_name(FRAME_INDEX)?;
    (field.data_type().is_integer() && target.column_for(FRAME_INDEX).is_err()).then_some(index)
}

fn second_try(file: &impl ChunkReader) -> Option<ParquetMetaData> {
    let read = |at: Range<u64>| file.get_bytes(at.start, (at.end - at.start) as usize).ok();
    let tail = read(file.len().checked_sub(TAIL)?..file.len())?;
    without_foreign_field(&read(footer_range(file.len(), &tail)?)?)
}

fn unreadable(input: &Input, cause: impl Display) -> Error {
    Error::invalid(format!(
        "{input} is damaged, or is not Parquet: {cause}. \
         Copy it again, or name its format with --input-format"
    ))
    .about(Subject::File, input)
}
