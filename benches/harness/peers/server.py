"""What the Python peers share: the request loop of `engines/peer.py`, and Arrow input."""

import json
import re
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset

from ..tables import Table, Value, cell

_TYPES = {"BIGINT": pa.int64(), "INT": pa.int32(), "STRING": pa.string(), "DATE": pa.date32()}

Batches = list[pa.RecordBatch]


def _arrow_type(sql_type: str) -> pa.DataType:
    if decimal := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", sql_type):
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    return _TYPES[sql_type]


class Server:
    """A request calls the method of its name. A query returns its result fully read."""

    def __init__(self) -> None:
        self.folder = Path(sys.argv[1])
        self.tables: dict[str, Table] = {}
        self.schemas: dict[str, pa.Schema] = {}

    def create(self, **definition: Any) -> None:
        table = Table(**definition)
        self.tables[table.name] = table
        self.schemas[table.name] = pa.schema(
            pa.field(name, _arrow_type(sql_type), nullable=name not in table.key)
            for name, sql_type in table.columns.items()
        )
        self.prepare(table)

    def prepare(self, table: Table) -> None:
        """Makes the empty table, for an engine that has such a thing."""

    def path(self, table: str) -> str:
        return str(self.folder / table)

    def read(self, table: str, file: str) -> pa.RecordBatchReader:
        """Streams a Parquet file, decoding ahead on other threads."""
        return pyarrow.dataset.dataset(file, schema=self.schemas[table]).scanner().to_reader()

    def one_row(self, table: str, row: list[Value]) -> pa.RecordBatch:
        return pa.record_batch([[value] for value in row], schema=self.schemas[table])

    def rows_of(self, answer: Any) -> Iterable[Iterable[object]]:
        for batch in map(pa.record_batch, answer):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    def serve(self) -> None:
        for line in sys.stdin:
            request = json.loads(line)
            operation = getattr(self, request.pop("op"))
            started = time.perf_counter()
            answer = operation(**request)
            seconds = time.perf_counter() - started
            rows = [list(map(cell, row)) for row in self.rows_of(answer or [])]
            print(json.dumps({"seconds": seconds, "rows": rows}), flush=True)
