"""Values and `COPY`, byte for byte against PostgreSQL itself."""

import math
import random
import struct

import psycopg
import pytest
from psycopg import pq
from serving import Server

from differential.engines import postgres

pytestmark = pytest.mark.xdist_group("postgres")
DRAW = random.Random(0)
DOUBLES = [struct.unpack("d", DRAW.randbytes(8))[0] for _ in range(100)]
VALUES = {
    "boolean": ["t", "f"],
    "smallint": ["-32768", "0"],
    "int": ["2147483647"],
    "bigint": ["-9223372036854775808"],
    "real": ["0.1", "1e6", "999999", "1e-4", "1e-5", "3.4e38", "-0", "NaN", "-Infinity"],
    "double precision": ["1e15", "999999999999999", "0.0001", "0.00009", "5e-324", "Infinity"]
    + [repr(number) for number in DOUBLES if math.isfinite(number)],
    "numeric(38, 0)": ["0", "10000", "9" * 38, "-100000000"],
    "numeric(38, 37)": ["0", "-0." + "0" * 36 + "1", "1.0001"],
    "numeric(20, 6)": [f"{DRAW.randrange(-(10**n), 10**n)}e-6" for n in range(1, 20)],
    "text": ["", "é ✓", "NULL", 'a "b", {c} \\ d', " x ", "tab\tline\nend\r", "\\.", "\\N"],
    "bytea": ["\\x", "\\x00ff5c"],
    "date": ["2026-01-05", "1969-12-31", "0001-01-01", "9999-12-31"],
    "time": ["00:00:00", "23:59:59.999", "12:00:00.5"],
    "timestamp": ["2026-01-05 09:30:00", "1969-12-31 23:59:59.999999", "0001-01-01 00:00:00"],
    "timestamptz": [
        "2026-07-05 09:30:00.25+00",
        "1850-01-01 00:00:00+00",
        "2026-01-05 00:00:00-05:30",
    ],
    "interval": [
        "0 seconds",
        "1 year 2 months 3 days 4 hours",
        "-1 days 2 hours",
        "1 month -1 day",
        "100 hours",
        "-0.5 seconds",
    ],
}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("values"))
    with (
        postgres.server() as folder,
        server.connect() as ours,
        psycopg.connect(host=folder, port=5432, user="postgres", autocommit=True) as theirs,
    ):
        for db in ours, theirs:
            db.execute("SET TIME ZONE 'Asia/Kolkata'")
        yield ours, theirs
    server.stop()


def cells(db, sql, *parameters, types=None, given=0, wanted=0):
    formats = [given] * len(parameters)
    result = db.pgconn.exec_params(sql.encode(), parameters, types, formats, wanted)
    assert result.status == pq.ExecStatus.TUPLES_OK, result.error_message
    return [(result.ftype(at), result.get_value(0, at)) for at in range(result.nfields)]


def cast(kind, text):
    if kind == "bytea":
        return f"decode('{text[2:]}', 'hex')"
    return f"CAST('{text}' AS {kind})"


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("binary", [0, 1])
def test_results_and_parameters(both, kind, binary):
    ours, theirs = both
    values = [cast(kind, text) for text in VALUES[kind]]
    sql = f"SELECT {', '.join(values)}, ARRAY[{', '.join(values)}, NULL]"
    expected = cells(theirs, sql, wanted=binary)
    assert cells(ours, sql, wanted=binary) == expected
    types, given = zip(*expected, strict=True)
    casts = [f"${n}::{kind}" for n in range(1, len(given))] + [f"${len(given)}::{kind}[]"]
    echo = f"SELECT {', '.join(casts)}"
    for declared in types, None:
        assert cells(ours, echo, *given, types=declared, given=binary, wanted=binary) == expected


def copy_out(db, sql):
    with db.cursor().copy(sql) as copy:
        return b"".join(copy)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "(FORMAT binary)",
        "(FORMAT csv, HEADER)",
        "(DELIMITER '|', NULL 'nil', HEADER true)",
        "CSV DELIMITER AS ';' NULL AS 'NULL' QUOTE '~' ESCAPE '\\'",
    ],
)
def test_copy_takes_what_postgresql_gives_and_gives_it_back(both, options):
    ours, theirs = both
    stored = {
        kind.replace("time", "time(3)") if kind == "time" else kind: all
        for kind, all in VALUES.items()
        if kind != "interval"
    }
    columns = ", ".join(f"c{n} {kind}, a{n} {kind}[]" for n, kind in enumerate(stored))
    for db in both:
        db.execute("DROP TABLE IF EXISTS t")
        db.execute(f"CREATE TABLE t (id INT, {columns})")
    for row in range(12):
        values = [
            cast(kind, all[row]) if row < len(all) else f"NULL::{kind}"
            for kind, all in stored.items()
        ]
        pairs = ", ".join(
            f"{value}, {f'ARRAY[{value}]' if row < 10 else 'NULL'}" for value in values
        )
        theirs.execute(f"INSERT INTO t VALUES ({row}, {pairs})")
    everything = f"COPY (SELECT * FROM t ORDER BY id) TO STDOUT {options}"
    expected = copy_out(theirs, everything)
    with ours.cursor().copy(f"COPY t FROM STDIN {options}") as copy:
        for start in range(0, len(expected), 7):
            copy.write(expected[start : start + 7])
    assert copy_out(ours, everything) == expected
