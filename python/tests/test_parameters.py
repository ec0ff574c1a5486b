"""Values by position and by name."""

import datetime as dt
import enum
import math
import random
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import headwater
import numpy as np
import pandas as pd
import pytest

NOON = dt.datetime(2024, 5, 6, 12, 0, 0, 123_456)
BERLIN = NOON.replace(tzinfo=ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("INT", None),
        ("BOOLEAN", False),
        ("BIGINT", -(2**63)),
        ("DECIMAL(38, 0)", 10**30),
        ("DOUBLE", 0.1),
        ("DOUBLE", -5e-324),
        ("DOUBLE", -math.inf),
        ("DECIMAL(10, 3)", Decimal("-0.050")),
        ("STRING", "it's ''; \\' -- $1 ? \0 \U0001f600"),
        ("BYTES", b"\x00'\xff"),
        ("BYTES", b""),
        ("DATE", dt.date.max),
        ("TIME(3)", dt.time(23, 59, 59, 999_000)),
        ("TIMESTAMP", dt.datetime.min),
        ("TIMESTAMP", NOON),
        ("TIMESTAMPTZ", BERLIN),
        ("ARRAY<INT>", [1, None, -3]),
        ("ARRAY<STRING>", []),
        ("ROW<a ARRAY<DATE>, b STRING>", {"a": [NOON.date()], "b": "x"}),
        ("MAP<INT, STRING>", {1: "a", 2: None}),
        ("MAP<STRING, INT>", {"a": 1, "b": None}),
        ("MAP<STRING, INT>", {}),
    ],
    ids=repr,
)
def test_a_value_is_selected_stored_and_found_as_it_is(db, column, value):
    assert db.sql("SELECT ?", [value]).fetchall() == [(value,)]
    db.sql(f"CREATE TABLE t (c {column})")
    db.sql("INSERT INTO t VALUES (?)", [value])
    db.sql("UPDATE t SET c = ?", [value])
    condition = "true" if isinstance(value, dict) else "c IS NOT DISTINCT FROM :value"
    assert db.sql(f"SELECT c FROM t WHERE {condition}", {"value": value}).fetchall() == [(value,)]


class Size(enum.Enum):
    SMALL = "S"


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (np.int64(7), 7),
        (np.float32(0.5), 0.5),
        (np.bool_(True), True),
        (np.datetime64(NOON, "ns"), NOON),
        (np.array([NOON], "datetime64[ns]"), [NOON]),
        (pd.Series([1, 2]), [1, 2]),
        (pd.NA, None),
        (pd.NaT, None),
        (Size.SMALL, "S"),
        (uuid.UUID(int=1), str(uuid.UUID(int=1))),
        ((1, 2.5), [1.0, 2.5]),
        (Decimal("1E+3"), Decimal(1000)),
        (dt.timedelta(-1, 1, 1), dt.timedelta(-1, 1, 1)),
        (headwater.Interval(1, -2, 3), headwater.Interval(1, -2, 3)),
    ],
    ids=repr,
)
def test_other_values_stand_for_plain_ones(db, value, plain):
    assert db.sql("SELECT $1", [value]).fetchall() == [(plain,)]


def test_nanoseconds_and_the_digits_of_floats_are_kept(db):
    time = pd.Timestamp("2024-01-01 00:00:00.000000001+01:00")
    assert db.sql("SELECT ? AS t", [time]).df().t[0] == time
    chance = random.Random(1)
    floats = [chance.uniform(-1, 1) * 10.0 ** chance.randint(-300, 300) for _ in range(200)]
    assert db.sql("SELECT ?", [floats]).fetchone() == (floats,)


def test_each_marker(db):
    assert db.sql("SELECT ?, ?, '?' -- ?", (1, 2)).fetchall() == [(1, 2, "?")]
    assert db.sql("SELECT $2, $1, 1 -$2", [1, -2]).fetchall() == [(-2, 1, 3)]
    named = db.sql("SELECT $a, :b::INT, l[1:b] FROM (SELECT [7, 8] l, 1 b)", {"a": 1, "b": "2"})
    assert named.fetchall() == [(1, 2, [7])]


def test_a_parameter_stands_wherever_a_literal_does(db, tmp_path):
    (tmp_path / "it's.csv").write_text("id\n2\n3\n")
    db.sql("CREATE TABLE t WITH ('primary-key' = 'id') AS SELECT ? AS id", [1])
    db.sql("CALL create_tag(?, ?)", ["t", "first"])
    db.sql("INSERT INTO t SELECT * FROM read_csv(?)", [tmp_path / "it's.csv"])
    assert db.sql("SELECT * FROM t VERSION AS OF ?", ["first"]).fetchall() == [(1,)]
    some = db.sql("SELECT id FROM t WHERE id = ANY(?) ORDER BY id LIMIT ?", [[2, 3, 4], 1])
    assert some.fetchall() == [(2,)]
    counts = "SELECT sum((id IN $1)::INT), sum((id NOT IN $1)::INT) FROM t"
    assert [db.sql(counts, [ids]).fetchone() for ids in ([1, 3], [])] == [(2, 1), (0, 3)]


@pytest.mark.parametrize(
    ("sql", "values", "message"),
    [
        ("SELECT ?, ?", [1], "parameter 2 has no value"),
        ("SELECT ?", [1, 2], "has 1 parameter"),
        ("SELECT %s", [1], r"mark each as \?"),
        ("SELECT ?, $1", [1], "one kind"),
        ("SELECT $a", [1], "'a' needs a value by name"),
        ("SELECT $a", {"b": 1}, "'a' has no value"),
        ("SELECT ?", {"b": 1}, "by position"),
        ("SELECT ?", "a", r"write \[value\]"),
        ("SELECT ?", [object()], "parameter 1: SQL has no type for object"),
        ("SELECT ?", [10**40], "38 digits"),
        ("SELECT ?", ["\ud800"], "parameter 1"),
        ("SELECT ?; SELECT 2", [1], "one statement"),
        ("CREATE VIEW v AS SELECT ?", [1], "cannot have a parameter"),
        ("CREATE TABLE u (n INT DEFAULT ?)", [1], "cannot have a parameter"),
        ("INSERT INTO t VALUES ($1)", None, r"\$1"),
        ("DELETE FROM t WHERE n = $1", [], "parameter 1 has no value"),
    ],
)
def test_a_mistake_is_named(db, sql, values, message):
    db.sql("CREATE TABLE t (n INT)")
    with pytest.raises(headwater.Error, match=message):
        db.sql(sql, values)


def test_a_value_that_holds_itself_is_refused(db):
    endless = []
    endless.append(endless)
    with pytest.raises(headwater.DataError, match="nest at most"):
        db.sql("SELECT ?", [endless])
