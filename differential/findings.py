"""A statement that went wrong, with the history that led to it, as a script that can be run."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .model.literals import plain, quoted
from .model.steps import Query, Settings, Step, Write
from .model.types import HEADWATER, POSTGRES
from .model.values import Row
from .trial import Answer, Opinion, Outcome, Verdict

_MOST_ROWS_SHOWN = 20


def gist(message: str) -> str:
    """An error without the names, numbers and expressions that vary between its occurrences."""
    line = message.strip().split("\ncaused by\n")[-1].partition("\n")[0]
    line = re.sub(r"'[^']*'|\"[^\"]*\"|\b[rtw]\d+\.\w+|-?\b\d[\d.]*", "_", line)
    return re.split(r"[({\[]", line, maxsplit=1)[0][:130].strip()


def category(verdict: Verdict) -> tuple[str, str] | None:
    """What is amiss, if anything. The shrinker keeps this the same."""
    if verdict.outcome is Outcome.WRONG:
        return "wrong", gist(verdict.ours.error or verdict.postgres.error or "")
    if verdict.outcome is Outcome.REFUSED:
        return "refused", gist(verdict.ours.error or "")
    if verdict.opinion is Opinion.DIFFERS:
        return "references", ""
    return None


@dataclass(frozen=True)
class Finding:
    name: str
    settings: Settings
    history: Sequence[Step]
    step: Step
    verdict: Verdict
    note: str = "not shrunk"

    def script(self) -> str:
        verdict = self.verdict
        statements = [*self.settings.statements(), *map(str, self.history), str(self.step)]
        lines = [f"-- {self.name}: {self.note}"]
        lines += [text if text.startswith("--") else f"{text};" for text in statements]
        if isinstance(self.step, Write):
            lines.append(f"SELECT * FROM {self.step.table};")
        notes = [f"PostgreSQL: {_shown(verdict.postgres, verdict.ours)}"]
        if verdict.outcome is not Outcome.RIGHT:
            notes.append(f"headwater:  {_shown(verdict.ours, verdict.postgres)}")
        if verdict.duckdb and verdict.opinion is not Opinion.AGREES:
            notes.append(f"DuckDB:     {_shown(verdict.duckdb, verdict.postgres)}")
        else:
            notes.append(f"DuckDB:     {verdict.opinion.value}")
        if isinstance(self.step, Query | Write):
            theirs = self.step.node.render(POSTGRES)
            if theirs != self.step.node.render(HEADWATER):
                notes.append(f"For PostgreSQL: {theirs}")
        lines += [f"-- {line}" for note in notes for line in note.split("\n")]
        return "\n".join(lines) + "\n"


def _shown(answer: Answer, other: Answer) -> str:
    if answer.error:
        return f"fails: {answer.error[:1000]}"
    prefix = "" if answer.touched is None else f"counts {answer.touched} and leaves "
    rows = answer.rows
    if len(rows) > _MOST_ROWS_SHOWN:
        own = list((Counter(rows) - Counter(other.rows)).elements())
        prefix += f"{len(rows)} rows, {len(own)} of them its own: "
        rows = (own or rows)[:_MOST_ROWS_SHOWN]
    return prefix + (" | ".join(map(spelled, rows)) or "no rows")


def spelled(row: Row) -> str:
    return ",".join(
        "NULL" if value is None else quoted(value) if isinstance(value, str) else plain(value)
        for value in row
    )
