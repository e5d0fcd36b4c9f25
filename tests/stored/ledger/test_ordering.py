"""Lanes, priority, delay, attempts and progress, across workers and restarts."""

import asyncio
import time
from datetime import timedelta

from tests.core.helpers import NEVER, Gate
from tests.stored.helpers import PULSE, Orphan, Step, ended, eventually, job, root, tries, worker_on
from tplqueue import CacheQueue, FifoQueue, JobStatus, Kernel, Progress, current_job


async def test_a_retry_keeps_its_place_in_the_lane_whichever_worker_takes_it(worker, app, client):
    client.enqueue_many([root("a", fails=1, retry=tries(2)), root("b", fails=1), root("c")], lane="l")
    async with worker() as first, worker():
        await first.join()
    assert app.calls == ["a", "a", "b", "c"]


async def test_a_lane_holds_back_the_whole_of_its_next_run_and_nothing_else(queue, app):
    gate = app.gate("head")
    await queue.enqueue(root("head"), lane="l")
    behind = await queue.enqueue(root("behind").after(job("part")), lane="l", priority=9)
    await gate.reached()
    for lane in ("other", None):
        assert await ended(await queue.enqueue(Step("beside"), lane=lane)) == "beside"
    assert {info.name: info.waits_for for info in queue.client.jobs(behind.id)} == {
        "behind": "lane",
        "part": "lane",
    }
    gate.open()
    assert await ended(behind) == "behind(part)"
    assert app.calls == ["head", "beside", "beside", "part", "behind"]


async def test_a_lane_keeps_its_head_through_a_restart(worker, app, client):
    gate = app.gate("a")
    async with worker() as first:
        for label in "ab":
            await first.enqueue_fifo(root(label))
        client.enqueue_fifo(root("c"))
        await gate.reached()
    gate.open()
    async with worker() as second:
        await second.join()
    assert app.calls == ["a", "a", "b", "c"]


async def test_a_wrapped_fifo_queue_is_one_lane(cache_url, app):
    async with CacheQueue(cache_url, FifoQueue("default"), kernel=Kernel([app.step]), pulse=PULSE) as queue:
        await queue.enqueue(root("a", fails=1, retry=tries(2, 0.02)))
        await queue.enqueue(root("b"), priority=9, lane="own")
        await queue.join()
    assert app.calls == ["a", "a", "b"]


async def test_higher_priority_starts_first_and_then_the_order_of_enqueueing(worker, app, client):
    for label, priority in [("d", -1), ("b", 0), ("a", 5), ("c", 0)]:
        client.enqueue(root(label), priority=priority)
    async with worker(slots=1) as queue:
        await queue.join()
    assert app.calls == ["a", "b", "c", "d"]


async def test_a_delay_holds_the_whole_graph_and_its_lane_until_the_caches_clock_says(worker, line, app, client):
    delayed = client.enqueue(root("b").after(job("a")), delay=timedelta(hours=1), lane="l")
    client.enqueue(root("c"), lane="l")
    client.enqueue(root("unlaned"), delay=timedelta(hours=2))
    async with worker() as queue:
        await ended(await queue.enqueue(root("now"), lane="other"))
    first = client.jobs(delayed)[1]
    assert (app.calls, first.waits_for) == (["now"], "delay")
    assert round((first.due_at - first.enqueued_at).total_seconds()) == 3600
    later = line()
    later.ahead = 3 * 3600
    async with worker_on(later, app.step) as queue:
        await queue.join()
    assert [label for label in app.calls if label != "unlaned"] == ["now", "a", "b", "c"]
    assert "unlaned" in app.calls


async def test_a_short_delay_ends_without_waiting_for_the_pulse(worker):
    async with worker(pulse=NEVER) as queue:
        graph = root("a")
        run = await queue.enqueue(graph, delay=0.05)
        assert await ended(run) == "a"
        (info,) = queue.client.jobs(run.id)
    assert info.started_at - info.enqueued_at >= timedelta(seconds=0.049)


async def test_attempts_are_counted_across_a_restart(worker, line, app, client):
    run_id = client.enqueue(root("a", fails=9, retry=tries(2, NEVER)))
    async with worker():
        await eventually(lambda: client.jobs(run_id)[0].status is JobStatus.REQUEUED)
    later = line()
    later.ahead = 2 * NEVER
    async with worker_on(later, app.step) as queue:
        await queue.join()
    assert (app.attempts["a"], client.info(run_id).status) == ([1, 2], JobStatus.FAILED)


async def test_attempts_that_kept_their_slot_count_after_a_restart(worker, app, client):
    policy = {"kind": "split", "max_attempts": 2, "immediate_delay": NEVER}
    run_id = client.enqueue(root("a", fails=9, retry=policy))
    async with worker():
        await eventually(lambda: client.jobs(run_id)[0].attempts == 1)
    async with worker() as queue:
        await queue.join()
    assert app.attempts["a"] == [1, 2]


async def test_progress_reaches_other_clients_and_is_stored_at_most_once_a_second(line, client):
    gate, cache, stored = Gate(), line(), set()
    cache.after_commit = lambda rows: stored.update(row.progress for row in rows if row.stage == "leased")

    async def count(payload: Orphan):
        for done in range(50):
            current_job().progress(done, 100)
            await asyncio.sleep(0.001)
        await gate.hold()
        current_job().progress(100, 100)

    run_id, began = client.enqueue(Orphan()), time.monotonic()
    async with worker_on(cache, count) as queue:
        await eventually(lambda: client.info(run_id).progress)
        gate.open()
        await queue.join()
    assert client.info(run_id).progress == {run_id: Progress(100, 100)}
    assert len(stored - {None}) <= 1 + time.monotonic() - began
