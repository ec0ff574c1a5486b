"""Runs TPC-H's and TPC-DS's queries on key tables after upserts, and compares with DuckDB."""

import argparse
import os
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from ..engines.base import StatementError
from ..engines.shell import CrashError, Shell
from ..trial import Outcome
from . import answers
from .load import load
from .suites import SUITES, Suite

_TIMEOUT_SECONDS = 600


def _judge(shell: Shell, query: str, expected: answers.Expected) -> tuple[Outcome, str]:
    try:
        cells = shell.cells(query)
    except StatementError as error:
        return Outcome.REFUSED, str(error)
    except CrashError as error:
        return Outcome.WRONG, str(error)
    difference = expected.difference(answers.parsed(cells, expected.types))
    return (Outcome.WRONG, difference) if difference else (Outcome.RIGHT, f"{expected.size} rows")


def _run(suite: Suite, scale: float, chosen: list[int] | None) -> bool:
    outcomes, empty = Counter[Outcome](), list[int]()
    with tempfile.TemporaryDirectory() as folder, closing(suite.generate(scale)) as connection:
        shell = Shell(Path(folder), timeout=_TIMEOUT_SECONDS, form="csv")
        try:
            load(suite, connection, shell, Path(folder))
            for number, query in suite.queries(connection):
                if chosen and number not in chosen:
                    continue
                expected = answers.expected(connection, query)
                outcome, detail = _judge(shell, query, expected)
                outcomes[outcome] += 1
                empty += [number] * expected.is_empty
                print(f"{suite.extension} {number:2}  {outcome.value}: {detail[:600]}", flush=True)
        finally:
            shell.stop()
    counts = ", ".join(f"{count} {outcome.value}" for outcome, count in outcomes.items())
    print(f"{suite.extension} at scale {scale:g}: {counts}")
    if empty:
        print(f"{len(empty)} select nothing at this scale: {' '.join(map(str, empty))}")
    return set(outcomes) == {Outcome.RIGHT}


def main() -> int:
    parser = argparse.ArgumentParser(prog="differential/run tpc", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, help="both unless given")
    parser.add_argument("--scale", type=float, default=0.01)
    parser.add_argument("--queries", type=int, nargs="+", metavar="N", help="only these")
    arguments = parser.parse_args()
    if "HEADWATER" not in os.environ:
        parser.error("set HEADWATER to the path of the shell")
    if arguments.queries and not arguments.suite:
        parser.error("--queries needs a suite")
    suites = [suite for name, suite in SUITES.items() if arguments.suite in (None, name)]
    passed = [_run(suite, arguments.scale, arguments.queries) for suite in suites]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
