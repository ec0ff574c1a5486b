"""Apache Paimon tables from Python, in SQL and data frames, with no JVM.

    db = headwater.connect("./warehouse")
    db.write("orders", frame, primary_key=["id"])
    db.sql("SELECT * FROM orders WHERE id = $1", [7]).fetchall()

The module is also a PEP 249 driver.
"""

from ._changes import Change
from ._connection import Connection, IngestSummary, connect
from ._cursor import Cursor
from ._errors import (
    AlreadyExistsError,
    CommitUnknownError,
    ConflictError,
    ConstraintError,
    CorruptError,
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotFoundError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    ResourcesError,
    StorageError,
    Warning,
)
from ._native import VERSION
from ._result import Result
from ._types import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Date,
    DateFromTicks,
    Interval,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
)
from ._writer import Writer

__version__ = VERSION

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "AlreadyExistsError",
    "Binary",
    "Change",
    "CommitUnknownError",
    "ConflictError",
    "Connection",
    "ConstraintError",
    "CorruptError",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "IngestSummary",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "Interval",
    "NotFoundError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "ResourcesError",
    "Result",
    "StorageError",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "Writer",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]
