"""One engine's expiry and orphan removal lose nothing that the other wrote."""

import os
import time

import pytest
from modes import MODES, Model, batch

from engines.values import bag

TABLES = {
    "fixed": MODES["fixed"],
    "dynamic_vectors": MODES["dynamic_vectors"],
    "append_vectors": MODES["append_vectors"],
    "changelog": MODES["fixed"].with_options({"changelog-producer": "lookup"}),
    "indexed": MODES["vectors"].with_options({"pk-btree.index.columns": "n"}),
}
TWO_DAYS = 2 * 24 * 3600


def age(folder):
    then = time.time() - TWO_DAYS
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


def names(folder, pattern):
    return {path.name for path in folder.rglob(pattern) if path.is_file()}


@pytest.mark.parametrize("kind", TABLES)
def test_tags_and_branches_survive(pair, java, warehouse, kind):
    writer, cleaner = pair
    table = TABLES[kind]
    model = Model(table)
    writer.create(table)
    model.insert(writer, batch(range(20), 0))
    model.delete(writer, [2, 3])
    writer.create_tag(table, "v1")
    tagged = model.rows
    writer.create_branch(table, "b", "v1")
    writer.insert(table.branch("b"), batch([50], 5))
    model.insert(writer, batch(range(10, 30), 1))
    writer.compact(table)
    model.delete(writer, [4, 25])

    cleaner.expire(table)
    assert len(java.snapshots(table)) == 1
    stray = next(warehouse.rglob("bucket-0")) / "data-stray-0.parquet"
    stray.write_bytes(b"never committed")
    age(warehouse)
    cleaner.remove_orphans(table)

    assert not stray.exists()
    assert {file["name"] for file in java.indexes(table, "btree")} <= names(warehouse, "index-*")
    for engine in pair:
        assert bag(engine.read(table)) == bag(model.rows)
        assert bag(engine.read(table, version="v1")) == bag(tagged)
        assert bag(engine.read(table.branch("b"))) == bag(tagged + batch([50], 5))


@pytest.mark.parametrize("kind", TABLES)
def test_expiry_leaves_exactly_the_live_files(pair, java, warehouse, kind):
    writer, cleaner = pair
    table = TABLES[kind]
    model = Model(table)
    writer.create(table)
    # Partition `b` is written once, so that compaction can move its files up without a rewrite.
    model.insert(writer, batch(range(20), 0))
    model.insert(writer, batch(range(0, 30, 2), 1))
    writer.compact(table)
    cleaner.expire(table)
    assert names(warehouse, "data-*") == {file["name"] for file in java.files(table)}
    assert bag(writer.read(table)) == bag(model.rows)


@pytest.mark.parametrize("kind", TABLES)
def test_java_finds_no_orphan_of_ours(headwater, java, warehouse, kind):
    table = TABLES[kind]
    model = Model(table)
    headwater.create(table)
    model.insert(headwater, batch(range(20), 0))
    model.insert(headwater, batch(range(10, 30), 1))
    model.delete(headwater, [4, 25])
    headwater.compact(table)
    before = names(warehouse, "*")
    age(warehouse)
    java.remove_orphans(table)
    assert names(warehouse, "*") == before


def test_our_expiry_waits_for_a_java_consumer(headwater, java):
    table = MODES["fixed"]
    java.create(table)
    java.insert(table, batch([0], 0), batch([0], 1))
    java.stream(table, consumer="job")
    headwater.insert(table, batch([0], 2), batch([0], 3))
    headwater.expire(table)
    assert [snapshot["id"] for snapshot in java.snapshots(table)] == [3, 4]
    assert java.stream(table, consumer="job") == [["+I", ["a", 0, 2]], ["+I", ["a", 0, 3]]]
