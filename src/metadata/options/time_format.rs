//! `partition.timestamp-formatter`: a pattern of Java's `DateTimeFormatter`.

use chrono::NaiveDateTime;
use chrono::format::{Parsed, StrftimeItems, parse};
use itertools::Itertools;

use super::OptionValue;

/// The ways in which a time may be written, as chrono's patterns.
#[derive(Debug, Clone)]
pub struct TimeFormat(Vec<String>);

impl TimeFormat {
    /// A date with dashes, and perhaps a time of day.
    pub fn standard() -> Self {
        Self(["%F", "%F %T%.f", "%FT%T%.f"].map(Into::into).into())
    }

    /// The time that `text` gives. It must have a whole date; the rest defaults to zero.
    pub fn read(&self, text: &str) -> Option<NaiveDateTime> {
        self.0.iter().find_map(|pattern| {
            let mut parts = Parsed::new();
            parse(&mut parts, text, StrftimeItems::new(pattern)).ok()?;
            // These fail, and change nothing, where the text has given another value.
            let _ = (parts.set_hour(0), parts.set_minute(0));
            if parts.year().is_none() {
                parts.set_year_div_100(20).ok()?;
            }
            parts.to_naive_datetime_with_offset(0).ok()
        })
    }
}

impl OptionValue for TimeFormat {
    fn parse(text: &str) -> Option<Self> {
        let mut pattern = String::new();
        for (index, piece) in text.split('\'').enumerate() {
            let is_quoted = index % 2 == 1;
            for (count, letter) in piece.chars().dedup_with_count() {
                if is_quoted || !letter.is_ascii_alphabetic() && !"[]{}#".contains(letter) {
                    pattern += &letter.to_string().repeat(count).replace('%', "%%");
                    continue;
                }
                pattern += match (letter, count) {
                    ('y' | 'u', 2) => "%y",
                    ('y' | 'u', 1 | 4) => "%Y",
                    ('M', 1 | 2) => "%m",
                    ('d', 1 | 2) => "%d",
                    ('H', 1 | 2) => "%H",
                    ('m', 1 | 2) => "%M",
                    ('s', 1 | 2) => "%S",
                    ('S', 3) => "%3f",
                    ('S', 6) => "%6f",
                    ('S', 9) => "%9f",
                    _ => return None,
                };
            }
        }
        Some(Self(vec![pattern]))
    }

    fn expected() -> String {
        "a pattern of yyyy, MM, dd, HH, mm, ss and SSS, such as 'yyyyMMdd'".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn java_patterns_read_times() {
        let read = |pattern, text| TimeFormat::parse(pattern)?.read(text).map(|t| t.to_string());
        assert_eq!(read("yyyyMMdd", "20240229").unwrap(), "2024-02-29 00:00:00");
        assert_eq!(read("yyyy-MM-dd'T'HH", "2024-02-29T13").unwrap(), "2024-02-29 13:00:00");
        assert_eq!(read("yyMMdd HH:mm", "990101 07:05").unwrap(), "2099-01-01 07:05:00");
        assert_eq!(read("yyyyMM", "202402"), None);
        assert_eq!(read("yyyyMMdd", "latest"), None);
        assert!(TimeFormat::parse("yyyy-ww").is_none());
    }
}
