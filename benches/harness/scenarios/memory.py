"""Whether every heavy write finishes under a memory limit, and what the process then takes."""

from collections.abc import Iterator
from pathlib import Path

from .. import steps
from ..data import Dataset
from ..engines import BARE, OURS, start_headwater
from ..engines.headwater import Headwater
from ..report import Figure, Section
from ..settings import Settings
from ..tables import SECONDARY, Table, literal


def run(settings: Settings) -> Iterator[Section]:
    if not settings.chosen(*OURS):
        return
    # Input in key order needs no sort, so the same rows in random order are the harder test.
    for shape in ["orders", "random-order"]:
        yield _limited(settings, shape, settings.scale, "128m", None)
        yield _limited(settings, shape, settings.scale * 10, "512m", Figure("1 GiB", 2**30))


def _limited(
    settings: Settings, shape: str, scale: float, limit: str, ceiling: Figure | None
) -> Section:
    section = Section(f"Scale {scale:g} ({shape}) under -m {limit}")
    data = Dataset(shape, scale, settings.upserts + 1)
    answers = data.answers(data.upserts, lookups=5)
    for name in settings.chosen(*OURS):
        with section.attempt(name), start_headwater(name, "-m", limit) as engine:
            for step, seconds in _writes(engine, data, name == BARE):
                section.record(name, step, seconds, "s")
            section.record(name, "peak memory", engine.peak_memory(), "MiB")
            steps.check("the scan", engine.scan("orders").rows, answers.scan)
            steps.lookups(engine, "orders", answers.key + answers.secondary)
        section.judge(section.get(name, "peak memory"), 1, ceiling)
    return section


def _writes(engine: Headwater, data: Dataset, build_index: bool) -> Iterator[tuple[str, float]]:
    *upserts, last = data.upserts
    engine.create(data.table)
    yield "load", engine.load("orders", data.file).seconds
    yield "all upserts", sum(engine.upsert("orders", file).seconds for file in upserts)
    yield "MERGE", engine.sql(_merge(data.table, last)).seconds
    yield "compaction", engine.sql("CALL compact('orders')").seconds
    if build_index:
        yield "index build", engine.sql(f"CREATE INDEX ON orders ({SECONDARY})").seconds


def _merge(table: Table, file: Path) -> str:
    assignments = ", ".join(f"{c} = s.{c}" for c in table.columns if c not in table.key)
    values = ", ".join(f"s.{column}" for column in table.columns)
    return (
        f"MERGE INTO {table.name} AS t USING (SELECT * FROM {literal(file)}) AS s"
        f" ON {table.key_join('t', 's')} WHEN MATCHED THEN UPDATE SET {assignments}"
        f" WHEN NOT MATCHED THEN INSERT ({', '.join(table.columns)}) VALUES ({values})"
    )
