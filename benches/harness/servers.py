"""Starts `headwater serve` and PostgreSQL on loopback, and drives both with psql and pgbench."""

import csv
import os
import pwd
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import install
from .report import RunError
from .tables import Rows

HEADWATER, POSTGRES = "headwater-serve", "postgresql"
# Its tables fit its cache, and no checkpoint falls into a run. Commits are synchronous by default.
_POSTGRES_SETTINGS = ["shared_buffers=2GB", "max_wal_size=8GB", "work_mem=64MB"]


def _program(name: str) -> str:
    if not (folder := os.environ.get("POSTGRES_BIN")):
        sys.exit("Set POSTGRES_BIN to the folder of PostgreSQL's programs")
    return str(Path(folder) / name)


def _output(command: list[str], **more: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False, **more)
    if done.returncode:
        raise RunError(f"{Path(command[0]).name}: {done.stderr.strip()[-1000:]}")
    return done.stdout


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    def sql(self, *statements: str) -> Rows:
        """The rows of statements and of psql's own commands."""
        flags = [word for statement in statements for word in ("-c", statement)]
        command = [_program("psql"), "-X", "-q", "-t", "--csv", "-v", "ON_ERROR_STOP=1", self.url]
        return list(csv.reader(_output([*command, *flags]).splitlines()))

    def pgbench(self, scripts: dict[str, int], *flags: str) -> float:
        """Runs scripts by weight, as prepared statements. Returns the seconds per transaction."""
        command = [_program("pgbench"), "--no-vacuum", "--protocol=prepared", *flags]
        with tempfile.TemporaryDirectory() as folder:
            for number, (script, weight) in enumerate(scripts.items()):
                Path(folder, str(number)).write_text(script)
                command.append(f"--file={folder}/{number}@{weight}")
            report = _output([*command, self.url])
        rate = re.search(r"^tps = (\S+)", report, re.MULTILINE)
        if not rate or "number of failed transactions: 0 " not in report:
            raise RunError(f"pgbench: {report}")
        return 1 / float(rate[1])

    def own_memory(self) -> int:
        """What is resident and is not a mapped file, which the system may take back."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024


@contextmanager
def headwater() -> Iterator[Server]:
    password = secrets.token_hex()
    with tempfile.TemporaryDirectory(dir=install.CACHE) as folder:
        command = [str(install.headwater()), "--warehouse", folder, "serve", "--listen=127.0.0.1:0"]
        settings = os.environ | {"HEADWATER_PASSWORD": password, "RUST_LOG": "warn"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=settings) as process:
            try:
                assert process.stdout
                port = process.stdout.readline().strip().rpartition(":")[2]
                yield Server(f"postgresql://headwater:{password}@127.0.0.1:{port}/db", process.pid)
            finally:
                process.terminate()


@contextmanager
def postgres() -> Iterator[Server]:
    password = secrets.token_hex()
    # It refuses to run as root, and no other user reads root's cache. /tmp may be in memory.
    is_root = os.geteuid() == 0
    with tempfile.TemporaryDirectory(dir="/var/tmp" if is_root else install.CACHE) as folder:
        identity: dict[str, Any] = {"cwd": folder}
        if is_root:
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            identity |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        Path(folder, "password").write_text(password)
        flags = ["-Upostgres", "--auth=scram-sha-256", "--pwfile=password", "--locale=C", "-EUTF8"]
        _output([_program("initdb"), "--pgdata=data", *flags], **identity)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        command = [_program("postgres"), "-Ddata", "-k", folder, "-h127.0.0.1", "-p", port]
        command += [f"--{setting}" for setting in _POSTGRES_SETTINGS]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **identity) as process:
            try:
                ready = [_program("pg_isready"), "-q", "-h127.0.0.1", "-p", port]
                while process.poll() is None and subprocess.call(ready):
                    time.sleep(0.1)
                yield Server(f"postgresql://postgres:{password}@127.0.0.1:{port}", process.pid)
            finally:
                process.send_signal(signal.SIGINT)
