"""Messages by hand: their order, and clients that misbehave beside one that does not."""

import asyncio
import socket
import struct
import time

import psycopg
import pytest
from serving import STARTUP, SYNC, Wire, bind, execute, message, parse, query, text, wait_for

ENDLESS = "SELECT value, 'some text to fill the buffers' FROM range(0, 1000000000000)"


def test_the_order_of_answers(server):
    wire = Wire(server)
    describe = message(b"D", b"S" + text("s"))
    assert wire.talk(query(" -- nothing")) == "I ZI"
    assert wire.talk(query("SELECT 1; SELECT nothing; SELECT 2")) == "T D [SELECT 1] 42703 ZI"
    assert wire.talk(parse("SELECT * FROM range($1)", "s", [20]), describe, SYNC) == "1 t T ZI"
    pieces = [bind(b"3", statement="s", portal="p"), execute("p", 2), execute("p", 2), SYNC]
    assert wire.talk(*pieces) == "2 D D s D [SELECT 1] ZI"
    assert wire.talk(execute("p"), SYNC) == "34000 ZI"
    assert wire.talk(parse("SELECT 1", "s"), bind(statement="s"), execute(), SYNC) == "42P05 ZI"
    assert wire.talk(bind(statement="s"), execute(), SYNC) == "08P01 ZI"
    assert wire.talk(bind(b"one", statement="s"), SYNC) == "22P02 ZI"
    assert wire.talk(bind(b"\1", statement="s", binary=True), SYNC) == "22P03 ZI"
    assert wire.talk(parse("SELECT 1; SELECT 2"), SYNC) == "42601 ZI"
    assert wire.talk(parse(""), bind(), message(b"D", b"P\0"), execute(), SYNC) == "1 2 n I ZI"
    assert wire.talk(message(b"C", b"Ss\0"), describe, SYNC) == "3 26000 ZI"
    assert wire.talk(message(b"Q", b"SELECT '\xff'\0")) == "22021 ZI"
    assert wire.talk(query("BEGIN; SELECT nothing")) == "[BEGIN] 42703 ZE"
    assert wire.talk(query("ROLLBACK; CREATE TABLE t (n INT)")) == "[ROLLBACK] [CREATE TABLE] ZI"
    copy = [parse("COPY t FROM STDIN"), bind(), execute(), SYNC]
    assert wire.talk(*copy, message(b"d", b"1\n2"), message(b"c"), SYNC) == "1 2 G [COPY 2] ZI"
    # Describing a write does not run it.
    write = [parse("DELETE FROM t RETURNING n"), bind(), message(b"D", b"P\0"), SYNC]
    assert wire.talk(*write) == "1 2 T ZI"
    assert wire.talk(query("SELECT * FROM t")) == "T D D [SELECT 2] ZI"


def test_bad_messages_end_only_their_connection(server, db):
    db.execute("CREATE TABLE t (n INT)")
    for bad in [
        b"Q" + struct.pack("!i", 2**31 - 1),
        b"Q" + struct.pack("!i", 65 << 20),
        b"Q" + struct.pack("!i", -1),
        b"Q" + struct.pack("!i", 3),
        message(b"?"),
        message(b"Q", b"DELETE FROM t\0 WHERE n = 1\0"),
        message(b"Q", b"SELECT 1"),
        message(b"B", b"\0\0\xff\xff"),
        message(b"P", b"\0SELECT 1\0\x7f\xff"),
        message(b"D", b"?\0"),
        message(b"E", b"\0"),
        message(b"p", b"again\0"),
    ]:
        wire = Wire(server)
        wire.talk(query("BEGIN; INSERT INTO t VALUES (1)"))
        assert wire.talk(bad, SYNC) == "08P01", bad
        wire.close()
    for bad in [
        b"GET / HTTP/1.1\r\n\r\n",
        struct.pack("!ii", 8, 0),
        struct.pack("!ii", 20_000, 3 << 16),
    ]:
        wire = Wire(server, logs_in=False)
        assert wire.talk(bad) == "08P01", bad
        wire.close()
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        db.execute("SELECT 1" + " " * (17 << 20))
    assert db.execute("SELECT count(*) FROM t").fetchone() == (0,)


def test_a_statement_that_is_too_deep_is_refused(db):
    chain = ", ".join(f"t{n + 1} AS (SELECT * FROM t{n})" for n in range(50_000))
    doubled = ", ".join(f"t{n + 1} AS (FROM t{n} UNION ALL FROM t{n})" for n in range(60))
    for sql in [
        "SELECT " + "(" * 100_000,
        "SELECT 1" + " + 1" * 100_000,
        "SELECT 1 FROM " + ", ".join(f"range(1) t{n}" for n in range(50_000)),
        f"WITH t0 AS (SELECT 1), {chain} SELECT * FROM t50000",
        f"WITH t0 AS (SELECT 1), {doubled} SELECT * FROM t60",
        f"SELECT arrow_cast(NULL, '{'List(' * 500_000}')",
        "SELECT arrow_cast(NULL, repeat('List(', 500000))",
    ]:
        with pytest.raises(psycopg.DatabaseError) as raised:
            db.execute(sql)
        assert raised.value.sqlstate


def test_a_cut_connection_takes_its_work_along(server, db):
    db.execute("CREATE TABLE t (n INT)")
    for sent in [
        query("BEGIN; INSERT INTO t VALUES (1)"),
        query("COPY t FROM STDIN") + message(b"d", b"1\n"),
        parse("INSERT INTO t VALUES (1)") + bind() + execute() + message(b"H"),
        query("SELECT sum(value) FROM range(0, 1000000000000)"),
        query("SELECT 1")[:-3],
    ]:
        wire = Wire(server)
        wire.send(sent)
        time.sleep(0.2)
        wire.close()
    wait_for(lambda: server.metric("connections") == 1)
    assert db.execute("SELECT count(*) FROM t").fetchone() == (0,)


def test_a_client_that_never_reads_holds_little_and_is_dropped(start):
    server = start("--idle-transaction-timeout", "3s")
    with server.connect() as db:
        db.execute(ENDLESS + " LIMIT 100000")
        before, wires = server.resident_bytes(), [Wire(server) for _ in range(4)]
        for wire in wires:
            wire.send(query(ENDLESS))
        while server.metric("connections") > 1:
            assert db.execute("SELECT 1").fetchone() == (1,)
            assert server.resident_bytes() < before + (100 << 20)
            time.sleep(0.1)
    assert server.log().count("has stopped reading") == 4


def test_the_servers_limits_bind_a_session(start):
    server = start(
        "--statement-timeout", "1s", "--idle-transaction-timeout", "1s", "--max-connections", "2"
    )
    first, second = Wire(server), Wire(server)
    with pytest.raises(psycopg.OperationalError, match="has 2 connections already"):
        server.connect()
    endless = query("SET statement_timeout = 0; SELECT sum(value) FROM range(0, 1000000000000)")
    assert first.talk(endless) == "[SET] T 57014 ZI"
    assert first.talk(query("BEGIN")) == "[BEGIN] ZT"
    assert first.talk() == "25P03"
    assert second.talk(query("SELECT 1")) == "T D [SELECT 1] ZI"
    statements = [parse("SHOW TimeZone", f"s{n}") for n in range(10_001)]
    assert second.talk(*statements, SYNC).endswith("1 1 54000 ZI")


def test_only_its_own_key_cancels_a_statement(server):
    def cancel(key):
        with socket.create_connection(("127.0.0.1", server.port)) as other:
            other.sendall(message(b"", struct.pack("!hh", 1234, 5678) + key))
            assert other.recv(1) == b""

    wire = Wire(server)
    cancel(wire.key)
    wire.send(query("SET statement_timeout = 1000; SELECT sum(value) FROM range(0, 1000000000000)"))
    cancel(wire.key[:4] + bytes(byte ^ 1 for byte in wire.key[4:]))
    assert b"statement timeout" in dict(wire.until_ready())[b"E"]


def test_strangers_who_say_nothing_keep_nobody_out(server):
    strangers = [Wire(server, logs_in=False) for _ in range(600)]
    strangers[-1].send(STARTUP)
    server.connect().close()
    assert strangers[0].receive() is None
    for stranger in strangers:
        stranger.close()


def test_five_hundred_connections(server):
    async def hold():
        connections = [await psycopg.AsyncConnection.connect(server.url) for _ in range(500)]
        cursors = await asyncio.gather(
            *(db.execute("SELECT %s", [n]) for n, db in enumerate(connections))
        )
        assert [await cursor.fetchone() for cursor in cursors] == [(n,) for n in range(500)]
        assert server.metric("connections") == 500
        await asyncio.gather(*(db.close() for db in connections))

    asyncio.run(hold())
