//! A session's temporary tables: Paimon tables in a folder that goes with the session.

use std::sync::Arc;

use headwater_base::disk::cannot;
use headwater_base::{Error, Result};
use headwater_core::catalog::Access;
use headwater_core::realtime::MemoryStoreFactory;
use headwater_core::table::{Resources, Table};
use headwater_core::warehouse::Warehouse;
use tempfile::TempDir;

#[derive(Debug)]
pub struct Temporary {
    pub warehouse: Warehouse,
    _folder: TempDir,
}

impl Temporary {
    /// It shares the memory of `main`, and may be written even if that may not.
    pub fn beside(main: &Warehouse) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("headwater-").tempdir();
        let folder = folder.map_err(cannot("make a folder in", &std::env::temp_dir()))?;
        let path = folder.path().to_str();
        let path =
            path.ok_or_else(|| Error::invalid("the temporary folder's name is not Unicode"))?;
        let storage = Arc::new(main.resources.storage.writable());
        let access = main.resources.access.as_ref().map(|_| Access::all().into());
        let (root, resources) =
            (storage.locate(path)?, Resources { storage, access, ..main.resources.clone() });
        let warehouse =
            Warehouse::open(root, resources, None, Arc::new(MemoryStoreFactory::default()));
        Ok(Self { warehouse, _folder: folder })
    }

    pub fn has(&self, table: &Table) -> bool {
        table.root().is_within(&self.warehouse.root)
    }
}
