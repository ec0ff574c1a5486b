"""Each short form of a write against the `MERGE` that it stands for.

One shell holds two tables of the same rows. One gets the form and the other the `MERGE`, from the
same file, and each goes first as often.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median

from .. import steps
from ..against import LIMIT, median_ratio
from ..data import Dataset, derive
from ..engines import OURS, REALTIME, start_headwater
from ..engines.headwater import Headwater
from ..report import RunError, Section, Target
from ..settings import Settings
from ..tables import Table, literal

_TABLES = ["short", "merged"]
_ROUNDS = 4
_SHIP_TYPE = "ROW<note STRING, priority INT>"
_SHIP = "{'note': o_clerk, 'priority': o_shippriority} AS ship"
# TPC-H uses 8 keys of every 32, so this moves half of a source's keys into the gaps.
_HALF_NEW = "o_orderkey + o_orderkey % 2 * 8 AS o_orderkey"


def run(settings: Settings) -> Iterator[Section]:
    data = Dataset("orders", settings.scale, upserts=0)
    table = replace(data.table, columns=data.table.columns | {"ship": _SHIP_TYPE})
    rows = derive("shipped.parquet", f"SELECT *, {_SHIP} FROM {literal(data.file)}")
    forms, numbers = _forms(table), count(1)
    sources = {
        form: [_source(data, next(numbers)) for _ in range(_ROUNDS * settings.repeats)]
        for form in forms
    }
    for name in settings.chosen(*OURS, REALTIME):
        section = Section(f"Statements on {name} at scale {settings.scale:g}")
        with section.attempt("short form"), start_headwater(name) as engine:
            for each in _TABLES:
                engine.create(replace(table, name=each))
                engine.load(each, rows)
                engine.settle(each)
            times = {form: _by_turns(engine, form, forms[form], sources[form]) for form in forms}
            for form, (short, merged) in times.items():
                section.record("short form", form, median(short))
                section.record("MERGE", form, median(merged))
                ratios = [ours / theirs for ours, theirs in zip(short, merged, strict=True)]
                section.targets.append(Target(form, "its MERGE", median_ratio(ratios), LIMIT))
        yield section


def _source(data: Dataset, number: int) -> Path:
    file = literal(data.upsert(number, data.rows // 100))
    return derive("half-new.parquet", f"SELECT * REPLACE ({_HALF_NEW}), {_SHIP} FROM {file}")


def _forms(table: Table) -> dict[str, tuple[str, str]]:
    """The SQL of each form and of its `MERGE`, with places for a table and a source."""
    on = table.key_join("t", "s")
    into, source = "INSERT INTO {table} SELECT * FROM {source}", "(SELECT * FROM {source}) AS s"
    merge = f"MERGE INTO {{table}} AS t USING {source} ON {on}"
    update, joined = "UPDATE {table} AS t SET", f"{source} WHERE {on}"
    matched, unmatched = "WHEN MATCHED THEN UPDATE SET", "WHEN NOT MATCHED THEN INSERT"
    values = ", ".join(f"s.{column}" for column in table.columns)
    insert = f"{unmatched} ({', '.join(table.columns)}) VALUES ({values})"
    some = "o_totalprice = s.o_totalprice, o_comment = s.o_comment"
    every = ", ".join(f"{c} = s.{c}" for c in table.columns if c not in table.key)
    ship = "named_struct('note', s.o_comment, 'priority', t.ship.priority)"
    upsert = f"{into} ON CONFLICT (o_orderkey) DO UPDATE SET {some.replace('s.', 'excluded.')}"
    merged_upsert = f"{merge} {matched} {some} {insert}"
    return {
        "ON CONFLICT DO NOTHING": (f"{into} ON CONFLICT DO NOTHING", f"{merge} {insert}"),
        "ON CONFLICT DO UPDATE": (upsert, merged_upsert),
        "DO UPDATE in a transaction": (f"BEGIN; {upsert}; COMMIT", merged_upsert),
        "UPDATE FROM": (f"{update} {some} FROM {joined}", f"{merge} {matched} {some}"),
        "DELETE USING": (
            f"DELETE FROM {{table}} AS t USING {joined}",
            f"{merge} WHEN MATCHED THEN DELETE",
        ),
        "SET *, INSERT *": (
            f"{merge} {matched} * {unmatched} *",
            f"{merge} {matched} {every} {insert}",
        ),
        "SET of a field": (
            f"{update} ship.note = s.o_comment FROM {joined}",
            f"{merge} {matched} ship = {ship}",
        ),
    }


def _by_turns(
    engine: Headwater, form: str, scripts: tuple[str, str], sources: list[Path]
) -> list[list[float]]:
    """The times of the form and those of its `MERGE`, which must change the same rows."""
    times: dict[str, list[float]] = {table: [] for table in _TABLES}
    order = list(zip(_TABLES, scripts, strict=True))
    for source in sources:
        counts = []
        for table, script in order:
            statements = script.format(table=table, source=literal(source)).split("; ")
            replies = [engine.sql(statement) for statement in statements]
            times[table].append(sum(reply.seconds for reply in replies))
            counts.append([row for reply in replies for row in reply.rows])
            engine.settle(table)
        steps.check(f"the count of {form}", *counts)
        if counts[0] == [["0"]]:
            raise RunError(f"{form} changed no row")
        order.reverse()
    last = f"WHERE o_orderkey IN (SELECT o_orderkey FROM {literal(sources[-1])})"
    steps.check(form, *(engine.sql(f"SELECT * FROM {table} {last}").rows for table in _TABLES))
    steps.check(f"the scan after {form}", *(engine.scan(table).rows for table in _TABLES))
    return list(times.values())
