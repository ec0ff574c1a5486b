"""Runs generated statements on headwater, PostgreSQL and DuckDB, and reports what differs."""

import argparse
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from itertools import repeat
from pathlib import Path

from . import worker
from .engines import postgres
from .findings import Finding, category
from .tally import Tally

# The most scripts that a run writes for each kind of finding, and for each message of a refusal.
_MOST_SCRIPTS = {"wrong": 500, "refused": 3, "references": 50}
_PROGRESS_SECONDS = 20


def _seeds(text: str) -> range:
    first, dots, last = text.partition("..")
    return range(int(first), int(last or sys.maxsize - 1) + 1 if dots else int(first) + 1)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="differential/run", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=_seeds, default="0..", help="N, N..M or N..; a seed is a world")
    add("--seconds", type=float, help="stop after this long; 60 if nothing else ends the run")
    add("--statements", type=int, default=sys.maxsize, help="stop once this many are compared")
    add("--jobs", type=int, default=1, help="worlds at a time")
    add("--workers", type=int, default=0, metavar="N", help="run headwater's queries on N workers")
    add("--findings", type=Path, help="the folder for scripts; by default a new temporary one")
    add("--shrink", type=int, default=5, metavar="N", help="shrink N wrong answers, and N others")
    add("--shrink-seconds", type=float, default=20, help="the most to spend on each")
    add("--duckdb-every", type=int, metavar="N", help="10, or 1 with --references-only")
    add("--references-only", action="store_true", help="check the generator, without headwater")
    arguments = parser.parse_args()
    if not arguments.references_only and "HEADWATER" not in os.environ:
        parser.error("set HEADWATER to the path of the shell")
    arguments.duckdb_every = arguments.duckdb_every or (1 if arguments.references_only else 10)
    if arguments.seconds is None:
        is_endless = arguments.statements == arguments.seeds.stop == sys.maxsize
        arguments.seconds = 60 if is_endless else math.inf
    return arguments


class _Scripts:
    """The folder of findings."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.findings: list[Finding] = []
        self._counts = Counter[tuple[str, str]]()

    def add(self, finding: Finding) -> None:
        kind = category(finding.verdict)
        if kind and self._counts[kind] < _MOST_SCRIPTS[kind[0]]:
            self._counts[kind] += 1
            self.findings.append(finding)
            path = self.write(finding)
            if kind[0] == "wrong":
                print(f"WRONG: {path}", file=sys.stderr, flush=True)

    def write(self, finding: Finding) -> Path:
        self.folder = self.folder or Path(tempfile.mkdtemp(prefix="headwater-findings-"))
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{finding.name}.sql"
        path.write_text(finding.script(), encoding="utf-8")
        return path

    def worth_shrinking(self, count: int, tally: Tally) -> list[Finding]:
        """Wrong answers, then the commonest refusals, then where the references differ."""
        wrong, differing = (
            [each for each in self.findings if each.name.startswith(prefix)]
            for prefix in ("wrong", "references")
        )
        examples = {category(each.verdict): each for each in reversed(self.findings)}
        refused = [
            examples[kind]
            for (heading, message), _ in tally.errors.most_common()
            if (kind := (heading.lower(), message)) in examples and heading == "REFUSED"
        ]
        return wrong[:count] + (refused + differing)[:count]


def _play(
    pool: Executor, setup: worker.Setup, arguments: argparse.Namespace, scripts: _Scripts
) -> tuple[Tally, int]:
    """Also gives the first seed that was not played to its end."""
    tally, following, cut_short = Tally(), arguments.seeds.start, list[int]()
    started = reported = time.time()
    deadline = started + arguments.seconds
    running: dict[Future[worker.Played], int] = {}
    stopping = threading.Event()

    def stop(*_: object) -> None:
        stopping.set()

    handlers = {each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM)}
    while True:
        goes_on = time.time() < deadline and tally.compared < arguments.statements
        goes_on &= following in arguments.seeds and not stopping.is_set()
        if goes_on and len(running) < arguments.jobs:
            running[pool.submit(worker.play, setup, following, deadline)] = following
            following += 1
            continue
        if not running:
            break
        for future in wait(running, _PROGRESS_SECONDS, FIRST_COMPLETED).done:
            played, seed = future.result(), running.pop(future)
            tally.add(played.tally)
            cut_short += [seed] * played.is_cut_short
            for finding in played.findings:
                scripts.add(finding)
        if time.time() > reported + _PROGRESS_SECONDS:
            reported, unfinished = time.time(), min([following, *cut_short, *running.values()])
            progress = tally.progress(reported - started)
            print(f"{progress}; go on with --seeds {unfinished}..", file=sys.stderr, flush=True)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    if stopping.is_set():
        arguments.shrink = 0
    return tally, min([following, *cut_short])


def main() -> int:
    arguments = _arguments()
    # So that the server is stopped, and the temporary folders are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scripts, spawn = _Scripts(arguments.findings), multiprocessing.get_context("spawn")
    with (
        postgres.server() as socket,
        tempfile.TemporaryDirectory(prefix="headwater-differential-") as folder,
        ProcessPoolExecutor(arguments.jobs, spawn, worker.start) as pool,
    ):
        setup = worker.Setup(
            socket,
            Path(folder),
            arguments.references_only,
            arguments.duckdb_every,
            arguments.workers,
        )
        started = time.monotonic()
        tally, unfinished = _play(pool, setup, arguments, scripts)
        print(tally.summary(time.monotonic() - started))
        if unfinished in arguments.seeds:
            print(f"Go on with --seeds {unfinished}..")
        sys.stdout.flush()
        chosen = scripts.worth_shrinking(arguments.shrink, tally)
        for small in pool.map(
            worker.shrunk, repeat(setup), chosen, repeat(arguments.shrink_seconds)
        ):
            scripts.write(small)
            print(f"\n{small.script()}", end="", flush=True)
    if scripts.findings:
        print(f"\n{len(scripts.findings)} scripts are in {scripts.folder}")
    return 0 if tally.passes else 1


if __name__ == "__main__":
    sys.exit(main())
