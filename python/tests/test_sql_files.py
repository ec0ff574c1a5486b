"""`sql_tests/*.slt`, which show that a statement means here what it does in Rust."""

import re
from collections import defaultdict
from pathlib import Path

import headwater
import pytest

FILES = sorted((Path(__file__).parents[2] / "sql_tests").glob("*.slt"))
LETTERS = {
    **dict.fromkeys(["TINYINT", "SMALLINT", "INT", "BIGINT"], "I"),
    **dict.fromkeys(["FLOAT", "DOUBLE", "DECIMAL"], "R"),
    **{"BOOLEAN": "B", "STRING": "T", "DATE": "D", "TIME": "D"},
    **{"TIMESTAMP": "P", "TIMESTAMPTZ": "P"},
}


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


def check(db, header, sql, expected):
    kind, types, *rest = header.split(" ", 2)
    # Python takes a script, as the shell does.
    if types == "error" and rest != ["one statement"]:
        with pytest.raises(headwater.Error, match=rest[0]):
            db.sql(sql).arrow()
        return
    result = db.sql(sql)
    if kind == "statement":
        return
    assert "".join(LETTERS.get(name, "?") for name in result.types) == types
    # The files spell values as Arrow's Rust library does, and so does a result that is shown.
    cells = result._answer.collect().text(1 << 30)
    rows = [["NULL" if cell is None else cell or "(empty)" for cell in row] for row in cells]
    rows = sorted(rows) if rest == ["rowsort"] else rows
    assert [" ".join(row).split() for row in rows] == [line.split() for line in expected]
    result.arrow().validate(full=True)
    assert result.arrow().num_rows == len(rows)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_file(file, warehouse):
    warehouse.mkdir()
    connections = defaultdict(lambda: headwater.connect(warehouse))
    for name, header, sql, expected in records(file):
        try:
            check(connections[name], header, sql.replace("__WAREHOUSE__", str(warehouse)), expected)
        except BaseException as failure:
            failure.add_note(sql)
            raise
        connections[name].wait_for_maintenance()
    for connection in connections.values():
        connection.close()
    assert connections


def test_the_files_are_found():
    assert len(FILES) > 40
