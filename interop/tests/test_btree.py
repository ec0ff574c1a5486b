"""Each engine answers from the other's `pk-btree` payloads."""

import re

import pytest
from modes import VECTORS
from samples import BINARY_TYPES, SCALARS, short_name

from engines.tables import Table, Where
from engines.values import bag

# Without statistics, only the index can make a reader skip rows.
UNINDEXED = {"bucket": "1", "metadata.stats-mode": "none"} | VECTORS
INDEXED = UNINDEXED | {"pk-btree.index.columns": "v"}
NUMBERS = Table({"id": "INT", "v": "INT"}, key=("id",), options=INDEXED)
ROWS = [[i, None if i % 50 == 0 else i * 37 % 101] for i in range(600)]
SEVENS = [row for row in ROWS if row[1] == 7]
IS_SEVEN = Where("v", "=", [7])
INDEXABLE = [sql for sql in SCALARS if sql not in BINARY_TYPES]

PREDICATES = [
    (IS_SEVEN, lambda v: v == 7),
    (Where("v", "=", [500]), lambda v: False),
    (Where("v", "IN", [1, 50, 100]), lambda v: v in (1, 50, 100)),
    (Where("v", "<", [3]), lambda v: v is not None and v < 3),
    (Where("v", "BETWEEN", [40, 42]), lambda v: v in (40, 41, 42)),
    (Where("v", "<>", [7]), lambda v: v not in (7, None)),
    (Where("v", "IS NULL"), lambda v: v is None),
]


def load(engine, java, table, rows):
    engine.create(table)
    engine.insert(table, rows)
    if engine is java:
        # Java indexes only the files that a compaction has rewritten.
        java.compact(table, {"compaction.force-rewrite-all-files": "true"})
    assert [payload["rows"] for payload in java.indexes(table, "btree")] == [len(rows)]


def payloads(java, table):
    return {payload["name"] for payload in java.indexes(table, "btree")}


def rows_selected(headwater, table, where):
    """How many rows the index chose, by headwater's own account."""
    plan = headwater.explain_analyze(table, where)
    counted = re.search(r"BTree.*rows_selected=(\d+)", plan)
    assert counted, plan
    return int(counted[1])


@pytest.mark.parametrize("block_size", ["64 kb", "128 b"])
def test_java_skips_rows_by_our_payload(headwater, java, block_size):
    table = NUMBERS.with_options({"btree-index.block-size": block_size})
    load(headwater, java, table, ROWS)
    for where, holds in PREDICATES:
        expected = [row for row in ROWS if holds(row[1])]
        assert bag(java.read(table, where)) == bag(expected), where
        assert java.planned_rows(table, where) == len(expected), where


def test_pypaimon_skips_rows_by_our_payload(headwater, java, pypaimon):
    load(headwater, java, NUMBERS, ROWS)
    rows, planned = pypaimon.look_up(NUMBERS, "v", 7)
    assert bag(rows) == bag(SEVENS)
    assert planned == len(SEVENS)


@pytest.mark.parametrize("compression", ["none", "zstd", "lz4"])
def test_we_skip_rows_by_javas_payload(headwater, java, compression):
    options = {"btree-index.compression": compression, "btree-index.block-size": "512 b"}
    table = NUMBERS.with_options(options)
    load(java, java, table, ROWS)
    for where, holds in PREDICATES:
        assert bag(headwater.read(table, where)) == bag(r for r in ROWS if holds(r[1])), where
    assert rows_selected(headwater, table, IS_SEVEN) == len(SEVENS)


def test_we_read_version_2_payloads(headwater, java):
    table = NUMBERS.with_options({"btree-index.file-version": "2"})
    load(java, java, table, ROWS)
    assert bag(headwater.read(table, IS_SEVEN)) == bag(SEVENS)
    assert rows_selected(headwater, table, IS_SEVEN) == len(SEVENS)


@pytest.mark.parametrize("sql", INDEXABLE, ids=short_name)
def test_payloads_are_identical(headwater, java, warehouse, sql):
    ours = Table({"id": "INT", "v": sql}, key=("id",), options=INDEXED, name="ours")
    theirs = ours.named("theirs")
    rows = [[i, value] for i, value in enumerate([None, *SCALARS[sql]] * 2)]
    load(headwater, java, ours, rows)
    load(java, java, theirs, rows)

    def stored(table):
        (name,) = payloads(java, table)
        return next(warehouse.rglob(name)).read_bytes()

    assert stored(ours) == stored(theirs)
    for value in SCALARS[sql]:
        assert java.planned_rows(ours, Where("v", "=", [value])) == 2, value
    last = SCALARS[sql][-1]
    found = headwater.read(theirs, Where("v", "=", [last]))
    assert bag(found) == bag(row for row in rows if row[1] == last)


def test_a_writer_keeps_the_other_engines_payload(pair, java):
    first, second = pair
    load(first, java, NUMBERS, ROWS)
    built = payloads(java, NUMBERS)
    moved, *kept = SEVENS
    second.insert(NUMBERS, [[moved[0], 8], [1000, 7]])
    assert built <= payloads(java, NUMBERS)
    assert java.planned_rows(NUMBERS, IS_SEVEN) <= len(SEVENS) + 2
    for engine in pair:
        assert bag(engine.read(NUMBERS, IS_SEVEN)) == bag([*kept, [1000, 7]])

    second.compact(NUMBERS)
    assert not built & payloads(java, NUMBERS)
    assert java.planned_rows(NUMBERS, IS_SEVEN) == len(SEVENS)


def test_create_index_on_a_java_table(headwater, java):
    table = Table(NUMBERS.columns, key=("id",), options=UNINDEXED)
    java.create(table)
    java.insert(table, ROWS)
    assert java.planned_rows(table, IS_SEVEN) == len(ROWS)
    headwater.run("CREATE INDEX ON t (v)")
    assert java.planned_rows(table, IS_SEVEN) == len(SEVENS)
    headwater.run("DROP INDEX ON t (v)")
    assert payloads(java, table) == set()


def test_rebuild_index_covers_files_that_java_upgraded(headwater, java):
    java.create(NUMBERS)
    java.insert(NUMBERS, ROWS)
    assert java.planned_rows(NUMBERS, IS_SEVEN) == len(ROWS)
    headwater.call("rebuild_index", NUMBERS, column="v")
    assert java.planned_rows(NUMBERS, IS_SEVEN) == len(SEVENS)
