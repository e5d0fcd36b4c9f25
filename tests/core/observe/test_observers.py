import asyncio
import logging
import threading
from datetime import UTC, datetime

import pytest

from tests.core.helpers import NEVER, PATIENCE, BoomError, Recorder, Tries, boom, echo, fail_until, noop, outcome
from tests.core.payloads import plugin
from tplqueue import Job, JobRoot, JobStatus, Kernel, ParallelQueue, QueueClosed, hookimpl
from tplqueue._observe.hub import Hub

LIFE = [JobStatus.ENQUEUED, JobStatus.RUNNING, JobStatus.SUCCEEDED]


@pytest.mark.parametrize("shape", ["function", "coroutine", "object", "async object"])
async def test_every_shape_of_observer_has_all_events_in_order_by_the_close(shape):
    seen = []

    def plain(event):
        seen.append(event.status)

    async def slow(event):
        await asyncio.sleep(0.002)
        plain(event)

    class Plain:
        def on_event(self, event):
            plain(event)

    class Slow:
        async def on_event(self, event):
            await slow(event)

    observers = {"function": plain, "coroutine": slow, "object": Plain(), "async object": Slow()}
    async with ParallelQueue("test") as queue:
        queue.subscribe(observers[shape])
        await queue.enqueue(echo)
    assert seen == LIFE


async def test_something_that_is_no_observer_is_refused(queue):
    with pytest.raises(TypeError, match="on_event"):
        queue.subscribe(42)


async def test_an_event_describes_its_job_but_not_the_arguments(recorder):
    before = datetime.now(UTC)
    job = Job(echo, "a secret", name="inner")
    root = JobRoot(echo, job)
    async with ParallelQueue("test") as queue:
        queue.subscribe(recorder)
        await queue.enqueue(root)
    enqueued, running, done = recorder.of(job)
    assert (done.name, done.root_id, done.is_root) == ("inner", root.id, False)
    assert (done.queue, done.queue_id, done.error, done.progress) == ("test", queue.id, None, None)
    assert (enqueued.attempt, running.attempt, done.attempt) == (0, 1, 1)
    assert before <= enqueued.time <= running.time <= done.time
    assert enqueued.duration is None
    assert done.duration >= 0
    assert all(event.is_root for event in recorder.of(root))
    assert "secret" not in repr(recorder.events)
    with pytest.raises(AttributeError):
        done.status = JobStatus.FAILED


@pytest.mark.parametrize(("immediate", "word"), [(True, "RETRYING"), (False, "REQUEUED")])
async def test_a_retry_is_an_event_with_its_error(recorder, immediate, word):
    async with ParallelQueue("test", retry=Tries(2, immediate=immediate)) as queue:
        queue.subscribe(recorder)
        await queue.enqueue(JobRoot(fail_until, 2))
    assert [(event.status.name, event.attempt) for event in recorder.events] == [
        ("ENQUEUED", 0),
        ("RUNNING", 1),
        (word, 1),
        ("RUNNING", 2),
        ("SUCCEEDED", 2),
    ]
    assert isinstance(recorder.events[2].error, BoomError)


async def test_a_jobs_failure_is_an_event_and_no_queue_fault():
    faults = []

    class Watchful(Recorder):
        def on_error(self, error):
            faults.append(error)

    observer = Watchful()
    async with ParallelQueue("test") as queue:
        queue.subscribe(observer)
        await queue.enqueue(boom)
    assert observer.events[-1].status is JobStatus.FAILED
    assert isinstance(observer.events[-1].error, BoomError)
    assert faults == []


@pytest.mark.parametrize("plain", [False, True], ids=["coroutine", "function"])
@pytest.mark.parametrize("kind", [BoomError, SystemExit, asyncio.CancelledError])
async def test_an_observer_that_raises_is_logged_and_stops_nobody(recorder, caplog, kind, plain):
    calls = []

    def broken(event):
        calls.append(event.status)
        raise kind

    async def broken_async(event):
        broken(event)

    root = JobRoot(echo)
    async with ParallelQueue("test") as queue:
        queue.subscribe(broken if plain else broken_async)
        queue.subscribe(recorder)
        await queue.enqueue(root)
    assert recorder.statuses(root) == calls == LIFE
    assert kind.__name__ in caplog.text


async def test_a_blocked_observer_delays_no_job(recorder):
    release = threading.Event()
    async with ParallelQueue("test") as queue:
        queue.subscribe(lambda event: release.wait(PATIENCE))
        queue.subscribe(recorder)
        await queue.enqueue_many([echo] * 50)
        await queue.join()
        delivered_meanwhile = len(recorder.events)
        release.set()
    assert (delivered_meanwhile, len(recorder.events)) == (0, 150)


async def test_subscribing_twice_delivers_once(recorder):
    seen = []
    async with ParallelQueue("test") as queue:
        for _ in range(2):
            queue.subscribe(recorder)
            queue.subscribe(seen.append)  # a bound method is a new object each time
        await queue.enqueue(echo)
    assert len(recorder.events) == len(seen) == 3


async def test_two_observers_that_compare_equal_are_both_served():
    class Log(list):
        def on_event(self, event):
            self.append(event.status)

    first, second = Log(), Log()
    async with ParallelQueue("test") as queue:
        queue.subscribe(first)
        queue.subscribe(second)
        await queue.enqueue(echo)
    assert first == second == LIFE


async def test_an_observer_gets_the_events_between_subscribe_and_close(recorder):
    during = JobRoot(echo)
    async with ParallelQueue("test") as queue:
        queue.subscribe(noop)
        await (await queue.enqueue(echo))
        subscription = queue.subscribe(recorder)
        await (await queue.enqueue(during))
        subscription.close()
        subscription.close()
        await queue.enqueue(echo)
    assert [(event.job_id, event.status) for event in recorder.events] == [(during.id, status) for status in LIFE]


async def test_an_observer_can_subscribe_before_the_queue_is_entered(recorder):
    queue = ParallelQueue("test")
    queue.subscribe(recorder)
    async with queue:
        await queue.enqueue(echo)
    assert [event.status for event in recorder.events] == LIFE


async def test_no_event_is_built_without_a_subscriber(queue, monkeypatch):
    built = []
    emit = Hub.emit
    monkeypatch.setattr(Hub, "emit", lambda *a, **k: built.append(emit(*a, **k)))
    await (await queue.enqueue(echo))
    assert built == []
    queue.subscribe(noop)
    await (await queue.enqueue(echo))
    await queue.aclose()
    assert len(built) == 3


async def test_events_past_the_buffers_limit_are_dropped_counted_and_logged(recorder, monkeypatch, caplog):
    monkeypatch.setattr("tplqueue._observe.hub.BUFFER_LIMIT", 20)
    release = threading.Event()
    async with ParallelQueue("test") as queue:
        queue.subscribe(lambda event: release.wait(PATIENCE))
        queue.subscribe(recorder)
        await queue.enqueue_many([echo] * 50)
        await queue.join()
        release.set()
    statistics = queue.statistics()
    assert len(recorder.events) <= 21
    assert (statistics.succeeded, statistics.events_dropped) == (50, 150 - len(recorder.events))
    assert "dropped" in caplog.text


async def test_every_event_that_a_stuck_observer_never_gets_is_counted_as_dropped():
    release, stuck = threading.Event(), threading.Event()

    def observer(event):
        stuck.set()
        release.wait(PATIENCE)

    queue = ParallelQueue("test")
    async with queue:
        queue.subscribe(observer)
        await queue.enqueue_many([echo] * 50)
        await queue.join()
        assert stuck.wait(PATIENCE)
        await queue.aclose(grace=0)
    release.set()
    assert queue.statistics().events_dropped == 149


@pytest.mark.parametrize("levels", [{logging.ERROR}, {logging.ERROR, logging.CRITICAL}], ids=["once", "again"])
async def test_a_fault_that_kills_the_queue_fails_every_run_and_is_reported(gate, monkeypatch, levels):
    faults = []

    class Watchful(Recorder):
        def on_error(self, error):
            faults.append(error)

    def broken_filter(record):
        if record.levelno in levels:
            raise OSError("the log is broken")
        return True

    monkeypatch.setattr(logging.getLogger("tplqueue.queue.doomed"), "filters", [broken_filter])
    observer = Watchful()
    async with asyncio.timeout(PATIENCE), ParallelQueue("doomed", 2) as queue:
        queue.subscribe(observer)
        runs = await queue.enqueue_many([JobRoot(noop, Job(gate.hold)), boom, echo, JobRoot(echo, delay=NEVER)])
        causes = [(await outcome(run)).__cause__ for run in runs]
        with pytest.raises(QueueClosed, match="fault"):
            await queue.enqueue(echo)
    assert [type(fault) for fault in faults] == [OSError]
    assert causes == faults * 4
    assert sum(event.status.finished for event in observer.events) == 5


async def test_an_observer_that_awaits_the_close_of_its_queue_is_refused(caplog):
    async def close(event):
        await queue.aclose()

    async with ParallelQueue("test") as queue:
        queue.subscribe(close)
        await queue.enqueue(int)
    assert "cannot wait for its own queue to close" in caplog.text


async def test_a_configured_observer_that_cannot_be_built_closes_those_before_it():
    closed = []

    class Holder(Recorder):
        def close(self):
            closed.append(self)

    def broken():
        raise BoomError

    offering = plugin("offering", tplqueue_observers=hookimpl(lambda: {"holder": Holder, "broken": broken}))
    kernel = Kernel([offering], entry_points=False, config={"observers": {"holder": {}, "broken": {}}})
    with pytest.raises(BoomError):
        await ParallelQueue("test", kernel=kernel).__aenter__()
    assert len(closed) == 1
