"""Columns of Python objects as Arrow arrays. A value that would change is an error."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from ._errors import in_column, require

#: Gives the columns that are maps in the table which is being written.
MapColumns: TypeAlias = Callable[[], Collection[str]]


def to_table(columns: Iterable[tuple[str, Any]], map_columns: MapColumns) -> Any:
    pyarrow = require("pyarrow", "writing a pandas frame or Python objects")
    names, arrays = [], []
    for name, values in columns:
        try:
            arrays.append(_array(pyarrow, name, values, map_columns))
        except (pyarrow.ArrowException, ValueError, TypeError, OverflowError) as error:
            raise in_column(name, error) from error
        if len(arrays[-1]) != len(arrays[0]):
            raise in_column(name, f"it has {len(arrays[-1])} values, not {len(arrays[0])}")
        names.append(name)
    return pyarrow.Table.from_arrays(arrays, names=names)


def _array(pyarrow: Any, name: str, values: Any, map_columns: MapColumns) -> Any:
    if isinstance(values, str | bytes):
        raise TypeError("it is one value: give a list")
    if isinstance(values, pyarrow.Array | pyarrow.ChunkedArray):
        return values
    if str(getattr(values, "dtype", "object")) != "object":
        return pyarrow.array(values, from_pandas=True)

    values = values if isinstance(values, Collection) else list(values)
    first, uuid = next((v for v in values if not _is_missing(v)), None), sys.modules.get("uuid")
    if uuid and isinstance(first, uuid.UUID):
        values = [str(value) if isinstance(value, uuid.UUID) else value for value in values]
    if isinstance(first, Mapping) and (
        not all(isinstance(key, str) for key in first) or name in map_columns()
    ):
        return _maps(pyarrow, name, values)
    try:
        array = pyarrow.array(values, from_pandas=True)
    except OverflowError:
        wide = [Decimal(value) if type(value) is int else value for value in values]
        array = pyarrow.array(wide, from_pandas=True)
    # pyarrow goes by the first value. It cuts a time off a date, and takes text for bytes.
    if any(word in str(array.type) for word in ("date", "time", "binary")):
        for given, stored in zip(values, array.to_pylist(), strict=True):
            if not _is_same(given, stored):
                raise ValueError(f"{given!r} would become {stored!r}: give its values one type")
    return array


def _maps(pyarrow: Any, name: str, values: Any) -> Any:
    offsets: list[int | None] = []
    keys: list[Any] = []
    items: list[Any] = []
    for value in values:
        offsets.append(None if _is_missing(value) else len(keys))
        if offsets[-1] is not None:
            entries = dict(value)
            keys += entries.keys()
            items += entries.values()
    arrays = [_array(pyarrow, name, part, tuple) for part in (keys, items)]
    pairs = arrays[0] if keys else pyarrow.array([], "string"), arrays[1]
    return pyarrow.MapArray.from_arrays(pyarrow.array([*offsets, len(keys)], "int32"), *pairs)


def is_pandas_null(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def _is_missing(value: Any) -> bool:
    if value is None or is_pandas_null(value):
        return True
    return isinstance(value, float | Decimal) and value != value


def _is_same(given: Any, stored: Any) -> bool:
    if stored is None:
        return True
    if isinstance(stored, dict):
        return not isinstance(given, Mapping) or all(_is_same(given[k], stored[k]) for k in given)
    if isinstance(stored, list):
        return all(map(_is_same, given, stored))
    # Two times in different zones are never equal while the clocks go back.
    if getattr(given, "tzinfo", None) and hasattr(stored, "utcoffset") and stored.tzinfo:
        return not given - stored
    return bool(given == stored)
