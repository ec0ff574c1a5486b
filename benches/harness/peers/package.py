"""The package `headwater`, on the shell's statements with parameters. It fetches tuples."""

from collections.abc import Iterable
from typing import Any

import headwater

from ..tables import SCAN, Table, Value
from .server import Server


class Package(Server):
    def __init__(self) -> None:
        super().__init__()
        self.db = headwater.connect(self.folder)

    def prepare(self, table: Table) -> None:
        self.db.sql(table.create_statement())

    def index(self, table: str, column: str) -> None:
        self.db.sql(f"CREATE INDEX ON {table} ({column})")

    def settle(self, table: str) -> None:
        self.db.sql("CALL maintain(?)", [table])

    def load(self, table: str, file: str) -> None:
        self.db.sql(f"INSERT INTO {table} SELECT * FROM ?", [file])

    def upsert(self, table: str, file: str) -> None:
        self.load(table, file)

    def insert(self, table: str, row: list[Value]) -> None:
        self.db.sql(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def scan(self, table: str) -> Any:
        return self.fetch(self.db.sql(SCAN.format(table)))

    def lookup(self, table: str, where: dict[str, Value]) -> Any:
        condition = " AND ".join(f"{column} = ${column}" for column in where)
        return self.fetch(self.db.sql(f"SELECT * FROM {table} WHERE {condition}", where))

    def fetch(self, result: headwater.Result) -> Any:
        return result.fetchall()

    def rows_of(self, answer: Any) -> Iterable[Iterable[object]]:
        return answer


if __name__ == "__main__":
    Package().serve()
