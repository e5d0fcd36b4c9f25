"""Processes that freeze, or are merely slow, while they hold locks in PostgreSQL."""

import asyncio
import signal
import time
from contextlib import closing

import psutil
import psycopg
import pytest

from tests.adapters.postgres.support import Echo, database_of, eventually, sessions, sql, worker
from tests.servers import PASSWORD
from tests.system.fleet import Fleet, wait_until
from tests.system.postgres_jobs import Bulk
from tplqueue import CacheUnavailable, Client, DataJob, DataJobRoot, JobStatus
from tplqueue_adapters.caches.postgres import PostgresCache, _cache, _link, _transaction, _watcher


@pytest.mark.parametrize(
    ("size", "obstacle", "left_as"),
    [
        (1, "SELECT FROM tplqueue.jobs WHERE number > 0 FOR UPDATE", "state = 'idle in transaction'"),
        (15 * 2**20, "LOCK TABLE tplqueue.jobs IN SHARE MODE", "state = 'active' AND wait_event = 'ClientRead'"),
    ],
    ids=["between statements", "half way through a batch"],
)
async def test_a_worker_frozen_inside_a_transaction_loses_its_locks_and_not_its_outcome(
    postgres_url, tmp_path, size, obstacle, left_as
):
    with Fleet(postgres_url, tmp_path, modules=["tests.system.postgres_jobs"]) as fleet:
        client = fleet.client
        run_id = client.enqueue(DataJobRoot(Echo("done")).after(DataJob(Bulk(size)), DataJob(Echo())))
        frozen = fleet.start(lease=600)
        wait_until(lambda: fleet.journal.names("start"))
        with psycopg.connect(postgres_url) as trap:  # lets it lock the run, and holds it up after that
            trap.execute(obstacle)
            fleet.open_gate("gate")
            wait_until(lambda: sessions(postgres_url, "wait_event_type = 'Lock' AND backend_xid IS NOT NULL"))
            frozen.signal_all(signal.SIGSTOP)
            process = psutil.Process(frozen.worker_pid)
            wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        wait_until(lambda: sessions(postgres_url, f"backend_xid IS NOT NULL AND {left_as}"))

        cache = PostgresCache(postgres_url, timeout=2)
        async with worker(cache):
            await eventually(lambda: client.info(run_id).counts[JobStatus.SUCCEEDED] == 1)
            frozen.signal_all(signal.SIGCONT)
            assert await asyncio.to_thread(client.result, run_id, 60) == "done"
        cache.close()
        assert fleet.journal.names("start") == ["bulk"]


@pytest.fixture
def cache(postgres_url):
    with closing(PostgresCache(postgres_url)) as cache:
        cache.open(create=True)
        yield cache


@pytest.fixture
def hurried(cache, monkeypatch):
    """Let transactions pause for only 0.2 s."""
    for module in (_cache, _link, _transaction, _watcher):
        monkeypatch.setattr(module, "IDLE_LIMIT", 0.2)
    monkeypatch.setattr(_link, "_SETTINGS", _link._SETTINGS.replace("'3s'", "'200ms'"))
    cache.close()  # the next connection gets the new settings


def test_work_that_outlasts_the_idle_limit_gets_through_when_it_is_tried_again(cache, hurried):
    def slow_work():
        with cache.transaction() as transaction:
            transaction.get([("r", 0)], lock=True)
            time.sleep(0.6)
            return transaction.swap_mark("q", "cursor", "c", None, "moved")

    def succeeds():
        try:
            return slow_work()
        except CacheUnavailable:
            return False

    with pytest.raises(CacheUnavailable):
        slow_work()
    assert any(succeeds() for _ in range(5))


def test_a_large_batch_on_a_connection_that_the_server_has_ended_says_so(cache, postgres_url):
    with pytest.raises(CacheUnavailable, match=r"connection was lost|terminating"), cache.transaction() as transaction:
        transaction.get([("r", 0)], lock=True)
        sql(postgres_url, "SELECT pg_terminate_backend(%s, 60000)", *sessions(postgres_url))
        transaction.write({("r", 0, "result"): bytes(8 * 2**20)})


def test_a_transaction_may_pause_for_longer_after_a_large_batch_but_blobs_earn_it_little(cache):
    def allowed_after(work):
        with cache.transaction() as transaction:
            work(transaction)
            transaction.get([("r", 0)], lock=True)  # only now need it have begun on the server
            setting = "SELECT setting FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'"
            return int(transaction._value(setting)) / 1000

    assert allowed_after(lambda transaction: None) == 3
    assert allowed_after(lambda transaction: transaction.get([("r" * 1000, n) for n in range(4000)], lock=False)) > 4
    assert allowed_after(lambda transaction: transaction.write({("r", 0, "result"): bytes(16 * 2**20)})) < 10


def test_a_listener_that_has_stopped_reading_is_ended_so_that_notifications_do_not_pile_up(
    cache, hurried, postgres_url
):
    with psycopg.connect(postgres_url, application_name="tplqueue", autocommit=True) as deaf:
        deaf.execute("LISTEN flood")
        stuck = f"pid = {deaf.info.backend_pid} AND wait_event = 'ClientWrite'"
        while not sessions(postgres_url, stuck):
            sql(postgres_url, "SELECT pg_notify('flood', n || repeat('x', 7000)) FROM generate_series(1, 500) n")
        with _watcher.Watcher(cache._connect, "q", lambda: None, 0.02):
            wait_until(lambda: not sessions(postgres_url, stuck))


def test_waiting_for_a_key_in_a_transaction_that_stays_open_has_an_end(cache, postgres_url):
    with psycopg.connect(postgres_url) as connection:
        Client(cache).enqueue(Echo(), key="k", connection=connection)
        with pytest.raises(CacheUnavailable, match="lock timeout"):
            Client(PostgresCache(postgres_url, timeout=2)).enqueue(Echo(), key="k")


def test_a_frozen_worker_is_ended_when_its_user_takes_another_role_at_login(hurried, postgres_url):
    app, owner = (f"{name}_{database_of(postgres_url)}" for name in ("app", "owner"))
    sql(postgres_url, f"CREATE ROLE {owner}; CREATE USER {app} PASSWORD '{PASSWORD}' IN ROLE {owner}")
    sql(postgres_url, f"ALTER ROLE {app} SET role {owner}")
    url = postgres_url.replace("tester:", f"{app}:")
    with closing(psycopg.connect(url, application_name="tplqueue")) as frozen:
        frozen.execute("SELECT pg_advisory_xact_lock(1)")
        frozen.pgconn.send_query(b"SELECT repeat('x', 1000) FROM generate_series(1, 100000)")  # and never reads
        stuck = f"pid = {frozen.info.backend_pid} AND wait_event = 'ClientWrite'"
        wait_until(lambda: sessions(postgres_url, stuck))
        with PostgresCache(url, timeout=1).watch("q", lambda: None):
            wait_until(lambda: not sessions(postgres_url, stuck))
