"""TPC-H's 22 queries on append tables, against the same rows in plain Parquet."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .. import data, steps
from ..engines import start_headwater, start_peer
from ..engines.base import Reply
from ..report import Section
from ..settings import Settings
from ..tables import Rows, Table

_TABLES = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"]
_OURS, _ZSTD, _SNAPPY = "headwater", "parquet, zstd(1)", "parquet, as generated"


def run(settings: Settings) -> Iterator[Section]:
    section = Section(f"TPC-H at scale {settings.scale:g}")
    files = {table: data.tpch(table, settings.scale) for table in _TABLES}
    queries = {
        f"q{number}": text.strip().removesuffix(";")
        for number, text in data.query("SELECT query_nr, query FROM tpch_queries()")
    }
    subjects = [_ZSTD, _SNAPPY] if settings.chosen("parquet") else []
    subjects += [_OURS] if settings.chosen("headwater-merged") else []
    with _session(_SNAPPY, files) as sql:
        answers = {name: sql(text).rows for name, text in queries.items()}

    for _ in range(settings.repeats):
        for subject in subjects:
            with section.attempt(subject), _session(subject, files) as sql:
                total = 0.0
                for name, text in queries.items():
                    reply = steps.typical(partial(sql, text), runs=3)
                    steps.check(name, _as_in(answers[name], reply.rows), answers[name])
                    section.record(subject, name, reply.seconds)
                    total += reply.seconds
                section.record(subject, "total", total)
    section.judge(section.get(_OURS, "total"), 1.05, section.get(_ZSTD, "total"))
    section.judge(section.get(_OURS, "total"), None, section.get(_SNAPPY, "total"))
    yield section


@contextmanager
def _session(subject: str, files: dict[str, Path]) -> Iterator[Callable[[str], Reply]]:
    """A function that runs SQL on the loaded tables."""
    if subject == _OURS:
        with start_headwater("headwater-merged") as shell:
            for table, file in files.items():
                shell.create(Table(table, data.columns(file)))
                shell.load(table, file)
            yield shell.sql
        return
    with start_peer("parquet") as peer:
        for table, file in files.items():
            if subject == _ZSTD:
                peer.load(table, file)
            peer.call("register", table=table, file=None if subject == _ZSTD else file)
        yield lambda statement: peer.call("sql", statement=statement)


def _as_in(answer: Rows, rows: Rows) -> Rows:
    """The rows, with the answer's spelling of each number that is close to the answer's.

    DataFusion cuts a quotient of decimals off after six places, and the last digits of a float
    depend on the order of evaluation.
    """

    def spelled(text: str, wanted: str) -> str:
        try:
            is_close = math.isclose(float(text), float(wanted), rel_tol=1e-12, abs_tol=1e-6)
        except ValueError:
            return text
        return wanted if is_close else text

    pairs = zip(rows, answer, strict=False)
    return [list(map(spelled, row, wanted)) for row, wanted in pairs] + rows[len(answer) :]
