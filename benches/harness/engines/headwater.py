"""Drives the headwater shell over a pipe, timing each statement's whole round trip."""

import csv
import re
import time
from pathlib import Path

from .. import install, turns
from ..report import RunError
from ..tables import SCAN, Table, Value, literal, select
from .base import Engine, Reply
from .process import Process

_FETCHED = re.compile(r"\d+ row\(s\) fetched\.")

# `EXPLAIN ANALYZE` returns a whole plan in one field.
csv.field_size_limit(2**30)


class Headwater(Engine):
    def __init__(self, folder: Path, options: dict[str, str], *flags: str) -> None:
        command = [str(install.headwater()), "--warehouse", str(folder), "--format", "csv", *flags]
        super().__init__(Process(command), folder, options)
        # The column on which each new key table gets an index.
        self.indexed: str | None = None

    def sql(self, statement: str) -> Reply:
        """Runs one statement, and returns its rows without the header."""
        lines: list[str] = []
        turns.give_way()
        started = time.perf_counter()
        self._process.send(f"{statement};")
        try:
            while not _FETCHED.match(line := self._process.receive()):
                lines.append(line)
            while not self._process.receive().startswith("Elapsed"):
                pass
            seconds = time.perf_counter() - started
            self._process.receive()  # the blank line that ends a result
        except RunError as error:
            raise RunError(f"{statement[:200]}: {error}") from error
        return Reply(seconds, list(csv.reader(lines))[1:])

    def number(self, query: str) -> int:
        return int(self.sql(query).rows[0][0])

    def drain(self, query: str) -> Reply:
        """Produces every row and column of a query but prints none, since that would dominate."""
        return self.sql(f"EXPLAIN ANALYZE {query}")

    def latest_snapshot(self, table: str) -> int:
        return self.number(f"SELECT max(snapshot_id) FROM {table}$snapshots")

    def _create(self, table: Table) -> None:
        self.sql(table.create_statement())
        if table.key and self.indexed:
            self.sql(f"CREATE INDEX ON {table.name} ({self.indexed})")

    def settle(self, table: str) -> float:
        return self.sql(f"CALL maintain({literal(table)})").seconds

    def load(self, table: str, file: Path) -> Reply:
        return self.sql(f"INSERT INTO {table} SELECT * FROM {literal(file)}")

    def upsert(self, table: str, file: Path) -> Reply:
        return self.load(table, file)

    def insert(self, table: str, row: list[Value]) -> Reply:
        return self.sql(f"INSERT INTO {table} VALUES ({', '.join(map(literal, row))})")

    def scan(self, table: str) -> Reply:
        return self.sql(SCAN.format(table))

    def lookup(self, table: str, where: dict[str, Value]) -> Reply:
        return self.sql(select(table, where))
