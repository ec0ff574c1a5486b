"""A streaming Java job sees the same changes whether Java or headwater produced them."""

import pytest
from modes import VECTORS

from engines.tables import Table, Where

BASE = Table({"id": "INT", "n": "INT"}, key=("id",), options={"bucket": "2"})
LOOKUP = {"changelog-producer": "lookup"}
SUM = {"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"}

PRODUCERS = {
    "none": {},
    "input": {"changelog-producer": "input"},
    "lookup": LOOKUP,
    "lookup_vectors": LOOKUP | VECTORS,
    "lookup_aggregation": LOOKUP | SUM,
    "lookup_first_row": LOOKUP | {"merge-engine": "first-row"},
    "full_compaction": {"changelog-producer": "full-compaction"},
}


def write_history(engine, table):
    def catch_up():
        if table.options.get("changelog-producer") == "full-compaction":
            engine.compact(table)

    engine.create(table)
    for rows in [[[1, 10], [2, 20], [3, 30]], [[2, 21], [4, 40], [2, 22]]]:
        engine.insert(table, rows)
        catch_up()
    if "merge-engine" not in table.options:
        engine.delete(table, Where("id", "=", [3]))
        catch_up()


def by_key(changes):
    """Only the changes of one key have an order."""
    return sorted(changes, key=lambda change: change[1][0])


@pytest.mark.parametrize("producer", PRODUCERS)
def test_java_streams_our_changelog(headwater, java, producer):
    ours = BASE.with_options(PRODUCERS[producer]).named("ours")
    theirs = ours.named("theirs")
    write_history(headwater, ours)
    write_history(java, theirs)
    expected = by_key(java.stream(theirs))
    assert {row[0] for _, row in expected} == {1, 2, 3, 4}
    assert by_key(java.stream(ours)) == expected


def test_lookup_sees_the_other_engines_rows(pair, java):
    first, second = pair
    table = BASE.with_options(LOOKUP)
    first.create(table)
    first.insert(table, [[1, 10]])
    second.insert(table, [[1, 11]])
    assert java.stream(table) == [["+I", [1, 10]], ["-U", [1, 10]], ["+U", [1, 11]]]


def test_java_streams_appends_once_despite_compaction(headwater, java):
    table = Table(BASE.columns, options={"compaction.min.file-num": "2"})
    headwater.create(table)
    headwater.insert(table, [[1, 10]], [[2, 20]], [[3, 30]])
    headwater.compact(table)
    assert java.stream(table) == [["+I", [1, 10]], ["+I", [2, 20]], ["+I", [3, 30]]]
