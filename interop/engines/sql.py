"""Spells tables, values and predicates in headwater's SQL."""

from collections.abc import Iterable, Sequence
from typing import Any

from engines.datatypes import DataType
from engines.tables import Table, Where
from engines.values import Row


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def table_name(table: Table) -> str:
    return table.name if table.database == "default" else f"{table.database}.{table.name}"


def create_table(table: Table) -> str:
    elements = [f"{name} {sql}" for name, sql in table.columns.items()]
    if table.key:
        elements.append(f"PRIMARY KEY {_listed(table.key)}")
    statement = f"CREATE TABLE {table_name(table)} {_listed(elements)}"
    if table.partition:
        statement += f" PARTITIONED BY {_listed(table.partition)}"
    if table.options:
        statement += f" WITH {properties(table.options)}"
    return statement


def properties(options: dict[str, str]) -> str:
    return _listed(f"{quoted(name)} = {quoted(value)}" for name, value in options.items())


def values(table: Table, rows: Sequence[Row]) -> str:
    types = [table.type_of(column) for column in table.columns]
    return "VALUES " + ", ".join(_listed(_literals(row, types)) for row in rows)


def condition(table: Table, where: Where) -> str:
    literals = [literal(value, table.type_of(where.column)) for value in where.values]
    operand = _listed(literals) if where.operator == "IN" else " AND ".join(literals)
    return f"{where.column} {where.operator} {operand}"


def literal(value: Any, kind: DataType) -> str:
    if value is None:
        return "NULL"
    match kind.root:
        case "BOOLEAN" | "TINYINT" | "SMALLINT" | "INT" | "BIGINT":
            return str(value).lower()
        case "FLOAT" | "DOUBLE" | "DECIMAL":
            return f"CAST('{value}' AS {kind.sql.removesuffix(' NOT NULL')})"
        case "BYTES" | "BINARY" | "VARBINARY":
            return f"X'{value}'"
        case "DATE" | "TIMESTAMP":
            return f"{kind.root} '{value}'"
        case "ARRAY":
            return _array(value, kind.children[0])
        case "MAP":
            keys = _array([pair[0] for pair in value], kind.children[0])
            return f"map({keys}, {_array([pair[1] for pair in value], kind.children[1])})"
        case "ROW":
            fields = zip(kind.field_names, _literals(value, kind.children), strict=True)
            return "named_struct" + _listed(f"{quoted(name)}, {sql}" for name, sql in fields)
    return quoted(value)


def _literals(row: Row, types: Sequence[DataType]) -> list[str]:
    return [literal(value, kind) for value, kind in zip(row, types, strict=True)]


def _array(elements: Sequence[Any], kind: DataType) -> str:
    return "[" + ", ".join(literal(element, kind) for element in elements) + "]"


def _listed(items: Iterable[str]) -> str:
    return "(" + ", ".join(items) + ")"
