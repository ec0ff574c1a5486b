//! Where a new table's defaults differ from Java's. `CREATE TABLE` stores these as options, so that
//! every engine follows them.

use super::Options;

/// Enough to undo a mistake of the last three days: a hundred commits a day with a compaction after
/// each, and where there are more, the last hour and a tag for each day.
const RETENTION: [(&str, &str); 5] = [
    ("snapshot.num-retained.min", "610"),
    ("tag.automatic-creation", "process-time"),
    // Any tag that is named like these counts among them, and few people name theirs by the minute.
    ("tag.creation-period-duration", "1 d"),
    // For Java 1.0, which knows only whole days and hours.
    ("tag.period-formatter", "without_dashes"),
    ("tag.num-retained-max", "4"),
];

fn chooses_retention(key: &str) -> bool {
    const PREFIXES: [&str; 6] = [
        "snapshot.num-retained.",
        "snapshot.time-retained",
        "tag.automatic-",
        "tag.creation-",
        "tag.num-retained-max",
        "tag.period-formatter",
    ];
    PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

impl Options {
    /// Adds them to the options of a new table, unless those say what to keep.
    pub fn add_defaults(&mut self) {
        if !self.iter().any(|(key, _)| chooses_retention(key)) {
            RETENTION.iter().for_each(|(key, value)| self.set(*key, *value));
        }
    }

    /// Takes them away again if one of the options that are about to be set says what to keep.
    pub fn drop_defaults_for<'a>(&mut self, mut keys: impl Iterator<Item = &'a str>) {
        if self.has_default_retention() && keys.any(chooses_retention) {
            RETENTION.iter().for_each(|(key, _)| drop(self.remove(key)));
        }
    }

    pub fn has_default_retention(&self) -> bool {
        RETENTION.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}
