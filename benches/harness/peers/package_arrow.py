"""The package `headwater`, with Arrow in and out, as the Python peers have it."""

import headwater

from ..tables import Value
from .package import Package
from .server import Batches, Server


class ArrowPackage(Package):
    def load(self, table: str, file: str) -> None:
        self.db.write(table, self.read(table, file))

    def insert(self, table: str, row: list[Value]) -> None:
        self.db.write(table, self.one_row(table, row))

    def fetch(self, result: headwater.Result) -> Batches:
        return result.arrow().to_batches()

    rows_of = Server.rows_of


if __name__ == "__main__":
    ArrowPackage().serve()
