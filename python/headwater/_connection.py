"""`connect`, and the `Connection` that it gives."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _frames, _native
from ._changes import Change, commits
from ._cursor import Cursor
from ._errors import ProgrammingError, Warning
from ._parameters import Parameters, plain_parameters
from ._progress import Progress
from ._result import Result
from ._writer import Writer

Path: TypeAlias = "str | os.PathLike[str]"
Mode: TypeAlias = Literal["append", "overwrite", "overwrite_partitions", "error", "ignore"]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_native.before_fork, after_in_parent=_native.after_fork)


class IngestSummary(NamedTuple):
    """What `Connection.ingest` did."""

    #: The rows that it wrote.
    rows: int
    #: Those that the table had already, by their offsets.
    replayed: int
    #: Those that went to the file of rejects.
    rejected: int
    #: The same as a sentence, with whatever else it skipped.
    text: str


def connect(
    warehouse: Path = "./warehouse",
    *,
    read_only: bool = False,
    memory_limit: int | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    realtime_dir: Path | None = None,
    autocommit: bool = True,
) -> Connection:
    """Opens a warehouse. Nothing is created until the first write.

    Args:
        warehouse: A folder, or an `s3://`, `gs://` or `az://` URL.
        read_only: Refuses every statement that would change a table.
        memory_limit: In bytes, or as in `"2g"`. Work spills beyond it.
        storage_options: The object store's settings, such as `aws_access_key_id`.
        realtime_dir: The local folder for the logs of realtime tables.
        autocommit: If it is false, every statement is in a transaction that waits for `commit`.
    """
    native = _native.Connection(
        os.path.expanduser(warehouse),
        read_only,
        autocommit,
        None if memory_limit is None else str(memory_limit),
        realtime_dir and os.path.expanduser(realtime_dir),
        dict(_texts(storage_options)),
    )
    return Connection(native, autocommit, parent=None)


class Connection:
    """A session on a warehouse, and a PEP 249 connection. Threads may share it.

    It closes by itself at the end of a `with` block, or of the program.
    """

    def __init__(
        self, native: _native.Connection, autocommit: bool, parent: Connection | None
    ) -> None:
        self._native = native
        self._autocommit = autocommit
        self._parent = parent
        self._sessions: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._writers: dict[object, _native.Writer] = {}
        self._has_cursor_writes = False
        self._close = weakref.finalize(self, _close, native, self._writers, not parent, os.getpid())

    def sql(self, query: str, parameters: Parameters | None = None) -> Result:
        """Runs a statement, or several without parameters, and gives the last one's rows.

        A write is done, and durable, when this returns.

        Args:
            parameters: A list for `?` or `$1`, or a dict for `$name` or `:name`.
        """
        values = None if parameters is None else plain_parameters(parameters)
        with Progress() as progress:
            return Result(self._native.sql(query, values, progress), self)

    def write(
        self,
        table: str,
        data: Any,
        *,
        mode: Mode = "append",
        primary_key: str | Iterable[str] | None = None,
        partition_by: str | Iterable[str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> int:
        """Stores rows in one commit, and returns their count.

        A table that is not there is made from their types. Columns go by name, and those that the
        rows lack take their defaults. A value that would change is a `ConstraintError`.

        Args:
            data: A pandas or polars frame, a DuckDB result, any Arrow stream, an iterable of those,
                a list of dicts or a dict of columns.
            mode: What becomes of a table that exists. `append` upserts if it has a key.
            primary_key: The columns by which rows replace each other.
            partition_by: The columns that the table is partitioned by.
            options: The table's options. Like its keys, they must agree with a table that exists.
        """
        keys = [_names(primary_key), _names(partition_by)]
        with Progress() as progress:
            rows = _frames.read(self._native, data, table, progress)
            return self._native.write(table, rows, mode, keys, _texts(options), progress)

    def register(self, name: str, data: Any) -> None:
        """Lets this connection's SQL read rows under a name, in the place of any that had it.

        A frame is not copied. A stream is read at once, so that it can be queried many times.
        """
        with Progress() as progress:
            self._native.register(name, _frames.read(self._native, data, None, progress))

    def unregister(self, name: str) -> None:
        """Forgets the rows that were registered under a name."""
        self._native.register(name, None)

    def ingest(self, table: str, *files: Path, **flags: Any) -> IngestSummary:
        """Loads CSV, JSON or Parquet files as `headwater ingest` does.

        Each keyword is one of its flags: `create=True, primary_key=["id"], rejects="bad.csv"`.
        """
        words = [word for name, value in flags.items() for word in _flag(name, value)]
        words += ["--", table, *map(os.path.expanduser, files)]
        with Progress("bytes") as progress:
            return IngestSummary(*self._native.ingest(words, progress))

    def writer(self, table: str, *, source: str | None = None) -> Writer:
        """Opens a writer. With a `source`, it stores that source's offsets with the rows."""
        return Writer(self, table, source)

    def changes(
        self,
        table: str,
        *,
        checkpoint: str | None = None,
        since: int | str = 0,
        follow: bool = False,
    ) -> Iterator[Change]:
        """Gives the changes of each commit in turn.

        Args:
            checkpoint: Starts there. It moves past a commit when the next one is asked for, so a
                loop that fails or is left sees that commit again.
            since: The snapshot or tag to start after, if there is no such checkpoint yet. 0 is the
                empty table.
            follow: Waits for further commits, instead of ending at the latest.
        """
        return commits(self._native.changes(table, checkpoint, since), self, follow)

    def cursor(self) -> Cursor:
        """A PEP 249 cursor. It shares the connection's transaction."""
        self._native.transactions()
        return Cursor(self)

    def execute(self, operation: str, parameters: Parameters | None = None) -> Cursor:
        """Runs a statement on a new cursor."""
        return self.cursor().execute(operation, parameters)

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Cursor:
        """Runs a statement for each set of values, as one commit."""
        return self.cursor().executemany(operation, seq_of_parameters)

    @property
    def in_transaction(self) -> bool:
        """Whether this thread has a transaction open."""
        return self._native.transactions()[0]

    def begin(self) -> None:
        """Begins a transaction. It reads any tables, and writes one."""
        self.sql("BEGIN")

    def commit(self) -> None:
        """Commits the transaction, if one is open."""
        self._end("COMMIT")

    def rollback(self) -> None:
        """Discards the transaction, if one is open."""
        if self._has_cursor_writes and not self.in_transaction:
            message = "the cursor's writes are committed already: call begin() before them"
            warnings.warn(f"{message}, or connect with autocommit=False", Warning, stacklevel=2)
        self._end("ROLLBACK")

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A `with` block that commits at its end, or rolls back after an exception."""
        if self.in_transaction:
            raise ProgrammingError("a transaction is open already: commit or roll back first")
        try:
            self.begin()
            yield self
            self.commit()
        finally:
            if self._close.alive and self.in_transaction:
                self.rollback()

    def session(self) -> Connection:
        """Another connection that shares this one's caches and memory, and closes with it.

        Its transaction, settings, temporary tables and registered frames are its own.
        """
        session = Connection(self._native.session(self._autocommit), self._autocommit, parent=self)
        self._sessions.add(session)
        return session

    def wait_for_maintenance(self) -> None:
        """Waits for the compaction and expiry that the writes so far have called for."""
        self._native.wait_for_maintenance()

    def close(self) -> None:
        """Rolls back an open transaction, closes the writers, and flushes realtime tables."""
        with ExitStack() as steps:
            steps.callback(self._close)
            for session in list(self._sessions):
                steps.callback(session.close)

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure:
                self._writers.clear()
            elif self._close.alive and self.in_transaction:
                self.commit()
        finally:
            self.close()

    def __datafusion_catalog_provider__(self, session: Any) -> object:
        ask = getattr(session, "__datafusion_logical_extension_codec__", lambda: session)
        return self._native.catalog(ask())

    def _end(self, statement: str) -> None:
        self._has_cursor_writes = False
        # Another thread's transaction is waited for, since the caller may think it its own.
        if self._native.transactions()[1]:
            self.sql(statement)

    def _one_commit(self) -> AbstractContextManager[object]:
        return self.transaction() if self._autocommit and not self.in_transaction else nullcontext()

    def _note_cursor_write(self) -> None:
        self._has_cursor_writes |= not self.in_transaction


def _close(
    native: _native.Connection, writers: dict[object, _native.Writer], has_opened: bool, pid: int
) -> None:
    # Each step runs even if one before it fails.
    with ExitStack() as steps:
        steps.callback(native.close, has_opened)
        while writers and pid == os.getpid():
            steps.callback(writers.popitem()[1].close)


def _names(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(() if names is None else names)


def _texts(options: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    pairs = ((key, value) for key, value in (options or {}).items() if value is not None)
    return [
        (key, str(value).lower() if type(value) is bool else str(value)) for key, value in pairs
    ]


def _flag(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, Mapping):
        return [f"{flag}={key}={text}" for key, text in _texts(value)]
    return [f"{flag}={each}" for each in (value if isinstance(value, list | tuple) else [value])]
