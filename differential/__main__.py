"""Runs generated statements on headwater, PostgreSQL and DuckDB, and reports what differs."""

import argparse
import math
import multiprocessing
import os
import sys
import tempfile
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
    add("--findings", type=Path, help="the folder for scripts; by default a new temporary one")
    add("--shrink", type=int, default=5, metavar="N", help="shrink N wrong answers, and N others")
    add("--shrink-seconds", type=float, default=20, help="the most to spend on each")
    add("--duckdb-every", type=int, default=1, metavar="N", help="and after any wrong answer")
    add("--references-only", action="store_true", help="check the generator, without headwater")
    arguments = parser.parse_args()
    if not arguments.references_only and "HEADWATER" not in os.environ:
        parser.error("set HEADWATER to the path of the shell")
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
            self.write(finding)

    def write(self, finding: Finding) -> None:
        self.folder = self.folder or Path(tempfile.mkdtemp(prefix="headwater-findings-"))
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{finding.name}.sql").write_text(finding.script(), encoding="utf-8")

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
) -> Tally:
    tally, seeds = Tally(), iter(arguments.seeds)
    deadline, reported = time.time() + arguments.seconds, time.time()
    running: set[Future[tuple[Tally, list[Finding]]]] = set()
    while True:
        goes_on = time.time() < deadline and tally.compared < arguments.statements
        if goes_on and len(running) < arguments.jobs and (seed := next(seeds, None)) is not None:
            running.add(pool.submit(worker.play, setup, seed, deadline))
            continue
        if not running:
            return tally
        done, running = wait(running, return_when=FIRST_COMPLETED)
        for counts, findings in (future.result() for future in done):
            tally.add(counts)
            for finding in findings:
                scripts.add(finding)
        if time.time() > reported + 60:
            reported = time.time()
            so_far = ", ".join(f"{n:,} {outcome.value}" for outcome, n in tally.outcomes.items())
            print(so_far, file=sys.stderr)


def main() -> int:
    arguments = _arguments()
    scripts = _Scripts(arguments.findings)
    with (
        postgres.server() as socket,
        tempfile.TemporaryDirectory(prefix="headwater-differential-") as folder,
        ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool,
    ):
        setup = worker.Setup(
            socket, Path(folder), arguments.references_only, arguments.duckdb_every
        )
        started = time.monotonic()
        tally = _play(pool, setup, arguments, scripts)
        print(tally.summary(time.monotonic() - started), flush=True)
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
