//! Finds the drafts in a folder by listing it.

use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use headwater_base::disk::optional;

pub fn as_draft(name: &OsStr) -> Option<&str> {
    name.to_str().filter(|name| name.starts_with('.') && name.ends_with(".tmp"))
}

/// The names of a folder's drafts, and the number of all its entries.
pub fn list_drafts(folder: &Path) -> io::Result<(Vec<String>, usize)> {
    let (mut drafts, mut entries) = (Vec::new(), 0);
    for entry in optional(fs::read_dir(folder))?.into_iter().flatten() {
        drafts.extend(as_draft(&entry?.file_name()).map(str::to_owned));
        entries += 1;
    }
    Ok((drafts, entries))
}

#[cfg(not(target_os = "linux"))]
pub fn drafts_in(folder: &Path) -> io::Result<Vec<String>> {
    Ok(list_drafts(folder)?.0)
}
