"""What a statement can name at one place, and how much work it may still ask for."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Generic, NamedTuple, TypeVar

from ..model.tables import Table
from ..model.tree import Node

T = TypeVar("T")


class Weighted(Generic[T]):
    def __init__(self, *choices: tuple[int, T]) -> None:
        self._choices = [choice for weight, choice in choices for _ in range(weight)]

    def draw(self, rng: Random) -> T:
        return self._choices[int(rng.random() * len(self._choices))]


class Relation(NamedTuple):
    node: Node
    # For each column's name, a node that gives its type, bound and samples.
    columns: dict[str, Node]
    # The most rows that it can have.
    rows: int


@dataclass
class Context:
    """What all parts of one statement share."""

    rng: Random
    tables: Sequence[Table]
    writing: bool = False
    # How many more subqueries, derived tables and set operations it may have.
    nestings: int = 3
    common_tables: dict[str, Relation] = field(default_factory=dict)
    _count: int = 0

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def nests(self, chance: float) -> bool:
        if self.nestings <= 0 or self.rng.random() >= chance:
            return False
        self.nestings -= 1
        return True


class Scope(NamedTuple):
    context: Context
    # Columns, and after grouping the keys and aggregates.
    columns: Sequence[Node] = ()
    # Those that a subquery may name.
    exported: Sequence[Node] = ()
    outer: Sequence[Node] = ()
    # The rows that a subquery may visit each time that it runs. With none, there is no subquery.
    budget: int = 0

    @property
    def rng(self) -> Random:
        return self.context.rng

    def chance(self, probability: float) -> bool:
        return self.context.rng.random() < probability

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.context.rng.random() * len(choices))]

    def column(self, kinds: Container[str]) -> Node | None:
        columns = self.outer if self.outer and self.chance(0.06) else self.columns
        fitting = [column for column in columns if column.type.kind in kinds]
        return self.pick(fitting) if fitting else None

    def alone(self) -> "Scope":
        """Without subqueries and outer columns."""
        return Scope(self.context, self.columns)


# Draws an expression of some depth, or nothing if the operands that it drew do not suit it.
Rule = Callable[[Scope, int], Node | None]
