import asyncio
import time
from datetime import timedelta

import pytest

from tests.core.helpers import NEVER, Tries, echo, outcome, settle, until
from tplqueue import Job, JobRoot, JobStatus, ParallelQueue, current_job


@pytest.fixture
async def jump(monkeypatch):
    """Move the loop's clock on, so that a deadline falls exactly where the test wants it."""
    loop = asyncio.get_running_loop()

    def jump(seconds):
        now = loop.time
        monkeypatch.setattr(loop, "time", lambda: now() + seconds)

    return jump


@pytest.mark.parametrize("timeout", [0.01, timedelta(milliseconds=10)])
async def test_a_timeout_fails_the_attempt(queue, gate, timeout):
    run = await queue.enqueue(JobRoot(gate.hold, timeout=timeout))
    assert isinstance((await outcome(run)).__cause__, TimeoutError)
    assert (run.status, gate.interrupted) == (JobStatus.FAILED, True)


@pytest.mark.parametrize("immediate", [False, True])
async def test_each_attempt_has_its_own_timeout(queue, gate, immediate):
    root = JobRoot(gate.hold, timeout=0.01, retry=Tries(3, immediate=immediate))
    assert isinstance((await outcome(await queue.enqueue(root))).__cause__, TimeoutError)
    assert gate.calls == 3


async def test_the_queues_timeout_applies_unless_the_job_has_its_own(gate):
    async with ParallelQueue("test", timeout=0.01) as queue:
        patient = await queue.enqueue(JobRoot(gate.hold, "done", timeout=NEVER))
        error = await outcome(await queue.enqueue(gate.hold))
        gate.open()
    assert isinstance(error.__cause__, TimeoutError)
    assert await patient == "done"


async def test_a_roots_timeout_does_not_cover_its_dependencies(queue):
    job = Job(asyncio.sleep, 0.03, "slow")
    await outcome(await queue.enqueue(JobRoot(echo, job, timeout=0.01)))
    assert job.result() == "slow"


async def test_a_coroutine_that_swallows_its_timeout_still_fails(queue, gate):
    async def deaf():
        try:
            await gate.hold()
        except asyncio.CancelledError:
            return "too late"

    error = await outcome(await queue.enqueue(JobRoot(deaf, timeout=0.01)))
    assert isinstance(error.__cause__, TimeoutError)


async def test_a_timeout_covers_an_awaitable_returned_by_a_lambda(queue, gate):
    error = await outcome(await queue.enqueue(JobRoot(lambda: gate.hold(1), timeout=0.02)))
    assert isinstance(error.__cause__, TimeoutError)


@pytest.mark.parametrize(("slots", "lane"), [(1, None), (4, "a")], ids=["slot", "lane"])
async def test_a_timed_out_thread_keeps_its_place_until_it_returns(thread_gate, jump, slots, lane):
    attempts = []

    def slow():
        attempts.append(current_job())
        thread_gate.hold()

    async with ParallelQueue("test", slots) as queue:
        run = await queue.enqueue(JobRoot(slow, timeout=NEVER, retry=Tries(2), lane=lane))
        following = await queue.enqueue(JobRoot(echo, lane=lane))
        await thread_gate.reached()
        jump(NEVER)
        await until(lambda: attempts[0].cancelled)
        await settle()
        meanwhile = (len(attempts), run.status, following.status)
        thread_gate.open()
    assert meanwhile == (1, JobStatus.RUNNING, JobStatus.ENQUEUED)
    assert len(attempts) == 2


async def test_a_retry_after_a_timeout_starts_uncancelled(queue):
    seen = []

    async def body():
        seen.append(current_job().cancelled)
        await asyncio.Event().wait()

    await outcome(await queue.enqueue(JobRoot(body, timeout=0.01, retry=Tries(2, immediate=True))))
    assert seen == [False, False]


async def test_a_timeout_that_falls_as_a_lambda_returns_still_covers_its_awaitable(queue, gate, thread_gate, jump):
    run = await queue.enqueue(JobRoot(lambda: thread_gate.hold(gate.hold()), timeout=NEVER))
    await thread_gate.reached()
    thread_gate.open()
    time.sleep(0.02)  # a busy loop then finds the lambda's return and the deadline in one turn
    jump(NEVER)
    assert isinstance((await outcome(run)).__cause__, TimeoutError)
