"""Enqueueing on a caller's connection. Nothing here commits or rolls back a transaction."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence

import psycopg
from psycopg.rows import scalar_row

from tplqueue.contracts import NewRun
from tplqueue_adapters.caches.postgres._errors import from_driver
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
            return self._insert(runs, driver, own)

    async def insert_async(self, runs: Sequence[NewRun], connection: object, own: Callable[[], int]) -> list[str]:
        async with beneath_async(connection) as driver:
            return await self._insert_async(runs, driver, own)

    def _insert(self, runs: Sequence[NewRun], connection: object, own: Callable[[], int]) -> list[str]:
        if not isinstance(connection, psycopg.Connection):
            raise _not_a("Connection", connection)
        parameters = _parameters(runs)
        with self._explaining(), psycopg.RawCursor(connection, row_factory=scalar_row) as cursor:
            if connection not in self._checked:
                self._check(connection, cursor.execute(IDENTITY, prepare=False).fetchone(), own)
            return inserted_ids(
                runs, cursor.execute(INSERT_AS_BYTES, parameters, prepare=False).fetchone(), self._where
            )

    async def _insert_async(self, runs: Sequence[NewRun], connection: object, own: Callable[[], int]) -> list[str]:
        if not isinstance(connection, psycopg.AsyncConnection):
            raise _not_a("AsyncConnection", connection)
        parameters = _parameters(runs)
        with self._explaining():
            async with psycopg.AsyncRawCursor(connection, row_factory=scalar_row) as cursor:
                if connection not in self._checked:
                    await cursor.execute(IDENTITY, prepare=False)
                    await asyncio.to_thread(self._check, connection, await cursor.fetchone(), own)
                await cursor.execute(INSERT_AS_BYTES, parameters, prepare=False)
                return inserted_ids(runs, await cursor.fetchone(), self._where)

    def _check(self, connection: object, identity: int | None, own: Callable[[], int]) -> None:
        if identity != self._identity:  # as it also is after the server has restarted
            self._identity = own()
        if identity != self._identity:
            raise ValueError(f"connection= must lead to the cache's own database, {self._where}, and this one does not")
        self._checked.add(connection)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise from_driver(self._where, error) from error


def _parameters(runs: Sequence[NewRun]) -> Sequence[object]:
    if (parameters := insert_parameters(runs, _MOST_JOBS)) is None:
        raise ValueError(
            f"one enqueue with connection= takes at most {_MOST_JOBS:,} jobs and {MOST_BYTES >> 20} MiB; "
            "enqueue in parts, or enqueue one job that returns the graph"
        )
    *texts, blobs = parameters
    return [*map(str.encode, texts), blobs]


def _not_a(wanted: str, connection: object) -> TypeError:
    if isinstance(connection, psycopg.AsyncConnection):
        advice = "use `await client.aenqueue(...)`"
    elif isinstance(connection, psycopg.Connection):
        advice = "use `client.enqueue(...)`"
    else:
        advice = (
            "over psycopg 3, `enqueue` also takes Django's `connection` or SQLAlchemy's `Connection` or `Session`, "
            "and `aenqueue` SQLAlchemy's `AsyncConnection` or `AsyncSession`"
        )
    kind = f"{type(connection).__module__}.{type(connection).__qualname__}"
    return TypeError(f"connection= must be a psycopg 3 {wanted}, not a {kind}; {advice}")
