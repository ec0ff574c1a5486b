//! Corrects the row count and the dictionary offsets of a footer.

use std::sync::Arc;

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataBuilder,
};

/// A file starts with `PAR1`.
const FIRST_PAGE: i64 = 4;

/// The footer with as many rows as its row groups have, and no dictionary where none can be.
pub fn mended(footer: Arc<ParquetMetaData>) -> Result<Arc<ParquetMetaData>> {
    let chunks = || footer.row_groups().iter().flat_map(|group| group.columns());
    if chunks().any(|chunk| chunk.data_page_offset() < 0 || chunk.compressed_size() < 0) {
        return Err(ParquetError::General("a column has a negative offset or size".to_owned()));
    }
    let mut counts = footer.row_groups().iter().map(|group| group.num_rows());
    let rows = counts.try_fold(0_i64, |sum, rows| sum.checked_add(rows).filter(|_| rows >= 0));
    let rows = rows.ok_or_else(|| ParquetError::General("a row count is wrong".to_owned()))?;
    if rows == footer.file_metadata().num_rows() && !chunks().any(has_false_dictionary) {
        return Ok(footer);
    }

    let mut groups = footer.row_groups().to_vec();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if has_false_dictionary(chunk) {
            *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    let pairs = footer.file_metadata().key_value_metadata().cloned();
    Ok(Arc::new(rebuilt(&footer, rows, pairs).set_row_groups(groups).build()))
}

/// Some writers put 0 for "none". Only a chunk with no data pages may have them before its dictionary.
fn has_false_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let is_false = |at| at < FIRST_PAGE || (FIRST_PAGE..at).contains(&chunk.data_page_offset());
    chunk.dictionary_page_offset().is_some_and(is_false)
}

/// A copy of the footer with another count and other keys, which has yet to get its row groups.
pub(super) fn rebuilt(
    footer: &ParquetMetaData,
    rows: i64,
    pairs: Option<Vec<KeyValue>>,
) -> ParquetMetaDataBuilder {
    let old = footer.file_metadata();
    let (writer, orders) = (old.created_by().map(str::to_owned), old.column_orders().cloned());
    let file =
        FileMetaData::new(old.version(), rows, writer, pairs, old.schema_descr_ptr(), orders);
    ParquetMetaDataBuilder::new(file)
        .set_column_index(footer.column_index().cloned())
        .set_offset_index(footer.offset_index().cloned())
}
