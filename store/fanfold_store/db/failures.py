"""Which of PostgreSQL's errors pass with time, by their SQLSTATE."""

import asyncpg
from sqlalchemy.exc import SQLAlchemyError

FAILURES = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    SQLAlchemyError,
    OSError,
)

# No statement is at fault, but none that writes can pass until an administrator acts: the disk
# or the memory is full, the disk fails, or the database is read-only.
_CANNOT_WRITE = ("53000", "53100", "53200", "58", "25006")
_NO_PRIVILEGE = "42501"
_PASSING = (
    "08",  # the connection failed
    "25P03",  # the server ended an idle transaction
    "25P04",  # or a long one
    "26",  # a pooler has lost a prepared statement
    "42P05",  # or has kept another client's
    "28",  # a pooler's own login was refused
    "40",  # a deadlock or a serialisation failure
    "53300",  # too many connections
    "55006",  # an object is in use
    "55P03",  # a lock was not granted in time
    "57P",  # the server is stopping or starting
)


def cause_of(failure: BaseException) -> BaseException:
    """The driver's own error, which SQLAlchemy wraps twice."""
    return getattr(getattr(failure, "orig", None), "__cause__", None) or failure


def sqlstate_of(failure: BaseException) -> str:
    return str(getattr(cause_of(failure), "sqlstate", None) or "")


def words_of(failure: BaseException) -> str:
    """Only the first line, since the details of a server's error may quote a row."""
    cause = cause_of(failure)
    words = getattr(cause, "strerror", None) or str(cause).partition("\n")[0] or "no answer"
    return words.rstrip(".")


def stops_writes(failure: BaseException) -> bool:
    sqlstate = sqlstate_of(failure)
    if sqlstate == "54000":
        # The stop before transaction ids wrap around shares its code with a value that is too
        # large. The server may translate its message, but not the name of its source file.
        source = getattr(cause_of(failure), "server_source_filename", None)
        return source in ("varsup.c", "multixact.c") or "wraparound" in words_of(failure)
    return sqlstate.startswith(_CANNOT_WRITE)


def needs_administrator(failure: BaseException) -> bool:
    """For Fanfold's own statements, where a missing privilege is no fault of any record."""
    return stops_writes(failure) or sqlstate_of(failure) == _NO_PRIVILEGE


def is_transient(failure: BaseException) -> bool:
    """An error with no SQLSTATE comes from the network."""
    sqlstate = sqlstate_of(failure)
    return not sqlstate or sqlstate.startswith(_PASSING) or stops_writes(failure)
