import asyncio

import pytest

from tests.core.helpers import echo, noop, outcome, settle
from tplqueue import (
    GraphError,
    Job,
    JobFailed,
    JobRoot,
    JobStatus,
    ParallelQueue,
    QueueClosed,
    QueueFull,
)


@pytest.fixture
async def full():
    """A paused queue with one slot, whose only place is taken."""
    async with ParallelQueue("full", 1, capacity=1, paused=True) as queue:
        await queue.enqueue(echo)
        yield queue
        await queue.aclose(grace=0)


async def test_capacity_counts_runs_not_jobs():
    async with ParallelQueue("small", capacity=2, paused=True) as queue:
        for _ in range(2):
            queue.enqueue_nowait(JobRoot(noop, [Job(noop) for _ in range(5)]))
        refused = JobRoot(noop)
        with pytest.raises(QueueFull, match="small"):
            queue.enqueue_nowait(refused)
    assert (refused.status, refused.queue_id) == (JobStatus.NEW, None)


async def test_waiting_producers_are_served_in_order(full):
    order = []
    producers = [asyncio.create_task(full.enqueue(JobRoot(order.append, n))) for n in range(5)]
    await settle()
    assert full.statistics().waiting_producers == 5
    full.resume()
    await (await full.enqueue(JobRoot(order.append, "latecomer")))
    await asyncio.gather(*producers)
    assert order == [0, 1, 2, 3, 4, "latecomer"]


@pytest.mark.parametrize("turns", range(8))
async def test_a_producer_cancelled_at_any_moment_passes_its_place_on(full, turns):
    first = asyncio.create_task(full.enqueue(echo))
    second = asyncio.create_task(full.enqueue(JobRoot(echo, "served")))
    await settle()
    full.resume()
    for _ in range(turns):
        await asyncio.sleep(0)
    first.cancel()
    assert await (await second) == "served"


async def test_a_cancelled_producer_enqueues_nothing(full):
    root = JobRoot(echo)
    producer = asyncio.create_task(full.enqueue(root))
    await settle()
    producer.cancel()
    full.resume()
    await full.join()
    assert root.status is JobStatus.NEW
    assert full.statistics().waiting_producers == 0


async def test_a_refused_producer_passes_its_place_on(full):
    job = Job(noop)
    bad = asyncio.create_task(full.enqueue(JobRoot(noop, job.after(Job(noop, job)))))
    good = asyncio.create_task(full.enqueue(JobRoot(echo, "served")))
    await settle()
    full.resume()
    assert isinstance(await outcome(bad), GraphError)
    assert await (await good) == "served"


async def test_enqueueing_a_root_again_needs_no_room():
    async with ParallelQueue("small", capacity=1, paused=True) as queue:
        root = JobRoot(echo)
        run = await queue.enqueue(root)
        assert queue.enqueue_nowait(root) is run
        assert await queue.enqueue(root) is run


async def test_enqueue_many_takes_more_than_the_capacity():
    async with ParallelQueue("small", capacity=2) as queue:
        runs = await queue.enqueue_many(JobRoot(echo, n) for n in range(10))
    assert [await run for run in runs] == list(range(10))


async def test_closing_serves_the_producers_that_already_wait(full):
    producers = [asyncio.create_task(full.enqueue(JobRoot(echo, n))) for n in range(3)]
    await settle()
    await full.aclose()
    assert [await (await producer) for producer in producers] == [0, 1, 2]


async def test_a_forced_close_refuses_the_producers_that_wait(gate):
    async with ParallelQueue("small", capacity=1) as queue:
        await queue.enqueue(gate.hold)
        producer = asyncio.create_task(queue.enqueue(echo))
        await settle()
        await queue.aclose(grace=0)
    assert isinstance(await outcome(producer), QueueClosed)


async def test_a_job_never_waits_to_enqueue_into_its_own_queue():
    async def parent():
        return [await queue.enqueue(JobRoot(echo, 1)), queue.enqueue_nowait(JobRoot(echo, 2))]

    def plain_parent():
        return [queue.enqueue_nowait(JobRoot(echo, 3))]

    async with ParallelQueue("small", 1, capacity=1) as queue:
        runs = await (await queue.enqueue(parent)) + await (await queue.enqueue(plain_parent))
    assert [await run for run in runs] == [1, 2, 3]


async def test_a_job_waits_for_room_in_another_queue(queue, full):
    run = await queue.enqueue(JobRoot(lambda: outcome(full.enqueue(echo))))
    await asyncio.wait([asyncio.ensure_future(run)], timeout=0.05)
    assert full.statistics().runs == 1
    full.resume()
    await run


@pytest.mark.parametrize("wait", [lambda run: run, asyncio.gather], ids=["await", "gather"])
async def test_a_job_that_awaits_its_own_queue_gets_an_explanation_not_a_hang(wait):
    children = []

    async def parent():
        children.extend([await queue.enqueue(JobRoot(echo, n)) for n in range(3)])
        await wait(children[0])

    async with ParallelQueue("small", 1, capacity=1) as queue:
        with pytest.raises(JobFailed) as raised:
            await (await queue.enqueue(parent))
    assert isinstance(raised.value.__cause__, GraphError)
    assert "after" in str(raised.value.__cause__)
    assert "return" in str(raised.value.__cause__).lower()
    assert [await child for child in children] == [0, 1, 2]


@pytest.mark.parametrize("call", ["join", "aclose"])
async def test_a_job_cannot_wait_for_its_own_queue_to_empty(queue, call):
    error = await outcome(await queue.enqueue(getattr(queue, call)))
    assert isinstance(error.__cause__, GraphError)


async def test_a_job_can_await_a_finished_run_or_another_queues(queue):
    finished = await queue.enqueue(JobRoot(echo, 1))
    await finished

    async def body():
        return await finished + await (await other.enqueue(JobRoot(echo, 2)))

    async with ParallelQueue("other") as other:
        assert await (await queue.enqueue(body)) == 3


async def test_a_task_that_outlives_its_job_can_await_the_queue(queue, gate):
    async def later():
        await gate.hold()
        return await (await queue.enqueue(JobRoot(echo, 1)))

    async def spawn():
        return [asyncio.create_task(later())]

    (task,) = await (await queue.enqueue(spawn))
    gate.open()
    assert await task == 1
