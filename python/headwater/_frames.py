"""Whatever holds rows, as Arrow streams. No package is imported only to ask for its classes."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any

from . import _native, _pandas
from ._columns import MapColumns, to_table
from ._errors import ProgrammingError, in_column
from ._progress import Progress

_IN_MEMORY = ["pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"]


def read(db: _native.Connection, data: Any, table: str | None, progress: Progress) -> _native.Input:
    """Takes all rows of `data`, for `table` if they are for one."""

    def map_columns() -> list[str]:
        return db.map_columns(table) if table else []

    is_held = any(_is(data, name) for name in _IN_MEMORY)
    return db.read(_streams(data, map_columns), is_held, progress)


def _is(data: Any, name: str) -> bool:
    module, _, kind = name.rpartition(".")
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def _streams(data: Any, map_columns: MapColumns, is_part: bool = False) -> Iterator[object]:
    parts: Iterable[Any]
    # Its stream would have the objects' addresses.
    for name, kind in data.schema.items() if _is(data, "polars.DataFrame") else ():
        if kind.is_object():
            raise in_column(name, "it holds Python objects: give its values a type")
    if _is(data, "pandas.DataFrame"):
        parts = [_pandas.to_arrow(data, map_columns)]
    elif _is(data, "pyarrow.RecordBatchReader"):
        # An exception of the code behind it then arrives as it is, and not as a message.
        yield data.schema.empty_table().__arrow_c_stream__()
        parts = data
    elif _is(data, "polars.LazyFrame"):
        yield data.clear().collect().__arrow_c_stream__()
        parts = data.collect_batches()
    elif hasattr(data, "__arrow_c_stream__"):
        yield data.__arrow_c_stream__()
        return
    elif _is(data, "pyarrow.dataset.Dataset"):
        parts = [data.scanner()]
    elif _is(data, "pyarrow.dataset.Scanner"):
        parts = [data.to_reader()]
    elif _is(data, "duckdb.DuckDBPyConnection"):
        parts = [data.to_arrow_reader()]
    elif isinstance(data, Mapping) and not is_part:
        parts = [to_table(((str(name), values) for name, values in data.items()), map_columns)]
    elif isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        columns = ((str(name), [row.get(name) for row in data]) for name in names)
        parts = [to_table(columns, map_columns)]
    elif isinstance(data, str | bytes | PathLike):
        raise ProgrammingError("this is text or a path, and not rows: ingest() loads a file")
    elif isinstance(data, Iterable) and not is_part:
        parts = data
    else:
        raise ProgrammingError(
            f"{type(data).__name__} is not rows: give a pandas or polars frame, an Arrow stream, "
            "an iterable of those, a list of dicts or a dict of columns"
        )
    for part in parts:
        yield from _streams(part, map_columns, is_part=True)
