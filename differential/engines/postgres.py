"""Starts a PostgreSQL server of our own, and runs statements on it."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq

from ..model.tables import Table
from ..model.types import POSTGRES
from .base import Cells, Reference, StatementError

_SETTINGS = {
    "listen_addresses": "",
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    "join_collapse_limit": "1",
    "work_mem": "64MB",
    "statement_timeout": "3s",
    "log_min_messages": "panic",
}


@contextmanager
def server() -> Iterator[str]:
    """Yields the folder of the socket."""
    programs = _programs()
    with tempfile.TemporaryDirectory(prefix="headwater-postgres-") as folder:
        identity: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            identity |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        data = f"--pgdata={folder}/data"
        locale = ["--encoding=UTF8", "--locale=C", "--lc-ctype=C.UTF-8"]
        initdb = [f"{programs}/initdb", data, "--no-sync", "--auth=trust", "-Upostgres", *locale]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **identity)
        settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        command = [f"{programs}/postgres", "-D", f"{folder}/data", "-k", folder, *settings]
        with subprocess.Popen(command, start_new_session=True, **identity) as process:
            try:
                with _connect_once_up(folder, process) as connection:
                    connection.execute(
                        "CREATE DOMAIN tinyint AS smallint CHECK (VALUE BETWEEN -128 AND 127)"
                    )
                yield folder
            finally:
                process.send_signal(signal.SIGINT)


def _programs() -> Path:
    if chosen := os.environ.get("POSTGRES_BIN"):
        return Path(chosen)
    if debian := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return debian[-1].parent
    if found := shutil.which("initdb"):
        return Path(found).parent
    raise SystemExit("Install PostgreSQL 18, or set POSTGRES_BIN to its programs' folder")


def _connect(folder: str) -> Any:
    return psycopg.connect(
        host=folder, port=5432, user="postgres", dbname="postgres", autocommit=True
    )


def _connect_once_up(folder: str, process: "subprocess.Popen[Any]") -> Any:
    deadline = time.monotonic() + 60
    while True:
        time.sleep(0.2)
        try:
            return _connect(folder)
        except psycopg.OperationalError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise


class Postgres(Reference):
    """Its tables are temporary, so every connection has its own."""

    dialect = POSTGRES

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._connection = _connect(folder)

    def run(self, text: str) -> Cells:
        result = self._execute(text)
        value, columns = result.get_value, range(result.nfields)
        return [
            [None if (cell := value(row, at)) is None else cell.decode() for at in columns]
            for row in range(result.ntuples)
        ]

    def _execute(self, text: str) -> Any:
        result = self._connection.pgconn.exec_(text.encode())
        if result.status == pq.ExecStatus.FATAL_ERROR:
            message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY)
            if message is None:
                raise ConnectionError("PostgreSQL has gone")
            raise StatementError(message.decode())
        return result

    def change(self, text: str) -> int:
        return self._execute(text).command_tuples

    def _load(self, table: Table) -> None:
        with self._connection.cursor().copy(f"COPY {table.name} FROM STDIN (FORMAT csv)") as copy:
            copy.write(self._csv(table, "\\x"))
