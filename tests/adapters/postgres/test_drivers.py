"""Enqueueing on connections of asyncpg and psycopg2, raw and through SQLAlchemy and Django."""

import asyncio
import contextlib
import inspect
import subprocess
import sys

import asyncpg
import psycopg2
import pytest
import sqlalchemy
from psycopg2.extras import RealDictCursor
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from tests.adapters.postgres.support import PATIENCE, Echo, sql, stored_runs, worker
from tests.adapters.postgres.test_frameworks import DJANGO
from tplqueue import CacheError, CacheUnavailable, DuplicateKey

WAYS = [
    "psycopg2",
    "psycopg2 engine",
    "psycopg2 session",
    "asyncpg",
    "asyncpg pool",
    "asyncpg engine",
    "asyncpg session",
]


class Caller:
    """An application's connection, with one async face for every driver."""

    def __init__(self, client, connection, is_async):
        self.client, self.connection, self.is_async = client, connection, is_async

    async def enqueue(self, payload, **options):
        enqueue = self.client.aenqueue if self.is_async else self.client.enqueue
        return await awaited(enqueue(payload, connection=self.connection, **options))

    async def end(self, how):
        if isinstance(self.connection, asyncpg.Connection):
            await self.connection.execute(f"{how}; BEGIN")
        else:
            await awaited(getattr(self.connection, how)())


async def awaited(value):
    return await value if inspect.isawaitable(value) else value


@contextlib.asynccontextmanager
async def connected(way, url, client, autocommit=False):
    driver, _, through = way.partition(" ")
    options = {"poolclass": sqlalchemy.NullPool} | ({"isolation_level": "AUTOCOMMIT"} if autocommit else {})
    named = url.replace("postgresql:", f"postgresql+{driver}:")
    async with contextlib.AsyncExitStack() as stack:
        if way == "psycopg2":
            connection = stack.enter_context(contextlib.closing(psycopg2.connect(url, cursor_factory=RealDictCursor)))
            connection.autocommit = autocommit
        elif driver == "psycopg2":
            engine = sqlalchemy.create_engine(named, **options)
            connection = stack.enter_context(Session(engine) if through == "session" else engine.connect())
        elif through in ("engine", "session"):
            engine = create_async_engine(named, **options)
            opened = AsyncSession(engine) if through == "session" else engine.connect()
            connection = await stack.enter_async_context(opened)
        else:
            if through == "pool":
                pool = await stack.enter_async_context(asyncpg.create_pool(url, min_size=1))
                connection = await stack.enter_async_context(pool.acquire())
            else:
                stack.push_async_callback((connection := await asyncpg.connect(url)).close)
            if not autocommit:
                await connection.execute("BEGIN")
        yield Caller(client, connection, driver == "asyncpg")


@pytest.fixture(params=WAYS)
async def caller(request, postgres_url, client):
    async with connected(request.param, postgres_url, client) as caller:
        yield caller


async def test_a_run_rolls_back_and_commits_with_its_transaction_which_a_taken_key_does_not_spoil(caller, postgres_url):
    for _ in range(2):  # the second time, the connection has been checked, and ours is its only statement
        await caller.enqueue(Echo(), key="k")
        assert stored_runs(postgres_url) == []
        await caller.end("rollback")
    run_id = await caller.enqueue(Echo(), key="k")
    assert await caller.enqueue(Echo(), key="k") == run_id
    with pytest.raises(DuplicateKey):
        await caller.enqueue(Echo(), key="k", if_exists="raise")
    await caller.end("commit")
    assert stored_runs(postgres_url) == [run_id]


async def test_the_commit_wakes_a_worker_and_any_text_arrives_whole(caller, postgres_url):
    text = "100% %s $1 \\x00 'żółć' " * 20
    async with worker(postgres_url, pulse=10 * PATIENCE) as queue, asyncio.timeout(PATIENCE):
        await (await queue.enqueue(Echo()))
        run_id = await caller.enqueue(Echo(text), key=text[:30], name=text)
        await caller.end("commit")
        assert await asyncio.to_thread(caller.client.result, run_id, PATIENCE / 2) == text


async def test_the_wrong_one_of_enqueue_and_aenqueue_is_refused(caller, postgres_url):
    caller.is_async = not caller.is_async
    with pytest.raises(
        TypeError, match="`enqueue` also takes|client.enqueue" if caller.is_async else "client.aenqueue"
    ):
        await caller.enqueue(Echo())
    assert stored_runs(postgres_url) == []


@pytest.mark.parametrize("way", WAYS)
async def test_in_autocommit_an_enqueue_commits_by_itself(way, postgres_url, client):
    async with connected(way, postgres_url, client, autocommit=True) as caller:
        assert [await caller.enqueue(Echo())] == stored_runs(postgres_url)


@pytest.mark.parametrize("way", ["psycopg2", "asyncpg", "asyncpg pool"])
async def test_a_connection_to_another_database_is_refused(way, postgres_url, client):
    async with connected(way, postgres_url.rpartition("/")[0] + "/postgres", client) as caller:
        with pytest.raises(ValueError, match="the cache's own database"):
            await caller.enqueue(Echo())


@pytest.mark.parametrize("way", ["psycopg2", "psycopg2 session", "asyncpg", "asyncpg session"])
async def test_a_dropped_connection_is_an_outage(way, postgres_url, client):
    async with connected(way, postgres_url, client) as caller:
        await caller.enqueue(Echo())
        idle = "datname = current_database() AND state = 'idle in transaction'"
        sql(postgres_url, f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {idle}")
        with pytest.raises(CacheUnavailable):
            await caller.enqueue(Echo())


@pytest.mark.parametrize("way", ["psycopg2", "asyncpg"])
async def test_a_statement_that_fails_has_the_drivers_exception_as_its_cause(way, postgres_url, client):
    async with connected(way, postgres_url, client) as caller:
        await caller.enqueue(Echo())
        await caller.end("commit")
        sql(postgres_url, "ALTER TABLE tplqueue.jobs ADD CONSTRAINT no_more CHECK (false) NOT VALID")
        with pytest.raises(CacheError, match="no_more") as caught:
            await caller.enqueue(Echo())
    assert type(caught.value) is CacheError
    assert type(caught.value.__cause__).__module__.startswith(way)


# Django takes psycopg2 only where it cannot import psycopg.
ON_PSYCOPG2 = """
import sys
sys.modules["psycopg"] = None
from django.db.backends.postgresql import base
assert base.Database.__name__ == "psycopg2"
del sys.modules["psycopg"]
"""


def test_djangos_atomic_commits_and_rolls_back_a_run_on_psycopg2(postgres_url, pytestconfig):
    command = [sys.executable, "-c", ON_PSYCOPG2 + DJANGO, postgres_url]
    process = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert stored_runs(postgres_url) == [process.stdout.strip()]
