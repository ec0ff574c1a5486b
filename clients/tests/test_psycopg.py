"""Sessions, transactions, pipelines, cursors, `COPY` and cancelling, through psycopg 3."""

import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import psycopg
import pytest
from psycopg import errors

ENDLESS = "SELECT sum(value) FROM range(0, 1000000000000)"


def one(db, sql, *values):
    return db.execute(sql, values or None).fetchone()[0]


def test_errors_have_postgresqls_codes(db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(2), n INT CHECK (n > 0))")
    for sql, code in {
        "SELEC 1": "42601",
        "SELECT 'open": "42601",
        "SELECT * FROM nowhere": "42P01",
        "SELECT nothing FROM t": "42703",
        "SELECT id FROM t a, t b": "42702",
        "SELECT nothing(1)": "42883",
        "CALL nothing()": "42883",
        "CREATE TABLE t (n INT)": "42P07",
        'CREATE SCHEMA "default"': "42P06",
        "USE nowhere": "3F000",
        "INSERT INTO t VALUES (NULL, 'a', 1)": "23502",
        "INSERT INTO t VALUES (1, 'a', 0)": "23514",
        "INSERT INTO t VALUES (1, 'abc', 1)": "22001",
        "INSERT INTO t VALUES ('one', 'a', 1)": "22P02",
        "INSERT INTO t VALUES (3000000000, 'a', 1)": "22003",
        "SELECT 1 / 0": "22012",
        "SELECT 9223372036854775807 + 1": "22003",
        "SELECT (SELECT value FROM range(2))": "21000",
        "BEGIN ISOLATION LEVEL SERIALIZABLE": "0A000",
        "SHOW nothing": "42704",
        "SET DateStyle = 'German'": "22023",
        "SET client_encoding = 'LATIN1'": "22023",
        "FETCH 1 FROM nothing": "34000",
        "DEALLOCATE nothing": "26000",
        "DECLARE c CURSOR FOR SELECT 1": "25P01",
    }.items():
        with pytest.raises(psycopg.Error) as raised:
            db.execute(sql)
        assert raised.value.sqlstate == code, sql


def test_each_connection_is_a_session(server, db):
    db.execute(
        "CREATE DATABASE sales; SET search_path TO nowhere, sales; SET TIME ZONE 'Asia/Tokyo'"
    )
    db.execute("CREATE TEMPORARY TABLE mine AS SELECT 1 AS n")
    assert one(db, "SELECT current_schema()") == one(db, "SHOW search_path") == "sales"
    assert one(db, "SELECT '2026-01-05 00:00+00'::timestamptz").hour == 9
    with server.connect() as other:
        assert other.execute("SELECT current_schema, current_setting('TimeZone')").fetchone() == (
            "default",
            "UTC",
        )
        with pytest.raises(errors.UndefinedTable):
            other.execute("SELECT * FROM sales.mine")
    db.execute("DISCARD ALL")
    assert (one(db, "SELECT current_schema()"), db.info.timezone.utcoffset(None).seconds) == (
        "default",
        0,
    )
    with pytest.raises(errors.UndefinedTable):
        db.execute("SELECT * FROM sales.mine")


def test_settings(server, db):
    db.execute("CREATE DATABASE sales")
    options = "-c search_path=sales -c TimeZone=Europe/Oslo"
    with server.connect(options=options, application_name="till") as db:
        assert db.info.parameter_status("application_name") == "till"
        with db.transaction():
            db.execute("SET LOCAL TIME ZONE 'UTC'")
            db.execute("SELECT set_config('app.shop', 'north', false)")
            assert one(db, "SHOW TIME ZONE") == "UTC"
        assert (one(db, "SHOW timezone"), one(db, "SHOW app.shop")) == ("Europe/Oslo", "north")
        assert one(db, "SELECT '2026-01-05'::timestamptz") == datetime(
            2026, 1, 5, tzinfo=ZoneInfo("Europe/Oslo")
        )
        db.execute('USE "default"; RESET ALL')
        assert one(db, "SELECT current_schema()") == "sales"
    with pytest.raises(psycopg.OperationalError, match="there is no database 'nowhere'"):
        server.connect(options="-c search_path=nowhere")


def test_transactions(server, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)")
    with server.connect(autocommit=False) as first:
        first.execute("INSERT INTO t VALUES (2, 0)")
        assert (one(first, "SELECT count(*) FROM t"), one(db, "SELECT count(*) FROM t")) == (2, 1)
        first.rollback()

        first.execute("UPDATE t SET n = n + 1")
        db.execute("UPDATE t SET n = n + 10")
        with pytest.raises(errors.SerializationFailure):
            first.commit()
        assert server.metric("conflicts_total") == 1

        # The error comes while rows are being sent.
        first.execute("INSERT INTO t VALUES (3, 0)")
        with pytest.raises(errors.DivisionByZero):
            first.execute("SELECT 1 / (value - 20000) FROM range(30000)")
        for sql in ["SELECT 1", "SHOW TimeZone"]:
            with pytest.raises(errors.InFailedSqlTransaction):
                first.execute(sql)
        assert first.execute("COMMIT").statusmessage == "ROLLBACK"
    assert db.execute("SELECT * FROM t").fetchall() == [(1, 10)]


def test_statements_that_are_sent_together_commit_together(db):
    db.execute("CREATE TABLE t (n INT NOT NULL); CREATE TABLE u (n INT); INSERT INTO u VALUES (1)")
    with pytest.raises(errors.NotNullViolation):
        db.execute("INSERT INTO t VALUES (1); INSERT INTO t VALUES (NULL)")
    with pytest.raises(errors.NotNullViolation), db.pipeline():  # noqa: PT012
        for n in [*range(10), None, 11]:
            db.execute("INSERT INTO t VALUES (%s)", [n], prepare=True)
    assert one(db, "SELECT count(*) FROM t") == 0
    with db.pipeline():
        for n in range(10):
            db.execute("INSERT INTO t VALUES (%s)", [n], prepare=True)
            db.execute("INSERT INTO u VALUES (%s)", [n], prepare=True)
        count = db.execute("SELECT (SELECT count(*) FROM t), count(*) FROM u")
    assert count.fetchone() == (10, 11)


def test_a_warning_reaches_its_client(db):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute("COMMIT")
    assert notices == ["no transaction is open, so the statement does nothing"]


@pytest.mark.parametrize("binary", [False, True])
def test_a_cursor(db, binary):
    with db.transaction(), db.cursor("c", binary=binary) as cursor:
        cursor.execute("SELECT 7, 'x' FROM range(0, 1000000000000) WHERE value >= %s", [5])
        assert cursor.fetchmany(2) == [(7, "x")] * 2
        cursor.scroll(20_000)
        assert cursor.fetchone() == (7, "x")
    with db.cursor("held", withhold=True) as cursor:
        assert list(cursor.execute("SELECT value FROM range(250)")) == [(n,) for n in range(250)]


def test_a_copy_that_fails_stores_nothing(db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, s STRING)")
    for rows, error, words in [
        (b"1\ta\n2\n", errors.BadCopyFileFormat, "line 2: it has 1 field"),
        (b"1\ta\n2\t\xff\n", errors.CharacterNotInRepertoire, "line 2: column 's'"),
        (b"1\ta\ntwo\tb\n", errors.InvalidTextRepresentation, "column 'id'.*two"),
        (b"1\ta\n\\.\n2\tb\n", errors.BadCopyFileFormat, "follows the mark"),
    ]:
        with pytest.raises(error, match=words), db.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write(rows)
    with (
        pytest.raises(errors.BadCopyFileFormat, match="cut short"),
        db.cursor().copy("COPY t FROM STDIN CSV") as copy,
    ):
        copy.write('1,"open\n')
    with pytest.raises(KeyError), db.cursor().copy("COPY t FROM STDIN") as copy:  # noqa: PT012
        copy.write_row((1, "a"))
        raise KeyError
    assert one(db, "SELECT count(*) FROM t") == 0
    assert [row[2] for row in db.execute("SHOW TABLES") if row[1] == "default"] == ["t"]


@pytest.mark.parametrize(
    "sql",
    [
        ENDLESS,
        "SELECT value FROM range(0, 1000000000000) WHERE value < 0",
        f"INSERT INTO t {ENDLESS}",
    ],
)
def test_cancel_and_timeout(db, sql):
    db.execute("CREATE TABLE t (n BIGINT)")
    threading.Timer(0.5, db.cancel_safe).start()
    with pytest.raises(errors.QueryCanceled, match="user request"):
        db.execute(sql)
    db.execute("SET statement_timeout = '500ms'")
    with pytest.raises(errors.QueryCanceled, match="statement timeout"):
        db.execute(sql)
    db.execute("RESET statement_timeout")
    assert one(db, "SELECT count(*) FROM t") == 0
