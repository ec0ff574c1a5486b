//! Small helpers for the local files that realtime tables keep beside a warehouse.

use std::path::Path;
use std::{fs, io};

use headwater_base::Result;
use headwater_base::disk::{cannot, optional, sync_path};

use crate::storage;

/// Makes the names in a folder durable.
pub fn sync_folder(folder: &Path) -> Result<()> {
    sync_path(folder).map_err(cannot("sync", folder))
}

/// Creates a folder and those above it, durably.
pub fn create_folder(folder: &Path) -> Result<()> {
    storage::create_folder(folder).map_err(cannot("create", folder))?;
    storage::sync_ancestors(folder).map_err(cannot("sync", folder))
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    optional(fs::remove_dir_all(folder)).map(drop).map_err(cannot("delete", folder))
}

/// The numbers of the entries named `<number>.<extension>`, ascending.
pub fn numbered(folder: &Path, extension: &str) -> Result<Vec<i64>> {
    let list = || {
        let mut numbers = Vec::new();
        for entry in optional(fs::read_dir(folder))?.into_iter().flatten() {
            let name = entry?.file_name();
            let parts = name.to_str().and_then(|name| name.split_once('.'));
            let parts = parts.filter(|(_, found)| *found == extension);
            numbers.extend(parts.and_then(|(number, _)| number.parse::<i64>().ok()));
        }
        numbers.sort_unstable();
        io::Result::Ok(numbers)
    };
    list().map_err(cannot("list", folder))
}
