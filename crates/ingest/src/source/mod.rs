//! Where records and their offsets come from.

mod content;
mod local;

use std::path::Path;
use std::sync::Arc;

use headwater_base::Result;

pub use self::content::{Content, Message, Offset, Offsets, Source, file_error};
use self::local::{LocalFile, StandardInput};

/// The source that a command line means by `location`.
pub fn at(location: &Path) -> Result<Arc<dyn Source>> {
    Ok(match location.to_str() {
        Some("-") => Arc::new(StandardInput),
        _ => Arc::new(LocalFile::find(location)?),
    })
}
