"""With `connection=`, a wake, a replacement and a pending run's key only insert, and a worker applies them."""

import asyncio

import asyncpg
import psycopg
import pytest

from tests.adapters.postgres.support import PATIENCE, Echo, eventually, fan_in, sql, stored_runs, worker
from tests.core.helpers import NEVER
from tplqueue import Client, JobCancelled
from tplqueue_adapters.caches.postgres._transaction import PostgresTransaction

PENDING = {"key": "k", "key_until": "started"}
REQUESTS = {
    "wake": lambda client, run_id, connection: client.wake(run_id, connection=connection),
    "replace": lambda client, _, connection: client.enqueue(
        Echo(2), key="k", if_exists="replace", connection=connection
    ),
    "pending": lambda client, _, connection: client.enqueue(Echo(2), connection=connection, **PENDING),
}


@pytest.fixture
async def queue(postgres_url):
    async with worker(postgres_url, pulse=10 * PATIENCE) as queue:
        yield queue


async def result(client, run_id):
    return await asyncio.to_thread(client.result, run_id, PATIENCE / 2)


@pytest.mark.parametrize("ask", REQUESTS.values(), ids=REQUESTS)
async def test_an_open_transaction_holds_up_neither_the_run_nor_its_key(queue, client, connection, ask):
    first = client.enqueue(Echo(1), delay=NEVER, lane="l", **PENDING)
    ask(client, first, connection)
    client.wake(first)
    assert await result(client, first) == 1
    assert await result(client, client.enqueue(Echo(3), lane="l", **PENDING)) == 3
    connection.commit()
    await eventually(lambda: not client.statistics().runs)


@pytest.mark.parametrize("ask", REQUESTS.values(), ids=REQUESTS)
async def test_a_rollback_leaves_the_run_as_it_was(queue, client, connection, postgres_url, ask):
    first = client.enqueue(Echo(1), delay=NEVER, **PENDING)
    ask(client, first, connection)
    connection.rollback()
    other = await result(client, client.enqueue(Echo(0), lane="l"))
    assert (other, len(stored_runs(postgres_url)), client.jobs(first)[0].waits_for) == (0, 2, "delay")


async def test_a_wake_is_applied_after_the_commit_and_leaves_no_row(queue, client, postgres_url):
    first = client.enqueue(Echo(1), delay=NEVER)
    connection = await asyncpg.connect(postgres_url)
    async with connection.transaction():
        second = await client.aenqueue(Echo(2), delay=NEVER, lane="l", connection=connection)
        assert [await client.awake(run_id, connection=connection) for run_id in (first, second)] == [True, True]
    await connection.close()
    assert [await result(client, first), await result(client, second)] == [1, 2]
    assert stored_runs(postgres_url) == [first, second]


def test_a_wake_that_no_worker_has_applied_is_no_run(postgres_url, connection):
    with Client(postgres_url, capacity=2) as client:
        first = client.enqueue(Echo(1), delay=NEVER)
        client.wake(first, connection=connection)
        connection.commit()
        assert client.statistics().runs == 1
        assert [run.id for run in client.runs("waiting")] == [first]
        client.enqueue(Echo(2))


@pytest.mark.parametrize("how", ["replace", "pending"])
async def test_a_key_is_settled_after_the_commit(queue, client, connection, how):
    first = client.enqueue(Echo(1), delay=NEVER, **PENDING)
    second = REQUESTS[how](client, first, connection)
    connection.commit()
    loser, winner, reason = (first, second, "replaced") if how == "replace" else (second, first, "duplicate")
    with pytest.raises(JobCancelled) as caught:
        await result(client, loser)
    assert (caught.value.reason, caught.value.successor) == (reason, winner)
    client.wake(winner)
    assert await result(client, winner) == (2 if how == "replace" else 1)


@pytest.mark.parametrize("size", [1, 2])
async def test_a_pending_run_is_no_duplicate_of_one_that_expired_unseen(client, connection, postgres_url, size):
    first = client.enqueue(fan_in(size - 1), delay=NEVER, expires=2 * NEVER, **PENDING)
    async with worker(postgres_url):
        await eventually(lambda: sql(postgres_url, "SELECT 1 FROM tplqueue.jobs WHERE expires_at > 0"))
    sql(postgres_url, "UPDATE tplqueue.jobs SET expires_at = 1 WHERE number = 0")
    second = REQUESTS["pending"](client, first, connection)
    connection.commit()
    async with worker(postgres_url):
        assert await result(client, second) == 2


def test_a_duplicate_of_a_pending_run_needs_no_room(postgres_url, connection):
    with Client(postgres_url, capacity=1) as client:
        first = client.enqueue(Echo(1), **PENDING)
        assert REQUESTS["pending"](client, first, connection) != first


async def test_a_transaction_that_lost_the_race_for_a_singleton_holds_up_no_worker(client, connection, postgres_url):
    singleton = {"key": "k", "key_until": "finished"}
    first = client.enqueue(Echo(1), connection=connection, **singleton)
    with psycopg.connect(postgres_url) as rival:
        losing = asyncio.create_task(asyncio.to_thread(client.enqueue, Echo(2), connection=rival, **singleton))
        waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        await eventually(lambda: sql(postgres_url, waiting))
        connection.commit()
        assert await losing == first
        assert sql(postgres_url, "SELECT value FROM tplqueue.marks WHERE kind = 'key' FOR UPDATE SKIP LOCKED") == [
            first
        ]


async def test_the_last_replacement_of_a_batch_wins_in_whatever_order_they_are_applied(postgres_url, monkeypatch):
    def last_first(self, queue, stages, *how):
        rows = timed(self, queue, stages, *how)
        return sorted(rows, key=lambda row: -row.sequence)[:1] if stages == ["arrived"] else rows

    with Client(postgres_url) as client, psycopg.connect(postgres_url, autocommit=True) as connection:
        ids = client.enqueue_many(map(Echo, range(3)), key="k", if_exists="replace", delay=NEVER, connection=connection)
        timed = PostgresTransaction.timed
        monkeypatch.setattr(PostgresTransaction, "timed", last_first)
        async with worker(postgres_url):
            await eventually(lambda: client.statistics().runs == 1)
        assert [run.id for run in client.runs("waiting")] == ids[-1:]
