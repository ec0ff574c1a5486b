"""The cost of reading one upsert's changes against that of reading the table, here and in Delta."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import steps
from ..data import Dataset, query
from ..engines import OURS, start_headwater, start_peer
from ..report import Section
from ..settings import Settings
from ..tables import Rows, literal

_DELTA_KINDS = {"update_preimage": "-U", "update_postimage": "+U"}


@dataclass(frozen=True)
class _Upsert:
    step: str
    limit: float
    file: Path
    changes: Rows


def run(settings: Settings) -> Iterator[Section]:
    section = Section(f"Changes at scale {settings.scale:g}")
    data = Dataset("orders", settings.scale, upserts=1)
    large, single = data.upserts[0], data.upsert(2, rows=1)
    upserts = [
        _Upsert("changes of 1%", 0.5, large, _expected(data.state([]), large)),
        _Upsert("changes of one row", 0.02, single, _expected(data.state([large]), single)),
    ]
    for _ in range(settings.repeats):
        for name in settings.chosen(*OURS, "delta"):
            with section.attempt(name):
                times = _delta(data, upserts) if name == "delta" else _ours(name, data, upserts)
                for step, seconds in times.items():
                    section.record(name, step, seconds)
    for name in OURS:
        for upsert in upserts:
            ours = section.get(name, upsert.step)
            section.judge(ours, upsert.limit, section.get(name, "SELECT *"))
            section.judge(ours, None, section.get("delta", upsert.step))
    yield section


def _expected(before: str, upsert: Path) -> Rows:
    return query(
        f"SELECT *, '-U' FROM {before} SEMI JOIN {literal(upsert)} USING (o_orderkey)"
        f" UNION ALL SELECT *, '+U' FROM {literal(upsert)}"
    )


def _ours(name: str, data: Dataset, upserts: list[_Upsert]) -> dict[str, float]:
    with start_headwater(name) as engine:
        engine.create(data.table)
        engine.load("orders", data.file)
        # Timed on the freshly loaded table, where it is quickest.
        times = {"SELECT *": steps.typical(lambda: engine.drain("SELECT * FROM orders")).seconds}
        for upsert in upserts:
            before = engine.latest_snapshot("orders")
            engine.upsert("orders", upsert.file)
            after = engine.latest_snapshot("orders")
            changes = f"changes_between('orders', {before}, {after})"
            reply = steps.typical(partial(engine.drain, f"SELECT * FROM {changes}"))
            times[upsert.step] = reply.seconds
            found = engine.sql(f"SELECT {', '.join(data.table.columns)}, _change FROM {changes}")
            steps.check(upsert.step, found.rows, upsert.changes)
        return times


def _delta(data: Dataset, upserts: list[_Upsert]) -> dict[str, float]:
    with start_peer("delta") as engine:
        engine.create(replace(data.table, options={"delta.enableChangeDataFeed": "true"}))
        engine.load("orders", data.file)
        times = {"SELECT *": steps.typical(lambda: engine.call("drain", table="orders")).seconds}
        for upsert in upserts:
            engine.upsert("orders", upsert.file)
            reply = steps.typical(lambda: engine.call("last_changes", table="orders"))
            times[upsert.step] = reply.seconds
            found = [[*row, _DELTA_KINDS.get(kind, kind)] for *row, kind in reply.rows]
            steps.check(upsert.step, found, upsert.changes)
        return times
