"""Drives a peer's process.

A request is a line of JSON: `op` and its arguments. The reply is a line with `rows`, as text, and
`seconds`, by the peer's own clock, so that a peer pays for neither the pipe nor the formatting.
"""

import json
from dataclasses import asdict
from pathlib import Path

from ..tables import Table, Value
from .base import Engine, Reply
from .process import Process


class Peer(Engine):
    def __init__(self, command: list[str], folder: Path, options: dict[str, str]) -> None:
        super().__init__(Process([*command, folder]), folder, options)

    def call(self, op: str, **arguments: object) -> Reply:
        self._process.send(json.dumps({"op": op, **arguments}, default=str))
        return Reply(**json.loads(self._process.receive()))

    def _create(self, table: Table) -> None:
        self.call("create", **asdict(table))

    def load(self, table: str, file: Path) -> Reply:
        return self.call("load", table=table, file=file)

    def upsert(self, table: str, file: Path) -> Reply:
        return self.call("upsert", table=table, file=file)

    def insert(self, table: str, row: list[Value]) -> Reply:
        return self.call("insert", table=table, row=row)

    def scan(self, table: str) -> Reply:
        return self.call("scan", table=table)

    def lookup(self, table: str, where: dict[str, Value]) -> Reply:
        return self.call("lookup", table=table, where=where)


class Package(Peer):
    """Our own Python package, timed as the peers are."""

    # The column on which each new key table gets an index.
    indexed: str | None = None

    def _create(self, table: Table) -> None:
        super()._create(table)
        if table.key and self.indexed:
            self.call("index", table=table.name, column=self.indexed)

    def settle(self, table: str) -> float:
        return self.call("settle", table=table).seconds
