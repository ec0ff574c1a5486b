"""Draws the type of a column and the few values that it will hold, so that joins find matches."""

from decimal import Decimal
from math import inf
from random import Random

from ..model import types
from ..model.types import Type
from ..model.values import NAN, Value, nested, single, stored

_DECIMALS = [(4, 1), (10, 2), (10, 2), (10, 0), (18, 4), (20, 2), (38, 0), (38, 10), (38, 18)]
_TYPES: list[tuple[float, list[Type]]] = [
    (9, [types.INT, types.INT, types.BIGINT, types.BIGINT, types.SMALLINT, types.TINYINT]),
    (3, [Type("decimal", *digits) for digits in _DECIMALS]),
    (2, [types.DOUBLE, types.DOUBLE, types.REAL]),
    (4, [types.TEXT, types.TEXT, Type("text", 5), Type("text", 30)]),
    (1, [Type("char", 3), Type("char", 6)]),
    (1, [types.BOOLEAN]),
    (0.5, [types.BYTES]),
    (1.3, [types.DATE]),
    (0.5, [Type("time", 0), types.TIME]),
    (1.5, [Type("timestamp", digits) for digits in (0, 3, 6, 6, 9)]),
    (1, [types.TIMESTAMPTZ, types.TIMESTAMPTZ, Type("timestamptz", 3)]),
    (1, [Type("array"), Type("map"), Type("row")]),
]
_FRACTIONS = ["0", "1", "2", "3", "-1", "0.5", "1.5", "2.5", "-2.5", "0.1", "1.15", "19.99", "100"]
_WORDS = ["", "a", "a ", "ab", "abc", "b", "B", "ba", " b", "Ab", "1", "12", "a%", "a_c", "z"]
# The last two agree for longer than the bounds that a manifest keeps.
_ODD_WORDS = ["é", "Éa", "日本", "😀", "it's", "a\\b", "a\nb", "x" * 17 + "a", "x" * 17 + "b"]
_DAYS = ["2024-01-01", "2024-01-02", "2024-01-31", "2024-02-29", "2023-12-31", "1969-12-31"]
_CLOCKS = ["00:00:00", "00:00:00", "12:00:00", "23:30:00", "23:59:59.999999", "08:15:30.25"]
# In Berlin or Denver, these hours are skipped or repeated.
_CLOCK_CHANGES = ["2024-03-31 02:30:00", "2024-10-27 02:30:00", "2024-11-03 01:30:00"]
_NESTED: dict[str, list[Value]] = {
    "array": [[], [1], [1, 2, 3], [None, 2], [3, 3], [0, None]],
    "map": [{"a": 1}, {"a": 2, "b": 3}, {"b": 1}, {"c": 2}],
    "row": [{"n": 1, "s": "a"}, {"n": 2}, {"s": ""}, {}, {"n": 3, "s": "ab"}],
}


def column_type(rng: Random) -> Type:
    [(_, choices)] = rng.choices(_TYPES, [weight for weight, _ in _TYPES])
    return rng.choice(choices)


def pool(rng: Random, of: Type, extreme: bool) -> list[Value]:
    values = [ordinary(rng, of) for _ in range(rng.randint(2, 7))]
    if extreme and (far := _extremes(of)):
        values += rng.sample(far, min(len(far), rng.randint(1, 4)))
    return values


def ordinary(rng: Random, of: Type) -> Value:
    match of.kind:
        case "boolean":
            return rng.random() < 0.5
        case "int":
            return rng.randint(0, 5) if rng.random() < 0.8 else rng.randint(-9, 20)
        case "decimal":
            return round(Decimal(rng.choice(_FRACTIONS)), min(of.scale, 2))
        case "real":
            return single(float(rng.choice(_FRACTIONS)))
        case "double":
            return float(rng.choice(_FRACTIONS))
        case "text":
            return rng.choice(_WORDS)
        case "char":
            word = rng.choice(_WORDS)
            return word.ljust(of.size) if rng.random() < 0.4 else word
        case "bytes":
            return rng.choice(["", "00", "61", "6162", "7f", "80", "ff", "ff00"])
        case "date":
            return rng.choice(_DAYS)
        case "time":
            return stored(rng.choice(_CLOCKS), of)
        case "timestamp" | "timestamptz":
            if rng.random() < 0.1:
                return rng.choice(_CLOCK_CHANGES)
            return stored(f"{rng.choice(_DAYS)} {rng.choice(_CLOCKS)}", of)
    return nested(rng.choice(_NESTED[of.kind]))


def _extremes(of: Type) -> list[Value]:
    """Far dates are in winter, since the rules of daylight saving end in 2099."""
    match of.kind:
        case "int":
            top = 2 ** (of.size - 1)
            return [-top, top - 1, top - 2, top // 2 + 1, min(top - 1, 2**53 + 1)]
        case "decimal":
            digits = ["9" * of.size, "-" + "9" * of.size, "1", ("1234567891" * 4)[: of.size]]
            return [Decimal(f"{each}e-{of.scale}") for each in digits]
        case "real":
            return [NAN, inf, -inf, -0.0, 0.0, single(3e38), single(1e-10), 16777216.0]
        case "double":
            return [NAN, inf, -inf, -0.0, 0.0, 1.7e308, 1e-30, 2.0**53]
        case "text" | "char":
            return [word for word in _ODD_WORDS if len(word) <= (of.size or len(word))]
        case "date":
            return ["0001-01-01", "9999-12-31", "1582-12-10", "2263-01-01"]
        case "timestamp" if of.size == 9:
            # Short of 1677 and 2262 by the years that expressions may add.
            return ["1682-01-01 00:00:00", "2257-12-31 23:59:59.999999"]
        case "timestamp":
            last = stored("9999-12-31 23:59:59.999999", of)
            return ["0001-01-01 00:00:00", "9999-12-31 00:00:00", last, "2263-01-01 00:00:00"]
        case "timestamptz":
            return ["0001-01-02 00:00:00", "9999-12-31 00:00:00", "2263-01-01 00:00:00"]
    return []
