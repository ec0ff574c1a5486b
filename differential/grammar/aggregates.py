"""Draws aggregates, and the GROUP BY clauses around them."""

import re
from itertools import permutations
from typing import NamedTuple

from ..model import types
from ..model.literals import cast
from ..model.tree import COLUMN, NOTHING, Node, any_of, for_references, optional, sql
from ..model.types import INEXACT, POSTGRES
from . import predicates, scalars
from .scope import Scope

# Where PostgreSQL folds a key of grouping sets to a constant, it forgets that the key is NULL in
# some rows.
_MAY_BE_CONSTANT = re.compile(r"CASE|COALESCE|NULL|TRUE|FALSE")


class Grouping(NamedTuple):
    # In which the keys and the aggregates are the columns.
    scope: Scope
    clause: Node
    rows: int
    has_sets: bool


def grouped(scope: Scope, rows: int, kinds: list[str], keyed: bool) -> Grouping:
    """Groups with an aggregate of each of `kinds`, which come first among the new columns."""
    plain = scope.alone()
    values = [aggregate(plain, kind, rows) for kind in kinds]
    keys = [scalars.varying(plain, int(scope.chance(0.2))) for _ in range(scope.pick([1, 1, 2, 3]))]
    keys = [key for key in dict.fromkeys(keys) if keyed and not key.is_constant()]
    clause, groups, form = NOTHING, 1, "{}"
    if keys:
        form = scope.pick(["{}"] * 10 + ["ROLLUP ({})", "CUBE ({})"])
        items = keys
        if scope.chance(0.05):
            form, items = "GROUPING SETS ({})", [sql("({})", key) for key in keys]
            items += [sql("()")] * scope.chance(0.5)
        if form != "{}" and not _suit_grouping_sets(keys):
            form, items = "{}", keys
        clause = sql(f" GROUP BY {form}", any_of(items))
        for key in keys:
            groups *= len(key.samples) + 1 if key.frozen else rows
        groups = min(groups, rows) * (1 if form == "{}" else 2 ** len(keys))
    exported = [key for key in keys if key in scope.exported]
    after = scope._replace(columns=values + keys, exported=exported)
    return Grouping(after, clause, groups, has_sets=form != "{}")


def _suit_grouping_sets(keys: list[Node]) -> bool:
    texts = [key.render(POSTGRES) for key in keys]
    # PostgreSQL takes a key for one with its cast to the same type. DuckDB takes them for two.
    has_twins = any(text.startswith(f"CAST({other} AS ") for text, other in permutations(texts, 2))
    return not has_twins and not any(map(_MAY_BE_CONSTANT.search, texts))


def aggregate(scope: Scope, kind: str, rows: int, over: Node = NOTHING) -> Node:
    """An exact aggregate of this kind. With `over`, it is a window function."""
    distinct = "DISTINCT " if over is NOTHING and scope.chance(0.15) else ""
    suffix = sql("{}{}", _filter(scope), over)
    roll = scope.rng.random()
    if kind == "int" and roll < 0.2:
        return Node("count(*){}", (suffix,), types.BIGINT, rows, range(4), tag=COLUMN)
    if kind == "int" and roll < 0.4:
        parts = (scalars.varying(scope, int(scope.chance(0.2))), suffix)
        return Node(f"count({distinct}{{}}){{}}", parts, types.BIGINT, rows, range(4), tag=COLUMN)
    operand = scalars.expression(scope, kind, int(scope.chance(0.3)))
    if kind in ("int", "decimal") and roll < 0.7:
        of = types.BIGINT if kind == "int" else types.decimal(operand.type.scale)
        if (bound := operand.bound * rows) < of.limit:
            text = f"sum({distinct}{{}}){{}}"
            spellings = for_references(text, f"CAST({text} AS BIGINT)" if kind == "int" else text)
            return Node(spellings, (operand, suffix), of, bound, operand.samples, tag=COLUMN)
    name = scope.pick(["bool_and", "bool_or"] if kind == "boolean" else ["min", "max"])
    text = theirs = f"{name}({{}}){{}}"
    if kind == "bytes":
        theirs = f"decode({name}(encode({{}}, 'hex')){{}}, 'hex')"
    parts = (operand, suffix)
    return Node(
        (text, theirs, text), parts, operand.type, operand.bound, operand.samples, tag=COLUMN
    )


def inexact(scope: Scope) -> Node:
    """An average, a deviation or a sum of floats, over values that cannot cancel badly."""
    column = scope.column(types.NUMBERS)
    operand = scalars.expression(
        scope, column.type.kind if column else "int", scope.pick([0, 0, 1])
    )
    is_float = operand.type.kind in types.FLOATS
    if operand.bound > 1e5:
        if is_float or operand.bound > 1e18 or operand.type.scale > 10:
            return Node("count({})", (operand,), INEXACT)
        return Node("avg(abs({} * 1.0))", (operand,), INEXACT)
    names = ["sum", "avg"] if is_float else ["avg", "avg", "avg", "stddev", "var_pop"]
    if operand.type.kind == "real":
        # PostgreSQL would add them up in four bytes.
        operand = cast(operand, types.DOUBLE)
    return Node(f"{scope.pick(names)}({{}}){{}}", (operand, _filter(scope)), INEXACT)


def _filter(scope: Scope) -> Node:
    """A window over groups has none, since it could name an aggregate."""
    if scope.chance(0.12) and not any(column.children for column in scope.columns):
        return optional(" FILTER (WHERE {})", predicates.predicate(scope, 0))
    return NOTHING
