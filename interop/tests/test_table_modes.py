"""Java and headwater take turns at writing to and compacting one table."""

import pytest
from modes import MODES, Model, batch, java_can_delete, key_table

from engines.tables import Table, Where
from engines.values import bag


@pytest.mark.parametrize("mode", MODES)
def test_taking_turns(pair, headwater, java, mode):
    table = MODES[mode]
    model = Model(table)
    pair[0].create(table)
    for turn in range(4):
        writer, reader = pair[turn % 2], pair[1 - turn % 2]
        model.insert(writer, batch(range(turn * 10, turn * 10 + 30), turn))
        if writer is headwater or java_can_delete(table):
            model.delete(writer, [turn, turn * 10 + 15])
        assert bag(reader.read(table)) == bag(model.rows), f"turn {turn}"
        if turn >= 2:
            writer.compact(table)
            assert bag(reader.read(table)) == bag(model.rows), f"compaction in turn {turn}"
    snapshots, files = java.snapshots(table), java.files(table)
    assert snapshots[-1]["total_rows"] == sum(file["rows"] for file in files)
    if table.key:
        assert snapshots[-1]["total_rows"] == len(model.rows)


@pytest.mark.parametrize("mode", MODES)
def test_python_peers_read(headwater, pypaimon, paimon_rust, mode):
    table = MODES[mode]
    model = Model(table)
    headwater.create(table)
    model.insert(headwater, batch(range(30), 0))
    model.insert(headwater, batch(range(20, 40), 1))
    model.delete(headwater, [3, 25])
    assert bag(paimon_rust.read(table)) == bag(model.rows)
    # pypaimon 2.1.0 rejects every 64-bit vector, Java's too.
    if not mode.endswith("_64"):
        assert bag(pypaimon.read(table)) == bag(model.rows)


@pytest.mark.parametrize("mode", ["fixed", "dynamic", "append", "append_bucketed"])
def test_taking_turns_with_pypaimon(headwater, pypaimon, mode):
    table = MODES[mode]
    model = Model(table)
    headwater.create(table)
    for turn, writer in enumerate([pypaimon, headwater, pypaimon]):
        model.insert(writer, batch(range(turn * 10, turn * 10 + 30), turn))
    assert bag(headwater.read(table)) == bag(model.rows)
    headwater.compact(table)
    assert bag(pypaimon.read(table)) == bag(model.rows)


@pytest.mark.parametrize("mode", ["fixed", "vectors", "append", "append_vectors"])
def test_java_reads_update_and_merge(headwater, java, mode):
    table = MODES[mode]
    java.create(table)
    java.insert(table, batch(range(4), 0))
    headwater.run(
        "UPDATE t SET n = n + 7 WHERE id = 1",
        """MERGE INTO t USING (VALUES ('a', 0, 5), ('a', 2, -1), ('b', 9, 9)) s(part, id, n)
           ON t.part = s.part AND t.id = s.id
           WHEN MATCHED AND s.n < 0 THEN DELETE
           WHEN MATCHED THEN UPDATE SET n = s.n
           WHEN NOT MATCHED THEN INSERT (part, id, n) VALUES (s.part, s.id, s.n)""",
    )
    assert bag(java.read(table)) == bag([["a", 0, 5], ["b", 1, 7], ["b", 3, 0], ["b", 9, 9]])


@pytest.mark.parametrize("mode", ["fixed", "vectors", "append", "append_vectors"])
def test_overwrite_replaces_only_its_partitions(pair, mode):
    first, second = pair
    table = MODES[mode]
    first.create(table)
    first.insert(table, batch(range(4), 0))
    second.overwrite(table, [["a", 8, 1]])
    first.insert(table, [["a", 0, 2]])
    for engine in pair:
        assert bag(engine.read(table)) == bag([["a", 0, 2], ["a", 8, 1], *batch([1, 3], 0)])


@pytest.mark.parametrize("mode", ["dynamic_vectors", "append"])
def test_java_writes_after_truncate(headwater, java, mode):
    table = MODES[mode]
    java.create(table)
    java.insert(table, batch(range(20), 0))
    headwater.run("TRUNCATE TABLE t")
    assert java.read(table) == []
    java.insert(table, batch([5], 1))
    assert headwater.read(table) == batch([5], 1)


@pytest.mark.parametrize("mode", ["append", "append_bucketed", "append_vectors"])
def test_compacting_the_other_engines_small_files(pair, java, mode):
    writer, compactor = pair
    table = MODES[mode].with_options({"write-only": "true"})
    model = Model(table)
    writer.create(table)
    for n in range(5):
        model.insert(writer, batch(range(20), n))
    if java_can_delete(table):
        model.delete(writer, [3, 4])
    before = len(java.files(table))
    compactor.compact(table)
    assert len(java.files(table)) == before // 5
    assert bag(writer.read(table)) == bag(model.rows)


def test_automatic_compaction_and_manifest_merging(pair, java):
    table = key_table({"bucket": "1", "manifest.merge-min-count": "4"})
    pair[0].create(table)
    for turn, writer in enumerate(pair):
        writer.insert(table, *(batch([0, 2 * n], n) for n in range(turn * 12, turn * 12 + 12)))
        assert len(java.files(table)) < 8
    expected = batch([0], 23) + [["a", 2 * n, n] for n in range(1, 24)]
    for engine in pair:
        assert bag(engine.read(table)) == bag(expected)


def test_key_lookup_finds_its_bucket(pair):
    writer, reader = pair
    table = Table({"a": "STRING", "b": "INT"}, key=("a",), options={"bucket": "7"})
    writer.create(table)
    writer.insert(table, [[f"key-number-{i}", i] for i in range(50)])
    wanted = [[f"key-number-{i}", i] for i in (3, 17, 42)]
    assert bag(reader.read(table, Where("a", "IN", [row[0] for row in wanted]))) == bag(wanted)


def test_java_writes_after_rescale(headwater, java):
    table = MODES["fixed"]
    model = Model(table)
    java.create(table)
    model.insert(java, batch(range(60), 0))
    headwater.alter(table, "set", "bucket", "5")
    headwater.call("rescale", table, bucket_num=5)
    assert {file["bucket"] for file in java.files(table)} == set(range(5))
    model.insert(java, batch(range(30), 1))
    assert bag(java.read(table)) == bag(model.rows)


@pytest.mark.parametrize("mode", MODES)
def test_verify_accepts_java_tables(headwater, java, mode):
    table = MODES[mode]
    model = Model(table)
    java.create(table)
    model.insert(java, batch(range(30), 0))
    model.insert(java, batch(range(20, 40), 1))
    if java_can_delete(table):
        model.delete(java, [3, 25])
    headwater.verify(table)
    assert bag(headwater.read(table)) == bag(model.rows)
