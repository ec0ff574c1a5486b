"""What transactions, replacements, defaults, constraints and views store, Java reads and writes."""

import os
from dataclasses import replace

import pytest
from modes import COLUMNS, MODES, VECTORS, batch, key_table

from engines import sql
from engines.tables import EngineError, Table, Where
from engines.values import bag

REALTIME = {"realtime.enabled": "true"}
KINDS = MODES | {
    "bare": Table(COLUMNS, key=("part", "id"), partition=("part",)),
    "input": key_table({"bucket": "2", "changelog-producer": "input"}),
    "lookup": key_table({"bucket": "2", "changelog-producer": "lookup"}),
    "realtime": key_table({"bucket": "2"} | REALTIME),
    "realtime_append": MODES["append"].with_options(REALTIME),
}
PARTITIONED = {name: table for name, table in KINDS.items() if table.partition}
EDITS = [
    "INSERT INTO t VALUES ('a', 6, 1), ('b', 7, 1), ('a', 8, 1)",
    "UPDATE t SET n = n + 10 WHERE id IN (1, 6)",
    "DELETE FROM t WHERE id IN (2, 7)",
    "INSERT INTO t VALUES ('a', 2, 2)",
]
EDITED = batch([0, 3, 4, 5], 0) + batch([1], 10) + batch([2], 2) + batch([6], 11) + batch([8], 1)
LATER = batch([20, 21], 5)


def cases(argument, named, *usual):
    """Runs a test on the usual values, and on all under `EVERY_OPTION`."""
    rare = pytest.mark.skipif("EVERY_OPTION" not in os.environ, reason="set EVERY_OPTION")
    values = [pytest.param(named[n], id=n, marks=[] if n in usual else rare) for n in named]
    return pytest.mark.parametrize(argument, values)


def filled(table, rows):
    return [sql.create_table(table), f"INSERT INTO {table.name} {sql.values(table, rows)}"]


def history(headwater):
    """The statement and the counts of each commit but compactions, oldest first."""
    shown = ["statement", "rows_inserted", "rows_updated", "rows_deleted"]
    commits = reversed(headwater.query("DESCRIBE HISTORY t"))
    return [[c.get(name) for name in shown] for c in commits if c["statement"] != "COMPACT"]


def writes(java, table):
    return [s["id"] for s in java.snapshots(table) if s["kind"] != "COMPACT"]


@pytest.fixture
def hand_over(headwater, java):
    """Java reads `rows`, adds `more` and does its maintenance, and then both read the result."""

    def check(table, rows, more=LATER):
        assert bag(java.read(table)) == bag(rows)
        java.insert(table, more)
        java.compact(table)
        java.expire(table)
        for engine in (java, headwater):
            assert bag(engine.read(table)) == bag(rows + more)

    return check


@cases("table", KINDS, "bare", "vectors", "append", "realtime")
def test_a_transaction_is_one_snapshot(headwater, java, hand_over, table):
    headwater.create(table)
    java.insert(table, batch(range(6), 0))
    headwater.run("BEGIN", "DELETE FROM t", "ROLLBACK", "BEGIN", *EDITS, "COMMIT")
    first, _ = writes(java, table)
    if "deletion-vectors.enabled" not in table.options:
        assert bag(java.read(table, version=first)) == bag(batch(range(6), 0))
    hand_over(table, EDITED)


@cases("table", KINDS, "dynamic_vectors")
def test_a_table_is_made_and_filled_in_one_transaction(headwater, java, hand_over, table):
    headwater.run("BEGIN", *filled(table, batch(range(6), 0)), *EDITS, "COMMIT")
    assert writes(java, table) == [1]
    hand_over(table, EDITED)


@cases("table", KINDS)
def test_a_transaction_that_overwrites(headwater, java, hand_over, table):
    headwater.run(*filled(table, batch(range(30), 9)))
    overwrite = f"INSERT OVERWRITE t {sql.values(table, batch(range(6), 0))}"
    headwater.run("BEGIN", overwrite, *EDITS, "COMMIT")
    assert len(writes(java, table)) == 2
    hand_over(table, EDITED)


@cases("table", {name: KINDS[name] for name in ["input", "lookup", "fixed", "realtime"]}, "lookup")
def test_java_streams_a_transaction(headwater, java, table):
    headwater.run(*filled(table, batch(range(6), 0)))
    headwater.run("BEGIN", *EDITS, "COMMIT")
    followed = {row[1]: row if kind[0] == "+" else None for kind, row in java.stream(table)}
    assert bag(filter(None, followed.values())) == bag(EDITED)


@cases("table", {name: table for name, table in KINDS.items() if table.key})
def test_java_replaces_the_keys_of_a_transaction(headwater, java, hand_over, table):
    headwater.run("BEGIN", *filled(table, batch(range(6), 0)), *EDITS, "COMMIT")
    java.insert(table, batch(range(9), 3))
    hand_over(table, batch(range(9), 3))


PLAIN = Table(COLUMNS, key=("id",), options={"bucket": "2"})
OTHER_COLUMNS = {"n": "STRING", "id": "INT", "x": "DOUBLE"}
SUMS = {"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"}
REPLACEMENTS = {
    "same": (PLAIN, PLAIN),
    "columns": (PLAIN, replace(PLAIN, columns=OTHER_COLUMNS)),
    "key": (PLAIN, replace(PLAIN, key=("part", "id"))),
    "key_type": (PLAIN, replace(PLAIN, columns=COLUMNS | {"id": "STRING"})),
    "new_key_column": (PLAIN, Table({"k": "STRING", "n": "BIGINT"}, key=("k",))),
    "to_append": (PLAIN, Table(OTHER_COLUMNS)),
    "from_append": (Table(COLUMNS), PLAIN),
    "buckets": (PLAIN, PLAIN.with_options({"bucket": "3"})),
    "to_dynamic": (PLAIN, PLAIN.with_options({"bucket": "-1"})),
    "from_dynamic": (PLAIN.with_options({"bucket": "-1"}), PLAIN),
    "to_vectors": (PLAIN, PLAIN.with_options(VECTORS)),
    "from_vectors": (PLAIN.with_options(VECTORS), PLAIN),
    "from_append_vectors": (Table(COLUMNS, options=VECTORS), Table(COLUMNS)),
    "to_sums": (PLAIN, PLAIN.with_options(SUMS)),
    "to_realtime": (PLAIN, PLAIN.with_options(REALTIME)),
    "from_realtime": (PLAIN.with_options(REALTIME), replace(PLAIN, columns=OTHER_COLUMNS)),
    "sequence": (PLAIN, Table({"id": "INT", "v": "INT"}, ("id",), (), {"sequence.field": "v"})),
    "partitioned": (MODES["fixed"], Table(OTHER_COLUMNS | {"part": "STRING"}, (), ("part",))),
}


def rows_for(table, ids):
    makers = {"STRING": str, "DOUBLE": float, "INT": int, "BIGINT": int}
    return [[makers[kind](i) for kind in table.columns.values()] for i in ids]


def replace_table(headwater, old, new):
    """Replaces `old`, whose rows are `EDITED` and tagged `before`, by three rows of `new`."""
    headwater.run(*filled(old, batch(range(6), 0)), *EDITS)
    headwater.create_tag(old, "before")
    definition = sql.create_table(new).replace("CREATE", "CREATE OR REPLACE")
    headwater.run(f"{definition} AS {sql.values(new, rows_for(new, [1, 2, 3]))}")


@cases("tables", REPLACEMENTS, "columns", "key", "from_vectors")
def test_java_carries_on_with_a_replaced_table(headwater, java, hand_over, tables):
    old, new = tables
    replace_table(headwater, old, new)
    found = java.describe(new)
    assert (list(found.columns), found.key) == (list(new.columns), new.key)
    hand_over(new, rows_for(new, [1, 2, 3]), rows_for(new, [4, 5]))
    assert bag(headwater.read(old, version="before")) == bag(EDITED)


# Java reads an old version with the newest options, so these are beyond it.
OTHER_RULES = {"from_append", "to_vectors", "from_vectors", "to_sums", "sequence"}


@cases(
    "tables", {n: REPLACEMENTS[n] for n in REPLACEMENTS if n not in OTHER_RULES}, "columns", "key"
)
def test_java_travels_to_before_a_replacement(headwater, java, tables):
    old, new = tables
    replace_table(headwater, old, new)
    for version in ("before", writes(java, new)[-1] - 1):
        assert bag(java.read(old, version=version)) == bag(EDITED)


@cases("table", KINDS, "fixed")
def test_a_table_like_one_of_javas(headwater, java, hand_over, table):
    java.create(table)
    java.insert(table, batch([9], 9))
    like = table.named("u")
    headwater.run("CREATE TABLE u LIKE t", "INSERT INTO u VALUES ('a', 0, 0)")
    assert java.describe(like) == java.describe(table).named("u")
    hand_over(like, batch([0], 0))
    assert java.read(table) == batch([9], 9)


def test_comments_defaults_and_checks_outlast_javas_changes(headwater, java, hand_over):
    headwater.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 7 CHECK (n > 0),"
        " seen TIMESTAMP(3) DEFAULT now())",
        "COMMENT ON TABLE t IS 'Visits'",
        "COMMENT ON COLUMN t.n IS 'How many, naïvely'",
        "INSERT INTO t (id) VALUES (1)",
    )
    table = Table({"id": "INT", "n": "INT", "seen": "TIMESTAMP(3)"}, key=("id",))
    assert java.comments(table) == {
        "": "Visits",
        "id": None,
        "n": "How many, naïvely",
        "seen": None,
    }
    [first] = headwater.read(table)
    assert first[1] == 7
    assert first[2] is not None
    # Java applies neither an expression nor a constraint.
    hand_over(table, [first], [[2, -1, None]])

    table = java.alter(table, "rename", "seen", "since")
    headwater.run("INSERT INTO t (id) VALUES (3)")
    [last] = java.read(table, Where("id", "=", [3]))
    assert last[2] >= first[2]
    with pytest.raises(EngineError, match="n > 0"):
        headwater.run("INSERT INTO t (id, n) VALUES (4, 0)")


@cases("table", KINDS, "bare", "append_vectors")
def test_java_sees_an_added_default_in_old_rows(headwater, java, hand_over, table):
    headwater.create(table)
    java.insert(table, batch(range(6), 0))
    headwater.run(*EDITS, "ALTER TABLE t ADD COLUMN s STRING DEFAULT 'it''s'")
    table = table.altered("add", "s", "STRING")
    assert len(java.read(table, Where("s", "=", ["it's"]))) == len(EDITED)
    hand_over(table, [[*row, "it's"] for row in EDITED], [[*row, "new"] for row in LATER])


def test_json_and_uuid_are_strings_to_java(headwater, hand_over):
    ours, theirs = "123e4567-e89b-12d3-a456-426614174000", "00000000-0000-0000-0000-000000000001"
    headwater.run(
        "CREATE TABLE t (id UUID PRIMARY KEY, doc JSON)",
        f"""INSERT INTO t VALUES ('{ours}', '{{"a": 1}}')""",
    )
    table = Table({"id": "STRING", "doc": "STRING"}, key=("id",))
    hand_over(table, [[ours, '{"a": 1}']], [[theirs, '{"a": 2}']])
    found = headwater.query(f"SELECT doc ->> 'a' AS a FROM t WHERE id = '{theirs}'")
    assert found == [{"a": "2"}]


@cases("table", PARTITIONED, "dynamic_vectors")
def test_partitions_are_dropped_and_overwritten(headwater, java, hand_over, table):
    headwater.create(table)
    java.insert(table, [*batch(range(20), 0), ["c", 0, 0]])
    headwater.run(
        "DELETE FROM t WHERE id IN (2, 3)",
        "ALTER TABLE t DROP PARTITION (part = 'a')",
        "INSERT OVERWRITE t PARTITION (part = 'b') VALUES (1, 1)",
    )
    hand_over(table, [["b", 1, 1], ["c", 0, 0]], batch([0, 2, 3], 2))


@cases("table", KINDS, "vectors")
def test_optimize_and_vacuum_keep_what_java_needs(headwater, java, hand_over, table):
    headwater.create(table)
    java.insert(table, batch(range(3), 0), batch(range(3, 6), 0))
    java.create_tag(table, "early")
    headwater.run(*EDITS, "OPTIMIZE t", "VACUUM t")
    assert java.snapshots(table)[0]["id"] == 1
    for bound in ("min", "max"):
        java.alter(table, "set", f"snapshot.num-retained.{bound}", "1")
    headwater.run("VACUUM t")
    assert len(java.snapshots(table)) == 1
    assert bag(java.read(table, version="early")) == bag(batch(range(6), 0))
    hand_over(table, EDITED)


def test_views_are_no_tables_to_java(headwater, java, hand_over):
    table = MODES["fixed"]
    headwater.run(
        *filled(table, batch(range(4), 0)),
        "CREATE VIEW v AS SELECT count(*) AS n FROM t",
        "CREATE DATABASE reports",
        "CREATE VIEW reports.w AS SELECT * FROM v",
    )
    assert java.tables() == {"default": ["t"], "reports": []}
    hand_over(table, batch(range(4), 0))
    java.remove_orphans(table)
    java.create(replace(table, database="reports"))
    assert java.tables() == {"default": ["t"], "reports": ["t"]}
    assert headwater.query("SELECT * FROM reports.w") == [{"n": 6}]


def test_history_lists_javas_commits_among_ours(headwater, java):
    table = MODES["fixed"]
    headwater.run(*filled(table, batch(range(4), 0)))
    java.insert(table, batch([4, 5], 0))
    headwater.run("BEGIN", *EDITS, "COMMIT")
    java.compact(table)
    java.overwrite(table, batch([0, 1, 2], 3))
    headwater.run("ALTER TABLE t DROP PARTITION (part = 'a')")
    assert history(headwater) == [
        ["INSERT", 4, 0, 0],
        ["APPEND", None, None, None],
        ["INSERT, UPDATE, DELETE", 4, 2, 2],
        ["OVERWRITE", None, None, None],
        ["DROP PARTITION", 0, 0, 2],
    ]
    listed = [commit["snapshot_id"] for commit in headwater.query("DESCRIBE HISTORY t")]
    assert listed[::-1] == [snapshot["id"] for snapshot in java.snapshots(table)]
