"""What a test says about a table, in terms that no engine owns."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from engines.datatypes import DataType, parse_type

Version = int | str | None
"""A snapshot id, a tag, or the latest snapshot."""

Change = Literal["add", "drop", "rename", "retype", "set"]
"""An `ALTER TABLE`: the first four name a column, `set` an option."""


class EngineError(Exception):
    """An engine refused a request or failed at it."""


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]
    key: tuple[str, ...] = ()
    partition: tuple[str, ...] = ()
    options: dict[str, str] = field(default_factory=dict)
    name: str = "t"
    database: str = "default"

    def type_of(self, column: str) -> DataType:
        return parse_type(self.columns[column])

    def named(self, name: str) -> "Table":
        return replace(self, name=name)

    def branch(self, branch: str) -> "Table":
        return self.named(f"{self.name}$branch_{branch}")

    def with_options(self, options: dict[str, str]) -> "Table":
        return replace(self, options=self.options | options)

    def altered(self, change: Change, name: str, to: str) -> "Table":
        if change == "set":
            return self.with_options({name: to})
        if change == "rename":
            columns = {to if old == name else old: sql for old, sql in self.columns.items()}
        elif change == "drop":
            columns = {old: sql for old, sql in self.columns.items() if old != name}
        else:
            columns = self.columns | {name: to}
        return replace(self, columns=columns)


@dataclass(frozen=True)
class Where:
    """A test of one column against values in their plain form."""

    column: str
    operator: Literal["=", "<>", "<", ">", "BETWEEN", "IN", "IS NULL"]
    values: list[Any] = field(default_factory=list)


def scan_options(version: Version) -> dict[str, str]:
    """The Paimon options that select a version."""
    if version is None:
        return {}
    return {"scan.snapshot-id" if isinstance(version, int) else "scan.tag-name": str(version)}
