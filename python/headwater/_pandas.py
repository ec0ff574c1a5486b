"""pandas frames to Arrow and back. pandas itself goes through pyarrow for that."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from ._columns import MapColumns, to_table


def to_arrow(frame: Any, map_columns: MapColumns) -> Any:
    columns = [(_name(label), frame.iloc[:, at]) for at, label in enumerate(frame.columns)]
    columns = [*_index_columns(frame.index, dict(columns)), *columns]
    return to_table(((name, _storable(values)) for name, values in columns), map_columns)


def _name(label: Any) -> str:
    """A column with several levels, as after `groupby`, is called as in `total_sum`."""
    parts = label if isinstance(label, tuple) else (label,)
    return "_".join(str(part) for part in parts if part != "")


def _index_columns(index: Any, columns: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for level, label in enumerate(index.names):
        values = index.get_level_values(level)
        # It only numbers the rows.
        if label is None and index.nlevels == 1 and (values.dtype.kind in "iu" or values.empty):
            continue
        name = _name(label) if label is not None else "index"
        name = f"level_{level}" if label is None and index.nlevels > 1 else name
        if name not in columns or not values.equals(sys.modules["pandas"].Index(columns[name])):
            yield name, values.to_series()


def _storable(values: Any) -> Any:
    pandas, dtype = sys.modules["pandas"], values.dtype
    if isinstance(dtype, pandas.SparseDtype):
        return values.sparse.to_dense()
    if isinstance(dtype, pandas.CategoricalDtype):
        # What `cut` makes is a label, such as `(0, 10]`.
        if isinstance(dtype.categories, pandas.IntervalIndex):
            return values.cat.rename_categories(str)
        if dtype.categories.dtype == object or isinstance(dtype.categories, pandas.PeriodIndex):
            return values.astype(dtype.categories.dtype)
    return values


def from_arrow(table: Any, python_values: Callable[[int], list[Any]]) -> Any:
    pandas, types = sys.modules["pandas"], sys.modules["pyarrow"].types

    def column(position: int) -> Any:
        values = table.column(position)
        kind = values.type
        # pyarrow would make floats of whole numbers beside a NULL, in a list too.
        if types.is_nested(kind) or types.is_interval(kind):
            return pandas.Series(python_values(position), dtype=object)
        if values.null_count and (types.is_integer(kind) or types.is_boolean(kind)):
            name = "boolean" if types.is_boolean(kind) else str(kind).title().replace("Ui", "UI")
            return values.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(name))
        return values.to_pandas()

    frame = pandas.DataFrame({position: column(position) for position in range(table.num_columns)})
    return frame.set_axis(table.column_names, axis="columns")
