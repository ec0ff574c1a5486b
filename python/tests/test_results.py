"""`Result`: rows out."""

import datetime as dt
import pickle
from decimal import Decimal

import duckdb
import headwater
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

LONG = 50_000


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("NULL", None),
        ("true", True),
        ("-9223372036854775808", -(2**63)),
        ("row_number() OVER ()", 1),
        ("0.5::FLOAT", 0.5),
        ("-0.10", Decimal("-0.10")),
        ("'é'", "é"),
        ("X'00ff'", b"\x00\xff"),
        ("DATE '0001-01-01'", dt.date.min),
        ("TIME '23:59:59.5'", dt.time(23, 59, 59, 500_000)),
        ("TIMESTAMP '1969-12-31 23:59:59.25'", dt.datetime(1969, 12, 31, 23, 59, 59, 250_000)),
        ("TIMESTAMPTZ '2024-01-01 00:00+01'", dt.datetime(2023, 12, 31, 23, tzinfo=dt.UTC)),
        ("INTERVAL '1 day -1 second'", dt.timedelta(1, -1)),
        ("INTERVAL '1 year 2 days'", headwater.Interval(12, 2, 0)),
        ("[[1], NULL, []]", [[1], None, []]),
        ("named_struct('a', [1], 'b', NULL)", {"a": [1], "b": None}),
        ("MAP {'a': 1, 'b': NULL}", {"a": 1, "b": None}),
        ("map([[1]], [2])", [([1], 2)]),
    ],
)
def test_a_value_is_an_ordinary_one_of_python(db, sql, value):
    [(found,)] = db.sql(f"SELECT {sql}").fetchall()
    assert (found, type(found)) == (value, type(value))


def test_a_time_has_the_offset_of_the_session_s_zone(db):
    db.sql("SET TIME ZONE 'Europe/Berlin'")
    times = db.sql("SELECT TIMESTAMPTZ '2024-10-27 00:30Z', TIMESTAMPTZ '2024-10-27 01:30Z'")
    assert [time.strftime("%H:%M%z") for time in times.fetchone()] == ["02:30+0200", "02:30+0100"]


def test_a_value_beyond_python_s_names_its_column_and_ends_no_fetch_in_silence(db):
    result = db.sql("SELECT DATE '9999-12-31' + 1 AS far")
    for _ in range(2):
        with pytest.raises(headwater.DataError, match="column 'far'"):
            result.fetchone()
    assert result.arrow().num_rows == 1


@pytest.mark.parametrize("count", [0, 3, LONG])
def test_every_form_has_the_same_rows_though_the_table_changes(db, count):
    db.sql(f"CREATE TABLE t AS SELECT value AS n, 'row ' || value AS s FROM range({count})")
    result, rows = db.sql("SELECT * FROM t ORDER BY n"), [(n, f"row {n}") for n in range(count)]
    db.sql("TRUNCATE t")
    assert (result.columns, result.types) == (["n", "s"], ["BIGINT", "STRING"])
    assert result.fetchall() == rows
    repr(result)
    with db.transaction():
        assert result.pl().rows() == pl.DataFrame(result).rows() == rows
    assert list(result.df().itertuples(index=False, name=None)) == rows
    assert result.arrow() == pa.table(result) == pa.Table.from_batches(result, pa.schema(result))
    assert result.arrow().schema == pa.schema({"n": "int64", "s": "string"})
    assert duckdb.sql("SELECT * FROM result WHERE s >= 'row'").fetchall() == rows
    assert result.fetchmany(2) + result.fetchall() == rows
    assert result.fetchone() is None


def test_a_result_streams(db):
    endless = "SELECT value FROM range(1000000000000)"
    assert next(iter(db.sql(endless))).num_rows > 0
    assert db.sql(endless).fetchone() == (0,)
    assert pa.RecordBatchReader.from_stream(db.sql(endless)).read_next_batch().num_rows > 0
    assert repr(db.sql(endless)).endswith("rows, 20 shown")


def test_a_late_failure_reaches_every_reader(db):
    result = db.sql(f"SELECT 1 / ({LONG} - value) FROM range({LONG + 1})")
    for read in [result.fetchall, result.arrow, result.df, result.pl, lambda: list(result)]:
        with pytest.raises(headwater.Error, match=r"(?i)divi"):
            read()
    with pytest.raises(pa.ArrowException, match=r"(?i)divi"):
        pa.table(result)


def test_a_result_can_be_written_to_its_own_table(db):
    db.sql(f"CREATE TABLE t AS SELECT value AS n FROM range({LONG})")
    with db.transaction():
        db.write("t", db.sql("SELECT * FROM t"))
    assert db.sql("SELECT count(*) FROM t").fetchone() == (2 * LONG,)


def test_pandas_keeps_whole_numbers_whole(db):
    big = 2**60 + 1
    frame = db.sql(
        f"SELECT * FROM (VALUES ({big}, true, [{big}, NULL]), (NULL, NULL, NULL)) v (n, b, l)"
    ).df()
    assert list(map(str, frame.dtypes)) == ["Int64", "boolean", "object"]
    assert frame.iloc[0].tolist() == [big, True, [big, None]]
    assert frame.iloc[1].isna().all()


def test_polars_gets_intervals_and_columns_of_one_name(db):
    frame = db.sql("SELECT * FROM (SELECT INTERVAL '1 day 2 seconds' a) x, (SELECT 1 a) y").pl()
    assert frame.to_dicts() == [{"a": dt.timedelta(1, 2), "a_": 1}]


def test_a_frame_comes_back_as_it_went_in(db):
    times = pd.to_datetime(["2024-01-01 00:00:00.000000001", None])
    frame = pd.DataFrame({"Id": [1, 2], "x y": [0.5, None], "s": ["a", None], "at": times})
    db.write("t", frame)
    pd.testing.assert_frame_equal(db.sql("SELECT * FROM t").df(), frame)


def test_a_result_shows_as_a_table_and_its_text_stays_text(db):
    result = db.sql("SELECT 12 AS n, '日本' AS s, NULL AS z, $1 AS \"<b>\"", ["<i>\x1b\n"])
    assert repr(result).splitlines() == [
        "+--------+--------+------+-----------+",
        "|      n | s      | z    | <b>       |",
        "| BIGINT | STRING | NULL | STRING    |",
        "+--------+--------+------+-----------+",
        "|     12 | 日本   | NULL | <i>\\x1b\\n |",
        "+--------+--------+------+-----------+",
        "1 row",
    ]
    assert "<th>&lt;b&gt;</th>" in result._repr_html_()
    assert "<td>&lt;i&gt;\\x1b\\n</td>" in result._repr_html_()
    assert repr(db.sql("CREATE TABLE t (n INT)")) == "OK"


def test_a_statement_that_is_not_read_runs_all_the_same(db, tmp_path):
    db.sql("CREATE TABLE t (n INT); INSERT INTO t VALUES (1); -- done")
    db.sql("EXPLAIN ANALYZE INSERT INTO t VALUES (2)")
    db.sql("COPY t TO $1", [tmp_path / "t.csv"])
    assert sorted((tmp_path / "t.csv").read_text().split()) == ["1", "2", "n"]


def test_an_error_has_its_kind_and_its_subjects_in_another_process_too(db):
    db.sql("CREATE TABLE t (n INT NOT NULL)")
    with pytest.raises(headwater.ConstraintError) as raised:
        db.sql("INSERT INTO t VALUES (NULL)")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.table, copy.column) == (headwater.ConstraintError, "default.t", "n")
    with pytest.raises(headwater.ProgrammingError, match="Line: 3"):
        db.sql("\n\nSELECT FROM WHERE )")


def test_a_warning_goes_to_logging(db, caplog):
    db.sql("COMMIT")
    [record] = caplog.records
    assert (record.name, record.levelname) == ("headwater", "WARNING")
    assert record.getMessage() == "no transaction is open, so the statement does nothing"
