//! What Java takes as an option's value. It is stricter than we are about spaces, letter case and
//! other names for the same thing, so DDL stores a value in Java's spelling.

use itertools::Itertools;

use super::{Compression, Millis, Names, OptionValue, Size, StatsMode, Zone};

/// `text` as Java spells a value of `kind`, which is a word of `known.txt`. The error completes
/// "use …".
pub fn respell(kind: &str, text: &str) -> Result<String, String> {
    let word = text.trim().to_ascii_lowercase();
    match kind {
        "text" => Ok(text.to_owned()),
        "word" => Ok(word),
        "columns" => Ok(Names::split(text).0.join(",")),
        "urls" => joined(Names::split(text).0.iter().map(|url| with_scheme(url))),
        "boolean" => parse::<bool>(text).map(|_| word),
        "int" => parse::<i32>(text).map(|_| word),
        "long" => parse::<i64>(text).map(|_| word),
        "number" => match word.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(word),
            _ => Err("a number".into()),
        },
        "duration" => parse::<Millis>(text).map(|_| text.trim().to_owned()),
        "size" => parse::<Size>(text).map(|_| text.trim().to_owned()),
        "bytes" => parse::<Size>(text).map(|size| size.0.min(i32::MAX as u64).to_string()),
        "zone" => parse::<Zone>(text).map(|_| text.trim().to_owned()),
        "stats-mode" => parse::<StatsMode>(text).map(|_| word.replace(' ', "")),
        "compression" => parse::<Compression>(text).map(|codec| codec.java_name().to_owned()),
        _ if let Some(kind) = kind.strip_prefix("levels:") => by_level(kind, text),
        choices if choices.split('|').contains(word.as_str()) => Ok(word),
        choices => Err(format!("one of {}", choices.replace('|', ", "))),
    }
}

fn parse<T: OptionValue>(text: &str) -> Result<T, String> {
    T::parse(text).ok_or_else(T::expected)
}

fn with_scheme(url: &str) -> Result<String, String> {
    match url.split_once(":/") {
        _ if url.starts_with('/') => Ok(format!("file://{url}")),
        Some(_) => Ok(url.to_owned()),
        None => Err("a URL or an absolute path".into()),
    }
}

fn by_level(kind: &str, text: &str) -> Result<String, String> {
    let entry = |entry: &str| {
        let (level, value) = entry.split_once(':').ok_or("a list such as '0:…,1:…'")?;
        Ok(format!("{}:{}", parse::<u32>(level)?, respell(kind, value)?))
    };
    joined(text.split(',').map(entry))
}

fn joined(items: impl Iterator<Item = Result<String, String>>) -> Result<String, String> {
    items.process_results(|mut items| items.join(","))
}

impl Compression {
    fn java_name(self) -> &'static str {
        match self {
            Self::Zstd => "zstd",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Gzip => "gzip",
            Self::None => "uncompressed",
        }
    }
}
