//! One version of a table. A worker takes it as given, so a later commit or `ALTER` changes nothing.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use headwater_core::table::Table;
use headwater_core::warehouse::Warehouse;
use headwater_spec::{Snapshot, TableSchema};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct WireTable {
    warehouse: String,
    /// Relative to the warehouse.
    folder: String,
    database: String,
    name: String,
    branch: Option<String>,
    latest_schema: Arc<TableSchema>,
    other_schemas: Vec<Arc<TableSchema>>,
    /// The one that it is read in.
    schema: Arc<TableSchema>,
    snapshot: Option<Arc<Snapshot>>,
}

impl WireTable {
    pub fn new(table: &Table, warehouse: &Warehouse) -> Result<Self> {
        let folder = table.root().relative_to(&warehouse.root);
        let folder = folder.ok_or_else(|| Error::internal("an outside table cannot be sent"))?;
        let TableName { database, table: name, branch } = table.name().clone();
        Ok(Self {
            warehouse: identity(warehouse),
            folder: folder.to_owned(),
            database,
            name,
            branch,
            latest_schema: Arc::clone(table.schemas().latest()),
            other_schemas: table.schemas().loaded(),
            schema: Arc::clone(table.schema()),
            snapshot: table.snapshot().cloned(),
        })
    }

    pub fn open(self, warehouse: &Warehouse) -> Result<Table> {
        let (own, root) = (identity(warehouse), warehouse.root.join(&self.folder));
        if self.warehouse != own || !root.is_within(&warehouse.root) {
            return Err(Error::invalid(format!(
                "it reads only its own warehouse, {own}, and the query needs {}/{}",
                self.warehouse, self.folder
            )));
        }
        let name = TableName::new(&self.database, &self.name)?;
        let name = self.branch.map_or(Ok(name.clone()), |branch| name.on_branch(&branch))?;
        let place = warehouse.place(name, root);
        let table = Table::adopt(place, self.latest_schema, self.other_schemas)?;
        Ok(table.at(self.snapshot).in_schema(self.schema))
    }
}

/// The same text for every spelling of a warehouse's path.
fn identity(warehouse: &Warehouse) -> String {
    let given = warehouse.root.to_string();
    let real = warehouse.root.local_path().and_then(|path| path.canonicalize().ok());
    real.map_or(given, |path| path.display().to_string())
}
