"""The interpreter around the engine: imports, the GIL, Ctrl-C, fork, leaving, and the command."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import headwater
import pytest
from jupyter_client import KernelManager

ENDLESS = "SELECT sum(value % 7) FROM range(1000000000000)"
REALTIME = "CREATE TABLE t (n INT) WITH ('realtime.enabled' = 'true')"


def test_it_needs_no_other_package(run):
    assert run("""
        import sys
        print([name for name in ("pyarrow", "pandas", "polars", "numpy") if name in sys.modules])
        sys.modules["pyarrow"] = None
        db = headwater.connect(path)
        db.write("t", db.sql("SELECT ? AS n", [1]))
        result = db.sql("SELECT * FROM t")
        print(result.fetchall(), repr(result).splitlines()[-1])
        try:
            result.arrow()
        except ImportError as error:
            print(str(error).split(": ")[-1])
        import polars
        db.write("t", polars.DataFrame({"n": [2]}))
        print(db.sql("SELECT sum(n) FROM t").pl().item())
    """) == ["[]", "[(1,)] 1 row", "pip install pyarrow", "3"]


def test_other_threads_run_while_a_statement_waits(db, tmp_path):
    os.mkfifo(pipe := tmp_path / "rows.csv")
    loader = threading.Thread(target=db.ingest, args=["t", pipe], kwargs={"create": True})
    loader.start()
    pipe.write_text("n\n1\n")
    loader.join()
    assert db.sql("SELECT * FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize(
    "call",
    [
        f"db.sql('{ENDLESS}')",
        "db.sql('SELECT 1 FROM range(9999999) a, range(9999999) b WHERE a.value + b.value < 0')",
        "db.sql('INSERT INTO t SELECT value FROM range(1000000000000)')",
        "db.executemany('INSERT INTO t VALUES (?)', itertools.repeat([1]))",
        "db.write('t', db.sql('SELECT value AS n FROM range(1000000000000)'))",
        "pa.table(db.sql('SELECT * FROM range(1000000000000) WHERE value < 20000'))",
        "next(db.changes('t', follow=True))",
    ],
)
def test_ctrl_c_cancels_a_call_and_leaves_the_connection_usable(program, call):
    process = program(f"""
        import itertools, signal, pyarrow as pa
        signal.signal(signal.SIGINT, signal.default_int_handler)
        db = headwater.connect(path)
        db.sql("CREATE TABLE t (n BIGINT)")
        print("ready")
        try:
            try:
                {call}
            finally:
                print("stopped")
        except KeyboardInterrupt:
            print(db.in_transaction, db.sql("SELECT count(*) FROM t").fetchall())
    """)
    assert process.stdout.readline() == "ready\n"
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=30)
    assert (output.splitlines()[-1:], errors) == (["False [(0,)]"], "")


def test_a_forked_child_connects_anew_and_harms_nothing_of_its_parent(run):
    assert run("""
        import multiprocessing, os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        db = headwater.connect(path)
        db.sql("CREATE TABLE t (n INT); CREATE TEMPORARY TABLE own AS SELECT 1")
        writer = db.writer("t")
        writer.write({"n": [100]})
        def add(n):
            with headwater.connect(path) as own:
                return own.write("t", {"n": [n]})
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(add, [1, 2, 3]))
        if os.fork() == 0:
            try:
                db.sql("SELECT 1")
            except headwater.InterfaceError as error:
                print(str(error).split(": ")[-1])
            db.close()
            del db, writer
            sys.exit()
        os.wait()
        writer.close()
        print(db.sql("SELECT sum(n) FROM t, own").fetchall())
    """) == ["[1, 1, 1]", "call headwater.connect again here", "[(106,)]"]


def test_a_child_that_cannot_be_safe_gets_an_error(run):
    first, second = run(f"""
        import os, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def try_in_child():
            if os.fork() == 0:
                try:
                    headwater.connect(path).sql("SELECT * FROM t")
                except headwater.Error as error:
                    print(error)
                os._exit(0)
            os.wait()
        db = headwater.connect(path)
        db.sql("{REALTIME}; INSERT INTO t VALUES (1)")
        try_in_child()
        threading.Thread(target=db.sql, args=["{ENDLESS}"], daemon=True).start()
        time.sleep(0.1)
        try_in_child()
    """)
    assert "its realtime log was open when this process was forked" in first
    assert "forked while headwater was at work" in second


def test_forks_beside_a_busy_thread_never_hang(run):
    assert run(f"""
        import os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with headwater.connect(path) as db:
            db.sql("{REALTIME}; INSERT INTO t VALUES (0); CREATE TABLE u (n INT)")
        db, done = headwater.connect(path), threading.Event()
        def work():
            while not done.is_set():
                db.sql("INSERT INTO u VALUES (1)")
        thread = threading.Thread(target=work)
        thread.start()
        for _ in range(5):
            if os.fork() == 0:
                headwater.connect(path).sql("INSERT INTO t VALUES (1)")
                os._exit(0)
            os.wait()
        done.set()
        thread.join()
        print(db.sql("SELECT sum(n) FROM t").fetchall())
    """) == ["[(5,)]"]


@pytest.mark.parametrize(
    ("ending", "is_orderly"),
    [("db.close()", True), ("pass", True), ("1 / 0", True), ("import os; os._exit(0)", False)],
)
def test_leaving_loses_no_acknowledged_row(program, db, ending, is_orderly):
    program(f"""
        db = headwater.connect(path)
        db.sql("{REALTIME}; CREATE TABLE u (n INT)")
        db.sql("INSERT INTO t VALUES (1)")
        db.writer("u").write(db.sql("SELECT 1 AS n"))
        db.sql("BEGIN; INSERT INTO t VALUES (2)")
        {ending}
    """).communicate(timeout=60)
    assert db.sql("SELECT * FROM t").fetchall() == [(1,)]
    for committed in ["t$snapshots", "u"]:
        assert db.sql(f"SELECT count(*) FROM {committed}").fetchone() == (is_orderly,)


SLOW_WRITE = """
    import time
    db = headwater.connect(path)
    def rows():
        for _ in range(7):
            time.sleep(0.2)
            yield db.sql("SELECT * FROM range(1000)")
    db.write("t", rows())
"""


def test_a_long_write_shows_progress_in_a_terminal_only(program, run):
    ours, theirs = pty.openpty()
    program(SLOW_WRITE, stderr=theirs).communicate(timeout=60)
    *lines, blank, _ = os.read(ours, 1 << 16).decode().split("\r")
    assert any(",000 rows, " in line for line in lines)
    assert blank.isspace()
    assert run(SLOW_WRITE) == []


def test_a_notebook_shows_progress_and_a_table(warehouse):
    shown = []
    cell = f"import headwater\npath = {str(warehouse)!r}\nif True:{SLOW_WRITE}\ndb.sql('SELECT 42')"
    manager = KernelManager(transport="ipc", ip=str(warehouse.parent / "kernel"))
    manager.start_kernel()
    kernel = manager.client()
    try:
        kernel.start_channels()
        kernel.wait_for_ready(timeout=60)
        kernel.execute_interactive(cell, timeout=60, output_hook=shown.append)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    *progress, cleared, table = (m["content"]["data"] for m in shown if "data" in m["content"])
    assert any(",000 rows, " in data.get("text/plain", "") for data in progress)
    assert cleared == {}
    assert "<td>42</td>" in table["text/html"]


def test_the_package_carries_the_command(program, warehouse):
    command = [Path(sys.executable).with_name("headwater"), "--warehouse", warehouse, "-q"]
    done = subprocess.run([*command, "-c", "SELECT 1 AS n"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "n\n1\n", "")
    assert subprocess.run([*command, "-c", "SELECT x"], capture_output=True).returncode == 1
    version = subprocess.check_output([sys.executable, "-m", "headwater", "--version"], text=True)
    assert version.split()[-1] == headwater.__version__

    scripts = ["-c", "SELECT 1", "-c", ENDLESS]
    with subprocess.Popen(
        [*command, *scripts], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as shell:
        shell.stdout.readline()
        shell.send_signal(signal.SIGINT)
        assert (shell.communicate(timeout=30)[1], shell.returncode) == (b"", 130)
