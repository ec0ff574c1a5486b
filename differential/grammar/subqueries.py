"""Draws the subqueries that stand in expressions."""

from collections.abc import Sequence

from ..model.tree import Node, listed
from . import predicates, queries, scalars
from .scope import Scope


def scalar(scope: Scope, kind: str) -> Node | None:
    if not (inner := _inner(scope)):
        return None
    relation = queries.single_value(inner, kind)
    [value] = relation.columns.values()
    return Node("({})", (relation.node,), value.type, value.bound, value.samples)


def test(scope: Scope, depth: int) -> Node | None:
    """EXISTS, IN, ANY, ALL, or a comparison with a single value."""
    roll = scope.rng.random()
    left = scalars.varying(scope, depth)
    if roll < 0.2:
        value = scalar(scope, left.type.kind)
        return value and predicates.compared(left, scope.pick(predicates.OPERATORS), value)
    if not (inner := _inner(scope)):
        return None
    if roll < 0.48:
        text = scope.pick(["EXISTS ({})", "(NOT EXISTS ({}))"])
        return predicates.condition(text, queries.some_rows(inner))
    if roll < 0.49:
        pair = [left, scalars.varying(scope, 0)]
        text = f"(({{}}) {scope.pick(['IN', 'NOT IN'])} ({{}}))"
        return predicates.condition(
            (text, text, None), listed(pair), queries.relation(inner, models=pair).node
        )
    operator = scope.pick(["IN", "NOT IN"])
    if roll > 0.85:
        operator = f"{scope.pick(predicates.OPERATORS)} {scope.pick(['ANY', 'ALL'])}"
    return predicates.condition(
        f"({{}} {operator} ({{}}))", left, queries.relation(inner, models=[left]).node
    )


def _inner(scope: Scope) -> Scope | None:
    """The scope that a subquery starts from, if there is room for one."""
    context = scope.context
    if scope.budget < min(len(table.rows) for table in context.tables) + 1 or not context.nests(1):
        return None
    outer: Sequence[Node] = ()
    if scope.chance(0.65):
        outer = [*scope.exported, *scope.outer] if scope.chance(0.3) else scope.exported
    return Scope(context, outer=outer, budget=scope.budget)
