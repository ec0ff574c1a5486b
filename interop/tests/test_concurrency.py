"""headwater beside a Java job that keeps committing, on a local disk."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import pytest
from modes import MODES, batch

from engines.values import bag

COMMITS = 30


@pytest.mark.parametrize("mode", ["fixed", "dynamic", "vectors", "append"])
def test_compacting_beside_a_java_writer(headwater, java, mode):
    table = MODES[mode].with_options({"write-only": "true"})
    commits = [batch(range(n, n + 6), n) for n in range(COMMITS)]
    java.create(table)
    java.insert(table, *commits[:2])

    changes = [[["+I", row] for row in rows] for rows in commits[2:]]
    with ThreadPoolExecutor(max_workers=1) as pool:
        writing = pool.submit(java.write, table, *changes, pause_ms=100)
        while not writing.done():
            headwater.compact(table)
        writing.result()
    headwater.compact(table)

    kinds = [snapshot["kind"] for snapshot in java.snapshots(table)]
    assert kinds.count("APPEND") == COMMITS
    assert "APPEND" in kinds[kinds.index("COMPACT") :], "no compaction overlapped the writer"
    expected = [row for rows in commits for row in rows]
    if table.key:
        expected = {row[1]: row for row in expected}.values()
    assert bag(java.read(table)) == bag(expected)
    assert bag(headwater.read(table)) == bag(expected)


@pytest.mark.parametrize("mode", ["vectors", "append"])
def test_a_server_maintains_what_java_only_writes(headwater, java, mode):
    table = MODES[mode].with_options({"write-only": "true"})
    streamed = replace(MODES["fixed"], name="streamed")
    commits = [batch(range(6 * n, 6 * n + 6), n) for n in range(12)]
    expected = bag([row for rows in commits for row in rows])
    java.create(table)
    java.create(streamed)
    with headwater.serving():
        for own in streamed, table:
            java.write(own, *([["+I", row] for row in rows] for rows in commits), pause_ms=50)
        deadline = time.monotonic() + 60
        # With vectors, Java sees a row only once it has been compacted.
        while len(java.files(table)) >= 12 or bag(java.read(table)) != expected:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    assert bag(headwater.read(table)) == bag(java.read(streamed)) == expected
    # A stream that compacts by itself would fail if its files had gone.
    assert len(headwater.query("SELECT DISTINCT commit_user FROM streamed$snapshots")) == 1


@pytest.mark.parametrize("mode", ["append", "fixed", "vectors"])
def test_no_acknowledged_commit_is_lost_in_a_race(headwater, java, tmp_path, mode):
    table = MODES[mode]
    each = int(os.environ.get("RACE_COMMITS", "120")) // 2
    ours, theirs = ([[part, n, n] for n in range(each)] for part in "ab")
    script = tmp_path / "inserts.sql"
    script.write_text("".join(f"INSERT INTO t VALUES {tuple(row)};\n" for row in ours))
    # Java gives up after ten lost races in a row, and then has acknowledged nothing.
    # It also waits longer after each, and would soon leave the table to us.
    eager = {"commit.min-retry-wait": "1 ms", "commit.max-retry-wait": "5 ms"}
    headwater.create(table.with_options({"commit.max-retries": "10000"} | eager))
    java.insert(table, theirs[:1])

    with ThreadPoolExecutor(max_workers=1) as pool:
        writing = pool.submit(java.insert, table, *([row] for row in theirs[1:]))
        headwater.run_file(script)
        writing.result()

    users = [row["commit_user"] for row in headwater.query("SELECT * FROM t$snapshots")]
    turns = sum(a != b for a, b in pairwise(users))
    print(f"{len(users)} snapshots, whose writer changed {turns} times")
    assert turns > 4, "the writers did not overlap"
    assert bag(java.read(table)) == bag(ours + theirs)
    assert bag(headwater.read(table)) == bag(ours + theirs)
    headwater.verify(table)


@pytest.mark.parametrize("mode", ["vectors", "dynamic_vectors"])
def test_an_insert_leaves_the_level_0_of_other_partitions_to_their_writer(headwater, java, mode):
    table = MODES[mode].with_options({"write-only": "true"})
    java.create(table)
    java.insert(table, [["b", 1, 1]])
    headwater.run("ALTER TABLE t SET TBLPROPERTIES ('write-only' = 'false')")
    headwater.insert(table, [["a", 2, 2]])
    waiting = headwater.query("SELECT partition FROM t$files WHERE level = 0")
    assert [row["partition"] for row in waiting] == ["{b}"]
