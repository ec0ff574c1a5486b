"""Drives pypaimon, in this process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa
from pypaimon import CatalogFactory
from pypaimon.schema.data_types import PyarrowFieldParser
from pypaimon.table.source import primary_key_sorted_index_scan

from engines import arrow
from engines.tables import Table, Version, scan_options
from engines.values import Row


class PyPaimon:
    def __init__(self, warehouse: Path) -> None:
        self._warehouse = warehouse

    def _open(self, table: Table) -> Any:
        catalog = CatalogFactory.create({"warehouse": str(self._warehouse)})
        return catalog.get_table(f"{table.database}.{table.name}")

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        stored = self._open(table)
        builder = stored.new_batch_write_builder()
        write, commit = builder.new_write(), builder.new_commit()
        try:
            schema = PyarrowFieldParser.from_paimon_schema(stored.fields)
            write.write_arrow(arrow.table_of(rows, schema))
            commit.commit(write.prepare_commit())
        finally:
            write.close()
            commit.close()

    def read_arrow(self, table: Table, version: Version = None) -> pa.Table:
        builder = self._open(table).copy(scan_options(version)).new_read_builder()
        return builder.new_read().to_arrow(builder.new_scan().plan().splits())

    def read(self, table: Table, version: Version = None) -> list[Row]:
        return arrow.rows_of(self.read_arrow(table, version))

    def look_up(self, table: Table, column: str, value: int | str) -> tuple[list[Row], int]:
        """The rows with a value, and how many were left to read after statistics and indexes."""
        builder = self._open(table).new_read_builder()
        builder = builder.with_filter(builder.new_predicate_builder().equal(column, value))
        with _index_executor():
            splits = builder.new_scan().plan().splits()
        rows = arrow.rows_of(builder.new_read().to_arrow(splits))
        return rows, sum(split.row_count for split in splits)


@contextmanager
def _index_executor() -> Iterator[None]:
    """Supplies the executor that pypaimon 2.1.0 forgets to give its `pk-btree` reader.

    Without one, it logs a warning and scans the table, whichever engine wrote the payload.
    """
    module, name = primary_key_sorted_index_scan, "_create_inner_readers"
    with (
        ThreadPoolExecutor(max_workers=1) as executor,
        mock.patch.object(module, name, partial(getattr(module, name), executor=executor)),
    ):
        yield
