"""Running one statement on a caller's connection, whichever driver made it. Only psycopg 3 is imported."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.rows import scalar_row

from tplqueue_adapters.caches.postgres._errors import explained, from_driver


def is_instance(connection: object, module: str, *classes: str) -> bool:
    """Check against classes of a module that, if nobody has imported it, has no instances."""
    return any(isinstance(connection, getattr(sys.modules.get(module), name, ())) for name in classes)


def is_asyncpg(connection: object) -> bool:
    return is_instance(connection, "asyncpg", "Connection")  # as a pool's proxy also claims to be


def _blocks(connection: Any) -> bool:
    is_psycopg2 = is_instance(connection, "psycopg2.extensions", "connection") and not connection.async_
    return is_psycopg2 or isinstance(connection, psycopg.Connection)


def _is_async(connection: object) -> bool:
    return is_asyncpg(connection) or isinstance(connection, psycopg.AsyncConnection)


def is_closed(connection: Any) -> bool:
    return bool(connection.is_closed() if is_asyncpg(connection) else connection.closed)


def fetch_value(connection: Any, statement: str, parameters: Sequence[bytes], where: object) -> Any:
    """Return the one value that a statement gives. Its parameters are `$1`, `$2` and so on, once each and in order."""
    if not _blocks(connection):
        raise _not_a("psycopg or psycopg2", connection)
    if not isinstance(connection, psycopg.Connection):
        return _from_psycopg2(connection, statement, parameters, where)
    try:
        with psycopg.RawCursor(connection, row_factory=scalar_row) as cursor:
            return cursor.execute(statement, parameters, prepare=False).fetchone()
    except psycopg.Error as error:
        raise from_driver(where, error) from error


async def fetch_value_async(connection: Any, statement: str, parameters: Sequence[bytes], where: object) -> Any:
    if not _is_async(connection):
        raise _not_a("async psycopg or asyncpg", connection)
    if is_asyncpg(connection):
        return await _from_asyncpg(connection, statement, parameters, where)
    try:
        async with psycopg.AsyncRawCursor(connection, row_factory=scalar_row) as cursor:
            await cursor.execute(statement, parameters, prepare=False)
            return await cursor.fetchone()
    except psycopg.Error as error:
        raise from_driver(where, error) from error


def _from_psycopg2(connection: Any, statement: str, parameters: Sequence[bytes], where: object) -> Any:
    psycopg2 = sys.modules["psycopg2"]
    try:
        with connection.cursor(cursor_factory=psycopg2.extensions.cursor) as cursor:  # its own may give dicts
            cursor.execute(re.sub(r"\$\d+", "%s", statement), parameters)
            (value,) = cursor.fetchone()
    except psycopg2.Error as error:
        code = error.pgcode or (None if connection.closed else "")
        raise explained(where, code, error.diag.message_primary or str(error), error.diag.source_function) from error
    return bytes(value) if isinstance(value, memoryview) else value


async def _from_asyncpg(connection: Any, statement: str, parameters: Sequence[bytes], where: object) -> Any:
    asyncpg = sys.modules["asyncpg"]
    try:
        return await connection.fetchval(statement, *parameters)
    except asyncpg.PostgresError as error:
        raise explained(where, error.sqlstate, str(error), error.server_source_function) from error
    except (asyncpg.InterfaceError, asyncpg.InternalClientError, OSError) as error:
        code = None if isinstance(error, OSError) or connection.is_closed() else ""
        raise explained(where, code, str(error) or type(error).__name__) from error


def _not_a(wanted: str, connection: object) -> TypeError:
    if _is_async(connection) or is_instance(
        connection, "sqlalchemy.ext.asyncio", "AsyncConnection", "AsyncSession", "async_scoped_session"
    ):
        advice = "use `await client.aenqueue(...)`, or `awake`"
    elif _blocks(connection):
        advice = "use `client.enqueue(...)`, or `wake`"
    else:
        advice = (
            "over those drivers, `enqueue` also takes Django's `connection` or SQLAlchemy's `Connection` or `Session`, "
            "and `aenqueue` SQLAlchemy's `AsyncConnection` or `AsyncSession`"
        )
    kind = f"{type(connection).__module__}.{type(connection).__qualname__}"
    return TypeError(f"connection= must be a connection of {wanted}, not a {kind}; {advice}")
