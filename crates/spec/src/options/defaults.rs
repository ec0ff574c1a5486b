//! Where a new table's defaults differ from Java's. `CREATE TABLE` stores these as options, so that
//! every engine follows them.

use super::Options;

/// Options that go together, and the keys by which a table chooses otherwise.
struct Defaults {
    values: &'static [(&'static str, &'static str)],
    overruled_by: &'static [&'static str],
}

/// Every commit of three days, at a hundred a day with a compaction after each.
const SNAPSHOTS: Defaults = Defaults {
    values: &[("snapshot.num-retained.min", "610")],
    overruled_by: &["snapshot.time-retained", "snapshot.num-retained.max"],
};

/// Where there are more commits, a version of each of those days.
const TAGS: Defaults = Defaults {
    values: &[
        ("tag.automatic-creation", "process-time"),
        // Any tag that is named like these counts among them, and few name theirs by the minute.
        ("tag.creation-period-duration", "1 d"),
        // For Java 1.0, which knows only whole days and hours.
        ("tag.period-formatter", "without_dashes"),
        ("tag.num-retained-max", "3"),
    ],
    overruled_by: &[
        "snapshot.time-retained",
        "snapshot.num-retained.max",
        "tag.automatic-creation",
        "tag.creation-period",
    ],
};

/// Those snapshots keep all that compaction has rewritten, which this makes a fifth less.
const COMPACTION: Defaults = Defaults {
    values: &[("num-sorted-run.compaction-trigger", "6"), ("compaction.size-ratio", "20")],
    overruled_by: &[
        "num-sorted-run.compaction-trigger",
        "num-sorted-run.stop-trigger",
        "num-levels",
    ],
};

impl Options {
    /// Adds them to the options of a new table, where those do not choose otherwise.
    pub fn add_defaults(&mut self, has_primary_key: bool) {
        // With a lookup each write takes two snapshots, so they span fewer writes as it is.
        let is_merged = has_primary_key && self.needs_lookup().is_ok_and(|needs| !needs);
        let all = [SNAPSHOTS, TAGS].into_iter().chain(is_merged.then_some(COMPACTION));
        for Defaults { values, overruled_by } in all {
            if overruled_by.iter().all(|key| self.get(key).is_none()) {
                for (key, value) in values {
                    if self.get(key).is_none() {
                        self.set(*key, *value);
                    }
                }
            }
        }
    }

    /// Takes away the retention that is overruled by one of the options that are about to be set.
    pub fn drop_defaults_for(&mut self, keys: &[&str]) {
        for defaults in [SNAPSHOTS, TAGS] {
            if self.has(&defaults) && keys.iter().any(|key| defaults.overruled_by.contains(key)) {
                defaults.values.iter().for_each(|(key, _)| drop(self.remove(key)));
            }
        }
    }

    pub fn has_default_snapshots(&self) -> bool {
        self.has(&SNAPSHOTS)
    }

    pub fn has_default_tags(&self) -> bool {
        self.has(&TAGS)
    }

    fn has(&self, defaults: &Defaults) -> bool {
        defaults.values.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}
