"""Counts verdicts, and prints the summary of a run."""

from collections import Counter
from dataclasses import dataclass, field

from .findings import gist
from .model.steps import Query, Step
from .trial import Opinion, Outcome, Verdict

_MOST_MESSAGES = 25


@dataclass
class Tally:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    opinions: Counter[Opinion] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    # By heading and message.
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)
    queries_with_rows: int = 0
    worlds: int = 0
    broken_worlds: int = 0

    @property
    def compared(self) -> int:
        return self.outcomes.total() - self.outcomes[Outcome.POSTGRES_FAILS]

    @property
    def passes(self) -> bool:
        refused = self.outcomes[Outcome.REFUSED]
        is_sound = not self.outcomes[Outcome.WRONG] and not self.broken_worlds
        return is_sound and refused * 100 < self.compared

    def count(self, step: Step, verdict: Verdict) -> None:
        self.outcomes[verdict.outcome] += 1
        self.opinions[verdict.opinion] += 1
        self.kinds[type(step).__name__.lower()] += 1
        self.queries_with_rows += isinstance(step, Query) and bool(verdict.postgres.rows)
        if error := verdict.postgres.error or verdict.ours.error:
            self.errors[verdict.outcome.value, gist(error)] += 1
        if verdict.opinion is Opinion.FAILS and verdict.duckdb:
            self.errors["DuckDB fails", gist(verdict.duckdb.error or "")] += 1

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def progress(self, seconds: float) -> str:
        wrong, refused = self.outcomes[Outcome.WRONG], self.outcomes[Outcome.REFUSED]
        rate = f"{self.compared / seconds:.0f} a second"
        return f"{self.compared:,} compared, {rate}: {wrong:,} wrong, {refused:,} refused"

    def summary(self, seconds: float) -> str:
        lines = []
        for heading in sorted({heading for heading, _ in self.errors}, reverse=True):
            ranked = [(n, text) for (h, text), n in self.errors.most_common() if h == heading]
            lines += [f"{heading}, by message:"]
            lines += [f"{n:9,}  {text}" for n, text in ranked[:_MOST_MESSAGES]]
            if rest := ranked[_MOST_MESSAGES:]:
                lines += [f"{sum(n for n, _ in rest):9,}  with {len(rest)} other messages"]
        with_rows = self.queries_with_rows / max(self.kinds["query"], 1)
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in self.kinds.most_common())
        opinions = ", ".join(f"{each.value} {self.opinions[each]:,}" for each in Opinion)
        lines += [
            f"\n{self.compared:,} statements compared: {self.worlds:,} worlds, {seconds:.0f} s",
            f"Drawn: {kinds}; {with_rows:.0%} of queries have rows",
            f"DuckDB against PostgreSQL: {opinions}",
        ]
        for outcome in Outcome:
            count = self.outcomes[outcome]
            lines.append(f"{count:9,}  {count / max(self.compared, 1):7.2%}  {outcome.value}")
        if self.broken_worlds:
            lines.append(f"{self.broken_worlds:,} worlds broke the harness")
        return "\n".join(lines)
