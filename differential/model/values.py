"""One form for each value, whichever engine printed it.

Numbers are Python's, except that NaN is a string so that it equals itself. Times are text
without trailing zeros, in UTC if they have a zone. Bytes are hexadecimal, and nested values JSON.
"""

import json
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from .types import Type

Value = Any
Row = tuple[Value, ...]
NAN = "NaN"

_MOMENT = re.compile(
    r"([+-]?\d+)(-\d\d-\d\d)( \(BC\))?(?:[ T](\d\d:\d\d:\d\d)(\.\d+)?)?(Z|[+-][\d:]+)?( BC)?"
)


class OutOfRangeError(Exception):
    """A value that the references can hold and a Paimon column cannot."""


def parse_rows(rows: Iterable[Sequence[Any]], types: Sequence[Type], zone: str) -> list[Row]:
    columns = [
        [None if cell is None else parse(cell) for cell in cells]
        for parse, cells in zip(
            [_parser(each.kind, zone) for each in types], zip(*rows, strict=True), strict=False
        )
    ]
    return list(zip(*columns, strict=True))


def stored(value: Value, column: Type) -> Value:
    """What a column makes of a time: it drops the digits that it has no room for."""
    if value is None:
        return None
    if column.size == 9 and not "1677-09-22" < value < "2262-04-11":
        raise OutOfRangeError(f"{value} is beyond TIMESTAMP(9)")
    whole, _, fraction = value.partition(".")
    return whole + _trimmed("." + fraction[: column.size])


def single(number: float) -> float:
    """The nearest float of four bytes."""
    return struct.unpack("f", struct.pack("f", number))[0]


def nested(value: Any) -> str:
    """The shell leaves out the NULL fields of a row or a map, so everyone does."""
    if isinstance(value, str):
        value = json.loads(value)
    if isinstance(value, dict):
        value = {key: item for key, item in value.items() if item is not None}
    return json.dumps(value, sort_keys=True)


@cache
def _parser(kind: str, zone: str) -> Callable[[Any], Value]:
    parsers: dict[str, Callable[[Any], Value]] = {
        "boolean": lambda cell: cell in (True, "t", "true"),
        "int": _integer,
        "decimal": Decimal,
        "real": lambda cell: NAN if (number := _double(cell)) == NAN else single(number),
        "double": _double,
        "inexact": _double,
        "text": str,
        "char": lambda cell: cell.rstrip(" "),
        "bytes": lambda cell: cell.removeprefix("\\x"),
        "time": lambda cell: cell[:8] + _trimmed(cell[8:]),
    }
    if kind in ("date", "timestamp", "timestamptz"):
        return lru_cache(4096)(lambda cell: _moment(cell, kind, zone))
    return parsers.get(kind, nested)


def _integer(cell: Any) -> Value:
    try:
        return int(cell)
    except ValueError:
        return Decimal(cell)


def _double(cell: Any) -> Value:
    number = float(cell)
    return number if number == number else NAN


def _trimmed(fraction: str) -> str:
    return fraction.rstrip("0").rstrip(".")


def _moment(cell: str, kind: str, zone: str) -> str:
    if not (parts := _MOMENT.fullmatch(cell)):
        return cell
    digits, day, duckdb_era, clock, fraction, offset, era = parts.groups()
    year = 1 - int(digits) if era or duckdb_era else int(digits)
    if kind == "date" and not clock:
        return f"{year:04}{day}"
    rest = f"{day} {clock or '00:00:00'}"
    if offset and offset.strip("Z+0:"):
        # The calendar repeats every 400 years, which brings any year within Python's.
        shift = 2000 + year % 400 - year
        local = datetime.fromisoformat(f"{year + shift}{rest}{offset}")
        ahead = local.utcoffset()
        if year < 1850 and zone != "UTC":
            # Local mean time has seconds, which only PostgreSQL prints.
            ahead = ZoneInfo(zone).utcoffset(datetime(1800, 1, 1))
        utc = local - (ahead or timedelta())
        year, rest = utc.year - shift, f"{utc:-%m-%d %H:%M:%S}"
    return f"{year:04}{rest}{_trimmed(fraction or '')}"
