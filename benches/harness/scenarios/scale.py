"""How the workload's times grow with ten times the rows."""

from collections.abc import Iterator
from statistics import mean

from .. import steps
from ..data import Answers, Dataset
from ..engines import INDEXED, OURS, start_headwater
from ..report import Section
from ..settings import Settings

_LIMITS = {"load": 12, "upsert": None, "scan": 12, "key": 1.5, "secondary": 1.5, "compaction": 12}


def run(settings: Settings) -> Iterator[Section]:
    small, large = settings.scale, settings.scale * 10
    section = Section(f"Scale {large:g} against scale {small:g}")
    engines = settings.chosen(*OURS)
    for scale in (small, large) if engines else ():
        data = Dataset("orders", scale, settings.upserts)
        answers = data.answers(data.upserts, settings.lookups)
        for name in engines * settings.repeats:
            with section.attempt(f"{name} at {scale:g}"):
                _measure(section, f"{name} at {scale:g}", name, data, answers)
    for name in engines:
        for step, limit in _LIMITS.items():
            # Without its index, a secondary lookup is a scan.
            unindexed = step == "secondary" and name != INDEXED
            grown, base = (section.get(f"{name} at {scale:g}", step) for scale in (large, small))
            section.judge(grown, None if unindexed else limit, base)
    yield section


def _measure(section: Section, subject: str, name: str, data: Dataset, answers: Answers) -> None:
    with start_headwater(name) as engine:
        engine.create(data.table)
        times = {"load": engine.load("orders", data.file).seconds}
        times["upsert"] = mean(engine.upsert("orders", file).seconds for file in data.upserts)
        engine.settle("orders")
        times |= steps.reads(engine, "orders", answers)
        times["compaction"] = engine.sql("CALL compact('orders')").seconds
        steps.check("the scan after compaction", engine.scan("orders").rows, answers.scan)
        for step, seconds in times.items():
            section.record(subject, step, seconds)
        section.record(subject, "peak memory", engine.peak_memory(), "MiB")
