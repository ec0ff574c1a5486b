"""Plain Parquet files, written and read by DataFusion: the cost of having no table format."""

from datafusion import SessionConfig, SessionContext

from ..tables import SCAN, Value, literal, select
from .server import Batches, Server


class Parquet(Server):
    def __init__(self) -> None:
        super().__init__()
        self._context = SessionContext().enable_url_table()
        # Filtering while decoding speeds lookups up but slows some of TPC-H down.
        selective = SessionConfig({"datafusion.execution.parquet.pushdown_filters": "true"})
        self._lookups = SessionContext(selective)

    def sql(self, statement: str) -> Batches:
        return self._context.sql(statement).collect()

    def load(self, table: str, file: str) -> None:
        self.copy(table, literal(file))

    def copy(self, table: str, source: str) -> None:
        self.sql(
            f"COPY (SELECT * FROM {source}) TO {literal(self.path(table) + '.parquet')}"
            " STORED AS PARQUET OPTIONS ('format.compression' 'zstd(1)')"
        )

    def register(self, table: str, file: str | None = None) -> None:
        """Makes what `load` wrote, or another file, available to queries."""
        for context in (self._context, self._lookups):
            context.register_parquet(table, file or self.path(table) + ".parquet")

    def scan(self, table: str) -> Batches:
        return self.sql(SCAN.format(table))

    def lookup(self, table: str, where: dict[str, Value]) -> Batches:
        return self._lookups.sql(select(table, where)).collect()


if __name__ == "__main__":
    Parquet().serve()
