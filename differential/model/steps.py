"""The steps of a history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .tables import Column, Table
from .tree import Node
from .types import HEADWATER, Type


@dataclass(frozen=True)
class Query:
    node: Node
    # The type of each output, by its name.
    outputs: dict[str, Type]
    # The outputs whose sequence is determined.
    ordered: Sequence[str] = ()
    # Whether an output may overflow or divide by zero, with no limit to spare an engine the row.
    can_fail: bool = False

    def __str__(self) -> str:
        return self.node.render(HEADWATER)


@dataclass(frozen=True)
class Write:
    table: str
    # `insert` and `overwrite` bring rows for the merge engine; `change` is any other DML.
    mode: str
    node: Node

    def __str__(self) -> str:
        return self.node.render(HEADWATER)


@dataclass(frozen=True)
class Create:
    definition: Table

    @property
    def table(self) -> str:
        return self.definition.name

    def __str__(self) -> str:
        table = self.definition
        key = f", PRIMARY KEY ({', '.join(table.key)})" if table.key else ""
        text = f"CREATE TABLE {table.name} ({table.definition(HEADWATER)}{key})"
        if table.partition:
            text += f" PARTITIONED BY ({', '.join(table.partition)})"
        options = table.options | {
            f"fields.{column.name}.aggregate-function": column.function
            for column in table.columns
            if column.function
        }
        if options:
            text += " WITH (" + ", ".join(f"'{k}' = '{v}'" for k, v in options.items()) + ")"
        return text


@dataclass(frozen=True)
class Alter:
    """Adds a column if there is no `old`, drops one if there is no `new`, or else changes it."""

    table: str
    old: str | None
    new: Column | None
    # Whether an added column goes before the others.
    first: bool = False

    def __str__(self) -> str:
        if self.new is None:
            change = f"DROP COLUMN {self.old}"
        elif self.old is None:
            change = f"ADD COLUMN {self.new.name} {self.new.declared(HEADWATER)}"
            change += " FIRST" * self.first
        elif self.old != self.new.name:
            change = f"RENAME COLUMN {self.old} TO {self.new.name}"
        else:
            change = f"ALTER COLUMN {self.old} TYPE {self.new.type.names()[HEADWATER]}"
        return f"ALTER TABLE {self.table} {change}"

    def applied(self, table: Table) -> Table:
        columns, rows = list(table.columns), table.rows
        if self.old is None:
            assert self.new
            columns.insert(at := 0 if self.first else len(columns), self.new)
            rows = [(*row[:at], None, *row[at:]) for row in rows]
        elif self.new is None:
            del columns[at := table.names.index(self.old)]
            rows = [row[:at] + row[at + 1 :] for row in rows]
        else:
            columns[table.names.index(self.old)] = self.new
        return replace(table, columns=columns, rows=rows)


@dataclass(frozen=True)
class Call:
    """A procedure that changes a table's files and must not change its rows."""

    table: str
    procedure: str

    def __str__(self) -> str:
        return f"CALL {self.procedure}('{self.table}')"


@dataclass(frozen=True)
class Restart:
    """Ends the shell, so that the next statement finds every cache cold."""

    def __str__(self) -> str:
        return "-- A new process starts here"


Step = Query | Write | Create | Alter | Call | Restart


@dataclass(frozen=True)
class Settings:
    zone: str
    execution: dict[str, int]
    zone_command: str = "SET TIME ZONE"

    def statements(self) -> list[str]:
        zone = [] if self.zone == "UTC" else [f"{self.zone_command} '{self.zone}'"]
        return zone + [f"SET datafusion.execution.{k} = {v}" for k, v in self.execution.items()]
