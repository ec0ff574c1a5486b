"""asyncpg, which asks for every type before it binds, and sends only bytes."""

import asyncio
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import asyncpg
import pytest

COLUMNS = {
    "id BIGINT PRIMARY KEY": 1,
    "truth BOOLEAN": True,
    "tiny TINYINT": -128,
    "small SMALLINT": 32767,
    "n INT": -(2**31),
    "single FLOAT": 0.5,
    "x DOUBLE": 1e-300,
    "money DECIMAL(38, 10)": Decimal("-1234567890123456789012345678.0123456789"),
    "s STRING": "O'Hara \\ é",
    "fixed CHAR(3)": "abc",
    "raw BYTES": b"\0\xff",
    "day DATE": date(1969, 12, 31),
    "clock TIME(3)": time(23, 59, 59, 999000),
    "at TIMESTAMP(6)": datetime(1, 1, 1, 0, 0, 0, 1),
    "zoned TIMESTAMPTZ": datetime(2026, 1, 5, 9, 30, tzinfo=UTC),
    "numbers ARRAY<INT>": [1, None, 3],
    "prices ARRAY<DECIMAL(5, 2)>": [Decimal("1.50"), Decimal("100.00")],
    "texts ARRAY<STRING>": [],
    "grid ARRAY<ARRAY<INT>>": "[[1],[],[2,3]]",
    "pairs MAP<INT, STRING>": '{"1":"a","2":null}',
    "place ROW<city STRING, at DATE, n DECIMAL(30, 2)>": (
        '{"city":"Oslo","at":"2026-01-05","n":1234567890123456789012345678.01}'
    ),
}
ROW = tuple(COLUMNS.values())


def with_connection(test):
    def run(server):
        async def connected():
            db = await asyncpg.connect(server.url)
            try:
                await test(db)
            finally:
                await db.close()

        asyncio.run(connected())

    return run


@with_connection
async def test_every_type_as_a_parameter_and_by_copy(db):
    await db.execute(f"CREATE TABLE t ({', '.join(COLUMNS)})")
    insert = f"INSERT INTO t VALUES ({', '.join(f'${n + 1}' for n in range(len(ROW)))})"
    nulls = (None,) * (len(ROW) - 1)
    assert await db.execute(insert, *ROW) == "INSERT 0 1"
    await db.execute(insert, 2, *nulls)
    assert await db.copy_records_to_table("t", records=[(3, *ROW[1:]), (4, *nulls)]) == "COPY 2"
    for key, rest in enumerate([ROW[1:], nulls] * 2, 1):
        assert tuple(await db.fetchrow("SELECT * FROM t WHERE id = $1", key)) == (key, *rest)
    changes = ", ".join(f"{c.split()[0]} = ${n + 1}" for n, c in enumerate(COLUMNS) if n)
    updated = await db.fetchrow(f"UPDATE t SET {changes} WHERE id = $1 RETURNING *", 2, *ROW[1:])
    assert tuple(updated) == (2, *ROW[1:])


@with_connection
async def test_parameters_get_their_types_from_what_is_around_them(db):
    await db.execute("CREATE TABLE t (id INT PRIMARY KEY, s STRING, at TIMESTAMP, x DOUBLE)")
    for sql, types in {
        "SELECT $1": "text",
        "SELECT $1::smallint, $2::numeric, $3::date, $4::int[]": "int2 numeric date int4[]",
        "SELECT * FROM t WHERE id IN ($1, $2) AND s LIKE $3": "int4 int4 text",
        "SELECT * FROM t WHERE at BETWEEN $1 AND at + $2": "timestamp interval",
        "SELECT * FROM t WHERE id = ANY($1) AND $2 LIMIT $3 OFFSET $4": "int4[] bool int8 int8",
        "SELECT coalesce($1, x), upper($2), substr(s, $3), sqrt($4) FROM t": (
            "float8 text int8 float8"
        ),
        "SELECT CASE WHEN $1 THEN id ELSE $2 END FROM t": "bool int4",
        "SELECT (SELECT max(x) FROM t u WHERE u.id > $1) FROM t": "int4",
        "INSERT INTO t (x, id) SELECT $1, $2": "float8 int4",
        "INSERT INTO t (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET at = $2, x = t.x + $3": (
            "int4 timestamp float8"
        ),
        "UPDATE t SET x = $2 WHERE id = $1": "int4 float8",
        "DELETE FROM t WHERE at < $1": "timestamp",
    }.items():
        found = (await db.prepare(sql)).get_parameters()
        assert " ".join(own.name for own in found) == types, sql
    assert await db.fetchval("SELECT $1::interval + $1", timedelta(hours=13)) == timedelta(hours=26)
    assert json.loads(await db.fetchval("SELECT {'a': $1::int}", 5)) == {"a": 5}


@with_connection
async def test_executemany_is_whole_or_absent(db):
    await db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL)")
    rows = [(n, n) for n in range(3000)]
    with pytest.raises(asyncpg.NotNullViolationError):
        await db.executemany("INSERT INTO t VALUES ($1, $2)", [*rows, (0, None)])
    assert await db.fetchval("SELECT count(*) FROM t") == 0
    await db.executemany("INSERT INTO t VALUES ($1, $2)", rows)
    assert tuple(await db.fetchrow("SELECT count(*), sum(n) FROM t")) == (3000, 4498500)
    assert await db.fetchval("SELECT count(*) FROM t$snapshots") == 1


@with_connection
async def test_a_portal_gives_its_rows_in_pieces(db):
    async with db.transaction():
        endless = await db.cursor("SELECT value FROM range(0, 1000000000000)")
        assert len(await endless.fetch(10_000)) == 10_000
        assert await endless.forward(5) == 5
        few = db.cursor("SELECT value FROM range(0, 25) WHERE value >= $1", 3, prefetch=4)
        assert [row[0] async for row in few] == list(range(3, 25))


@with_connection
async def test_a_statement_is_prepared_again_after_its_table_changes(db):
    await db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 2)")
    for change, row in [
        ("ALTER COLUMN n TYPE DOUBLE", (1, 2.0)),
        ("ADD COLUMN s STRING DEFAULT 'x'", (1, 2.0, "x")),
    ]:
        for _ in range(3):
            await db.fetchrow("SELECT * FROM t WHERE id = $1", 1)
        await db.execute(f"ALTER TABLE t {change}")
        assert repr(tuple(await db.fetchrow("SELECT * FROM t WHERE id = $1", 1))) == repr(row)


@with_connection
async def test_a_timeout_cancels(db):
    with pytest.raises(TimeoutError):
        await db.fetchval("SELECT sum(value) FROM range(0, 1000000000000)", timeout=0.2)
    assert await db.fetchval("SELECT 1") == 1


def test_a_pool_resets_its_sessions(server):
    async def use():
        async with asyncpg.create_pool(server.url, min_size=1, max_size=1) as pool:
            await pool.execute("SET TIME ZONE 'Asia/Tokyo'")
            assert await pool.fetchval("SHOW TimeZone") == "UTC"

    asyncio.run(use())
