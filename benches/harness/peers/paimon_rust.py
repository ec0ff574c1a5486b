"""paimon-rust through `pypaimon-rust`: a long-lived writer for each table, and SQL for reads."""

import itertools
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from pypaimon_rust.datafusion import PaimonCatalog, SQLContext

from ..tables import SCAN, Table, Value, select
from .server import Batches, Server


class PaimonRust(Server):
    def __init__(self) -> None:
        super().__init__()
        options = {"warehouse": str(self.folder)}
        self._context = SQLContext()
        self._context.register_catalog("paimon", options)
        self._catalog = PaimonCatalog(options)
        self._writers: dict[str, tuple[Any, Any]] = {}
        self._commit_ids = itertools.count()

    def prepare(self, table: Table) -> None:
        self._context.sql(table.create_statement())
        builder = self._catalog.get_table(f"default.{table.name}").new_stream_write_builder()
        self._writers[table.name] = (builder.new_write(), builder.new_commit())

    def load(self, table: str, file: str) -> None:
        self._write(table, self.read(table, file))

    def upsert(self, table: str, file: str) -> None:
        self.load(table, file)

    def insert(self, table: str, row: list[Value]) -> None:
        self._write(table, [self.one_row(table, row)])

    def scan(self, table: str) -> Batches:
        return self._context.sql(SCAN.format(table))

    def lookup(self, table: str, where: dict[str, Value]) -> Batches:
        return self._context.sql(select(table, where))

    def _write(self, table: str, batches: Iterable[pa.RecordBatch]) -> None:
        writer, committer = self._writers[table]
        for batch in batches:
            writer.write_arrow(batch)
        commit_id = next(self._commit_ids)
        committer.commit(commit_id, writer.prepare_commit(True, commit_id))


if __name__ == "__main__":
    PaimonRust().serve()
