//! Table options, with Java's names, defaults and meanings.
//!
//! All are parsed once, when the first is asked for. Each keeps its own outcome, so a bad value fails
//! only the work that needs it: one that concerns writing never blocks a read.

mod defaults;
mod known;
mod spelling;
mod tag_periods;
mod time_format;
mod values;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use headwater_base::{Error, Result, Subject};
use serde::{Deserialize, Serialize};

pub use self::known::Access;
pub use self::tag_periods::TagPeriods;
pub use self::time_format::TimeFormat;
pub use self::values::OptionValue;
pub use self::values::*;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// A table's options, as its schema file holds them.
#[derive(Clone, Default, Serialize, Deserialize, derive_more::Debug)]
#[serde(transparent)]
#[debug("{text:?}")]
pub struct Options {
    text: BTreeMap<String, String>,
    #[serde(skip)]
    parsed: OnceLock<Arc<Parsed>>,
}

/// Declares each option once: its accessor, type, key (then older keys) and default.
macro_rules! options {
    ($($name:ident: $type:ty = $key:literal $(| $older:literal)*, $default:expr;)*) => {
        struct Parsed {
            $($name: Result<$type>,)*
        }

        /// The key of each option, under the name of its accessor.
        #[expect(non_upper_case_globals)]
        pub mod keys {
            $(pub const $name: &str = $key;)*
        }

        impl Options {
            /// The keys of the options that are implemented.
            pub const KEYS: &[&str] = &[$($key, $($older,)*)*];

            $(pub fn $name(&self) -> Result<$type> {
                self.parsed().$name.clone()
            })*

            pub fn check_values(&self) -> Result<()> {
                $(self.$name()?;)*
                Ok(())
            }

            fn parsed(&self) -> &Parsed {
                self.parsed.get_or_init(|| Arc::new(Parsed {
                    $($name: self.parse(&[$key, $($older),*]).map(|set| set.unwrap_or($default)),)*
                }))
            }
        }
    };
}

options! {
    bucket: i32 = "bucket", -1;
    bucket_key: Names = "bucket-key", Names::default();
    bucket_function: BucketFunction = "bucket-function.type", BucketFunction::Default;
    max_bucket_size: Option<Size> = "rescale.max-bucket-size", None;
    dynamic_bucket_target_rows: Count = "dynamic-bucket.target-row-num", Count(2_000_000);
    dynamic_bucket_max_buckets: i32 = "dynamic-bucket.max-buckets", -1;
    dynamic_partition_overwrite: bool = "dynamic-partition-overwrite", true;
    partition_default_name: String = "partition.default-name", "__DEFAULT_PARTITION__".to_owned();
    partition_legacy_name: bool = "partition.legacy-name", true;
    adds_before_partition: bool = "add-column-before-partition", false;
    only_widens_types: bool = "disable-explicit-type-casting", false;

    merge_engine: MergeEngine = "merge-engine", MergeEngine::Deduplicate;
    sequence_field: Names = "sequence.field", Names::default();
    sequence_order: SortOrder = "sequence.field.sort-order", SortOrder::Ascending;
    rowkind_field: Option<String> = "rowkind.field", None;
    ignore_delete: bool = "ignore-delete" | "first-row.ignore-delete"
        | "deduplicate.ignore-delete" | "partial-update.ignore-delete", false;
    ignore_update_before: bool = "ignore-update-before", false;
    partial_update_remove_on_delete: bool = "partial-update.remove-record-on-delete", false;
    partial_update_remove_on_group: Names =
        "partial-update.remove-record-on-sequence-group", Names::default();
    aggregation_remove_on_delete: bool = "aggregation.remove-record-on-delete", false;
    default_aggregate_function: Option<String> = "fields.default-aggregate-function", None;

    changelog_producer: ChangelogProducer = "changelog-producer", ChangelogProducer::None;
    changelog_deduplicate: bool = "changelog-producer.row-deduplicate", false;
    changelog_deduplicate_ignore: Names =
        "changelog-producer.row-deduplicate-ignore-fields", Names::default();
    changelog_file_prefix: String = "changelog-file.prefix", "changelog-".to_owned();
    deletes_by_row: bool = "delete.force-produce-changelog", false;
    force_lookup: bool = "force-lookup", false;

    deletion_vectors: bool = "deletion-vectors.enabled", false;
    deletion_vectors_modifiable: bool = "deletion-vectors.modifiable", true;
    deletion_vectors_bitmap64: bool = "deletion-vectors.bitmap64", false;
    deletion_vectors_merge_on_read: bool = "deletion-vectors.merge-on-read", false;
    deletion_vector_file_size: Size = "deletion-vector.index-file.target-size", Size(2 * MIB);

    btree_columns: Names = "pk-btree.index.columns", Names::default();
    btree_block_size: Size = "btree-index.block-size", Size(64 * KIB);
    btree_compression: BlockCompression = "btree-index.compression", BlockCompression::None;
    btree_compression_level: i32 = "btree-index.compression-level", 1;
    index_reads: bool = "global-index.enabled", true;
    index_external_path: Option<String> = "global-index.external-path", None;

    file_format: String = "file.format", "parquet".to_owned();
    file_compression: Compression = "file.compression", Compression::Zstd;
    zstd_level: i32 = "file.compression.zstd-level", 1;
    row_group_size: Size = "file.block-size" | "parquet.block.size", Size(128 * MIB);
    page_size: Size = "parquet.page.size", Size(64 * KIB);
    dictionary: Option<bool> = "parquet.enable.dictionary", None;
    parquet_version: ParquetVersion = "parquet.writer.version", ParquetVersion::V1;
    orc_shifts_instants: bool = "orc.timestamp-ltz.legacy.type", true;
    target_file_size: Option<Size> = "target-file-size", None;
    target_file_rows: Count = "target-file-row-num", Count(i32::MAX as u64);
    write_buffer_size: Size = "write-buffer-size", Size(256 * MIB);
    data_file_prefix: String = "data-file.prefix", "data-".to_owned();
    data_file_directory: Option<String> = "data-file.path-directory", None;
    external_paths: Names = "data-file.external-paths", Names::default();
    external_path_strategy: ExternalPathStrategy =
        "data-file.external-paths.strategy", ExternalPathStrategy::None;
    external_path_scheme: Option<String> = "data-file.external-paths.specific-fs", None;
    index_in_data_directory: bool = "index-file-in-data-file-dir", false;
    stats_mode: StatsMode = "metadata.stats-mode", StatsMode::Truncate(16);
    stats_dense_store: bool = "metadata.stats-dense-store", true;

    write_only: bool = "write-only" | "write.compaction-skip", false;
    compaction_trigger: Count = "num-sorted-run.compaction-trigger", Count(5);
    stop_trigger: Option<Count> = "num-sorted-run.stop-trigger", None;
    num_levels: Option<Count> = "num-levels", None;
    max_size_amplification: u32 = "compaction.max-size-amplification-percent", 200;
    size_ratio: u32 = "compaction.size-ratio", 1;
    small_file_ratio: Ratio = "compaction.small-file-ratio", Ratio(0.7);
    min_file_num: Count = "compaction.min.file-num", Count(5);
    file_num_limit: Count = "compaction.file-num-limit", Count(100_000);
    delete_ratio_threshold: Ratio = "compaction.delete-ratio-threshold", Ratio(0.2);
    force_rewrite_all_files: bool = "compaction.force-rewrite-all-files", false;
    force_up_level_0: bool = "compaction.force-up-level-0", false;
    total_size_threshold: Option<Size> = "compaction.total-size-threshold", None;
    incremental_size_threshold: Option<Size> = "compaction.incremental-size-threshold", None;
    optimization_interval: Option<Millis> = "compaction.optimization-interval", None;
    full_compaction_delta_commits: Option<Count> = "full-compaction.delta-commits", None;

    realtime_enabled: bool = "realtime.enabled", false;
    realtime_flush_size: Size = "realtime.flush-size", Size(128 * MIB);
    realtime_flush_interval: Millis = "realtime.flush-interval", Millis(60 * 1000);
    realtime_stats_mode: StoreStatsMode = "realtime.store.stats-mode", StoreStatsMode::None;

    commit_timeout: Millis = "commit.timeout", Millis(10 * 60 * 1000);
    other_engines_quiet_period: Millis = "commit.other-engines.quiet-period", Millis(60 * 60 * 1000);
    manifest_target_size: Size = "manifest.target-file-size", Size(8 * MIB);
    manifest_merge_min_count: Count = "manifest.merge-min-count", Count(30);
    open_file_cost: Size = "source.split.open-file-cost", Size(4 * MIB);

    snapshots_retained_min: Count = "snapshot.num-retained.min", Count(10);
    snapshots_retained_max: Count = "snapshot.num-retained.max", Count(i32::MAX as u64);
    snapshot_time_retained: Millis = "snapshot.time-retained", Millis(60 * 60 * 1000);
    snapshot_expire_limit: Count = "snapshot.expire.limit", Count(50);
    tag_creation: TagCreation = "tag.automatic-creation", TagCreation::None;
    tag_period: TagPeriod = "tag.creation-period", TagPeriod::Daily;
    tag_period_length: Option<Millis> = "tag.creation-period-duration", None;
    tag_names: TagNames = "tag.period-formatter", TagNames::WithDashes;
    tag_delay: Millis = "tag.creation-delay", Millis(0);
    tag_completion: bool = "tag.automatic-completion", false;
    tags_retained_max: Option<Count> = "tag.num-retained-max", None;
    tag_time_retained: Option<Millis> = "tag.default-time-retained", None;
    tags_expire: bool = "tag.time-expire-enabled", true;
    process_time_zone: Option<Zone> = "sink.process-time-zone", None;
    consumer_expiration_time: Option<Millis> = "consumer.expiration-time", None;
    partition_expiration_time: Option<Millis> = "partition.expiration-time", None;
    partition_age: PartitionAge = "partition.expiration-strategy", PartitionAge::Values;
    partition_check_interval: Millis = "partition.expiration-check-interval", Millis(60 * 60 * 1000);
    partition_expiration_limit: Count = "partition.expiration-max-num", Count(100);
    partition_time_pattern: Option<String> = "partition.timestamp-pattern", None;
    partition_time_format: Option<TimeFormat> = "partition.timestamp-formatter", None;
    fallback_branch: Option<String> = "scan.fallback-branch", None;
}

impl Options {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.text.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.parsed.take();
        self.text.insert(key.into(), value.into());
    }

    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.set(key, value.to_string());
        self
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.parsed.take();
        self.text.remove(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The option `fields.<column>.<name>`.
    pub fn of_field<T: OptionValue>(&self, column: &str, name: &str) -> Result<Option<T>> {
        self.parse(&[&format!("fields.{column}.{name}")])
    }

    /// Each `fields.<sequence fields>.sequence-group`, with the columns that it orders.
    pub fn sequence_groups(&self) -> impl Iterator<Item = (Names, Names)> {
        self.iter().filter_map(|(key, value)| {
            let order = key.strip_prefix("fields.")?.strip_suffix(".sequence-group")?;
            Some((Names::split(order), Names::split(value)))
        })
    }

    /// The columns that order the rows of a key, or the values of a sequence group.
    pub fn ordering_columns(&self) -> Result<Vec<String>> {
        let of_groups = self.sequence_groups().flat_map(|(order, _)| order.0);
        Ok(self.sequence_field()?.0.into_iter().chain(of_groups).collect())
    }

    /// The level into which a full compaction writes.
    pub fn top_level(&self) -> Result<i32> {
        let levels = self.num_levels()?.map_or(self.compaction_trigger()?.0 + 1, |levels| levels.0);
        Ok(levels.clamp(2, i32::MAX as u64) as i32 - 1)
    }

    /// Whether compaction empties level 0 at once, looking up the rows that it replaces.
    pub fn needs_lookup(&self) -> Result<bool> {
        Ok(self.deletion_vectors()?
            || self.merge_engine()? == MergeEngine::FirstRow
            || self.changelog_producer()? == ChangelogProducer::Lookup
            || self.force_lookup()?)
    }

    /// Whether a row above level 0 already includes the older rows of its key, which stay unmarked.
    pub fn lookup_stores_whole_rows(&self) -> Result<bool> {
        Ok(self.changelog_producer()? == ChangelogProducer::Lookup || self.force_lookup()?)
    }

    /// The value under the first of these keys that is set.
    fn parse<T: OptionValue>(&self, keys: &[&str]) -> Result<Option<T>> {
        let found = keys.iter().find_map(|key| Some((key, self.get(key)?)));
        found
            .map(|(key, text)| T::parse(text).ok_or_else(|| bad_value(key, text, &T::expected())))
            .transpose()
    }
}

impl PartialEq for Options {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

fn bad_value(key: &str, text: &str, expected: &str) -> Error {
    Error::invalid(format!("option '{key}' cannot be '{text}': use {expected}"))
        .about(Subject::Option, key)
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let text = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self { text, parsed: OnceLock::new() }
    }
}
