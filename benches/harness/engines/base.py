"""What every engine can be asked to do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

from ..tables import Rows, Table, Value
from .process import Process, peak_memory


@dataclass(frozen=True)
class Reply:
    seconds: float
    rows: Rows


class Engine(ABC):
    """One process that keeps its tables in `folder`."""

    def __init__(self, process: Process, folder: Path, options: dict[str, str]) -> None:
        self.folder = folder
        self._process = process
        self._options = options

    def create(self, table: Table) -> None:
        """Makes an empty table. A key table gets this engine's options, under its own."""
        self._create(replace(table, options=self._options | table.options) if table.key else table)

    @abstractmethod
    def _create(self, table: Table) -> None: ...

    @abstractmethod
    def load(self, table: str, file: Path) -> Reply:
        """Fills an empty table from a Parquet file."""

    @abstractmethod
    def upsert(self, table: str, file: Path) -> Reply:
        """Replaces rows by key, from a Parquet file, in one commit."""

    @abstractmethod
    def insert(self, table: str, row: list[Value]) -> Reply:
        """Commits one row with a new key."""

    @abstractmethod
    def scan(self, table: str) -> Reply:
        """Answers `tables.SCAN`."""

    @abstractmethod
    def lookup(self, table: str, where: dict[str, Value]) -> Reply:
        """Fetches the whole rows that have these values."""

    def settle(self, table: str) -> float:
        """Waits until no work on the table goes on in the background, and returns how long."""
        return 0

    def peak_memory(self) -> int | None:
        return peak_memory(self._process.pid)

    def close(self) -> None:
        self._process.close()
