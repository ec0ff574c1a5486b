"""Draws a world: a session's settings, a few tables, and all that is done to them."""

from collections.abc import Iterator, Mapping
from random import Random

from ..model.steps import Call, Create, Restart, Settings, Step
from ..model.tables import Table
from . import queries, schemas, times, writes
from .scope import Context, Scope

_STATEMENTS = 250
_LARGE_STATEMENTS = 100


class World:
    def __init__(self, seed: int) -> None:
        self._rng = rng = Random(seed)
        # A scan of under 1,000 rows has one partition.
        self._is_large = seed % 16 == 15
        execution = {"target_partitions": rng.choice([1, 2, 3, 4, 8][self._is_large :])}
        if rng.random() < 0.5:
            execution["batch_size"] = rng.choice([64, 500] if self._is_large else [1, 2, 3, 7])
        command = "SET TIME ZONE" if seed % 4 == 2 else "SET timezone ="
        self.settings = Settings(rng.choice(["UTC", *times.ZONES]), execution, command)

    def steps(self, tables: Mapping[str, Table]) -> Iterator[Step]:
        """The caller keeps `tables` up to date, and each step is drawn from their rows."""
        rng = self._rng
        for number in range(rng.randint(2, 4)):
            name, large = f"t{number}", self._is_large and number < rng.choice([1, 1, 2])
            yield Create(schemas.table(rng, name, large))
            if name in tables:
                yield from self._fill(tables, name, large)
        for _ in range((_LARGE_STATEMENTS if self._is_large else _STATEMENTS) * bool(tables)):
            roll, table = rng.random(), rng.choice(list(tables.values()))
            if roll < 0.07 or (roll < 0.3 and not table.rows):
                yield writes.write(self._context(tables, writing=True), table)
            elif roll < 0.08:
                yield from self._alter(table)
            elif roll < 0.086:
                yield _maintenance(rng, table)
            else:
                if roll < 0.096:
                    yield Restart()
                yield queries.query(self._context(tables))

    def _context(self, tables: Mapping[str, Table], writing: bool = False) -> Context:
        return Context(self._rng, list(tables.values()), writing, self._rng.choice([0, 1, 2, 2, 4]))

    def _fill(self, tables: Mapping[str, Table], name: str, large: bool) -> Iterator[Step]:
        rng, first = self._rng, 0
        for _ in range(rng.randint(2, 3)):
            scope = Scope(self._context(tables, writing=True))
            if large:
                last = first + rng.randint(700, 2000)
                yield writes.insert_series(scope, tables[name], first, last)
                first = last - rng.choice([-1, -1, 50, 600])
            else:
                yield writes.insert_values(scope, tables[name])
            if rng.random() < (0.5 if large else 0.2):
                yield from self._alter(tables[name])

    def _alter(self, table: Table) -> Iterator[Step]:
        if change := schemas.alter(self._rng, table):
            yield change


def _maintenance(rng: Random, table: Table) -> Call:
    flush = "realtime.enabled" in table.options and rng.random() < 0.6
    return Call(table.name, "flush" if flush else "compact")
