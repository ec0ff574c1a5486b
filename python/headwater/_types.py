"""PEP 249's constructors and type objects, and the one value that Python has no class for."""

from datetime import date, datetime, time
from typing import NamedTuple


class Interval(NamedTuple):
    """An interval with months, which have no fixed length. One without is a `timedelta`."""

    months: int
    days: int
    nanoseconds: int


class _Types:
    """Equals the `type_code` of each column of these types."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __eq__(self, other: object) -> bool:
        return other is self or other in self._names

    def __hash__(self) -> int:
        return hash(self._names)


STRING = _Types("STRING")
BINARY = _Types("BYTES")
NUMBER = _Types("TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL")
DATETIME = _Types("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL")
ROWID = _Types()

Binary = bytes
Date = date
Time = time
Timestamp = datetime
DateFromTicks = date.fromtimestamp
TimestampFromTicks = datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    """The local time of day at this many seconds since 1970."""
    return datetime.fromtimestamp(ticks).time()
