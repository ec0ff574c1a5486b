"""Makes the values of parameters plain enough for `parameters.rs`."""

import sys
from collections.abc import Iterable, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from os import PathLike, fspath
from typing import Any, TypeAlias

from ._columns import is_pandas_null
from ._errors import DataError, ProgrammingError
from ._types import Interval

Parameters: TypeAlias = Iterable[Any] | Mapping[str, Any]

_MAX_DIGITS = 38
_MAX_DEPTH = 32
_NO_SEQUENCE = (str, bytes, bytearray, Set)


def plain_parameters(values: Parameters) -> list[Any] | dict[str, Any]:
    if isinstance(values, Mapping):
        return {str(name): _named(repr(name), value) for name, value in values.items()}
    if isinstance(values, _NO_SEQUENCE) or not isinstance(values, Iterable):
        raise ProgrammingError(
            f"parameters are a list, a tuple or a dict, not {type(values).__name__}: write [value]"
        )
    return [_named(number, value) for number, value in enumerate(values, 1)]


def _named(name: object, value: Any) -> Any:
    try:
        return _plain(value, _MAX_DEPTH)
    except (ValueError, OverflowError) as error:
        raise DataError(f"parameter {name}: {error}") from None


def _plain(value: Any, depth: int) -> Any:
    if depth < 0:
        raise ValueError(f"values nest at most {_MAX_DEPTH} deep")
    match value:
        case Enum():
            return _plain(value.value, depth - 1)
        case None | bool() | float() | bytes():
            return value
        case str():
            # This refuses half a surrogate pair.
            return value if value.isascii() else value.encode().decode()
        case int():
            return value if -(2**63) <= value < 2**63 else _decimal(Decimal(value))
        case _ if is_pandas_null(value):
            return None
        case Decimal():
            return _decimal(value)
        case datetime():
            return _timestamp(value)
        case time() if value.tzinfo is not None:
            raise ValueError("a TIME has no zone: leave it out, or give a datetime")
        case date() | time():
            return value
        case timedelta():
            micros = value.seconds * 10**6 + value.microseconds
            return ("interval", (0, value.days, micros * 1000 + getattr(value, "nanoseconds", 0)))
        case Interval():
            return ("interval", tuple(value))
        case bytearray() | memoryview():
            return bytes(value)
        case list() | tuple() | Set() | range():
            return [_plain(item, depth - 1) for item in value]
        case Mapping() if value and all(isinstance(key, str) for key in value):
            return {key: _plain(item, depth - 1) for key, item in value.items()}
        case Mapping():
            return ("map", (_plain(list(value), depth), _plain(list(value.values()), depth)))
    return _plain(_builtin(value), depth - 1)


def _builtin(value: Any) -> Any:
    """What a value of another package stands for."""
    numpy, uuid = sys.modules.get("numpy"), sys.modules.get("uuid")
    if isinstance(value, PathLike):
        return fspath(value)
    if uuid and isinstance(value, uuid.UUID):
        return str(value)
    if numpy and isinstance(value, numpy.datetime64 | numpy.timedelta64):
        # With nanoseconds, `item` gives a bare count.
        if not isinstance(value.item(), int):
            return value.item()
        micros = value.astype(f"{value.dtype.kind}8[us]")
        if micros != value:
            raise ValueError("numpy's nanoseconds would be lost: give a pandas value")
        return micros.item()
    if numpy and isinstance(value, numpy.ndarray) and value.ndim:
        return list(value)
    for method in ("to_list", "to_pylist", "as_py", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise ValueError(f"SQL has no type for {type(value).__name__}")


def _decimal(value: Decimal) -> Any:
    sign, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):
        raise ValueError(f"a DECIMAL cannot be {value}")
    scale = max(-exponent, 0)
    precision = max(len(digits) + max(exponent, 0), scale)
    if precision > _MAX_DIGITS:
        raise ValueError(f"a DECIMAL has at most {_MAX_DIGITS} digits")
    unscaled = int("".join(map(str, digits))) * 10 ** max(exponent, 0)
    return ("decimal", (-unscaled if sign else unscaled, precision, scale))


def _timestamp(value: datetime) -> Any:
    offset = value.utcoffset()
    local = datetime.combine(value.date(), value.time())
    nanos = getattr(value, "nanosecond", 0)
    return ("timestamp", (local - offset if offset else local, nanos, offset is not None))
