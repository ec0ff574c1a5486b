"""Spells values and casts."""

import json
import math
from decimal import Decimal

from .tree import Node, for_duckdb, for_references
from .types import BIGINT, MOMENTS, NESTED, NUMBERS, TEXT, Spellings, Type, decimal
from .values import NAN, Value


def magnitude(value: Value, kind: str) -> float:
    """The `bound` of a node that has this value."""
    if value is None:
        return 0
    if kind in MOMENTS:
        return 0 if "1900" < value < "2090" else 1
    if kind in NUMBERS and value != NAN and math.isfinite(value):
        return abs(float(value))
    return 0


def cast(node: Node, target: Type) -> Node:
    ours, postgres, duckdb = (f"CAST({{}} AS {name})" for name in target.names())
    return Node((ours, postgres, duckdb), (node,), target, node.bound)


def null(of: Type) -> Node:
    if of.kind in NESTED:
        return Node(("NULL", "NULL::jsonb", "NULL::json"), (), of)
    return cast(Node("NULL"), of)


def literal(value: Value, of: Type) -> Node:
    """A constant of this kind. That of an integer is a BIGINT, in the references too."""
    if value is None:
        return null(of)
    text: str | Spellings
    match of.kind:
        case "boolean":
            text = str(value).upper()
        case "int":
            text, of = for_references(_signed(str(value)), f"'{value}'::int8"), BIGINT
        case "decimal":
            digits = f"{Decimal(value):f}"
            of = decimal(len(digits.partition(".")[2]))
            text = _signed(digits)
            if not of.scale:
                text = f"CAST({digits} AS DECIMAL({len(digits.lstrip('-'))},0))"
        case "real" | "double":
            text = f"CAST('{plain(value)}' AS {of.names()[0]})"
        case "text":
            text, of = quoted(value), TEXT
        case "char":
            text = for_duckdb(
                f"CAST({quoted(value)} AS CHAR({of.size}))", quoted(value.rstrip(" "))
            )
        case "bytes":
            text = f"X'{value}'", f"'\\x{value}'::bytea", f"'{value}'"
        case "timestamptz":
            text = f"TIMESTAMPTZ '{value}+00:00'"
        case kind if kind in NESTED:
            theirs = quoted(value)
            text = _nested(json.loads(value), kind), f"{theirs}::jsonb", f"{theirs}::json"
        case kind:
            text = f"{kind.upper()} '{value}'"
    return Node(text, (), of, magnitude(value, of.kind), (value,))


def bare(value: Value, of: Type) -> Node:
    """A constant as people type it where a column beside it gives the type."""
    if value is None:
        return Node("NULL")
    if of.kind in MOMENTS or of.kind == "time":
        return Node(quoted(value.removesuffix(" 00:00:00") if of.kind in MOMENTS else value))
    if of.kind == "char":
        return Node(for_duckdb(quoted(value), quoted(value.rstrip(" "))))
    if of.kind == "double" and value != NAN and (value == 0 or 1e-4 < abs(value) < 1e15):
        return Node(for_duckdb(_signed(repr(value + 0.0)), f"'{value}'::double"))
    if of.kind == "decimal" and abs(value) < 10**15 and value == round(value, 6):
        return Node(_signed(f"{Decimal(value).normalize():f}"))
    return literal(value, of)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def plain(value: Value) -> str:
    """Text that every engine casts to the value."""
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def _signed(number: str) -> str:
    return f"({number})" if number.startswith("-") else number


def _nested(value: Value, kind: str) -> str:
    def integer(item: int | None) -> str:
        return f"CAST({'NULL' if item is None else item} AS INT)"

    if kind == "array":
        return f"[{', '.join(map(integer, value))}]"
    if kind == "map":
        return "MAP {" + ", ".join(f"'{k}': {integer(v)}" for k, v in value.items()) + "}"
    text = quoted(value["s"]) if "s" in value else "CAST(NULL AS TEXT)"
    return f"named_struct('n', {integer(value.get('n'))}, 's', {text})"
