"""`write` and `register`: rows in."""

import datetime as dt
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import headwater
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

ROWS = {"id": [1, 2, 2], "name": ["ash", "old", None]}
NOON = dt.datetime(2024, 5, 6, 12)
# Offsets then had seconds.
LONG_AGO = dt.datetime(1850, 1, 1, tzinfo=dt.UTC)


def rows_of(db, table="t"):
    return db.sql(f"SELECT * FROM {table} ORDER BY 1").fetchall()


def definition(db):
    text = db.sql("SHOW CREATE TABLE t").fetchone()[-1]
    return " ".join(text[text.index("(") + 1 : text.index("\n)")].replace('"', "").split())


class Stream:
    """Has nothing but the Arrow interface, and can be read once."""

    def __init__(self, table):
        self._reader = table.to_reader(max_chunksize=1000)

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__()


SOURCES = {
    "pandas": lambda: pd.DataFrame(ROWS),
    "polars": lambda: pl.DataFrame(ROWS),
    "lazy polars": lambda: pl.LazyFrame(ROWS),
    "table": lambda: pa.table(ROWS),
    "batch": lambda: pa.record_batch(ROWS),
    "reader": lambda: pa.table(ROWS).to_reader(max_chunksize=1),
    "dataset": lambda: pyarrow.dataset.dataset(pa.table(ROWS)),
    "stream": lambda: Stream(pa.table(ROWS)),
    "relation": lambda: duckdb.from_arrow(pa.table(ROWS)),
    "duckdb cursor": lambda: duckdb.connect().execute(
        "FROM (VALUES (1, 'ash'), (2, 'old'), (2, NULL)) v (id, name)"
    ),
    "chunks": lambda: (pd.DataFrame(ROWS).iloc[[at]] for at in range(3)),
    "columns": lambda: {name: iter(values) for name, values in ROWS.items()},
    "dicts": lambda: [{"id": 1, "name": "ash"}, {"name": "old", "id": 2}, {"id": 2}],
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_makes_a_table_upserts_and_is_queried(db, source):
    assert db.write("t", source(), primary_key=["id"]) == 3
    assert db.write("t", source(), primary_key=["id"]) == 3
    assert rows_of(db) == [(1, "ash"), (2, None)]
    db.register("incoming", source())
    twice = "SELECT count(*) FROM incoming a JOIN incoming b USING (id)"
    assert db.sql(twice).fetchall() == db.sql(twice).fetchall() == [(5,)]


def test_the_last_row_of_a_key_wins_across_batches_and_cores(db):
    numbers = np.arange(150_000)
    db.write("t", pd.DataFrame({"id": numbers % 7, "n": numbers}), primary_key="id")
    assert rows_of(db) == sorted((n % 7, n) for n in range(149_993, 150_000))


def test_a_pandas_frame_as_people_have_it(db):
    instant = pd.Timestamp("2024-03-31 03:30:00.123456789", tz="Europe/Berlin")
    frame = pd.DataFrame(
        {
            "Unit Price": [1.5, np.nan],
            "note": np.array([np.nan, "it's"], dtype=object),
            "count": pd.array([2**60 + 1, None], dtype="Int64"),
            "size": pd.Categorical(["S", None]),
            "band": pd.cut([1, 15], [0, 10, 20]),
            "at": [instant, pd.NaT],
            "local": [instant.tz_localize(None), pd.NaT],
            "byte": np.array([255, 0], "uint8"),
            "hash": np.array([2**64 - 1, 0], "uint64"),
            "tags": [["a", None], None],
            "address": [{"City": "Oslo", "zips": [1]}, None],
            "uuid": [uuid.UUID(int=1), None],
            "nothing": [None, None],
            7: [True, None],
        },
        index=pd.Index([10, 20], name="Order Id"),
    )
    db.write("t", frame, primary_key=["order_id"])
    assert definition(db) == (
        "Order Id BIGINT NOT NULL, Unit Price DOUBLE, note STRING, count BIGINT, size STRING, "
        "band STRING, at TIMESTAMP(9) WITH LOCAL TIME ZONE, local TIMESTAMP(9), byte SMALLINT, "
        "hash DECIMAL(20, 0), tags ARRAY<STRING>, address ROW<City STRING, zips ARRAY<BIGINT>>, "
        "uuid STRING, nothing STRING, 7 BOOLEAN, PRIMARY KEY (Order Id)"
    )
    first, second = db.sql("SELECT * FROM t ORDER BY 1").arrow().to_pylist()
    assert list(first.values()) == [
        *(10, 1.5, None, 2**60 + 1, "S", "(0, 10]", instant, instant.tz_localize(None), 255),
        *(2**64 - 1, ["a", None], {"City": "Oslo", "zips": [1]}, str(uuid.UUID(int=1)), None, True),
    ]
    present = {name: value for name, value in second.items() if value is not None}
    assert present == {"Order Id": 20, "note": "it's", "band": "(10, 20]", "byte": 0, "hash": 0}


def test_a_polars_frame_as_people_have_it(db):
    frame = pl.DataFrame(
        {
            "n": pl.Series([2**32 - 1], dtype=pl.UInt32),
            "size": pl.Series(["S"], dtype=pl.Categorical),
            "level": pl.Series(["hi"], dtype=pl.Enum(["lo", "hi"])),
            "at": pl.Series([NOON]).dt.replace_time_zone("Asia/Tokyo"),
            "clock": [dt.time(1, 2, 3, 4000)],
            "point": pl.Series([[1, 2]], dtype=pl.Array(pl.UInt8, 2)),
            "items": [[{"name": "a text that is too long for a view", "sizes": [1.5]}]],
            "price": [Decimal("1.50")],
            "raw": [b"\x00\xff"],
            "nothing": [None],
            "empty": [[]],
            "ratio": [float("inf")],
        }
    )
    for _ in range(2):
        db.write("t", frame, primary_key="n")
        assert rows_of(db) == frame.rows()


@pytest.mark.parametrize(
    "array",
    [
        pa.array([1.5], pa.float16()),
        pa.array([Decimal("1.5")], pa.decimal256(10, 1)),
        pa.array([Decimal("1.5")], pa.decimal32(5, 1)),
        pa.array([NOON.date()], pa.date64()),
        pa.array([NOON], pa.timestamp("s")),
        pa.array([dt.time(1, 2, 3)], pa.time32("s")),
        pa.array([b"ab"], pa.binary(2)),
        pa.array([[1], None, [2, 3]], pa.list_view(pa.int8()))[1:],
        pa.array([[["a"]], [["b", None]]], pa.large_list(pa.list_(pa.string_view())))[1:],
        pa.array([{"a": 1}, None, {"a": 3}])[1:],
        pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None])[1:],
        pa.array(["a", "b", None]).dictionary_encode()[1:],
    ],
    ids=lambda array: str(array.type),
)
def test_each_layout_of_arrow_keeps_its_values(db, array):
    db.write("t", pa.table({"c": array}))
    db.register("r", pa.table({"c": array}))
    for name in "tr":
        assert [value for (value,) in db.sql(f"SELECT c FROM {name}").rows()] == array.to_pylist()


def test_an_index_is_kept_unless_it_only_numbers_the_rows(db):
    frame = pd.DataFrame({"k": ["a", "b"], "n": [1, 2]})
    for number, (given, names) in enumerate(
        [
            (frame[frame.n > 1], ["k", "n"]),
            (frame.set_index("k", drop=False), ["k", "n"]),
            (frame.set_index(["n", "k"]), ["n", "k"]),
            (frame.set_axis(pd.date_range("2024", periods=2)), ["index", "k", "n"]),
            (frame.groupby("k").agg({"n": ["sum", "max"]}), ["k", "n_sum", "n_max"]),
        ]
    ):
        db.write(f"t{number}", given)
        assert db.sql(f"SELECT * FROM t{number}").columns == names


@pytest.mark.parametrize(
    ("column", "given", "stored"),
    [
        ("INT", [1.0, np.nan], [1, None]),
        ("DECIMAL(10, 2)", [19.99, 5], [Decimal("19.99"), Decimal(5)]),
        ("BIGINT", [2.0**60], [2**60]),
        ("FLOAT", [0.5], [0.5]),
        ("DOUBLE", np.array([0.1], "float32"), [float(np.float32(0.1))]),
        ("TIMESTAMP", [np.nan], [None]),
        ("ARRAY<INT>", [np.nan], [None]),
        ("TIMESTAMPTZ(0)", [LONG_AGO.astimezone(ZoneInfo("Europe/Berlin"))], [LONG_AGO]),
        ("DATE", pd.to_datetime(["2024-05-06"]), [NOON.date()]),
        ("DATE", ["2024-05-06"], [NOON.date()]),
        ("TIMESTAMP(0)", pd.to_datetime([NOON]).as_unit("ns"), [NOON]),
        ("TIMESTAMPTZ", [NOON], [NOON.replace(tzinfo=dt.UTC)]),
        ("BIGINT", [None], [None]),
        ("MAP<STRING, INT>", [{"a": 1, "b": None}, None, {}], [{"a": 1, "b": None}, None, {}]),
        ("MAP<INT, STRING>", [{1: "a"}], [{1: "a"}]),
        ("ROW<a INT, b STRING>", [{"A": 1}], [{"a": 1, "b": None}]),
        ("ARRAY<FLOAT>", [np.array([0.5, 1], "float32")], [[0.5, 1]]),
    ],
)
def test_a_value_that_stays_the_same_takes_its_column_s_type(db, column, given, stored):
    db.sql(f"CREATE TABLE t (c {column})")
    db.write("t", pd.DataFrame({"c": given}))
    assert [value for (value,) in db.sql("SELECT c FROM t").rows()] == stored


@pytest.mark.parametrize(
    ("column", "given"),
    [
        ("INT", [1.5]),
        ("INT", [2**31]),
        ("BIGINT", np.array([2**63], "uint64")),
        ("DOUBLE", [2**53 + 1]),
        ("FLOAT", [1 / 3]),
        ("DECIMAL(10, 2)", [1.005]),
        ("DECIMAL(4, 2)", [100]),
        ("BOOLEAN", [2]),
        ("VARCHAR(2)", ["abc"]),
        ("BYTES", ["cafe"]),
        ("DATE", [NOON]),
        ("TIMESTAMP", [pd.Timestamp(1)]),
        ("TIMESTAMP(0)", [NOON.replace(microsecond=1000)]),
        ("TIMESTAMP", [NOON.replace(tzinfo=dt.UTC)]),
        ("TIMESTAMP", [1_700_000_000]),
        ("ARRAY<INT>", [[1, 2.5]]),
        ("ARRAY<TIMESTAMP(0)>", [[NOON.replace(microsecond=1000)]]),
        ("ROW<a INT>", [{"a": 1, "b": 2}]),
        ("MAP<STRING, INT>", [{"a": 0.5}]),
        ("INT NOT NULL", [np.nan]),
        (None, [1, "one"]),
        (None, pd.Series([NOON.date(), NOON], dtype=object)),
        (None, pd.Series([NOON, NOON.replace(tzinfo=dt.UTC)], dtype=object)),
        (None, [[pd.Timestamp(1)]]),
        (None, [b"a", "b"]),
        (None, [dt.time(1, 2, 3, 4)]),
        (None, [dt.time(1, tzinfo=dt.UTC)]),
        (None, [dt.timedelta(1)]),
        (None, pd.period_range("2024-01", periods=1, freq="M")),
        (None, [1j]),
        (None, [10**40]),
    ],
    ids=str,
)
def test_a_value_that_would_change_is_an_error_that_names_its_column(db, column, given):
    if column:
        db.sql(f'CREATE TABLE t ("My Column" {column})')
    with pytest.raises(headwater.Error, match="'My Column'") as raised:
        db.write("t", pd.DataFrame({"My Column": given}))
    assert raised.value.column == "My Column"
    if column:
        assert rows_of(db) == []
    else:
        with pytest.raises(headwater.NotFoundError):
            rows_of(db)


@pytest.mark.parametrize("values", [pl.Series([1], dtype=pl.Int128), pl.Series([object()])])
def test_a_type_that_arrow_lacks_names_its_column(db, values):
    with pytest.raises(headwater.Error, match="column 'odd'"):
        db.write("t", pl.DataFrame({"odd": values}))


def test_uuids_are_text_and_a_null_row_has_no_values(db):
    db.write("t", pa.table({"id": pa.array([uuid.UUID(int=7).bytes], pa.uuid())}))
    db.write("t", pa.chunked_array([pa.array([None], pa.struct({"id": "string"}))]))
    assert rows_of(db) == [(str(uuid.UUID(int=7)),), (None,)]


def test_columns_go_by_name_and_the_others_take_their_defaults(db):
    db.sql("CREATE TABLE t (order_id INT PRIMARY KEY, n INT DEFAULT 5, note STRING, id STRING)")
    db.write("T", {"Note": ["a"], "Order Id": [1]})
    assert rows_of(db) == [(1, 5, "a", None)]
    for columns, message in [
        ({"order_id": [1], "colour": ["red"]}, "column 'colour': the table has only"),
        ({"order_id": [1], "Order Id": [2]}, "column 'order_id': the rows have it twice"),
        ({"n": [1]}, "column 'order_id'"),
    ]:
        with pytest.raises(headwater.Error, match=message):
            db.write("t", columns)


def test_modes(db):
    def write(mode, day, **more):
        return db.write("t", {"day": [day]}, mode=mode, **more), [d for (d,) in rows_of(db)]

    assert write("error", 1, partition_by="day") == (1, [1])
    assert write("append", 2) == (1, [1, 2])
    assert write("append", 2) == (1, [1, 2, 2])
    assert write("overwrite_partitions", 2) == (1, [1, 2])
    assert write("ignore", 3) == (0, [1, 2])
    assert write("overwrite", 3) == (1, [3])
    with pytest.raises(headwater.AlreadyExistsError):
        write("error", 4)
    with pytest.raises(headwater.ProgrammingError, match="the mode is"):
        write("merge", 4)
    db.write("t", pa.table({"day": pa.array([], "int64")}), mode="overwrite")
    assert rows_of(db) == []


def test_keys_and_options_must_agree_with_the_table(db):
    for _ in range(2):
        db.write("t", ROWS, options={"write-only": True})
    for wrong in [
        {"primary_key": "id"},
        {"partition_by": "id"},
        {"options": {"write-only": False}},
    ]:
        with pytest.raises(headwater.ProgrammingError, match=r"table default.t"):
            db.write("t", ROWS, **wrong)
    assert len(rows_of(db)) == 6


def test_chunks_may_differ_in_their_types(db):
    chunks = [{"n": [1], "s": [np.nan]}, {"n": [1.5], "s": ["a"]}, {"n": [None], "s": [np.nan]}]
    db.write("t", map(pd.DataFrame, chunks))
    assert rows_of(db) == [(1.0, None), (1.5, "a"), (None, None)]
    with pytest.raises(headwater.Error, match="column 'n': a batch has STRING after BIGINT"):
        db.write("u", map(pd.DataFrame, [{"n": [1]}, {"n": ["007"]}]))
    with pytest.raises(headwater.Error, match=r"the columns \(b, a\) after \(a, b\)"):
        db.write("u", map(pd.DataFrame, [{"a": [1], "b": [2]}, {"b": [2], "a": [1]}]))


def test_a_stream_runs_on_the_caller_s_thread_and_its_failure_writes_nothing(db):
    source = sqlite3.connect(":memory:")

    def batches():
        yield pa.record_batch({"n": source.execute("SELECT 1").fetchone()})
        raise KeyError("the source broke")

    db.sql("CREATE TABLE t (n BIGINT)")
    with pytest.raises(KeyError, match="the source broke"):
        db.write("t", pa.RecordBatchReader.from_batches(pa.schema({"n": "int64"}), batches()))
    assert rows_of(db) == []


@pytest.mark.parametrize(
    "data", ["orders.csv", 7, [], [(1, 2)], {}, pd.DataFrame(), pl.Series([1])]
)
def test_what_is_not_rows_is_refused(db, data):
    with pytest.raises(headwater.ProgrammingError):
        db.write("t", data)


def test_a_write_that_is_redone_after_a_conflict_stores_every_row_of_its_stream(warehouse):
    ones = pa.table({"id": range(2000), "n": [1] * 2000})

    def add(number):
        with headwater.connect(warehouse) as db:
            db.write("log", Stream(ones))
            for _ in range(3):
                db.register("s", Stream(ones))
                db.sql(
                    "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = t.n + s.n"
                    " WHEN NOT MATCHED THEN INSERT *"
                )

    with headwater.connect(warehouse) as db, ThreadPoolExecutor(4) as pool:
        db.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT)")
        list(pool.map(add, range(4)))
        assert db.sql("SELECT count(*), min(n), max(n) FROM t").fetchall() == [(2000, 12, 12)]
        assert db.sql("SELECT count(*) FROM log").fetchall() == [(8000,)]


@pytest.mark.parametrize("realtime", [False, True])
def test_changing_a_frame_after_its_write_changes_no_row(db, realtime):
    db.sql(f"CREATE TABLE t (n BIGINT) WITH ('realtime.enabled' = '{realtime}')")
    numbers = np.array([1])
    frame = pa.table({"n": numbers})
    db.write("t", frame)
    numbers[0] = 2
    with db.transaction():
        db.write("t", frame)
        numbers[0] = 3
    with db.writer("t") as writer:
        writer.write(frame)
        numbers[0] = 4
    assert rows_of(db) == [(1,), (2,), (3,)]


def test_a_registered_frame_is_not_copied_and_can_be_replaced(db):
    frame = pa.table({"n": range(100)})
    db.register("Incoming", frame)
    seen = db.sql("SELECT n FROM incoming").arrow()
    assert seen["n"].chunk(0).buffers()[1].address == frame["n"].chunk(0).buffers()[1].address
    db.register("incoming", {"took": [dt.timedelta(1)], "clock": [dt.time(1, 2, 3, 4)]})
    assert rows_of(db, "incoming") == [(dt.timedelta(1), dt.time(1, 2, 3, 4))]
    db.unregister("incoming")
    with pytest.raises(headwater.NotFoundError):
        rows_of(db, "incoming")
    db.sql("CREATE TEMPORARY TABLE kept AS SELECT 1")
    with pytest.raises(headwater.AlreadyExistsError):
        db.register("kept", frame)
    assert rows_of(db, "kept") == [(1,)]


def test_a_stream_goes_in_and_out_in_bounded_memory(run):
    grown, count = run("""
        import os, resource, pyarrow as pa
        db = headwater.connect(path, memory_limit="64m")
        def batches(count):
            for _ in range(count):
                yield pa.record_batch({"blob": [os.urandom(1 << 17) for _ in range(32)]})
        def peak(count):
            db.write("t", batches(count), mode="overwrite", options={"file.compression": "none"})
            rows = sum(batch.num_rows for batch in db.sql("SELECT * FROM t"))
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, rows
        (before, _), (after, rows) = peak(16), peak(128)
        print(after - before, rows, sep="\\n")
    """)
    assert int(count) == 128 * 32
    assert int(grown) < 200, "of 512 MiB"
