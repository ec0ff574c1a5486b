"""Draws each form of statement, in the text that headwater and the reference both get.

A form that no reference has comes with the statements that it stands for.
"""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

from .kinds import Kind

_ADDRESS = {"postgres": "address", "duckdb": "STRUCT(city TEXT, zip INT)"}
_COLUMNS = "p, id, n, s"
_ON = "t.p = u.p AND t.id = u.id"


class Pair(NamedTuple):
    """A statement that the reference needs in other words. Its count is not compared."""

    ours: str
    theirs: str


Script = list[str | Pair]


class Draw:
    def __init__(self, rng: Random, kind: Kind, reference: str, folder: Path) -> None:
        self.rng, self.kind, self.reference, self.folder = rng, kind, reference, folder
        self.serial = count(100)
        # Those that ADD COLUMN has brought.
        self.added: list[str] = []

    def create(self, start: str, name: str, query: str = "") -> Pair:
        # A CHECK sees rows before they merge, so it cannot be on a sum.
        check = "n < 40" if self.kind.has("edits") else "id <> 11"
        key = ", PRIMARY KEY (p, id)" * self.kind.has("key")
        text = (
            f"{start} {name} (p INT, id INT, n INT DEFAULT 7, s TEXT DEFAULT upper('x'),"
            f" rev INT DEFAULT 0, address {{}}, CHECK ({check}){key})"
        )
        ours = text.format("ROW<city TEXT, zip INT>") + self.kind.layout + query
        return Pair(ours, text.format(_ADDRESS[self.reference]))

    def select(self, source: str) -> str:
        columns = [_COLUMNS, "(address).city", "(address).zip", *self.added]
        return f"SELECT {', '.join(columns)} FROM {source}"

    def number(self) -> int:
        return self.rng.randrange(10)

    def new_key(self) -> str:
        """One that the table lacks: a plain INSERT of another is an upsert only in headwater."""
        return f"{self.rng.randrange(3)}, {next(self.serial)}"

    def values(self, repeats: bool = False) -> str:
        """Rows with keys that the table may well have."""
        pick = self.rng.choices if repeats else self.rng.sample
        keys = pick(range(0, 36, 4 if repeats else 1), k=self.rng.randint(1, 6))
        rows = (f"({k % 3}, {k // 3}, {self.number()}, 's{self.number()}')" for k in keys)
        return f"VALUES {', '.join(rows)}"

    def source(self, repeats: bool = False) -> str:
        return f"({self.values(repeats)}) AS u ({_COLUMNS})"

    def returning(self, traits: str = "") -> str:
        is_wanted = self.kind.has(traits) and self.rng.random() < 0.5
        return " RETURNING t.id, t.n + 1 AS next, t.s" * is_wanted

    def condition(self) -> str:
        return self.rng.choice(
            [
                f"t.id % 4 = {self.number() % 4}",
                f"t.n = {self.number()}",
                f"t.p = 1 AND t.id > {self.number()}",
                f"(t.p, t.id) IN (SELECT p, id FROM {self.source()})",
            ]
        )


class Form(NamedTuple):
    draw: Callable[[Draw], Script]
    # What it needs of the kind of table.
    traits: str
    references: str
    # Whether it may stand among the writes of a transaction.
    is_write: bool


FORMS: list[Form] = []


def _form(
    traits: str = "", references: str = "postgres duckdb", is_write: bool = True
) -> Callable[[Callable[[Draw], Script]], None]:
    return lambda draw: FORMS.append(Form(draw, traits, references, is_write))


def opening(d: Draw) -> Iterator[str | Pair]:
    yield "BEGIN"
    yield d.create("CREATE TABLE", "t")
    rows = (f"({v % 3}, {v // 3}, {v % 10}, 's', ROW('Oslo', {v}))" for v in range(0, 30, 2))
    yield f"INSERT INTO t ({_COLUMNS}, address) VALUES {', '.join(rows)}"
    yield "COMMIT"


@_form()
def _defaults(d: Draw) -> Script:
    rows = f"({d.new_key()}, DEFAULT), ({d.new_key()}, {d.rng.choice([1, 2, 'NULL', 50])})"
    return [f"INSERT INTO t (p, id, n) VALUES {rows}{d.returning('plain')}"]


@_form()
def _with_insert(d: Draw) -> Script:
    rows = f"WITH w (a, b) AS (SELECT {d.new_key()})"
    return [f"{rows} INSERT INTO t (p, id, n, rev) SELECT a, b, 0, 0 FROM w"]


@_form(references="duckdb")
def _by_name(d: Draw) -> Script:
    return [f"INSERT INTO t BY NAME SELECT 'named' AS s, {next(d.serial)} AS id, 2 AS p"]


@_form()
def _copy_from(d: Draw) -> Script:
    file, header = d.folder / f"{next(d.serial)}.csv", d.rng.choice([True, False])
    file.write_text(
        "p,id,s\n" * header + f"{d.new_key()},\n{d.new_key()},copied\n".replace(" ", "")
    )
    return [f"COPY t (p, id, s) FROM '{file}' (FORMAT csv, HEADER {header})"]


@_form("key")
def _do_nothing(d: Draw) -> Script:
    rows, key = d.values(repeats=d.reference == "postgres"), d.rng.choice(["", " (id, p)"])
    return [f"INSERT INTO t ({_COLUMNS}) {rows} ON CONFLICT{key} DO NOTHING{d.returning()}"]


@_form("key", "duckdb")
def _or_ignore(d: Draw) -> Script:
    return [f"INSERT OR IGNORE INTO t ({_COLUMNS}) {d.values()}"]


@_form("key edits")
def _do_update(d: Draw) -> Script:
    repeats = d.reference == "postgres" and d.rng.random() < 0.2
    rows = d.values(repeats)
    update = "DO UPDATE SET n = coalesce(t.n, 0) + excluded.n, s = excluded.s"
    # If it passes one of two rows of a key, PostgreSQL fails or not by their order.
    update += " WHERE t.n < excluded.n" * (not repeats and d.rng.random() < 0.5)
    return [f"INSERT INTO t ({_COLUMNS}) {rows} ON CONFLICT (p, id) {update}{d.returning()}"]


@_form("edits")
def _update_from(d: Draw) -> Script:
    change = "n = coalesce(t.n, 1) * u.n, s = u.s"
    return [f"UPDATE t SET {change} FROM {d.source()} WHERE {_ON}{d.returning()}"]


@_form("edits", "postgres")
def _update_with_several_partners(d: Draw) -> Script:
    source = d.source(repeats=True)
    return [f"UPDATE t SET n = coalesce(t.n, 0) + 1 FROM {source} WHERE t.id = u.id{d.returning()}"]


@_form("edits")
def _update_several_columns(d: Draw) -> Script:
    change = d.rng.choice(["(n, s) = (1, 'both')", "s = DEFAULT, n = DEFAULT"])
    return [f"UPDATE t SET {change} WHERE {d.condition()}{d.returning()}"]


@_form("edits", "postgres")
def _update_field(d: Draw) -> Script:
    change = d.rng.choice(["address.city = s", "address.zip = n, address.city = 'Bergen'"])
    return [f"UPDATE t SET {change} WHERE {d.condition()}"]


@_form("edits")
def _delete(d: Draw) -> Script:
    return [f"DELETE FROM t WHERE {d.rng.choice([d.condition(), 'p = 2'])}{d.returning()}"]


@_form("edits")
def _delete_using(d: Draw) -> Script:
    # DuckDB 1.5 fails if two rows of the source meet a row that its transaction has written.
    repeats = d.reference == "postgres"
    on = "t.id = u.id" if repeats else _ON
    return [f"DELETE FROM t USING {d.source(repeats)} WHERE {on} AND u.n > 2{d.returning()}"]


@_form("edits", "postgres")
def _merge_returning(d: Draw) -> Script:
    return [
        f"MERGE INTO t USING {d.source()} ON {_ON} WHEN MATCHED AND u.n < 3 THEN DELETE"
        " WHEN MATCHED THEN UPDATE SET n = u.n WHEN NOT MATCHED THEN INSERT (p, id, s)"
        " VALUES (u.p, u.id, u.s) RETURNING t.id, t.n, u.s"
    ]


@_form("edits", "duckdb")
def _merge_stars(d: Draw) -> Script:
    rest = "".join(f", 5 AS {name}" for name in d.added)
    source = f"SELECT *, 0 AS rev, {{'city': s, 'zip': n}} AS address{rest} FROM {d.source()}"
    clauses = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    return [f"MERGE INTO t USING ({source}) AS u ON {_ON} {clauses}"]


@_form("partitions")
def _write_partition(d: Draw) -> Script:
    p, row, verb = d.rng.randrange(3), next(d.serial), d.rng.choice(["INTO", "OVERWRITE"])
    clear = f"DELETE FROM t WHERE p = {p}; " * (verb == "OVERWRITE")
    ours = f"INSERT {verb} t PARTITION (p = {p}) (id, n) VALUES ({row}, 1)"
    return [Pair(ours, f"{clear}INSERT INTO t (p, id, n) VALUES ({p}, {row}, 1)")]


@_form("partitions", is_write=False)
def _drop_partition(d: Draw) -> Script:
    p, start = d.rng.randrange(3), d.rng.choice(["ALTER TABLE t DROP", "TRUNCATE t"])
    return [Pair(f"{start} PARTITION (p = {p})", f"DELETE FROM t WHERE p = {p}")]


@_form(is_write=False)
def _maintain(_: Draw) -> Script:
    return [Pair("OPTIMIZE t", "ANALYZE t"), Pair("VACUUM t", "VACUUM t")]


@_form(is_write=False)
def _add_column(d: Draw) -> Script:
    d.added.append(name := f"c{next(d.serial)}")
    return [f"ALTER TABLE t ADD COLUMN {name} INT DEFAULT {d.rng.choice(['3', '2 + 2'])}"]


@_form("plain", "postgres", is_write=False)
def _add_check(d: Draw) -> Script:
    return [
        f"ALTER TABLE t ADD CONSTRAINT small CHECK (n < {d.rng.choice([5, 39])})",
        f"INSERT INTO t (p, id, n) VALUES ({d.new_key()}, 39)",
        "ALTER TABLE t DROP CONSTRAINT IF EXISTS small",
    ]


@_form(is_write=False)
def _view(d: Draw) -> Script:
    return [
        "CREATE OR REPLACE VIEW v (part, total) AS SELECT p, sum(n) FROM t GROUP BY p",
        "COMMENT ON VIEW v IS 'Totals'",
        f"INSERT INTO t (p, id) VALUES ({d.new_key()})",
        "SELECT part, total FROM v",
        "DROP VIEW v",
    ]


@_form(is_write=False)
def _temporary_table(d: Draw) -> Script:
    return [
        f"CREATE TEMPORARY TABLE kept AS SELECT id, n FROM t WHERE {d.condition()}",
        "BEGIN",
        "UPDATE kept SET n = -n",
        f"INSERT INTO t (p, id, n) SELECT {d.new_key()}, min(n) FROM kept",
        d.rng.choice(["COMMIT", "ROLLBACK"]),
        "SELECT id, n FROM kept",
        "DROP TABLE kept",
    ]


@_form(references="postgres", is_write=False)
def _like(d: Draw) -> Script:
    return [
        "CREATE TABLE twin (LIKE t INCLUDING ALL)",
        "COMMENT ON TABLE twin IS 'A copy'",
        "INSERT INTO twin (p, id) VALUES (0, 0)",
        "INSERT INTO twin (p, id, n) VALUES (0, 11, 99)",
        d.select("twin"),
        "DROP TABLE twin",
    ]


@_form(references="duckdb", is_write=False)
def _replace(d: Draw) -> Script:
    return [
        "CREATE OR REPLACE TABLE totals AS SELECT p, count(*) AS n FROM t GROUP BY p",
        "CREATE OR REPLACE TABLE totals AS SELECT n, 'all' AS label FROM totals WHERE p > 0",
        "CREATE OR REPLACE TABLE totals AS SELECT CAST(label AS INT) AS n FROM totals",
        "SELECT * FROM totals",
    ]


@_form(is_write=False)
def _replace_in_place(d: Draw) -> Script:
    rows = f"SELECT {_COLUMNS}, rev, address FROM t WHERE id % 5 > 0"
    ours, create = d.create("CREATE OR REPLACE TABLE", "t", f" AS {rows}")
    theirs = (
        f"CREATE TABLE old AS {rows}; DROP TABLE t; {create.replace(' OR REPLACE', '')};"
        " INSERT INTO t SELECT * FROM old; DROP TABLE old"
    )
    d.added.clear()
    return [Pair(ours, theirs)]


@_form()
def _queries(d: Draw) -> Script:
    return [
        f"SELECT id, id::text, n FROM t WHERE NOT ({d.condition()})",
        "SELECT t.id, e.x FROM t, unnest(ARRAY[t.n, t.p]) AS e (x)",
        """SELECT id, ('{"a": {"b": "' || s || '"}}')::json -> 'a' ->> 'b' FROM t""",
    ]


@_form(references="duckdb")
def _functions(_: Draw) -> Script:
    day = "DATE '2024-12-25' + n"
    return [
        f"SELECT id, year({day}), datediff('month', DATE '2024-01-31', {day}) FROM t",
        "SELECT id, if(n > 4, s, 'low'), regexp_extract(s, 's([0-9])', 1) || '.' FROM t",
        "SELECT p, count_if(id > 4), max_by(id * 2, id) FROM t GROUP BY p",
    ]
