//! [`Table`]: listing, creating, describing and reading tables without SQL.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::prelude::DataFrame;
use headwater_base::{Error, Result};
use headwater_core::table::{Table as Pinned, Version};
use headwater_spec::TableSchema;

use crate::context::Headwater;
use crate::feed::ChangeFeed;
use crate::provider::PaimonTable;
use crate::schema::Schema;
use crate::sql::{Session, create_empty, drop_table};
use crate::writer::WriterBuilder;

/// A table, as it was when it was looked up.
///
/// ```
/// use headwater::Schema;
/// use headwater::datafusion::arrow::array::record_batch;
/// use headwater::datafusion::prelude::{col, lit};
/// # use headwater::datafusion::arrow::{self, datatypes as arrow_schema};
///
/// # #[tokio::main] async fn main() -> headwater::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
/// let rows = record_batch!(("id", Int64, [1, 2]), ("status", Utf8, ["new", "paid"]))?;
/// let schema = Schema::from_arrow(&rows.schema())?.with_primary_key(["id"]);
/// let orders = db.create_table("orders", schema).await?;
///
/// let writer = orders.writer().open().await?;
/// writer.write(rows).await?;
/// writer.close().await?;
///
/// assert_eq!(db.tables("default").await?, ["orders"]);
/// assert_eq!(orders.scan()?.filter(col("id").eq(lit(2)))?.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Table {
    session: Session,
    table: Pinned,
}

impl Headwater {
    /// The names of the warehouse's databases, sorted.
    pub async fn databases(&self) -> Result<Vec<String>> {
        self.session.warehouse().catalog.databases().await
    }

    /// Adds a database to the warehouse.
    pub async fn create_database(&self, name: &str) -> Result<()> {
        match self.session.warehouse().catalog.create_database(name).await? {
            true => Ok(()),
            false => Err(Error::database_exists(name)),
        }
    }

    /// The names of a database's tables, sorted. Views and a session's own tables are left out.
    pub async fn tables(&self, database: &str) -> Result<Vec<String>> {
        let catalog = &self.session.warehouse().catalog;
        catalog.require_database(database).await?;
        catalog.tables(database).await
    }

    /// The table `t`, `db.t` or `t$branch_b`.
    pub async fn table(&self, name: &str) -> Result<Table> {
        Ok(Table { table: self.session.table(name).await?, session: self.session.clone() })
    }

    /// Creates the table `t` or `db.t`, as `CREATE TABLE` does: a name is folded to lower case unless
    /// it is in double quotes.
    pub async fn create_table(&self, name: &str, Schema(given): Schema) -> Result<Table> {
        let name = TableReference::parse_str(name);
        let (database, table) = self.session.resolve(&name)?;
        create_empty(&self.session, name, given.restarted()).await?;
        let found = self.session.catalog.find_visible(&database, &table).await?;
        let table = found.ok_or_else(|| Error::no_such_table(table))?;
        Ok(Table { session: self.session.clone(), table })
    }

    /// Deletes a table and its files, as `DROP TABLE` does.
    pub async fn drop_table(&self, name: &str) -> Result<()> {
        drop_table(&self.session, &TableReference::parse_str(name), false).await
    }
}

impl Table {
    /// Its name, for queries and statements.
    pub fn name(&self) -> TableReference {
        self.table.name().reference()
    }

    /// Its columns, keys and options.
    pub fn schema(&self) -> Schema {
        Schema(TableSchema::clone(self.table.schema()))
    }

    /// The id of its latest snapshot, or 0 before the first commit.
    pub fn snapshot_id(&self) -> i64 {
        self.table.snapshot_id()
    }

    /// Its rows as they are when the frame runs. Filters and projections are pushed into the scan.
    pub fn scan(&self) -> Result<DataFrame> {
        Ok(self.session.context.read_table(self.session.catalog.provider_of(self.table.clone()))?)
    }

    /// Its rows at a snapshot id, a tag or a time, in the columns that it had then.
    pub async fn scan_at(&self, version: impl Into<Version>) -> Result<DataFrame> {
        let earlier = self.table.latest().await?.version(&version.into()).await?;
        Ok(self.session.context.read_table(Arc::new(PaimonTable::fixed(earlier)))?)
    }

    /// Starts to open a [`Writer`](crate::Writer).
    pub fn writer(&self) -> WriterBuilder {
        WriterBuilder::new(&self.session, self.name().to_quoted_string())
    }

    /// Its changes and checkpoints.
    pub fn changes(&self) -> ChangeFeed {
        ChangeFeed::new(self.session.clone(), self.table.clone())
    }
}
