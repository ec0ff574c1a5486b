"""A prepared lookup or insert is not planned again, and must still do what its text would."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pytest

KINDS = {
    "plain": "",
    "realtime": "WITH ('realtime.enabled' = 'true')",
    "vectors": "WITH ('bucket' = '2', 'deletion-vectors.enabled' = 'true')",
    "partial": "WITH ('merge-engine' = 'partial-update')",
    "partitioned": "PARTITIONED BY (day)",
}
COLUMNS = "id SMALLINT, day DATE, s VARCHAR(3) DEFAULT 'new', total DECIMAL(4, 1), at TIMESTAMP(3)"
STATEMENTS = [
    ("INSERT INTO {} VALUES (%s, %s, %s, %s, %s)", "id day s total at"),
    ("INSERT INTO {} (day, id, total) VALUES (%s, %s, 1.25)", "day id"),
    (
        "INSERT INTO {} VALUES (%s, %s, %s, %s, %s) ON CONFLICT (id, day) DO UPDATE"
        " SET s = excluded.s, total = excluded.total, at = excluded.at",
        "id day s total at",
    ),
    (
        "INSERT INTO {} (id, day, s) VALUES (%s, %s, %s)"
        " ON CONFLICT (id, day) DO UPDATE SET s = excluded.s",
        "id day s",
    ),
    ("SELECT * FROM {} WHERE id = %s AND day = %s", "id day"),
    (
        "SELECT o.total, s AS name, s FROM {} o WHERE %s = day AND id = %s AND s = %s LIMIT 1",
        "day id s",
    ),
]
VALUES = {
    "id": [1, 2, 3] * 8 + [None, 70_000, Decimal("1.5"), "2"],
    "day": [date(2026, 1, 5), date(2026, 1, 6)] * 8 + ["2026-01-05"],
    "s": ["a", "new", "", None] * 3 + ["long"],
    "total": [Decimal("1.25"), Decimal("-0.05"), 7, 0.35, "2.5", None] * 2 + [1000],
    "at": [
        datetime(2026, 1, 5, 9, 30, 0, 999_999),
        datetime(2026, 1, 5, tzinfo=UTC),
        "2026-01-05 09:30",
        None,
    ],
}


def outcome(db, sql, values, prepare):
    try:
        cursor = db.execute(sql, values, prepare=prepare)
    except psycopg.Error as error:
        return error.sqlstate
    return cursor.statusmessage, cursor.description and cursor.fetchall()


@pytest.mark.parametrize("kind", KINDS)
def test_it_does_what_a_new_plan_does(server, kind):
    draw = random.Random(kind)
    options = "-c TimeZone=Asia/Tokyo"
    with server.connect(options=options) as kept, server.connect(options=options) as planned:
        sides = [(kept, "a", True), (planned, "b", False)]
        for db, table, _ in sides:
            db.execute(f"CREATE TABLE {table} ({COLUMNS}, PRIMARY KEY (id, day)) {KINDS[kind]}")
        for step in range(100):
            sql, names = draw.choice(STATEMENTS)
            values = [draw.choice(VALUES[name]) for name in names.split()]
            if step % 20 in (12, 19):
                sql, values = "BEGIN" if step % 20 == 12 else "COMMIT", None
            first, second = (
                outcome(db, sql.format(table), values, prepare) for db, table, prepare in sides
            )
            assert first == second, (sql, values)
        rows = [
            db.execute(f"SELECT * FROM {table} ORDER BY id, day").fetchall()
            for db, table, _ in sides
        ]
        assert rows[0] == rows[1] != []


@pytest.mark.parametrize("kind", KINDS)
def test_lookups_find_what_a_scan_does(db, kind):
    def compare(columns):
        rows = db.execute(f"SELECT day, s, {columns} FROM t").fetchall()
        expected = {row[:2]: [row[2:]] for row in rows}
        for n in [0, 1, 16_383, 16_384, 39_998, 40_000, *draw.sample(range(40_000), 60)]:
            key = (n // 30_000, f"key {n:05}")
            found = db.execute(
                f"SELECT {columns} FROM t WHERE day = %s AND s = %s", key, prepare=True
            )
            assert found.fetchall() == expected.get(key, []), key

    draw, key = random.Random(kind), "value / 30000, 'key ' || lpad(value::text, 5, '0')"
    db.execute(
        f"CREATE TABLE t (day INT, s STRING, n INT, a ARRAY<INT>, PRIMARY KEY (day, s))"
        f" {KINDS[kind]}"
    )
    db.execute(f"INSERT INTO t SELECT {key}, value, [value] FROM range(0, 40000, 2)")
    compare("n")
    compare("a, n")
    db.execute(f"INSERT INTO t SELECT {key}, -value, NULL FROM range(0, 40000, 3)")
    if kind != "partial":
        db.execute("DELETE FROM t WHERE n % 5 = 0")
    compare("a, n")
    db.execute("ALTER TABLE t DROP COLUMN a; ALTER TABLE t ADD COLUMN a ARRAY<INT>")
    db.execute("ALTER TABLE t ALTER COLUMN n TYPE BIGINT")
    compare("a AS added, n")


@pytest.mark.parametrize("kind", ["plain", "realtime"])
def test_it_follows_its_table(server, db, kind):
    def put_and_get(n):
        for _ in range(3):
            db.execute("INSERT INTO t (id, n) VALUES (%s, %s)", [1, n], prepare=True)
            found = db.execute("SELECT n FROM t WHERE id = %s", [1], prepare=True).fetchall()
        return found

    create = f"TABLE t (id INT PRIMARY KEY, n INT) {KINDS[kind]}"
    with server.connect() as other:
        other.execute(f"CREATE {create}")
        assert put_and_get(1) == [(1,)]
        other.execute("UPDATE t SET n = 2")
        assert db.execute("SELECT n FROM t WHERE id = %s", [1], prepare=True).fetchall() == [(2,)]
        other.execute("ALTER TABLE t ADD CHECK (n < 5)")
        with pytest.raises(psycopg.errors.CheckViolation):
            put_and_get(5)
        assert put_and_get(3) == [(3,)]
        other.execute("DROP TABLE t")
        with pytest.raises(psycopg.errors.UndefinedTable):
            put_and_get(4)
        other.execute(f"CREATE {create}")
        assert put_and_get(6) == [(6,)]
        other.execute(f"DROP TABLE t; CREATE {create}")
        assert put_and_get(7) == [(7,)]
        db.execute("CREATE TEMPORARY TABLE t (id INT PRIMARY KEY, n INT)")
        assert put_and_get(8) == [(8,)]
        assert other.execute("SELECT n FROM t").fetchall() == [(7,)]


@pytest.mark.parametrize("kind", ["plain", "realtime"])
def test_a_lookup_beside_others_has_the_write_before_it(server, db, kind):
    def put_and_get(id):
        with server.connect() as writer, server.connect() as reader:
            for n in range(25):
                writer.execute("INSERT INTO t VALUES (%s, %s)", [id, n], prepare=True)
                found = reader.execute("SELECT n FROM t WHERE id = %s", [id], prepare=True)
                assert found.fetchall() == [(n,)]

    db.execute(f"CREATE TABLE t (id INT PRIMARY KEY, n INT) {KINDS[kind]}")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put_and_get, range(8)))


def test_a_lookup_in_a_transaction_counts_as_a_read(server, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)")
    with server.connect(autocommit=False) as slow:
        for round in range(4):
            [(n,)] = slow.execute("SELECT n FROM t WHERE id = %s", [1], prepare=True)
            slow.execute("INSERT INTO t VALUES (%s, %s)", [1, n + 1], prepare=True)
            if round < 3:
                slow.commit()
        db.execute("INSERT INTO t VALUES (1, 100)")
        with pytest.raises(psycopg.errors.SerializationFailure):
            slow.commit()


@pytest.mark.parametrize("autocommit", [True, False])
def test_small_inserts_share_commits_and_a_bad_one_fails_alone(server, db, autocommit):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL) WITH ('write-only' = 'true')")
    refused = []

    def write(client):
        with server.connect(autocommit=autocommit) as own:
            for id in range(client, 320, 16):
                try:
                    own.execute(
                        "INSERT INTO t VALUES (%s, %s)", [id, id % 50 or None], prepare=True
                    )
                except psycopg.errors.NotNullViolation:
                    refused.append(id)
                own.commit()

    threads = [threading.Thread(target=write, args=[client]) for client in range(16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(refused) == list(range(0, 320, 50))
    assert db.execute("SELECT id FROM t ORDER BY id").fetchall() == [
        (id,) for id in range(320) if id % 50
    ]
    [(commits, user)] = db.execute(
        "SELECT count(*), max(user_name) FROM t$history WHERE statement = 'INSERT'"
    )
    assert commits < 313
    assert user == "headwater"
