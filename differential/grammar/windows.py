"""Draws window functions whose values do not depend on the order of ties."""

from collections.abc import Sequence

from ..model import types
from ..model.tree import COLUMN, NOTHING, Node, any_of, listed, optional, sql
from . import aggregates, scalars
from .scope import Scope

_STARTS = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING"]
_ENDS = ["1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "3 FOLLOWING", "UNBOUNDED FOLLOWING"]


def direction(scope: Scope) -> str:
    return scope.pick(["", "", " DESC"]) + scope.pick(["", "", "", " NULLS FIRST", " NULLS LAST"])


def windowed(scope: Scope, rows: int) -> Scope:
    """A scope of some of the columns, followed by window functions.

    At most one function tells tied rows apart, and it orders by every column that is left, so
    rows that still tie are equal in all that the query can show.
    """
    usable = [column for column in scope.columns if column.type.kind in scalars.SCALARS]
    if not usable:
        return scope
    kept = scope.rng.sample(usable, min(len(usable), scope.pick([2, 3, 4])))
    plain = Scope(scope.context, kept)
    functions = [_by_peers(plain, rows) for _ in range(scope.pick([0, 0, 1, 1, 2]))]
    if not functions or scope.chance(0.3):
        functions.append(_by_rows(plain, rows))
    exported = [column for column in kept if column in scope.exported]
    return scope._replace(columns=kept + functions * 2, exported=exported)


def _over(scope: Scope, order: Node, frame: str = "") -> Node:
    partition = NOTHING
    if scope.chance(0.6):
        keys = dict.fromkeys(scope.pick(scope.columns) for _ in range(scope.pick([1, 1, 2])))
        partition = optional("PARTITION BY {}", any_of(keys))
    return sql(" OVER ({})", listed([partition, order, optional(frame)], " "))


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


def _by_peers(scope: Scope, rows: int) -> Node:
    key = scope.pick(scope.columns)
    order, roll = _order(scope, [key]), scope.rng.random()
    if roll < 0.25:
        return _counter(scope.pick(["rank()", "dense_rank()"]), _over(scope, order), rows)
    if roll < 0.45:
        over = _over(scope, NOTHING)
    elif roll < 0.6 or rows > 500:
        over = _over(scope, order)
    elif roll < 0.8:
        over = _over(scope, order, _frame(scope, "GROUPS"))
    else:
        over = _over(scope, order, _frame(scope, "RANGE", key.type.kind in ("int", "decimal")))
    return aggregates.aggregate(scope, scalars.some_kind(scope), rows, over)


def _by_rows(scope: Scope, rows: int) -> Node:
    order, roll = _order(scope, scope.columns), scope.rng.random()
    if roll < 0.3:
        name = scope.pick(["row_number()", "row_number()", "ntile(3)"])
        return _counter(name, _over(scope, order), rows)
    value = scope.pick(scope.columns)
    if roll < 0.55:
        text = scope.pick(["lag", "lead"]) + scope.pick(["({0})", "({0}, 2)", "({0}, 1, {2})"])
        parts = (value, _over(scope, order), default := scalars.sample(scope, value))
        node = scalars.united(text + "{1}", parts, [value, default])
        node.type, node.tag = value.type, COLUMN
        return node
    frame = _frame(scope, "ROWS") if rows <= 500 else "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING"
    over = _over(scope, order, frame)
    if roll < 0.75:
        text = scope.pick(["first_value({})", "last_value({})", "nth_value({}, 2)"]) + "{}"
        return Node(text, (value, over), value.type, value.bound, value.samples, tag=COLUMN)
    return aggregates.aggregate(scope, scalars.some_kind(scope), rows, over)
