"""Every option of Java's is known here, and no DDL of ours leaves a table that Java refuses."""

import os
import re
from pathlib import Path

import pytest

from engines.tables import EngineError, Table
from engines.values import bag

LINES = (Path(__file__).parents[2] / "crates/spec/src/options/known.txt").read_text().splitlines()
KINDS = {words[0]: words[1] for words in map(str.split, LINES) if words and words[0] != "#"}
CHECKED_AS = {
    "Boolean": {"boolean"},
    "Integer": {"int"},
    "Long": {"long"},
    "Double": {"number"},
    "Float": {"number"},
    "Duration": {"duration"},
    "MemorySize": {"size"},
}
COLUMNS = {"id": "INT", "a": "BIGINT", "b": "INT", "s": "STRING", "short": "VARCHAR(5)"}
ROWS = [[1, 2, 3, "x", "y"], [2, 3, 4, "z", "w"], [3, 4, 5, "u", "v"]]
KEYED = Table(COLUMNS, key=("id",), options={"bucket": "1"})
APPEND = Table(COLUMNS)
PARTIAL, AGGREGATION = "merge-engine=partial-update", "merge-engine=aggregation"

TAKEN = [
    f"{PARTIAL}; fields.a.sequence-group=b, s",
    f"{PARTIAL}; fields.a, b.sequence-group= s ",
    f"{AGGREGATION}; fields.a.aggregate-function=SUM",
    f"{AGGREGATION}; fields.default-aggregate-function= Max",
    f"{AGGREGATION}; fields.s.aggregate-function=listagg",
    "sequence.field=a, b",
    "bucket= 2 ; bucket-key= id",
    "write-only= TRUE",
    "merge-engine= Deduplicate",
    *(f"file.compression={codec}" for codec in ["zlib", "none", "LZ4", "lz4_raw", "uncompressed"]),
    "parquet.page.size=16 kb",
    "parquet.block.size=64 mb",
    "metadata.stats-mode= Truncate(4)",
    "file-index.bloom-filter.columns=s, a; file-index.bloom-filter.s.items=100",
    "file-index.bitmap.columns=b",
    "snapshot.time-retained= 2 H",
]
REFUSED = [
    f"{AGGREGATION}; fields.short.aggregate-function=listagg",
    f"{AGGREGATION}; sequence.field=a; fields.a.aggregate-function=max",
    f"{PARTIAL}; fields.a.sequence-group=b; fields.a.aggregate-function=max",
    "full-compaction.delta-commits=2; changelog-producer=lookup",
    "streaming-read-overwrite=true; changelog-producer=lookup",
    "file-index.bloom-filter.columns=nothing",
    "file-index.bsi.columns=s",
    "file-index.btree.columns=a",
    "file-index.bloom-filter.a.items=100",
    "record-level.time-field=s",
    "scan.fallback-branch=nothing",
    "scan.mode=from-snapshot",
    "num-levels=3000000000",
    "write-buffer-spillable=perhaps",
    "sort-engine=quick",
    "manifest.compression=lz4",
]
# Each changes what a write must do.
NOT_WRITTEN = {
    "commit.callbacks": "com.example.Callback",
    "partition.mark-done-action": "success-file",
    "metastore.partitioned-table": "true",
    "tag.callbacks": "com.example.Callback",
}
SAMPLES = {
    "boolean": ["true", "false"],
    "int": ["3"],
    "long": ["3"],
    "number": ["0.5"],
    "duration": ["2 h"],
    "size": ["4 mb"],
    "bytes": ["4 mb"],
    "columns": ["a", "s", ""],
    "compression": ["zstd", "snappy", "lz4", "gzip", "none"],
    "levels:compression": ["0:zlib, 1:none"],
    "stats-mode": ["counts"],
    "levels:stats-mode": ["0:none"],
    "zone": ["Europe/Paris"],
    "text": ["x"],
    "urls": ["x", "TMP"],
    "word": ["x"],
}


def parse(definition):
    return dict(option.split("=", 1) for option in definition.split("; "))


def take_turns(headwater, java, table):
    java.insert(table, ROWS[:1])
    headwater.insert(table, ROWS[1:2])
    java.insert(table, ROWS[2:])
    java.compact(table)
    assert bag(java.read(table)) == bag(headwater.read(table)) == bag(ROWS)


def test_every_key_of_core_options_is_in_our_table(java):
    theirs = {key: kind for key, kind in java.core_options().items() if "#" not in key}
    assert len(theirs) > 150
    assert theirs.keys() - KINDS.keys() == set()
    # Java declares a number, and passes the text to Parquet, which takes a truth value.
    theirs.pop("parquet.enable.dictionary", None)
    unchecked = {k for k, t in theirs.items() if KINDS[k] not in CHECKED_AS.get(t, {KINDS[k]})}
    assert unchecked == set()


@pytest.mark.parametrize("definition", TAKEN)
def test_java_works_with_what_we_take(headwater, java, definition):
    table = KEYED.with_options(parse(definition))
    headwater.create(table)
    take_turns(headwater, java, table)


@pytest.mark.parametrize("definition", REFUSED)
def test_we_refuse_what_some_java_would(headwater, definition):
    options = parse(definition)
    with pytest.raises(EngineError, match=r"option|column|branch"):
        headwater.create(KEYED.with_options(options))
    headwater.create(KEYED)
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in options.items())
    with pytest.raises(EngineError, match=r"option|column|branch"):
        headwater.run(f"ALTER TABLE t SET TBLPROPERTIES ({listed})")


@pytest.mark.parametrize("key", NOT_WRITTEN)
def test_a_table_whose_writes_must_do_more_is_only_read(headwater, java, key):
    java.create(KEYED)
    java.insert(KEYED, ROWS)
    java.alter(KEYED, "set", key, NOT_WRITTEN[key])
    assert bag(headwater.read(KEYED)) == bag(ROWS)
    with pytest.raises(EngineError, match=key):
        headwater.insert(KEYED, ROWS)


@pytest.mark.skipif("EVERY_OPTION" not in os.environ, reason="set EVERY_OPTION: it takes minutes")
@pytest.mark.parametrize("key", [key for key in KINDS if not key.endswith(".")])
def test_any_option_is_refused_or_works_with_java(headwater, java, tmp_path, key):
    for number, value in enumerate(SAMPLES.get(KINDS[key], KINDS[key].split("|"))):
        for name, base in {"keyed": KEYED, "append": APPEND}.items():
            table = base.with_options({key: value.replace("TMP", str(tmp_path))})
            table = table.named(f"{name}_{number}")
            try:
                headwater.create(table)
            except EngineError as refusal:
                assert re.search(r"option|bucket|path|no column", str(refusal))  # noqa: PT017
                continue
            # Its values are kinds of row.
            if key != "rowkind.field":
                take_turns(headwater, java, table)
