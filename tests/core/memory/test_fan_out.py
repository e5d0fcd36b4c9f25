import pytest

from tests.core.helpers import BoomError, Tries, boom, echo, noop, outcome, settle
from tplqueue import (
    FifoQueue,
    GraphError,
    Job,
    JobCancelled,
    JobFailed,
    JobRoot,
    JobStatus,
    ParallelQueue,
    current_job,
)


def spread(count):
    return Job(sum, [Job(echo, n) for n in range(count)])


async def test_a_returned_graph_gives_the_job_its_result_even_with_one_slot():
    job = Job(spread, 5)
    async with FifoQueue("one") as queue:
        assert await (await queue.enqueue(JobRoot(str, job))) == "10"
    assert job.result() == 10


async def test_a_root_can_be_replaced_and_still_ends_last(recorder):
    root = JobRoot(spread, 3)
    async with ParallelQueue("test") as queue:
        queue.subscribe(recorder)
        assert await (await queue.enqueue(root)) == 3
    ended = [event for event in recorder.events if event.status.finished]
    assert len(ended) == len({event.job_id for event in ended}) == 5
    assert ended[-1].job_id == root.id
    assert {event.root_id for event in recorder.events} == {root.id}


async def test_a_failure_in_the_returned_graph_fails_the_job_without_running_it_again(queue):
    attempts = []

    def plan():
        attempts.append(current_job().attempt)
        return Job(boom)

    job = Job(plan, retry=Tries(3))
    error = await outcome(await queue.enqueue(JobRoot(noop, job)))
    assert isinstance(error.__cause__, BoomError)
    assert (job.status, attempts) == (JobStatus.FAILED, [1])


def cycle():
    a = Job(noop)
    return a.after(Job(noop).after(a))


@pytest.mark.parametrize("make", [cycle, lambda: JobRoot(noop), lambda: Job(noop, JobRoot(noop))])
async def test_a_returned_graph_that_breaks_the_rules_fails_the_job_unretried(queue, make):
    calls = []

    def plan():
        calls.append(1)
        return make()

    error = await outcome(await queue.enqueue(JobRoot(plan, retry=Tries(3))))
    assert isinstance(error, JobFailed)
    assert isinstance(error.__cause__, GraphError)
    assert calls == [1]


@pytest.mark.parametrize("target", ["itself", "its dependent"])
async def test_a_returned_graph_cannot_reach_an_unfinished_enqueued_job(queue, target):
    fresh = Job(noop)
    job = Job(lambda: Job(noop, fresh, job if target == "itself" else dependent))
    dependent = Job(noop, job)
    error = await outcome(await queue.enqueue(JobRoot(noop, dependent)))
    assert isinstance(error.__cause__, GraphError)
    assert (fresh.status, fresh.queue_id) == (JobStatus.NEW, None)


async def test_a_returned_graph_can_use_a_finished_job(queue):
    done = Job(echo, 4)
    assert await (await queue.enqueue(JobRoot(lambda: Job(str, done)).after(done))) == "4"


async def test_a_returned_graph_keeps_the_lane(queue, gate):
    await queue.enqueue(JobRoot(lambda: Job(gate.hold)), lane="a")
    following = await queue.enqueue(echo, lane="a")
    await gate.reached()
    await settle()
    assert following.status is JobStatus.ENQUEUED
    gate.open()
    await following


async def test_cancelling_a_run_reaches_the_graph_it_grew(queue, gate):
    inner = Job(gate.hold)
    outer = Job(noop, inner)
    run = await queue.enqueue(JobRoot(lambda: outer))
    await gate.reached()
    run.cancel()
    assert isinstance(await outcome(run), JobCancelled)
    assert inner.status is outer.status is JobStatus.CANCELLED


async def test_a_graph_returned_after_a_cancel_never_starts(queue, thread_gate):
    late = Job(noop)
    run = await queue.enqueue(JobRoot(lambda: thread_gate.hold(late)))
    await thread_gate.reached()
    run.cancel()
    thread_gate.open()
    assert isinstance(await outcome(run), JobCancelled)
    await queue.join()
    assert late.started_at is None
