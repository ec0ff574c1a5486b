"""Table definitions and SQL text, shared by the harness and the Python peers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Value = int | str
Rows = list[list[str]]

SECONDARY = "o_custkey"
SCAN = (
    "SELECT o_orderstatus, o_orderpriority, count(*), sum(o_custkey), sum(o_totalprice),"
    " max(o_orderdate), max(o_clerk), max(o_comment) FROM {} GROUP BY 1, 2"
)


@dataclass(frozen=True)
class Table:
    """A table in terms that each engine can map to its own. Without a key it only appends."""

    name: str
    columns: dict[str, str]
    key: list[str] = field(default_factory=list)
    partition: list[str] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)

    def create_statement(self) -> str:
        """`CREATE TABLE` in Paimon's dialect."""
        parts = [f"{name} {sql_type}" for name, sql_type in self.columns.items()]
        if self.key:
            parts.append(f"PRIMARY KEY ({', '.join(self.key)})")
        statement = f"CREATE TABLE {self.name} ({', '.join(parts)})"
        if self.partition:
            statement += f" PARTITIONED BY ({', '.join(self.partition)})"
        if self.options:
            pairs = (f"{literal(key)} = {literal(value)}" for key, value in self.options.items())
            statement += f" WITH ({', '.join(pairs)})"
        return statement

    def key_join(self, left: str, right: str) -> str:
        return " AND ".join(f"{left}.{column} = {right}.{column}" for column in self.key)


def literal(value: object) -> str:
    """An integer as it is; anything else, such as a path, as a quoted string."""
    return str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"


def condition(where: Mapping[str, Value]) -> str:
    return " AND ".join(f"{column} = {literal(value)}" for column, value in where.items())


def select(table: str, where: Mapping[str, Value]) -> str:
    return f"SELECT * FROM {table} WHERE {condition(where)}"


def cell(value: object) -> str:
    """A value as the shell prints it in CSV, which is the form in which answers are compared."""
    return "" if value is None else str(value)
