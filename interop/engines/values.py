"""The plain form in which every driver takes and returns values.

| Type | Plain form |
|---|---|
| BOOLEAN, integers, strings | themselves |
| FLOAT, DOUBLE | a float, or `"NaN"`, `"Infinity"`, `"-Infinity"` |
| DECIMAL | a string with all the digits of its scale |
| binary | lower-case hexadecimal |
| DATE, TIME, TIMESTAMP | ISO 8601 in UTC, with no zone and no trailing zero in the fraction |
| ARRAY, ROW | a list |
| MAP | a list of `[key, value]`, ordered by the key's text |
"""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

Row = Sequence[Any]


def bag(rows: Iterable[Row]) -> list[str]:
    """Rows in a form that compares without order, and tells 0.0 from -0.0 and 1 from true."""
    return sorted(json.dumps(row, ensure_ascii=False) for row in rows)


def plain_float(number: float) -> float | str:
    return number if math.isfinite(number) else json.dumps(number)


def plain_time(text: str) -> str:
    """Brings an ISO time or timestamp in UTC to the plain form."""
    text = text.removesuffix("Z").removesuffix("+00:00").replace(" ", "T")
    return text.rstrip("0").removesuffix(".") if "." in text else text


def plain_map(pairs: Iterable[Row]) -> list[list[Any]]:
    return sorted((list(pair) for pair in pairs), key=lambda pair: str(pair[0]))
