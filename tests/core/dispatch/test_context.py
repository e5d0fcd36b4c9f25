import decimal
from contextvars import ContextVar

import pytest

from tests.core.helpers import BoomError, Tries, echo
from tplqueue import FifoQueue, Job, JobRoot, JobStatus, ParallelQueue, Progress, current_job

user = ContextVar("user", default="nobody")


def swap(*_):
    seen = user.get()
    user.set("leaked")
    return seen


async def swap_on_loop(*_):
    return swap()


bodies = pytest.mark.parametrize("body", [swap, swap_on_loop])


@bodies
async def test_a_job_sees_its_enqueuers_context_as_it_was_at_enqueue(body):
    async with FifoQueue("one", paused=True) as queue:
        runs = []
        for name in ("ann", "bob"):
            user.set(name)
            runs.append(await queue.enqueue(body))
        user.set("later")
    assert [await run for run in runs] == ["ann", "bob"]
    assert user.get() == "later"


@bodies
async def test_a_variable_set_by_one_job_is_not_seen_by_another(body):
    async with FifoQueue("one") as queue:
        a = Job(body)
        graph = await queue.enqueue(JobRoot(echo, [a, Job(body, a), Job(body)]))
        following = await queue.enqueue(body)
    assert await graph == ["nobody"] * 3
    assert await following == user.get() == "nobody"


@bodies
async def test_a_returned_graph_runs_in_the_enqueuers_context(queue, body):
    async def plan():
        user.set("leaked")
        return Job(body)

    user.set("ann")
    assert await (await queue.enqueue(plan)) == "ann"


@pytest.mark.parametrize("immediate", [False, True])
@pytest.mark.parametrize("plain", [False, True], ids=["coroutine", "thread"])
async def test_current_job_keeps_its_id_and_counts_attempts(queue, plain, immediate):
    seen = []

    def on_thread():
        me = current_job()
        seen.append((me.id, me.root_id, me.attempt, me.cancelled, me.name, me.queue))
        if me.attempt < 3:
            raise BoomError

    async def on_loop():
        on_thread()

    job = Job(on_thread if plain else on_loop, name="me", retry=Tries(3, immediate=immediate))
    run = await queue.enqueue(JobRoot(echo, job))
    await run
    assert seen == [(job.id, run.id, attempt, False, "me", "test") for attempt in (1, 2, 3)]


def test_current_job_is_inert_outside_a_job():
    me = current_job()
    me.progress(1, 2)
    assert (me.id, me.root_id, me.attempt, me.cancelled) == ("", "", 1, False)


@pytest.mark.parametrize("plain", [False, True], ids=["coroutine", "thread"])
async def test_progress_is_reported_between_running_and_the_end(recorder, plain):
    def on_thread():
        for done in (1, 2):
            current_job().progress(done, 2)

    async def on_loop():
        on_thread()

    root = JobRoot(on_thread if plain else on_loop)
    async with ParallelQueue("test") as queue:
        queue.subscribe(recorder)
        await queue.enqueue(root)
    assert [(event.status, event.progress) for event in recorder.events[2:4]] == [
        (JobStatus.PROGRESS, Progress(1, 2)),
        (JobStatus.PROGRESS, Progress(2, 2)),
    ]
    assert recorder.statuses(root)[4:] == [JobStatus.SUCCEEDED]


async def test_progress_after_the_job_has_ended_is_ignored(recorder):
    async with ParallelQueue("test") as queue:
        queue.subscribe(recorder)
        me = await (await queue.enqueue(current_job))
        me.progress(1, 1)
    assert recorder.events[-1].status is JobStatus.SUCCEEDED


def lower_precision(*_):
    seen, decimal.getcontext().prec = decimal.getcontext().prec, 3
    return seen


async def lower_precision_on_loop(*_):
    return lower_precision()


@pytest.mark.parametrize("body", [lower_precision, lower_precision_on_loop])
async def test_a_jobs_decimal_settings_reach_neither_the_next_job_nor_its_enqueuer(body, queue):
    with decimal.localcontext(prec=12) as ours:
        first = Job(body)
        second = await (await queue.enqueue(JobRoot(body, first)))
    assert (first.result(), second, ours.prec) == (12, 12, 12)
