import asyncio
import logging

import pytest

from tests.core.helpers import BoomError, Tries, boom, echo, noop, outcome, settle
from tplqueue import Failure, FifoQueue, Job, JobFailed, JobRoot, JobStatus, ParallelQueue


async def test_a_failure_skips_dependents_and_lets_other_branches_finish(gate, recorder):
    bad, other = Job(boom, name="bad"), Job(gate.hold, "done")
    dependent = Job(noop, bad)
    root = JobRoot(noop, dependent, other)
    async with ParallelQueue("test") as queue:
        queue.subscribe(recorder)
        run = await queue.enqueue(root)
        await gate.reached()
        await settle()
        status_meanwhile = run.status
        gate.open()
        with pytest.raises(JobFailed, match="bad") as raised:
            await run
    assert status_meanwhile is JobStatus.RUNNING
    assert isinstance(raised.value.__cause__, BoomError)
    assert (raised.value.job_id, raised.value.name) == (bad.id, "bad")
    assert bad.status is run.status is JobStatus.FAILED
    assert dependent.status is root.status is JobStatus.SKIPPED
    assert dependent.started_at is None
    assert other.result() == "done"
    assert (recorder.events[-1].job_id, recorder.events[-1].status) == (root.id, JobStatus.SKIPPED)


async def test_result_of_a_failed_or_skipped_job_raises_from_the_original(queue):
    bad = Job(boom)
    root = JobRoot(noop, bad)
    await outcome(await queue.enqueue(root))
    for job in (bad, root):
        with pytest.raises(JobFailed) as raised:
            job.result()
        assert isinstance(raised.value.__cause__, BoomError)


@pytest.mark.parametrize("awaited", [True, False])
async def test_a_final_failure_is_logged_once_with_its_traceback(caplog, awaited):
    async with ParallelQueue("mail") as queue:
        run = await queue.enqueue(JobRoot(noop, Job(boom, name="send", retry=Tries(3))))
        if awaited:
            await outcome(run)
    (record,) = [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert record.name == "tplqueue.queue.mail"
    assert "send" in record.getMessage()
    assert record.exc_info[0] is BoomError
    assert "in boom" in caplog.text


async def test_an_allowed_failure_arrives_in_place_of_the_result(queue):
    bad, good = Job(boom, name="bad"), Job(echo, 1)
    run = await queue.enqueue(JobRoot(echo, [bad, good]).after(bad, good, allow_failure=True))
    failure, value = await run
    assert isinstance(failure, Failure)
    assert (failure.job_id, failure.name, type(failure.error)) == (bad.id, "bad", BoomError)
    assert value == 1
    assert run.status is JobStatus.SUCCEEDED


async def test_an_allowed_skip_names_the_job_that_first_failed(queue):
    bad = Job(boom)
    skipped = Job(noop, bad)
    failure = await (await queue.enqueue(JobRoot(echo, skipped).after(skipped, allow_failure=True)))
    assert failure.job_id == bad.id


async def test_allow_failure_covers_only_its_own_edge(queue):
    allowed, needed = Job(boom), Job(boom)
    root = JobRoot(noop).after(allowed, allow_failure=True).after(needed)
    error = await outcome(await queue.enqueue(root))
    assert error.job_id == needed.id


class Strange(BaseException):
    pass


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError("no text")

    __repr__ = __str__


@pytest.mark.parametrize("plain", [False, True], ids=["coroutine", "thread"])
@pytest.mark.parametrize(
    "kind",
    [SystemExit, GeneratorExit, StopIteration, StopAsyncIteration, Strange, UnprintableError],
)
async def test_an_exception_of_any_class_fails_the_job_and_frees_its_slot(kind, plain):
    def on_thread():
        raise kind

    async def on_loop():
        raise kind

    async with FifoQueue("one") as queue:
        run = await queue.enqueue(on_thread if plain else on_loop)
        following = await queue.enqueue(JobRoot(echo, "alive"))
        assert isinstance(await outcome(run), JobFailed)
        assert await following == "alive"


@pytest.mark.parametrize("how", ["raise", "raise on a thread", "cancel its task"])
async def test_a_stray_cancellation_ends_one_job_and_not_the_next(how):
    def on_thread():
        raise asyncio.CancelledError

    async def on_loop():
        if how == "raise":
            raise asyncio.CancelledError
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    async with FifoQueue("one") as queue:
        run = await queue.enqueue(on_thread if "thread" in how else on_loop)
        following = await queue.enqueue(JobRoot(asyncio.sleep, 0, "alive"))
        assert await following == "alive"
    assert run.status in {JobStatus.FAILED, JobStatus.CANCELLED}


async def test_a_job_that_cancels_its_task_and_returns_does_not_harm_the_next():
    async def careless():
        asyncio.current_task().cancel()

    async with FifoQueue("one") as queue:
        await queue.enqueue(careless)
        assert await (await queue.enqueue(JobRoot(asyncio.sleep, 0, "alive"))) == "alive"


def test_keyboard_interrupt_in_a_job_reaches_the_program():
    async def interrupted():
        raise KeyboardInterrupt

    async def main():
        async with ParallelQueue("test") as queue:
            await (await queue.enqueue(interrupted))

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())


async def test_an_exception_that_is_returned_is_a_result(queue):
    error = StopIteration("just a value")
    assert await (await queue.enqueue(JobRoot(lambda value: [value], Job(echo, error)))) == [error]
