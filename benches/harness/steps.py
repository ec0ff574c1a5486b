"""Timed and checked steps that several scenarios share."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from statistics import mean, median

from .data import Answers, Lookup
from .engines.base import Engine, Reply
from .engines.headwater import Headwater
from .report import RunError
from .tables import Rows, Table, Value

SMALL = Table(
    "small",
    {"o_orderkey": "BIGINT", "o_custkey": "BIGINT", "o_comment": "STRING"},
    key=["o_orderkey"],
)
# One file in each partition, so that a table of any number of files is quick to make.
MANY_FILES = Table(
    "many",
    {"part": "BIGINT", "id": "BIGINT", "note": "STRING"},
    key=["part", "id"],
    partition=["part"],
)


def check(what: str, rows: Rows, expected: Rows) -> None:
    """Fails unless the rows are the expected ones, in any order."""
    for found, wanted in zip_longest(sorted(rows), sorted(expected)):
        if found != wanted:
            raise RunError(
                f"wrong answer to {what}: {len(rows)} rows for {len(expected)};"
                f" {found} stands where {wanted} belongs"
            )


def typical(query: Callable[[], Reply], runs: int = 5) -> Reply:
    """The median time of a query, after one run that warms it up, with its last rows."""
    replies = [query() for _ in range(runs + 1)][1:]
    return Reply(median(reply.seconds for reply in replies), replies[-1].rows)


def lookups(engine: Engine, table: str, cases: Iterable[Lookup]) -> float:
    """The median time of these lookups, each made once."""
    times = []
    for case in cases:
        reply = engine.lookup(table, case.where)
        check(f"the lookup of {case.where}", reply.rows, case.rows)
        times.append(reply.seconds)
    return median(times)


def reads(engine: Engine, table: str, answers: Answers) -> dict[str, float]:
    """The times of the workload's three reads."""
    scan = typical(lambda: engine.scan(table))
    check("the scan", scan.rows, answers.scan)
    return {
        "scan": scan.seconds,
        "key": lookups(engine, table, answers.key),
        "secondary": lookups(engine, table, answers.secondary),
    }


def small_row(key: int) -> list[Value]:
    return [key, key % 7, f"row {key}"]


def small_lookup(key: int) -> Lookup:
    return Lookup({"o_orderkey": key}, [[str(value) for value in small_row(key)]])


def commits(engine: Engine, table: str = SMALL.name) -> float:
    """The mean time of 100 one-row inserts into a new table."""
    keys = range(100)
    engine.create(replace(SMALL, name=table))
    seconds = mean(engine.insert(table, small_row(key)).seconds for key in keys)
    engine.settle(table)
    lookups(engine, table, map(small_lookup, keys[::11]))
    return seconds


def write_partitions(engine: Headwater, count: int, verb: str = "INTO") -> None:
    """Writes the first `count` partitions of `MANY_FILES`, a thousand in each commit."""
    for first in range(0, count, 1000):
        series = f"range({first}, {min(count, first + 1000)})"
        engine.sql(
            f"INSERT {verb} many SELECT value AS part, value AS id, 'x' AS note FROM {series}"
        )


def size_on_disk(folder: Path) -> int:
    """The bytes of the tables in a folder. Hidden folders hold an engine's temporary files."""
    tables = (child for child in folder.iterdir() if not child.name.startswith("."))
    files = (file for table in tables for file in [table, *table.rglob("*")] if file.is_file())
    return sum(file.stat().st_size for file in files)
