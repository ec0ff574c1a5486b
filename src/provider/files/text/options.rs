//! The `OPTIONS` of an external table, which stand for the flags of `ingest`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::datasource::file_format::FileFormat;
use encoding_rs::Encoding;
use headwater_base::{Error, Result};
use headwater_ingest::query::TextFiles;
use headwater_ingest::{DateOrder, DecimalMark, EpochUnit, Options};
use parking_lot::Mutex;

use super::objects::Objects;

/// DataFusion puts it before each option's name.
const PREFIX: &str = "format.";

/// Whether an option describes a dialect that only DataFusion reads.
pub fn need_datafusion(given: &HashMap<String, String>) -> bool {
    given.iter().any(|(key, value)| match key.strip_prefix(PREFIX) {
        Some("quote") => value != "\"",
        Some("truncated_rows") => !value.eq_ignore_ascii_case("false"),
        Some("escape" | "comment" | "terminator" | "null_regex" | "schema_infer_max_rec") => true,
        _ => false,
    })
}

/// Sets `options`, and returns those that DataFusion is to check and to write with.
pub fn apply(
    given: &HashMap<String, String>,
    options: &mut Options,
) -> Result<HashMap<String, String>> {
    let mut theirs = HashMap::new();
    for (key, value) in given {
        let name = key.strip_prefix(PREFIX).unwrap_or(key);
        let wrong =
            |rule| Error::invalid(format!("option '{name}' cannot be '{value}': write {rule}"));
        if let Some(value) = set(name, value, options).map_err(wrong)? {
            theirs.insert(key.clone(), value);
        }
    }
    // Whoever says that there is a header means the first line, whatever it looks like.
    if given.contains_key("format.has_header") {
        options.skip_lines.get_or_insert(0);
    }
    Ok(theirs)
}

/// Gives the value for DataFusion if the option is also, or only, DataFusion's.
fn set(name: &str, value: &str, options: &mut Options) -> Result<Option<String>, &'static str> {
    let word = value.to_lowercase();
    let truth = || word.parse::<bool>().map_err(|_| "true or false");
    let mut theirs = ["has_header", "null_value"].contains(&name).then(|| value.to_owned());
    match (name, word.as_str()) {
        ("has_header", _) => options.no_header = !truth()?,
        ("null_value", _) => options.null_value = vec![value.to_owned()],
        ("trim", _) => options.trim = truth()?,
        ("skip_lines", _) => options.skip_lines = Some(value.parse().map_err(|_| "a count")?),
        ("delimiter", _) => {
            let delimiter = delimiter(value).ok_or("tab, or one ASCII character but a quote")?;
            (options.delimiter, theirs) = (Some(delimiter), Some(delimiter.to_string()));
        }
        ("encoding", _) => {
            let known = Encoding::for_label_no_replacement(value.as_bytes());
            let known = known.ok_or("an encoding such as windows-1252 or shift_jis")?;
            options.encoding = Some(known);
        }
        ("date_order", "dmy") => options.date_order = Some(DateOrder::Dmy),
        ("date_order", "mdy") => options.date_order = Some(DateOrder::Mdy),
        ("date_order", _) => return Err("dmy or mdy"),
        ("decimal_mark", "point") => options.decimal_mark = Some(DecimalMark::Point),
        ("decimal_mark", "comma") => options.decimal_mark = Some(DecimalMark::Comma),
        ("decimal_mark", _) => return Err("point or comma"),
        ("epoch_unit", "s") => options.epoch_unit = Some(EpochUnit::S),
        ("epoch_unit", "ms") => options.epoch_unit = Some(EpochUnit::Ms),
        ("epoch_unit", "us") => options.epoch_unit = Some(EpochUnit::Us),
        ("epoch_unit", "ns") => options.epoch_unit = Some(EpochUnit::Ns),
        ("epoch_unit", _) => return Err("s, ms, us or ns"),
        _ => theirs = Some(value.to_owned()),
    }
    Ok(theirs)
}

/// DataFusion takes a character, or its number.
fn delimiter(text: &str) -> Option<u8> {
    let byte = match text.as_bytes() {
        b"tab" | b"\\t" => b'\t',
        [byte] if !byte.is_ascii_digit() => *byte,
        _ => text.parse().ok()?,
    };
    (byte.is_ascii() && !b"\"\r\n".contains(&byte)).then_some(byte)
}

#[derive(Debug)]
pub struct TextFormat {
    pub(super) writer: Arc<dyn FileFormat>,
    pub(super) objects: Objects,
    /// Choosing the columns changes it.
    pub(super) files: Mutex<TextFiles>,
    /// The schema ends in a [checked](checked) copy of each of these columns.
    pub(super) copied: Vec<usize>,
}
