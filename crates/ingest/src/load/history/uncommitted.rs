//! The latest row of each key that was written and not yet committed, which no query would find.
//!
//! A file is one commit, however large. So the rows are kept in a temporary SQLite database, which
//! stays in memory while it is small and has no name on the disk after that.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::row::{Row, RowConverter, SortField};
use headwater_base::{Error, Result};
use rusqlite::{Connection, OptionalExtension};

pub const CACHE_KIB: i64 = 32 << 10;

pub(super) struct Uncommitted {
    schema: SchemaRef,
    converter: RowConverter,
    database: Connection,
}

impl Uncommitted {
    pub fn new(schema: &SchemaRef, cache_kib: i64) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        let database = Connection::open("").map_err(failed)?;
        // The transaction never ends, since nothing here has to outlive the process.
        let setup = format!(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -{cache_kib}; BEGIN;
             CREATE TABLE latest (key BLOB PRIMARY KEY, row BLOB) WITHOUT ROWID"
        );
        database.execute_batch(&setup).map_err(failed)?;
        let converter = RowConverter::new(fields.collect())?;
        Ok(Self { schema: schema.clone(), converter, database })
    }

    /// Notes the position in `batch` of each key's row, or that it has none any more.
    pub fn insert<'a>(
        &self,
        batch: &RecordBatch,
        rows: impl IntoIterator<Item = (Row<'a>, Option<usize>)>,
    ) -> Result<()> {
        let encoded = self.converter.convert_columns(batch.columns())?;
        let insert = self.database.prepare_cached("INSERT OR REPLACE INTO latest VALUES (?, ?)");
        let mut insert = insert.map_err(failed)?;
        for (key, row) in rows {
            insert.execute((key.data(), row.map(|row| encoded.row(row).data()))).map_err(failed)?;
        }
        Ok(())
    }

    /// The rows of those keys that have one, and the keys whose rows were deleted.
    pub fn get<'a>(
        &self,
        keys: impl Iterator<Item = Row<'a>>,
    ) -> Result<(RecordBatch, Vec<Row<'a>>)> {
        let select = self.database.prepare_cached("SELECT row FROM latest WHERE key = ?");
        let (mut select, mut found, mut deleted) = (select.map_err(failed)?, vec![], vec![]);
        for key in keys {
            let row = select.query_row([key.data()], |row| row.get::<_, Option<Vec<u8>>>(0));
            match row.optional().map_err(failed)? {
                Some(None) => deleted.push(key),
                row => found.extend(row.flatten()),
            }
        }
        let parser = self.converter.parser();
        let columns = self.converter.convert_rows(found.iter().map(|row| parser.parse(row)))?;
        Ok((RecordBatch::try_new(self.schema.clone(), columns)?, deleted))
    }

    pub fn clear(&self) -> Result<()> {
        self.database.execute_batch("DELETE FROM latest").map_err(failed)
    }
}

fn failed(cause: rusqlite::Error) -> Error {
    Error::storage("keep the uncommitted changes in a temporary file", cause)
        .advise("Set TMPDIR to a folder with room for them")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, StringViewArray};
    use arrow::datatypes::DataType;

    use super::*;

    #[test]
    fn rows_beyond_the_cache_are_found_until_they_are_cleared() {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..2000));
        let notes = StringViewArray::from_iter_values((0..2000).map(|id| format!("{id:500}")));
        let columns = [("id", ids.clone()), ("note", Arc::new(notes))];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let converter = RowConverter::new(vec![SortField::new(DataType::Int64)]).unwrap();
        let keys = converter.convert_columns(&[ids]).unwrap();

        let rows = Uncommitted::new(batch.schema_ref(), 64).unwrap();
        rows.insert(&batch, keys.iter().zip((0..).map(Some))).unwrap();
        assert_eq!(rows.get(keys.iter()).unwrap().0, batch);
        rows.insert(&batch, [(keys.row(0), Some(7))]).unwrap();
        assert_eq!(rows.get(keys.iter().take(1)).unwrap().0, batch.slice(7, 1));
        rows.clear().unwrap();
        assert_eq!(rows.get(keys.iter()).unwrap().0.num_rows(), 0);
    }
}
