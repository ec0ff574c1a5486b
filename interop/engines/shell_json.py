"""Gets plain values out of the shell's JSON output without losing any."""

import struct
from decimal import Decimal
from typing import Any

from engines.datatypes import DataType
from engines.tables import Table
from engines.values import Row, plain_float, plain_map, plain_time


def projection(table: Table) -> str:
    """Selects every column in a form that JSON can hold."""
    return ", ".join(_selected(column, table.type_of(column)) for column in table.columns)


def row_of(record: dict[str, Any], table: Table) -> Row:
    """Reads one record of `projection`. The shell leaves nulls out."""
    return [_plain(record.get(column), table.type_of(column)) for column in table.columns]


def _selected(column: str, kind: DataType) -> str:
    # JSON would turn NaN into null, and has no place for a map key that is not a string.
    match kind.root:
        case "FLOAT" | "DOUBLE":
            return f"CAST({column} AS VARCHAR) AS {column}"
        case "MAP":
            return f"map_entries({column}) AS {column}"
    return column


def _plain(value: Any, kind: DataType) -> Any:
    if value is None:
        return None
    match kind.root:
        case "FLOAT":
            return plain_float(struct.unpack("f", struct.pack("f", float(value)))[0])
        case "DOUBLE":
            return plain_float(float(value))
        case "DECIMAL":
            return f"{Decimal(value):f}"
        case "TIME" | "TIMESTAMP":
            return plain_time(value)
        case "ARRAY":
            return [_plain(element, kind.children[0]) for element in value]
        case "MAP":
            if isinstance(value, list):
                value = {entry["key"]: entry.get("value") for entry in value}
            key, item = kind.children
            return plain_map([_plain(k, key), _plain(v, item)] for k, v in value.items())
        case "ROW":
            fields = zip(kind.field_names, kind.children, strict=True)
            return [_plain(value.get(name), child) for name, child in fields]
    return value
