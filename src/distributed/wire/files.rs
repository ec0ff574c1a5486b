//! Which data files a worker reads.

use headwater_base::{Error, Result};
use headwater_core::scan::SplitFile;

/// Whether a file and its vector are in their table's folder, rather than at an external path.
pub fn is_in_table(file: &SplitFile) -> bool {
    file.meta.external_path.is_none()
        && file.deletions.as_ref().is_none_or(|(index, _)| index.external_path.is_none())
}

/// Refuses work that has come for any other.
pub fn check_in_table<'a>(mut files: impl Iterator<Item = &'a SplitFile>) -> Result<()> {
    let Some(outside) = files.find(|file| !is_in_table(file)) else { return Ok(()) };
    let name = &outside.meta.file_name;
    Err(Error::invalid(format!("it reads only its own warehouse, and {name} has an external path")))
}
