"""Queries on one worker against two, each pinned to a core of its own."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from signal import SIGTERM

from .. import install, steps
from ..data import Dataset, query
from ..engines import BARE, start_headwater
from ..engines.headwater import Headwater
from ..engines.process import Process
from ..report import RunError, Section
from ..settings import Settings
from ..tables import SCAN, Rows

_QUERIES = {
    "scan": SCAN,
    "shuffle": "SELECT count(*), max(n) FROM (SELECT count(*) n FROM {} GROUP BY o_custkey)",
    "join": "SELECT count(*), sum(b.o_totalprice) FROM {0} a JOIN {0} b"
    " ON a.o_custkey = b.o_orderkey",
}


def run(settings: Settings) -> Iterator[Section]:
    section = Section("One worker against two, with a core each")
    if settings.chosen(BARE):
        data = Dataset("orders", settings.scale, settings.upserts)
        state = data.state(data.upserts)
        answers = {name: query(sql.format(state)) for name, sql in _QUERIES.items()}
        with start_headwater(BARE) as writer:
            writer.create(data.table)
            for file in [data.file, *data.upserts]:
                writer.upsert("orders", file)
            writer.settle("orders")
            for subject, count in [("1 worker", 1), ("2 workers", 2)] * settings.repeats:
                with section.attempt(subject), _cluster(writer.folder, count) as engine:
                    _measure(section, subject, engine, answers)
    for name in _QUERIES:
        section.judge(section.get("2 workers", name), None, section.get("1 worker", name))
    yield section


def _measure(section: Section, subject: str, engine: Headwater, answers: dict[str, Rows]) -> None:
    for name, template in _QUERIES.items():
        sql = template.format("orders")
        if "DistributedExec" not in str(engine.sql(f"EXPLAIN {sql}").rows):
            raise RunError(f"the {name} does not use the workers")
        reply = steps.typical(partial(engine.sql, sql))
        steps.check(f"the {name}", reply.rows, answers[name])
        section.record(subject, name, reply.seconds)


@contextmanager
def _cluster(warehouse: Path, count: int) -> Iterator[Headwater]:
    """A coordinator, which is not pinned, and its workers."""
    cores = sorted(os.sched_getaffinity(0))[:count]
    if len(cores) < count:
        raise RunError(f"this machine has fewer than {count} cores")
    os.environ.setdefault("HEADWATER_WORKER_TOKEN", secrets.token_hex())
    with ExitStack() as stack:
        urls = [stack.enter_context(_worker(warehouse, core)) for core in cores]
        engine = Headwater(warehouse, {}, "--workers", ",".join(urls))
        yield stack.enter_context(closing(engine))


@contextmanager
def _worker(warehouse: Path, core: int) -> Iterator[str]:
    """The URL of a worker on loopback."""
    pinned: list[str | Path] = ["taskset", "--cpu-list", str(core), install.headwater()]
    command = [*pinned, "--warehouse", warehouse, "worker", "--listen", "127.0.0.1:0"]
    with closing(Process(command)) as worker:
        url = worker.receive().split()[-1]
        try:
            yield url
        finally:
            os.kill(worker.pid, SIGTERM)
