//! A session's settings, under PostgreSQL's names.
//!
//! Those that would change an answer have the one value that is true here. Those that only tune
//! PostgreSQL take any value, and do nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use headwater::{Error, Result};
use headwater_base::sqlstate;

use self::Kind::*;
use crate::errors::error;

/// The release whose catalog and protocol clients are to expect.
pub const VERSION: &str = "16.0";
pub const TIME_ZONE: &str = "TimeZone";
pub const SEARCH_PATH: &str = "search_path";
const STATEMENT_TIMEOUT: &str = "statement_timeout";
const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";

/// Of the names and values of a session.
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Kind {
    Any,
    Time,
    /// It keeps its value, of which these are the spellings that may be set.
    Only(&'static [&'static str]),
}

const ON: Kind = Only(&["on", "true", "1"]);
const OFF: Kind = Only(&["off", "false", "0"]);
const FIXED: Kind = Only(&[]);
const ISOLATION: Kind = Only(&["read uncommitted", "read committed", "repeatable read"]);

/// Each with its default. A client is told whenever one of the first changes.
const REPORTED: usize = 12;
const KNOWN: &[(&str, &str, Kind)] = &[
    ("application_name", "", Any),
    ("client_encoding", "UTF8", Only(&["utf8", "utf-8", "'utf-8'", "unicode", "sql_ascii"])),
    ("DateStyle", "ISO, MDY", Only(&["iso", "iso,mdy", "iso,ymd", "iso,dmy"])),
    ("default_transaction_read_only", "off", OFF),
    ("in_hot_standby", "off", FIXED),
    ("integer_datetimes", "on", FIXED),
    ("IntervalStyle", "postgres", Only(&["postgres"])),
    ("is_superuser", "off", FIXED),
    ("server_encoding", "UTF8", FIXED),
    ("server_version", VERSION, FIXED),
    ("standard_conforming_strings", "on", ON),
    (TIME_ZONE, "UTC", Any),
    ("bytea_output", "hex", Only(&["hex"])),
    ("client_min_messages", "notice", Any),
    ("default_table_access_method", "paimon", FIXED),
    ("default_transaction_isolation", "repeatable read", ISOLATION),
    ("extra_float_digits", "1", Any),
    (IDLE_TIMEOUT, "0", Time),
    ("jit", "off", Any),
    ("lock_timeout", "0", Time),
    ("max_identifier_length", "200", FIXED),
    ("max_index_keys", "32", FIXED),
    ("row_security", "on", Any),
    (SEARCH_PATH, "default", Any),
    ("server_version_num", "160000", FIXED),
    (STATEMENT_TIMEOUT, "0", Time),
    ("synchronous_commit", "on", Any),
    ("transaction_isolation", "repeatable read", ISOLATION),
    ("transaction_read_only", "off", OFF),
    ("work_mem", "4MB", Any),
];

#[derive(Debug, Clone)]
pub struct Settings {
    values: BTreeMap<String, String>,
    pub statement_timeout: Duration,
    pub idle_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let values =
            KNOWN.iter().map(|(name, value, _)| ((*name).into(), (*value).into())).collect();
        Self { values, statement_timeout: Duration::ZERO, idle_timeout: Duration::ZERO }
    }
}

/// A setting's name as it is shown. One with a dot is an application's own.
pub fn spelling_of(name: &str) -> Result<String> {
    match KNOWN.iter().find(|(own, ..)| own.eq_ignore_ascii_case(name)) {
        Some((own, ..)) => Ok((*own).to_owned()),
        None if name.contains('.') => Ok(name.to_lowercase()),
        None => Err(unknown(name)),
    }
}

fn unknown(name: &str) -> Error {
    error(sqlstate::UNDEFINED_OBJECT, format!("there is no setting '{name}': see SHOW ALL"))
}

impl Settings {
    pub fn get(&self, name: &str) -> Result<&str> {
        self.values.get(&spelling_of(name)?).map(String::as_str).ok_or_else(|| unknown(name))
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Those that a client is told of without asking.
    pub fn reported(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all().filter(|(name, _)| KNOWN[..REPORTED].iter().any(|(own, ..)| own == name))
    }

    pub fn note_database(&mut self, current: String) {
        self.values.get_mut(SEARCH_PATH).into_iter().for_each(|path| path.clone_from(&current));
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = spelling_of(name)?;
        let refusal = |advice: &str| {
            let message = format!("{name} cannot be '{value}': {advice}");
            error(sqlstate::INVALID_PARAMETER_VALUE, message)
        };
        match KNOWN.iter().find(|(own, ..)| *own == name) {
            Some((_, only, Only(spellings))) => {
                let plain = value.to_lowercase().replace(", ", ",");
                let is_it = value == *only || spellings.contains(&plain.as_str());
                return is_it.then_some(()).ok_or_else(|| refusal(&format!("it is '{only}' here")));
            }
            Some((_, _, Time)) => {
                let time = time_of(value).ok_or_else(|| refusal("give a time such as '30s'"))?;
                match name.as_str() {
                    STATEMENT_TIMEOUT => self.statement_timeout = time,
                    IDLE_TIMEOUT => self.idle_timeout = time,
                    _ => {}
                }
            }
            _ => {}
        }
        let bytes: usize =
            self.all().chain([(&*name, value)]).map(|(n, v)| n.len() + v.len()).sum();
        if bytes > MAX_BYTES || value.contains('\0') {
            let message = "a session's settings take at most 1 MiB, and have no zero byte";
            return Err(error(sqlstate::PROGRAM_LIMIT_EXCEEDED, message));
        }
        self.values.insert(name, value.to_owned());
        Ok(())
    }
}

/// Without a unit, it is in milliseconds.
fn time_of(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = [
        ("", 1e-3),
        ("us", 1e-6),
        ("ms", 1e-3),
        ("s", 1.0),
        ("min", 60.0),
        ("h", 3600.0),
        ("d", 86400.0),
    ];
    let (_, seconds) = units.into_iter().find(|(name, _)| *name == unit.trim())?;
    Duration::try_from_secs_f64(count.trim().parse::<f64>().ok()? * seconds).ok()
}
