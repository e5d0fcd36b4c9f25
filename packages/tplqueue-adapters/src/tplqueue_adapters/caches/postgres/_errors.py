"""Naming what goes wrong with PostgreSQL, and whether it may pass."""

import re

import psycopg
from psycopg.pq import DiagnosticField
from psycopg.pq.abc import PGresult

from tplqueue import CacheError, CacheUnavailable
from tplqueue_adapters.caches._sql.formats import wrong_format
from tplqueue_adapters.caches.postgres._dialect import CONFLICT, NEWER_FORMAT

# Lost connections, rollbacks, full disks, shutdowns and I/O; a standby, an idle transaction ended, a lock not granted.
_PASSING = ("08", "40", "53", "57", "58", "25006", "25P03", "55P03")
# One code covers limits that no retry gets past, such as the size of a value, and two that pass: the notification queue
# is full, which is worded with NOTIFY in every language, or the routines that give out ids are waiting for a vacuum.
_LIMIT_EXCEEDED = "54000"
_WAITING_FOR_VACUUM = ("GetNewTransactionId", "GetNewMultiXactId")
_BAD_CAST = "22P02"
_OUR_MEMORY = re.compile(
    "out of memory for query result|cannot allocate memory for (in|out)put buffer"
)  # libpq's words
# A failure to connect comes with no code, so only its words tell a mistake in the URL from an outage.
_MISTAKES = re.compile(
    r"authentication failed|no password supplied|no pg_hba\.conf entry|not permitted to log in|permission denied for"
    r"|does not exist|no such (database|user)|invalid \w+ value|SSL was required|certificate verify failed"
)


def explained(where: object, code: str | None, message: str, routine: str | None = None) -> CacheError:
    """Build the error for an SQLSTATE. Having none means that the connection failed.

    If this process has no memory for an answer, raise `MemoryError`. That is no outage to wait out.
    """
    if code is None and _OUR_MEMORY.search(message):
        raise MemoryError(f"{where}: {' '.join(message.split())}")
    if code == _BAD_CAST and (newer := re.search(rf"{NEWER_FORMAT}(\d+)", message)):
        return wrong_format(int(newer[1]), f"the store in {where}")
    if code == _LIMIT_EXCEEDED:
        passes = "NOTIFY" in message or routine in _WAITING_FOR_VACUUM
    else:
        passes = code is None or code.startswith(_PASSING)
    kind = CacheUnavailable if passes else CacheError
    return kind(f"{where}: {' '.join(message.split())}")


def from_driver(where: object, error: psycopg.Error) -> CacheError:
    """Translate one of psycopg's exceptions."""
    code = error.sqlstate or (None if isinstance(error, psycopg.OperationalError) else "")
    return explained(where, code, error.diag.message_primary or str(error), error.diag.source_function)


def is_conflict(failure: PGresult) -> bool:
    """Whether a statement failed on purpose, because a row that it was to change had changed."""
    code, message = map(failure.error_field, (DiagnosticField.SQLSTATE, DiagnosticField.MESSAGE_PRIMARY))
    return code == _BAD_CAST.encode() and CONFLICT.encode() in (message or b"")


def is_mistake(error: CacheError) -> bool:
    """Whether the user, the password, the database or an option was turned down, which waiting will not change."""
    return _MISTAKES.search(str(error)) is not None
