"""A worker's own threads and lifespans, when things happen at awkward moments."""

import asyncio
import contextlib
import threading
import time
from typing import ClassVar

import attrs
import pytest

from tests.core.helpers import crunch_until
from tests.system.fleet_jobs import Step
from tplqueue import CacheQueue, Kernel, ParallelQueue, PluginError, handler, hookimpl
from tplqueue._dispatch.gil import make_way
from tplqueue.contracts import Stage


@attrs.frozen
class Ping:
    payload_id: ClassVar[str] = "ping"


def stall_after_leasing(cache, stall):
    """Call `stall` once, just after the commit of a transaction that leased something."""
    real, stalls = cache.transaction, [stall]

    @contextlib.contextmanager
    def transaction():
        with real() as inner:
            yield inner
            leased = stalls and threading.current_thread().name.endswith("-cache") and is_leased(inner)
        if leased:
            stalls.pop()()

    def is_leased(inner):
        return inner.timed("default", [Stage.LEASED], None, 1)

    cache.transaction = transaction
    return cache


async def test_a_worker_that_hears_of_its_lease_too_late_does_not_rerun_the_acknowledged_job(fleet):
    starts = []

    async def late_copy(step: Step):
        starts.append(step.name)

    run = fleet.client.enqueue(Step("job"))
    kernel = Kernel([late_copy])
    with contextlib.closing(stall_after_leasing(kernel.cache(fleet.cache_url), fleet.drain)) as cache:
        async with CacheQueue(cache, ParallelQueue("default"), kernel=kernel, lease=0.6) as queue:
            assert await (await queue.get(run)) == fleet.processes[0].worker_pid
            await (await queue.enqueue(Step("next")))
    assert starts == ["next"]


async def test_a_job_keeps_its_lease_on_a_loop_that_never_rests_and_is_never_blocked(fleet, monkeypatch):
    lease, starts, turns = 1.5, [], []
    # Counted too, since a starved thread may still get its turn in time, by luck.
    monkeypatch.setattr("tplqueue._dispatch.gil.make_way", lambda: turns.append(make_way()))

    async def crunch(_: Ping):
        starts.append(time.monotonic())
        await crunch_until(lambda: time.monotonic() >= starts[0] + 2 * lease)

    fleet.start(lease=lease).ready()  # it has no handler for the job, but takes a lease that has run out
    async with CacheQueue(fleet.cache_url, ParallelQueue("default"), kernel=Kernel([crunch]), lease=lease) as queue:
        await (await queue.enqueue(Ping()))
    assert len(starts) == 1
    assert len(turns) > 30


async def test_a_busy_loop_makes_way_for_a_plain_handler_without_waiting_for_the_cache_threads_turn(monkeypatch):
    turns, enough = [], threading.Event()
    monkeypatch.setattr("tplqueue._dispatch.gil.make_way", lambda: turns.append(make_way()))
    monkeypatch.setattr("tplqueue._worker.lifecycle._LONGEST_NEGLECT", 3600)
    began, loop = asyncio.Event(), asyncio.get_running_loop()

    def wait(_: Ping):
        loop.call_soon_threadsafe(began.set)
        enough.wait()

    async with CacheQueue("memory://", ParallelQueue("default"), kernel=Kernel([wait]), lease=86_400) as queue:
        run = await queue.enqueue(Ping())
        await began.wait()
        await crunch_until(lambda: len(turns) >= 5)
        enough.set()
        await run
    assert len(turns) >= 5


async def test_waiting_for_the_cache_is_not_logged_as_a_blocked_loop(cache_url, caplog):
    async def ping(_: Ping): ...

    def slow_commit():
        time.sleep(1.2)
        loop.call_soon_threadsafe(time.sleep, 0.1)  # busy for a moment, which is no cause for a warning

    kernel, loop = Kernel([ping]), asyncio.get_running_loop()
    with contextlib.closing(stall_after_leasing(kernel.cache(cache_url), slow_commit)) as cache:
        async with CacheQueue(cache, ParallelQueue("default"), kernel=kernel) as queue:
            await (await queue.enqueue(Ping()))
    assert "blocked" not in caplog.text


async def test_a_lifespan_that_swallows_errors_cannot_hide_a_handler_that_lacks_a_service():
    class Application:
        @hookimpl
        @contextlib.asynccontextmanager
        async def tplqueue_lifespan(self):
            with contextlib.suppress(Exception):
                yield

        @handler
        def ping(self, _: Ping, mailer: dict): ...

    with pytest.raises(PluginError, match="mailer"):
        async with CacheQueue("memory://", ParallelQueue("default"), kernel=Kernel([Application()])):
            pass


async def test_a_lifespan_that_is_entered_as_the_queue_closes_leaves_no_scheduler_thread():
    class Application:
        @hookimpl
        @contextlib.asynccontextmanager
        async def tplqueue_lifespan(self):
            await asyncio.sleep(0)  # by now the closing has begun
            yield

        @hookimpl
        def tplqueue_schedulers(self):
            return [lambda client, now: None]

    kernel = Kernel([Application()])
    async with CacheQueue("memory://", ParallelQueue("closing"), kernel=kernel, paused=True, grace=0) as queue:
        queue.resume()
    assert [thread.name for thread in threading.enumerate() if thread.name.startswith("tplqueue-closing")] == []
