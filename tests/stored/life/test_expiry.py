"""Runs that have not started in time."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.core.helpers import NEVER
from tests.stored.helpers import Step, ended, eventually, job, root, tries, worker_on
from tplqueue import JobCancelled, JobFailed, JobStatus

BRIEF = 0.1


async def has_expired(run):
    error = await ended(run)
    return isinstance(error, JobCancelled) and error.reason == "expired" and "expired" in str(error)


async def started_in_time(enqueue, app):
    """Return a run that started before its `expires`, once that has passed. A busy machine needs a longer one."""
    for expires in (2 * BRIEF, 1, 5):
        run = await enqueue(expires)
        await eventually(lambda run=run: app.calls or run.status.finished)
        if app.calls:
            await asyncio.sleep(expires)
            return run
    raise AssertionError("no run started in time")


async def test_a_run_expires_behind_a_lane_which_goes_on(any_queue, app):
    head = await any_queue.enqueue(Step("head"), lane="x", delay=NEVER)
    run = await any_queue.enqueue(root("a").after(job("b")), lane="x", expires=BRIEF)
    last = await any_queue.enqueue(Step("last"), lane="x")
    assert await has_expired(run)
    head.wake()
    await ended(last)
    assert app.calls == ["head", "last"]


async def test_a_run_expires_behind_a_pause(any_queue, app):
    any_queue.pause()
    assert await has_expired(await any_queue.enqueue(Step("a"), expires=timedelta(seconds=BRIEF)))


async def test_a_run_expires_in_a_queue_that_has_never_been_resumed(queues, app):
    async with queues(app.step) as (queue,):
        assert await has_expired(await queue.enqueue(Step("a"), expires=BRIEF))


async def test_a_run_expires_behind_full_slots(any_queue, app):
    await asyncio.gather(*await any_queue.enqueue_many([Step("quick")] * 30))  # so that the worker reads ahead
    gate = app.gate("busy")
    await any_queue.enqueue(Step("busy"))
    run = await any_queue.enqueue(Step("a"), expires=datetime.now(UTC) + timedelta(seconds=0.3))
    assert await has_expired(run)
    gate.open()
    await any_queue.join()
    assert "a" not in app.calls


async def test_a_run_does_not_start_late_because_the_loop_was_blocked(queues, app):
    async with queues(app.step) as (queue,):  # paused from the start, so no lease is already on its way
        run = await queue.enqueue(Step("a"), expires=BRIEF)
        time.sleep(2 * BRIEF)
        queue.resume()
        assert await has_expired(run)
    assert not app.calls


async def test_a_run_that_is_handed_back_before_it_begins_can_still_expire(line, app):
    cache = line()
    async with worker_on(cache, app.step) as queue:

        def pause_at_the_lease(rows):
            if any(row.stage == "leased" for row in rows):
                queue.pause()

        cache.after_commit = pause_at_the_lease
        assert await has_expired(await queue.enqueue(Step("a"), expires=1))
    assert not app.calls


async def test_a_run_has_started_for_good_once_any_job_has(any_queue, app):
    def enqueue(expires):
        return any_queue.enqueue(root("a").after(job("b", fails=1, retry=tries(2, 100))), expires=expires)

    run = await started_in_time(enqueue, app)
    run.wake()
    assert await ended(run) == "a(b)"


async def test_a_time_that_has_passed_expires_a_run_at_once(any_queue, app):
    assert await has_expired(await any_queue.enqueue(Step("a"), expires=datetime(1999, 1, 1, tzinfo=UTC)))
    assert not app.calls


async def test_an_expiry_has_no_follow_up(any_queue, app):
    await ended(await any_queue.enqueue(Step("a"), expires=0, on_failure=Step("alarm")))
    await any_queue.join()
    assert not app.calls


async def test_a_client_reads_the_reason(queue, client):
    run = await queue.enqueue(Step("a"), expires=0)
    await ended(run)
    assert client.info(run.id).cancel_reason == "expired"
    with pytest.raises(JobCancelled, match="expired"):
        client.result(run.id)


async def test_retrying_a_dead_letter_ignores_its_expiry(queue, client, app):
    app.broken.add("a")
    run = await started_in_time(lambda expires: queue.enqueue(Step("a"), expires=expires), app)
    assert isinstance(await ended(run), JobFailed)
    app.broken.clear()
    client.retry(run.id)
    await eventually(lambda: client.info(run.id).status.finished)
    assert client.info(run.id).status is JobStatus.SUCCEEDED


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": datetime.fromisoformat("2030-01-01")}, "at needs a time zone"),
        ({"expires": datetime.fromisoformat("2030-01-01")}, "expires needs a time zone"),
        ({"at": 5}, "must be a datetime"),
        ({"at": datetime(2030, 1, 1, tzinfo=UTC), "delay": 1}, "give one"),
        ({"delay": 10, "expires": 5}, "would expire"),
        ({"at": datetime(2099, 1, 1, tzinfo=UTC), "expires": 5}, "would expire"),
        ({"delay": NEVER, "expires": datetime(2020, 1, 1, tzinfo=UTC)}, "would expire"),
        ({"headers": {"a": 1}}, "strings"),
    ],
)
async def test_options_that_make_no_sense_are_refused(any_queue, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        await any_queue.enqueue(Step("a"), **options)
