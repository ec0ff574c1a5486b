"""Draws the clauses of one SELECT, and puts them together."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.tree import NOTHING, Node, any_of, listed, optional, sql
from . import aggregates, predicates, scalars, sources, windows
from .scope import Scope


class Body(NamedTuple):
    """All of a SELECT from FROM to WINDOW."""

    node: Node
    # What its outputs can use.
    scope: Scope
    rows: int
    # What its aggregates can use, if it has any.
    ungrouped: Scope | None = None
    # An aggregate that has to be an output, since there is no GROUP BY.
    total: Node | None = None


def body(start: Scope, shape: str, kinds: Sequence[str] = (), outermost: bool = False) -> Body:
    """`shape` is `plain`, `grouped`, `total` or `windowed`. `kinds` asks for aggregates."""
    source = sources.from_clause(start, outermost)
    columns, rows = [*source.columns, *source.merged_once() * 3], source.rows
    if len(source.node.children) == 1 and outermost and start.chance(0.4):
        columns = [sources.reference(sources.name_of(each), each) for each in columns]
    budget = start.budget * (30 if outermost else 1) // rows
    scope = Scope(start.context, columns, source.columns, start.outer, budget)

    conditions = []
    if scope.outer and (tie := sources.correlation(scope)):
        conditions.append(tie)
    if scope.chance(0.3 if conditions else 0.65 if outermost else 0.45):
        conditions.append(predicates.predicate(scope, scope.pick([0, 1, 1, 2]) if outermost else 1))
    where = NOTHING
    if conditions:
        where = optional(" WHERE {}", any_of(conditions, " OR " if scope.chance(0.1) else " AND "))
    node = sql("FROM {}{}", source.node, where)
    if shape == "windowed":
        scope, named = windows.windowed(scope, rows)
        return Body(sql("{}{}", node, named), scope, rows)
    if shape == "plain":
        return Body(node, scope, rows)

    wanted = [*kinds] or [scalars.some_kind(scope) for _ in range(scope.pick([1, 2, 3]))]
    groups = aggregates.grouped(scope, rows, [*wanted, "int"], keyed=shape == "grouped")
    if groups.has_sets and conditions:
        # Before 18, PostgreSQL takes a key that WHERE fixes for a constant, though a set nulls it.
        where.text = " WHERE {}", " WHERE ({}) IS TRUE", " WHERE {}"
    ungrouped: Scope | None = scope.alone()
    after, having, named = groups.scope, NOTHING, NOTHING
    if scope.chance(0.3 if shape == "grouped" else 0.08):
        having = optional(" HAVING {}", predicates.predicate(after, 1))
    total = after.columns[0] if groups.clause is NOTHING else None
    if not total and scope.chance(0.06):
        after, named = windows.windowed(after, groups.rows)
        # Another aggregate would tell apart groups that tie in the window.
        ungrouped = None
    node = sql("{}{}{}{}", node, groups.clause, having, named)
    return Body(node, after, groups.rows, ungrouped, total)


def tagged(scope: Scope, names: Sequence[str]) -> dict[str, str]:
    """A tag for each output, by which the shrinker drops it from every list at once."""
    prefix = scope.context.fresh("output")
    return {name: f"{prefix}.{name}" for name in names}


def select(outputs: dict[str, Node], tags: dict[str, str], rest: Node, quantifier: Node) -> Node:
    items = [Node(f"{{}} AS {name}", (node,), tag=tags[name]) for name, node in outputs.items()]
    return sql("SELECT {}{} {}", quantifier, listed(items), rest)


def ordering(scope: Scope, names: Sequence[str], tags: dict[str, str], prefix: str = "") -> Node:
    return listed(Node(prefix + name + windows.direction(scope), tag=tags[name]) for name in names)


def offset(scope: Scope, chance: float) -> Node:
    return optional(f" OFFSET {scope.pick([1, 1, 2, 5])}") if scope.chance(chance) else NOTHING


def limit(scope: Scope, may_keep_many: bool = False) -> Node:
    if may_keep_many and scope.chance(0.25):
        return offset(scope, 1)
    count = 0 if scope.chance(0.02) else scope.pick([1, 1, 2, 3, 5, 10])
    return optional(f" LIMIT {count}{{}}", offset(scope, 0.25))
