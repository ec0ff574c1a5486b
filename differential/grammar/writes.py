"""Draws INSERT, INSERT OVERWRITE, UPDATE, DELETE and MERGE, as each kind of table allows them."""

from collections.abc import Sequence

from ..model import types
from ..model.literals import bare, cast, literal, null
from ..model.steps import Write
from ..model.tables import Column, Table
from ..model.tree import NOTHING, Node, any_of, for_references, listed, optional, sql
from ..model.types import Type
from . import numbers, predicates, queries, scalars, selects, sources
from .scope import Context, Relation, Scope

_MOST_ROWS = 14


def write(context: Context, table: Table) -> Write:
    scope = Scope(context, budget=queries.budget_for(context.tables))
    roll, size = scope.rng.random(), len(table.rows)
    if size >= 3 and _updatable(table) and roll < 0.55:
        return _update(scope, table) if roll < 0.33 else _merge(scope, table)
    if size >= 5 and _deletable(table) and (roll < 0.72 or 100 > size > _MOST_ROWS):
        return _delete(scope, table)
    overwrite = size < 100 and scope.chance(0.7 if size > _MOST_ROWS else 0.12)
    if size < 3 or scope.chance(0.5):
        return insert_values(scope, table, overwrite)
    return _insert_select(scope, table, overwrite)


def insert_values(scope: Scope, table: Table, overwrite: bool = False) -> Write:
    columns = _listed_columns(scope, table)
    rows = [
        sql("({})", listed(_value(scope, column) for column in columns))
        for _ in range(scope.rng.randint(2, 6))
    ]
    return _insert(table, columns, sql("VALUES {}", any_of(rows)), overwrite)


def insert_series(scope: Scope, table: Table, first: int, last: int) -> Write:
    """Many rows, some of whose columns rise with the key so that statistics can skip files."""
    items = []
    for column in table.columns:
        of = column.type
        is_wide = of.kind in ("int", "decimal", "double") and of.limit > 1e6
        if column.name == "id":
            items.append(sql("v"))
        elif is_wide and column.name not in table.fixed and scope.chance(0.6):
            text = scope.pick(["v / 7", "v % 97", "v * 37 % 1009", "20000 - v", "v % 10"])
            items.append(sql(f"{text} + {scope.rng.randint(0, 60)}"))
        else:
            values = [_drawn(scope, column) for _ in range(scope.pick([1, 3, 7]))]
            arms = listed((sql(f"WHEN {n} THEN {{}}", v) for n, v in enumerate(values)), " ")
            items.append(sql(f"CASE v / {scope.pick([1, 1, 300])} % {len(values)} {{}} END", arms))
    source = sql(f"SELECT {{}} FROM generate_series({first}, {last}) g (v)", _aliased(items))
    return _insert(table, table.columns, source, False)


def _aliased(items: Sequence[Node]) -> Node:
    return listed(sql(f"{{}} AS c{place}", item) for place, item in enumerate(items))


def _updatable(table: Table) -> list[Column]:
    if table.engine in ("aggregation", "first-row"):
        return []
    fixed = table.fixed if table.key else set()
    return [column for column in table.columns if column.name not in fixed]


def _deletable(table: Table) -> bool:
    """A deleted row outranks later ones of a lower sequence until some compaction drops it."""
    if table.engine == "deduplicate":
        return "sequence.field" not in table.options
    return "partial-update.remove-record-on-delete" in table.options


def _listed_columns(scope: Scope, table: Table) -> Sequence[Column]:
    if scope.chance(0.8):
        return table.columns
    kept = [
        each for each in table.columns if each.required or each.name == "id" or scope.chance(0.7)
    ]
    return scope.rng.sample(kept, len(kept))


def _insert(table: Table, columns: Sequence[Column], source: Node, overwrite: bool) -> Write:
    names = "" if columns is table.columns else f" ({', '.join(each.name for each in columns)})"
    rest = f"{table.name}{names} {{}}"
    text = for_references(
        f"INSERT {'OVERWRITE' if overwrite else 'INTO'} {rest}", f"INSERT INTO {rest}"
    )
    return Write(table.name, "overwrite" if overwrite else "insert", sql(text, source))


def _drawn(scope: Scope, column: Column, required: bool = False) -> Node:
    if not (required or column.required) and scope.chance(0.18):
        return null(column.type)
    return literal(scope.pick(column.pool), column.type)


def _value(scope: Scope, column: Column) -> Node:
    if column.type.kind == "int" and not column.required and scope.chance(0.03):
        return scalars.constant(scope, types.decimal(1))
    node = _drawn(scope, column)
    if scope.chance(0.5):
        return bare(node.samples[0] if node.samples else None, column.type)
    return node


def _assigned(scope: Scope, column: Column, required: bool = False) -> Node:
    """An expression that the column has room for, though it may have to round it."""
    of, kind = column.type, column.type.kind
    if kind in types.NESTED or column.function == "sum" or scope.chance(0.15):
        return _drawn(scope, column, required)
    if kind in ("int", "decimal") and scope.chance(0.15):
        kind = "decimal" if kind == "int" else "int"
    node = scalars.expression(scope, kind, scope.pick([0, 1, 1, 2]))
    if kind in types.NUMBERS:
        fits = node.bound + 1 < of.limit or (node.frozen and node.type == of)
    elif kind == "bytes":
        fits = not column.synonym
    elif kind == "char":
        fits = node.type.size <= of.size
    else:
        fits = not (of == Type("timestamp", 9) and node.bound)
    if not fits:
        return _drawn(scope, column, required)
    if kind == "text":
        node = Node(f"left({{}}, {of.size or 40})", (node,), types.TEXT)
    if required or column.required:
        other = _drawn(scope, column, True)
        node = scalars.united("COALESCE({}, {})", (node, other), [node, other])
    return node if scalars.fits(node) else _drawn(scope, column, required)


def _insert_select(scope: Scope, table: Table, overwrite: bool) -> Write:
    """In a total order, since the last row of a key wins."""
    columns = _listed_columns(scope, table)
    body = selects.body(scope, "plain", outermost=True)
    items = [_assigned(body.scope, column) for column in columns]
    keys = [f"c{n}" for n, column in enumerate(columns) if column.type.kind not in types.NESTED]
    order = f" ORDER BY {', '.join(keys)} LIMIT {scope.pick([3, 6, 9])}"
    if not table.key and body.rows <= 20 and scope.chance(0.7):
        order = ""
    source = sql(f"SELECT {{}} {{}}{order}", _aliased(items), body.node)
    return _insert(table, columns, source, overwrite)


def _target(scope: Scope, table: Table, alias: str) -> Scope:
    columns = sources.of_table(table, alias).columns
    return Scope(scope.context, columns, columns, (), scope.budget * 30 // (len(table.rows) + 1))


def _assignments(scope: Scope, table: Table, hazards: bool = False) -> Node:
    free = _updatable(table)
    required, items = table.engine == "partial-update", []
    for column in scope.rng.sample(free, min(len(free), scope.pick([1, 1, 2, 3]))):
        value = None
        if (
            hazards
            and column.type.kind in ("int", "decimal")
            and not required
            and scope.chance(0.15)
        ):
            value = numbers.hazard(scope)
        items.append(sql(f"{column.name} = {{}}", value or _assigned(scope, column, required)))
    return any_of(items)


def _update(scope: Scope, table: Table) -> Write:
    scope = _target(scope, table, table.name)
    where = optional(" WHERE {}", predicates.predicate(scope, 2)) if scope.chance(0.85) else NOTHING
    node = sql(f"UPDATE {table.name} SET {{}}{{}}", _assignments(scope, table, True), where)
    return Write(table.name, "change", node)


def _delete(scope: Scope, table: Table) -> Write:
    scope = _target(scope, table, table.name)
    where = predicates.predicate(scope, 2)
    if len(table.rows) > 100 or scope.chance(0.4):
        some = sql(f"id % 5 = {scope.rng.randint(0, 4)}") if len(table.rows) > 100 else None
        where = predicates.condition("({} AND {})", where, some or predicates.predicate(scope, 0))
    return Write(table.name, "change", sql(f"DELETE FROM {table.name} WHERE {{}}", where))


def _merge_source(scope: Scope, keys: Sequence[Column]) -> Relation:
    """At most one row for each key, in the key's own types."""
    body = selects.body(scope, "plain")
    inner = {key.name: cast(_assigned(body.scope, key), key.type) for key in keys}
    for name in ("m", "n"):
        inner[name] = scalars.expression(body.scope, scope.pick(["int", "text", "decimal"]), 1)
    items = listed(sql(f"{{}} AS {name}", node) for name, node in inner.items())
    names = ", ".join(key.name for key in keys)
    text = (
        f"SELECT {names}, min(m) AS m, max(n) AS n FROM (SELECT {{}} {{}}) g"
        f" GROUP BY {names} ORDER BY {names} LIMIT 8"
    )
    return Relation(sql(text, items, body.node), inner, 8)


def _merge(scope: Scope, table: Table) -> Write:
    keys = [column for column in table.columns if column.name in (table.key or ["id"])]
    relation = _merge_source(scope, keys)
    theirs = sources.of_relation(relation, "({})", "s").columns
    target = _target(scope, table, "t")
    source = target._replace(columns=theirs, exported=theirs)
    columns = [*target.columns, *theirs]
    both = target._replace(columns=columns, exported=columns, budget=target.budget // 8)

    def guard(within: Scope, chance: float) -> Node:
        return (
            optional(" AND {}", predicates.predicate(within, 1))
            if scope.chance(chance)
            else NOTHING
        )

    def change(within: Scope) -> Node:
        if _deletable(table) and scope.chance(0.3):
            return sql("DELETE")
        return sql("UPDATE SET {}", _assignments(within, table))

    # PostgreSQL 15 lacks BY SOURCE, so its source also has the place of each unmatched row.
    matched = "WHEN MATCHED{} THEN {}"
    matched_text = matched, "WHEN MATCHED AND s.place IS NULL{} THEN {}", matched
    clauses = [sql(matched_text, guard(both, 0.5), change(both))]
    if clauses[0].children[0] is not NOTHING and scope.chance(0.5):
        clauses.append(sql(matched_text, NOTHING, change(both)))
    if scope.chance(0.7):
        values = listed(
            sql(f"s.{each.name}") if each in keys else _assigned(source, each)
            for each in table.columns
        )
        text = f"WHEN NOT MATCHED{{}} THEN INSERT ({', '.join(table.names)}) VALUES ({{}})"
        clauses.append(sql(text, guard(source, 0.3), values))
    if len(table.rows) < 100 and scope.chance(0.25):
        text = "WHEN NOT MATCHED BY SOURCE{} THEN {}"
        spellings = text, "WHEN MATCHED AND s.place IS NOT NULL{} THEN {}", text
        clauses.append(sql(spellings, guard(target, 0.8), change(target)))

    on = " AND ".join(f"t.{key.name} = s.{key.name}" for key in keys)
    plain = f"MERGE INTO {table.name} t USING ({{0}}) s ON {on} {{1}}"
    postgres = (
        f"WITH s AS ({{0}}) MERGE INTO {table.name} t USING (SELECT *, NULL::tid AS place FROM s"
        f" UNION ALL SELECT {'NULL, ' * len(theirs)}t.ctid FROM {table.name} t"
        f" WHERE NOT EXISTS (SELECT FROM s WHERE {on}) AND {{2}}) s"
        f" ON {on} OR t.ctid = s.place {{1}}"
    )
    by_source = sql(str(len(table.rows) < 100))
    node = sql((plain, postgres, plain), relation.node, any_of(clauses, " "), by_source)
    return Write(table.name, "change", node)
