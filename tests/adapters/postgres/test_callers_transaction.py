"""Enqueueing with `connection=`."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row

from tests.adapters.postgres.support import Echo, eventually, fan_in, sql, stored_runs, worker
from tplqueue import CacheError, CacheUnavailable, Client, DataJobRoot, DuplicateKey, QueueFull
from tplqueue_adapters.caches.postgres import _borrowed

KINDS = {
    "plain": {},
    "dict rows": {"row_factory": dict_row},
    "client cursors": {"cursor_factory": psycopg.ClientCursor},
    "bytes for text": {"client_encoding": "SQL_ASCII"},
    "no search path": {"options": "-c search_path= -c default_transaction_isolation=serializable"},
}


def is_unspoilt(connection):
    return connection.info.transaction_status is TransactionStatus.INTRANS


@pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
def test_a_rollback_gives_no_run_and_a_commit_gives_one_and_never_earlier(client, postgres_url, options):
    with psycopg.connect(postgres_url, **options) as connection:
        client.enqueue(fan_in(3), key="żółć", connection=connection)
        connection.rollback()
        assert stored_runs(postgres_url) == []
        run_id = client.enqueue(fan_in(3), key="żółć", connection=connection)
        assert stored_runs(postgres_url) == []
        connection.commit()
    assert stored_runs(postgres_url) == [run_id]
    assert client.enqueue(Echo(), key="żółć") == run_id


async def test_an_async_connection_does_the_same_and_its_commit_wakes_a_worker(client, postgres_url):
    async with worker(postgres_url, pulse=3600) as queue:
        async with await psycopg.AsyncConnection.connect(postgres_url, row_factory=dict_row) as connection:
            await client.aenqueue(Echo(1), connection=connection)
            await connection.rollback()
            ids = await client.aenqueue_many([Echo(2), fan_in(4)], connection=connection)
            assert stored_runs(postgres_url) == []
        assert stored_runs(postgres_url) == ids
        assert [await (await queue.get(run_id)) for run_id in ids] == [2, 6]


def test_in_autocommit_an_enqueue_commits_by_itself_unless_a_block_is_open(client, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        first = client.enqueue(Echo(), connection=connection)
        assert stored_runs(postgres_url) == [first]
        with connection.transaction():
            second = client.enqueue(Echo(), connection=connection)
            with connection.transaction(force_rollback=True):  # a savepoint
                client.enqueue(Echo(), connection=connection)
        with connection.transaction(force_rollback=True), connection.pipeline():
            client.enqueue(Echo(), connection=connection)
    assert stored_runs(postgres_url) == [first, second]


def test_a_graph_can_be_enqueued_again_after_a_rollback_and_is_never_stored_twice(client, connection, postgres_url):
    root = fan_in(2)
    client.enqueue(root, key="k", connection=connection)
    connection.rollback()
    for _ in range(2):
        assert client.enqueue(root, key="k", if_exists="raise", connection=connection) == root.id
        connection.commit()
    assert sql(postgres_url, "SELECT run_id FROM tplqueue.jobs") == [root.id] * 3


def test_the_store_is_made_apart_from_a_transaction_that_began_before_it(client, connection, postgres_url):
    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    settings = set(connection.execute("SELECT name, setting FROM pg_settings"))
    client.enqueue(Echo(), connection=connection)
    assert set(connection.execute("SELECT name, setting FROM pg_settings")) >= settings
    connection.rollback()
    assert stored_runs(postgres_url) == []


def test_a_taken_key_stores_nothing_of_its_batch_and_leaves_the_transaction_usable(client, connection, postgres_url):
    holder = client.enqueue(Echo(), key="m")
    before = client.enqueue(Echo(), connection=connection)
    batch = [DataJobRoot(Echo(), key=key) for key in ("a", None, "m", "z")]
    with pytest.raises(DuplicateKey) as caught:
        client.enqueue_many(batch, if_exists="raise", connection=connection)
    assert (caught.value.key, caught.value.run_id) == ("m", holder)
    after = client.enqueue(Echo(), connection=connection)
    connection.commit()
    assert stored_runs(postgres_url) == [holder, before, after]
    assert sql(postgres_url, "SELECT name FROM tplqueue.marks") == ["m"]


@pytest.mark.parametrize("commits", [True, False])
async def test_a_key_in_an_open_transaction_goes_to_the_next_producer_only_on_rollback(
    client, connection, postgres_url, commits
):
    first = client.enqueue(Echo(), key="k", connection=connection)
    with psycopg.connect(postgres_url, autocommit=True) as other, ThreadPoolExecutor(1) as thread:
        second = thread.submit(client.enqueue, Echo(), key="k", connection=other)
        await eventually(lambda: sql(postgres_url, "SELECT pid FROM pg_locks WHERE NOT granted"))
        connection.commit() if commits else connection.rollback()
        assert (second.result() == first) is commits
    assert stored_runs(postgres_url) == [second.result()]


def test_a_key_taken_since_a_repeatable_read_began_is_a_serialization_failure(client, connection):
    client.now()
    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    holder = client.enqueue(Echo(), key="k")
    with pytest.raises(CacheUnavailable) as caught:
        client.enqueue(Echo(), key="k", connection=connection)
    assert isinstance(caught.value.__cause__, psycopg.errors.SerializationFailure)
    connection.rollback()
    assert client.enqueue(Echo(), key="k", connection=connection) == holder


async def test_another_database_is_refused_with_its_transaction_unspoilt(client, postgres, postgres_url):
    with psycopg.connect(postgres.url()) as other:
        for _ in range(2):
            with pytest.raises(ValueError, match="the cache's own database"):
                client.enqueue(Echo(), connection=other)
        assert is_unspoilt(other)
    async with await psycopg.AsyncConnection.connect(postgres.url()) as other:
        with pytest.raises(ValueError, match="the cache's own database"):
            await client.aenqueue(Echo(), connection=other)
        assert is_unspoilt(other)
    assert stored_runs(postgres_url) == []


async def test_other_objects_are_refused_with_advice_and_the_graph_stays_free(client, connection, postgres_url):
    root = fan_in(2)
    async with await psycopg.AsyncConnection.connect(postgres_url) as awaitable:
        with pytest.raises(TypeError, match="aenqueue"):
            client.enqueue(root, connection=awaitable)
    with pytest.raises(TypeError, match=r"client\.enqueue"):
        await client.aenqueue(root, connection=connection)
    for other in (connection.cursor(), postgres_url, False, foreign := sqlite3.connect(":memory:")):
        with pytest.raises(TypeError, match="must be a connection of psycopg or psycopg2") as caught:
            client.enqueue(root, connection=other)
        assert postgres_url not in str(caught.value)
    foreign.close()
    with Client("memory://") as elsewhere, pytest.raises(TypeError, match="only with a PostgreSQL cache"):
        elsewhere.enqueue(root, connection=connection)
    assert connection.info.transaction_status is TransactionStatus.IDLE
    assert [client.enqueue(root)] == stored_runs(postgres_url)


def test_a_failed_or_closed_connection_is_a_cache_error(client, connection):
    with pytest.raises(psycopg.DataError):
        connection.execute("SELECT 1 / 0")
    with pytest.raises(CacheError, match="transaction is aborted"):
        client.enqueue(Echo(), connection=connection)
    connection.close()
    with pytest.raises(CacheError, match="closed"):
        client.enqueue(Echo(), connection=connection)


async def test_a_full_queue_refuses_an_enqueue_on_either_kind_of_connection(connection, postgres_url):
    with Client(postgres_url, capacity=1) as client:
        client.enqueue(Echo())
        with pytest.raises(QueueFull):
            client.enqueue(Echo(), connection=connection)
        async with await psycopg.AsyncConnection.connect(postgres_url) as awaitable:
            with pytest.raises(QueueFull):
                await client.aenqueue(Echo(), connection=awaitable)


def test_too_much_for_one_statement_is_refused_with_the_transaction_unspoilt(
    client, connection, postgres_url, monkeypatch
):
    with pytest.raises(ValueError, match="at most 100,000 jobs and 256 MiB"):
        client.enqueue_many([Echo("x" * 15 * 2**20)] * 18, connection=connection)
    monkeypatch.setattr(_borrowed, "_MOST_JOBS", 10)
    fits = client.enqueue(fan_in(9), connection=connection)
    with pytest.raises(ValueError, match="at most 10 jobs"):
        client.enqueue(fan_in(10), connection=connection)
    connection.commit()
    assert stored_runs(postgres_url) == [fits]


async def test_an_open_transaction_blocks_no_worker(client, connection, postgres_url, caplog):
    with Client(postgres_url, keep_keys=0) as brief:
        for key in ("taken again", "swept"):
            brief.enqueue(Echo(), key=key, lane="a")
    options = [{"lane": "a"}, {"key": "taken again"}, {"key": "new"}, {"delay": 0.01}, {"lane": "a", "delay": 0.01}]
    held = client.enqueue_many([DataJobRoot(Echo(7), **option) for option in options], connection=connection)
    async with worker(postgres_url, keep_finished=0, pulse=0.05) as queue:
        runs = [await queue.enqueue(fan_in(3), **option) for option in ({"lane": "a"}, {"key": "b"}, {"delay": 0.01})]
        assert await asyncio.gather(*runs) == [3, 3, 3]
        await eventually(lambda: not stored_runs(postgres_url))
        assert sql(postgres_url, "SELECT name FROM tplqueue.marks WHERE name = 'swept'") == []
    assert not [record for record in caplog.records if "unavailable" in record.message]
    connection.commit()
    async with worker(postgres_url) as queue:
        assert [await (await queue.get(run_id)) for run_id in held] == [7] * 5
