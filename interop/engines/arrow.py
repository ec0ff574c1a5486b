"""Converts between Arrow and plain values."""

from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from engines.values import Row, plain_float, plain_map, plain_time


def rows_of(table: pa.Table) -> list[Row]:
    return [list(row) for row in zip(*(map(_plain, c) for c in table.columns), strict=True)]


def table_of(rows: Sequence[Row], schema: pa.Schema) -> pa.Table:
    columns = [
        pa.array([_native(row[i], field.type) for row in rows], field.type)
        for i, field in enumerate(schema)
    ]
    return pa.table(columns, schema=schema)


def _plain(scalar: pa.Scalar) -> Any:
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_map(kind):
        return plain_map(map(_plain, scalar.values))
    if pa.types.is_list(kind):
        return [_plain(element) for element in scalar.values]
    if pa.types.is_struct(kind):
        return [_plain(scalar[i]) for i in range(kind.num_fields)]
    if pa.types.is_timestamp(kind):
        # Through text, since `datetime` has no nanoseconds.
        return plain_time(scalar.cast(pa.timestamp(kind.unit)).cast(pa.string()).as_py())
    match value := scalar.as_py():
        case float():
            return plain_float(value)
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case date() | time():
            return plain_time(value.isoformat())
    return value


def _native(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_map(kind):
        return [(_native(k, kind.key_type), _native(v, kind.item_type)) for k, v in value]
    if pa.types.is_list(kind):
        return [_native(element, kind.value_type) for element in value]
    if pa.types.is_struct(kind):
        return {f.name: _native(v, f.type) for f, v in zip(kind, value, strict=True)}
    if pa.types.is_timestamp(kind):
        return pa.scalar(value).cast(pa.timestamp(kind.unit)).value
    if pa.types.is_floating(kind):
        return float(value)
    if pa.types.is_decimal(kind):
        return Decimal(value)
    if pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return bytes.fromhex(value)
    if pa.types.is_date(kind):
        return date.fromisoformat(value)
    if pa.types.is_time(kind):
        return time.fromisoformat(value)
    return value
