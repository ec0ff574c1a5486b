//! Files as tables: `FROM 'file'`, `read_csv(…)`, and `CREATE EXTERNAL TABLE` for CSV, JSON and Parquet.
//!
//! DataFusion lists the files and finds the partitions in their paths. The formats are ours:
//! `text` reads with `ingest`'s readers, and `parquet` mends what DataFusion's reader is given.

mod external;
mod functions;
mod parquet;
mod paths;
mod session_format;
mod text;

use std::sync::Arc;

use datafusion::catalog::{CatalogProviderList, DynamicFileCatalog, MemoryCatalogProviderList};
use datafusion::prelude::SessionContext;
use headwater_base::Result;
use headwater_ingest::Format;

use self::external::ExternalFiles;
pub use self::functions::is_file_function;
use self::functions::{FUNCTIONS, FileOptions, ReadFiles};
use self::paths::FilesByPath;
pub use self::paths::connect;
pub use self::text::assign_file_types;
use super::{CATALOG_NAME, SessionCatalog};

/// Call it once the warehouse is registered.
pub fn register_files(context: &SessionContext, catalog: &SessionCatalog) -> Result<()> {
    let storage = || Arc::clone(&catalog.warehouse.resources.storage);
    let shared = context.state_ref();
    let mut state = shared.write();

    // An application that has not let SQL name files must not find that it now can.
    if state.catalog_list().is::<DynamicFileCatalog>() {
        let alone = Arc::new(MemoryCatalogProviderList::new());
        alone.register_catalog(CATALOG_NAME.to_owned(), Arc::new(catalog.clone()));
        let files = Arc::new(FilesByPath { state: Arc::downgrade(&shared), storage: storage() });
        for (name, format) in FUNCTIONS {
            state.register_udtf(name, Arc::new(ReadFiles { format, storage: storage() }));
        }
        state.register_relation_planner(Arc::new(FileOptions))?;
        if let Some(catalog) = DynamicFileCatalog::new(alone, files).catalog(CATALOG_NAME) {
            state.catalog_list().register_catalog(CATALOG_NAME.to_owned(), catalog);
        }
    }

    for (name, format) in
        [("CSV", Format::CSV), ("JSON", Format::JSON), ("PARQUET", Format::PARQUET)]
    {
        if let Some(factory) = state.table_factories_mut().get_mut(name) {
            *factory =
                Arc::new(ExternalFiles { format, inner: Arc::clone(factory), storage: storage() });
        }
    }
    Ok(())
}
