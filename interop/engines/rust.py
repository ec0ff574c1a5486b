"""Drives pypaimon-rust, which needs an environment, and so a process, of its own."""

import os
import subprocess
from pathlib import Path

import pyarrow as pa

from engines import arrow
from engines.tables import EngineError, Table
from engines.values import Row

TIMEOUT_SECONDS = 600


class PaimonRust:
    def __init__(self, warehouse: Path) -> None:
        self._warehouse = warehouse

    def read_arrow(self, table: Table) -> pa.Table:
        script = Path(__file__).with_name("rust_query.py")
        query = f'SELECT * FROM paimon."{table.database}"."{table.name}"'
        peer = subprocess.run(
            [os.environ["PAIMON_RUST_PYTHON"], "-P", script, self._warehouse, query],
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
        if peer.returncode != 0:
            raise EngineError(peer.stderr.decode())
        return pa.ipc.open_stream(peer.stdout).read_all()

    def read(self, table: Table) -> list[Row]:
        return arrow.rows_of(self.read_arrow(table))
