"""The package `headwater`, writing the Arrow input that the Python peers get."""

from ..tables import Value
from .package import Package


class ArrowPackage(Package):
    def load(self, table: str, file: str) -> None:
        self.db.write(table, self.read(table, file))

    def insert(self, table: str, row: list[Value]) -> None:
        self.db.write(table, self.one_row(table, row))


if __name__ == "__main__":
    ArrowPackage().serve()
