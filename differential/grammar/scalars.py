"""Draws an expression of a given kind, from the forms that every kind has."""

from collections.abc import Sequence

from ..model import types
from ..model.literals import literal, null
from ..model.tree import NOTHING, Node, any_of, for_duckdb, listed, optional, sql
from ..model.types import Type
from . import numbers, pools, predicates, strings, subqueries, times
from .scope import Scope, Weighted

_DEFAULTS = {
    "int": types.BIGINT,
    "decimal": Type("decimal", 10, 2),
    "char": Type("char", 6),
    "time": types.TIME,
    "timestamp": types.TIMESTAMP,
    "timestamptz": types.TIMESTAMPTZ,
}
# The kinds that a CASE or a UNION may mix into one, which it then has.
_NARROWER = {"decimal": "int", "double": "real", "timestamp": "date"}
SCALARS = frozenset({*_DEFAULTS, "boolean", "real", "double", "text", "bytes", "date"})
_KINDS = Weighted((12, "int"), (4, "text"), (3, "decimal"), *((1, k) for k in sorted(SCALARS)))


def some_kind(scope: Scope) -> str:
    """Mostly that of a column at hand."""
    if scope.chance(0.85) and (column := scope.column(SCALARS)):
        return column.type.kind
    return _KINDS.draw(scope.rng)


def anything(scope: Scope, depth: int) -> Node:
    return expression(scope, some_kind(scope), depth)


def varying(scope: Scope, depth: int) -> Node:
    """An expression that is not a constant, if the scope has a column."""
    node = anything(scope, depth)
    return (scope.column(SCALARS) or node) if node.is_constant() else node


def expression(scope: Scope, kind: str, depth: int) -> Node:
    if depth > 0:
        if kind == "boolean" and scope.chance(0.8):
            return predicates.predicate(scope, depth - 1)
        roll, node = scope.rng.random(), None
        if roll < 0.08:
            node = subqueries.scalar(scope, kind)
        elif roll < 0.28:
            node = _conditional(scope, kind, depth - 1)
        elif roll < 0.85:
            rules = numbers.RULES.get(kind) or strings.RULES.get(kind) or times.RULES.get(kind)
            node = rules.draw(scope.rng)(scope, depth - 1) if rules else None
        if node:
            return node
    if scope.chance(0.93) and (column := scope.column((kind,))):
        return column
    return _element(scope, kind) or constant(scope, _DEFAULTS.get(kind) or Type(kind))


def constant(scope: Scope, of: Type) -> Node:
    return null(of) if scope.chance(0.04) else literal(pools.ordinary(scope.rng, of), of)


def sample(scope: Scope, of: Node) -> Node:
    """A constant that the expression is likely to equal."""
    if of.samples and scope.chance(0.85):
        return literal(scope.pick(of.samples), of.type)
    return constant(scope, of.type)


def alike(scope: Scope, first: Node, depth: int) -> Node:
    """An expression that can stand in one column with `first`."""
    kind = first.type.kind
    if kind in _NARROWER and scope.chance(0.15):
        kind = _NARROWER[kind]
    node = expression(scope, kind, depth)
    return node if fits(united("", (), [first, node])) else null(first.type)


def fits(node: Node) -> bool:
    """Whether a decimal has room in 38 digits."""
    return node.type.kind != "decimal" or node.bound < types.decimal(node.type.scale).limit


def united(text: str, children: Sequence[Node], branches: Sequence[Node]) -> Node:
    """A node whose values are those of any branch, and whose kind is that of the first."""
    first = branches[0]
    same = [each.type for each in branches if each.type.kind == first.type.kind]
    of = max(same)
    if of.kind == "decimal":
        of = types.decimal(max(each.scale for each in same))
    elif of.kind == "text":
        of = types.TEXT
    elif of.size == 9:
        of = types.TIMESTAMP
    spellings = for_duckdb(text, None) if duckdb_rounds(branches) else text
    return Node(spellings, children, of, max(each.bound for each in branches), first.samples)


def duckdb_rounds(branches: Sequence[Node]) -> bool:
    """DuckDB gives up places of one decimal to keep the whole digits that another might have."""
    scale = max(each.type.scale for each in branches)
    return any(
        each.type.kind == "decimal"
        and each.type.size - each.type.scale + scale > 38
        and (each.children or each.tag or not each.text)
        for each in branches
    )


def _conditional(scope: Scope, kind: str, depth: int) -> Node | None:
    first = expression(scope, kind, depth)
    second = sample(scope, first) if scope.chance(0.4) else alike(scope, first, depth)
    branches = [first, second]
    otherwise = optional(" ELSE {}", second) if scope.chance(0.75) else NOTHING
    form = scope.pick(["CASE", "CASE", "CASE OF", "COALESCE", "COALESCE", "NULLIF", "EXTREME"])
    if form == "CASE":
        if scope.chance(0.3):
            branches.append(alike(scope, first, 0))
        arms = [
            sql("WHEN {} THEN {}", predicates.predicate(scope, depth), branch)
            for branch in [first, *branches[2:]]
        ]
        node = united("CASE {}{} END", (any_of(arms, " "), otherwise), branches)
    elif form == "CASE OF":
        operand = varying(scope, 0)
        parts = (operand, sample(scope, operand), first, otherwise)
        node = united("CASE {} WHEN {} THEN {}{} END", parts, branches)
    else:
        name = scope.pick(["GREATEST", "LEAST"]) if form == "EXTREME" else form
        node = united(name + "({})", (listed(branches),), branches)
    if form == "NULLIF" and fits(node):
        node.type = first.type
    return node if fits(node) else None


def _element(scope: Scope, kind: str) -> Node | None:
    """A part of an array, a map or a row."""
    if kind not in ("int", "text"):
        return None
    whole = scope.column(types.NESTED if kind == "int" else ("row",))
    return part(scope, whole, kind) if whole else None


def part(scope: Scope, whole: Node, kind: str = "int") -> Node:
    if kind == "text":
        return Node(("{}['s']", "({} ->> 's')", "({} ->> 's')"), (whole,), types.TEXT)
    if whole.type.kind != "array":
        ours = theirs = "'n'" if whole.type.kind == "row" else scope.pick(["'a'", "'b'"])
    elif scope.chance(0.2):
        text = "cardinality({})", "jsonb_array_length({})", "json_array_length({})::int"
        return Node(text, (whole,), types.INT, 3)
    else:
        place = scope.pick([1, 1, 2, 4])
        ours, theirs = str(place), str(place - 1)
    reference = f"CAST({{}} ->> {theirs} AS INT)"
    return Node((f"{{}}[{ours}]", reference, reference), (whole,), types.INT, 3)
