import asyncio
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.helpers import PATIENCE, BoomError, boom, echo, noop, outcome, settle
from tplqueue import FifoQueue, Job, JobFailed, JobRoot, JobStatus, ParallelQueue


@pytest.fixture(params=["same queue", "another queue"])
async def other(request, queue):
    if request.param == "same queue":
        yield queue
    else:
        async with ParallelQueue("other") as other:
            yield other
            await other.aclose(grace=0)


async def test_a_shared_job_runs_once_for_its_first_owner(queue, other, gate):
    shared = Job(gate.hold, 5)
    runs = [await q.enqueue(JobRoot(echo, shared)) for q in (queue, other)]
    gate.open()
    assert await asyncio.gather(*runs) == [5, 5]
    assert (gate.calls, shared.queue_id) == (1, queue.id)


async def test_a_finished_job_is_reused(queue, other, gate):
    gate.open()
    shared = Job(gate.hold, 5)
    for q in (queue, other):
        assert await (await q.enqueue(JobRoot(echo, shared))) == 5
    assert gate.calls == 1


@pytest.mark.parametrize("finished_first", [False, True])
async def test_a_shared_failure_fails_every_run(queue, other, finished_first):
    shared = Job(boom)
    first = queue.enqueue_nowait(JobRoot(echo, shared))
    if finished_first:
        await outcome(first)
    second = other.enqueue_nowait(JobRoot(echo, Job(echo, shared)))
    for run in (first, second):
        assert isinstance((await outcome(run)).__cause__, BoomError)


async def test_other_runs_fail_when_the_owner_cancels_a_shared_job(queue, other, gate):
    shared = Job(gate.hold)
    owner = await queue.enqueue(JobRoot(echo, shared))
    borrower = await other.enqueue(JobRoot(echo, shared))
    await gate.reached()
    owner.cancel()
    assert isinstance(await outcome(borrower), JobFailed)
    assert borrower.status is JobStatus.FAILED


async def test_cancelling_a_borrower_leaves_the_shared_job_alone(queue, other, gate):
    shared = Job(gate.hold, 5)
    owner = await queue.enqueue(JobRoot(echo, shared))
    borrower = await other.enqueue(JobRoot(echo, shared))
    await gate.reached()
    borrower.cancel()
    await outcome(borrower)
    gate.open()
    assert await owner == 5
    assert borrower.status is JobStatus.CANCELLED


async def test_enqueueing_a_root_again_returns_the_same_run(queue, other):
    root = JobRoot(echo, 1)
    run = await queue.enqueue(root)
    assert await other.enqueue(root) is run
    await run
    assert await other.enqueue(root) is run


async def test_a_root_can_wait_for_another_runs_root(queue, other, gate):
    first = JobRoot(gate.hold, 2)
    await queue.enqueue(first)
    run = await other.enqueue(JobRoot(str, first))
    gate.open()
    assert await run == "2"


async def test_enqueueing_a_root_that_another_graph_took_shares_its_outcome(queue, gate):
    inner = JobRoot(gate.hold, 2)
    outer = await queue.enqueue(JobRoot(str, inner))
    run = await queue.enqueue(inner)
    gate.open()
    assert (await run, await outer, gate.calls) == (2, "2", 1)


async def test_waiting_for_another_queues_job_holds_no_slot(queue, gate):
    shared = Job(gate.hold)
    await queue.enqueue(JobRoot(noop, shared))
    async with ParallelQueue("other", 1) as other:
        await other.enqueue(JobRoot(noop, shared))
        assert await (await other.enqueue(JobRoot(echo, "passed"))) == "passed"
        gate.open()


async def test_closing_the_owner_fails_runs_that_wait_elsewhere(queue):
    shared = Job(noop)
    async with FifoQueue("owner") as owner:
        await owner.enqueue(JobRoot(noop, shared), delay=3600)
        run = await queue.enqueue(JobRoot(noop, shared))
        await settle()
        await owner.aclose(grace=0)
    assert isinstance(await outcome(run), JobFailed)


def test_queues_racing_on_many_threads_run_each_shared_job_once():
    starts = []

    async def note(n, *_):
        starts.append(n)
        return n

    shared = []
    for n in range(300):
        shared.append(Job(note, n, *shared[-1:] * (n % 3 > 0)))
    barrier = threading.Barrier(4)

    async def main():
        async with ParallelQueue("racer") as queue:
            barrier.wait(PATIENCE)
            runs = [await queue.enqueue(JobRoot(echo, job)) for job in shared]
            return [await run for run in runs]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: asyncio.run(main()), range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [list(range(300))] * 4
    assert Counter(starts) == Counter(range(300))


async def test_a_run_can_be_awaited_from_another_loop(queue, gate):
    run = await queue.enqueue(JobRoot(gate.hold, 9))
    loop = asyncio.get_running_loop()

    async def elsewhere():
        asyncio.get_running_loop().call_soon(loop.call_soon_threadsafe, gate.open)
        return await run

    assert await asyncio.to_thread(asyncio.run, elsewhere()) == 9


async def test_threads_can_enqueue_without_waiting(queue):
    def produce():
        return [queue.enqueue_nowait(JobRoot(echo, n)) for n in range(200)]

    for runs in await asyncio.gather(*(asyncio.to_thread(produce) for _ in range(3))):
        assert [await run for run in runs] == list(range(200))
    await queue.join()
    assert queue.statistics().succeeded == 600


async def test_cancelled_jobs_that_wait_for_another_queue_end_in_the_order_of_their_graph(queue, recorder):
    shared = [Job(echo) for _ in range(3)]
    async with ParallelQueue("other", paused=True) as other:
        await other.enqueue(JobRoot(echo, shared))
        queue.subscribe(recorder)
        waiting = [Job(echo, job, name=name) for name, job in zip("abc", shared, strict=True)]
        (await queue.enqueue(JobRoot(echo, waiting, name="root"))).cancel()
        await queue.aclose()
    assert [event.name for event in recorder.events if event.status.finished] == ["a", "b", "c", "root"]
