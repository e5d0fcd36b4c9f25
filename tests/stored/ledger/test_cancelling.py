"""Cancelling stored runs, from here and from elsewhere."""

import asyncio
import contextlib
import threading

import pytest

from tests.core.helpers import NEVER, ThreadGate
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root, statuses, tries, worker_on
from tplqueue import CacheUnavailable, CancelToken, Client, JobCancelled, JobStatus, current_job, hookimpl

CANCELLED = JobStatus.CANCELLED


@pytest.mark.parametrize("by", ["run", "client"])
async def test_cancelling_interrupts_what_runs_and_ends_what_waits(queue, app, client, by):
    gate = app.gate("running")
    parts = job("running").after(job("done")), job("retrying", 1, retry=tries(2, NEVER))
    run = await queue.enqueue(root("r").after(*parts, allow_failure=True))
    await gate.reached()
    await eventually(lambda: statuses(client, run.id)["retrying"] is JobStatus.REQUEUED)
    assert run.cancel() if by == "run" else client.cancel(run.id)
    assert type(await ended(run)) is JobCancelled
    assert (run.status, gate.interrupted) == (CANCELLED, True)
    assert statuses(client, run.id) == {"done": "succeeded"} | dict.fromkeys(["r", "running", "retrying"], CANCELLED)
    assert (run.cancel(), client.cancel(run.id), client.dead_letters()) == (False, False, [])
    with pytest.raises(JobCancelled):
        client.result(run.id)


@pytest.mark.parametrize("options", [{}, {"lane": "l"}, {"delay": NEVER}, {"lane": "l", "delay": NEVER}])
def test_a_run_is_cancelled_with_no_worker_about(client, options):
    run_id = client.enqueue(root("b").after(job("a")), **options)
    assert client.cancel(run_id)
    assert (client.info(run_id).counts, client.statistics().runs) == ({CANCELLED: 2}, 0)


async def test_a_paused_queue_cancels_its_runs(worker):
    async with worker(paused=True) as producer:
        run = await producer.enqueue(Step("a"))
        run.cancel()
        assert type(await ended(run)) is JobCancelled


async def test_cancelling_in_a_lane_lets_the_rest_go_on_in_order(queue, app):
    gate = app.gate("a")
    a, b, *_ = await queue.enqueue_many(map(root, "abcd"), lane="l")
    await gate.reached()
    b.cancel()
    assert type(await ended(b)) is JobCancelled
    assert app.calls == ["a"]
    a.cancel()
    await queue.join()
    assert app.calls == ["a", "c", "d"]


async def test_a_cancelled_thread_keeps_its_lane_until_it_returns(worker, app, client):
    gate, running = ThreadGate(), []

    def hold(payload: Orphan):
        running.append(current_job())
        gate.hold()

    async with worker(hold) as queue:
        head, behind = await queue.enqueue_many([Orphan(), Step("behind")], lane="l")
        await gate.reached()
        client.cancel(head.id)
        await eventually(lambda: running[0].cancelled)
        await ended(await queue.enqueue(Step("beside")))
        assert (client.info(head.id).status, app.calls) == (JobStatus.RUNNING, ["beside"])
        gate.open()
        assert await ended(behind) == "behind"
        assert type(await ended(head)) is JobCancelled


async def test_cancelling_reaches_a_returned_graph(queue, app):
    app.returns["r"] = lambda: job("b").after(job("a"))
    gate = app.gate("a")
    run = await queue.enqueue(root("r"))
    await gate.reached()
    run.cancel()
    await ended(run)
    assert statuses(queue.client, run.id) == dict.fromkeys("rab", CANCELLED)


async def test_a_token_cancels_all_its_runs_from_another_thread(queue, app, client):
    token, gate = CancelToken(), app.gate("a")
    runs = await queue.enqueue_many([root("a"), root("b")], lane="l", token=token)
    runs.append(await queue.get(client.enqueue(root("c"), delay=NEVER, token=token)))
    await gate.reached()
    thread = threading.Thread(target=token.cancel)
    thread.start()
    assert [type(await ended(run)) for run in runs] == [JobCancelled] * 3
    thread.join()
    assert app.calls == ["a"]


@pytest.mark.parametrize("lane", [None, "l"])
@pytest.mark.parametrize("by", ["queue", "client"])
async def test_no_worker_starts_a_run_whose_token_was_already_cancelled(queue, line, app, client, by, lane):
    token, cache, graph = CancelToken(), line(), root("b").after(job("a"))
    token.cancel()
    # The producer hears of its commit only once a worker elsewhere has been through the queue.
    cache.after_commit = lambda rows: client.result(client.enqueue(Step("later"), lane=lane), timeout=10)
    if by == "client":
        await asyncio.to_thread(Client(cache).enqueue, graph, token=token, lane=lane)
    else:
        async with worker_on(cache, paused=True) as producer:
            assert type(await ended(await producer.enqueue(graph, token=token, lane=lane))) is JobCancelled
    assert (set(app.calls), client.info(graph.id).counts) == ({"later"}, {CANCELLED: 2})


async def test_cancelling_a_waiter_leaves_the_run_alone(queue, app):
    gate = app.gate("a")
    run = await queue.enqueue(Step("a"))
    waiter = asyncio.ensure_future(run)
    await gate.reached()
    waiter.cancel()
    await asyncio.wait([waiter])
    gate.open()
    assert await ended(run) == "a"


async def test_a_token_that_meets_an_outage_cancels_what_it_can_and_the_rest_when_called_again(queue, line, client):
    token, cache = CancelToken(), line()
    reachable = await queue.enqueue(Step("a"), delay=NEVER, token=token)
    unreachable = Client(cache).enqueue(Step("b"), delay=NEVER, token=token)
    cache.cut()
    with pytest.raises(CacheUnavailable):
        token.cancel()
    assert type(await ended(reachable)) is JobCancelled
    cache.mend()
    token.cancel()
    assert client.info(unreachable).status is CANCELLED


async def test_a_long_lived_token_forgets_the_runs_that_have_ended_and_no_others(queue, client):
    token = CancelToken()
    with Client("memory://") as elsewhere:
        waiting = {each: each.enqueue(Step("late"), delay=NEVER, token=token) for each in (client, elsewhere)}
        for _ in range(8):
            last = client.enqueue_many([Step("quick")] * 100, token=token)[-1]
            await ended(await queue.get(last))
        assert len(token._callbacks._held) < 400
        token.cancel()
        assert [each.info(run_id).status for each, run_id in waiting.items()] == [CANCELLED] * 2


async def test_a_cancel_at_the_very_end_of_closing_is_recorded(worker, client):
    token = CancelToken()

    class Plugin:
        @hookimpl
        @contextlib.asynccontextmanager
        async def tplqueue_lifespan(self):
            yield
            token.cancel()

    async with worker(Plugin()) as queue:
        run = await queue.enqueue(Step("a"), delay=NEVER, token=token)
    assert client.info(run.id).status is CANCELLED
