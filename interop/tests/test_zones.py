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
@pytest.mark.parametrize("column", [INSTANT, "TIMESTAMP(6)"], ids=["instant", "plain"])
def test_times_survive_our_compaction(headwater, java, file_format, column):
    options = {"file.format": file_format, "bucket": "1"}
    table = Table({"id": "INT", "v": column}, key=("id",), options=options)
    java.create(table)
    java.insert(table, ROWS[::2], ROWS[1:])
    assert bag(headwater.read(table)) == bag(ROWS)
    headwater.compact(table)
    assert bag(java.read(table)) == bag(ROWS)


def test_folders_that_are_named_by_the_zone_are_read_and_not_written(headwater, java):
    options = {"partition.legacy-name": "false"}
    table = Table({"id": "INT", "v": INSTANT}, partition=("v",), options=options)
    java.create(table)
    java.insert(table, ROWS)
    assert bag(headwater.read(table)) == bag(ROWS)
    with pytest.raises(EngineError, match="a zone other than UTC"):
        headwater.insert(table, ROWS)
    assert bag(java.read(table)) == bag(ROWS)
