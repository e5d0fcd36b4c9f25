"""Finding the driver's connection beneath SQLAlchemy's and Django's, without importing either.

Neither sees our statement, so each is told what it would have learnt from a statement of its own.
"""

import contextlib
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from tplqueue import CacheError


@contextlib.contextmanager
def beneath(connection: Any) -> Iterator[object]:
    """Lend the driver's connection, in a transaction that its owner knows of. Anything else is given as it is."""
    if _is(connection, "sqlalchemy.orm", "Session", "scoped_session"):
        connection = connection.connection()
    if _is(connection, "sqlalchemy.engine", "Connection"):
        if not connection.in_transaction():  # or its `commit()` would do nothing
            connection.begin()
        driver = connection.connection.driver_connection
        try:
            yield driver
        except CacheError as error:
            if driver.closed:
                connection.invalidate(error)
            raise
    elif _is(connection, "django.db.backends.base.base", "BaseDatabaseWrapper") or _is(
        connection, "django.utils.connection", "ConnectionProxy"
    ):
        connection.validate_no_broken_transaction()
        connection.cursor().close()  # which connects, and first runs the health check if one is due
        try:
            yield connection.connection
        except CacheError:
            connection.errors_occurred = True  # so Django tests the connection when the request ends
            raise
    else:
        yield connection


@contextlib.asynccontextmanager
async def beneath_async(connection: Any) -> AsyncIterator[object]:
    if _is(connection, "sqlalchemy.ext.asyncio", "AsyncSession", "async_scoped_session"):
        connection = await connection.connection()
    if _is(connection, "sqlalchemy.ext.asyncio", "AsyncConnection"):
        if not connection.in_transaction():
            await connection.begin()
        driver = (await connection.get_raw_connection()).driver_connection
        try:
            yield driver
        except CacheError as error:
            if driver.closed:
                await connection.invalidate(error)
            raise
    else:
        yield connection


def _is(connection: object, module: str, *classes: str) -> bool:
    return any(isinstance(connection, getattr(sys.modules.get(module), name, ())) for name in classes)
