"""No stored job stops its neighbours."""

import asyncio
import sys
from typing import ClassVar

import attrs
import pytest

from tests.core.helpers import PATIENCE, BoomError, Gate
from tests.stored.helpers import Orphan, Step, dying_worker, ended, eventually, job, root, tries, worker_on
from tplqueue import BlockingQueue, Client, JobFailed, JobStatus


async def test_handlers_that_wait_on_the_applications_own_client_fail_instead_of_deadlocking(worker, client):
    def ask(payload: Orphan):
        return client.result(client.enqueue(Step("inner")), PATIENCE)

    async with worker(ask, slots=1) as queue:
        error = await ended(await queue.enqueue(Orphan()))
    assert "GraphError: job 'test.orphan/v1' waits for unfinished work of its own queue" in str(error)


@pytest.mark.parametrize("how", ["run", "join", "future"])
async def test_nor_can_they_wait_through_another_cache_queue(worker, cache_url, how):
    async def ask(payload: Orphan):
        if how == "future":
            await asyncio.to_thread(lambda: blocking.enqueue(Step("inner")).result(PATIENCE))
        run = await producer.enqueue(Step("inner"))
        await (run if how == "run" else producer.join())

    with BlockingQueue(worker_on(cache_url, paused=True)) as blocking:
        async with worker(ask, slots=1) as queue, worker_on(cache_url, paused=True) as producer:
            assert "GraphError" in str(await ended(await queue.enqueue(Orphan())))


async def test_a_handler_may_wait_for_a_queue_of_the_same_name_in_another_cache(worker, app):
    def ask(payload: Orphan):
        return other.client.result(other.client.enqueue(Step("inner")), PATIENCE)

    async with worker(ask) as queue, worker_on("memory://", app.step) as other:
        assert await ended(await queue.enqueue(Orphan())) == "inner"


async def test_a_full_queue_lets_its_own_jobs_enqueue_by_any_way(worker, cache_url):
    async def spawn(payload: Orphan):
        with Client(cache_url, capacity=1) as client:
            await client.aenqueue(Step("by a client"))
        await producer.enqueue(Step("by a queue"))

    async with worker(spawn, slots=1) as queue, worker_on(cache_url, paused=True, capacity=1) as producer:
        assert await ended(await queue.enqueue(Orphan())) is None


async def test_jobs_that_retry_without_end_do_not_starve_a_later_one(worker):
    async def fail_slowly(payload: Orphan):
        await asyncio.sleep(0.02)
        raise BoomError

    async with worker(fail_slowly, slots=1) as queue:
        await queue.enqueue_many([Orphan()] * 6, retry=tries(10**9))
        assert await ended(await queue.enqueue(Step("healthy"))) == "healthy"


async def test_a_retry_keeps_its_place_in_the_lane(queue, app):
    runs = await queue.enqueue_many([root("a", fails=2, retry=tries(3)), root("b")], lane="one")
    await ended(runs[1])
    assert app.calls == ["a", "a", "a", "b"]


@attrs.frozen
class Touchy:
    payload_id: ClassVar[str] = "test.touchy/v1"
    made: ClassVar[list] = []
    result_type: ClassVar[type]

    def __attrs_post_init__(self):
        if self.made and self.made.pop():
            sys.exit(1)


Touchy.result_type = Touchy


async def test_sys_exit_while_a_result_is_being_stored_fails_that_job_alone(worker):
    async def touch(payload: Touchy):
        Touchy.made.append(True)
        return payload

    async with worker(touch) as queue:
        assert type(await ended(await queue.enqueue(Touchy()))) is JobFailed
        assert await ended(await queue.enqueue(Step("next"))) == "next"


async def make_a_suspect(line, app, client):
    gate, run_id = app.gate("suspect"), client.enqueue(Step("suspect"))
    for deaths in (1, 2):
        async with dying_worker(line, client, app.step):
            await eventually(lambda deaths=deaths: gate.calls == deaths)
    return gate, run_id


async def test_a_suspect_beside_a_long_job_is_left_to_an_idle_worker_while_other_work_goes_on(
    worker, line, app, client, caplog
):
    (gate, suspect), long = await make_a_suspect(line, app, client), app.gate("long")
    client.enqueue(Step("long"), priority=1)
    async with worker(lease=5) as busy:
        await long.reached()
        assert await ended(await busy.enqueue(Step("later"))) == "later"
        assert (gate.calls, "is to run alone" in caplog.text) == (2, True)
        gate.open()
        async with worker() as idle:
            assert await ended(await idle.get(suspect)) == "suspect"
    assert app.calls.count("long") == 1


async def test_a_suspect_is_not_starved_by_a_fleet_that_is_never_idle(worker, line, app, client):
    (gate, suspect), long = await make_a_suspect(line, app, client), app.gate("long")
    gate.open()
    client.enqueue(Step("long"), priority=1)
    async with worker(lease=0.5) as queue:
        await long.reached()
        assert await ended(await queue.get(suspect)) == "suspect"


async def test_a_suspect_that_runs_on_and_on_gives_the_other_slots_back(worker, line, app, client):
    gate, suspect = await make_a_suspect(line, app, client)
    async with worker(lease=0.5) as queue:
        await eventually(lambda: gate.calls == 3)
        assert await ended(await queue.enqueue(Step("later"))) == "later"
        assert client.info(suspect).status is JobStatus.RUNNING


async def test_a_worker_reads_inputs_again_after_an_outage_with_no_attempt_charged(line, app, client):
    cache, first = line(), Gate()
    run_id = client.enqueue(root("join").after(job("a"), job("b")))
    cache.after_commit = lambda rows: None if first.calls or rows[-1].number or rows[-1].stage != "leased" else cut()

    def cut():
        first.calls = 1
        cache.cut()

    async with worker_on(cache, app.step) as queue:
        await eventually(lambda: cache.refusals > 2)
        cache.mend()
        assert await ended(await queue.get(run_id)) == "join(a,b)"
    assert app.attempts["join"] == [1]
