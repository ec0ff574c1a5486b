"""Every type as a value, a key and a partition, in both directions."""

import pytest
from samples import BINARY_TYPES, FLOAT_TYPES, MICROS, NESTED, SCALARS, short_name

from engines.tables import Table, Where
from engines.values import bag

ALL_TYPES = SCALARS | NESTED


def numbered(values, start=0):
    return [[value, n] for n, value in enumerate(values, start)]


def within_reach_of_pypaimon(sql):
    """pypaimon 2.1.0 drops nanoseconds from keys and partitions, and spells some floats its way."""
    if sql in FLOAT_TYPES:
        return [-2.5, 0.0, 1.25]
    return MICROS if sql.startswith("TIMESTAMP(9)") else SCALARS[sql]


def layout(java, table, *fields):
    return {tuple(file[field] for field in fields) for file in java.files(table)}


@pytest.mark.parametrize("sql", ALL_TYPES, ids=short_name)
def test_value(pair, java, sql):
    writer, reader = pair
    table = Table({"v": sql, "id": "INT"}, key=("id",), options={"bucket": "1"})
    rows = numbered([*ALL_TYPES[sql], None])
    writer.create(table)
    writer.insert(table, rows)
    assert bag(reader.read(table)) == bag(rows)
    assert java.describe(table).columns["v"].replace("`", "") == sql


@pytest.mark.parametrize("sql", ALL_TYPES, ids=short_name)
def test_python_peers_read_value(headwater, pypaimon, paimon_rust, sql):
    table = Table({"v": sql, "id": "INT"})
    rows = numbered([*ALL_TYPES[sql], None])
    headwater.create(table)
    headwater.insert(table, rows)
    assert bag(pypaimon.read(table)) == bag(rows)
    assert bag(paimon_rust.read(table)) == bag(rows)


@pytest.mark.parametrize("sql", ALL_TYPES, ids=short_name)
def test_value_from_pypaimon(headwater, pypaimon, sql):
    table = Table({"v": sql, "id": "INT"})
    rows = numbered([*ALL_TYPES[sql], None])
    headwater.create(table)
    pypaimon.insert(table, rows)
    assert bag(headwater.read(table)) == bag(rows)


@pytest.mark.parametrize("sql", SCALARS, ids=short_name)
def test_statistics_hide_no_value(pair, sql):
    writer, reader = pair
    table = Table({"v": sql, "id": "INT"}, options={"write-only": "true"})
    rows = numbered([*SCALARS[sql], None])
    writer.create(table)
    writer.insert(table, rows[:2], rows[2:])
    for row in rows:
        where = Where("v", "IS NULL") if row[0] is None else Where("v", "=", [row[0]])
        assert reader.read(table, where) == [row]


@pytest.mark.parametrize("sql", SCALARS, ids=short_name)
def test_key(headwater, java, sql):
    values = SCALARS[sql] + (["NaN", -0.0] if sql in FLOAT_TYPES else [])
    ours = Table({"k": sql, "n": "INT"}, key=("k",), options={"bucket": "3"}, name="ours")
    theirs = ours.named("theirs")
    for engine, table in [(headwater, ours), (java, theirs)]:
        engine.create(table)
        engine.insert(table, numbered(values))
    fields = "bucket", "rows", "min_key", "max_key"
    assert layout(java, ours, *fields) == layout(java, theirs, *fields)

    updated = numbered(values, 100)
    java.insert(ours, updated)
    headwater.insert(theirs, updated)
    assert bag(headwater.read(ours)) == bag(updated)
    assert bag(java.read(theirs)) == bag(updated)


@pytest.mark.parametrize("sql", SCALARS, ids=short_name)
def test_pypaimon_shares_keys(headwater, pypaimon, sql):
    table = Table({"k": sql, "n": "INT"}, key=("k",), options={"bucket": "3"})
    values = within_reach_of_pypaimon(sql)
    first, second = numbered(values), numbered(values, 100)
    headwater.create(table)
    headwater.insert(table, first)
    assert bag(pypaimon.read(table)) == bag(first)
    pypaimon.insert(table, second)
    assert bag(headwater.read(table)) == bag(second)


# Under legacy names Java calls a binary partition after an array's identity, and then loses it.
@pytest.mark.parametrize(
    ("sql", "legacy_name"),
    [(sql, "true") for sql in SCALARS if sql not in BINARY_TYPES]
    + [(sql, "false") for sql in SCALARS],
    ids=short_name,
)
def test_partition(headwater, java, sql, legacy_name):
    values = ["616263", "782079"] if sql in BINARY_TYPES else SCALARS[sql]
    rows = numbered([*values, None])
    options = {"partition.legacy-name": legacy_name}
    ours = Table({"p": sql, "n": "INT"}, partition=("p",), options=options, name="ours")
    theirs = ours.named("theirs")
    for engine, table in [(headwater, ours), (java, theirs)]:
        engine.create(table)
        engine.insert(table, rows)
    fields = "partition", "folder"
    assert layout(java, ours, *fields) == layout(java, theirs, *fields)
    assert bag(java.read(ours)) == bag(rows)
    assert bag(headwater.read(theirs)) == bag(rows)
    assert java.read(ours, Where("p", "=", [values[-1]])) == [rows[-2]]


@pytest.mark.parametrize("sql", [t for t in SCALARS if t not in BINARY_TYPES], ids=short_name)
def test_pypaimon_shares_partitions(headwater, pypaimon, sql):
    table = Table({"p": sql, "n": "INT"}, partition=("p",))
    values = within_reach_of_pypaimon(sql)
    first, second = numbered(values), numbered(values, 100)
    headwater.create(table)
    headwater.insert(table, first)
    assert bag(pypaimon.read(table)) == bag(first)
    pypaimon.insert(table, second)
    assert bag(headwater.read(table)) == bag(first + second)


@pytest.mark.parametrize("sql", FLOAT_TYPES)
def test_nan_and_negative_zero(pair, sql):
    writer, reader = pair
    table = Table({"v": sql, "id": "INT"})
    rows = numbered([4.5, "NaN", -0.0])
    writer.create(table)
    writer.insert(table, rows)
    assert bag(reader.read(table)) == bag(rows)
    assert reader.read(table, Where("v", ">", [50.0])) == [["NaN", 1]]
