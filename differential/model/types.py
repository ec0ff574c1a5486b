"""The types of columns and expressions, and each engine's name for them."""

from typing import NamedTuple

# A piece of SQL for headwater, PostgreSQL and DuckDB. `None` is what DuckDB cannot mean.
Spellings = tuple[str, str, str | None]
HEADWATER, POSTGRES, DUCKDB = range(3)


class Type(NamedTuple):
    kind: str
    # Bits of an integer, digits of a decimal or of a second, or the greatest length if not 0.
    size: int = 0
    scale: int = 0

    @property
    def limit(self) -> float:
        """A magnitude below which every number fits."""
        if self.kind == "int":
            return 2.0 ** (self.size - 1) * 0.99
        if self.kind == "decimal":
            return 10.0 ** (self.size - self.scale) * 0.94
        return 1e37 if self.kind == "real" else 1e300

    def names(self) -> tuple[str, str, str]:
        """The references keep every digit of a time, hold nested values as JSON, and DuckDB
        holds bytes in hexadecimal."""
        kind, size, scale = self
        match kind:
            case "int":
                name = {8: "TINYINT", 16: "SMALLINT", 32: "INT", 64: "BIGINT"}[size]
            case "decimal":
                name = f"DECIMAL({size},{scale})"
            case "text":
                name = f"VARCHAR({size})" if size else "TEXT"
            case "char":
                return f"CHAR({size})", f"CHAR({size})", "TEXT"
            case "bytes":
                return "BYTES", "BYTEA", "TEXT"
            case "time" | "timestamp":
                return f"{kind.upper()}({size})", kind.upper(), kind.upper()
            case "timestamptz":
                return f"TIMESTAMP({size}) WITH TIME ZONE", "TIMESTAMPTZ", "TIMESTAMPTZ"
            case "array" | "map" | "row":
                return _NESTED_NAMES[kind], "JSONB", "JSON"
            case "double" | "inexact":
                name = "DOUBLE PRECISION"
            case _:
                name = kind.upper()
        return name, name, name


_NESTED_NAMES = {"array": "ARRAY<INT>", "map": "MAP<STRING, INT>", "row": "ROW<n INT, s STRING>"}

BOOLEAN, REAL, DOUBLE = Type("boolean"), Type("real"), Type("double")
TINYINT, SMALLINT, INT, BIGINT = (Type("int", bits) for bits in (8, 16, 32, 64))
TEXT, BYTES, DATE, TIME = Type("text"), Type("bytes"), Type("date"), Type("time", 3)
TIMESTAMP, TIMESTAMPTZ = Type("timestamp", 6), Type("timestamptz", 6)
# A number whose last digits are an engine's own affair. It is only ever a query's output.
INEXACT = Type("inexact")

NESTED = frozenset(_NESTED_NAMES)
FLOATS = frozenset({"real", "double"})
NUMBERS = FLOATS | {"int", "decimal"}
MOMENTS = frozenset({"date", "timestamp", "timestamptz"})


def decimal(scale: int) -> Type:
    return Type("decimal", 38, scale)


def comparable(kind: str) -> frozenset[str]:
    """The kinds that a value of this one can be compared with."""
    for family in (NUMBERS, MOMENTS, frozenset({"text", "char"})):
        if kind in family:
            return family
    return frozenset({kind})
