"""Cuts a finding down for as long as the same thing goes wrong."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from .findings import Finding, category
from .model.literals import literal
from .model.steps import Create, Query, Restart, Step, Write
from .model.tables import Table
from .model.tree import COLUMN, NOTHING, UNTYPED, Node, any_of, listed, sql
from .model.types import HEADWATER, POSTGRES
from .trial import Engines, Outcome, Trial

T = TypeVar("T")
Statement = TypeVar("Statement", Query, Write)


class _OutOfTimeError(Exception):
    pass


def shrink(engines: Engines, finding: Finding, seconds: float) -> Finding:
    shrinker = _Shrinker(engines, finding, time.monotonic() + seconds)
    try:
        if not any(shrinker.attempt(finding) for _ in range(3)):
            return replace(finding, note="did not happen again in three runs")
        shrinker.run()
    except _OutOfTimeError:
        return replace(shrinker.best, note="shrunk until time ran out")
    return replace(shrinker.best, note="shrunk")


class _Shrinker:
    def __init__(self, engines: Engines, finding: Finding, deadline: float) -> None:
        self.best = finding
        self._engines, self._deadline = engines, deadline
        self._category = category(finding.verdict)
        self._needs_duckdb = finding.verdict.outcome is Outcome.RIGHT

    def run(self) -> None:
        self._drop_unused_tables()
        # A write is tried on a new warehouse each time, so its history has to be short first.
        if isinstance(self.best.step, Write):
            self._flatten()
        for _ in range(2):
            self._cut_statement()
            self._drop_unused_tables()
            if not self._flatten():
                _drop_items(self.best.history, lambda steps: self._with(history=steps))
            self._cut_rows()
        self._cut_settings()

    def attempt(self, candidate: Finding) -> bool:
        with self._replayed(candidate) as trial:
            return trial is not None and self._keeps(trial, candidate)

    def _with(self, history: Sequence[Step]) -> bool:
        return self.attempt(replace(self.best, history=history))

    @contextmanager
    def _replayed(self, candidate: Finding) -> Iterator[Trial | None]:
        """A trial after the history, unless some of that no longer makes sense."""
        with Trial(self._engines, candidate.settings) as trial:
            yield trial if all(self._passes(trial, step) for step in candidate.history) else None

    def _passes(self, trial: Trial, step: Step) -> bool:
        self._check_time()
        try:
            verdict = trial.run(step, ask_duckdb=False)
        except (KeyError, ValueError):
            # Its table or column came from a step that was dropped.
            return False
        return verdict is None or verdict.outcome is Outcome.RIGHT

    def _keeps(self, trial: Trial, candidate: Finding) -> bool:
        self._check_time()
        try:
            verdict = trial.run(candidate.step, self._needs_duckdb)
        except (KeyError, ValueError):
            return False
        if verdict is None or category(verdict) != self._category:
            return False
        self.best = replace(candidate, verdict=verdict)
        return True

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTimeError

    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", str(self.best.step)))

    def _drop_unused_tables(self) -> None:
        used, kept = self._words(), []
        for step in reversed(self.best.history):
            if not isinstance(step, Restart | Query) and step.table in used:
                used |= set(re.findall(r"\bt\d\b", str(step)))
                kept.append(step)
        if len(kept) < len(self.best.history):
            self._with(kept[::-1])

    def _flatten(self) -> bool:
        """Tries tables that have the same rows from one INSERT: plain ones, then of their kinds."""
        with Trial(self._engines._replace(folder=None), self.best.settings) as trial:
            for step in self.best.history:
                trial.run(step, ask_duckdb=False)
        words = self._words()
        tables = [table for table in trial.tables.values() if table.name in words]
        if any(len(table.rows) > 200 for table in tables):
            return False
        plain = [_projected(table, words) for table in tables]
        return any(
            self._with([step for table in choice for step in _recreated(table)])
            for choice in (plain, tables)
        )

    def _cut_statement(self) -> None:
        step = self.best.step
        if isinstance(step, Write):
            _cut(step, lambda cut: self.attempt(replace(self.best, step=cut)))
        elif isinstance(step, Query):
            with self._replayed(self.best) as trial:
                if live := trial:
                    _cut(
                        step,
                        lambda cut: (
                            live.is_valid(cut) and self._keeps(live, replace(self.best, step=cut))
                        ),
                    )

    def _cut_rows(self) -> None:
        for place in range(len(self.best.history)):
            self._cut_rows_at(place)

    def _cut_rows_at(self, place: int) -> None:
        history = self.best.history
        step = history[place]
        if not isinstance(step, Write) or (source := step.node.children[0]).text != "VALUES {}":
            return

        def attempt(rows: Sequence[Node]) -> bool:
            node = replace(step.node, children=[replace(source, children=[listed(rows)])])
            steps = [*history[:place], replace(step, node=node), *history[place + 1 :]]
            return bool(rows) and self._with(steps)

        _drop_items(source.children[0].children, attempt)

    def _cut_settings(self) -> None:
        self.attempt(replace(self.best, settings=replace(self.best.settings, execution={})))
        if self.best.settings.zone != "UTC":
            self.attempt(replace(self.best, settings=replace(self.best.settings, zone="UTC")))


def _projected(table: Table, words: set[str]) -> Table:
    places = [at for at, name in enumerate(table.names) if name in words] or [0]
    rows = [tuple(row[at] for at in places) for row in table.rows]
    return Table(table.name, [replace(table.columns[at], function="") for at in places], rows=rows)


def _recreated(table: Table) -> Iterator[Step]:
    yield Create(table.holding(()))
    if table.rows:
        rows = any_of(sql("({})", listed(map(literal, row, table.types))) for row in table.rows)
        node = sql(f"INSERT INTO {table.name} {{}}", sql("VALUES {}", rows))
        yield Write(table.name, "insert", node)


def _drop_items(items: Sequence[T], attempt: Callable[[Sequence[T]], bool]) -> None:
    """Drops halves, then quarters, and so on."""
    size = len(items)
    while size > 1:
        size = (size + 1) // 2
        for start in reversed(range(0, len(items), size)):
            if attempt(fewer := [*items[:start], *items[start + size :]]):
                items = fewer


def _cut(statement: Statement, attempt: Callable[[Statement], bool]) -> None:
    """Takes the shortest cut that works, until none does."""
    tried: set[str] = set()
    while True:
        length = len(str(statement))
        cuts = [(len(node.render(HEADWATER)), node) for node in _cuts(statement.node)]
        for size, node in sorted(cuts, key=lambda cut: cut[0]):
            if size < length and (text := node.render(POSTGRES)) not in tried:
                tried.add(text)
                if attempt(candidate := _rebuilt(statement, node)):
                    statement = candidate
                    break
        else:
            return


def _rebuilt(statement: Statement, node: Node) -> Statement:
    if isinstance(statement, Write):
        return replace(statement, node=node)
    words = set(re.findall(r"AS (c\d)\b", node.render(HEADWATER)))
    outputs = {name: of for name, of in statement.outputs.items() if name in words}
    is_ordered = node.children[-1] is not NOTHING
    ordered = [name for name in statement.ordered if name in words] * is_ordered
    return replace(statement, node=node, outputs=outputs, ordered=ordered)


def _cuts(root: Node) -> Iterator[Node]:
    for tag in sorted({node.tag for node in _within(root)} - {"", COLUMN}):
        yield _without(root, tag)
    yield from _simpler(root)


def _within(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield child
        yield from _within(child)


def _without(node: Node, tag: str) -> Node:
    if node.tag == tag:
        return NOTHING
    if not node.children:
        return node
    return replace(node, children=[_without(child, tag) for child in node.children])


def _simpler(node: Node) -> Iterator[Node]:
    """The node with one part dropped, or one expression replaced by a lesser one of its kind."""
    if node.optional:
        yield NOTHING
    if node.frozen or not node.children:
        return
    if node.type != UNTYPED:
        yield from (each for each in _within(node) if each.type.kind == node.type.kind)
        values = [True, False] if node.type.kind == "boolean" else node.samples[:1]
        yield from (literal(value, node.type) for value in values)
    for place, child in enumerate(node.children):
        for simpler in _simpler(child):
            children = [*node.children[:place], simpler, *node.children[place + 1 :]]
            yield replace(node, children=children)
