"""A worker's parts, its start and its orderly end."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable
from contextvars import copy_context

from tplqueue._client.client import Client
from tplqueue._client.io_threads import IoThreads
from tplqueue._client.store import Store
from tplqueue._dispatch.dispatcher import WIND_DOWN, Dispatcher
from tplqueue._plugins.kernel import hooks_of
from tplqueue._worker.job_source import JobSource
from tplqueue._worker.loader import Loader
from tplqueue._worker.options import WorkerOptions
from tplqueue._worker.poller import Follower, Poller
from tplqueue._worker.prefetch import Prefetch
from tplqueue._worker.schedulers import Schedulers

_LONGEST_NEGLECT = 1.0  # seconds for which a loop that turns busy may starve the poller
_LAST_WRITE = 3.0  # seconds that the cache gets to take the last outcomes, even when the grace has run out
_TICK = 0.005


class Worker:
    """Holds the plugins' lifespans and the scheduler thread, from the first `begin` until the last job has let go."""

    def __init__(
        self,
        store: Store,
        client: Client,
        dispatcher: Dispatcher,
        io: IoThreads,
        follower: Follower,
        options: WorkerOptions,
        on_fault: Callable[[BaseException], None],
    ) -> None:
        self.hurried = False
        """Whether the grace ran out."""
        loader = Loader(store, io, Prefetch(dispatcher.slots))
        self.source = JobSource(dispatcher, store.kernel, loader, io, options, on_fault)
        self.poller = Poller(store, dispatcher, self.source, loader, follower, options)
        self._kernel = store.kernel
        self._client = client
        self._dispatcher = dispatcher
        self._options = options
        self._on_fault = on_fault
        self._task: asyncio.Task[None] | None = None
        self._schedulers: Schedulers | None = None
        self._awaited = self._ending = False
        self._begun = asyncio.Event()
        self._over = asyncio.Event()
        self._error: Exception | None = None
        self._deadline = math.inf

    def open(self) -> None:
        """Go live on the current loop. Until `begin`, it only records cancels."""
        self._dispatcher.open(self.source)
        self._dispatcher.gil.watch_always(min(_LONGEST_NEGLECT, self._options.lease / 30))
        self.poller.thread.start()

    def stop_jobs(self) -> None:
        """Call off every job that has a slot."""
        for lease in self._dispatcher.active:
            self.source.call_off(lease)
        self.source.wake()

    def begin(self) -> None:
        """Start working, unless that has been done."""
        if self._task is None:
            self._task = asyncio.create_task(self._hold())
            self.source.torn_down = self._task.cancelling
        elif self._schedulers is not None:
            self._schedulers.wake()

    async def begin_and_wait(self) -> None:
        """Start working, and raise here whatever is wrong with the plugins."""
        self._awaited = True
        self.begin()
        await self._begun.wait()
        self._awaited = False
        if self._error is not None:
            raise self._error

    async def _hold(self) -> None:
        try:
            async with self._kernel.lifespan():
                try:
                    self._start_working()
                except Exception as error:
                    self._error = error  # even if a lifespan swallows it
                    raise
                await self._over.wait()
        except asyncio.CancelledError:
            self.end_within(0)  # no job may start without the lifespans
            raise
        except Exception as error:
            self._error = error
        finally:
            self._begun.set()
        if self._error is not None and not self._awaited:
            self._on_fault(self._error)

    def _start_working(self) -> None:
        kernel, dispatcher = self._kernel, self._dispatcher
        for handler in self.source.intake.handlers().values():
            dispatcher.binder.check_handler(handler)
        steps = [step for steps in hooks_of(kernel).ask_all("tplqueue_schedulers", kernel=kernel) for step in steps]
        if steps and not self._ending:
            self._schedulers = Schedulers(
                steps, self._client, self._options.pulse, lambda: dispatcher.paused, dispatcher.log
            )
            self._schedulers.thread.start()
        self.poller.context = copy_context()
        self.poller.hint()
        self._begun.set()

    def end_within(self, grace: float | None) -> None:
        """Stop leasing, and set the deadline for running jobs, or bring it forward."""
        self._dispatcher.paused = True
        self.source.wake()
        if grace is not None:
            self._deadline = min(self._deadline, time.monotonic() + grace)

    async def end(self) -> None:
        """Let running jobs finish until the deadline, hand back the rest, and record it all."""
        dispatcher = self._dispatcher
        self._ending = True
        if self._schedulers is not None:
            self._schedulers.stop()
        try:
            # A loop that is ending, as at a second Ctrl-C, cuts the grace short but must not skip the hand-back.
            with contextlib.suppress(asyncio.CancelledError):
                while dispatcher.active and time.monotonic() < self._deadline:
                    await dispatcher.wait_for_slots(min(0.05, self._deadline - time.monotonic()))
            self.hurried = time.monotonic() >= self._deadline
            self.stop_jobs()
            await dispatcher.wind_down(WIND_DOWN)
            floor = time.monotonic() + _LAST_WRITE
            self.poller.stop(lambda: max(floor, self._deadline))
            await self._join(self.poller.thread, floor + 1)
            if self._schedulers is not None:
                await self._join(self._schedulers.thread, floor)
            await asyncio.sleep(0)  # the poller's last word to the loop
        finally:
            self._over.set()
            if self._task is not None:
                if not self._begun.is_set():
                    self._task.cancel()
                await asyncio.wait([self._task])

    async def _join(self, thread: threading.Thread, floor: float) -> None:
        thread.join(_TICK)
        while thread.is_alive():
            if time.monotonic() > max(floor, self._deadline + 1):
                self._dispatcher.log.warning(
                    "the thread %r is still busy as its queue closes, and is abandoned", thread.name
                )
                return
            await asyncio.sleep(_TICK)
