//! Small helpers for the local files that realtime tables keep beside a warehouse.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::error::{Error, Result};
pub use crate::storage::{cannot, optional as if_present};

/// Makes the names in a folder durable.
pub fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|open| open.sync_all()).map_err(cannot("sync", folder))
}

/// Creates a folder and those above it, durably.
pub fn create_folder(folder: &Path) -> Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(folder).map_err(cannot("create", folder))?;
    missing.into_iter().filter_map(Path::parent).try_for_each(sync_folder)
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    if_present(fs::remove_dir_all(folder)).map(drop).map_err(cannot("delete", folder))
}

/// The numbers of the entries named `<number>.<extension>`, ascending.
pub fn numbered(folder: &Path, extension: &str) -> Result<Vec<i64>> {
    let list = || {
        let mut numbers = Vec::new();
        for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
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

/// Runs a call that may wait for the disk, without holding up other tasks.
pub async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(call).await.map_err(Error::from)?
}
