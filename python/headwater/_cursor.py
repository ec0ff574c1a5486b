"""`Cursor`: statements by PEP 249."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ._errors import InterfaceError, ProgrammingError
from ._parameters import Parameters
from ._result import Result, Row

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

    from ._connection import Connection

Description = tuple[str, str, None, None, int | None, int | None, None]


class Cursor:
    """Runs statements on its connection, and fetches the rows of the last one."""

    lastrowid = None

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        #: How many rows `fetchmany` gives by default.
        self.arraysize = 1
        #: How many rows the last statement wrote or gave, or -1 if that is not known.
        self.rowcount = -1
        self._result: Result | None = None
        self._is_closed = False

    @property
    def description(self) -> list[Description] | None:
        """The name, type, precision and scale of each column, unless there are no rows to fetch."""
        if self._result is None:
            return None
        columns = self._result._answer.columns()
        return [
            (name, kind, None, None, digits, scale, None) for name, kind, digits, scale in columns
        ]

    def execute(self, operation: str, parameters: Parameters | None = None) -> Cursor:
        """Runs a statement, as `Connection.sql` does."""
        self._forget()
        result = self.connection.sql(operation, parameters)
        answer = result._answer
        if answer.count is not None:
            self.rowcount = answer.count
            self.connection._note_cursor_write()
        elif answer.columns():
            self._result = result
            self.rowcount = len(answer) if answer.is_whole else -1
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Cursor:
        """Runs a statement for each set of values. All of them are one commit, or none is."""
        self._forget()
        total = 0
        with self.connection._one_commit():
            for parameters in seq_of_parameters:
                answer = self.connection.sql(operation, parameters)._answer
                total += len(answer) if answer.count is None else answer.count
        self.rowcount = total
        self.connection._note_cursor_write()
        return self

    def fetchone(self) -> Row | None:
        """The next row, or `None` after the last."""
        return self._rows().fetchone()

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next `size` rows, or as many as are left."""
        return self._rows().fetchmany(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        """The rows that are left."""
        return self.fetchmany(sys.maxsize)

    def arrow(self) -> pyarrow.Table:
        """All rows of the last statement as a pyarrow table."""
        return self._rows().arrow()

    def df(self) -> pandas.DataFrame:
        """All rows of the last statement as a pandas frame."""
        return self._rows().df()

    def pl(self) -> polars.DataFrame:
        """All rows of the last statement as a polars frame."""
        return self._rows().pl()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows().__arrow_c_stream__()

    def setinputsizes(self, sizes: Any) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: Any, column: Any = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        """Frees the rows that were not fetched."""
        self._result, self._is_closed = None, True

    def __iter__(self) -> Cursor:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_is_open(self) -> None:
        if self._is_closed:
            raise InterfaceError("the cursor is closed")

    def _forget(self) -> None:
        self._check_is_open()
        self._result, self.rowcount = None, -1

    def _rows(self) -> Result:
        self._check_is_open()
        if self._result is None:
            raise ProgrammingError("the cursor's last statement gave no rows to fetch")
        return self._result
