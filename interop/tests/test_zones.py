"""Tables that a JVM outside UTC has written."""

import pytest

from engines.java import Java, start_jvm
from engines.tables import EngineError, Table
from engines.values import bag

INSTANT = "TIMESTAMP(6) WITH LOCAL TIME ZONE"
TIMES = ["2024-01-15T12:00:00", "2024-07-15T23:30:00.000001", "1999-12-31T23:59:59"]
ROWS = [[n, time] for n, time in enumerate(TIMES)]


@pytest.fixture(scope="module", params=["Asia/Shanghai", "America/New_York", "GMT+08:00"])
def jvm_abroad(request):
    with start_jvm(request.param) as running:
        yield running


@pytest.fixture
def java(jvm_abroad, warehouse):
    return Java(jvm_abroad, warehouse)


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
@pytest.mark.parametrize("other", [INSTANT, "TIMESTAMP(6)"], ids=["instants", "both"])
def test_times_survive_our_compaction(headwater, java, file_format, other):
    options = {"file.format": file_format, "bucket": "1"}
    table = Table({"id": "INT", "v": INSTANT, "w": other}, key=("id",), options=options)
    rows = [[n, time, time] for n, time in ROWS]
    java.create(table)
    java.insert(table, rows[::2], rows[1:])
    assert bag(headwater.read(table)) == bag(rows)
    headwater.compact(table)
    assert bag(java.read(table)) == bag(rows)


def test_folders_that_are_named_by_the_zone_are_read_and_not_written(headwater, java):
    options = {"partition.legacy-name": "false"}
    table = Table({"id": "INT", "v": INSTANT}, partition=("v",), options=options)
    java.create(table)
    java.insert(table, ROWS)
    assert bag(headwater.read(table)) == bag(ROWS)
    with pytest.raises(EngineError, match="a zone other than UTC"):
        headwater.insert(table, ROWS)
    assert bag(java.read(table)) == bag(ROWS)


def test_an_orc_file_that_leaves_its_zone_open_asks_for_it(headwater, warehouse, monkeypatch):
    table = Table({"id": "INT", "v": INSTANT}, options={"file.format": "orc"})
    # Its bounds are both in winter, as they would be from Bogota.
    rows = [*ROWS, [3, "2025-01-01T00:00:00"]]
    with start_jvm("America/New_York") as jvm:
        Java(jvm, warehouse).create(table)
        Java(jvm, warehouse).insert(table, rows)
    monkeypatch.setenv("TZ", "UTC")
    with pytest.raises(EngineError, match="set TZ"):
        headwater.read(table)
    monkeypatch.setenv("TZ", "America/New_York")
    assert bag(headwater.read(table)) == bag(rows)
