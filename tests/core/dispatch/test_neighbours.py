"""No job stops its neighbours."""

import asyncio
import gc
import inspect
import os
import signal
import sys
import time
import weakref
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

import pytest

from tests.core.helpers import NEVER, PATIENCE, BoomError, Gate, Recorder, Tries, boom, echo, outcome, until
from tplqueue import BlockingQueue, JobFailed, JobRoot, JobStatus, ParallelQueue, PermanentError, Snooze, run_loop


async def leave():
    await asyncio.sleep(0)
    sys.exit(3)


async def by_gather():
    await asyncio.gather(asyncio.to_thread(sys.exit, 3))


async def by_a_task():
    await asyncio.create_task(leave())


async def by_a_grandchild():
    await asyncio.wait_for(asyncio.create_task(by_gather()), PATIENCE)


async def by_a_callback():
    asyncio.get_running_loop().call_soon(sys.exit, 3)
    await asyncio.sleep(NEVER)


@pytest.mark.parametrize("body", [by_gather, by_a_task, by_a_grandchild])
def test_sys_exit_in_a_task_that_a_job_started_fails_that_job_alone(body, caplog):
    async def main():
        gate = Gate()
        async with ParallelQueue("test") as queue:
            neighbour = await queue.enqueue(JobRoot(gate.hold, "fine"))
            error = await outcome(await queue.enqueue(JobRoot(body, name="quitter", retry=Tries(3))))
            gate.open()
            return error, await neighbour

    error, neighbour = asyncio.run(main())
    assert (type(error.__cause__), error.__cause__.__cause__.code, neighbour) == (PermanentError, 3, "fine")
    assert "job 'quitter'" in caplog.text and "failed on attempt 1" in caplog.text


def test_sys_exit_in_a_callback_that_a_job_scheduled_fails_that_job_alone():
    with BlockingQueue(ParallelQueue("test")) as queue:
        with pytest.raises(JobFailed, match=r"'by_a_callback' had started raised SystemExit\(3\)"):
            queue.enqueue(by_a_callback).result(PATIENCE)
        assert queue.enqueue(JobRoot(abs, -1)).result(PATIENCE) == 1


async def by_way_of_a_thread():
    loop = asyncio.get_running_loop()
    await loop.run_in_executor(None, lambda: asyncio.run_coroutine_threadsafe(leave(), loop).result(PATIENCE))


async def by_a_task_that_no_factory_made():
    await asyncio.Task(leave())


@pytest.mark.parametrize("body", [by_way_of_a_thread, by_a_task_that_no_factory_made])
def test_sys_exit_in_any_task_spares_a_loop_that_we_own(body):
    with BlockingQueue(ParallelQueue("test")) as queue:
        with pytest.raises(JobFailed, match="SystemExit"):
            queue.enqueue(body).result(PATIENCE)
        assert queue.enqueue(JobRoot(abs, -1)).result(PATIENCE) == 1


async def by_a_signal_handler():
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, sys.exit, 3)
    signal.raise_signal(signal.SIGUSR1)
    await asyncio.sleep(PATIENCE)


@pytest.mark.parametrize("main", [leave, by_a_task, by_a_callback, by_a_signal_handler])
def test_sys_exit_in_the_main_task_or_the_programs_own_callback_ends_run_loop(main):
    with pytest.raises(SystemExit, match="3"):
        run_loop(main())


def test_sys_exit_in_the_programs_own_task_still_ends_it():
    async def main():
        async with ParallelQueue("test"):
            task = asyncio.create_task(leave())
            await asyncio.wait([task])

    with pytest.raises(SystemExit):
        asyncio.run(main())
    gc.collect()


async def test_a_jobs_own_task_can_be_cancelled_before_it_starts_and_looked_into(queue):
    async def body():
        task = asyncio.create_task(leave())
        looks = inspect.getcoroutinestate(task.get_coro()), "leave()" in repr(task)
        task.cancel()
        await asyncio.wait([task])
        return *looks, task.cancelled()

    assert await (await queue.enqueue(body)) == (inspect.CORO_CREATED, True, True)


async def test_sys_exit_in_a_policy_a_done_callback_or_a_message_stops_nothing(queue):
    class Quitting:
        def decide(self, attempt, error):
            sys.exit(1)

    class Unprintable(Exception):
        def __str__(self):
            return sys.exit(1)

    async def raise_unprintable():
        raise Unprintable

    followed = JobRoot(echo, 1)
    followed.add_done_callback(sys.exit)
    assert await (await queue.enqueue(followed)) == 1
    assert type((await outcome(await queue.enqueue(JobRoot(boom, retry=Quitting())))).__cause__) is BoomError
    assert "<unprintable>" in str(await outcome(await queue.enqueue(raise_unprintable)))


@pytest.mark.parametrize("immediate", [False, True])
async def test_jobs_that_retry_without_end_do_not_starve_a_later_one(immediate):
    async def fail_slowly():
        await asyncio.sleep(0.002)
        raise BoomError

    async with ParallelQueue("test", 2, retry=Tries(10**9, immediate=immediate)) as queue:
        await queue.enqueue_many([fail_slowly] * 6)
        healthy = await queue.enqueue(JobRoot(echo, "fine"))
        try:
            assert await asyncio.wait_for(outcome(healthy), PATIENCE / 2) == "fine"
        finally:
            await queue.aclose(0)


async def test_a_due_retry_keeps_its_priority():
    order, gate = [], Gate()

    async def note(label):
        order.append(label)
        if order == ["urgent"]:
            raise BoomError

    async with ParallelQueue("test", 1, retry=Tries(2)) as queue:
        await queue.enqueue(JobRoot(note, "urgent"), priority=1)
        await queue.enqueue(gate.hold)
        await queue.enqueue(JobRoot(note, "plain"))
        await until(lambda: gate.calls and queue.statistics().ready == 2)
        gate.open()
    assert order == ["urgent", "urgent", "plain"]


async def test_the_jobs_of_a_pool_end_when_it_breaks_after_one_has_timed_out_in_it(tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pid = await asyncio.wrap_future(pool.submit(os.getpid))
        async with ParallelQueue("test", 8) as queue:
            ahead = await queue.enqueue_many([JobRoot(time.sleep, NEVER, executor=pool) for _ in range(4)])
            waiting = await queue.enqueue(JobRoot((tmp_path / "ran").touch, executor=pool, timeout=0.01))
            behind = await queue.enqueue(JobRoot(abs, 1, executor=pool))
            assert type((await outcome(waiting)).__cause__) is TimeoutError
            os.kill(pid, signal.SIGKILL)
            try:
                for run in (*ahead, behind):
                    assert type((await asyncio.wait_for(outcome(run), PATIENCE)).__cause__) is BrokenProcessPool
            finally:
                await queue.aclose(0)


async def test_a_job_that_timed_out_while_it_waited_in_a_pool_never_runs(tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        async with ParallelQueue("test", 8) as queue:
            await queue.enqueue_many([JobRoot(time.sleep, 0.05, executor=pool) for _ in range(5)])
            late = await queue.enqueue(JobRoot((tmp_path / "ran").touch, executor=pool, timeout=0.001))
            assert await (await queue.enqueue(JobRoot(abs, -1, executor=pool))) == 1
    assert (late.status, (tmp_path / "ran").exists()) == (JobStatus.FAILED, False)


@pytest.mark.parametrize("with_jobs", [False, True])
async def test_a_closed_queue_lets_go_of_its_observers(with_jobs):
    observer = Recorder()
    async with ParallelQueue("test") as queue:
        queue.subscribe(observer)
        await queue.enqueue_many([echo] * with_jobs)
    observer = weakref.ref(observer)
    gc.collect()
    assert observer() is None


async def test_a_snooze_that_was_given_no_duration_fails_its_job_and_frees_the_slot():
    class Throttled(Snooze):
        def __init__(self): ...

    async def body():
        raise Throttled

    async with ParallelQueue("test", 1) as queue:
        run = await queue.enqueue(body)
        with pytest.raises(JobFailed, match="Throttled"):
            await run
        assert await (await queue.enqueue(JobRoot(abs, -1))) == 1
