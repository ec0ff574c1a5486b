"""Draws arithmetic, casts and functions that give dates and times."""

from ..model import types
from ..model.tree import Node
from ..model.types import Type
from . import scalars
from .scope import Rule, Scope, Weighted

# All are north of the equator: see `pools`.
ZONES = ["UTC", "Europe/Berlin", "America/Denver", "Asia/Kolkata"]
_WHOLE_DAYS = ["1 day", "1 month", "1 year"]
_INTERVALS = [*_WHOLE_DAYS, "36 hours", "90 minutes", "1 second"]
_UNITS = ["year", "month", "week", "day", "hour", "minute", "second"]


def _derived(scope: Scope, text: str, operand: Node, of: Type) -> Node | None:
    """A write must not carry a far date beyond the years that a table can hold."""
    if operand.bound and scope.context.writing:
        return None
    return Node(text, (operand,), of, operand.bound)


def _days_later(scope: Scope, depth: int) -> Node | None:
    text = f"({{}} {scope.pick('+-')} {scope.pick([1, 2, 30])})"
    return _derived(scope, text, scalars.expression(scope, "date", depth), types.DATE)


def _shifted(of: Type, *sources: str) -> Rule:
    def rule(scope: Scope, depth: int) -> Node | None:
        source, interval = scope.pick(sources), scope.pick(_INTERVALS)
        text = f"({{}} {scope.pick('+-')} INTERVAL '{interval}')"
        if source == "date" and interval in _WHOLE_DAYS:
            # In headwater this is still a date.
            text = f"CAST({text} AS TIMESTAMP)"
        return _derived(scope, text, scalars.expression(scope, source, depth), of)

    return rule


def _truncated(of: Type) -> Rule:
    def rule(scope: Scope, depth: int) -> Node | None:
        text = f"date_trunc('{scope.pick(_UNITS)}', {{}})"
        return _derived(scope, text, scalars.expression(scope, of.kind, depth), of)

    return rule


def _cast(of: Type, *sources: str) -> Rule:
    def rule(scope: Scope, depth: int) -> Node | None:
        operand = scalars.expression(scope, scope.pick(sources), depth)
        return _derived(scope, f"CAST({{}} AS {of.kind.upper()})", operand, of)

    return rule


def _in_zone(of: Type, source: str) -> Rule:
    def rule(scope: Scope, depth: int) -> Node | None:
        text = f"({{}} AT TIME ZONE '{scope.pick(ZONES)}')"
        return _derived(scope, text, scalars.expression(scope, source, depth), of)

    return rule


def _clock(scope: Scope, _: int) -> Node | None:
    """Of whole seconds, since a bare TIME has no more."""
    column = scope.column(("timestamp",))
    text = "CAST(date_trunc('second', {}) AS TIME)"
    return Node(text, (column,), types.TIME) if column else None


RULES: dict[str, Weighted[Rule]] = {
    "date": Weighted((1, _days_later), (1, _cast(types.DATE, "timestamp", "timestamptz"))),
    "time": Weighted((1, _clock)),
    "timestamp": Weighted(
        (3, _shifted(types.TIMESTAMP, "timestamp", "timestamp", "date")),
        (2, _truncated(types.TIMESTAMP)),
        (2, _cast(types.TIMESTAMP, "date", "timestamptz")),
        (1, _in_zone(types.TIMESTAMP, "timestamptz")),
    ),
    "timestamptz": Weighted(
        (3, _shifted(types.TIMESTAMPTZ, "timestamptz")),
        (2, _truncated(types.TIMESTAMPTZ)),
        (2, _cast(types.TIMESTAMPTZ, "date", "timestamp")),
        (1, _in_zone(types.TIMESTAMPTZ, "timestamp")),
    ),
}
