"""Draws a FROM clause: tables, derived tables and joins, within a budget of rows."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model import types
from ..model.literals import literal
from ..model.tables import Table
from ..model.tree import COLUMN, Node, any_of, listed, optional, sql
from . import pools, predicates, queries, scalars, schemas
from .scope import Relation, Scope, Weighted

_COUNTS = Weighted((24, 1), (13, 2), (6, 3), (2, 4), (1, 5))
_NESTED_COUNTS = Weighted((16, 1), (3, 2), (1, 3))
_JOINS = Weighted((9, "JOIN"), (6, "LEFT JOIN"), (2, "RIGHT JOIN"), (2, "FULL JOIN"))


class Source(NamedTuple):
    node: Node
    columns: list[Node]
    rows: int
    # For each column, the most rows that share a value.
    repeats: Sequence[int] = ()
    # Columns that only a bare name reaches: those that USING merges.
    merged: Sequence[Node] = ()
    # Those that a bare name no longer reaches, since they were merged.
    hidden: Sequence[Node] = ()

    def reached(self, name: str) -> list[Node]:
        columns = [*self.columns, *self.merged]
        return [each for each in columns if name_of(each) == name and each not in self.hidden]

    def merged_once(self) -> list[Node]:
        """The merged columns whose names are not ambiguous."""
        return [each for each in self.merged if self.reached(name_of(each)) == [each]]


def name_of(column: Node) -> str:
    return str(column.text).rpartition(".")[2]


def reference(text: str, model: Node) -> Node:
    return Node(text, (), model.type, model.bound, model.samples, tag=COLUMN, frozen=model.frozen)


def of_table(table: Table, alias: str) -> Source:
    """Its columns are `frozen`, which marks their samples as all the values that they have."""
    columns = [
        Node(
            f"{alias}.{each.name}", (), each.type, held.bound, held.samples, tag=COLUMN, frozen=True
        )
        for each, held in zip(table.columns, table.profiles, strict=True)
    ]
    node = sql(table.name if alias == table.name else f"{table.name} {alias}")
    return Source(node, columns, max(len(table.rows), 1), [p.most_repeats for p in table.profiles])


def of_relation(relation: Relation, text: str, alias: str) -> Source:
    columns = [reference(f"{alias}.{name}", model) for name, model in relation.columns.items()]
    for column in columns:
        column.frozen = False
    node = sql(f"{text} {alias}", relation.node)
    return Source(node, columns, relation.rows, [relation.rows] * len(columns))


def from_clause(scope: Scope, outermost: bool) -> Source:
    whole = _source(scope, scope.budget)
    parts = [whole.node]
    count = (_COUNTS if outermost else _NESTED_COUNTS).draw(scope.rng)
    for _ in range(1, count):
        if _has_room(scope, scope.budget // whole.rows) and scope.context.nests(0.08):
            joined = _lateral(scope, whole)
        else:
            right = _source(scope, scope.budget // (1 if outermost else whole.rows))
            by_name = _using(scope, whole, right) if scope.chance(0.2) else None
            joined = by_name or _join(scope, whole, right)
        if joined.rows <= scope.budget:
            merged, hidden = [*whole.merged, *joined.merged], [*whole.hidden, *joined.hidden]
            whole = joined._replace(merged=merged, hidden=hidden)
            parts.append(joined.node)
    return whole._replace(node=listed(parts, " "))


def _has_room(scope: Scope, budget: int) -> bool:
    return any(len(table.rows) < budget for table in scope.context.tables)


def _source(scope: Scope, budget: int) -> Source:
    context = scope.context
    alias = context.fresh("r")
    common = [each for each in context.common_tables.values() if each.rows <= budget]
    if common and scope.chance(0.5):
        return of_relation(scope.pick(common), "{}", alias)
    if context.nests(0.1):
        outer = scope.outer if scope.chance(0.3) else ()
        inner = Scope(context, outer=outer, budget=budget)
        return of_relation(queries.relation(inner), "({})", alias)
    if scope.chance(0.015):
        return _values(scope, alias)
    tables = [table for table in context.tables if len(table.rows) <= budget]
    table = scope.pick(tables or [min(context.tables, key=lambda table: len(table.rows))])
    return of_table(table if table.rows else scope.pick(tables or [table]), alias)


def _values(scope: Scope, alias: str) -> Source:
    count, kinds = scope.pick([1, 2, 4]), {"id": types.BIGINT}
    kinds[scope.pick(schemas.NAMES)] = scope.pick([types.BIGINT, types.TEXT, types.DATE])
    columns, cells = [], []
    for name, of in kinds.items():
        drawn = [pools.ordinary(scope.rng, of) for _ in range(count)]
        cells.append([literal(None if scope.chance(0.15) else value, of) for value in drawn])
        bound = max(cell.bound for cell in cells[-1])
        columns.append(Node(f"{alias}.{name}", (), of, bound, drawn, tag=COLUMN))
    rows = any_of(sql("({})", listed(row)) for row in zip(*cells, strict=True))
    name = f"{alias} ({', '.join(kinds)})"
    # Under grouping sets, PostgreSQL can lose a condition on a row that it has inlined.
    ours, kept_apart = (f"(VALUES {{}}{end}) {name}" for end in ("", " OFFSET 0"))
    node = sql((ours, kept_apart, ours), rows)
    return Source(node, columns, count, [count] * len(columns))


def _lateral(scope: Scope, left: Source) -> Source:
    inner = Scope(scope.context, outer=left.columns, budget=scope.budget // left.rows)
    right = of_relation(queries.relation(inner), "LATERAL ({})", scope.context.fresh("r"))
    columns, kind = left.columns + right.columns, scope.pick(["CROSS", "INNER", "LEFT", "LEFT"])
    on = sql("TRUE")
    if scope.chance(0.3):
        on = predicates.predicate(Scope(scope.context, columns), 0)
    node = optional(f"{kind} JOIN {{}}{' ON {}' * (kind != 'CROSS')}", right.node, on)
    return Source(node, columns, left.rows * right.rows)


def _using(scope: Scope, left: Source, right: Source) -> Source | None:
    """Joins by one or two names, which may be those that an earlier USING has merged."""
    shared = [column for column in right.columns if left.reached(name_of(column))]
    pairs = {}
    for theirs in shared:
        ours, *others = left.reached(name := name_of(theirs))
        is_alike = ours.type.kind == theirs.type.kind and ours.type.kind not in types.NESTED
        if is_alike and not others and scalars.fits(scalars.united("", (), [ours, theirs])):
            pairs[name] = [ours, theirs]
    if not pairs:
        return None
    names = scope.rng.sample(list(pairs), min(len(pairs), scope.pick([1, 1, 1, 2])))
    kind = _JOINS.draw(scope.rng)
    if len(names) == len(shared) and scope.chance(0.25):
        text = f"NATURAL {kind} {{}}"
    else:
        text = f"{kind} {{}} USING ({', '.join(names)})"
    repeats = right.repeats[right.columns.index(pairs[names[0]][1])]
    return Source(
        optional(text, right.node),
        left.columns + right.columns,
        left.rows * repeats + right.rows * (kind != "JOIN"),
        merged=[reference(name, scalars.united("", (), pairs[name])) for name in names],
        hidden=[column for name in names for column in pairs[name]],
    )


def _join(scope: Scope, left: Source, right: Source) -> Source:
    """The source of both, with the text of this join alone."""
    columns, product = left.columns + right.columns, left.rows * right.rows
    pair = _matching(scope, left.columns, right.columns)
    kind, roll = _JOINS.draw(scope.rng), scope.rng.random()
    if roll < 0.05 or not pair:
        return Source(optional("CROSS JOIN {}", right.node), columns, product)
    budget = scope.budget // product if scope.chance(0.3) else 0
    inner = Scope(scope.context, columns, columns, scope.outer if scope.chance(0.2) else (), budget)
    ours, theirs = pair
    rows = left.rows * right.repeats[right.columns.index(theirs)] + right.rows * (kind != "JOIN")
    # PostgreSQL needs an equality for a full join.
    if roll < 0.8 or kind == "FULL JOIN" or product > scope.budget:
        on = predicates.compared(ours, "=", theirs)
    elif roll < 0.87:
        on = predicates.compared(ours, "IS NOT DISTINCT FROM", theirs)
    else:
        on = predicates.compared(ours, scope.pick(predicates.OPERATORS), theirs)
        if scope.chance(0.4):
            on = predicates.condition("({} OR {})", on, predicates.predicate(inner, 0))
        rows = product + right.rows
    if scope.chance(0.25):
        on = predicates.condition("({} AND {})", on, predicates.predicate(inner, 1))
    return Source(optional(f"{kind} {{}} ON {{}}", right.node, on), columns, rows)


def _matching(scope: Scope, left: Sequence[Node], right: Sequence[Node]) -> list[Node] | None:
    """A column of each side, if possible with a value in common."""
    found = None
    for _ in range(8):
        ours = scope.pick(left)
        kind = ours.type.kind
        kinds = types.comparable(kind) if scope.chance(0.3) else (kind,)
        fitting = [column for column in right if column.type.kind in kinds]
        if fitting and kind not in types.NESTED:
            found = [ours, scope.pick(fitting)]
            if not set(ours.samples[:20]).isdisjoint(found[1].samples[:20]):
                break
    return found


def correlation(scope: Scope) -> Node | None:
    """A condition that ties a subquery to the row outside."""
    if not (pair := _matching(scope, scope.columns, scope.outer)):
        return None
    others = [*predicates.OPERATORS, "IS NOT DISTINCT FROM"]
    return predicates.compared(pair[0], "=" if scope.chance(0.55) else scope.pick(others), pair[1])
