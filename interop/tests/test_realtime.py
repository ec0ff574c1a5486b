"""Java reads what a flush commits, and its maintenance makes no row appear twice or vanish."""

import json
from pathlib import Path

import pytest
from modes import MODES, Model, batch

from engines.values import bag


@pytest.mark.parametrize("kind", ["fixed", "dynamic_vectors", "append_vectors"])
def test_rows_come_once_across_java_compaction_and_expiry(headwater, java, kind):
    table = MODES[kind].with_options({"realtime.enabled": "true"})
    model = Model(table)
    headwater.create(table)
    for round_number in range(2):
        model.insert(headwater, batch(range(round_number * 10, 30), round_number))
        headwater.call("flush", table)
    assert bag(java.read(table)) == bag(model.rows)

    model.insert(java, batch(range(40, 45), 2))
    flushed = list(model.rows)
    model.insert(headwater.killed(), batch(range(5, 50), 3))
    java.compact(table)
    java.expire(table)
    assert bag(java.read(table)) == bag(flushed)
    assert bag(headwater.read(table)) == bag(model.rows)

    headwater.call("flush", table)
    java.expire(table)
    assert len(java.snapshots(table)) == 1
    for engine in (headwater, java):
        assert bag(engine.read(table)) == bag(model.rows)


@pytest.mark.parametrize("kind", ["append", "append_vectors"])
def test_an_unflushed_delete_finds_the_row_that_java_has_moved(headwater, java, kind):
    table = MODES[kind].with_options({"realtime.enabled": "true"})
    headwater.create(table)
    for _ in range(2):
        java.insert(table, batch(range(20), 0))
    headwater.killed().run("DELETE FROM t WHERE id < 5")
    headwater.killed().insert(table, batch([1], 0))
    expected = bag([*batch(range(5, 20), 0) * 2, *batch([1], 0)])

    before = {file["file_path"] for file in headwater.query("SELECT * FROM t$files")}
    java.compact(table)
    java.expire(table)
    assert before.isdisjoint(file["file_path"] for file in headwater.query("SELECT * FROM t$files"))
    assert len(java.read(table)) == 40
    assert bag(headwater.read(table)) == expected

    headwater.call("flush", table)
    for engine in (headwater, java):
        assert bag(engine.read(table)) == expected


@pytest.mark.parametrize("kind", ["fixed", "append"])
def test_both_kinds_of_offset_survive_java_compaction_and_expiry(
    headwater, java, warehouse, tmp_path, kind
):
    table = MODES[kind].with_options({"realtime.enabled": "true"})
    headwater.create(table)

    def ingest_from_the_start(ids, n):
        """The id is also the source's offset. A row that is applied again shows its new `n`."""
        lines = (json.dumps(dict(zip(table.columns, row, strict=True))) for row in batch(ids, n))
        source = tmp_path / "source.json"
        source.write_text("\n".join(lines))
        headwater.ingest(table, source, "--offset-column", "id", "--source", "feed")
        headwater.call("flush", table)

    def offsets():
        [store] = headwater.query("SELECT committed_offset, next_offset FROM t$realtime")
        [source] = headwater.query("SELECT last_offset, snapshot_offset FROM t$offsets")
        return [*store.values(), *source.values()]

    def latest_properties():
        snapshot = warehouse / f"default.db/t/snapshot/snapshot-{java.latest_snapshot(table)}"
        return json.loads(snapshot.read_text()).get("properties") or {}

    def bucket_offsets():
        entries = json.loads(Path(latest_properties()["realtime.offsets"]).read_text())["offsets"]
        return {(entry["partition"]["part"], entry["bucket"]): entry["offset"] for entry in entries}

    ingest_from_the_start(range(100, 110), 0)
    ingest_from_the_start(range(100, 120), 0)
    before = bucket_offsets()
    assert offsets() == [20, 20, 119, 119]

    java.insert(table, batch([1, 2], 1))
    java.compact(table)
    java.expire(table)
    java.remove_orphans(table)
    assert java.snapshots(table)[0]["id"] > 1
    assert "realtime.offsets" not in latest_properties()
    assert offsets() == [20, 20, 119, 119]

    ingest_from_the_start(range(100, 121), 2)
    java.expire(table)
    assert len(java.snapshots(table)) == 1
    assert offsets() == [21, 21, 120, 120]
    moved = {bucket: end for bucket, end in bucket_offsets().items() if before.get(bucket) != end}
    assert list(moved.values()) == [21]
    assert bucket_offsets() == before | moved
    expected = batch(range(100, 120), 0) + batch([1, 2], 1) + batch([120], 2)
    for engine in (headwater, java):
        assert bag(engine.read(table)) == bag(expected)


def test_java_streams_every_insert_once_the_shell_has_ended(headwater, java):
    table = MODES["append"].with_options({"realtime.enabled": "true"})
    headwater.create(table)
    headwater.run(
        "INSERT INTO t VALUES ('a', 1, 0), ('a', 2, 0)",
        "DELETE FROM t WHERE id = 1",
        "INSERT INTO t VALUES ('a', 3, 0)",
    )
    assert bag(java.read(table)) == bag([["a", 2, 0], ["a", 3, 0]])
    assert sorted(row[1] for _, row in java.stream(table)) == [1, 2, 3]
