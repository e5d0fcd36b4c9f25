"""A cache that fails before a commit, after one, for a while, or for good."""

import asyncio
import logging
import threading

import pytest

from tests.core.helpers import NEVER, PATIENCE, BoomError
from tests.stored.helpers import Step, ended, eventually, fail_once, job, root, tries, worker_on
from tplqueue import CacheError, CacheUnavailable, Client, JobStatus, QueueClosed, SerializationError


async def test_a_worker_holds_its_outcomes_through_an_outage(line, app, client, caplog):
    cache, gate = line(), app.gate("a")
    async with worker_on(cache, app.step) as queue:
        run = await queue.enqueue(root("b").after(job("a")))
        await gate.reached()
        cache.cut()
        gate.open()
        await eventually(lambda: "the cache is unavailable" in caplog.text and cache.refusals > 3)
        assert (client.statistics().succeeded, app.calls) == (0, ["a"])
        joined = asyncio.create_task(queue.join())
        cache.mend()
        assert await ended(run) == "b(a)"
        await ended(joined)
    assert app.calls == ["a", "b"]
    assert caplog.text.count("the cache is unavailable") == 1


async def test_a_worker_starts_while_its_cache_is_away(line, app, client):
    cache, run_id = line(), client.enqueue(Step("a"))
    cache.cut()
    async with worker_on(cache, app.step) as queue:
        cache.mend()
        assert await ended(await queue.get(run_id)) == "a"


async def test_a_producer_is_told_of_an_outage_and_can_try_again(line, app):
    cache, graph = line(), root("b").after(job("a"))
    async with worker_on(cache, app.step) as queue:
        cache.cut()
        with pytest.raises(CacheError):
            await queue.enqueue(graph)
        with pytest.raises(CacheError):
            queue.client.enqueue(graph)
        cache.mend()
        assert await ended(await queue.enqueue(graph)) == "b(a)"


@pytest.mark.parametrize("options", [{}, {"key": "k", "if_exists": "raise"}])
async def test_an_enqueue_whose_answer_was_lost_can_be_repeated(line, app, options):
    cache, graph = line(), root("a")
    cache.after_commit = fail_once()
    async with worker_on(cache, app.step, paused=True) as queue:
        with pytest.raises(CacheUnavailable):
            await queue.enqueue(graph, **options)
        run = await queue.enqueue(graph, **options)
        queue.resume()
        assert await ended(run) == "a"
        await queue.join()
    assert app.calls == ["a"]


@pytest.mark.parametrize("moment", ["before_commit", "after_commit"])
@pytest.mark.parametrize("stage", ["leased", "delayed", "succeeded", "failed", "skipped"])
async def test_a_broken_commit_loses_and_repeats_nothing(line, app, client, recorder, caplog, moment, stage):
    app.returns["list"] = lambda: job("flaky", fails=1, retry=tries(2))
    skipped = job("skipped").after(job("bad", fails=1))
    run_id = client.enqueue(root("r").after(job("list")).after(skipped, allow_failure=True), lane="l")
    cache = line()
    setattr(cache, moment, hook := fail_once(lambda row: row.stage == stage))
    queue = worker_on(cache, app.step, lease=NEVER)  # so that nothing can be waiting for a lease to end
    queue.subscribe(recorder)
    async with queue:
        assert await ended(await queue.get(run_id)) == "r(flaky,!bad)"
    assert hook.fired
    assert app.attempts == {"list": [1], "flaky": [1, 2], "bad": [1], "r": [1]}
    endings = sorted(event.name for event in recorder.events if event.status.finished)
    assert endings == ["bad", "flaky", "list", "r", "skipped"]
    assert "was lost" not in caplog.text


async def test_a_cancel_made_during_an_outage_is_recorded_after_it(line, app, client):
    cache, gate = line(), app.gate("a")
    async with worker_on(cache, app.step) as queue:
        run = await queue.enqueue(Step("a"))
        await gate.reached()
        cache.cut()
        run.cancel()
        await eventually(lambda: gate.interrupted)
        cache.mend()
        await ended(run)
    assert (client.info(run.id).status, app.calls) == (JobStatus.CANCELLED, ["a"])


def refuse(name, stage):
    def hook(rows):
        if any(row.name == name and row.stage == stage for row in rows):
            raise CacheError("the cache takes no such thing")

    return hook


async def test_an_enqueue_that_the_cache_refuses_fails_alone(line, app):
    cache = line()
    cache.before_commit = refuse("bad", "ready")
    async with worker_on(cache, app.step) as queue:
        a, bad, b = await asyncio.gather(*map(queue.enqueue, map(root, ["a", "bad", "b"])), return_exceptions=True)
        assert (await ended(a), type(bad), await ended(b)) == ("a", CacheError, "b")


async def test_an_outcome_that_the_cache_refuses_fails_alone(line, app):
    cache = line()
    cache.before_commit = refuse("bad", "succeeded")
    async with worker_on(cache, app.step) as queue:
        a, bad, b = await queue.enqueue_many(map(root, ["a", "bad", "b"]))
        assert (await ended(a), await ended(b)) == ("a", "b")
        assert "the cache takes no such thing" in str(await ended(bad))
    assert sorted(app.calls) == ["a", "b", "bad"]


async def test_a_result_that_cannot_be_encoded_fails_alone(queue, app):
    app.returns["bad"] = object
    a, bad, b = await queue.enqueue_many(map(root, ["a", "bad", "b"]))
    assert (await ended(a), type((await ended(bad)).__cause__), await ended(b)) == ("a", SerializationError, "b")


async def test_a_broken_store_is_an_error_on_entering(line, app):
    cache, threads = line(), threading.active_count()
    cache.error = CacheError("corrupt")
    with pytest.raises(CacheError, match="corrupt"):
        await worker_on(cache, app.step).__aenter__()
    assert threading.active_count() <= threads


@pytest.mark.parametrize("paused", [False, True])
async def test_a_store_that_breaks_stops_the_queue_and_tells_everyone(line, client, caplog, paused):
    cache, faults = line(), []

    class Watcher:
        on_event = staticmethod(lambda event: None)
        on_error = faults.append

    async with worker_on(cache, paused=paused) as queue:
        queue.subscribe(Watcher())
        run = await queue.enqueue(Step("a"))
        cache.error = CacheError("corrupt")
        for error in (await ended(run), await ended(queue.wait_closed()), await ended(queue.enqueue(Step("b")))):
            assert (type(error), str(error.__cause__)) == (QueueClosed, "corrupt")
    assert [str(fault) for fault in faults] == ["corrupt"]
    assert [record.levelno for record in caplog.records if record.levelno >= logging.ERROR] == [logging.CRITICAL]
    assert client.info(run.id).status is JobStatus.STORED


async def test_closing_does_not_block_the_loop_on_a_call_that_is_stuck(line, client):
    cache, stuck, freed = line(), threading.Event(), threading.Event()
    run_id = client.enqueue(Step("a"))

    def hang():
        stuck.set()
        assert freed.wait(PATIENCE)

    async with worker_on(cache, paused=True) as queue:
        cache.on_call = hang
        info = asyncio.create_task(queue.info(run_id))
        await eventually(stuck.is_set)
        closing = asyncio.create_task(queue.aclose())
        await asyncio.wait([closing], timeout=0.1)
        freed.set()
        assert (await info).id == run_id
        await closing


def test_waiting_for_a_result_raises_in_an_outage(line):
    cache = line()
    run_id = Client(cache).enqueue(Step("a"))
    cache.cut()
    with pytest.raises(CacheUnavailable):
        Client(cache).result(run_id)


async def test_a_waiter_gets_the_original_exception_even_if_it_sees_the_commit_before_the_worker_does(line, app):
    cache, seen = line(), threading.Event()
    cache.after_commit = lambda rows: any(row.stage == "failed" for row in rows) and seen.wait(PATIENCE)
    async with worker_on(cache, app.step) as queue:
        error = await ended(await queue.enqueue(root("a", fails=1)))
        seen.set()
    assert type(error.__cause__) is BoomError


async def test_late_news_of_a_failure_does_not_end_the_runs_retry(line, app, client):
    cache, retried = line(), threading.Event()
    cache.after_commit = lambda rows: any(row.stage == "failed" for row in rows) and retried.wait(PATIENCE)
    app.broken.add("a")
    async with worker_on(cache, app.step) as queue:
        failed = await queue.enqueue(root("a"))
        await ended(failed)
        app.broken.clear()
        client.retry(failed.id)
        again = await queue.get(failed.id)
        retried.set()
        assert await ended(again) == "a"


async def test_an_outcome_that_is_sent_twice_counts_once_towards_a_join(line, app, client):
    cache, gate = line(), app.gate("slow")
    cache.before_commit = refuse("bad", "succeeded")  # so that it is recorded apart, and sent again if in doubt
    cache.after_commit = lose_answer = fail_once(lambda row: row.stage == "failed")
    async with worker_on(cache, app.step) as queue:
        run = await queue.enqueue(root("join").after(job("bad"), job("slow"), allow_failure=True))
        await eventually(lambda: lose_answer.fired)
        await ended(await queue.enqueue(Step("later")))
        assert client.jobs(run.id)[0].waits_for == "dependency"
        gate.open()
        assert await ended(run) == "join(!bad,slow)"
