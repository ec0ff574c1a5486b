//! Java's options that `headwater` does not implement: those it may ignore, and those it refuses.

use super::Options;
use crate::error::{Error, Result};

/// What is done with a table. Each needs all that the one before it needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    /// Setting the option, by `CREATE` or `ALTER`.
    Define,
}

/// Options whose meaning is not implemented: what they bar, and the values that are harmless.
const REFUSED: &[(&str, Access, &[&str])] = &[
    ("type", Access::Read, &["table", "materialized-table"]),
    ("manifest.format", Access::Read, &["avro"]),
    ("data-evolution.enabled", Access::Read, &["false"]),
    ("pk-clustering-override", Access::Read, &["false"]),
    ("chain-table.enabled", Access::Read, &["false"]),
    ("query-auth.enabled", Access::Read, &["false"]),
    ("primary-key.nullable", Access::Read, &["false"]),
    ("sequence.snapshot-ordering", Access::Read, &["false"]),
    ("postpone.merge-on-read", Access::Read, &["false"]),
    ("scan.primary-branch", Access::Read, &[]),
    ("scan.snapshot-id", Access::Read, &[]),
    ("scan.tag-name", Access::Read, &[]),
    ("scan.version", Access::Read, &[]),
    ("scan.timestamp", Access::Read, &[]),
    ("scan.timestamp-millis", Access::Read, &[]),
    ("scan.watermark", Access::Read, &[]),
    ("scan.creation-time-millis", Access::Read, &[]),
    ("scan.file-creation-time-millis", Access::Read, &[]),
    ("scan.bucket", Access::Read, &[]),
    ("incremental-between", Access::Read, &[]),
    ("incremental-between-timestamp", Access::Read, &[]),
    ("row-tracking.enabled", Access::Write, &["false"]),
    ("bucket-function.type", Access::Write, &["default", "mod"]),
    ("record-level.expire-time", Access::Write, &[]),
    ("tag.automatic-creation", Access::Write, &["none"]),
    ("metadata.iceberg.storage", Access::Write, &["disabled"]),
    ("changelog.num-retained.min", Access::Write, &[]),
    ("changelog.num-retained.max", Access::Write, &[]),
    ("changelog.time-retained", Access::Write, &[]),
    ("file.format", Access::Define, &["parquet"]),
    ("file.format.per.level", Access::Define, &[]),
    ("changelog-file.format", Access::Define, &["parquet"]),
    ("branch", Access::Define, &["main"]),
    ("scan.ignore-corrupt-files", Access::Define, &["false"]),
    ("scan.ignore-lost-files", Access::Define, &["false"]),
    ("btree-index.file-version", Access::Define, &["1"]),
    ("pk-bitmap.index.columns", Access::Define, &[]),
    ("pk-multivalue.index.columns", Access::Define, &[]),
    ("pk-vector.index.columns", Access::Define, &[]),
    ("pk-full-text.index.columns", Access::Define, &[]),
];

/// Options that only tune another engine. One that ends in a dot stands for its whole family.
const IGNORED: &str = "
    async-file-write auto-create avro. batch-scan-mode btree-index.build.max-parallelism
    btree-index.cache-size btree-index.fallback-scan-max-size btree-index.high-priority-pool-ratio
    btree-index.records-per-range bucket-append-ordered cache-page-size
    changelog-file.compression changelog-file.stats-mode changelog-producer.lookup-wait
    changelog.precommit-compact. clustering. comment commit.callback. commit.callbacks
    commit.discard-duplicate-files commit.force-compact commit.force-create-snapshot
    commit.max-retries commit.max-retry-wait commit.min-retry-wait commit.strict-mode.
    commit.user-prefix compaction.offpeak-ratio compaction.offpeak.
    compaction.skip-expired-partitions consumer-id consumer.changelog-only consumer.ignore-progress
    consumer.mode continuous.discovery-interval cross-partition-upsert. data-file.thin-mode
    delete-file.thread-num delete.force-produce-changelog deletion-vectors.modifiable
    disable-explicit-type-casting dynamic-bucket.assigner-parallelism dynamic-bucket.initial-buckets
    end-input. file-index. file-operation.thread-num file-reader-async-threshold
    file.compression.per.level file.suffix.include.compression flink. hadoop. hive.
    local-kv-db.block-size local-merge-buffer-size local-sort.max-num-file-handles lookup-compact
    lookup-compact.max-interval lookup-wait lookup. manifest-sort. manifest.compression
    manifest.delete-file-drop-stats manifest.full-compaction-threshold-size
    manifest.merge-optimize.enabled metadata.stats-keep-first-n-columns
    metadata.stats-mode.per.level metastore. num-sorted-run.stop-trigger orc. overwrite-upgrade
    owner page-size parquet. partition.end-input-to-done partition.expiration-batch-size
    partition.idle-time-to-done scan.fallback-branch.read-fail-fast
    partition.idle-time-to-report-statistic partition.mark-done-action partition.mark-done-action.
    partition.sink-strategy partition.time-interval postpone. precommit-compact read.
    record-level.time-field scan.bounded.watermark scan.infer-parallelism scan.infer-parallelism.
    scan.manifest.parallelism scan.max-splits-per-task scan.mode scan.parallelism
    scan.plan-sort-partition scan.remove-normalize scan.split-enumerator. scan.watermark. sink.
    snapshot.clean-empty-directories snapshot.expire.execution-mode snapshot.ignore-empty-commit
    snapshot.watermark-idle-timeout sort-compaction. sort-engine sort-spill-buffer-size
    sort-spill-threshold source.checkpoint-align. source.operator-uid.suffix spark.
    spill-compression spill-compression.zstd-level stream-scan-mode streaming-read-append-overwrite
    streaming-read-overwrite streaming.read.snapshot.delay tag.callback. tag.callbacks
    tag.create-success-file unaware-bucket.compaction.parallelism write-buffer-for-append
    write-buffer-spill.max-disk-size write-buffer-spillable write-max-writers-to-spill
    write.batch-memory write.batch-size write.merge-schema write.merge-schema.
    zorder.var-length-contribution";

/// What may follow `fields.<column>.`.
const FIELD_OPTIONS: &[&str] = &[
    "aggregate-function",
    "distinct",
    "ignore-retract",
    "list-agg-delimiter",
    "pk-btree.index.options",
    "sequence-group",
    "stats-mode",
];

impl Options {
    /// Refuses, by name, an option whose meaning `access` would have to implement.
    pub fn check_supported(&self, access: Access) -> Result<()> {
        let refuse = |key, value| {
            let what = match access {
                Access::Read => "the table cannot be read",
                Access::Write => "the table cannot be written",
                Access::Define => "leave it out",
            };
            Err(Error::unsupported(format!("option '{key}' = '{value}' is not supported: {what}")))
        };
        for (key, value) in self.iter() {
            let is = |harmless: &&str| harmless.eq_ignore_ascii_case(value.trim());
            let barred = |(name, barred, harmless): &(&str, Access, &[&str])| {
                *name == key && *barred <= access && !harmless.iter().any(is)
            };
            if REFUSED.iter().any(barred) || key.ends_with(".map.storage-layout") && !is(&"default")
            {
                return refuse(key, value);
            }
        }
        Ok(())
    }

    /// Checks options that a user is setting: each is known, implemented and well formed.
    pub fn check_definition(&self) -> Result<()> {
        self.iter().try_for_each(|(key, _)| Self::check_known(key))?;
        self.check_supported(Access::Define)?;
        self.check_values()
    }

    /// Refuses a key that no engine knows, and suggests the nearest one.
    pub fn check_known(key: &str) -> Result<()> {
        if is_known(key) {
            return Ok(());
        }
        let nearest = nearest_known(key);
        Err(Error::invalid(format!("unknown option '{key}': did you mean '{nearest}'?")))
    }

    /// The columns and the option's own name, if `key` is `fields.<columns>.<name>`.
    pub fn split_field_option(key: &str) -> Option<(&str, &'static str)> {
        let rest = key.strip_prefix("fields.")?;
        FIELD_OPTIONS
            .iter()
            .find_map(|name| Some((rest.strip_suffix(name)?.strip_suffix('.')?, *name)))
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    let refused = REFUSED.iter().map(|(key, ..)| *key);
    Options::KEYS.iter().copied().chain(refused).chain(IGNORED.split_ascii_whitespace())
}

fn is_known(key: &str) -> bool {
    Options::split_field_option(key).is_some()
        || names().any(|name| name == key || name.ends_with('.') && key.starts_with(name))
}

fn nearest_known(key: &str) -> String {
    let column = key.rsplit_once('.').map(|(head, _)| head).filter(|h| h.starts_with("fields."));
    let of_column =
        column.into_iter().flat_map(|c| FIELD_OPTIONS.iter().map(move |o| format!("{c}.{o}")));
    let candidates = names().filter(|name| !name.ends_with('.')).map(String::from).chain(of_column);
    // No option's name is this long, and the distance costs the product of the lengths.
    let key: String = key.to_lowercase().chars().take(200).collect();
    let score = |name: &String| {
        strsim::normalized_damerau_levenshtein(&key, name) + strsim::jaro_winkler(&key, name)
    };
    candidates.max_by(|a, b| score(a).total_cmp(&score(b))).unwrap_or_default()
}
