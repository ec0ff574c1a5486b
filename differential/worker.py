"""Plays whole worlds, in a process that has its own connections to the references."""

import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .engines.duck import Duck
from .engines.postgres import Postgres
from .findings import Finding, category
from .grammar.worlds import World
from .model.steps import Query, Step
from .shrink import shrink
from .tally import Tally
from .trial import Engines, Outcome, Trial

# Findings are all counted, but one world reports only a few of a kind.
_MOST_OF_A_KIND = 5


class Setup(NamedTuple):
    socket: str
    folder: Path
    references_only: bool
    duckdb_every: int


@cache
def _engines(setup: Setup) -> Engines:
    folder = Path(tempfile.mkdtemp(dir=setup.folder))
    return Engines(Postgres(setup.socket), Duck(folder), None if setup.references_only else folder)


def play(setup: Setup, seed: int, deadline: float) -> tuple[Tally, list[Finding]]:
    world, tally = World(seed), Tally(worlds=1)
    findings, history = list[Finding](), list[Step]()
    reported = Counter[tuple[str, str]]()
    with Trial(_engines(setup), world.settings) as trial:
        for number, step in enumerate(world.steps(trial.tables)):
            verdict = trial.run(step, ask_duckdb=number % setup.duckdb_every == 0)
            if verdict:
                tally.count(step, verdict)
            if verdict and (kind := category(verdict)) and reported[kind] < _MOST_OF_A_KIND:
                reported[kind] += 1
                name = f"{kind[0]}-{seed}-{number}"
                findings.append(Finding(name, world.settings, list(history), step, verdict))
            if trial.has_diverged or time.time() > deadline:
                break
            if not verdict or (verdict.outcome is Outcome.RIGHT and not isinstance(step, Query)):
                history.append(step)
    return tally, findings


def shrunk(setup: Setup, finding: Finding, seconds: float) -> Finding:
    return shrink(_engines(setup), finding, seconds)
