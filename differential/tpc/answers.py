"""DuckDB's answer to a query, as runs of rows that its ORDER BY leaves tied."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..compare import is_among
from ..findings import spelled
from ..model import types
from ..model.types import Type
from ..model.values import Row, parse_rows

_LIMIT = re.compile(r"\s+LIMIT\s+(\d+)\s*\Z", re.IGNORECASE)


class Expected(NamedTuple):
    types: Sequence[Type]
    runs: Sequence[Sequence[Row]]
    # How many rows the LIMIT lets through.
    size: int

    @property
    def is_empty(self) -> bool:
        """Whether it has no rows, or only the NULLs and zeros of aggregates over none."""
        return not any(value for run in self.runs for row in run for value in row)

    def difference(self, rows: Sequence[Row]) -> str | None:
        if len(rows) != self.size:
            return f"{len(rows)} rows instead of {self.size}"
        start = 0
        for run in self.runs:
            ours = rows[start : start + len(run)]
            if not is_among(ours, run, self.types):
                odd = next((row for row in ours if not is_among([row], run, self.types)), ours[0])
                return f"row {start + ours.index(odd) + 1} is {spelled(odd)}, not {spelled(run[0])}"
            start += len(run)
        return None


def parsed(cells: Iterable[Sequence[str | None]], of: Sequence[Type]) -> list[Row]:
    """An empty string counts as NULL, since Python reads them alike from CSV."""
    return parse_rows([[cell or None for cell in row] for row in cells], of, "UTC")


def expected(connection: Any, query: str) -> Expected:
    """Sorts ties first one way and then the other: a run ends where both have had the same rows."""
    limit = _LIMIT.search(query)
    query = _LIMIT.sub("", query)
    of = [_type(row[1]) for row in connection.execute(f"DESCRIBE {query}").fetchall()]

    def rows(suffix: str) -> list[Row]:
        found = connection.execute(query + suffix).fetchall()
        return parsed([[None if cell is None else str(cell) for cell in row] for row in found], of)

    if _is_ordered(query):
        up, down = ("".join(f", {n + 1} {way}" for n in range(len(of))) for way in ("ASC", "DESC"))
        runs = _runs(rows(up), rows(down))
    else:
        runs = [rows("")]
    total = sum(map(len, runs))
    return Expected(of, runs, min(total, int(limit[1])) if limit else total)


def _runs(up: Sequence[Row], down: Sequence[Row]) -> list[list[Row]]:
    runs, run, balance = [], [], Counter[Row]()
    for ours, theirs in zip(up, down, strict=True):
        run.append(ours)
        for row, change in ((ours, 1), (theirs, -1)):
            balance[row] += change
            if not balance[row]:
                del balance[row]
        if not balance:
            runs.append(run)
            run = []
    if run:
        raise RuntimeError("DuckDB gave other rows in another order")
    return runs


def _is_ordered(query: str) -> bool:
    """Whether the last ORDER BY is outside all brackets."""
    _, *tails = re.split(r"(?i)\bORDER\s+BY\b", query)
    return bool(tails) and tails[-1].count("(") == tails[-1].count(")")


def _type(name: str) -> Type:
    if name in ("DOUBLE", "FLOAT"):
        return types.INEXACT
    return types.decimal(0) if "INT" in name or "DECIMAL" in name else types.TEXT
