"""Draws conditions, with constants from the data so that most of them select some rows."""

from ..model import types
from ..model.literals import bare, quoted
from ..model.tree import Node, any_of, for_duckdb, sql
from ..model.types import BOOLEAN, Spellings
from . import scalars, subqueries
from .scope import Rule, Scope, Weighted

OPERATORS = ["=", "=", "<>", "<>", "<", "<=", "<=", ">", ">=", ">="]
_TESTS = ["IS NULL", "IS NOT NULL", "IS TRUE", "IS NOT TRUE", "IS FALSE", "IS NOT FALSE"]


def condition(text: str | Spellings, *children: Node) -> Node:
    return Node(text, children, BOOLEAN)


def predicate(scope: Scope, depth: int) -> Node:
    if depth > 0 and scope.chance(0.55):
        first, roll = predicate(scope, depth - 1), scope.rng.random()
        if roll < 0.12:
            return condition("(NOT {})", first)
        if roll < 0.24:
            return condition(f"({{}} {scope.pick(_TESTS)})", first)
        text = "({} OR {})" if roll < 0.7 else "({} AND {})"
        return condition(text, first, predicate(scope, depth - 1))
    operand_depth = int(scope.chance(0.3)) + int(depth > 0 and scope.chance(0.1))
    return _ATOMS.draw(scope.rng)(scope, operand_depth) or _with_constant(scope, 0)


def compared(left: Node, operator: str, right: Node) -> Node:
    text = f"({{}} {operator} {{}})"
    kinds = {left.type.kind, right.type.kind}
    if len(kinds) > 1 and kinds & types.FLOATS:
        return condition(for_duckdb(text, text.replace("{}", "CAST({} AS DOUBLE)")), left, right)
    return condition(text, left, right)


def partner(scope: Scope, left: Node, depth: int) -> Node:
    """An expression to compare with, at times of another type."""
    kind = left.type.kind
    if scope.chance(0.25) and (column := scope.column(types.comparable(kind))):
        kind = column.type.kind
    return scalars.expression(scope, kind, depth)


def _constant(scope: Scope, left: Node) -> Node:
    node = scalars.sample(scope, left)
    if not left.is_constant() and scope.chance(0.5):
        return bare(node.samples[0] if node.samples else None, left.type)
    return node


def _with_constant(scope: Scope, depth: int) -> Node:
    left = scalars.varying(scope, depth)
    if left.type.kind in types.NUMBERS and scope.chance(0.15):
        other = scalars.constant(scope, scope.pick([types.BIGINT, types.decimal(2)]))
        return compared(left, scope.pick(OPERATORS), other)
    operands = [left, _constant(scope, left)]
    if scope.chance(0.1):
        operands.reverse()
    return condition(f"({{}} {scope.pick(OPERATORS)} {{}})", *operands)


def _with_expression(scope: Scope, depth: int) -> Node:
    left = scalars.varying(scope, depth)
    operator = scope.pick([*OPERATORS, "IS DISTINCT FROM", "IS NOT DISTINCT FROM"])
    right = partner(scope, left, depth)
    if right is left and scope.chance(0.8):
        right = scalars.sample(scope, left)
    return compared(left, operator, right)


def _null_test(scope: Scope, depth: int) -> Node:
    operand = scope.chance(0.3) and scope.column(types.NESTED)
    text = "({} IS NULL)" if scope.chance(0.35) else "({} IS NOT NULL)"
    return condition(text, operand or scalars.varying(scope, depth))


def _in_list(scope: Scope, depth: int) -> Node:
    left = scalars.varying(scope, depth)

    def test() -> Node:
        items = [_constant(scope, left) for _ in range(scope.pick([1, 2, 3, 4, 5, 8]))]
        if scope.chance(0.1):
            items.append(scalars.expression(scope, left.type.kind, 0))
        if scope.chance(0.08):
            items.append(sql("NULL"))
        return condition(f"({{}} {scope.pick(['IN', 'IN', 'NOT IN'])} ({{}}))", left, any_of(items))

    # Optimizers fold two lists over one expression into one.
    if scope.chance(0.25):
        return condition(scope.pick(["({} OR {})", "({} AND {})"]), test(), test())
    return test()


def _between(scope: Scope, depth: int) -> Node:
    left = scalars.varying(scope, depth)
    ends = [scalars.sample(scope, left) for _ in range(2)]
    if all(end.samples for end in ends) and len({type(end.samples[0]) for end in ends}) == 1:
        ends.sort(key=lambda end: end.samples[0])
    if scope.chance(0.2):
        ends[0] = scalars.expression(scope, left.type.kind, 0)
    return condition(f"({{}} {'NOT ' * scope.chance(0.25)}BETWEEN {{}} AND {{}})", left, *ends)


def _like(scope: Scope, depth: int) -> Node | None:
    if not (left := scope.column(("text", "char"))):
        return None
    word = scope.pick(left.samples or ["ab"])
    if depth:
        left = scalars.expression(scope, "text", depth)
    word = word.replace("\\", "\\\\") if scope.chance(0.5) else word.replace("\\", "_")
    start = word[:1].replace("\\", "_")
    patterns = [word, f"{start}%", f"{word}%", f"%{word}", f"%{start}%", "_%", "%", "a\\%", "_b%"]
    operator = scope.pick(["LIKE", "LIKE", "LIKE", "NOT LIKE", "ILIKE"])
    test = f"{operator} {quoted(scope.pick(patterns))}"
    # The cast takes the padding off a CHAR.
    return condition((f"({{}} {test})", f"({{}}::text {test})", f"({{}} {test} ESCAPE '\\')"), left)


def _flag(scope: Scope, _: int) -> Node | None:
    return scope.column(("boolean",))


_ATOMS: Weighted[Rule] = Weighted(
    (9, _with_constant),
    (5, _with_expression),
    (3, _null_test),
    (4, _in_list),
    (2, _between),
    (3, _like),
    (1, _flag),
    (8, lambda scope, depth: subqueries.test(scope, depth)),
)
