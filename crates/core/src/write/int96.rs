//! Nanosecond timestamps as INT96, which is all that Java before 2.0 reads them as.
//!
//! Parquet's Arrow writer has no INT96. Twelve plain bytes encode the same, so a column is encoded
//! as those, and its chunk is then labelled as what it is.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray};
use arrow::datatypes::{DataType as ArrowType, TimeUnit, TimestampNanosecondType};
use headwater_base::Result;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

pub const BYTES: i32 = 12;
const NANOS_PER_DAY: i64 = 24 * 60 * 60 * 1_000_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

pub fn is_nanos(data_type: &ArrowType) -> bool {
    matches!(data_type, ArrowType::Timestamp(TimeUnit::Nanosecond, _))
}

/// Each time as the nanosecond of its day, and then its Julian day. Other values stay as they are.
pub fn encode(values: &ArrayRef) -> Result<ArrayRef> {
    let Some(times) = values.as_primitive_opt::<TimestampNanosecondType>() else {
        return Ok(Arc::clone(values));
    };
    let mut bytes = Vec::with_capacity(times.len() * BYTES as usize);
    for nanos in times.values() {
        bytes.extend(nanos.rem_euclid(NANOS_PER_DAY).to_le_bytes());
        bytes.extend(((nanos.div_euclid(NANOS_PER_DAY) + JULIAN_DAY_OF_1970) as i32).to_le_bytes());
    }
    Ok(Arc::new(FixedSizeBinaryArray::try_new(BYTES, bytes.into(), values.nulls().cloned())?))
}

/// Makes a chunk of such bytes one of `column`. Bytes order otherwise, so its bounds go.
pub fn relabel(chunk: &mut ColumnCloseResult, column: ColumnDescPtr) -> Result<()> {
    let bytes = &chunk.metadata;
    chunk.metadata = ColumnChunkMetaData::builder(column)
        .set_encodings_mask(*bytes.encodings_mask())
        .set_compression(bytes.compression())
        .set_num_values(bytes.num_values())
        .set_total_compressed_size(bytes.compressed_size())
        .set_total_uncompressed_size(bytes.uncompressed_size())
        .set_data_page_offset(bytes.data_page_offset())
        .set_dictionary_page_offset(bytes.dictionary_page_offset())
        .build()?;
    chunk.column_index = None;
    Ok(())
}
