//! Where a new table's defaults differ from Java's. `CREATE TABLE` stores these as options, so that
//! every engine follows them.

use super::{Options, keys};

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

/// The same where a write takes a further snapshot for its lookup.
const SNAPSHOTS_WITH_LOOKUP: Defaults =
    Defaults { values: &[("snapshot.num-retained.min", "910")], ..SNAPSHOTS };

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

/// One bucket is the fewest files, and takes new keys without an index. Maintenance adds more.
const BUCKETS: [(&str, &str); 2] = [(keys::bucket, "1"), (keys::max_bucket_size, "1 gb")];

/// With a lookup each write takes a level. It finds a free one while others are being merged.
const LEVELS: &str = "32";

impl Options {
    /// Gives a table that has the options `present` buckets that follow its size.
    pub fn add_default_buckets(&mut self, present: &Self) {
        for (key, value) in BUCKETS.into_iter().filter(|(key, _)| present.get(key).is_none()) {
            self.set(key, value);
        }
    }

    /// Gives a table that has the options `present` what suits a lookup after each write.
    pub fn add_lookup_defaults(&mut self, present: &Self) {
        if present.has(&SNAPSHOTS) {
            SNAPSHOTS_WITH_LOOKUP.values.iter().for_each(|(key, value)| self.set(*key, *value));
        }
        if present.get(keys::num_levels).is_none() {
            self.set(keys::num_levels, LEVELS);
        }
    }

    /// On a disk, decompressing takes longer than reading, so a new table there has the quicker codec.
    pub fn add_default_codec(&mut self) {
        let is_chosen =
            |key: &str| key.starts_with(keys::file_compression) || key == keys::file_format;
        if self.iter().all(|(key, _)| !is_chosen(key)) {
            self.set(keys::file_compression, "snappy");
        }
    }

    /// Chooses the layout of a new key table, unless its options speak of buckets.
    pub fn add_default_layout(&mut self) {
        if self.iter().all(|(key, _)| key != keys::bucket && !key.starts_with("dynamic-bucket.")) {
            let present = self.clone();
            self.add_default_buckets(&present);
            if self.get(keys::btree_columns).is_some() && self.get(keys::deletion_vectors).is_none()
            {
                self.set(keys::deletion_vectors, "true");
            }
            if self.needs_lookup().unwrap_or(false) {
                self.add_lookup_defaults(&present);
            }
        }
    }

    /// Adds them to the options of a new table, where those do not choose otherwise.
    pub fn add_defaults(&mut self, has_primary_key: bool) {
        let is_merged = has_primary_key && self.needs_lookup().is_ok_and(|needs| !needs);
        let snapshots =
            if has_primary_key && !is_merged { SNAPSHOTS_WITH_LOOKUP } else { SNAPSHOTS };
        let all = [snapshots, TAGS].into_iter().chain(is_merged.then_some(COMPACTION));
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
        for defaults in [SNAPSHOTS, SNAPSHOTS_WITH_LOOKUP, TAGS] {
            if self.has(&defaults) && keys.iter().any(|key| defaults.overruled_by.contains(key)) {
                defaults.values.iter().for_each(|(key, _)| drop(self.remove(key)));
            }
        }
    }

    pub fn has_default_snapshots(&self) -> bool {
        self.has(&SNAPSHOTS) || self.has(&SNAPSHOTS_WITH_LOOKUP)
    }

    pub fn has_default_tags(&self) -> bool {
        self.has(&TAGS)
    }

    fn has(&self, defaults: &Defaults) -> bool {
        defaults.values.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}
