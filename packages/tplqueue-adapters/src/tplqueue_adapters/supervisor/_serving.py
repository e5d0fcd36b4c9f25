"""A process's work on its queues, from opening them until it is told to leave or has done its share."""

import asyncio
import contextlib
import logging
import math
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextvars import Context
from typing import Any

from tplqueue import CacheQueue, CacheUnavailable, QueueClosed
from tplqueue_adapters._text import printable
from tplqueue_adapters.supervisor._messages import Milestone, Order, QueueTerms
from tplqueue_adapters.supervisor._settings import Application, Settings
from tplqueue_adapters.supervisor._signals import die_by, handling
from tplqueue_adapters.supervisor._table import Field, Table
from tplqueue_adapters.supervisor._vitals import QueueMonitor, Vitals

_TIME_TO_EXIT = 2.0  # seconds for exit handlers, when jobs have been left behind
_POLL = 0.02

log = logging.getLogger("tplqueue.worker")


class Serving:
    """Runs an application's queues. `can_be_replaced` says whether another process would take over if this one left."""

    def __init__(
        self,
        application: Application,
        settings: Settings,
        table: Table,
        tell: Callable[[Milestone], None],
        can_be_replaced: Callable[[], bool],
    ) -> None:
        self._kernel = application.kernel
        self._takes = application.takes
        self._settings = settings
        self._tell = tell
        self._can_be_replaced = can_be_replaced
        self._vitals = Vitals(table, self._count_start)
        self.queues = [
            application.build(name, QueueMonitor(self._vitals, n)) for n, name in enumerate(application.queues)
        ]
        self.terms = tuple(map(_terms, self.queues))
        self.signals: list[int] = []
        """Those that this process has had itself."""
        self._orders = {order: asyncio.Event() for order in Order}
        self._grace = max(terms.grace for terms in self.terms)

    def obey(self, order: Order) -> None:
        """Act on an order, on the loop."""
        for queue in self.queues:
            with contextlib.suppress(QueueClosed):
                queue.pause()
        self._vitals.table.set(Field.RETIRING, 1)
        if order is Order.HURRY:
            self._orders[Order.STOP].set()
        self._orders[order].set()

    def _count_start(self, started: int) -> None:
        if started >= (self._settings.max_jobs or math.inf) and self._can_be_replaced():
            # Outside the job that is starting, or the line would name it.
            Context().run(log.info, "process %d has started %d jobs, and is replaced", os.getpid(), started)
            self.obey(Order.RETIRE)

    async def run(self) -> None:
        """Work until it is time to leave."""
        loop = asyncio.get_running_loop()

        def on_signal(number: int) -> None:
            self.signals.append(number)
            if len(self.signals) == 1:
                self._vitals.signalled = True
                self._vitals.table.set(Field.SIGNALLED, time.monotonic())
            elif len(self.signals) > 2:
                die_by(number)
            loop.call_soon_threadsafe(self.obey, Order.STOP if len(self.signals) == 1 else Order.HURRY)

        with handling(on_signal), self._vitals.beating(min(terms.lease for terms in self.terms)):
            work = asyncio.create_task(self._work())
            if await self._ends_before(work, Order.STOP):
                if self._orders[Order.RETIRE].is_set():
                    self._leave_within(self._grace)
            else:
                await self._stop(work)
            if not work.cancelled():
                work.result()

    async def _stop(self, work: asyncio.Task[None]) -> None:
        log.info("stopping: running jobs have %g s; signal again to hand them back now", self._grace)
        deadline = time.monotonic() + self._grace
        if not self._vitals.closing:
            work.cancel()  # which leaves the queues' block, and so closes them
        if not await self._ends_before(work, Order.HURRY):
            deadline = 0
            await asyncio.gather(*(queue.aclose(0) for queue in self.queues))
            await asyncio.wait([work])
        self._leave_within(deadline - time.monotonic())

    async def _ends_before(self, work: asyncio.Task[None], order: Order) -> bool:
        await _first_of([asyncio.create_task(asyncio.wait([work])), asyncio.create_task(self._orders[order].wait())])
        return work.done()

    async def _work(self) -> None:
        # Around several queues, or the first to close would end services that the others still use.
        async with self._kernel.lifespan() if len(self.queues) > 1 else contextlib.nullcontext():
            try:
                for queue in self.queues:
                    await queue.__aenter__()
                self._announce()
                endings = [self._retired(), *(queue.wait_closed() for queue in self.queues)]
                endings += [self._emptied()] if self._settings.until_empty else []
                await _first_of([asyncio.create_task(ending) for ending in endings])
            finally:
                self._vitals.closing = True
                await asyncio.gather(*(queue.aclose() for queue in self.queues))  # together, to share the grace

    def _announce(self) -> None:
        self._tell(Milestone.READY)  # first, so that once this is logged, a death is no fault at start-up
        handled = sorted(filter(self._takes, self._kernel.handlers()))
        log.info("process %d has started", os.getpid())
        for queue in self.queues:
            if handled:
                log.info("working on the queue %r, for %s", queue.name, printable(", ".join(handled)))
            elif self._kernel.handlers():
                log.warning("working on the queue %r with no handlers, since --only and --skip leave none", queue.name)
            else:
                log.warning("working on the queue %r with no handlers; name the module that holds them", queue.name)

    async def _retired(self) -> None:
        """Closing any sooner would hand back a stuck job while its thread still runs."""
        await self._orders[Order.RETIRE].wait()
        while self._vitals.tasks:  # noqa: ASYNC110 (an event would cost every job something)
            await asyncio.sleep(_POLL)

    async def _emptied(self) -> None:
        while True:
            for queue in self.queues:
                await queue.join()
            if len(self.queues) == 1 or await asyncio.to_thread(self._are_all_empty):
                return self._tell(Milestone.EMPTIED)

    def _are_all_empty(self) -> bool:
        """Look twice, since a job may enqueue into a queue that was just seen empty, and end before its own is seen."""
        try:
            return not any(queue.statistics().runs for queue in self.queues * 2)
        except CacheUnavailable:
            return False

    def _leave_within(self, seconds: float) -> None:
        """Python waits at exit for executors' threads and processes, whose jobs have ended or belong to others now."""

        def leave() -> None:
            for child in multiprocessing.active_children():
                child.kill()
            os._exit(status)

        status = self._settings.status_after(self.signals[0]) if self.signals else 0
        sys.stdout.flush()
        if seconds < threading.TIMEOUT_MAX:
            timer = threading.Timer(max(seconds, _TIME_TO_EXIT), leave)
            timer.daemon = True
            timer.start()


def _terms(queue: CacheQueue) -> QueueTerms:
    return QueueTerms(queue.name, queue.id, queue.lease, math.inf if queue.grace is None else queue.grace)


async def _first_of(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Wait for one of the tasks, cancel the others, and raise its error if it has one."""
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for error in [task.exception() for task in done]:
        if error is not None:
            raise error
