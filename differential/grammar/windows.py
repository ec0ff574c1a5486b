"""Draws window functions whose values do not depend on the order of ties."""

from collections.abc import Callable, Sequence
from functools import partial

from ..model import types
from ..model.tree import COLUMN, NOTHING, Node, any_of, listed, optional, sql
from . import aggregates, scalars
from .scope import Scope

_STARTS = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING"]
_ENDS = ["1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "3 FOLLOWING", "UNBOUNDED FOLLOWING"]
# Gives the OVER clause for an ordering and a frame.
_Over = Callable[[Node, str], Node]


def direction(scope: Scope) -> str:
    return scope.pick(["", "", " DESC"]) + scope.pick(["", "", "", " NULLS FIRST", " NULLS LAST"])


def windowed(scope: Scope, rows: int) -> tuple[Scope, Node]:
    """A scope of some of the columns, followed by window functions, and its WINDOW clause.

    At most one function tells tied rows apart, and it orders by every column that is left, so
    rows that still tie are equal in all that the query can show.
    """
    usable = [column for column in scope.columns if column.type.kind in scalars.SCALARS]
    if not usable:
        return scope, NOTHING
    kept = scope.rng.sample(usable, min(len(usable), scope.pick([2, 3, 4])))
    plain = Scope(scope.context, kept)
    named: list[Node] = []
    window = partial(_over, plain, named)
    functions = [_by_peers(plain, rows, window) for _ in range(scope.pick([0, 0, 1, 1, 2]))]
    if not functions or scope.chance(0.3):
        functions.append(_by_rows(plain, rows, window))
    exported = [column for column in kept if column in scope.exported]
    clause = optional(" WINDOW {}", any_of(named)) if named else NOTHING
    return scope._replace(columns=kept + functions * 2, exported=exported), clause


def _over(scope: Scope, named: list[Node], order: Node, frame: str) -> Node:
    """At times the first parts of the window get a name, whose definition joins `named`."""
    partition = NOTHING
    if scope.chance(0.6):
        keys = dict.fromkeys(scope.pick(scope.columns) for _ in range(scope.pick([1, 1, 2])))
        partition = optional("PARTITION BY {}", any_of(keys))
    parts = [partition, order, optional(frame)]
    if scope.chance(0.25):
        name, count = scope.context.fresh("win"), scope.pick([1, 2, 3, 3])
        named.append(sql(f"{name} AS ({{}})", listed(parts[:count], " ")))
        if count == len(parts):
            return sql(f" OVER {name}")
        parts[:count] = [sql(name)]
    return sql(" OVER ({})", listed(parts, " "))


def _order(scope: Scope, keys: Sequence[Node]) -> Node:
    keys = [sql("{}" + direction(scope), key) for key in keys]
    return Node("ORDER BY {}", (listed(keys),), frozen=True)


def _frame(scope: Scope, unit: str, offsets: bool = True) -> str:
    if not offsets:
        start, end = scope.pick([_STARTS[0], _STARTS[3]]), scope.pick([_ENDS[1], _ENDS[4]])
    else:
        start = scope.pick(_STARTS)
        end = scope.pick(_ENDS[max(0, _STARTS.index(start) - 2) :])
    return f"{unit} BETWEEN {start} AND {end}"


def _counter(name: str, over: Node, rows: int) -> Node:
    return Node(name + "{}", (over,), types.BIGINT, rows + 3, range(1, 4), tag=COLUMN)


def _by_peers(scope: Scope, rows: int, window: _Over) -> Node:
    key = scope.pick(scope.columns)
    order, roll = _order(scope, [key]), scope.rng.random()
    if roll < 0.25:
        return _counter(scope.pick(["rank()", "dense_rank()"]), window(order, ""), rows)
    if roll < 0.45:
        over = window(NOTHING, "")
    elif roll < 0.6 or rows > 500:
        over = window(order, "")
    elif roll < 0.8:
        over = window(order, _frame(scope, "GROUPS"))
    else:
        over = window(order, _frame(scope, "RANGE", key.type.kind in ("int", "decimal")))
    return aggregates.aggregate(scope, scalars.some_kind(scope), rows, over)


def _by_rows(scope: Scope, rows: int, window: _Over) -> Node:
    order, roll = _order(scope, scope.columns), scope.rng.random()
    if roll < 0.3:
        name = scope.pick(["row_number()", "row_number()", "ntile(3)"])
        return _counter(name, window(order, ""), rows)
    value = scope.pick(scope.columns)
    if roll < 0.55:
        text = scope.pick(["lag", "lead"]) + scope.pick(["({0})", "({0}, 2)", "({0}, 1, {2})"])
        parts = (value, window(order, ""), default := scalars.sample(scope, value))
        node = scalars.united(text + "{1}", parts, [value, default])
        node.type, node.tag = value.type, COLUMN
        return node
    frame = _frame(scope, "ROWS") if rows <= 500 else "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING"
    over = window(order, frame)
    if roll < 0.75:
        text = scope.pick(["first_value({})", "last_value({})", "nth_value({}, 2)"]) + "{}"
        return Node(text, (value, over), value.type, value.bound, value.samples, tag=COLUMN)
    return aggregates.aggregate(scope, scalars.some_kind(scope), rows, over)
