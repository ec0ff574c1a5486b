"""`Result`: the rows of a statement, in whichever form the caller wants them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _display, _pandas
from ._errors import require
from ._native import Answer

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row: TypeAlias = tuple[Any, ...]


class Result:
    """The rows of a statement. It shows as a table, and is an Arrow stream.

    It can be read again and again. A short result is kept, and a long one is streamed each time
    from the same versions of its tables.
    """

    def __init__(self, answer: Answer, owner: object) -> None:
        self._answer = answer
        # A connection closes once nothing refers to it.
        self._owner = owner
        self._fetching: Iterator[Row] | None = None

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return [name for name, *_ in self._answer.columns()]

    @property
    def types(self) -> list[str]:
        """The SQL type of each column, such as `BIGINT` or `ARRAY`."""
        return [kind for _, kind, *_ in self._answer.columns()]

    def rows(self) -> Iterator[Row]:
        """Streams tuples of ordinary Python values."""
        for batch in self._answer.reader():
            yield from batch.tuples()

    def fetchone(self) -> Row | None:
        """The next row, or `None` after the last."""
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int = 1) -> list[Row]:
        """The next `size` rows, or as many as are left."""
        self._fetching = self._fetching or _Fetching(self.rows())
        return list(islice(self._fetching, size))

    def fetchall(self) -> list[Row]:
        """All rows that `fetchone` and `fetchmany` have not given."""
        if self._answer.is_whole and not self._fetching:
            return self._answer.tuples()
        return list(self._fetching or self.rows())

    def arrow(self) -> pyarrow.Table:
        """All rows as a pyarrow table."""
        return _table(self._answer.collect())

    def df(self) -> pandas.DataFrame:
        """All rows as a pandas frame. Whole numbers stay whole beside a NULL."""
        require("pandas", "df()")
        answer = self._answer.collect()
        return _pandas.from_arrow(_table(answer), answer.values)

    def pl(self) -> polars.DataFrame:
        """All rows as a polars frame."""
        polars = require("polars", "pl()")
        return polars.DataFrame(_ForPolars(self._answer.collect()))

    def __iter__(self) -> Iterator[pyarrow.RecordBatch]:
        """Streams pyarrow batches."""
        for batch in self._answer.reader():
            yield from _table(batch).to_batches()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._answer.stream(False)

    def __arrow_c_schema__(self) -> object:
        return self._answer.schema()

    def show(self) -> None:
        """Prints the first rows."""
        print(self)

    def __repr__(self) -> str:
        # A notebook keeps what it has shown for good.
        self._answer.pause()
        return _display.as_text(self._answer)

    def _repr_html_(self) -> str | None:
        return _display.as_html(self._answer)


class _Fetching(Iterator[Row]):
    """Fails again after a failure, where a generator would seem to have ended."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self._rows = rows
        self._failure: BaseException | None = None

    def __next__(self) -> Row:
        if self._failure:
            raise self._failure
        try:
            return next(self._rows)
        except StopIteration:
            raise
        except BaseException as failure:
            self._failure = failure
            raise


class _ForPolars:
    """A stream in the types that polars keeps."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._answer.stream(True)


def _table(answer: Answer) -> pyarrow.Table:
    pyarrow = require("pyarrow", "this form of a result")
    return pyarrow.RecordBatchReader.from_stream(Result(answer, None)).read_all()
