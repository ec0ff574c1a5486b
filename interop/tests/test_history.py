"""Snapshots, tags, branches and rollback made by one engine and used by the other."""

import pytest
from modes import MODES, Model, batch

from engines.values import bag

pytestmark = pytest.mark.parametrize(
    "table", [MODES["fixed"], MODES["vectors"]], ids=["merged", "vectors"]
)


@pytest.fixture
def tagged(pair, table):
    """A table whose tag `v1` holds `batch(range(4), 0)`, and which has changed since."""
    first, _ = pair
    model = Model(table)
    first.create(table)
    model.insert(first, batch(range(4), 0))
    first.create_tag(table, "v1")
    model.insert(first, batch([3, 4], 1))
    return model


def test_time_travel(pair, java, pypaimon, table, tagged):
    first, second = pair
    snapshot, rows = java.latest_snapshot(table), tagged.rows
    tagged.delete(first, [0])
    for reader in (second, pypaimon):
        assert bag(reader.read(table, version="v1")) == bag(batch(range(4), 0))
        assert bag(reader.read(table, version=snapshot)) == bag(rows)


def test_branch(pair, table, tagged):
    first, second = pair
    branch = table.branch("b")
    first.create_branch(table, "b", "v1")
    first.insert(branch, batch([0], 7))
    second.insert(branch, batch([1], 8))
    expected = batch([0], 7) + batch([1], 8) + batch([2, 3], 0)
    for engine in pair:
        assert bag(engine.read(branch)) == bag(expected)
    assert bag(second.read(table)) == bag(tagged.rows)

    second.fast_forward(table, "b")
    assert bag(first.read(table)) == bag(expected)


def test_writing_after_rollback(pair, java, table, tagged):
    first, second = pair
    snapshot, rows = java.latest_snapshot(table), tagged.rows
    first.insert(table, batch([8], 2), batch([9], 3))
    first.rollback(table, snapshot)
    assert java.latest_snapshot(table) == snapshot
    second.insert(table, batch([10], 4))
    for engine in pair:
        assert bag(engine.read(table)) == bag(rows + batch([10], 4))


def test_system_tables_agree_with_java(headwater, java, table, tagged):
    snapshots = headwater.query("SELECT snapshot_id, commit_kind FROM t$snapshots ORDER BY 1")
    assert snapshots == [
        {"snapshot_id": s["id"], "commit_kind": s["kind"]} for s in java.snapshots(table)
    ]
    files = headwater.query("SELECT bucket, level, record_count FROM t$files")
    assert bag([f["bucket"], f["level"], f["record_count"]] for f in files) == bag(
        [f["bucket"], f["level"], f["rows"]] for f in java.files(table)
    )
    assert headwater.query("SELECT tag_name FROM t$tags") == [{"tag_name": "v1"}]
