"""The server as a service: maintenance, figures, the log, and its end."""

import itertools
import re
import signal
import threading
import time
import urllib.error

import psycopg
import pytest
from serving import PASSWORD, Wire, query, shell, wait_for

REALTIME = "WITH ('realtime.enabled' = 'true')"


def test_it_maintains_tables_that_it_does_not_write(start, tmp_path):
    retained = "'snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '2'"
    options = f"'write-only' = 'true', {retained}"
    shell(
        tmp_path / "warehouse",
        "CREATE DATABASE logs",
        f"CREATE TABLE logs.keyed (id INT PRIMARY KEY) WITH ({options})",
        f"CREATE TABLE logs.plain (id INT) WITH ({options})",
        *(
            f"INSERT INTO logs.{table} VALUES ({n})"
            for table in ["keyed", "plain"]
            for n in range(8)
        ),
        "CREATE TABLE broken AS SELECT 1 AS n",
    )
    (tmp_path / "warehouse/default.db/broken/schema/schema-0").write_text("{")
    server = start("--maintenance-interval", "100ms")
    with server.connect() as db:
        for table in ["logs.keyed", "logs.plain"]:
            counts = f"SELECT (SELECT count(*) FROM {table}$files), count(*) FROM {table}$snapshots"
            wait_for(lambda: server.metric("tables") == 3)
            assert db.execute(counts).fetchone() == (1, 2)
            assert db.execute(f"SELECT count(*) FROM {table}").fetchone() == (8,)
    wait_for(lambda: server.metric("maintenance_failures_total") > 2)
    assert server.metric("failing_tables") == 1
    assert server.log().count("table default.broken: maintenance failed") == 1
    assert server.page("/health") == "ok\n"


def test_figures_and_log(server, db):
    db.execute(f"CREATE TABLE t (s STRING) {REALTIME}")
    db.execute("INSERT INTO t VALUES ('private'), ('words')")
    with pytest.raises(psycopg.DataError):
        db.execute("SELECT 'private\nwords'::int")
    assert server.metric("statements_total") == server.metric("statement_seconds_count") == 3
    assert server.metric('errors_total{sqlstate="22P02"}') == 1
    assert server.metric("unflushed_rows") == 2
    assert server.metric("maintenance_lag_seconds") < 60
    assert not re.search(f"private|{PASSWORD}", server.log())
    assert [re.sub(r"=\S+", "", line).split()[1:] for line in server.log().splitlines()] == [
        ["INFO", "opened", "session", "user", "peer", "tls"],
        ["INFO", "failed", "session", "code"],
    ]


def test_sigterm_drains(start):
    server = start("--drain-timeout", "3s")
    idle, busy, endless, forgotten = (Wire(server) for _ in range(4))
    idle.talk(query(f"CREATE TABLE t (n INT) {REALTIME}"))
    busy.talk(query("BEGIN; INSERT INTO t VALUES (1)"))
    forgotten.talk(query("BEGIN; INSERT INTO t VALUES (2)"))
    endless.send(query("SELECT sum(value) FROM range(0, 1000000000000)"))
    time.sleep(0.2)
    server.process.send_signal(signal.SIGTERM)
    assert idle.talk() == "57P01"
    with pytest.raises(urllib.error.HTTPError, match="503"):
        server.page("/health")
    with pytest.raises(psycopg.OperationalError):
        server.connect()
    assert busy.talk(query("COMMIT")) == "[COMMIT] ZI"
    assert (busy.talk(), forgotten.talk(), endless.talk()) == ("57P01", "57P01", "T 57P01")
    assert server.process.wait(60) == 0
    assert shell(server.warehouse, "SELECT * FROM t VERSION AS OF 1") == ["1"]


def test_nothing_acknowledged_is_lost_to_a_kill(start):
    options = {"plain": "", "live": REALTIME.replace(")", ", 'realtime.flush-interval' = '2 s')")}
    acknowledged, ids = {table: [] for table in options}, itertools.count()

    def write(server, table):
        with pytest.raises(psycopg.OperationalError), server.connect() as db:  # noqa: PT012
            for id in ids:
                db.execute(f"INSERT INTO {table} VALUES (%s)", [id])
                acknowledged[table].append(id)

    for round in range(1, 4):
        server = start()
        with server.connect() as db:
            for table, own in options.items():
                db.execute(f"CREATE TABLE IF NOT EXISTS {table} (id INT) {own}")
        threads = [threading.Thread(target=write, args=[server, table]) for table in [*options] * 4]
        for thread in threads:
            thread.start()
        wait_for(lambda least=40 * round: min(map(len, acknowledged.values())) > least)
        server.process.kill()
        for thread in threads:
            thread.join()

    server = start("--maintenance-interval", "100ms")
    with server.connect() as db:
        for table, wanted in acknowledged.items():
            found = [id for (id,) in db.execute(f"SELECT id FROM {table}")]
            assert len(set(found)) == len(found)
            assert set(found) >= set(wanted)
    # What the last server left in the log is flushed without a write.
    wait_for(lambda: server.metric("unflushed_rows") == 0)
