"""Runs each form of statement on each kind of table, and compares with PostgreSQL and DuckDB."""

import argparse
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path
from random import Random
from uuid import uuid4

from ..engines import postgres
from ..engines.base import Cells, Reference, StatementError
from ..engines.duck import Duck
from ..engines.shell import CrashError, Shell
from .forms import FORMS, Draw, Pair, opening
from .kinds import KINDS

_REFERENCES = ["postgres", "duckdb"]
_WRITE = re.compile("(INSERT|UPDATE|DELETE|MERGE|COPY|WITH) ")
# The failures that are drawn on purpose. Any other is a statement that tests nothing.
_EXPECTED = re.compile("(?i)check constraint|row a second time|could not convert")


class DifferenceError(Exception):
    """headwater and the reference disagree."""


def _script(draw: Draw) -> Iterator[str | Pair]:
    """Each form once by itself, and each write once more in a transaction."""
    rng = draw.rng
    forms = [f for f in FORMS if draw.kind.has(f.traits) and draw.reference in f.references]
    writes = [form for form in forms if form.is_write]
    rng.shuffle(writes)
    groups = [[form] for form in forms] + [writes[at : at + 4] for at in range(0, len(writes), 4)]
    rng.shuffle(groups)
    yield from opening(draw)
    for group in groups:
        if len(group) > 1:
            yield "BEGIN"
        for form in group:
            yield from form.draw(draw)
            if rng.random() < 0.4 and len(group) > 1:
                yield draw.select("t")
        if len(group) > 1:
            yield rng.choice(["COMMIT", "COMMIT", "ROLLBACK"])
        yield draw.select("t")


def _answer(run: Callable[[], Cells]) -> Counter[tuple[str, ...]] | str:
    """The rows as text, or the error."""
    try:
        return Counter(tuple("" if cell is None else str(cell) for cell in row) for row in run())
    except StatementError as error:
        return str(error)


def _compare(shell: Shell, reference: Reference, statement: str | Pair) -> bool:
    """Whether it succeeded, on both."""
    ours, theirs = statement if isinstance(statement, Pair) else (statement, statement)
    has_rows = ours.startswith("SELECT") or " RETURNING " in ours
    has_count = ours == theirs and not has_rows and _WRITE.match(ours)
    found = _answer(lambda: shell.cells(ours))
    expected = _answer(lambda: [[reference.change(theirs)]] if has_count else reference.run(theirs))
    if isinstance(found, str) and isinstance(expected, str) and _EXPECTED.search(expected):
        return False
    has_failed = isinstance(found, str) or isinstance(expected, str)
    if has_failed or ((has_rows or has_count) and found != expected):
        raise DifferenceError(f"headwater: {found}\nreference: {expected}")
    return True


def _play(socket: str, seed: int, kind: str, name: str) -> tuple[int, str]:
    """How many statements were compared, and the script if the last one differed."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, history = Path(temporary), list[str]()
        # PostgreSQL reads the files of COPY, as another user.
        folder.chmod(0o755)
        reference = Duck(folder) if name == "duckdb" else postgres.Postgres(socket)
        if name == "postgres":
            schema = f"s{uuid4().hex}"
            reference.run(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
            reference.run("CREATE TYPE address AS (city TEXT, zip INT)")
        shell = Shell(folder, form="csv")
        try:
            for statement in _script(Draw(Random(f"{seed} {kind}"), KINDS[kind], name, folder)):
                text = statement.ours if isinstance(statement, Pair) else statement
                if text in ("COMMIT", "ROLLBACK") and not _is_open(history):
                    continue
                history.append(text)
                if not _compare(shell, reference, statement):
                    # The error has ended the shell, and with it any transaction.
                    history.append("ROLLBACK")
                    with suppress(StatementError):
                        reference.run("ROLLBACK")
        except (DifferenceError, CrashError) as error:
            script = "".join(f"{text};\n" for text in history)
            return len(history), f"-- Seed {seed}, {kind}, against {name}\n{script}{error}\n"
        finally:
            shell.stop()
    return len(history), ""


def _is_open(history: list[str]) -> bool:
    return [text for text in history if text in ("BEGIN", "COMMIT", "ROLLBACK")][-1] == "BEGIN"


def main() -> int:
    parser = argparse.ArgumentParser(prog="differential/run statements", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first")
    add("--rounds", type=int, default=2, help="seeds; each kind takes the references by turns")
    add("--kinds", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND")
    add("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    if "HEADWATER" not in os.environ:
        parser.error("set HEADWATER to the path of the shell")
    seeds = range(arguments.seed, arguments.seed + arguments.rounds)
    with postgres.server() as socket, ThreadPoolExecutor(arguments.jobs) as pool:
        runs = [
            pool.submit(
                _play, socket, seed, kind, _REFERENCES[(seed + list(KINDS).index(kind)) % 2]
            )
            for seed, kind in product(seeds, arguments.kinds)
        ]
        counts, scripts = zip(*(run.result() for run in runs), strict=True)
    differences = list(filter(None, scripts))
    print(*differences[:5], sep="\n")
    print(f"{sum(counts)} statements in {len(runs)} scripts, of which {len(differences)} differ")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
