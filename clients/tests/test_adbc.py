"""ADBC, which reads and writes Arrow through binary `COPY`."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi


@pytest.fixture
def adbc(server):
    with dbapi.connect(server.url) as connection:
        yield connection


def test_arrow_goes_in_and_comes_out(adbc):
    rows = pa.table(
        {
            "id": pa.array([1, 2], pa.int64()),
            "small": pa.array([-1, None], pa.int16()),
            "x": [0.1, None],
            "truth": [True, None],
            "s": ["é", ""],
            "raw": [b"\0", None],
            "day": [date(2026, 1, 5), None],
            "at": [datetime(2026, 1, 5, 9, 30, 0, 1), None],
            "zoned": [datetime(2026, 1, 5, tzinfo=UTC), None],
            "numbers": pa.array([[1, None], None], pa.list_(pa.int32())),
        }
    )
    with adbc.cursor() as cursor:
        assert cursor.adbc_ingest("t", rows) == 2
        adbc.commit()
        cursor.execute("SELECT * FROM t ORDER BY id")
        assert cursor.fetch_arrow_table() == rows
        cursor.execute("SELECT s, 1.50 FROM t WHERE id = $1", (1,))
        assert cursor.fetchall() == [("é", "1.50")]
        cursor.execute("SELECT * FROM t WHERE false")
        assert cursor.fetch_arrow_table().schema == rows.schema
        cursor.execute("SELECT value FROM range(0, 100000)")
        assert cursor.fetch_arrow_table().num_rows == 100_000


def test_lists_objects(adbc, shop):
    [catalog] = adbc.adbc_get_objects().read_all().to_pylist()
    schemas = {
        own["db_schema_name"]: own["db_schema_tables"] for own in catalog["catalog_db_schemas"]
    }
    assert sorted(schemas) == ["archive", "default"]
    tables = {own["table_name"]: own for own in schemas["default"]}
    assert {name: own["table_type"] for name, own in tables.items()} == {
        "orders": "table",
        "large": "view",
    }
    keys = [
        own
        for own in tables["orders"]["table_constraints"]
        if own["constraint_type"] == "PRIMARY KEY"
    ]
    assert sorted(keys[0]["constraint_column_names"]) == ["id", "region"]
    assert adbc.adbc_get_table_schema("large").names == ["id", "total"]
