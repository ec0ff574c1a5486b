"""Runs the steps of one history on the three engines, and judges each."""

import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Self

from .compare import same_rows
from .engines.base import Reference, StatementError
from .engines.shell import CrashError, Shell
from .engines.workers import worker
from .grammar.queries import label, whole_table
from .model.steps import Alter, Call, Create, Query, Restart, Settings, Step, Write
from .model.tables import Table
from .model.tree import UnspellableError
from .model.types import Type
from .model.values import Row, parse_rows

# Not errors of the statement: PostgreSQL gave up, has no plan, or its floats are not IEEE's.
_NO_VERDICT = re.compile("statement timeout|FULL JOIN is only|value out of range: (over|under)flow")
_ARITHMETIC = re.compile("division by zero|out of range|numeric field overflow|domain tinyint")


class Outcome(Enum):
    RIGHT = "right"
    WRONG = "WRONG"
    REFUSED = "REFUSED"
    BOTH_FAIL = "both fail"
    POSTGRES_FAILS = "only PostgreSQL fails"


class Opinion(Enum):
    """What DuckDB makes of PostgreSQL's answer."""

    AGREES = "agrees"
    DIFFERS = "differs"
    FAILS = "fails"
    UNSPELLABLE = "cannot say it"
    NOT_ASKED = "not asked"


class Answer(NamedTuple):
    rows: Sequence[Row] = ()
    # Of the rows that a write touched. `rows` is then the whole table.
    touched: int | None = None
    error: str | None = None


@dataclass
class Verdict:
    outcome: Outcome
    ours: Answer
    postgres: Answer
    opinion: Opinion = Opinion.NOT_ASKED
    duckdb: Answer | None = None


class Engines(NamedTuple):
    postgres: Reference
    duckdb: Reference
    # Where warehouses go. Without one, only the references run.
    folder: Path | None
    # How many of headwater's workers each warehouse gets.
    workers: int


class Trial:
    def __init__(self, engines: Engines, settings: Settings) -> None:
        self.tables: dict[str, Table] = {}
        # Once a table has other rows than it should, later answers tell nothing.
        self.has_diverged = False
        self._engines, self._zone = engines, settings.zone
        self._shell: Shell | None = None
        self._resources = ExitStack()
        if engines.folder:
            enter = self._resources.enter_context
            folder = Path(enter(tempfile.TemporaryDirectory(dir=engines.folder)))
            urls = [enter(worker(folder / "warehouse")) for _ in range(engines.workers)]
            self._shell = Shell(folder, settings.statements(), workers=urls)
            self._resources.callback(self._shell.stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, step: Step, ask_duckdb: bool = True) -> Verdict | None:
        """DuckDB is always asked about a wrong answer."""
        match step:
            case Restart():
                if self._shell:
                    self._shell.stop()
                return None
            case Query():
                return self._query(step, ask_duckdb)
            case Write():
                return self._write(step, ask_duckdb)
            case Create():
                return self._define(step, step.definition)
            case Alter():
                return self._define(step, step.applied(self.tables[step.table]))
            case Call():
                return self._define(step, self.tables[step.table])

    def is_valid(self, query: Query) -> bool:
        """Whether PostgreSQL answers it, or fails as it may."""
        answer = self._ask(self._engines.postgres, lambda engine: Answer(engine.query(query, [])))
        return answer.error is None or _must_fail(query, answer)

    def _query(self, query: Query, ask_duckdb: bool) -> Verdict:
        types = list(query.outputs.values())
        ordered = [list(query.outputs).index(name) for name in query.ordered]

        def ask(engine: Reference) -> Answer:
            return Answer(engine.query(query, types))

        expected = self._ask(self._engines.postgres, ask)
        verdict = self._judge(expected, lambda: Answer(self._read(query)), types, ordered)
        if (
            self._shell
            and verdict.outcome is Outcome.POSTGRES_FAILS
            and _must_fail(query, expected)
        ):
            verdict.outcome = Outcome.WRONG
        return self._with_opinion(verdict, ask, ask_duckdb, types, ordered)

    def _write(self, write: Write, ask_duckdb: bool) -> Verdict:
        table = self.tables[write.table]

        def ask(engine: Reference) -> Answer:
            count, rows = engine.write(write, table)
            return Answer(rows, count)

        def ours() -> Answer:
            assert self._shell
            [count] = self._shell.run(str(write))[0].values()
            return Answer(self._read_back(table), count)

        expected = self._ask(self._engines.postgres, ask)
        verdict = self._judge(expected, ours, table.types)
        failed = verdict.outcome in (Outcome.REFUSED, Outcome.BOTH_FAIL)
        if failed and self._shell:
            self._check_unchanged(verdict, table)
        went_ahead = verdict.outcome is Outcome.POSTGRES_FAILS and verdict.ours.touched is not None
        if went_ahead and not same_rows(verdict.ours.rows, table.rows, table.types):
            verdict.outcome = Outcome.WRONG
        self._with_opinion(verdict, ask, ask_duckdb, table.types)
        if verdict.outcome is Outcome.RIGHT:
            self.tables[table.name] = table.holding(expected.rows)
        self.has_diverged |= verdict.outcome is Outcome.WRONG
        return verdict

    def _define(self, step: Step, after: Table) -> Verdict:
        def ours() -> Answer:
            assert self._shell
            self._shell.run(str(step))
            return Answer(self._read_back(after))

        verdict = self._judge(Answer(after.rows), ours, after.types)
        if verdict.outcome is Outcome.RIGHT:
            self.tables[after.name] = after
        self.has_diverged |= verdict.outcome is Outcome.WRONG
        return verdict

    def _check_unchanged(self, verdict: Verdict, table: Table) -> None:
        after = self._judge(Answer(table.rows), lambda: Answer(self._read_back(table)), table.types)
        if after.outcome is not Outcome.RIGHT:
            error = f"the table has changed after: {verdict.ours.error}"
            verdict.outcome, verdict.ours = Outcome.WRONG, after.ours._replace(error=error)

    def _read(self, query: Query) -> list[Row]:
        assert self._shell
        records = self._shell.run(str(query))
        labels = [label(name, of) for name, of in query.outputs.items()]
        cells = [[record.get(each) for each in labels] for record in records]
        try:
            return parse_rows(cells, list(query.outputs.values()), self._zone)
        except (ArithmeticError, AttributeError, TypeError, ValueError):
            # Values of the wrong type, which will differ from the right ones as they are.
            return [tuple(map(repr, row)) for row in cells]

    def _read_back(self, table: Table) -> list[Row]:
        try:
            return self._read(whole_table(table))
        except StatementError as error:
            raise CrashError(f"the table cannot be read: {error}") from error

    def _ask(self, engine: Reference, ask: Callable[[Reference], Answer]) -> Answer:
        try:
            engine.prepare(self.tables, self._zone)
            return ask(engine)
        except StatementError as error:
            return Answer(error=str(error))

    def _judge(
        self,
        expected: Answer,
        run: Callable[[], Answer],
        types: Sequence[Type],
        ordered: Sequence[int] = (),
    ) -> Verdict:
        if expected.error and (not self._shell or _NO_VERDICT.search(expected.error)):
            return Verdict(Outcome.POSTGRES_FAILS, Answer(), expected)
        try:
            ours = run() if self._shell else expected
        except CrashError as error:
            return Verdict(Outcome.WRONG, Answer(error=str(error)), expected)
        except StatementError as error:
            outcome = Outcome.BOTH_FAIL if expected.error else Outcome.REFUSED
            return Verdict(outcome, Answer(error=str(error)), expected)
        if expected.error:
            return Verdict(Outcome.POSTGRES_FAILS, ours, expected)
        is_right = _agree(ours, expected, types, ordered)
        return Verdict(Outcome.RIGHT if is_right else Outcome.WRONG, ours, expected)

    def _with_opinion(
        self,
        verdict: Verdict,
        ask: Callable[[Reference], Answer],
        wanted: bool,
        types: Sequence[Type],
        ordered: Sequence[int] = (),
    ) -> Verdict:
        if verdict.outcome is not Outcome.WRONG and (verdict.postgres.error or not wanted):
            return verdict
        try:
            verdict.duckdb = answer = self._ask(self._engines.duckdb, ask)
        except UnspellableError:
            verdict.opinion = Opinion.UNSPELLABLE
            return verdict
        if answer.error:
            verdict.opinion = Opinion.AGREES if verdict.postgres.error else Opinion.FAILS
        elif not verdict.postgres.error and _agree(answer, verdict.postgres, types, ordered):
            verdict.opinion = Opinion.AGREES
        else:
            verdict.opinion = Opinion.DIFFERS
        return verdict


def _must_fail(query: Query, expected: Answer) -> bool:
    error = expected.error or ""
    return query.can_fail and bool(_ARITHMETIC.search(error)) and not _NO_VERDICT.search(error)


def _agree(left: Answer, right: Answer, types: Sequence[Type], ordered: Sequence[int]) -> bool:
    return left.touched == right.touched and same_rows(left.rows, right.rows, types, ordered)
