"""Snoozes, wakes and `at=`, alike in memory and on each database."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.core.helpers import NEVER
from tests.stored.helpers import Step, ended, eventually, job, root, tries
from tplqueue import Concurrency, JobCancelled, JobStatus, Snooze, current_job, handler


def snoozing(times, duration=NEVER, then="done"):
    def body():
        if current_job().snoozes < times:
            raise Snooze(duration)
        return then

    return body


async def test_a_snooze_spends_no_attempt_and_is_counted(any_queue, app):
    app.returns["a"] = snoozing(3, timedelta(milliseconds=1))
    assert await ended(await any_queue.enqueue(Step("a"))) == "done"
    assert app.attempts["a"] == [1, 1, 1, 1]


async def test_a_snooze_lasts_as_long_as_it_says(any_queue, app):
    app.returns["a"] = snoozing(1, 0.2)
    began = time.monotonic()
    await ended(await any_queue.enqueue(Step("a")))
    assert time.monotonic() - began >= 0.1  # a cache's clock may lag when the machine is busy


async def test_a_plain_handler_snoozes_through_except_exception_and_knows_when_it_was_enqueued(queues):
    seen = []

    @handler
    def wait(payload: Step):
        seen.append(current_job().enqueued_at)
        try:
            return snoozing(1, 0.05)()
        except Exception:
            return "caught"

    async with queues(wait) as (queue,):
        before = datetime.now(UTC)
        run = await queue.enqueue(Step("a"))
        after = datetime.now(UTC)
        queue.resume()
        assert await ended(run) == "done"
    assert seen[0] == seen[1]
    assert before - timedelta(seconds=1) <= seen[0] <= after


async def test_a_snoozing_job_holds_no_slot_or_permit_but_keeps_its_lane_and_its_dependents(queues, app):
    app.returns["a"] = snoozing(1)

    @handler(limits=[Concurrency("one", 1)])
    async def limited(payload: Step, inputs: list):
        return await app.step(payload, inputs)

    async with queues(limited, slots=1) as (queue,):
        queue.resume()
        first = await queue.enqueue(root("top", lane="x").after(job("a")))
        second = await queue.enqueue(Step("behind"), lane="x")
        await eventually(lambda: app.calls)
        await ended(await queue.enqueue(Step("other")))
        assert app.calls == ["a", "other"]
        first.wake()
        assert await ended(first) == "top(done)"
        assert await ended(second) == "behind"


async def test_a_wake_ends_a_delay(any_queue):
    run = await any_queue.enqueue(Step("a"), delay=NEVER)
    run.wake()
    assert await ended(run) == "a"


IN_ITS_SLOT = {"kind": "split", "immediate_delay": 100}


@pytest.mark.parametrize("retry", [tries(2, 100), IN_ITS_SLOT])
async def test_a_wake_ends_a_retrys_wait(any_queue, app, retry):
    run = await any_queue.enqueue(Step("a", fails=1), retry=retry)
    await eventually(lambda: app.calls)
    await asyncio.sleep(0.01)  # for the wait to begin
    run.wake()
    assert await ended(run) == "a"


async def test_each_wake_from_another_process_ends_one_wait_in_a_slot(queue, client, app):
    run = await queue.enqueue(Step("a", fails=2), retry=IN_ITS_SLOT)
    for attempts in (1, 2):
        await eventually(lambda: client.jobs(run.id)[0].attempts == attempts)  # noqa: B023
        await asyncio.sleep(0.1)
        assert len(app.calls) == attempts
        client.wake(run.id)
    assert await ended(run) == "a"


async def test_a_wake_during_an_attempt_ends_the_next_snooze_and_no_other(any_queue, app):
    app.returns["a"], gate = snoozing(2), app.gate("a")
    run = await any_queue.enqueue(Step("a"))
    await gate.reached()
    run.wake()
    gate.open()
    await eventually(lambda: len(app.calls) == 2)
    await ended(await any_queue.enqueue(Step("other")))
    assert app.calls == ["a", "a", "other"]
    run.wake()
    assert await ended(run) == "done"


async def test_a_wake_skips_no_lane_and_no_pause(any_queue, app):
    head = await any_queue.enqueue(Step("head"), lane="x", delay=NEVER)
    behind = await any_queue.enqueue(Step("behind"), lane="x", delay=NEVER)
    behind.wake()
    await ended(await any_queue.enqueue(Step("other")))
    any_queue.pause()
    head.wake()
    await asyncio.sleep(0.05)
    assert app.calls == ["other"]
    any_queue.resume()
    await ended(behind)
    assert app.calls == ["other", "head", "behind"]


async def test_a_snoozing_job_can_be_cancelled(any_queue, app):
    app.returns["a"] = snoozing(1)
    run = await any_queue.enqueue(Step("a"))
    await ended(await any_queue.enqueue(Step("other")))
    run.cancel()
    assert isinstance(await ended(run), JobCancelled)


async def test_observers_hear_of_a_snooze(any_queue, app, recorder):
    app.returns["a"] = snoozing(1, 0)
    any_queue.subscribe(recorder)
    await any_queue.enqueue(Step("a"))
    await eventually(lambda: recorder.events and recorder.events[-1].status is JobStatus.SUCCEEDED)
    assert [event.status for event in recorder.events].count(JobStatus.SNOOZED) == 1


async def test_at_stands_for_a_delay_and_a_past_time_means_now(any_queue, app):
    soon = datetime.now(UTC) + timedelta(seconds=0.3)
    later = await any_queue.enqueue(Step("later"), at=soon)
    await ended(await any_queue.enqueue(Step("past"), at=datetime(1999, 1, 1, tzinfo=UTC)))
    await ended(later)
    assert datetime.now(UTC) >= soon - timedelta(seconds=0.01)


async def test_a_client_wakes_a_run_and_says_whether_it_had_ended(queue, client, app):
    app.returns["a"] = snoozing(1)
    run = await queue.enqueue(Step("a"))
    await eventually(lambda: client.jobs(run.id)[0].status is JobStatus.SNOOZED)
    assert client.jobs(run.id)[0].snoozes == 1
    assert client.wake(run.id)
    assert await ended(run) == "done"
    assert not await client.awake(run.id)


@pytest.mark.parametrize("duration", [float("nan"), "5", None])
def test_a_snooze_needs_a_duration(duration):
    with pytest.raises((TypeError, ValueError), match="snooze"):
        Snooze(duration)
