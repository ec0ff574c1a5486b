//! The kinds of table that the model is tried on.

/// What becomes of two rows with one key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    /// There is no key.
    Append,
    Deduplicate,
    /// Deduplicate by `rev`.
    SequenceField,
    FirstRow,
    PartialUpdate,
    /// `n` is summed, `rev` is the greatest, and `s` the last that is not null.
    Aggregation,
}

#[derive(Debug)]
pub struct Mode {
    pub name: &'static str,
    pub engine: Engine,
    pub partitioned: bool,
    /// `key=value`, separated by spaces.
    pub options: &'static str,
}

const fn mode(
    name: &'static str,
    engine: Engine,
    partitioned: bool,
    options: &'static str,
) -> Mode {
    Mode { name, engine, partitioned, options }
}

use Engine::*;

#[rustfmt::skip]
pub static MODES: &[Mode] = &[
    mode("fixed buckets", Deduplicate, true, "bucket=2"),
    mode("one bucket", Deduplicate, false, "bucket=1 compaction.small-file-ratio=0"),
    mode("dynamic buckets", Deduplicate, true, "dynamic-bucket.target-row-num=5"),
    mode("write-only", Deduplicate, false, "bucket=1 write-only=true"),
    mode("vectors", Deduplicate, true, "bucket=2 deletion-vectors.enabled=true"),
    mode("64-bit vectors", Deduplicate, false,
        "deletion-vectors.enabled=true deletion-vectors.bitmap64=true compaction.small-file-ratio=0"),
    mode("input changelog", Deduplicate, false, "bucket=1 changelog-producer=input"),
    mode("lookup changelog", Deduplicate, true, "bucket=1 changelog-producer=lookup"),
    mode("full-compaction changelog", Deduplicate, false, "bucket=2 changelog-producer=full-compaction"),
    mode("sequence field", SequenceField, false, "bucket=1"),
    mode("sequence field with vectors", SequenceField, true, "bucket=1 deletion-vectors.enabled=true"),
    mode("first row", FirstRow, true, "bucket=2"),
    mode("partial update", PartialUpdate, false, "bucket=1"),
    mode("partial update with vectors", PartialUpdate, true, "bucket=1 deletion-vectors.enabled=true"),
    mode("aggregation", Aggregation, true, "bucket=1"),
    mode("aggregation with lookup", Aggregation, false, "bucket=1 changelog-producer=lookup"),
    mode("aggregation with vectors", Aggregation, false, "bucket=2 deletion-vectors.enabled=true"),
    mode("indexes", Deduplicate, true,
        "bucket=2 deletion-vectors.enabled=true pk-btree.index.columns=n,s"),
    mode("rescaled", Deduplicate, true, "rescale.max-bucket-size=4kb"),
    mode("append", Append, true, ""),
    mode("append with vectors", Append, true, "deletion-vectors.enabled=true deletion-vector.index-file.target-size=1b"),
    mode("bucketed append", Append, false, "bucket=2 bucket-key=id"),
    mode("bucketed append with vectors", Append, false, "bucket=2 bucket-key=id deletion-vectors.enabled=true"),
];

impl Mode {
    pub fn has_key(&self) -> bool {
        self.engine != Append
    }

    pub fn can_delete(&self) -> bool {
        !matches!(self.engine, FirstRow | Aggregation)
    }

    pub fn create_table(&self) -> String {
        self.create_table_with("")
    }

    /// With tiny files and frequent compaction, so that a few rows make awkward layouts.
    pub fn create_table_with(&self, more_options: &str) -> String {
        const TINY: &str = "target-file-row-num=4 num-sorted-run.compaction-trigger=3 \
                            compaction.min.file-num=3 manifest.merge-min-count=4";
        let engine = match self.engine {
            Append | Deduplicate => "",
            SequenceField => "sequence.field=rev",
            FirstRow => "merge-engine=first-row",
            PartialUpdate => {
                "merge-engine=partial-update partial-update.remove-record-on-delete=true"
            }
            Aggregation => {
                "merge-engine=aggregation fields.n.aggregate-function=sum fields.rev.aggregate-function=max"
            }
        };
        let options = [TINY, engine, self.options, more_options].join(" ");
        let options: Vec<_> = options
            .split_whitespace()
            .map(|pair| format!("'{}'", pair.replacen('=', "' = '", 1)))
            .collect();
        format!(
            "CREATE TABLE t (p INT, id INT, n INT, s STRING, rev INT{}){} WITH ({})",
            if self.has_key() { ", PRIMARY KEY (p, id)" } else { "" },
            if self.partitioned { " PARTITIONED BY (p)" } else { "" },
            options.join(", "),
        )
    }
}
