"""Draws arithmetic, casts and functions that give numbers.

Engines evaluate in different orders, so an error deep in a query would be a matter of chance.
Each node carries a bound on its values, and only `hazard` can overflow or divide by zero.
"""

from collections.abc import Callable
from decimal import Decimal

from ..model import types
from ..model.literals import cast, literal
from ..model.tree import Node, for_duckdb, for_references
from ..model.types import INEXACT, Spellings, Type
from ..model.values import NAN
from . import scalars
from .scope import Rule, Scope, Weighted

_FIELDS = ["year", "month", "day", "quarter", "dow", "doy", "week"]
_CLOCK_FIELDS = ["hour", "minute"]
# The tag of a hazard on a table's own columns, whose types, and so whose limits, are certain.
HAZARD = "hazard"


def hazard(scope: Scope) -> Node | None:
    """One operation on columns that may fail, for a place where every engine must evaluate it."""
    left = scope.column(("int", "decimal"))
    right = scope.column(("int",))
    if not left or not right:
        return None
    tag = HAZARD if left.frozen and right.frozen else ""
    if left.type.kind == "decimal":
        of = types.decimal(left.type.scale)
        text = for_references("({} + {})", f"CAST({{}} + {{}} AS {of.names()[0]})")
        return Node(text, (left, left), of, left.bound * 2, tag=tag)
    of, operator = max(left.type, right.type), scope.pick("++-*/%")
    plain = f"({{}} {operator} {{}})"
    # DuckDB divides by zero to NULL, and PostgreSQL has no integer of one byte.
    spellings = plain, f"CAST({plain} AS {of.names()[0]})", None if operator in "/%" else plain
    return Node(spellings, (left, right), of, (left.bound + 1) * (right.bound + 1), tag=tag)


def inexact(scope: Scope) -> Node:
    operand = scalars.expression(scope, scope.pick(["int", "decimal", "decimal", "double"]), 1)
    if operand.bound > 1e15:
        return operand
    if operand.type.kind != "double" and scope.chance(0.6):
        other = scalars.expression(scope, "decimal", 0)
        if operand.bound < 1e6 and other.bound < 1e6:
            return Node("({} / NULLIF({}, 0))", (operand, other), INEXACT)
        return Node("({0} / NULLIF({0}, 0))", (other,), INEXACT)
    forms = ["sqrt(abs({} * 1.0))", "ln(abs({} * 1.0) + 1)", "power({}, 2)"]
    forms += ["exp({})"] * (operand.bound < 50)
    return Node(scope.pick(forms), (operand,), INEXACT) if operand.type.scale < 18 else operand


def _bound(operator: str, left: Node, right: Node) -> float:
    if operator == "*":
        return left.bound * right.bound
    return left.bound + right.bound if operator in "+-" else left.bound


def _operation(operator: str, right: Node) -> str:
    if operator in "/%" and not (right.is_constant() and right.samples and not right.children):
        return f"({{}} {operator} NULLIF({{}}, 0))"
    if operator in "/%" and not right.samples[0]:
        operator = "*"
    return f"({{}} {operator} {{}})"


def _second(scope: Scope, kind: str, depth: int) -> Node:
    if scope.chance(0.5):
        return scalars.expression(scope, kind, depth)
    if kind == "decimal" and scope.chance(0.1):
        text = scope.pick(["1e3", "2.5e-1", "15e-2"])
        return Node(for_duckdb(text, f"{Decimal(text):.2f}"), (), types.decimal(2), float(text))
    return scalars.constant(scope, types.decimal(2) if kind == "decimal" else Type(kind, 64))


def _integer_arithmetic(scope: Scope, depth: int) -> Node | None:
    left, right = scalars.expression(scope, "int", depth), _second(scope, "int", depth)
    operator = scope.pick("++--**/%")
    bound, of = _bound(operator, left, right), max(left.type, right.type)
    if bound >= of.limit:
        left, of = cast(left, types.BIGINT), types.BIGINT
    return Node(_operation(operator, right), (left, right), of, bound) if bound < of.limit else None


def _decimal_arithmetic(scope: Scope, depth: int) -> Node | None:
    left = scalars.expression(scope, "decimal", depth)
    right = _second(scope, scope.pick(["decimal", "decimal", "int"]), depth)
    operator = scope.pick("+++---***%")
    if scope.chance(0.3):
        left, right = right, left
    scales = left.type.scale, right.type.scale
    of = types.decimal(sum(scales) if operator == "*" else max(scales))
    bound = _bound(operator, left, right)
    if of.scale > 18 or max(bound, left.bound, right.bound) >= of.limit:
        return None
    text = _operation(operator, right)
    # DuckDB takes the remainder of wide decimals in floats.
    return Node(for_duckdb(text, None) if operator == "%" else text, (left, right), of, bound)


def _float_arithmetic(kind: str) -> Rule:
    def rule(scope: Scope, depth: int) -> Node | None:
        left = scalars.expression(scope, kind, depth)
        other = kind if kind == "real" else scope.pick(["double", "real", "int", "decimal"])
        right = scalars.expression(scope, other, depth)
        if max(left.bound, right.bound) > 1e18 or (other == "decimal" and right.bound > 1e9):
            return None
        if scope.chance(0.2):
            divisor = literal(scope.pick([2.0, 3.0, -7.0]), left.type)
            return Node("({} / {})", (left, divisor), left.type, left.bound)
        operator = scope.pick("+-*")
        return Node(
            f"({{}} {operator} {{}})", (left, right), left.type, _bound(operator, left, right)
        )

    return rule


def _unary(kind: str, *forms: str | Spellings) -> Rule:
    def rule(scope: Scope, depth: int) -> Node | None:
        operand = scalars.expression(scope, kind, depth)
        of = types.decimal(operand.type.scale) if kind == "decimal" else operand.type
        bound = operand.bound + 10 * (kind != "int")
        return Node(scope.pick(forms), (operand,), of, bound) if bound < of.limit else None

    return rule


def _is_finite(node: Node) -> bool:
    """Whether a float is known to be neither infinite nor NaN, which only a table's can be."""
    return node.frozen and all(value != NAN and abs(value) < 1e18 for value in node.samples)


def _cast(targets: Callable[[Scope], Type], *sources: str) -> Rule:
    def rule(scope: Scope, depth: int) -> Node | None:
        target, kind = targets(scope), scope.pick(sources)
        to_exact = target.kind not in types.FLOATS
        operand = scalars.expression(scope, kind, 0 if kind in types.FLOATS else depth)
        if operand.bound + 1 >= target.limit:
            return None
        if kind in types.FLOATS and to_exact and not _is_finite(operand):
            return None
        node = cast(operand, target)
        node.bound += 1
        return node

    return rule


def _from_other(kind: str, bound: float, *forms: str | Spellings) -> Rule:
    def rule(scope: Scope, depth: int) -> Node | None:
        if kind != "boolean" and not scope.column((kind,)):
            return None
        return Node(scope.pick(forms), (scalars.expression(scope, kind, depth),), types.INT, bound)

    return rule


def _extract(scope: Scope, depth: int) -> Node | None:
    if not (column := scope.column(types.MOMENTS | {"time"})):
        return None
    kind = column.type.kind
    fields = {"date": _FIELDS, "time": _CLOCK_FIELDS}.get(kind, _FIELDS + _CLOCK_FIELDS * 2)
    operand, field = scalars.expression(scope, kind, depth), scope.pick(fields)
    if operand.bound and field == "year" and operand.children:
        # The year before the first is -1 to PostgreSQL, and 0 to ISO 8601.
        field = "month"
    text = f"extract({field} FROM {{}})"
    return Node(for_references(text, f"CAST({text} AS INT)"), (operand,), types.INT, 10_001)


def _days_between(scope: Scope, depth: int) -> Node | None:
    if not scope.column(("date",)):
        return None
    operands = [scalars.expression(scope, "date", depth) for _ in range(2)]
    return Node("({} - {})", operands, types.INT, 4e6)


def _part(scope: Scope, _: int) -> Node | None:
    whole = scope.column(types.NESTED)
    return scalars.part(scope, whole) if whole else None


def _parsed(scope: Scope, depth: int) -> Node:
    operand = scalars.expression(scope, "int", depth)
    return Node("CAST(CAST({} AS TEXT) AS BIGINT)", (operand,), types.BIGINT, operand.bound)


def _some_integer(scope: Scope) -> Type:
    return scope.pick([types.SMALLINT, types.INT, types.INT, types.BIGINT])


def _some_decimal(scope: Scope) -> Type:
    return Type("decimal", *scope.pick([(10, 2), (12, 0), (8, 1), (38, 10), (20, 4)]))


# PostgreSQL leaves a double's half to the platform, which takes it to the even neighbour.
_ROUND_AWAY = (
    "round({})",
    "CASE abs({0} - trunc({0})) WHEN 0.5 THEN trunc({0}) + sign({0}) ELSE round({0}) END",
    "round({})",
)
_ROUNDINGS = ("(- {})", "abs({})", "floor({})", "ceil({})", "trunc({})")
RULES: dict[str, Weighted[Rule]] = {
    "int": Weighted(
        (14, _integer_arithmetic),
        (2, _unary("int", "(- {})", "abs({})")),
        (3, _cast(_some_integer, "int", "decimal", "decimal", "double", "real")),
        (3, _from_other("text", 1e4, "length({})", "strpos({}, 'b')", "ascii(left({}, 1) || 'a')")),
        (1, _from_other("char", 1e4, "length({})")),
        (1, _from_other("boolean", 1, "CAST({} AS INT)")),
        (4, _extract),
        (1, _days_between),
        (4, _part),
        (1, _parsed),
    ),
    "decimal": Weighted(
        (6, _decimal_arithmetic),
        (2, _unary("decimal", *_ROUNDINGS, "round({})", "round({}, 1)", "round({}, -1)")),
        (2, _cast(_some_decimal, "int", "decimal", "decimal", "double")),
    ),
    "double": Weighted(
        (5, _float_arithmetic("double")),
        (2, _unary("double", *_ROUNDINGS, _ROUND_AWAY)),
        (2, _cast(lambda _: types.DOUBLE, "int", "decimal", "real")),
    ),
    "real": Weighted(
        (3, _float_arithmetic("real")),
        (1, _unary("real", "(- {})", "abs({})")),
        (1, _cast(lambda _: types.REAL, "int", "decimal")),
    ),
}
