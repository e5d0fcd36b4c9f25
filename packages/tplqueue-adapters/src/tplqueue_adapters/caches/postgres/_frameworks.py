"""Finding the driver's connection beneath SQLAlchemy's and Django's, without importing either.

Neither sees our statement, so each is told what it would have learnt from a statement of its own.
"""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from tplqueue import CacheError
from tplqueue_adapters.caches.postgres._drivers import is_asyncpg, is_closed, is_instance


@contextlib.contextmanager
def beneath(connection: Any) -> Iterator[object]:
    """Lend the driver's connection, in a transaction that its owner knows of. Anything else is given as it is."""
    if is_instance(connection, "sqlalchemy.orm", "Session", "scoped_session"):
        connection = connection.connection()
    if is_instance(connection, "sqlalchemy.engine", "Connection"):
        if not connection.in_transaction():  # or its `commit()` would do nothing
            connection.begin()
        driver = connection.connection.driver_connection
        try:
            yield driver
        except CacheError as error:
            if is_closed(driver):
                connection.invalidate(error)
            raise
    elif is_instance(connection, "django.db.backends.base.base", "BaseDatabaseWrapper") or is_instance(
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
    if is_instance(connection, "sqlalchemy.ext.asyncio", "AsyncSession", "async_scoped_session"):
        connection = await connection.connection()
    if is_instance(connection, "sqlalchemy.ext.asyncio", "AsyncConnection"):
        if not connection.in_transaction():
            await connection.begin()
        driver = (await connection.get_raw_connection()).driver_connection
        if is_asyncpg(driver) and not driver.is_in_transaction():
            # SQLAlchemy sends asyncpg's BEGIN with its own first statement. Ours would commit by itself before that.
            await connection.exec_driver_sql("SELECT 1")
        try:
            yield driver
        except CacheError as error:
            if is_closed(driver):
                await connection.invalidate(error)
            raise
    else:
        yield connection
