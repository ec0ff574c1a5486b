"""TPC-H's 22 queries on append tables and on key tables, against the same rows in plain Parquet."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .. import data, steps
from ..engines import BARE, start_headwater, start_peer
from ..engines.base import Reply
from ..report import Section
from ..settings import Settings
from ..tables import Rows, Table, literal

_KEYS = {
    "region": ["r_regionkey"],
    "nation": ["n_nationkey"],
    "supplier": ["s_suppkey"],
    "customer": ["c_custkey"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "orders": ["o_orderkey"],
    "lineitem": ["l_orderkey", "l_linenumber"],
}
_APPEND, _KEYED = "headwater, append tables", "headwater, key tables"
_ZSTD, _SNAPPY = "parquet, zstd(1)", "parquet, as generated"


def run(settings: Settings) -> Iterator[Section]:
    section = Section(f"TPC-H at scale {settings.scale:g}")
    files = {table: data.tpch(table, settings.scale) for table in _KEYS}
    queries = {
        f"q{number}": text.strip().removesuffix(";")
        for number, text in data.query("SELECT query_nr, query FROM tpch_queries()")
    }
    subjects = [_ZSTD, _SNAPPY] if settings.chosen("parquet") else []
    subjects += [_APPEND, _KEYED] if settings.chosen(BARE) else []
    with _session(_SNAPPY, files, 0) as sql:
        answers = {name: sql(text).rows for name, text in queries.items()}

    for _ in range(settings.repeats):
        for subject in subjects:
            with section.attempt(subject), _session(subject, files, settings.upserts) as sql:
                total = 0.0
                for name, text in queries.items():
                    reply = steps.typical(partial(sql, text), runs=3)
                    steps.check(name, _as_in(answers[name], reply.rows), answers[name])
                    section.record(subject, name, reply.seconds)
                    total += reply.seconds
                section.record(subject, "total", total)
    for subject, limit in [(_APPEND, 0.7), (_KEYED, 1.0)]:
        section.judge(section.get(subject, "total"), limit, section.get(_ZSTD, "total"))
        section.judge(section.get(subject, "total"), None, section.get(_SNAPPY, "total"))
    yield section


@contextmanager
def _session(
    subject: str, files: dict[str, Path], upserts: int
) -> Iterator[Callable[[str], Reply]]:
    """A function that runs SQL on the loaded tables."""
    if subject in (_APPEND, _KEYED):
        with start_headwater(BARE) as shell:
            for table, file in files.items():
                key = _KEYS[table] if subject == _KEYED else []
                shell.create(Table(table, data.columns(file), key))
                shell.load(table, file)
                for number in range(upserts if key else 0):
                    shell.upsert(table, _hundredth(file, key, number))
                shell.settle(table)
            yield shell.sql
        return
    with start_peer("parquet") as peer:
        for table, file in files.items():
            if subject == _ZSTD:
                peer.load(table, file)
            peer.call("register", table=table, file=None if subject == _ZSTD else file)
        yield lambda statement: peer.call("sql", statement=statement)


def _hundredth(file: Path, key: list[str], number: int) -> Path:
    """A random 1% of the rows. Upserting them as they are leaves the answers the same."""
    drawn = f"hash(concat_ws(' ', {number}, {', '.join(key)})) % 100 = 0"
    return data.derive(f"{file.stem}-{number}.parquet", f"FROM {literal(file)} WHERE {drawn}")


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
