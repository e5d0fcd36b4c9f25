"""The time in which a cache queue works, as opposed to only producing: its start, and its orderly end."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable
from contextvars import copy_context

from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._dispatch.queues import WIND_DOWN
from tplqueue._durable.client import Client
from tplqueue._durable.feed import Feed
from tplqueue._durable.scheduling import Scheduling
from tplqueue._durable.worker import Timing, Worker

_LAST_WRITE = 3.0  # seconds that the cache gets to take the last outcomes, even when the grace has run out
_TICK = 0.005


class Shift:
    """Holds the plugins' lifespans and the scheduler thread, from the first `resume` until the last job has let go."""

    def __init__(
        self,
        client: Client,
        dispatcher: Dispatcher,
        feed: Feed,
        worker: Worker,
        timing: Timing,
        on_fault: Callable[[BaseException], None],
    ) -> None:
        self.hurried = False
        """Whether the grace ran out."""
        self._client = client
        self._dispatcher = dispatcher
        self._feed = feed
        self._worker = worker
        self._timing = timing
        self._on_fault = on_fault
        self._task: asyncio.Task[None] | None = None
        self._scheduling: Scheduling | None = None
        self._awaited = self._ending = False
        self._begun = asyncio.Event()
        self._over = asyncio.Event()
        self._error: Exception | None = None
        self._deadline = math.inf

    def begin(self) -> None:
        """Start working, unless that has been done."""
        if self._task is None:
            self._task = asyncio.create_task(self._hold())
            self._feed.torn_down = self._task.cancelling
        elif self._scheduling is not None:
            self._scheduling.wake()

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
            async with self._client._kernel.lifespan():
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
        kernel, dispatcher = self._client._kernel, self._dispatcher
        for handler in kernel._registry.handlers.values.values():
            dispatcher.settings.check_handler(handler)
        steps = [step for steps in kernel._hooks.ask_all("tplqueue_schedulers", kernel=kernel) for step in steps]
        if steps and not self._ending:
            self._scheduling = Scheduling(
                steps, self._client, self._timing.pulse, lambda: dispatcher.paused, dispatcher.log
            )
            self._scheduling.thread.start()
        self._worker.context = copy_context()
        self._worker.hint()
        self._begun.set()

    def end_within(self, grace: float | None) -> None:
        """Stop leasing, and set the deadline for running jobs, or bring it forward."""
        self._dispatcher.paused = True
        self._feed.wake()
        if grace is not None:
            self._deadline = min(self._deadline, time.monotonic() + grace)

    async def end(self) -> None:
        """Let running jobs finish until the deadline, hand back the rest, and record it all."""
        dispatcher = self._dispatcher
        self._ending = True
        if self._scheduling is not None:
            self._scheduling.stop()
        try:
            # A loop that is ending, as at a second Ctrl-C, cuts the grace short but must not skip the hand-back.
            with contextlib.suppress(asyncio.CancelledError):
                while dispatcher.active and time.monotonic() < self._deadline:
                    await dispatcher.wait_for_slots(min(0.05, self._deadline - time.monotonic()))
            self.hurried = time.monotonic() >= self._deadline
            for job in dispatcher.active:
                self._feed.call_off(job._owner)
            await dispatcher.wind_down(WIND_DOWN)
            floor = time.monotonic() + _LAST_WRITE
            self._worker.stop(lambda: max(floor, self._deadline))
            await self._join(self._worker.thread, floor + 1)
            if self._scheduling is not None:
                await self._join(self._scheduling.thread, floor)
            await asyncio.sleep(0)  # the cache thread's last word to the loop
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
