//! Finds the drafts of other engines, and deletes those that could replace a file of ours.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::Path;

use headwater_base::disk::optional;

use super::sync::folder_of;
#[cfg(target_os = "linux")]
use super::watcher::drafts_in;

/// Makes sure that a file which exists stays as it is from now on.
///
/// Java and pypaimon write `.<name>.<uuid>.tmp`, look whether `<name>` is free, and rename their
/// draft to it, over whatever came in between. So whoever may still do that has a draft by now,
/// and without it fails as if the name had been seen to be taken.
pub fn delete_rival_drafts(file: &Path) -> io::Result<()> {
    let prefix = format!(".{}.", file.file_name().unwrap_or_default().display());
    for name in drafts_in(folder_of(file))?.iter().filter(|name| name.starts_with(&prefix)) {
        optional(fs::remove_file(file.with_file_name(name)))?;
    }
    Ok(())
}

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
fn drafts_in(folder: &Path) -> io::Result<Vec<String>> {
    Ok(list_drafts(folder)?.0)
}
