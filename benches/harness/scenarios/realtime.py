"""Realtime tables: a one-row commit beside the peers', and key reads over unflushed rows."""

import random
from collections.abc import Iterator

from .. import steps
from ..data import Lookup
from ..engines import REALTIME, RIVALS, start, start_headwater
from ..report import RunError, Section
from ..settings import Settings


def run(settings: Settings) -> Iterator[Section]:
    yield _commits(settings)
    if settings.chosen(REALTIME):
        yield _unflushed_reads(settings)


def _commits(settings: Settings) -> Section:
    section = Section("Realtime commits")
    for _ in range(settings.repeats):
        for name in settings.chosen(REALTIME, *RIVALS):
            with section.attempt(name), start(name) as engine:
                section.record(name, "commit", steps.commits(engine))
    section.judge(section.get(REALTIME, "commit"), 0.3, section.fastest(RIVALS, "commit"))
    return section


def _unflushed_reads(settings: Settings) -> Section:
    rows = round(1_000_000 * settings.scale)
    section = Section(f"Realtime key reads, with {rows:,} rows flushed and as many unflushed")
    draw = random.Random(0)

    # Even keys are flushed and odd ones are not.
    def cases(parity: int) -> list[Lookup]:
        keys = (2 * draw.randrange(rows) + parity for _ in range(settings.lookups))
        return [steps.small_lookup(key) for key in keys]

    def insert(parity: int) -> str:
        keys = f"range({parity}, {2 * rows}, 2)"
        return f"INSERT INTO small SELECT value, value % 7, concat('row ', value) FROM {keys}"

    for _ in range(settings.repeats):
        with section.attempt(REALTIME), start_headwater(REALTIME) as engine:
            engine.create(steps.SMALL)
            engine.sql(insert(0))
            engine.sql("CALL flush('small')")
            snapshot = engine.latest_snapshot("small")
            # Cold caches would slow the baseline alone.
            steps.lookups(engine, "small", cases(0))
            times = {}
            for step, parity in [("none unflushed", 0), ("flushed key", 0), ("unflushed key", 1)]:
                if step == "flushed key":
                    engine.sql(insert(1))
                times[step] = steps.lookups(engine, "small", cases(parity))
            if engine.latest_snapshot("small") != snapshot:
                raise RunError("the rows were flushed before they could be read unflushed")
            for step, seconds in times.items():
                section.record(REALTIME, step, seconds)
    for step in ["flushed key", "unflushed key"]:
        section.judge(section.get(REALTIME, step), 1.5, section.get(REALTIME, "none unflushed"))
    return section
