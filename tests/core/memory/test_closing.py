import asyncio
import gc
import signal
import threading
import weakref

import pytest

from tests.core.helpers import NEVER, PATIENCE, BoomError, Tries, boom, echo, fail_until, noop, outcome, settle
from tplqueue import CancelToken, Job, JobRoot, JobStatus, ParallelQueue, QueueClosed


def test_a_queue_is_built_without_a_loop_and_is_live_once_entered():
    queue = ParallelQueue("early")
    assert (queue.name, type(queue.id)) == ("early", str)
    assert queue.id != ParallelQueue("early").id
    with pytest.raises(QueueClosed):
        queue.enqueue_nowait(noop)

    async def main():
        async with queue:
            return await (await queue.enqueue(JobRoot(echo, 1)))

    assert asyncio.run(main()) == 1


async def test_leaving_normally_resumes_and_drains_delays_and_retries():
    async with ParallelQueue("test", paused=True) as queue:
        run = await queue.enqueue(JobRoot(fail_until, 2, retry=Tries(2, 0.01), delay=0.01))
    assert run.status is JobStatus.SUCCEEDED


async def test_while_draining_only_the_queues_own_jobs_enqueue(gate):
    async def parent():
        await gate.hold()
        return [await queue.enqueue(echo)]

    async with ParallelQueue("test") as queue:
        run = await queue.enqueue(parent)
        closing = asyncio.create_task(queue.aclose())
        await settle()
        refusal = await outcome(queue.enqueue(echo))
        gate.open()
        await closing
    assert isinstance(refusal, QueueClosed)
    assert (await run)[0].status is JobStatus.SUCCEEDED


async def test_leaving_by_an_exception_cancels_what_is_left(gate):
    runs = []

    async def main():
        async with ParallelQueue("test", 1) as queue:
            runs.extend(await queue.enqueue_many([gate.hold, noop]))
            runs.append(await queue.enqueue(noop, delay=NEVER))
            await gate.reached()
            raise BoomError

    with pytest.raises(BoomError):
        await main()
    assert [run.status for run in runs] == [JobStatus.CANCELLED] * 3
    assert gate.interrupted


async def test_cancelling_a_drain_cancels_what_is_left(gate):
    root = JobRoot(gate.hold)
    tasks = asyncio.all_tasks()

    async def main():
        async with ParallelQueue("test") as queue:
            await queue.enqueue(root)

    task = asyncio.create_task(main())
    await gate.reached()
    await settle()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert root.status is JobStatus.CANCELLED
    assert asyncio.all_tasks() == tasks


async def test_grace_bounds_the_drain(gate):
    async with ParallelQueue("test") as queue:
        quick, slow = await queue.enqueue_many([echo, gate.hold])
        await quick
        await queue.aclose(grace=0.01)
        assert slow.status is JobStatus.CANCELLED


async def test_a_thread_that_outlives_the_grace_is_logged_and_abandoned(thread_gate, caplog):
    async with ParallelQueue("test") as queue:
        run = await queue.enqueue(JobRoot(thread_gate.hold, name="stuck"))
        await thread_gate.reached()
        await queue.aclose(grace=0)
    assert "stuck" in caplog.text
    assert run.status is JobStatus.CANCELLED
    assert thread_gate.thread.daemon  # or it would keep the program from exiting
    thread_gate.open()
    await asyncio.to_thread(thread_gate.thread.join)
    await settle()
    assert queue.statistics().cancelled == 1


async def test_a_second_close_waits_for_the_first(gate):
    async with ParallelQueue("test") as queue:
        run = await queue.enqueue(gate.hold)
        first = asyncio.create_task(queue.aclose())
        await settle()
        asyncio.get_running_loop().call_later(0.01, gate.open)
        await queue.aclose()
        assert run.status is JobStatus.SUCCEEDED
        await first


async def test_no_task_thread_or_signal_handler_is_left(recorder):
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    tasks, threads, before = asyncio.all_tasks(), set(threading.enumerate()), handlers()
    async with ParallelQueue("test") as queue:
        queue.subscribe(recorder)
        queue.subscribe(echo)
        await queue.enqueue_many([noop, echo, boom] * 5)
        assert handlers() == before
    assert asyncio.all_tasks() <= tasks
    assert set(threading.enumerate()) <= threads


async def test_a_closed_queue_refuses_everything():
    async with ParallelQueue("test") as queue:
        pass
    for call in (queue.enqueue, queue.enqueue_fifo, lambda fn: queue.enqueue_many([fn])):
        with pytest.raises(QueueClosed):
            await call(noop)
    for call in (
        queue.pause,
        queue.resume,
        lambda: queue.subscribe(noop),
        lambda: queue.enqueue_nowait(noop),
    ):
        with pytest.raises(QueueClosed):
            call()
    with pytest.raises(QueueClosed):
        await queue.__aenter__()


class Cargo:
    pass


@pytest.mark.parametrize("ending", ["success", "thread", "cancelled", "cancelled delay"])
async def test_a_finished_run_holds_no_memory(queue, gate, ending):
    token, cargo = CancelToken(), Cargo()
    watch = weakref.ref(cargo)
    body = {"success": echo, "thread": lambda value: value}.get(ending, gate.hold)
    root = JobRoot(body, Job(body, cargo), lane="a", timeout=NEVER)
    run = await queue.enqueue(root, token=token, delay=NEVER if "delay" in ending else 0)
    await settle()
    if "cancelled" in ending:
        run.cancel()
    await queue.join()
    del cargo, root, run
    for _ in range(100):  # a pool thread lets go a moment after it reports
        await asyncio.sleep(0.001)
        gc.collect()
        if watch() is None:
            break
    assert watch() is None


async def test_a_job_that_enqueues_its_successor_does_not_keep_its_ancestors(queue, gate):
    watches = []

    async def step(cargo, left):
        watches.append(weakref.ref(cargo))
        await (queue.enqueue(JobRoot(step, Cargo(), left - 1)) if left else gate.hold())

    await queue.enqueue(JobRoot(step, Cargo(), 20))
    await gate.reached()
    gc.collect()
    assert sum(watch() is not None for watch in watches) <= 2


async def test_a_spent_timeout_does_not_keep_its_job(queue):
    await queue.enqueue(noop, delay=NEVER)  # the loop discards no cancelled timer behind a live one
    watch = weakref.ref(await (await queue.enqueue(JobRoot(echo, Cargo(), timeout=2 * NEVER))))
    await settle()
    gc.collect()
    assert watch() is None


@pytest.mark.parametrize("call", ["join", "aclose"])
async def test_another_loop_can_wait_for_a_queue_that_is_winding_down(thread_gate, call):
    async def elsewhere():
        asyncio.get_running_loop().call_soon(thread_gate.open)
        await getattr(queue, call)()
        return run.status

    async with ParallelQueue("test") as queue:
        run = await queue.enqueue(thread_gate.hold)
        await thread_gate.reached()
        closing = asyncio.create_task(queue.aclose(grace=0))
        await settle()
        status = await asyncio.to_thread(asyncio.run, asyncio.wait_for(elsewhere(), PATIENCE))
        await closing
    assert status is JobStatus.CANCELLED
