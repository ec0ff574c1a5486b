"""Draws whole queries: those that are checked, and those inside other statements."""

from collections.abc import Sequence

from ..model import types
from ..model.literals import literal
from ..model.steps import Query
from ..model.tables import Table
from ..model.tree import NOTHING, Node, for_duckdb, for_references, listed, optional, sql
from ..model.types import Type
from ..model.values import Value
from . import aggregates, numbers, scalars, schemas, selects, windows
from .scope import Context, Relation, Scope, Weighted

_SHAPES = Weighted((10, "plain"), (4, "grouped"), (3, "total"), (3, "windowed"))
_INNER_SHAPES = Weighted((13, "plain"), (4, "grouped"), (2, "total"), (1, "windowed"))
_OPERATIONS = ["UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]
# The shell's JSON has no NaN or infinity, so these are printed as text.
_PRINTED = types.FLOATS | {"inexact"}
_MOST_SHOWN = 300
_LABELS: dict[Type, list[Value]] = {
    types.TEXT: ["new", "old", "a", "b"],
    types.BIGINT: [0, 1, 2, 3],
}


def budget_for(tables: Sequence[Table]) -> int:
    return max(1500, 3 * max(len(table.rows) for table in tables))


def whole_table(table: Table) -> Query:
    items = [_shown(column.name, column.type, "") for column in table.columns]
    outputs = dict(zip(table.names, table.types, strict=True))
    return Query(sql(f"SELECT {{}} FROM {table.name}", listed(items)), outputs)


def query(context: Context) -> Query:
    scope = Scope(context, budget=budget_for(context.tables))
    prefix = _common_tables(scope)
    names = [f"c{place + 1}" for place in range(scope.pick([1, 2, 2, 3, 3, 4]))]
    tags = selects.tagged(scope, names)
    hidden = None
    if context.nests(0.12):
        node, outputs, rows = _set_operation(scope, names, tags, ())
    elif scope.chance(0.03):
        node, outputs, rows = _distinct_on(scope, names, tags)
        node = sql("SELECT * FROM ({}) d", node)
    else:
        body = selects.body(scope, _SHAPES.draw(scope.rng), outermost=True)
        outputs, rows = {name: _output(body) for name in names}, body.rows
        if body.total:
            outputs[names[0]] = body.total
        distinct = scope.chance(0.1) and all(map(_is_sortable, outputs.values()))
        quantifier = optional("DISTINCT ") if distinct else NOTHING
        node = selects.select(outputs, tags, body.node, quantifier)
        if not distinct and scope.chance(0.15):
            hidden = scalars.varying(body.scope.alone(), scope.pick([0, 0, 1]))

    qualifier = ""
    if any(output.type.kind in _PRINTED for output in outputs.values()):
        items = [_shown(name, output.type, tags[name], "q.") for name, output in outputs.items()]
        node, qualifier, hidden = sql("SELECT {} FROM ({}) q", listed(items), node), "q.", None
    keys = [name for name in names if _is_sortable(outputs[name])]
    scope.rng.shuffle(keys)
    is_total = len(keys) == len(names)
    limited = is_total and scope.chance(0.9 if rows > _MOST_SHOWN else 0.15)
    order = NOTHING
    if limited or (keys and scope.chance(0.4)):
        if hidden and (not is_total or hidden.is_constant()):
            hidden = None
        if not limited and not hidden:
            keys = keys[: scope.pick([1, 2, 4])]
        first = optional(f"{{}}{windows.direction(scope)}", hidden) if hidden else NOTHING
        by = listed([first, selects.ordering(scope, keys, tags, qualifier)])
        order = optional(" ORDER BY {}{}", by, selects.limit(scope) if limited else NOTHING)
    described = {name: output.type for name, output in outputs.items()}
    ordered = keys * (order is not NOTHING)
    can_fail = not limited and any(each.tag == numbers.HAZARD for each in outputs.values())
    return Query(sql("{}{}{}", prefix, node, order), described, ordered, can_fail)


def relation(scope: Scope, count: int = 0, models: Sequence[Node] = ()) -> Relation:
    """A query inside another, with outputs like `models`, or `count` of any kind."""
    names = scope.rng.sample(["id", *schemas.NAMES], len(models) or count or scope.pick([1, 2, 3]))
    tags = selects.tagged(scope, names)
    if scope.context.nests(0.2):
        result = _set_operation(scope, names, tags, models)
    elif not models and scope.chance(0.04):
        return _distinct_on(scope, names, tags)
    elif not models and scope.chance(0.04):
        return _counted(scope, names[0])
    else:
        result = _select(scope, names, tags, models)
    return _cut_short(scope, result, tags, "{}{}") if scope.chance(0.15) else result


def some_rows(scope: Scope, cut: float = 0.15) -> Node:
    """A query whose rows are only counted, so that a limit needs no order."""
    if not scope.chance(cut):
        return relation(scope, count=1).node
    inner = _select(scope, ["v"], selects.tagged(scope, ["v"]), ())
    return sql("{}{}", inner.node, selects.limit(scope, may_keep_many=True))


def single_value(scope: Scope, kind: str) -> Relation:
    """A query of one column and at most one row."""
    tags = selects.tagged(scope, ["v"])
    if scope.chance(0.75):
        body = selects.body(scope, "total", [kind])
        assert body.total
        value, order = body.total, NOTHING
        if scope.chance(0.15):
            value = scalars.sample(scope, body.total)
            value = scalars.united("COALESCE({}, {})", (body.total, value), [body.total, value])
    else:
        body = selects.body(scope, scope.pick(["plain", "plain", "grouped"]), [kind])
        value = body.total or scalars.expression(body.scope, kind, scope.pick([0, 0, 1]))
        text = f" ORDER BY v{windows.direction(scope)} LIMIT 1{{}}"
        order = sql(text, selects.offset(scope, 0.3))
    node = selects.select({"v": value}, tags, body.node, NOTHING)
    return Relation(sql("{}{}", node, order), {"v": value}, 1)


def label(name: str, of: Type) -> str:
    """The name under which the shell prints an output."""
    return f"{name}_text" if of.kind in _PRINTED else name


def _shown(name: str, of: Type, tag: str, qualifier: str = "") -> Node:
    plain = qualifier + name
    if of.kind in _PRINTED:
        return Node(for_references(f"CAST({plain} AS TEXT) AS {label(name, of)}", plain), tag=tag)
    return Node(plain, tag=tag)


def _is_sortable(node: Node) -> bool:
    return node.type.kind in scalars.SCALARS


def _output(body: selects.Body) -> Node:
    scope, roll = body.scope, body.scope.rng.random()
    if body.ungrouped and roll < 0.12:
        return aggregates.inexact(body.ungrouped)
    if roll < 0.5:
        return scope.pick(scope.columns)
    if roll < 0.53:
        return numbers.inexact(scope)
    if roll < 0.545 and (risky := numbers.hazard(scope)):
        return risky
    if roll < 0.62:
        return scalars.expression(scope, "boolean", 2)
    return scalars.anything(scope, scope.pick([1, 1, 2]))


def _common_tables(scope: Scope) -> Node:
    context, definitions = scope.context, []
    while context.nests(0.1):
        name, defined = context.fresh("w"), relation(scope)
        context.common_tables[name] = defined._replace(node=sql(name))
        definitions.append(optional(f"{name} AS ({{}})", defined.node))
    return optional("WITH {} ", listed(definitions)) if definitions else NOTHING


def _counted(scope: Scope, name: str) -> Relation:
    count = Node("", (), types.BIGINT, 1e9, range(4))
    text = f"SELECT count(*) AS {name} FROM ({{}}) {scope.context.fresh('r')}"
    return Relation(sql(text, some_rows(scope, cut=1)), {name: count}, 1)


def _cut_short(scope: Scope, whole: Relation, tags: dict[str, str], text: str) -> Relation:
    by = selects.ordering(scope, list(whole.columns), tags)
    order = optional(" ORDER BY {}{}", by, selects.limit(scope, may_keep_many=True))
    return whole._replace(node=sql(text, whole.node, order))


def _select(
    scope: Scope,
    names: Sequence[str],
    tags: dict[str, str],
    models: Sequence[Node],
    last: Node | None = None,
) -> Relation:
    body = selects.body(scope, _INNER_SHAPES.draw(scope.rng), [each.type.kind for each in models])
    depths = [int(scope.chance(0.25)) for _ in names]
    if models:
        values = [scalars.alike(body.scope, *each) for each in zip(models, depths, strict=True)]
    else:
        values = [scalars.anything(body.scope, depth) for depth in depths]
    if body.total and scalars.fits(scalars.united("", (), [*models[:1], body.total])):
        values[0] = body.total
    values[-1] = last or values[-1]
    outputs = dict(zip(names, values, strict=True))
    quantifier = optional("DISTINCT ") if scope.chance(0.12) else NOTHING
    return Relation(selects.select(outputs, tags, body.node, quantifier), outputs, body.rows)


def _set_operation(
    scope: Scope, names: Sequence[str], tags: dict[str, str], models: Sequence[Node]
) -> Relation:
    # A label is constant in each branch, and an optimizer may take it for constant in the whole.
    of = scope.pick(list(_LABELS))
    labels = _LABELS[of] if len(names) > 1 and not models and scope.chance(0.45) else []

    def branch(like: Sequence[Node]) -> Relation:
        last = None
        if labels:
            last = literal(scope.pick(labels), of)
            last.samples = labels
        drawn = _select(scope, names, tags, like, last)
        return _cut_short(scope, drawn, tags, "({}{})") if scope.chance(0.1) else drawn

    node, columns, rows = branch(models)
    for _ in range(scope.pick([1, 1, 1, 2])):
        right = branch(list(columns.values()))
        pairs = {name: [left, right.columns[name]] for name, left in columns.items()}
        text = f" {'UNION ALL' if labels and scope.chance(0.85) else scope.pick(_OPERATIONS)} {{}}"
        theirs = None if any(map(scalars.duckdb_rounds, pairs.values())) else text
        operation = optional(for_duckdb(text, theirs), right.node)
        node, rows = sql("{}{}", node, operation), rows + right.rows
        columns = {name: scalars.united("", (), pair) for name, pair in pairs.items()}
    return Relation(node, columns, rows)


def _distinct_on(scope: Scope, names: Sequence[str], tags: dict[str, str]) -> Relation:
    body = selects.body(scope, "plain")
    # Qualified, since ORDER BY takes a bare name for an output's.
    usable = [column for column in body.scope.exported if _is_sortable(column)]
    outputs = {name: scope.pick(usable) for name in names}
    keys = list(dict.fromkeys([scope.pick(usable), *outputs.values()]))
    order = listed(sql("{}" + windows.direction(scope), key) for key in keys)
    rest = sql("{} {}", body.node, Node("ORDER BY {}", (order,), frozen=True))
    quantifier = Node("DISTINCT ON ({}) ", keys[:1], frozen=True)
    return Relation(selects.select(outputs, tags, rest, quantifier), outputs, body.rows)
