"""Brings key tables to DuckDB's rows by way of wrong ones, so that every query has to merge."""

from itertools import cycle
from pathlib import Path
from typing import Any

from ..engines.shell import Shell
from .suites import Suite

_KINDS = [
    "'bucket' = '3'",
    "'bucket' = '2', 'deletion-vectors.enabled' = 'true'",
    "'dynamic-bucket.target-row-num' = '50000'",
]


def load(suite: Suite, connection: Any, shell: Shell, folder: Path) -> None:
    tables = connection.execute("SHOW TABLES").fetchall()
    for (table,), options in zip(tables, cycle(_KINDS), strict=False):
        columns = {row[0]: row[1] for row in connection.execute(f"DESCRIBE {table}").fetchall()}
        key = suite.keys.get(table) or list(columns)[:1]
        definitions = ", ".join(f"{name} {of}" for name, of in columns.items())
        shell.lines(
            f"CREATE TABLE {table} ({definitions}, PRIMARY KEY ({', '.join(key)})) WITH ({options})"
        )
        # The smallest scales repeat some keys.
        first = f"SELECT min(rowid) FROM {table} GROUP BY {', '.join(key)}"
        connection.execute(f"DELETE FROM {table} WHERE rowid NOT IN ({first})")
        file = folder / "rows.parquet"
        for place, rows in enumerate(_writes(table, columns, key)):
            file = file.with_stem(f"{table}-{place}")
            connection.execute(f"COPY ({rows}) TO '{file}'")
            shell.lines(f"INSERT INTO {table} SELECT * FROM '{file}'")
        shell.lines(f"DELETE FROM {table} WHERE {key[0]} < 0")


def _writes(table: str, columns: dict[str, str], key: list[str]) -> list[str]:
    """The first has two tenths of the rows altered, a tenth missing, and a tenth too many."""
    altered = ", ".join(name if name in key else _altered(name, of) for name, of in columns.items())
    tenth = f"FROM {table} WHERE rowid % 10"
    surplus = f"SELECT * REPLACE (-1 - {key[0]} AS {key[0]}) {tenth} = 0"
    return [
        f"SELECT * {tenth} > 2 UNION ALL SELECT {altered} {tenth} < 2 UNION ALL {surplus}",
        f"SELECT * {tenth} IN (0, 2)",
        f"SELECT * {tenth} = 1",
    ]


def _altered(name: str, of: str) -> str:
    return f"'old ' || {name}" if of == "VARCHAR" else f"CAST({name} - 1 AS {of})"
