//! [`Rows`]: an application's Arrow batches, to be written or queried.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch, StringArray};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::physical_plan::ExecutionPlan;
use headwater_base::{Error, Result};
use headwater_core::memory::{Budget, Spill, Spool};
use headwater_core::operation::Writer;
use headwater_ingest::frame;
use itertools::Itertools;
use uuid::Uuid;

use crate::context::Headwater;
use crate::provider::RowsTable;
use crate::sql::WriteOptions;

/// Of a stream, this much waits in memory at most.
const HELD_BYTES: usize = 256 << 20;

/// Batches that are kept until they have been used, since a write that meets a conflict reads its
/// rows again.
///
/// ```
/// use headwater::datafusion::arrow::array::record_batch;
/// use headwater::{Rows, WriteOptions};
/// # use headwater::datafusion::arrow::{self, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
/// let batch = record_batch!(("id", Int64, [1, 1]), ("status", Utf8, ["new", "paid"]))?;
/// let mut rows = Rows::new(&db, batch.schema())?;
/// rows.push(batch)?;
///
/// let mut options = WriteOptions::default();
/// options.primary_key = vec!["id".into()];
/// db.write("orders", rows, &options).await?;
/// assert_eq!(db.text_rows("SELECT * FROM orders").await?, [["1", "paid"]]);
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("Rows({schema:?})")]
pub struct Rows {
    db: Headwater,
    schema: SchemaRef,
    /// The types that its values have. pandas calls a column of nothing but NULLs one of floats.
    found: SchemaRef,
    batches: Spool,
    batch_rows: usize,
}

impl Rows {
    /// No rows yet, of these columns. A batch may bring wider types, as the chunks of a file do.
    pub fn new(db: &Headwater, schema: SchemaRef) -> Result<Self> {
        if schema.fields().is_empty() {
            return Err(Error::invalid("the rows have no columns"));
        }
        if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
            return Err(Error::invalid("the rows have it twice: rename one").in_column(name));
        }
        let (runtime, batch_rows) = {
            let state = db.context().state_ref();
            let state = state.read();
            (Arc::clone(state.runtime_env()), state.config().batch_size())
        };
        let budget = Budget::new(&runtime, "Rows", 2).at_most(HELD_BYTES);
        let batches = Spool::new(budget, Spill::new(runtime));
        let found = with_plain_values(&RecordBatch::new_empty(Arc::clone(&schema)))?.schema();
        Ok(Self { db: db.clone(), schema, found, batches, batch_rows })
    }

    /// Adds a batch of a stream. What does not fit in memory waits in a temporary file.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.slices(&batch)?.into_iter().try_for_each(|slice| Ok(self.batches.push(slice)?))
    }

    /// Adds a batch that the application holds anyway. It is neither copied nor counted.
    pub fn push_borrowed(&mut self, batch: RecordBatch) -> Result<()> {
        self.slices(&batch)?.into_iter().for_each(|slice| self.batches.push_borrowed(slice));
        Ok(())
    }

    /// A copy of all the rows in the columns of a writer's table, as [`Headwater::write`] would
    /// store them.
    pub fn for_writer(self, writer: &Writer) -> Result<RecordBatch> {
        let options = Arc::clone(self.db.context().copied_config().options());
        let convert = || {
            let rows = self.into_table().in_columns(&writer.columns())?;
            let exec = rows.exec(None, &options, true)?;
            let batches = rows.batches().batches().iter();
            let batches: Vec<_> =
                batches.map(|batch| exec.converted(&batch.load()?)).try_collect()?;
            let given = concat_batches(&exec.schema(), &batches)?;
            let column = |name: &String| match given.column_by_name(name) {
                Some(values) => Ok((name.clone(), Arc::clone(values))),
                None => {
                    Result::<_>::Ok((name.clone(), writer.default_values(name, given.num_rows())?))
                }
            };
            let columns: Vec<_> =
                writer.schema().fields().iter().map(|field| column(field.name())).try_collect()?;
            Result::<_>::Ok(RecordBatch::try_from_iter(columns)?)
        };
        convert().map_err(|error| error.in_table(writer.table_name()))
    }

    fn slices(&mut self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let batch = with_plain_values(batch)?;
        if batch.schema_ref().fields() != self.found.fields() {
            self.found = frame::widened(&self.found, batch.schema_ref())?.into();
        }
        let (rows, most) = (batch.num_rows(), self.batch_rows);
        Ok((0..rows).step_by(most).map(|at| batch.slice(at, most.min(rows - at))).collect())
    }

    fn into_table(self) -> RowsTable {
        RowsTable::new(&self.db.session.catalog, &self.schema, self.found, self.batches)
    }
}

/// A column with no value has no type either, and a UUID is text.
fn with_plain_values(batch: &RecordBatch) -> Result<RecordBatch> {
    let column = |(field, values): (&FieldRef, &ArrayRef)| {
        let is_uuid = field.extension_type_name() == Some("arrow.uuid");
        let plain: ArrayRef = match values.as_fixed_size_binary_opt() {
            _ if values.logical_null_count() == values.len() => {
                Arc::new(NullArray::new(values.len()))
            }
            Some(bytes) if is_uuid && bytes.value_length() == 16 => {
                let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
                Arc::new(bytes.iter().map(text).collect::<StringArray>())
            }
            _ => return (Arc::clone(field), Arc::clone(values)),
        };
        (Arc::new(Field::new(field.name(), plain.data_type().clone(), true)), plain)
    };
    let (fields, columns): (Vec<_>, _) =
        batch.schema_ref().fields().iter().zip(batch.columns()).map(column).unzip();
    Ok(RecordBatch::try_new(Schema::new(fields).into(), columns)?)
}

impl Headwater {
    /// Stores rows in the table `t` or `db.t` as one statement, and returns their count.
    ///
    /// A table that is not there is made from their types. Columns go by name, and those that the
    /// rows lack take their defaults. A value that its column would change is an error.
    pub async fn write(&self, table: &str, rows: Rows, options: &WriteOptions) -> Result<u64> {
        Box::pin(self.session.write_rows(table, rows.into_table(), options)).await
    }

    /// Lets this session's SQL read rows under a name, in the place of any that had it before.
    pub fn register(&self, name: &str, rows: Rows) -> Result<()> {
        let (database, table) = self.session.resolve(&TableReference::parse_str(name))?;
        let rows: Arc<dyn TableProvider> = Arc::new(rows.into_table());
        self.unregister(name)?;
        self.session.catalog.register(&database, table, rows).map(drop)
    }

    /// Forgets the rows that were [registered](Self::register) under a name, if any were.
    pub fn unregister(&self, name: &str) -> Result<()> {
        let (database, table) = self.session.resolve(&TableReference::parse_str(name))?;
        let Some(tables) = self.session.catalog.session_tables_with(&database, &table) else {
            return Ok(());
        };
        let Some(other) = tables.deregister_table(&table)?.filter(|old| !old.is::<RowsTable>())
        else {
            return Ok(());
        };
        tables.register_table(table, other)?;
        Err(Error::table_exists(name).advise("It is temporary or external: DROP it first"))
    }
}
