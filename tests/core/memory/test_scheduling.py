import asyncio
import random
import threading
from datetime import timedelta

import pytest

from tests.core.helpers import NEVER, PATIENCE, BoomError, Gate, Tries, boom, echo, fail_until, noop, settle, until
from tplqueue import FifoQueue, Job, JobRoot, JobStatus, ParallelQueue, current_job


@pytest.mark.parametrize(
    "build",
    [
        lambda: ParallelQueue(" "),
        lambda: ParallelQueue("q", 0),
        lambda: ParallelQueue("q", capacity=0),
        lambda: ParallelQueue("q", timeout=-1),
        lambda: FifoQueue(""),
        lambda: JobRoot(noop, lane=""),
        lambda: JobRoot(noop, delay=float("nan")),
    ],
)
def test_a_blank_name_or_a_bad_limit_is_refused(build):
    with pytest.raises(ValueError, match=r"name|max_parallelism|capacity|timeout|lane|delay"):
        build()


async def test_a_key_needs_a_cache_queue(queue):
    with pytest.raises(ValueError, match="key"):
        await queue.enqueue(JobRoot(noop, key="invoice-17"))


async def test_a_misspelt_option_is_refused(queue):
    with pytest.raises(TypeError, match="lain"):
        await queue.enqueue(noop, lain="a")


@pytest.mark.parametrize(("slots", "expected"), [((), 8), ((3,), 3), ((None,), 20)])
async def test_exactly_as_many_jobs_run_as_there_are_slots(gate, slots, expected):
    async with ParallelQueue("test", *slots) as queue:
        await queue.enqueue_many([gate.hold] * 20)
        await settle()
        started, statistics = gate.calls, queue.statistics()
        gate.open()
    assert (started, statistics.running, statistics.ready) == (expected, expected, 20 - expected)
    assert gate.calls == 20


async def test_every_slot_has_a_thread_for_plain_functions():
    barrier = threading.Barrier(40)  # more than asyncio's default executor ever has
    async with ParallelQueue("test", 40) as queue:
        runs = await queue.enqueue_many(JobRoot(barrier.wait, PATIENCE) for _ in range(40))
    assert sorted([await run for run in runs]) == list(range(40))


async def test_waiting_for_a_dependency_a_lane_a_delay_or_a_retry_holds_no_slot(gate):
    async with ParallelQueue("test", 2) as queue:
        await queue.enqueue(JobRoot(noop, Job(gate.hold)), lane="a")
        await queue.enqueue(noop, lane="a")
        await queue.enqueue(noop, delay=NEVER)
        await queue.enqueue(JobRoot(boom, retry=Tries(2, NEVER)))
        await (await queue.enqueue(echo))
        statistics = queue.statistics()
        await queue.aclose(grace=0)
    assert (statistics.running, statistics.ready, statistics.waiting) == (1, 0, 4)


async def test_higher_priority_starts_first_then_enqueue_order():
    order = []
    async with ParallelQueue("test", 1, paused=True) as queue:
        for name, priority in [("a", 0), ("b", 5), ("c", -1), ("d", 5), ("e", 0)]:
            await queue.enqueue(JobRoot(order.append, name, priority=priority))
    assert order == list("bdaec")


async def test_priority_covers_the_whole_graph():
    order = []
    async with ParallelQueue("test", 1, paused=True) as queue:
        await queue.enqueue(JobRoot(order.append, "low"))
        urgent = JobRoot(order.append, "root").after(Job(order.append, "dependency"))
        await queue.enqueue(urgent, priority=1)
    assert order == ["dependency", "root", "low"]


async def test_a_job_that_becomes_ready_goes_before_runs_enqueued_after_it():
    order = []
    async with ParallelQueue("test", 1, paused=True) as queue:
        await queue.enqueue(JobRoot(order.append, 2).after(Job(order.append, 1)))
        await queue.enqueue(JobRoot(order.append, 3))
    assert order == [1, 2, 3]


@pytest.mark.parametrize("delay", [0.05, timedelta(milliseconds=50)])
async def test_delay_holds_back_the_whole_graph(queue, delay):
    job = Job(echo)
    await (await queue.enqueue(JobRoot(echo, job, delay=delay)))
    assert job.started_at - job.enqueued_at >= timedelta(milliseconds=45)


async def test_a_short_delay_does_not_wait_behind_a_long_one(queue):
    late = await queue.enqueue(echo, delay=NEVER)
    await (await queue.enqueue(echo, delay=0.001))
    assert late.status is JobStatus.ENQUEUED


@pytest.mark.parametrize("immediate", [False, True])
async def test_a_retry_keeps_its_place_in_the_lane_while_other_lanes_go_on(queue, immediate):
    order = []
    other_lane_ran = asyncio.Event()

    async def step(name):
        order.append(name)
        if name == "A":
            if current_job().attempt == 1:
                raise BoomError
            await other_lane_ran.wait()

    async def elsewhere():
        await until(lambda: order)
        other_lane_ran.set()

    for name in "ABC":
        await queue.enqueue(JobRoot(step, name, lane="a", retry=Tries(2, 0.01, immediate)))
    await queue.enqueue(elsewhere, lane="b")
    await queue.join()
    assert order == list("AABC")


async def test_a_lane_ignores_priority_and_waits_for_a_delayed_head(queue):
    order = []
    await queue.enqueue(JobRoot(order.append, 1), lane="a", delay=0.02)
    await queue.enqueue(JobRoot(order.append, 2), lane="a")
    await queue.enqueue(JobRoot(order.append, 3), lane="a", priority=9)
    await queue.join()
    assert order == [1, 2, 3]


async def test_a_lane_moves_on_however_a_run_ended(queue, gate):
    runs = await queue.enqueue_many([boom, gate.hold, noop, echo], lane="a")
    await gate.reached()
    runs[2].cancel()
    await settle()
    assert runs[3].status is JobStatus.ENQUEUED
    runs[1].cancel()
    await runs[3]
    assert [run.status.name for run in runs] == ["FAILED", "CANCELLED", "CANCELLED", "SUCCEEDED"]


@pytest.mark.parametrize("seed", range(10))
async def test_lanes_keep_their_order_whichever_of_their_runs_are_cancelled(queue, seed):
    rng = random.Random(seed)
    ran, waiting = {lane: [] for lane in "ab"}, {}

    async def note(lane, number):
        ran[lane].append(number)

    queue.pause()
    for number in range(60):
        if waiting and rng.random() < 0.45:
            waiting.pop(rng.choice(list(waiting))).cancel()
            await settle()
        else:
            lane = rng.choice("ab")
            waiting[lane, number] = await queue.enqueue(JobRoot(note, lane, number), lane=lane, priority=number)
    queue.resume()
    await queue.join()
    assert ran == {lane: [number for its, number in waiting if its == lane] for lane in "ab"}


async def test_options_given_to_enqueue_override_those_of_the_root_and_keep_the_rest(queue, gate):
    await queue.enqueue(gate.hold, lane="busy")
    root = JobRoot(fail_until, 2, lane="busy", delay=NEVER, name="old", retry=Tries(2))
    assert await (await queue.enqueue(root, lane="free", delay=0, name="new")) == 2
    assert root.name == "new"
    gate.open()


async def test_the_jobs_of_one_laned_run_go_in_parallel(queue):
    barrier = asyncio.Barrier(3)
    root = JobRoot(sorted, [Job(barrier.wait) for _ in range(3)], lane="a")
    assert await (await queue.enqueue(root)) == [0, 1, 2]


async def test_enqueue_fifo_shares_one_lane_beside_unlaned_runs(queue, gate):
    await queue.enqueue_fifo(gate.hold)
    second = await queue.enqueue_fifo(echo)
    await (await queue.enqueue(echo))
    assert second.status is JobStatus.ENQUEUED
    gate.open()
    await second


async def test_a_fifo_queue_keeps_order_through_retries_and_priorities():
    order = []

    async def step(name):
        order.append(name)
        if order == ["A"]:
            raise BoomError

    async with FifoQueue("one", retry=Tries(2, 0.01), paused=True) as queue:
        for priority, name in enumerate("ABC"):
            await queue.enqueue(JobRoot(step, name), priority=priority)
    assert order == list("AABC")


async def test_a_paused_queue_buffers_until_resumed(queue):
    queue.pause()
    run = await queue.enqueue(JobRoot(echo, 1))
    await settle()
    assert run.status is JobStatus.ENQUEUED
    assert queue.statistics().paused
    await asyncio.to_thread(queue.resume)
    assert await run == 1


async def test_no_job_starts_after_pause_returns(queue, gate):
    queue.enqueue_nowait(gate.hold)
    queue.pause()
    before = gate.calls
    await settle()
    assert gate.calls == before


async def test_pause_lets_running_jobs_finish_but_not_their_dependents(queue):
    first, second = Gate(), Gate()
    job = Job(first.hold)
    await queue.enqueue(JobRoot(second.hold, job))
    await first.reached()
    queue.pause()
    first.open()
    await settle()
    assert (job.status, second.calls) == (JobStatus.SUCCEEDED, 0)


@pytest.mark.parametrize("paused", [False, True])
async def test_an_idle_or_paused_queue_schedules_nothing_on_the_loop(monkeypatch, paused):
    loop = asyncio.get_running_loop()
    async with ParallelQueue("test", paused=paused) as queue:
        await queue.enqueue(echo)
        await settle()
        scheduled = []
        call_soon = loop.call_soon
        with monkeypatch.context() as patch:
            patch.setattr(loop, "call_soon", lambda *a, **k: scheduled.append(a) or call_soon(*a, **k))
            await asyncio.sleep(0.05)
        assert len(scheduled) == 1  # this test waking up


async def test_a_busy_queue_lets_other_tasks_run():
    async with ParallelQueue("test") as queue:
        runs = [queue.enqueue_nowait(echo) for _ in range(5000)]
        await runs[0]
        assert runs[-1].status is JobStatus.ENQUEUED


async def test_endless_immediate_retries_let_other_tasks_run(queue):
    run = await queue.enqueue(JobRoot(boom, retry=Tries(10**5, immediate=True)))
    await settle()
    assert run.cancel()


async def test_a_run_is_enqueued_then_running_then_finished(queue, gate):
    queue.pause()
    run = await queue.enqueue(JobRoot(noop, Job(gate.hold)))
    seen = [run.status]
    queue.resume()
    await gate.reached()
    seen.append(run.status)
    gate.open()
    await run
    assert [*seen, run.status] == [JobStatus.ENQUEUED, JobStatus.RUNNING, JobStatus.SUCCEEDED]


async def test_statistics_total_the_jobs_by_outcome(queue):
    await queue.enqueue(JobRoot(noop, Job(noop, Job(boom)), Job(echo)))
    (await queue.enqueue(noop, delay=NEVER)).cancel()
    await queue.join()
    s = queue.statistics()
    assert (s.succeeded, s.failed, s.skipped, s.cancelled) == (1, 1, 2, 1)
    assert (s.runs, s.running, s.ready, s.waiting) == (0, 0, 0, 0)
