"""Collects figures, judges them against targets, and prints them."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .install import progress

# Figures are stored in seconds and bytes; a unit says how one is printed.
UNITS = {"s": 1, "ms": 1e-3, "MiB": 2**20}


class RunError(Exception):
    """An engine failed or answered wrongly. The run goes on without its figures."""


@dataclass(frozen=True)
class Figure:
    """A value, and whose it is."""

    label: str
    value: float


@dataclass(frozen=True)
class Target:
    """`ratio` is ours over theirs, so lower is better. Without a limit it only informs."""

    name: str
    against: str
    ratio: float
    limit: float | None

    @property
    def verdict(self) -> str:
        if self.limit is None:
            return ""
        return "met" if self.ratio <= self.limit else "MISSED"


@dataclass
class Section:
    """One table of results: a row for each measure and a column for each subject."""

    title: str
    units: dict[str, str] = field(default_factory=dict)
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def record(self, subject: str, measure: str, value: float | None, unit: str = "ms") -> None:
        """Keeps the best time, or the largest size, of all the repeats."""
        if value is None or subject in self.failures:
            return
        self.units[measure] = unit
        figures = self.figures.setdefault(subject, {})
        keep = min if unit in ("s", "ms") else max
        figures[measure] = keep(value, figures.get(measure, value))

    @contextmanager
    def attempt(self, subject: str) -> Iterator[None]:
        """Runs one subject's turn. If that fails, none of the subject's figures count."""
        progress(f"{self.title}: {subject}")
        try:
            yield
        except RunError as error:
            progress(f"  failed: {error}")
            self.failures[subject] = str(error)
            self.figures.pop(subject, None)

    def get(self, subject: str, measure: str) -> Figure | None:
        value = self.figures.get(subject, {}).get(measure)
        return None if value is None else Figure(f"{subject}: {measure}", value)

    def fastest(self, subjects: Iterable[str], measure: str) -> Figure | None:
        found = filter(None, (self.get(subject, measure) for subject in subjects))
        return min(found, key=lambda figure: figure.value, default=None)

    def judge(self, ours: Figure | None, limit: float | None, theirs: Figure | None) -> None:
        """Adds the target `ours <= limit * theirs`, if this run measured both."""
        if ours and theirs:
            self.targets.append(Target(ours.label, theirs.label, ours.value / theirs.value, limit))

    def render(self) -> str:
        """The section as Markdown that also reads well in a terminal."""
        blocks = [f"## {self.title}"]
        if self.figures:
            rows = [
                [f"{measure}, {unit}"]
                + [_number(figures.get(measure), unit) for figures in self.figures.values()]
                for measure, unit in sorted(self.units.items(), key=lambda item: item[1] == "MiB")
            ]
            blocks.append(_table(["", *self.figures], rows, text_columns=1))
        if self.targets:
            rows = [
                [t.name, t.against, f"{t.ratio:.3f}", f"{t.limit:g}" if t.limit else "", t.verdict]
                for t in self.targets
            ]
            blocks.append(_table(["Target", "Against", "Ratio", "Limit", ""], rows, text_columns=2))
        blocks += [f"FAILED, {subject}: {why}" for subject, why in self.failures.items()]
        return "\n\n".join(blocks) + "\n"


def read_results(file: Path) -> tuple[str, list[Section]]:
    """The hardware and the sections that `--json` saved."""
    results = json.loads(file.read_text())
    return results["hardware"], [
        Section(**{**saved, "targets": [Target(**target) for target in saved["targets"]]})
        for saved in results["sections"]
    ]


def _number(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    value /= UNITS[unit]
    decimals = max(0, 2 - math.floor(math.log10(value))) if value else 0
    return f"{value:,.{decimals}f}"


def _table(header: list[str], rows: list[list[str]], text_columns: int) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (w - 1) + ("-" if i < text_columns else ":") for i, w in enumerate(widths)]

    def line(cells: list[str]) -> str:
        padded = (
            text.ljust(widths[i]) if i < text_columns else text.rjust(widths[i])
            for i, text in enumerate(cells)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))
