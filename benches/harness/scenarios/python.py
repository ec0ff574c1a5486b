"""The main workload from Python, beside our shell and the Python peers, and a cold start."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from .. import install
from ..engines import OURS, PACKAGES, PYTHON, RIVALS, scratch
from ..report import Figure, RunError, Section
from ..settings import Settings
from . import workload

_MAKE = "import headwater; headwater.connect('.').sql('CREATE TABLE t AS SELECT 7 AS n')"
_ASK = "import headwater; print(headwater.connect('.').sql('SELECT * FROM t').fetchall())"


def run(settings: Settings) -> Iterator[Section]:
    section = Section(f"Python at scale {settings.scale:g}")
    engines, once = [*OURS, *PACKAGES, *RIVALS], replace(settings, repeats=1)
    # The order alternates, since an engine's syncs depend on what ran before it.
    for _ in range(settings.repeats):
        workload.measure(section, once, "orders", with_commits=True, engines=engines)
        engines.reverse()
    for name, shell in PACKAGES.items():
        for step in (step for step, unit in section.units.items() if unit == "ms"):
            section.judge(section.get(name, step), 1.1, section.get(shell, step))
    key = "key after upserts"
    section.judge(section.get(PYTHON, key), 0.15, section.fastest(RIVALS, key))
    yield section
    if settings.chosen(PYTHON):
        yield _start()


def _start() -> Section:
    section, step = Section("A new Python process"), "start, import, query and exit"
    with section.attempt(PYTHON), scratch() as folder:

        def seconds(program: str, output: str) -> float:
            command, started = [str(install.package()), "-c", program], time.perf_counter()
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if (done.returncode, done.stdout.strip()) != (0, output):
                raise RunError(done.stdout + done.stderr)
            return time.perf_counter() - started

        seconds(_MAKE, "")
        section.record(PYTHON, step, median(seconds(_ASK, "[(7,)]") for _ in range(9)))
    section.judge(section.get(PYTHON, step), 1.0, Figure("0.3 s", 0.3))
    return section
