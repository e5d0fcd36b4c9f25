"""A cache queue's life: pausing, waiting, closing, and being called from other threads."""

import asyncio
import concurrent.futures
import gc
import threading
import weakref

import pytest

from tests.core.helpers import NEVER, PATIENCE, BoomError
from tests.stored.helpers import Orphan, Step, ended, eventually, job, root, worker_on
from tplqueue import (
    BlockingQueue,
    CacheQueue,
    Client,
    JobCancelled,
    JobFailed,
    JobStatus,
    ParallelQueue,
    QueueClosed,
    RunNotFound,
)


async def test_a_paused_queue_only_produces_until_it_is_resumed(worker, app):
    async with worker(paused=True) as queue:
        run = await queue.enqueue(Step("a"))
        statistics = queue.statistics()
        assert (statistics.paused, statistics.ready, statistics.workers, run.status) == (True, 1, (), JobStatus.STORED)
        queue.resume()
        assert await ended(run) == "a"


async def test_pausing_lets_a_running_job_finish_and_starts_no_other(queue, app, client):
    gate = app.gate("a")
    run = await queue.enqueue(root("b").after(job("a")))
    await gate.reached()
    queue.pause()
    gate.open()
    await eventually(lambda: client.statistics().ready == 1)
    assert app.calls == ["a"]
    queue.resume()
    assert await ended(run) == "b(a)"


async def test_a_producer_hears_of_work_done_elsewhere(worker, queue, app):
    part, gate = job("a"), app.gate("b")
    graph = root("b").after(part)
    async with worker(paused=True) as producer:
        run = await producer.enqueue(graph)
        joined = asyncio.create_task(producer.join())
        await gate.reached()
        await eventually(lambda: run.status is JobStatus.RUNNING)
        assert not joined.done()
        gate.open()
        await ended(joined)
        assert (run.status, graph.result(), part.result()) == (JobStatus.SUCCEEDED, "b(a)", "a")


async def test_an_idle_worker_is_woken_without_waiting_for_its_pulse(cache_url, worker, client):
    async with worker(pulse=NEVER) as queue:
        await ended(await queue.enqueue(Step("first")))
        assert await asyncio.to_thread(client.result, client.enqueue(Step("a")), PATIENCE) == "a"


async def test_get_and_info_refuse_an_unknown_id(queue):
    for call in (queue.get, queue.info):
        for run_id in ("0" * 32, "", "nul\0", "\udc80"):
            with pytest.raises(RunNotFound):
                await call(run_id)


async def test_get_refuses_a_run_of_another_queue(queue, cache_url):
    with Client(cache_url, "other") as other:
        run_id = other.enqueue(Step("a"), lane="l")
    with pytest.raises(RunNotFound, match="belongs to the queue 'other'"):
        await queue.get(run_id)


@pytest.mark.parametrize("error", [None, BoomError()])
async def test_leaving_hands_back_what_runs_and_neither_drains_nor_cancels(worker, app, client, error):
    gate, queue = app.gate("a"), await worker(slots=1).__aenter__()
    runs = await queue.enqueue_many([root("a"), root("b")])
    waiter = asyncio.ensure_future(runs[0])
    await gate.reached()
    await queue.__aexit__(error and type(error), error, None)
    assert [type(await ended(awaited)) for awaited in (waiter, *runs)] == [QueueClosed] * 3
    assert [(info.status, info.attempts) for run in runs for info in client.jobs(run.id)] == [(JobStatus.STORED, 0)] * 2
    assert (gate.interrupted, app.calls, client.statistics().workers) == (True, ["a"], ())


async def test_leaving_does_not_resume(worker, app, client):
    async with worker(paused=True) as queue:
        await queue.enqueue(Step("a"))
    assert (app.calls, client.statistics().ready) == ([], 1)


async def test_a_job_that_finishes_within_the_grace_is_recorded_and_no_other_starts(worker, app, client):
    gate = app.gate("a")
    async with worker(grace=NEVER) as queue:
        a, b = await queue.enqueue_many([root("a"), root("b")], lane="l")
        await gate.reached()
        closing = asyncio.create_task(queue.aclose())
        await asyncio.sleep(0)
        with pytest.raises(QueueClosed, match="is closing"):
            await queue.enqueue(Step("c"))
        gate.open()
        await ended(closing)
    assert (await ended(a), type(await ended(b)), app.calls) == ("a", QueueClosed, ["a"])


@pytest.mark.parametrize("how", ["second call", "cancelling"])
async def test_the_grace_can_be_cut_short(worker, app, client, how):
    gate = app.gate("a")
    async with worker(grace=NEVER) as queue:
        await queue.enqueue(Step("a"))
        await gate.reached()
        closing = asyncio.create_task(queue.aclose())
        await asyncio.sleep(0)
        closing.cancel() if how == "cancelling" else await ended(queue.aclose(0))
        await asyncio.wait([closing], timeout=PATIENCE)
        assert (gate.interrupted, client.statistics().ready) == (True, 1)


async def test_closing_leaves_no_thread_or_task(worker):
    def on_a_thread(payload: Orphan):
        return 1

    threads, tasks = set(threading.enumerate()), asyncio.all_tasks()
    async with worker(on_a_thread) as queue:
        queue.subscribe(lambda event: None)
        assert await ended(await queue.enqueue(Orphan())) == 1
        await queue.info((await queue.enqueue(Step("a"), delay=NEVER)).id)
    assert asyncio.all_tasks() == tasks
    assert set(threading.enumerate()) <= threads


async def test_a_queue_refuses_calls_before_it_is_entered_and_after_it_is_closed(worker):
    queue = worker()
    with pytest.raises(QueueClosed, match="not open yet"):
        await queue.enqueue(Step("a"))
    async with queue:
        run = await queue.enqueue(Step("a"))
    await queue.wait_closed()
    for call in (queue.pause, queue.resume, lambda: queue.subscribe(print)):
        with pytest.raises(QueueClosed, match="is closed"):
            call()
    for call in (queue.enqueue(Step("b")), queue.info(run.id), queue.get(run.id), queue.join(), queue.__aenter__()):
        assert type(await ended(call)) is QueueClosed


async def test_an_observer_cannot_wait_for_its_own_queue_to_close(queue):
    errors = []

    async def close(event):
        errors.append(await ended(queue.aclose()))

    queue.subscribe(close)
    assert await ended(await queue.enqueue(Step("a"))) == "a"
    await eventually(lambda: errors)
    assert "an observer cannot wait" in str(errors[0])


async def test_a_wrapped_queue_serves_one_cache_queue_alone():
    inner = ParallelQueue("default")
    outer = CacheQueue("memory://", inner)
    assert (outer.id, outer.name) == (inner.id, "default")
    with pytest.raises(QueueClosed, match="belongs to a CacheQueue"):
        await inner.__aenter__()
    with pytest.raises(ValueError, match="a queue of its own"):
        CacheQueue("memory://", inner)
    with pytest.raises(TypeError, match="wraps a queue"):
        CacheQueue("memory://", "default")
    await outer.aclose()


@pytest.mark.parametrize("option", ["lease", "pulse", "grace", "capacity", "keep_finished", "keep_keys"])
def test_a_negative_option_is_refused_by_name(option):
    with pytest.raises(ValueError, match=option):
        worker_on("memory://", **{option: -1})


async def test_a_finished_run_holds_no_memory(queue):
    graph = root("b").after(job("a"))
    run = await queue.enqueue(graph)
    await ended(run)
    references = [weakref.ref(graph), weakref.ref(run)]
    del graph, run

    def collected():
        gc.collect()
        return not any(reference() for reference in references)

    await eventually(collected)


async def test_calls_work_from_another_threads_loop(queue):
    async def elsewhere():
        queue.pause()
        run = await queue.enqueue(Step("a"))
        stored = (await queue.info(run.id)).status
        queue.resume()
        await queue.join()
        result = await (await queue.get(run.id))
        await queue.aclose()
        await queue.aclose()
        return stored, result

    assert await ended(asyncio.to_thread(asyncio.run, elsewhere())) == (JobStatus.STORED, "a")


def test_a_blocking_queue_gives_futures_for_stored_runs(worker, client):
    threads = set(threading.enumerate())
    with BlockingQueue(worker()) as queue:
        good, bad = queue.enqueue_many([root("good", key="k"), root("bad", fails=1)])
        cancelled, left = queue.enqueue(Step("c"), delay=NEVER), queue.enqueue(Step("d"), delay=NEVER)
        assert cancelled.cancel()
        assert len(concurrent.futures.wait([good, bad, cancelled], PATIENCE).done) == 3
        assert (good.result(), type(bad.exception())) == ("good", JobFailed)
        with pytest.raises(JobCancelled):
            cancelled.result()
        assert queue.get(good.id).result(PATIENCE) == queue.enqueue(Step("again"), key="k").result(PATIENCE) == "good"
        assert (queue.info(bad.id).status, queue.statistics().dead_letters) == (JobStatus.FAILED, 1)
    assert type(left.exception(0)) is QueueClosed
    assert client.info(left.id).status is JobStatus.STORED
    assert {thread for thread in threading.enumerate() if thread.name.startswith("tplqueue")} <= threads


def test_a_blocking_queue_reads_its_statistics_on_the_callers_thread_and_not_on_its_loop(line, app):
    cache, readers = line(), set()
    with BlockingQueue(worker_on(cache, app.step, paused=True)) as queue:
        queue.enqueue(Step("a"))
        cache.on_call = lambda: readers.add(threading.current_thread().name)
        assert queue.statistics().runs == 1
    assert "tplqueue-default-loop" not in readers and threading.current_thread().name in readers
