"""SQL as a tree that each engine spells in its own way, and that can be cut down."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .types import Spellings, Type
from .values import Value

UNTYPED = Type("")


class UnspellableError(Exception):
    """DuckDB has no way to say this."""


@dataclass(slots=True, eq=False)
class Node:
    # A format string over the children, or what separates them if this is a list.
    text: str | Spellings
    children: Sequence["Node"] = ()
    type: Type = UNTYPED
    # The greatest magnitude of a number. For a date, 1 if it may be centuries away.
    bound: float = 0
    # Values that it is likely to have.
    samples: Sequence[Value] = ()
    is_list: bool = False
    # What the shrinker may do: drop it, drop it with all others of its tag, or not look inside.
    optional: bool = False
    tag: str = ""
    frozen: bool = False

    def render(self, dialect: int) -> str:
        text = self.text if isinstance(self.text, str) else self.text[dialect]
        if text is None:
            raise UnspellableError
        if self.is_list:
            return text.join(filter(None, [child.render(dialect) for child in self.children]))
        if not self.children:
            return text
        return text.format(*[child.render(dialect) for child in self.children])

    def is_constant(self) -> bool:
        return self.tag != COLUMN and all(child.is_constant() for child in self.children)


# The tag of a reference to a column, which is never dropped.
COLUMN = "column"
NOTHING = Node("")


def sql(text: str | Spellings, *children: Node) -> Node:
    return Node(text, children)


def optional(text: str | Spellings, *children: Node) -> Node:
    return Node(text, children, optional=True)


def listed(children: Iterable[Node], separator: str = ", ") -> Node:
    return Node(separator, list(children), is_list=True)


def any_of(children: Iterable[Node], separator: str = ", ") -> Node:
    """A list that any item can be dropped from."""
    return listed((optional("{}", child) for child in children), separator)


def for_references(ours: str, theirs: str) -> Spellings:
    return ours, theirs, theirs


def for_duckdb(ours: str, theirs: str | None) -> Spellings:
    return ours, ours, theirs
