import asyncio
import signal
import threading

import pytest

from tests.core.helpers import NEVER, PATIENCE, Tries, boom, echo, noop, outcome, settle
from tplqueue import CancelToken, Job, JobCancelled, JobRoot, JobStatus, ParallelQueue


async def test_cancel_interrupts_running_jobs_and_drops_the_rest(queue, gate):
    done = Job(echo, 1)
    running = Job(gate.hold, done)
    waiting = Job(noop, running)
    root = JobRoot(noop, waiting)
    run = await queue.enqueue(root)
    await gate.reached()
    assert run.cancel() is True
    with pytest.raises(JobCancelled):
        await run
    assert gate.interrupted
    assert {each.status for each in (running, waiting, root, run)} == {JobStatus.CANCELLED}
    assert (done.result(), waiting.started_at) == (1, None)
    with pytest.raises(JobCancelled):
        waiting.result()


@pytest.mark.parametrize("turns", range(5))
async def test_a_cancel_at_any_moment_ends_the_run_and_frees_the_slot(gate, turns):
    async with ParallelQueue("one", 1) as queue:
        run = queue.enqueue_nowait(gate.hold)
        for _ in range(turns):
            await asyncio.sleep(0)
        calls = gate.calls
        run.cancel()
        assert isinstance(await outcome(run), JobCancelled)
        assert await (await queue.enqueue(JobRoot(echo, 1))) == 1
    assert gate.calls == calls


async def test_cancelling_a_finished_run_changes_nothing(queue):
    run = await queue.enqueue(JobRoot(echo, 1))
    await run
    assert run.cancel() is False
    assert await run == 1


async def test_a_run_can_be_cancelled_while_the_queue_is_paused(queue):
    queue.pause()
    run = await queue.enqueue(noop)
    run.cancel()
    assert isinstance(await outcome(run), JobCancelled)
    assert queue.statistics().ready == 0


@pytest.mark.parametrize("immediate", [False, True])
async def test_cancel_ends_the_wait_for_a_retry(queue, immediate):
    run = await queue.enqueue(JobRoot(boom, retry=Tries(2, NEVER, immediate)))
    await settle()
    run.cancel()
    assert isinstance(await outcome(run), JobCancelled)


async def test_a_cancelled_job_is_not_retried_whatever_it_raises(queue, gate):
    async def stubborn():
        try:
            await gate.hold()
        except asyncio.CancelledError:
            await boom()

    run = await queue.enqueue(JobRoot(stubborn, retry=Tries(5)))
    await gate.reached()
    run.cancel()
    assert isinstance(await outcome(run), JobCancelled)
    assert gate.calls == 1


async def test_a_second_cancel_does_not_interrupt_the_clean_up(queue, gate):
    async def careful():
        try:
            await asyncio.Event().wait()
        finally:
            await gate.hold()

    run = await queue.enqueue(careful)
    await settle()
    run.cancel()
    await gate.reached()
    run.cancel()
    await settle()
    assert (gate.interrupted, run.status) == (False, JobStatus.RUNNING)
    gate.open()


async def test_a_cancelled_thread_is_told_and_keeps_its_slot_until_it_returns(thread_gate):
    async with ParallelQueue("one", 1) as queue:
        run, following = await queue.enqueue_many([thread_gate.hold, echo])
        await thread_gate.reached()
        run.cancel()
        await settle()
        meanwhile = (run.status, following.status)
        thread_gate.open()
    assert meanwhile == (JobStatus.RUNNING, JobStatus.ENQUEUED)
    assert thread_gate.saw_cancelled
    assert run.status is JobStatus.CANCELLED


async def test_a_token_cancels_its_runs_in_every_queue_from_any_thread(queue, gate):
    token = CancelToken()
    async with ParallelQueue("other") as other:
        runs = [await q.enqueue(gate.hold, token=token) for q in (queue, other, queue)]
        bystander = await queue.enqueue(JobRoot(gate.hold, "alive"))
        await gate.reached()
        assert not token.cancelled
        await asyncio.to_thread(token.cancel)
        assert [type(await outcome(run)) for run in runs] == [JobCancelled] * 3
    gate.open()
    assert token.cancelled
    assert await bystander == "alive"


async def test_a_token_that_is_already_cancelled_starts_nothing(queue, gate):
    token = CancelToken()
    token.cancel()
    run = await queue.enqueue(JobRoot(noop, Job(gate.hold)), token=token)
    assert isinstance(await outcome(run), JobCancelled)
    assert gate.calls == 0


async def test_a_job_can_cancel_its_own_run(queue):
    token = CancelToken()

    async def give_up():
        token.cancel()

    root = JobRoot(noop, Job(give_up))
    assert isinstance(await outcome(await queue.enqueue(root, token=token)), JobCancelled)
    assert root.started_at is None


async def test_allow_failure_does_not_outlive_a_cancel(queue, gate):
    root = JobRoot(noop).after(Job(gate.hold), allow_failure=True)
    run = await queue.enqueue(root)
    await gate.reached()
    run.cancel()
    assert isinstance(await outcome(run), JobCancelled)
    assert root.started_at is None


async def test_cancelling_a_task_that_awaits_a_run_leaves_the_run_and_other_waiters(queue, gate):
    run = await queue.enqueue(JobRoot(gate.hold, 1))
    impatient, patient = asyncio.ensure_future(run), asyncio.ensure_future(run)
    await settle()
    impatient.cancel()
    await settle()
    gate.open()
    assert await patient == 1
    assert impatient.cancelled()


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("by_token", [False, True])
async def test_a_cancel_from_a_signal_handler_wakes_an_idle_loop(queue, gate, by_token):
    token = CancelToken()
    run = await queue.enqueue(gate.hold, token=token)
    await gate.reached()
    previous = signal.signal(signal.SIGUSR1, lambda *_: (token if by_token else run).cancel())
    sender = threading.Timer(0.02, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    sender.start()
    try:
        async with asyncio.timeout(PATIENCE):
            assert isinstance(await outcome(run), JobCancelled)
    finally:
        sender.join()
        signal.signal(signal.SIGUSR1, previous)
