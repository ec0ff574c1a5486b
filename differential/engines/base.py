"""What the engines have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ..model.literals import plain
from ..model.steps import Query, Write
from ..model.tables import Table
from ..model.types import Type
from ..model.values import OutOfRangeError, Row, parse_rows

Cells = Sequence[Sequence[Any]]


class StatementError(Exception):
    """An engine has answered with an error."""


class Reference(ABC):
    """An engine that is given tables' rows, and never keeps what a statement does to them."""

    dialect: int

    def __init__(self) -> None:
        self._loaded: dict[str, Table] = {}
        self._zone = ""

    def prepare(self, tables: Mapping[str, Table], zone: str) -> None:
        if zone != self._zone:
            self.run(f"SET TIME ZONE '{zone}'")
            self._zone = zone
        for name, table in tables.items():
            if (loaded := self._loaded.get(name)) is table:
                continue
            if loaded and loaded.columns is table.columns:
                self.run(f"TRUNCATE {name}")
            else:
                columns = table.definition(self.dialect)
                self.run(f"DROP TABLE IF EXISTS {name}; CREATE TEMP TABLE {name} ({columns})")
            if table.rows:
                self._load(table)
            self._loaded[name] = table

    def query(self, query: Query, types: Sequence[Type]) -> list[Row]:
        return parse_rows(self._select(query.node.render(self.dialect)), types, self._zone)

    def write(self, write: Write, table: Table) -> tuple[int, Sequence[Row]]:
        """The statement's count, and the rows that the table has after it."""
        text = write.node.render(self.dialect)
        columns = ", ".join(f"{name}::text" for name in table.names)
        self.run("BEGIN")
        try:
            if write.mode == "change":
                count = self.change(text)
                cells = self.run(f"SELECT {columns} FROM {table.name}")
            else:
                cells = self.run(f"{text} RETURNING {columns}")
                count = len(cells)
        finally:
            self._roll_back()
        try:
            rows = table.as_stored(parse_rows(cells, table.types, self._zone))
        except OutOfRangeError as error:
            raise StatementError(str(error)) from error
        if write.mode == "change":
            return count, rows
        return count, table.inserted(rows) if write.mode == "insert" else table.overwritten(rows)

    def _csv(self, table: Table, bytes_prefix: str) -> str:
        """Every value is quoted, so that only NULL is empty."""
        affixes = {"bytes": (f'"{bytes_prefix}', '"'), "timestamptz": ('"', '+00"')}
        columns = []
        for of, values in zip(table.types, zip(*table.rows, strict=True), strict=True):
            before, after = affixes.get(of.kind, ('"', '"'))
            columns.append(
                ["" if v is None else before + plain(v).replace('"', '""') + after for v in values]
            )
        return "".join(",".join(row) + "\n" for row in zip(*columns, strict=True))

    def _select(self, text: str) -> Cells:
        return self.run(text)

    def _roll_back(self) -> None:
        self.run("ROLLBACK")

    @abstractmethod
    def run(self, text: str) -> Cells: ...

    @abstractmethod
    def change(self, text: str) -> int:
        """Runs a write, and gives its count."""

    @abstractmethod
    def _load(self, table: Table) -> None: ...
