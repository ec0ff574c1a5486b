"""Tables written by older releases of Java Paimon, from the folder that PAIMON_FIXTURES names."""

import json
import os
from pathlib import Path

import pytest

from engines.tables import EngineError, Table
from engines.values import bag, plain_time

FOLDER = os.environ.get("PAIMON_FIXTURES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="PAIMON_FIXTURES is not set")

RECORDED = [
    "append_complex_data",
    "append_table_with_alter_table",
    "append_with_bitmap",
    "append_with_multiple_ts_precision_and_timezone",
    "pk_dv_index_in_data_no_external",
    "pk_table_partial_update",
    "pk_table_scan_and_read_dv",
    "pk_table_scan_and_read_first_row",
    "pk_table_with_mor",
]
UNRECORDED = [
    "append_table_alter_table_with_cast",
    "append_table_with_rt_branch",
    "append_with_cast_timestamp",
]
REFUSED = {"append_10": r"(?i)\borc\b", "data_evolution_with_dense_stats": "data-evolution"}


@pytest.fixture
def warehouse(tmp_path):
    """Links to the databases, so that no engine can add one to the fixtures' own folder."""
    for database in Path(FOLDER, "warehouse").resolve().iterdir():
        (tmp_path / database.name).symlink_to(database)
    return tmp_path


def fixture_table(name):
    return Table({}, name=name, database=name)


def recorded_rows(table):
    def plain(value, root):
        if value is None:
            return None
        if root == "TIMESTAMP":
            return plain_time(value)
        return value.removeprefix("0x") if root == "BYTES" else value

    path = Path(FOLDER, "warehouse-rows", f"{table.database}.{table.name}.jsonl")
    records = map(json.loads, path.read_text().splitlines())
    return [[plain(record[c], table.type_of(c).root) for c in table.columns] for record in records]


@pytest.mark.parametrize("name", RECORDED)
def test_recorded_rows(headwater, java, name):
    table = java.describe(fixture_table(name))
    assert bag(headwater.read(table)) == bag(recorded_rows(table))


@pytest.mark.parametrize("name", RECORDED + UNRECORDED)
def test_rows_agree_with_java(headwater, java, name):
    table = java.describe(fixture_table(name))
    expected = java.read(table)
    assert expected
    assert bag(headwater.read(table)) == bag(expected)


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_its_cause(headwater, name):
    with pytest.raises(EngineError, match=REFUSED[name]):
        headwater.run(f"SELECT * FROM {name}.{name}")
