//! Chooses the unit of INT96 timestamps.
//!
//! They have nanoseconds for any year, and Arrow has either. The reader takes nanoseconds, and
//! wraps 9999-12-31 around to 1816 in silence. So the values decide, before any row is read.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, TimeUnit};
use bytes::Bytes;
use headwater_base::{Error, Result};
use headwater_core::read::map_leaves;
use itertools::Itertools;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int96Type;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue, ParquetMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::mend::rebuilt;

const BATCH_ROWS: usize = 8192;
/// The seconds that 64 bits of nanoseconds hold whole: the years 1677 to 2262.
const NEAR: Range<i64> = i64::MIN / 1_000_000_000..i64::MAX / 1_000_000_000;

/// The INT96 values of one column in one row group.
pub struct Int96Chunk {
    column: usize,
    chunk: ColumnChunkMetaData,
}

/// What the values of a chunk need of their unit.
pub struct Needs {
    column: usize,
    far_years: bool,
    /// Far values do not count: 9999-12-31 23:59:59.999999999 only stands for "never".
    nanos: bool,
}

impl Int96Chunk {
    /// The chunks that must be read to choose. Spark has only microseconds to write.
    pub fn all(footer: &ParquetMetaData) -> Vec<Self> {
        let mut pairs = footer.file_metadata().key_value_metadata().into_iter().flatten();
        if pairs.any(|pair| pair.key == "org.apache.spark.version") {
            return Vec::new();
        }
        let chunks =
            footer.row_groups().iter().flat_map(|group| group.columns().iter().enumerate());
        chunks
            .filter(|(_, chunk)| chunk.column_type() == Type::INT96 && chunk.num_values() > 0)
            .map(|(column, chunk)| Self { column, chunk: chunk.clone() })
            .collect()
    }

    /// Where it is in the file.
    pub fn range(&self) -> Range<u64> {
        let (start, length) = self.chunk.byte_range();
        start..start + length
    }

    /// `bytes` are those of its [range](Self::range).
    pub fn needs(self, bytes: Bytes) -> ParquetResult<Needs> {
        // The decoders trust their input in places.
        catch_unwind(AssertUnwindSafe(|| self.decode(bytes)))
            .unwrap_or_else(|_| Err(ParquetError::General("a page cannot be decoded".to_owned())))
    }

    fn decode(self, bytes: Bytes) -> ParquetResult<Needs> {
        let at_start = self.chunk.into_builder().set_dictionary_page_offset(None);
        let chunk = at_start.set_data_page_offset(0).build()?;
        // The number of rows matters only with a page index.
        let pages = SerializedPageReader::new(Arc::new(bytes), &chunk, 0, None)?;
        let mut reader =
            ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
        let mut needs = Needs { column: self.column, far_years: false, nanos: false };
        loop {
            let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
            let (defined, repeated) = (Some(&mut defined), Some(&mut repeated));
            let (.., levels) = reader.read_records(BATCH_ROWS, defined, repeated, &mut values)?;
            if levels == 0 {
                return Ok(needs);
            }
            for value in values {
                let is_near = NEAR.contains(&value.to_seconds());
                needs.far_years |= !is_near;
                needs.nanos |= is_near && value.to_nanos() % 1000 != 0;
            }
        }
    }
}

/// The positions of the INT96 columns to read in microseconds: all that have no finer value.
pub fn micro_columns(footer: &ParquetMetaData, needs: &[Needs]) -> Result<Vec<usize>> {
    let columns = footer.file_metadata().schema_descr().columns();
    let mut chosen = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let needs = || needs.iter().filter(|needs| needs.column == index);
        match (needs().any(|needs| needs.nanos), needs().any(|needs| needs.far_years)) {
            (true, true) => {
                return Err(Error::unsupported(format!(
                    "column {} has nanoseconds, and also years outside 1677 to 2262. \
                     No timestamp type holds both: write the file again with microseconds",
                    column.path()
                )));
            }
            (false, _) if column.physical_type() == Type::INT96 => chosen.push(index),
            _ => {}
        }
    }
    Ok(chosen)
}

/// The footer with an Arrow schema that has these columns in microseconds, which the reader obeys.
pub fn in_micros(
    footer: Arc<ParquetMetaData>,
    columns: &[usize],
) -> ParquetResult<Arc<ParquetMetaData>> {
    if columns.is_empty() {
        return Ok(footer);
    }
    let file = footer.file_metadata();
    let schema = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())?;
    let mut are_chosen = (0..).map(|column| columns.contains(&column));
    let fields = map_leaves(schema.fields(), &mut |leaf| match (are_chosen.next(), leaf) {
        (Some(true), DataType::Timestamp(TimeUnit::Nanosecond, zone)) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        _ => leaf.clone(),
    });
    let hint = encode_arrow_schema(&Schema::new_with_metadata(fields, schema.metadata));
    let others = file.key_value_metadata().into_iter().flatten();
    let mut pairs = others.filter(|pair| pair.key != ARROW_SCHEMA_META_KEY).cloned().collect_vec();
    pairs.push(KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), hint));
    let rebuilt = rebuilt(&footer, file.num_rows(), Some(pairs));
    Ok(Arc::new(rebuilt.set_row_groups(footer.row_groups().to_vec()).build()))
}
