"""Runs statements on DuckDB, set up to mean by them what PostgreSQL does."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from ..model.tables import Table
from ..model.types import DUCKDB
from .base import Cells, Reference, StatementError

_TIMEOUT_SECONDS = 5


def connect() -> Any:
    connection = duckdb.connect(
        config={
            "threads": 1,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "default_null_order": "nulls_last_on_asc_first_on_desc",
        }
    )
    connection.execute("SET integer_division = true")
    return connection


class Duck(Reference):
    dialect = DUCKDB

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._file = folder / "rows.csv"
        self._connection = connect()
        self._started: float | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    def run(self, text: str) -> Cells:
        self._started = time.monotonic()
        try:
            return self._connection.execute(text).fetchall()
        except duckdb.Error as error:
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                self._connection, self._loaded, self._zone = connect(), {}, ""
            raise StatementError(str(error).partition("\n")[0]) from error
        finally:
            self._started = None

    def _watch(self) -> None:
        while True:
            time.sleep(1)
            if (started := self._started) and time.monotonic() - started > _TIMEOUT_SECONDS:
                self._connection.interrupt()

    def _select(self, text: str) -> Cells:
        return self.run(f"SELECT COLUMNS(*)::text FROM ({text})")

    def change(self, text: str) -> int:
        return self.run(text)[0][0]

    def _roll_back(self) -> None:
        # A connection that was just replaced has no transaction.
        with suppress(StatementError):
            super()._roll_back()

    def _load(self, table: Table) -> None:
        self._file.write_text(self._csv(table, ""), encoding="utf-8")
        options = "HEADER false, AUTO_DETECT false, ALLOW_QUOTED_NULLS false, BUFFER_SIZE 2100000"
        self.run(f"COPY {table.name} FROM '{self._file}' ({options}, QUOTE '\"', ESCAPE '\"')")
