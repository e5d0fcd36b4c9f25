"""Graphs far deeper than Python's recursion limit, and what their size costs."""

import pytest

from tests.core.helpers import boom, echo, outcome
from tplqueue import GraphError, Job, JobCancelled, JobRoot

SIZE = 10_000


async def increment(n):
    return n + 1


def chain(job):
    for _ in range(SIZE):
        job = Job(increment, job)
    return job


async def test_a_long_chain_runs(queue):
    assert await (await queue.enqueue(JobRoot(echo, chain(Job(echo, 0))))) == SIZE


async def test_a_wide_fan_in_runs(queue):
    root = JobRoot(echo, [Job(echo, n) for n in range(SIZE)])
    assert await (await queue.enqueue(root)) == list(range(SIZE))


async def test_a_failure_skips_a_long_chain(queue):
    first = Job(boom)
    assert (await outcome(await queue.enqueue(JobRoot(echo, chain(first))))).job_id == first.id
    assert queue.statistics().skipped == SIZE + 1


async def test_a_long_chain_is_cancelled(queue, gate):
    run = await queue.enqueue(JobRoot(echo, chain(Job(gate.hold))))
    await gate.reached()
    run.cancel()
    assert isinstance(await outcome(run), JobCancelled)
    assert queue.statistics().cancelled == SIZE + 2


async def test_a_long_cycle_is_refused(queue):
    first = Job(echo)
    with pytest.raises(GraphError, match="cycle"):
        await queue.enqueue(JobRoot(echo, first.after(chain(first))))


async def test_a_long_series_of_replacements_runs(queue):
    async def count_down(n):
        return Job(count_down, n - 1) if n else "done"

    assert await (await queue.enqueue(JobRoot(count_down, SIZE))) == "done"


async def test_a_failure_passes_through_a_long_series_of_runs(queue):
    queue.pause()
    root = JobRoot(boom)
    first = await queue.enqueue(root)
    for _ in range(3000):
        root = JobRoot(echo, root)
        last = await queue.enqueue(root)
    queue.resume()
    assert (await outcome(last)).job_id == first.id


async def test_a_long_lane_of_runs_that_end_without_starting_empties(queue, gate):
    failed = Job(boom)
    await outcome(await queue.enqueue(JobRoot(echo, failed)))
    await queue.enqueue(gate.hold, lane="a")
    await queue.enqueue_many([JobRoot(echo, failed) for _ in range(3000)], lane="a")
    last = await queue.enqueue(JobRoot(echo, "last"), lane="a")
    gate.open()
    assert await last == "last"
