"""Values of every type, chosen at the edges of Paimon's encodings."""

import struct

FLOAT_TENTH = struct.unpack("f", struct.pack("f", 0.1))[0]

# A binary row holds up to 7 bytes inline, and statistics keep 16 characters.
STRINGS = ["", "seven77", "eight888", "a/b=c 5%: it's", "żółć 日本 🌊", "sixteen-letters-and-more"]
BYTES = ["", "00", "ff" * 7, "80" * 8, "61" * 16 + "ff01"]
SECONDS = ["1969-12-31T23:59:59", "1970-01-01T00:00:00", "2024-02-29T10:00:00"]
MILLIS = [*SECONDS, "1969-12-31T23:59:59.999", "2031-05-06T07:08:09.5"]
MICROS = [*MILLIS, "1969-12-31T23:59:59.999999", "2031-05-06T07:08:09.000001"]
NANOS = [*MICROS, "1969-12-31T23:59:59.999999999", "2031-05-06T07:08:09.123456789"]

SCALARS = {
    "BOOLEAN": [False, True],
    "TINYINT": [-128, -1, 0, 127],
    "SMALLINT": [-32768, -1, 0, 32767],
    "INT": [-(2**31), -1, 0, 2**31 - 1],
    "BIGINT": [-(2**63), -1, 0, 2**63 - 1],
    "FLOAT": [-2.5, FLOAT_TENTH, 0.0, 1e10, "-Infinity", "Infinity"],
    "DOUBLE": [-2.5, 0.1, 0.0, 1e-4, 1e10, 1.7976931348623157e308, "-Infinity", "Infinity"],
    "DECIMAL(9, 2)": ["-9999999.99", "0.00", "0.01", "9999999.99"],
    "DECIMAL(18, 4)": ["-99999999999999.9999", "0.0000", "1.5000"],
    "DECIMAL(19, 0)": ["-9999999999999999999", "-129", "0", "128"],
    "DECIMAL(38, 10)": ["-0.0000000001", "0.0000000000", "9" * 28 + "." + "9" * 10],
    "CHAR(3)": ["abc", "xyz", "żół"],
    "VARCHAR(30)": STRINGS,
    "STRING": STRINGS,
    "BINARY(3)": ["000000", "616263", "ff8000"],
    "VARBINARY(30)": BYTES,
    "BYTES": BYTES,
    "DATE": ["0001-01-01", "1969-12-31", "1970-01-01", "2024-02-29", "9999-12-31"],
    "TIME(3)": ["00:00:00", "12:30:00.5", "23:59:59.999"],
    "TIMESTAMP(0)": SECONDS,
    "TIMESTAMP(3)": MILLIS,
    "TIMESTAMP(6)": MICROS,
    "TIMESTAMP(9)": NANOS,
    "TIMESTAMP(0) WITH LOCAL TIME ZONE": SECONDS,
    "TIMESTAMP(3) WITH LOCAL TIME ZONE": MILLIS,
    "TIMESTAMP(6) WITH LOCAL TIME ZONE": MICROS,
    "TIMESTAMP(9) WITH LOCAL TIME ZONE": NANOS,
}

NESTED = {
    "ARRAY<INT>": [[1, None, 3], [], [-1]],
    "ARRAY<ARRAY<STRING>>": [[["a", None], ["b"]], [["c"], None]],
    "ARRAY<TIMESTAMP(6)>": [MICROS],
    "MAP<STRING, INT>": [[["a", 1], ["b", None]], []],
    "MAP<INT, ARRAY<DECIMAL(20, 2)>>": [[[1, ["1.50"]], [2, ["-2.25", None]]]],
    "ROW<a INT, b STRING>": [[1, "one"], [None, "two"], [None, None]],
    "ARRAY<ROW<a DATE, b ROW<c BIGINT, d BYTES>>>": [[["2024-02-29", [7, "ff00"]]]],
}

BINARY_TYPES = ["BINARY(3)", "VARBINARY(30)", "BYTES"]
FLOAT_TYPES = ["FLOAT", "DOUBLE"]


def short_name(sql):
    """A type as a test id or a column name."""
    words = sql.replace("WITH LOCAL TIME ZONE", "ltz").lower()
    return "_".join("".join(c if c.isalnum() else " " for c in words).split())
