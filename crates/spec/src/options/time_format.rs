//! `partition.timestamp-formatter`: a pattern of Java's `DateTimeFormatter`.

use chrono::NaiveDateTime;
use chrono::format::{Parsed, StrftimeItems, parse};
use itertools::Itertools;

use super::values::OptionValue;

/// The ways in which a time may be written, as chrono's patterns.
#[derive(Debug, Clone)]
pub struct TimeFormat {
    patterns: Vec<String>,
    /// The same with a `-` before each number that may be short. Java takes no other to be.
    spelling: Option<String>,
}

impl TimeFormat {
    /// A date with dashes, and perhaps a space and a time of day.
    pub fn standard() -> Self {
        Self { patterns: ["%F", "%F %T%.f"].map(Into::into).into(), spelling: None }
    }

    /// The time that `text` gives. It must have a whole date; the rest defaults to zero.
    pub fn read(&self, text: &str) -> Option<NaiveDateTime> {
        let time = self.patterns.iter().find_map(|pattern| {
            let mut parts = parts_of(text, pattern)?;
            if parts.year().is_none() {
                parts.set_year_div_100(20).ok()?;
            }
            parts.to_naive_datetime_with_offset(0).ok()
        })?;
        // chrono lets numbers be short, and spaces come and go.
        let is_exact = match &self.spelling {
            Some(short) => {
                [short, &self.patterns[0]].iter().any(|p| time.format(p).to_string() == text)
            }
            None => {
                let spaces = text.chars().filter(|c| c.is_whitespace()).collect::<String>();
                text.starts_with(|c: char| c.is_ascii_digit())
                    && spaces == if text.contains(':') { " " } else { "" }
            }
        };
        is_exact.then_some(time)
    }
}

/// What `text` gives by one of chrono's patterns. A time of day that it lacks is zero.
pub(super) fn parts_of(text: &str, pattern: &str) -> Option<Parsed> {
    let mut parts = Parsed::new();
    parse(&mut parts, text, StrftimeItems::new(pattern)).ok()?;
    // These fail, and change nothing, where the text has given another value.
    let _ = (parts.set_hour(0), parts.set_minute(0));
    Some(parts)
}

impl OptionValue for TimeFormat {
    fn parse(text: &str) -> Option<Self> {
        let (mut pattern, mut short) = (String::new(), String::new());
        for (index, piece) in text.split('\'').enumerate() {
            let is_quoted = index % 2 == 1;
            for (count, letter) in piece.chars().dedup_with_count() {
                if is_quoted || !letter.is_ascii_alphabetic() && !"[]{}#".contains(letter) {
                    let literal = letter.to_string().repeat(count).replace('%', "%%");
                    (pattern, short) = (pattern + &literal, short + &literal);
                    continue;
                }
                let item = match (letter, count) {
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
                pattern += item;
                short += &if count == 1 { item.replace('%', "%-") } else { item.to_owned() };
            }
        }
        Some(Self { patterns: vec![pattern], spelling: Some(short) })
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
        assert_eq!(read("yyyy/M/d", "2026/1/23").unwrap(), "2026-01-23 00:00:00");
        assert_eq!(read("yyyyMMdd", "2026123"), None);
        assert_eq!(read("yyyy-MM-dd", "2026-1-23"), None);
        assert_eq!(TimeFormat::standard().read("2020-01-01T10:00:00"), None);
        assert!(TimeFormat::standard().read("2020-1-1 10:00:00.5").is_some());
        assert_eq!(read("yyyyMM", "202402"), None);
        assert_eq!(read("yyyyMMdd", "latest"), None);
        assert!(TimeFormat::parse("yyyy-ww").is_none());
    }
}
