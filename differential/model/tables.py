"""A table's definition and the rows that it should have.

The references know nothing of keys. They work out which rows a statement brings, and the merge
engines here say what the table makes of them.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from .literals import magnitude
from .types import HEADWATER, MOMENTS, NUMBERS, Type
from .values import Row, Value, stored

_FUNCTIONS: dict[str, Callable[[Value, Value], Value]] = {
    "sum": lambda old, new: old + new,
    "min": min,
    "max": max,
    "bool_and": min,
    "bool_or": max,
    "first_non_null_value": lambda old, _: old,
    "last_non_null_value": lambda _, new: new,
}


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    # What writes draw from.
    pool: Sequence[Value]
    required: bool = False
    function: str = ""
    # Another name that headwater has for the type, or for one that holds the same values.
    synonym: str = ""

    def declared(self, dialect: int) -> str:
        return self.synonym if self.synonym and dialect == HEADWATER else self.type.names()[dialect]


@dataclass(frozen=True)
class Profile:
    """What a column holds now."""

    samples: Sequence[Value]
    bound: float
    most_repeats: int


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: Sequence[Column]
    key: Sequence[str] = ()
    partition: Sequence[str] = ()
    options: dict[str, str] = field(default_factory=dict)
    rows: Sequence[Row] = ()

    @property
    def engine(self) -> str:
        return self.options.get("merge-engine", "deduplicate")

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def types(self) -> list[Type]:
        return [column.type for column in self.columns]

    @property
    def fixed(self) -> set[str]:
        """The columns that place or order a row, which an UPDATE must leave alone."""
        named = (self.options.get(option, "") for option in ("bucket-key", "sequence.field"))
        return {*self.key, *self.partition, *named}

    @cached_property
    def profiles(self) -> list[Profile]:
        profiles = []
        for place, column in enumerate(self.columns):
            counts = Counter(row[place] for row in self.rows)
            present = [value for value in counts if value is not None] or list(column.pool)
            kind, bound = column.type.kind, 0.0
            if kind in NUMBERS or kind in MOMENTS:
                bound = max(magnitude(value, kind) for value in present)
            profiles.append(Profile(present, bound, max(counts.values(), default=1)))
        return profiles

    def definition(self, dialect: int) -> str:
        return ", ".join(
            f"{column.name} {column.declared(dialect)}{' NOT NULL' * column.required}"
            for column in self.columns
        )

    def holding(self, rows: Sequence[Row]) -> "Table":
        return replace(self, rows=rows)

    def as_stored(self, rows: Sequence[Row]) -> Sequence[Row]:
        for at, of in enumerate(self.types):
            if of.kind.startswith("time") and of.size != 6:
                rows = [(*row[:at], stored(row[at], of), *row[at + 1 :]) for row in rows]
        return rows

    def inserted(self, rows: Sequence[Row]) -> Sequence[Row]:
        if not self.key:
            return [*self.rows, *rows]
        key_of = self._picker(self.key)
        merged = {key_of(row): row for row in self.rows}
        for row in rows:
            old = merged.get(key := key_of(row))
            merged[key] = row if old is None else self._merged(old, row)
        return list(merged.values())

    def overwritten(self, rows: Sequence[Row]) -> Sequence[Row]:
        partition_of = self._picker(self.partition)
        written = set(map(partition_of, rows)) if self.partition else {()}
        kept = [row for row in self.rows if partition_of(row) not in written]
        return self.holding(kept).inserted(rows)

    def _picker(self, names: Sequence[str]) -> Callable[[Row], Row]:
        places = [self.names.index(name) for name in names]
        return lambda row: tuple([row[place] for place in places])

    def _merged(self, old: Row, new: Row) -> Row:
        if self.engine == "first-row":
            return old
        if self.engine == "deduplicate":
            if sequence := self.options.get("sequence.field"):
                place = self.names.index(sequence)
                return new if new[place] >= old[place] else old
            return new
        return tuple(map(_aggregated, self.columns, old, new))


def _aggregated(column: Column, old: Value, new: Value) -> Value:
    if column.function == "first_value":
        return old
    if column.function == "last_value" or old is None:
        return new
    return old if new is None else _FUNCTIONS[column.function or "last_non_null_value"](old, new)
