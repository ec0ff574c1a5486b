"""headwater as the compactor of a table that a write-only Java job keeps committing to."""

from concurrent.futures import ThreadPoolExecutor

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
