"""The main comparison: load `orders`, read, upsert, read again, and commit single rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import mean

from .. import steps
from ..data import Answers, Dataset
from ..engines import BARE, INDEXED, OURS, PEERS, RIVALS, start
from ..engines.base import Engine
from ..engines.peer import Peer
from ..report import Section
from ..settings import Settings

AFTER_UPSERTS = ["scan after upserts", "key after upserts", "secondary after upserts"]


def run(settings: Settings) -> Iterator[Section]:
    section = Section(f"Workload at scale {settings.scale:g}")
    measure(section, settings, "orders", with_commits=True)
    _judge(section)
    yield section


def measure(
    section: Section,
    settings: Settings,
    shape: str,
    *,
    with_commits: bool,
    engines: Sequence[str] = (*OURS, *PEERS),
) -> None:
    """Records the times of every chosen engine on one shape."""
    data = Dataset(shape, settings.scale, settings.upserts)
    answers = (data.answers([], settings.lookups), data.answers(data.upserts, settings.lookups))
    sample = data.upsert(1, rows=10)
    for _ in range(settings.repeats):
        for name in settings.chosen(*engines):
            with section.attempt(name), start(name) as engine:
                # One small load, so that no engine is timed while it pages in its own code.
                engine.create(replace(data.table, name="first"))
                engine.load("first", sample)
                # The JVM also goes through all of it on other tables, to compile its hot paths.
                for table in ["warmup", "orders"] if name.startswith("java") else ["orders"]:
                    size_before = steps.size_on_disk(engine.folder)
                    times = dict(_times(name, engine, table, data, answers))
                    size = steps.size_on_disk(engine.folder) - size_before
                    if with_commits and name != "parquet":
                        times["commit"] = steps.commits(engine, f"small_{table}")
                for step, seconds in times.items():
                    section.record(name, step, seconds)
                section.record(name, "on disk", size, "MiB")
                section.record(name, "peak memory", engine.peak_memory(), "MiB")


def _times(
    name: str, engine: Engine, table: str, data: Dataset, answers: tuple[Answers, Answers]
) -> Iterator[tuple[str, float]]:
    loaded, upserted = answers
    engine.create(replace(data.table, name=table))
    load = engine.load(table, data.file).seconds + engine.settle(table)
    yield "load", load
    if isinstance(engine, Peer) and name == "lance":
        yield "load and index", load + engine.call("index", table=table).seconds
    if isinstance(engine, Peer) and name == "parquet":
        engine.call("register", table=table)
    for read, seconds in steps.reads(engine, table, loaded).items():
        yield f"{read} after load", seconds
    if name == "parquet":
        return
    upsert = mean(engine.upsert(table, file).seconds for file in data.upserts)
    yield "upsert", upsert
    yield "upsert until idle", upsert + engine.settle(table) / len(data.upserts)
    for read, seconds in steps.reads(engine, table, upserted).items():
        yield f"{read} after upserts", seconds


def _judge(section: Section) -> None:
    def target(ours: str, step: str, limit: float, peers: list[str], theirs: str = "") -> None:
        section.judge(section.get(ours, step), limit, section.fastest(peers, theirs or step))

    scan, key, secondary = AFTER_UPSERTS
    target(BARE, "load", 1.2, ["parquet"])
    target(INDEXED, "load", 1.0, ["lance"], "load and index")
    for ours in OURS:
        target(ours, "upsert", 0.7, RIVALS)
        target(ours, "upsert until idle", 1.2, RIVALS)
        target(ours, scan, 1.0, RIVALS, "scan after load")
        target(ours, key, 0.1, RIVALS)
    target(INDEXED, secondary, 0.1, RIVALS)
    target(BARE, "commit", 0.5, ["delta"])
    for ours, java in [(BARE, "java-bare"), (INDEXED, "java-indexed")]:
        for step in ["load", "upsert until idle", *AFTER_UPSERTS, "commit"]:
            target(ours, step, 0.5, [java])
