//! Which options there are, and which of them are refused, as `known.txt` says.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use headwater_base::{Error, Result, Subject};
use itertools::Itertools;

use super::Options;
use super::spelling::respell;

/// What is done with a table. Each needs all that the one before it needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    /// Setting the option, by `CREATE` or `ALTER`.
    Define,
}

/// A line of `known.txt`.
struct Known {
    kind: &'static str,
    treatment: &'static str,
    /// The values that are not refused, with `|` between them.
    unless: &'static str,
}

static KNOWN: LazyLock<BTreeMap<&str, Known>> = LazyLock::new(|| {
    let entry = |line: &'static str| {
        let mut words = line.split_ascii_whitespace();
        let (key, kind, treatment) = words.next_tuple()?;
        Some((key, Known { kind, treatment, unless: words.last().unwrap_or_default() }))
    };
    let lines = include_str!("known.txt").lines();
    lines.filter(|line| !line.starts_with('#')).filter_map(entry).collect()
});

/// What may follow `fields.<column>.`, and the kind of its value.
const FIELD_OPTIONS: &[(&str, &str)] = &[
    ("aggregate-function", "word"),
    ("distinct", "boolean"),
    ("ignore-retract", "boolean"),
    ("list-agg-delimiter", "text"),
    ("pk-btree.index.options", "text"),
    ("sequence-group", "columns"),
    ("stats-mode", "stats-mode"),
];

impl Known {
    fn bars(&self, access: Access, value: &str) -> bool {
        let least = match self.treatment {
            "no-read" => Access::Read,
            "no-write" => Access::Write,
            "no-define" => Access::Define,
            _ => return false,
        };
        let is_value = |word: &str| word.eq_ignore_ascii_case(value.trim());
        least <= access && !self.unless.split_terminator('|').any(is_value)
    }
}

impl Options {
    /// Refuses, by name, an option whose meaning `access` would have to implement.
    pub fn check_supported(&self, access: Access) -> Result<()> {
        let is_barred = |(key, value): &(&str, &str)| match KNOWN.get(key) {
            Some(known) => known.bars(access, value),
            None if value.trim().eq_ignore_ascii_case("default") => false,
            None => key.ends_with(".map.storage-layout"),
        };
        let Some((key, value)) = self.iter().find(is_barred) else { return Ok(()) };
        let what = match access {
            Access::Read => "the table cannot be read",
            Access::Write => "the table cannot be written while it is set",
            Access::Define => "leave it out",
        };
        Err(Error::unsupported(format!("option '{key}' = '{value}' is not supported: {what}"))
            .about(Subject::Option, key))
    }

    /// Checks options that a user is setting: each is known, implemented and well formed.
    pub fn check_definition(&self) -> Result<()> {
        self.iter().try_for_each(|(key, _)| Self::check_known(key))?;
        self.check_supported(Access::Define)?;
        self.check_values()?;
        self.iter().try_for_each(|(key, value)| {
            let spelt = respell(kind_of(key).unwrap_or("text"), value);
            spelt.map(drop).map_err(|expected| super::bad_value(key, value, &expected))
        })
    }

    /// Spells each option as Java needs it. One that is not understood stays as it is.
    pub fn respell(&mut self) {
        let respelt = |(key, value): (&str, &str)| {
            let value =
                kind_of(key).and_then(|kind| respell(kind, value).ok()).unwrap_or(value.into());
            let key = match Self::split_field_option(key) {
                Some((columns, name)) => {
                    format!("fields.{}.{name}", columns.split(',').map(str::trim).join(","))
                }
                None => key.to_owned(),
            };
            (key, value)
        };
        // Java takes an empty list for one column without a name.
        let is_set =
            |(key, value): &(String, String)| !value.is_empty() || kind_of(key) != Some("columns");
        *self = self.iter().map(respelt).filter(is_set).collect();
    }

    /// Whether the option's value is a list of columns.
    pub fn lists_columns(key: &str) -> bool {
        kind_of(key) == Some("columns") || key.ends_with(".columns")
    }

    /// Refuses a key that no engine knows, and suggests the nearest one.
    pub fn check_known(key: &str) -> Result<()> {
        if kind_of(key).is_some() {
            return Ok(());
        }
        let nearest = nearest_known(key);
        Err(Error::invalid(format!("unknown option '{key}': did you mean '{nearest}'?"))
            .about(Subject::Option, key))
    }

    /// The columns and the option's own name, if `key` is `fields.<columns>.<name>`.
    pub fn split_field_option(key: &str) -> Option<(&str, &'static str)> {
        let rest = key.strip_prefix("fields.")?;
        FIELD_OPTIONS
            .iter()
            .find_map(|(name, _)| Some((rest.strip_suffix(name)?.strip_suffix('.')?, *name)))
    }
}

fn kind_of(key: &str) -> Option<&'static str> {
    if let Some((_, name)) = Options::split_field_option(key) {
        return FIELD_OPTIONS.iter().find(|option| option.0 == name).map(|option| option.1);
    }
    let mut families = key.match_indices('.').filter_map(|(dot, _)| KNOWN.get(&key[..=dot]));
    KNOWN.get(key).or_else(|| families.next()).map(|known| known.kind)
}

fn nearest_known(key: &str) -> String {
    let column = key.rsplit_once('.').map(|(head, _)| head).filter(|h| h.starts_with("fields."));
    let of_column =
        column.into_iter().flat_map(|c| FIELD_OPTIONS.iter().map(move |(o, _)| format!("{c}.{o}")));
    let of_table = KNOWN.keys().filter(|name| !name.ends_with('.')).map(|name| name.to_string());
    // No option's name is this long, and the distance costs the product of the lengths.
    let key: String = key.to_lowercase().chars().take(200).collect();
    let score = |name: &String| {
        strsim::normalized_damerau_levenshtein(&key, name) + strsim::jaro_winkler(&key, name)
    };
    of_table.chain(of_column).max_by(|a, b| score(a).total_cmp(&score(b))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_calls_honoured_just_what_has_an_accessor() {
        for (key, known) in KNOWN.iter() {
            match known.treatment {
                "honoured" => assert!(Options::KEYS.contains(key), "{key}"),
                "harmless" => assert!(!Options::KEYS.contains(key), "{key}"),
                refusal => assert!(["no-read", "no-write", "no-define"].contains(&refusal)),
            }
        }
        Options::KEYS.iter().for_each(|key| assert!(KNOWN.contains_key(key), "{key}"));
    }
}
