"""Many workers and processes on one PostgreSQL database."""

import asyncio
import os
import sys

import pytest

from tests.adapters.postgres.support import Echo, echo, fan_in, sessions, sql, stored_runs, total, worker
from tests.system.fleet import Fleet, wait_until
from tests.system.postgres_jobs import Census, Pid
from tplqueue import Client, DataJob, DataJobRoot, JobStatus


@pytest.fixture
def fleet(postgres_url, tmp_path):
    with Fleet(postgres_url, tmp_path, modules=["tests.system.postgres_jobs"]) as fleet:
        yield fleet


def test_four_workers_make_the_store_at_once_and_finish_a_wide_fan_in_with_no_deadlock(fleet, postgres):
    logged = len(postgres.log())
    workers = [fleet.start(lease=600) for _ in range(4)]
    root = DataJobRoot(Census()).after(*(DataJob(Pid()) for _ in range(20_000)))
    for process in workers:
        process.ready()
    inputs, processes = fleet.client.result(fleet.client.enqueue(root), timeout=100)
    assert inputs == 20_000 and processes > 1
    assert fleet.journal.names("start") == ["census"]
    assert "deadlock" not in postgres.log()[logged:]
    assert [process.poll() for process in workers] == [None] * 4


async def test_workers_with_different_handlers_share_one_graph(postgres_url):
    async with worker(postgres_url, echo, pulse=3600) as leaves:
        run = await leaves.enqueue(fan_in(10))
        await asyncio.to_thread(wait_until, lambda: leaves.client.info(run.id).counts[JobStatus.SUCCEEDED] == 10)
        assert list(leaves.statistics().unhandled) == ["postgres.total"]
        async with worker(postgres_url, total, pulse=3600) as joins:
            assert await run == 45
            assert await (await joins.enqueue(fan_in(5))) == 10


async def test_a_worker_holds_two_connections_and_a_client_one(postgres_url):
    with Client(postgres_url) as client:
        # Their payloads are in their rows. Another thread reads any other data, perhaps on a further connection.
        *_, run_id = client.enqueue_many(map(Echo, range(200)))
        assert len(sessions(postgres_url)) == 1
    wait_until(lambda: not sessions(postgres_url))
    async with worker(postgres_url):
        finished = "SELECT 1 FROM tplqueue.jobs WHERE run_id = %s AND number = 0 AND stage = 'succeeded'"
        await asyncio.to_thread(wait_until, lambda: sql(postgres_url, finished, run_id) and sessions(postgres_url)[1:])
        assert len(sessions(postgres_url)) == 2
    wait_until(lambda: not sessions(postgres_url))


FORKING = """
import os, threading
from tests.adapters.postgres.support import Echo
from tplqueue import Client

def produce():
    for n in range(25):
        client.enqueue(Echo(n))

client = Client(os.environ["TPLQUEUE_CACHE"])
client.now()
(busy := threading.Thread(target=produce)).start()
children = []
for _ in range(3):
    if not (child := os.fork()):
        produce()
        raise SystemExit  # with all the cleaning up that could end a session which the parent still uses
    children.append(child)
busy.join()
assert [os.waitpid(child, 0)[1] for child in children] == [0] * 3
produce()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_client_that_is_in_use_works_on_both_sides_of_a_fork(fleet, postgres_url):
    process = fleet.spawn(sys.executable, "-c", FORKING)
    assert process.exit_status() == 0, process.log
    assert len(stored_runs(postgres_url)) == 125


async def test_a_run_too_large_for_one_statement_is_stored_cancelled_and_pruned(postgres_url):
    with Client(postgres_url) as client:
        run_id = client.enqueue(DataJobRoot(Echo()).after(*(DataJob(Pid()) for _ in range(10_500))))
        assert client.cancel(run_id)
        assert client.info(run_id).counts == {JobStatus.CANCELLED: 10_501}
    async with worker(postgres_url, keep_finished=0):
        await asyncio.to_thread(wait_until, lambda: not stored_runs(postgres_url))
    assert sql(postgres_url, "SELECT run_id FROM tplqueue.jobs UNION ALL SELECT run_id FROM tplqueue.blobs") == []
