"""The cost of reading one upsert's changes against that of reading the table, here and in Delta.

As a follower would, it reads the changes of each upsert once. The first read finds nothing cached.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from .. import steps
from ..data import Dataset, query
from ..engines import BARE, OURS, start_headwater, start_peer
from ..report import Section
from ..settings import Settings
from ..tables import Rows, literal

_LARGE, _SINGLE, _FIRST = "changes of 1%", "changes of one row", "changes of 1%, first read"
_STORED = "headwater, lookup changelog"
_EACH = 7
_DELTA_KINDS = {"update_preimage": "-U", "update_postimage": "+U"}


@dataclass(frozen=True)
class _Upsert:
    step: str
    file: Path
    changes: Rows


def run(settings: Settings) -> Iterator[Section]:
    section = Section(f"Changes at scale {settings.scale:g}")
    data = Dataset("orders", settings.scale, upserts=1 + _EACH)
    files = data.upserts + [data.upsert(100 + number, rows=1) for number in range(_EACH)]
    names = [_FIRST] + [_LARGE] * _EACH + [_SINGLE] * _EACH
    upserts = [
        _Upsert(step, file, _expected(data.state(files[:number]), file))
        for number, (step, file) in enumerate(zip(names, files, strict=True))
    ]
    for _ in range(settings.repeats):
        for name in settings.chosen(*OURS, "delta") + [_STORED] * (BARE in settings.engines):
            with section.attempt(name):
                times = defaultdict(list)
                measured = _delta(data, upserts) if name == "delta" else _ours(name, data, upserts)
                for step, seconds in measured:
                    times[step].append(seconds)
                for step, each in times.items():
                    section.record(name, step, median(each))
    for name in [*OURS, _STORED]:
        for step in (_LARGE, _FIRST, _SINGLE):
            ours = section.get(name, step)
            to_scan, to_delta = (name, step) == (BARE, _LARGE), (name, step) == (_STORED, _LARGE)
            section.judge(ours, 0.5 if to_scan else None, section.get(name, "SELECT *"))
            section.judge(ours, 1.0 if to_delta else None, section.get("delta", step))
    yield section


def _expected(before: str, upsert: Path) -> Rows:
    return query(
        f"SELECT *, '-U' FROM {before} SEMI JOIN {literal(upsert)} USING (o_orderkey)"
        f" UNION ALL SELECT *, '+U' FROM {literal(upsert)}"
    )


def _ours(name: str, data: Dataset, upserts: list[_Upsert]) -> Iterator[tuple[str, float]]:
    options = {"changelog-producer": "lookup"} if name == _STORED else {}
    with start_headwater(BARE if options else name) as engine:
        engine.create(replace(data.table, options=options))
        engine.load("orders", data.file)
        # Timed on the freshly loaded table, where it is quickest.
        yield "SELECT *", steps.typical(lambda: engine.drain("SELECT * FROM orders")).seconds
        for upsert in upserts:
            before = engine.latest_snapshot("orders")
            engine.upsert("orders", upsert.file)
            engine.settle("orders")
            after = engine.latest_snapshot("orders")
            function = "changelog" if options else "changes_between"
            changes = f"{function}('orders', {before}, {after})"
            yield upsert.step, engine.drain(f"SELECT * FROM {changes}").seconds
            found = engine.sql(f"SELECT {', '.join(data.table.columns)}, _change FROM {changes}")
            steps.check(upsert.step, found.rows, upsert.changes)


def _delta(data: Dataset, upserts: list[_Upsert]) -> Iterator[tuple[str, float]]:
    with start_peer("delta") as engine:
        engine.create(replace(data.table, options={"delta.enableChangeDataFeed": "true"}))
        engine.load("orders", data.file)
        yield "SELECT *", steps.typical(lambda: engine.call("drain", table="orders")).seconds
        for upsert in upserts:
            engine.upsert("orders", upsert.file)
            reply = engine.call("last_changes", table="orders")
            yield upsert.step, reply.seconds
            found = [[*row, _DELTA_KINDS.get(kind, kind)] for *row, kind in reply.rows]
            steps.check(upsert.step, found, upsert.changes)
