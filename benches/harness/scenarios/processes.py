"""Eight processes that insert new keys into one table: all at once, and one after another."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from .. import steps
from ..engines import BARE, OURS, start_headwater
from ..engines.headwater import Headwater
from ..report import Section
from ..settings import Settings

_PROCESSES, _INSERTS = 8, 25


def run(settings: Settings) -> Iterator[Section]:
    section = Section(f"{_PROCESSES} processes, {_INSERTS} inserts each")
    for name in settings.chosen(*OURS):
        for rows in (1, 10_000):
            together, in_turn = f"{rows:,}-row inserts at once", f"{rows:,}-row inserts in turn"
            for step, at_once in [(together, _PROCESSES), (in_turn, 1)] * settings.repeats:
                with section.attempt(name):
                    section.record(name, step, _measure(name, rows, at_once))
            limit = 1.0 if name == BARE else None
            section.judge(section.get(name, together), limit, section.get(name, in_turn))
    yield section


def _measure(name: str, rows: int, at_once: int) -> float:
    def write(number: int, shell: Headwater) -> None:
        for insert in range(_INSERTS):
            # The processes' keys lie between each other's, so their files overlap.
            first = insert * rows * _PROCESSES
            keys = f"range({first + number}, {first + rows * _PROCESSES}, {_PROCESSES})"
            shell.sql(f"INSERT INTO small SELECT value, value % 7, 'row' FROM {keys}")
        shell.settle("small")

    with start_headwater(name) as engine, ExitStack() as stack:
        engine.create(steps.SMALL)
        shells = [
            stack.enter_context(closing(Headwater(engine.folder, {}))) for _ in range(_PROCESSES)
        ]
        for shell in shells:
            shell.sql("SELECT count(*) FROM small")
        started = time.perf_counter()
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(write, range(_PROCESSES), shells))
        seconds = time.perf_counter() - started
        count = rows * _INSERTS * _PROCESSES
        found = engine.sql("SELECT count(*), sum(o_orderkey) FROM small").rows
        steps.check("the keys", found, [[str(count), str(sum(range(count)))]])
    return seconds
