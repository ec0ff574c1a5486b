//! Tags: named copies of a snapshot, which outlive it.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Local, NaiveDate, NaiveDateTime, TimeZone, Timelike};
use headwater_base::Result;
use headwater_spec::{Snapshot, to_json};
use serde::{Deserialize, Serialize};

use super::named_files::{Content, NamedFiles};

/// The content of a `tag-<name>` file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tag {
    #[serde(flatten)]
    pub snapshot: Arc<Snapshot>,
    /// Year, month, day, hour, minute and, unless they are zero, second and nanosecond.
    #[serde(rename = "tagCreateTime", default, skip_serializing_if = "Option::is_none")]
    create_time: Option<Vec<u32>>,
    /// How many seconds after its creation it is deleted.
    #[serde(rename = "tagTimeRetained", default, skip_serializing_if = "Option::is_none")]
    pub time_retained: Option<f64>,
}

impl Tag {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot, create_time: None, time_retained: None }
    }

    /// This tag, made at `now_millis` to last for `lifetime_millis`.
    pub fn expiring(self, now_millis: i64, lifetime_millis: i64) -> Self {
        let parts = |time: DateTime<Local>| {
            let date = [time.year().max(0) as u32, time.month(), time.day()];
            [&date[..], &[time.hour(), time.minute(), time.second(), time.nanosecond()]].concat()
        };
        let create_time = Local.timestamp_millis_opt(now_millis).single().map(parts);
        Self { create_time, time_retained: Some(lifetime_millis as f64 / 1000.0), ..self }
    }

    /// When it is to be deleted, if it was made in this machine's time zone.
    pub fn expires_millis(&self) -> Option<i64> {
        let created = self.create_time()?.and_local_timezone(Local).latest()?.timestamp_millis();
        Some(created.saturating_add((self.time_retained? * 1000.0) as i64))
    }

    /// The wall clock of its creator, which Java records only together with a retention.
    pub fn create_time(&self) -> Option<NaiveDateTime> {
        let parts = self.create_time.as_ref()?;
        let part = |index: usize| parts.get(index).copied().unwrap_or(0);
        let date = NaiveDate::from_ymd_opt(part(0).try_into().ok()?, part(1), part(2))?;
        date.and_hms_nano_opt(part(3), part(4), part(5), part(6))
    }
}

impl Content for Tag {
    const KIND: &str = "tag";

    fn check(&self, name: &str) -> Result<()> {
        self.snapshot.check_properties().map_err(|e| e.in_file(format_args!("the tag '{name}'")))
    }
}

/// A branch's `tag` folder.
pub type TagStore = NamedFiles<Tag>;

impl TagStore {
    /// Gives a tag other content, durably and in one step.
    pub async fn replace(&self, name: &str, tag: &Tag) -> Result<()> {
        self.file(name)?.overwrite(to_json(tag)?).await
    }

    /// Adds a tag unless its name is taken, and says whether it did.
    pub async fn create(&self, name: &str, tag: &Tag) -> Result<bool> {
        self.file(name)?.create(to_json(tag)?).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_of_a_tag_stay_out_of_its_snapshot() {
        let json = r#"{"id": 4, "schemaId": 0, "baseManifestList": "b", "deltaManifestList": "d",
            "commitUser": "u", "commitIdentifier": 9223372036854775807, "commitKind": "APPEND",
            "timeMillis": 5, "uuid": "x", "tagCreateTime": [2026, 3, 9, 14, 30],
            "tagTimeRetained": 86400.000000000}"#;
        let tag: Tag = serde_json::from_str(json).unwrap();
        assert_eq!(tag.create_time().unwrap().to_string(), "2026-03-09 14:30:00");
        assert_eq!(tag.time_retained, Some(86400.0));
        assert_eq!(tag.snapshot.other.keys().collect::<Vec<_>>(), ["uuid"]);
    }
}
