"""Enqueueing on a caller's connection. Nothing here commits or rolls back a transaction."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Sequence

from tplqueue.contracts import NewRun
from tplqueue_adapters.caches.postgres._drivers import fetch_value, fetch_value_async
from tplqueue_adapters.caches.postgres._frameworks import beneath, beneath_async
from tplqueue_adapters.caches.postgres._inserting import INSERT_AS_BYTES, MOST_BYTES, insert_parameters, inserted_ids

# Names and addresses differ behind a pooler, and a copy of a database holds whatever id we might store in it.
# It is a number, since psycopg gives text as bytes on some connections.
IDENTITY = """
    SELECT (date_part('epoch', pg_postmaster_start_time()) * 1e6)::bigint # (oid::bigint << 31)
    FROM pg_database WHERE datname = current_database()
"""
_MOST_JOBS = 100_000


class Borrower:
    """Checks each connection once, by a query that cannot fail in another database and so spoil its transaction."""

    def __init__(self, where: object) -> None:
        self._where = where
        self._identity: int | None = None
        self._checked: weakref.WeakSet[object] = weakref.WeakSet()

    def insert(self, runs: Sequence[NewRun], connection: object, own: Callable[[], int]) -> list[str]:
        with beneath(connection) as driver:
            parameters = _parameters(runs)
            if driver not in self._checked:
                self._check(driver, fetch_value(driver, IDENTITY, (), self._where), own)
            return inserted_ids(runs, fetch_value(driver, INSERT_AS_BYTES, parameters, self._where), self._where)

    async def insert_async(self, runs: Sequence[NewRun], connection: object, own: Callable[[], int]) -> list[str]:
        async with beneath_async(connection) as driver:
            parameters = _parameters(runs)
            if driver not in self._checked:
                identity = await fetch_value_async(driver, IDENTITY, (), self._where)
                await asyncio.to_thread(self._check, driver, identity, own)
            answer = await fetch_value_async(driver, INSERT_AS_BYTES, parameters, self._where)
            return inserted_ids(runs, answer, self._where)

    def _check(self, connection: object, identity: int | None, own: Callable[[], int]) -> None:
        if identity != self._identity:  # as it also is after the server has restarted
            self._identity = own()
        if identity != self._identity:
            raise ValueError(f"connection= must lead to the cache's own database, {self._where}, and this one does not")
        with contextlib.suppress(
            TypeError
        ):  # an asyncpg pool's proxy takes no weak reference, and is checked each time
            self._checked.add(connection)


def _parameters(runs: Sequence[NewRun]) -> Sequence[bytes]:
    if (parameters := insert_parameters(runs, _MOST_JOBS)) is None:
        raise ValueError(
            f"one enqueue with connection= takes at most {_MOST_JOBS:,} jobs and {MOST_BYTES >> 20} MiB; "
            "enqueue in parts, or enqueue one job that returns the graph"
        )
    *texts, blobs = parameters
    return [*map(str.encode, texts), blobs]
