"""Each engine reads, writes and compacts a table whose schema the other has changed."""

import pytest

from engines.tables import Table, Where
from engines.values import bag

COLUMNS = {"id": "INT", "a": "INT", "b": "STRING"}
TABLES = {
    "key": Table(COLUMNS, key=("id",), options={"bucket": "1"}),
    "append": Table(COLUMNS, options={"compaction.min.file-num": "2"}),
}

# The old type and value, then the new type and value.
CASTS = [
    ("TINYINT", -7, "BIGINT", -7),
    ("INT", 7, "DOUBLE", 7.0),
    ("FLOAT", 2.5, "DOUBLE", 2.5),
    ("INT", 7, "DECIMAL(20, 2)", "7.00"),
    ("DECIMAL(5, 2)", "-1.25", "DECIMAL(25, 4)", "-1.2500"),
    ("INT", 10, "STRING", "10"),
    ("DOUBLE", 1e10, "STRING", "1.0E10"),
    ("BOOLEAN", True, "STRING", "true"),
    ("STRING", "10", "INT", 10),
    ("DATE", "2024-02-29", "STRING", "2024-02-29"),
    ("DATE", "2024-02-29", "TIMESTAMP(3)", "2024-02-29T00:00:00"),
    ("TIMESTAMP(3)", "2024-02-29T10:00:00.5", "TIMESTAMP(6)", "2024-02-29T10:00:00.5"),
    ("TIMESTAMP(3)", "2024-02-29T10:00:00.5", "STRING", "2024-02-29 10:00:00.500"),
]


@pytest.mark.parametrize("kind", TABLES)
def test_columns_follow_their_ids(pair, pypaimon, kind):
    first, second = pair
    original = table = TABLES[kind]
    first.create(table)
    first.insert(table, [[1, 10, "one"]])
    table = first.alter(table, "rename", "b", "c")
    table = first.alter(table, "drop", "a")
    table = first.alter(table, "add", "b", "ARRAY<INT>")
    second.insert(table, [[2, "two", [2]]])
    table = second.alter(table, "add", "a", "INT")
    first.insert(table, [[3, "three", None, 10]])

    expected = [[1, "one", None, None], [2, "two", [2], None], [3, "three", None, 10]]
    assert bag(second.read(table)) == bag(expected)
    assert bag(pypaimon.read(table)) == bag(expected)
    assert second.read(table, Where("a", "=", [10])) == expected[2:]
    assert second.read(original, version=1) == [[1, 10, "one"]]
    second.compact(table)
    assert bag(first.read(table)) == bag(expected)


@pytest.mark.parametrize(("old_type", "old", "new_type", "new"), CASTS)
def test_type_change(pair, old_type, old, new_type, new):
    first, second = pair
    table = Table({"id": "INT", "v": old_type}, key=("id",), options={"bucket": "1"})
    first.create(table)
    first.insert(table, [[1, old], [2, None]])
    table = first.alter(table, "retype", "v", new_type)
    second.insert(table, [[3, new]])
    assert bag(second.read(table, Where("v", "=", [new]))) == bag([[1, new], [3, new]])
    second.compact(table)
    assert bag(first.read(table)) == bag([[1, new], [2, None], [3, new]])


def test_options_follow_a_renamed_column(pair):
    first, second = pair
    options = {"merge-engine": "aggregation", "fields.a.aggregate-function": "max"}
    table = TABLES["key"].with_options(options)
    first.create(table)
    first.insert(table, [[1, 90, "x"]])
    table = first.alter(table, "rename", "a", "peak")
    second.insert(table, [[1, 15, "y"]])
    assert second.read(table) == [[1, 90, "y"]]


def test_an_option_set_by_one_engine_binds_the_other(pair, java):
    first, second = pair
    table = TABLES["key"]
    first.create(table)
    table = first.alter(table, "set", "write-only", "true")
    second.insert(table, *([[1, n, "x"]] for n in range(10)))
    assert len(java.files(table)) == 10


def test_java_finds_a_renamed_table(headwater, java):
    table = TABLES["key"]
    java.create(table)
    java.insert(table, [[1, 10, "one"]])
    headwater.run("ALTER TABLE t RENAME TO moved")
    assert java.read(table.named("moved")) == [[1, 10, "one"]]


@pytest.mark.parametrize(
    ("old_type", "values", "new_type"),
    [
        ("INT", [383, -129], "TINYINT"),
        ("DOUBLE", [-2.9, 1e20, "NaN"], "INT"),
        ("DOUBLE", [1.005, -0.004], "DECIMAL(5, 2)"),
        ("DECIMAL(25, 3)", ["-1.255", "0.005"], "DECIMAL(5, 2)"),
        ("STRING", ["-1.9", "+007"], "BIGINT"),
        ("STRING", ["żółć", "a"], "CHAR(3)"),
        ("STRING", ["2024-2-9 1:2:3.98765", "2024-02-09T10:00"], "TIMESTAMP(3)"),
        ("TIME(3)", ["12:30:00", "12:30:00.25"], "STRING"),
        ("TIMESTAMP(6)", ["1969-12-31T23:59:59.5"], "DATE"),
        ("TIMESTAMP(6)", ["1969-12-31T23:59:59.5"], "BIGINT"),
    ],
)
def test_a_lossy_change_by_java_reads_as_in_java(headwater, java, old_type, values, new_type):
    table = Table({"id": "INT", "v": old_type})
    java.create(table)
    java.insert(table, list(enumerate(values)))
    table = java.alter(table, "retype", "v", new_type)
    assert bag(headwater.read(table)) == bag(java.read(table))


def test_java_follows_vectors_and_buckets_as_they_change(headwater, java):
    table = TABLES["key"]
    rows = {n: [n, 0, "x"] for n in range(20)}
    java.create(table)
    java.insert(table, list(rows.values()))
    statements = [
        "ALTER TABLE t SET ('deletion-vectors.enabled' = 'true')",
        "CALL rescale('t', 3)",
        "ALTER TABLE t RESET ('deletion-vectors.enabled')",
    ]
    for turn, statement in enumerate(statements):
        rows[turn] = [turn, 1, "y"]
        java.insert(table, [rows[turn]])
        headwater.run(statement)
        assert bag(java.read(table)) == bag(rows.values())


def test_java_reads_a_time_that_ingest_has_widened(headwater, java, tmp_path):
    table = Table({"id": "INT", "at": "TIME(0)"})
    java.create(table)
    java.insert(table, [[1, "12:30:01"]])
    source = tmp_path / "times.csv"
    source.write_text("id,at\n2,12:30:01.250\n")
    headwater.ingest(table, source, "--evolve-schema")
    widened = java.describe(table)
    assert widened.columns["at"] == "TIME(3)"
    assert bag(java.read(widened)) == bag([[1, "12:30:01"], [2, "12:30:01.25"]])
