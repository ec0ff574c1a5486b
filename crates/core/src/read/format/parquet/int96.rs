//! Guards against INT96 timestamps that 64 bits of nanoseconds cannot hold.
//!
//! Parquet's reader wraps such a value around in silence. Decoded as seconds it cannot wrap, so
//! these columns are decoded both ways and compared.

use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, TimestampNanosecondArray, TimestampSecondArray};
use arrow::datatypes::{DataType as ArrowType, Schema, TimeUnit};
use headwater_base::{Error, Result};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::Result as ParquetResult;

use crate::read::format::decoding::map_leaves;

/// A footer under which INT96 columns decode as seconds.
pub struct InSeconds {
    pub footer: ArrowReaderMetadata,
    /// The top-level columns that are or contain one.
    pub columns: Vec<usize>,
}

impl InSeconds {
    /// `None` if the file has no INT96 column.
    pub fn of(footer: &ArrowReaderMetadata) -> ParquetResult<Option<Self>> {
        let schema = footer.parquet_schema();
        let mut leaves = schema.columns().iter().map(|leaf| leaf.physical_type() == Type::INT96);
        let roots = leaves.clone().positions(|is| is).map(|leaf| schema.get_column_root_idx(leaf));
        let columns = roots.dedup().collect_vec();
        if columns.is_empty() {
            return Ok(None);
        }
        let fields = map_leaves(footer.schema().fields(), &mut |leaf| match leaves.next() {
            Some(true) => ArrowType::Timestamp(TimeUnit::Second, None),
            _ => leaf.clone(),
        });
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let footer = ArrowReaderMetadata::try_new(Arc::clone(footer.metadata()), options)?;
        Ok(Some(Self { footer, columns }))
    }
}

/// Checks a batch against the same rows of its INT96 columns in seconds.
pub fn check_range(batch: &RecordBatch, in_seconds: &RecordBatch) -> Result<()> {
    for (field, seconds) in in_seconds.schema_ref().fields().iter().zip(in_seconds.columns()) {
        let nanos = batch.column_by_name(field.name());
        if nanos.is_some_and(|nanos| has_wrapped(&nanos.to_data(), &seconds.to_data())) {
            return Err(Error::unsupported(format!(
                "column '{}' has a timestamp outside the years that Arrow holds in nanoseconds \
                 (1677 to 2262): leave the column out of the query",
                field.name()
            )));
        }
    }
    Ok(())
}

fn has_wrapped(nanos: &ArrayData, seconds: &ArrayData) -> bool {
    if !matches!(seconds.data_type(), ArrowType::Timestamp(TimeUnit::Second, _)) {
        return nanos.child_data().iter().zip(seconds.child_data()).any(|(a, b)| has_wrapped(a, b));
    }
    let nanos = TimestampNanosecondArray::from(nanos.clone());
    let seconds = TimestampSecondArray::from(seconds.clone());
    // Java has written times before 1970 with a negative time of day, which rounds the other way.
    let mut pairs = nanos.iter().flatten().zip(seconds.iter().flatten());
    pairs.any(|(nanos, seconds)| (nanos / 1_000_000_000).abs_diff(seconds) > 1)
}
