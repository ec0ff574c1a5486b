"""Plays whole worlds, in a process that has its own connections to the references."""

import gc
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import dataclass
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
    workers: int


@dataclass
class Played:
    tally: Tally
    findings: list[Finding]
    is_cut_short: bool = False


def start() -> None:
    # Ctrl-C is for the main process: a shell that died of it would count as a crash.
    os.setpgrp()
    # Rows and trees have no cycles, and looking for some takes a good part of the time.
    gc.freeze()
    gc.set_threshold(200_000)


@cache
def _engines(setup: Setup) -> Engines:
    folder = Path(tempfile.mkdtemp(dir=setup.folder))
    warehouses = None if setup.references_only else folder
    return Engines(Postgres(setup.socket), Duck(folder), warehouses, setup.workers)


def play(setup: Setup, seed: int, deadline: float) -> Played:
    played = Played(Tally(worlds=1), [])
    try:
        _play(setup, seed, deadline, played)
    except Exception:
        # A fault of the harness fails the run, but need not cost it the other worlds.
        print(f"Seed {seed} broke the harness: {traceback.format_exc()}", file=sys.stderr)
        played.tally.broken_worlds += 1
        _engines.cache_clear()
    return played


def _play(setup: Setup, seed: int, deadline: float, played: Played) -> None:
    world, history = World(seed), list[Step]()
    reported = Counter[tuple[str, str]]()
    with Trial(_engines(setup), world.settings) as trial:
        for number, step in enumerate(world.steps(trial.tables)):
            verdict = trial.run(step, ask_duckdb=(seed + number) % setup.duckdb_every == 0)
            if verdict:
                played.tally.count(step, verdict)
            if verdict and (kind := category(verdict)) and reported[kind] < _MOST_OF_A_KIND:
                reported[kind] += 1
                name = f"{kind[0]}-{seed}-{number}"
                played.findings.append(Finding(name, world.settings, list(history), step, verdict))
            played.is_cut_short = time.time() > deadline
            if trial.has_diverged or played.is_cut_short:
                break
            if not verdict or (verdict.outcome is Outcome.RIGHT and not isinstance(step, Query)):
                history.append(step)


def shrunk(setup: Setup, finding: Finding, seconds: float) -> Finding:
    return shrink(_engines(setup), finding, seconds)
