"""PEP 249's exceptions, and below them one for each thing that a caller can do next."""

import builtins
import sys
from importlib import import_module
from typing import Any


class Warning(builtins.Warning):
    """Something was probably not what the caller meant."""


class Error(Exception):
    """Any failure of headwater. `table` and `column` name what it is about, where it is known."""

    table: str | None = None
    column: str | None = None

    # A traceback then shows the name that catches it.
    __module__ = "headwater"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = Error.__module__


class InterfaceError(Error):
    """The connection, cursor or writer is closed, or belongs to another process."""


class DatabaseError(Error):
    """Any failure of a statement."""


class DataError(DatabaseError):
    """A value cannot cross between Python and SQL as it is."""


class IntegrityError(DatabaseError):
    """A row does not suit its table."""


class InternalError(DatabaseError):
    """A fault in headwater itself. Please report it."""


class NotSupportedError(DatabaseError):
    """Do without the feature that the message names."""


class OperationalError(DatabaseError):
    """A sound request failed."""


class ProgrammingError(DatabaseError):
    """Correct the request."""


class AlreadyExistsError(ProgrammingError):
    """Use another name."""


class NotFoundError(ProgrammingError):
    """Create what is missing."""


class ConstraintError(IntegrityError, DataError):
    """A row fails a `NOT NULL` or a `CHECK`, or does not fit its column. Nothing was written."""


class ConflictError(OperationalError):
    """Another writer got in the way, and nothing was changed. Try again."""


class CommitUnknownError(OperationalError):
    """The write may have committed. Look at the table before you try again."""


class CorruptError(OperationalError):
    """Restore the file that the message names."""


class ResourcesError(OperationalError):
    """Raise the memory limit, or ask for less."""


class StorageError(OperationalError):
    """Try again once the disk or the store is back."""


def in_column(name: str, why: object) -> ConstraintError:
    error = ConstraintError(f"column '{name}': {why}")
    error.column = name
    return error


def require(module: str, purpose: str) -> Any:
    """Imports a package that only some calls need."""
    try:
        return sys.modules.get(module) or import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {module}: pip install {module}") from error
