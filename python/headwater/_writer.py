"""`Writer`: many frames into one table, with the offsets of their source."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _frames, _native
from ._errors import InterfaceError
from ._progress import Progress

if TYPE_CHECKING:
    from ._connection import Connection


class Writer:
    """Writes to one table, outside any transaction. Threads may share it.

    In a realtime table each `write` is durable when it returns. In another, the writes since the
    last `commit` become so together. A `with` block closes it, or aborts it after an exception.
    """

    def __init__(self, connection: Connection, table: str, source: str | None) -> None:
        self._connection = connection
        self._table = table
        # The connection holds it, so that it is committed even if this object is forgotten.
        self._key = object()
        connection._writers[self._key] = connection._native.writer(table, source)

    @property
    def offset(self) -> int | None:
        """The last offset of the source that is durable. Resume after it."""
        return self._open().offset()

    @property
    def offsets(self) -> dict[str, int]:
        """The last durable offset of each key."""
        return self._open().keyed_offsets()

    def write(
        self,
        data: Any,
        *,
        offset: int | None = None,
        offsets: Mapping[Any, int] | None = None,
        kinds: Iterable[str] | None = None,
    ) -> None:
        """Adds rows, of any form that `Connection.write` takes. They must fit in memory.

        Args:
            offset: That of the last record that the rows cover. It must be above the one before.
            offsets: The same for each of several sequences, such as the partitions of a topic.
            kinds: `+I`, `-U`, `+U` or `-D` for each row.
        """
        writer = self._open()
        with Progress() as progress:
            rows = _frames.read(self._connection._native, data, self._table, progress)
        keyed = {str(key): at for key, at in (offsets or {}).items()}
        writer.write(rows, None if kinds is None else list(kinds), offset, keyed)

    def commit(self) -> None:
        """Makes all that was written durable and visible, with its offsets."""
        self._open().commit()

    def flush(self) -> None:
        """Commits, and puts a realtime table's rows in a snapshot, where other engines see them."""
        self._open().flush()

    def close(self) -> None:
        """Flushes, and waits for the maintenance that follows."""
        if writer := self._connection._writers.pop(self._key, None):
            writer.close()

    def abort(self) -> None:
        """Ends the writer, and discards what is not committed."""
        self._connection._writers.pop(self._key, None)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.abort() if failure else self.close()

    def _open(self) -> _native.Writer:
        if writer := self._connection._writers.get(self._key):
            return writer
        raise InterfaceError(f"the writer of {self._table} is closed")
