"""`sql_tests/*.slt`, which show that a statement means over the wire what it does in Rust."""

import json
import re
from collections import defaultdict
from pathlib import Path

import psycopg
import pytest
from psycopg import pq
from serving import wait_for

FILES = sorted((Path(__file__).parents[2] / "sql_tests").glob("*.slt"))
BOOL, BYTEA, JSON, TIME, INTERVAL = 16, 17, 114, 1083, 1186
FLOATS, TIMESTAMPS = {700, 701}, {1114, 1184}
LETTERS = {
    **dict.fromkeys([20, 21, 23, 26], "I"),
    **dict.fromkeys([*FLOATS, 1700], "R"),
    **dict.fromkeys(TIMESTAMPS, "P"),
    **{BOOL: "B", 25: "T", 1082: "D", TIME: "D"},
}
# A client may not name a file or tune the engine.
REFUSED = re.compile("__WAREHOUSE__|^SET datafusion")
# What comes of an external table, and a script, which a client may send.
LEFT_OUT = re.compile(r"(INTO|FROM|TABLE) outside\b|\('outside'|\nagain$|^SELECT 1; SELECT 2$")


def records(file):
    """Each record's connection, header, statement and expected lines."""
    for block in re.split(r"\n\n+", file.read_text()):
        lines = block.strip("\n").split("\n")
        connection = ""
        while lines and lines[0].startswith(("#", "connection ")):
            line = lines.pop(0)
            connection = line if line.startswith("connection ") else connection
        if lines:
            sql, _, expected = "\n".join(lines[1:]).partition("\n----")
            yield connection, lines[0], sql, expected.splitlines()[1:]


def in_threes(text):
    return re.sub(r"(?<=:\d\d\.)\d+", lambda digits: digits[0] + "0" * (-len(digits[0]) % 3), text)


def interval(text):
    count = {unit: int(n) for n, unit in re.findall(r"([-+]?\d+) (year|mon|day)", text)}
    parts = [(12 * count.get("year", 0) + count.get("mon", 0), "mons"), (count.get("day"), "days")]
    if time := re.search(r"(-?)(\d+):(\d+):([\d.]+)", text):
        sign, hours, minutes, seconds = time.groups()
        parts += [(int(sign + hours), "hours"), (int(sign + minutes), "mins")]
        parts += [(float(seconds) and f"{float(sign + seconds):.9f}", "secs")]
    return " ".join(f"{number} {unit}" for number, unit in parts if number) or "0 secs"


def shown(text, oid):
    """A value as the files spell it, which is as Arrow's Rust library does."""
    known = psycopg.postgres.types.get(oid)
    if text is None:
        return "NULL"
    if oid == known.array_oid:
        loader = psycopg.adapt.Transformer().get_loader(1009, pq.Format.TEXT)
        return f"[{', '.join(shown(item, known.oid) for item in loader.load(text.encode()))}]"
    if oid == JSON:
        return nested(json.loads(text, parse_float=str, parse_int=str))
    if oid in TIMESTAMPS:
        text = re.sub(r"(:\d\d(\.\d+)?[-+]\d\d)$", r"\1:00", text.replace(" ", "T"))
        return in_threes(text.replace("+00:00", "Z"))
    if oid in FLOATS:
        return text.replace("Infinity", "inf")
    convert = {
        BOOL: {"t": "true", "f": "false"}.get,
        BYTEA: lambda own: own[2:],
        TIME: in_threes,
        INTERVAL: interval,
    }
    return convert.get(oid, str)(text)


def nested(value):
    if isinstance(value, list):
        return f"[{', '.join(map(nested, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {nested(own)}" for key, own in value.items()) + "}"
    if isinstance(value, str):
        is_time = re.match(r"\d{4}-\d\d-\d\dT", value)
        return shown(value, 1184) if is_time else in_threes(value.removeprefix("\\x"))
    return "NULL" if value is None else str(value).lower()


def words(line):
    """A whole double has no `.0` in PostgreSQL, and its exponent begins elsewhere."""
    line = re.sub(
        r"\b\d(\.\d+)?e[-+]?\d+\b|\b0\.0000\d+|\b\d{16}\.0\b",
        lambda number: repr(float(number[0])),
        line,
    )
    return re.sub(r"(?<=\d)\.0\b", "", line).split()


def run(db, sql, is_prepared):
    """A prepared statement is described first, and must keep to that."""
    connection, text = db.pgconn, sql.encode()
    if not is_prepared:
        return connection.exec_(text)
    prepared = connection.prepare(b"", text)
    if prepared.status == pq.ExecStatus.FATAL_ERROR:
        return prepared
    told = connection.describe_prepared(b"")
    if told.status == pq.ExecStatus.FATAL_ERROR:
        return told
    result = connection.exec_prepared(b"", [])
    if result.status != pq.ExecStatus.FATAL_ERROR:
        assert columns(told) == columns(result)
    return result


def columns(result):
    return [(result.fname(at), result.ftype(at)) for at in range(result.nfields)]


def check(result, header, expected):
    kind, types, *rest = header.split(" ", 2)
    message = (result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"").decode()
    if types == "error":
        assert re.search(rest[0], message)
        return
    assert not message
    # Its tag has no count.
    if kind == "statement" or result.command_status == b"TRUNCATE TABLE":
        return
    oids = [oid for _, oid in columns(result)]
    rows = [[result.get_value(row, at) for at in range(len(oids))] for row in range(result.ntuples)]
    rows = [
        [
            shown(cell if cell is None else cell.decode(), oid) or "(empty)"
            for cell, oid in zip(row, oids, strict=True)
        ]
        for row in rows
    ]
    # A write's count is in its tag.
    if not oids:
        oids, rows = [20], [[str(result.command_tuples)]][: result.command_tuples is not None]
    # A column of nothing but NULL is text.
    assert re.fullmatch(types.replace("?", "[?T]"), "".join(LETTERS.get(oid, "?") for oid in oids))
    found, wanted = [words(" ".join(row)) for row in rows], list(map(words, expected))
    order = sorted if rest == ["rowsort"] else list
    assert order(found) == order(wanted)


@pytest.mark.parametrize(
    "file", [file for file in FILES if file.stem != "file_statements"], ids=lambda file: file.stem
)
def test_file(file, start):
    server = start("--maintenance-interval", "1h")
    connections, failures = defaultdict(server.connect), []
    for number, (name, header, sql, expected) in enumerate(records(file)):
        db = connections[name]
        if REFUSED.search(sql):
            assert run(db, sql, False).status == pq.ExecStatus.FATAL_ERROR
        elif (
            header.startswith("statement error")
            and sql == "COMMIT"
            and db.info.transaction_status == pq.TransactionStatus.INERROR
        ):
            assert run(db, sql, False).command_status == b"ROLLBACK"
        elif not LEFT_OUT.search("\n".join([sql, *expected])):
            try:
                check(run(db, sql, number % 2 == 1), header, expected)
            except AssertionError as failure:
                failures.append(f"{sql}\n{failure}")
        if not sql.startswith("SELECT"):
            wait_for(lambda: server.metric("tables_behind") == 0)
    assert not failures, "\n\n".join(failures)
    assert connections


def test_the_files_are_found():
    assert len(FILES) > 40
