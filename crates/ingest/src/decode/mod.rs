//! What records mean. Each [`Format`] opens a [`Decoder`], which gives an [`Input`]'s rows.

mod csv;
mod debezium;
mod decoder;
mod input;
mod json;
mod json_rows;
mod kcat;
mod parquet;
mod read_ahead;
mod text;

use std::path::Path;

use headwater_base::Result;

pub use self::debezium::check_plain_values;
pub use self::decoder::{Decoder, Piece};
pub use self::input::{Format, Input};
use self::text::Text;
use crate::schema::Target;

impl Format {
    /// Every format.
    pub const ALL: &[Self] = &[Self::CSV, Self::JSON, Self::PARQUET, Self::DEBEZIUM_JSON];

    /// The format that a file's name implies, before any ending for its compression.
    pub fn of_file(name: &str) -> Option<Self> {
        let name = Path::new(name).file_name()?.to_string_lossy().to_lowercase();
        let compressions = ["gz", "gzip", "zst", "zstd", "bz2", "xz"];
        let ending = name.rsplit('.').find(|ending| !compressions.contains(ending))?;
        Self::ALL.iter().find(|format| format.endings.contains(&ending)).copied()
    }
}

/// Starts on an input. If neither the run nor its name gives a format, its first text does.
pub fn open(input: &Input, target: &Target) -> Result<Box<dyn Decoder>> {
    if let Some(format) = input.format.or_else(|| Format::of_file(&input.source.name())) {
        return (format.open)(input);
    }
    let mut text = Text::open(input)?;
    let is_json = text.peek(target)?.is_some_and(json::is_json);
    Ok(if is_json { json_rows::decoder(text) } else { csv::decoder(text) })
}
