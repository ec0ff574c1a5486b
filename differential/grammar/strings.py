"""Draws functions and casts that give text or bytes."""

from ..model import types
from ..model.tree import Node, for_duckdb
from ..model.types import Spellings
from . import scalars
from .scope import Rule, Scope, Weighted

_OF_ONE: list[str | Spellings] = [
    *("upper({})", "lower({})", "trim({})", "ltrim({})", "rtrim({})", "reverse({})", "md5({})"),
    *("substr({}, 2)", "substr({}, 1, 2)", "substr({}, 0, 2)", "substring({} FROM 2 FOR 1)"),
    *("left({}, 1)", "left({}, -1)", "right({}, 2)", "repeat({}, 2)", "trim(BOTH 'a' FROM {})"),
    *("replace({}, 'a', 'bb')", "lpad({}, 3, '*')", "rpad({}, 4, 'xy')", "split_part({}, 'b', 1)"),
    "translate({}, 'ab', 'x')",
    for_duckdb("CAST({} AS VARCHAR(2))", "left({}, 2)"),
]
_OF_TWO = ["({} || {})", "({} || {})", "concat({}, {})", "concat_ws('-', {}, {})"]
_PATTERNS = {"YYYY-MM-DD": "%Y-%m-%d", "DD Mon YYYY": "%d %b %Y", "HH24:MI:SS": "%H:%M:%S"}


def _of_one(scope: Scope, depth: int) -> Node:
    return Node(scope.pick(_OF_ONE), (scalars.expression(scope, "text", depth),), types.TEXT)


def _of_two(scope: Scope, depth: int) -> Node:
    operands = [scalars.expression(scope, "text", depth) for _ in range(2)]
    return Node(scope.pick(_OF_TWO), operands, types.TEXT)


def _of_char(scope: Scope, _: int) -> Node | None:
    column = scope.column(("char",))
    forms = ["CAST({} AS TEXT)", "({} || '.')", "upper({})"]
    return Node(scope.pick(forms), (column,), types.TEXT) if column else None


def _printed(scope: Scope, depth: int) -> Node:
    """Only a table's own decimals and floats: 1.0 or 1.00, and 0 or -0, may lead a group."""
    column = scope.column(("decimal", "date", "boolean", "timestamp", "double"))
    has_zeros = column and column.type.kind == "double" and 0 in column.samples
    if not column or not column.frozen or has_zeros or scope.chance(0.3):
        column = scalars.expression(scope, "int", depth)
    text = "CAST({} AS TEXT)"
    theirs = None if column.type.kind == "double" else text
    return Node(for_duckdb(text, theirs), (column,), types.TEXT)


def _formatted(scope: Scope, _: int) -> Node | None:
    if not (column := scope.column(types.MOMENTS)) or (column.bound and not column.frozen):
        return None
    pattern, theirs = scope.pick(list(_PATTERNS.items()))
    text = for_duckdb(f"to_char({{}}, '{pattern}')", f"strftime({{}}, '{theirs}')")
    return Node(text, (column,), types.TEXT)


def _field(scope: Scope, _: int) -> Node | None:
    row = scope.column(("row",))
    return scalars.part(scope, row, "text") if row else None


def _joined_bytes(scope: Scope, depth: int) -> Node:
    operands = [scalars.expression(scope, "bytes", depth) for _ in range(2)]
    return Node("({} || {})", operands, types.BYTES)


RULES: dict[str, Weighted[Rule]] = {
    "text": Weighted(
        (8, _of_one), (4, _of_two), (2, _of_char), (2, _printed), (2, _formatted), (2, _field)
    ),
    "bytes": Weighted((1, _joined_bytes)),
}
