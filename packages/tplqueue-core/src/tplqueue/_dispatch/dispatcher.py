"""Slots: taking ready jobs from a source, giving each attempt a task, and deciding on retries."""

import asyncio
import contextlib
import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import Context
from time import perf_counter
from typing import Any

from tplqueue._dispatch.attempt import Attempt
from tplqueue._dispatch.binding import Binder
from tplqueue._dispatch.exits import ExitGuard
from tplqueue._dispatch.gil import GilSharing
from tplqueue._dispatch.offload import Call, Offload
from tplqueue._dispatch.source import Failed, Outcome, Runnable, Source
from tplqueue._dispatch.threads import Threads
from tplqueue._graph import rules
from tplqueue._graph.identity import QueueIdentity
from tplqueue._observe.events import Observer
from tplqueue._observe.hub import Hub, Logger
from tplqueue.contracts.retry import next_retry
from tplqueue.contracts.status import JobStatus

WIND_DOWN = 1.0
"""Seconds that cancelled jobs get to return, once a queue's grace has run out."""
_TIME_SLICE = 0.0005  # seconds of starting jobs, after which the loop's other tasks get their turn
_MOST_RETRIES_IN_A_SLOT = 10  # or jobs that retry at once without end could keep every slot


class Dispatcher:
    """Keeps up to `slots` jobs running. A job that waits for a slot has no task."""

    source: Source
    loop: asyncio.AbstractEventLoop
    _threads: Threads
    _guard: ExitGuard

    def __init__(
        self, name: str, identity: QueueIdentity, slots: float, binder: Binder, paused: bool, log: Logger | None
    ) -> None:
        self.name = name
        self.identity = identity
        self.slots = slots
        self.binder = binder
        self.timeout = binder.timeout
        self.paused = paused
        self.log: Logger = log or logging.getLogger(f"tplqueue.queue.{name}")
        self.hub = Hub(identity.id, name, self.log)
        self.active: dict[Any, Attempt] = {}
        """The attempts that hold slots, by job."""
        self.gil = GilSharing(self.active)
        self.reporting = threading.Lock()
        self.thread_id: int | None = None
        self._task_name = f"tplqueue-{name}"
        self._filling = False
        self._no_context = Context()
        self._emptied: asyncio.Future[None] | None = None
        self._configured: list[Observer] = []

    def open(self, source: Source) -> None:
        """Go live on the current loop, with the observers that the kernel's configuration names."""
        if (kernel := self.binder.given_kernel) is not None:
            try:
                for name, options in kernel.config["observers"].items():
                    self._configured.append(kernel.observer(name, **options))
            except BaseException:
                self._close_configured()  # a queue that fails to open is never closed, and one may hold a port
                raise
            for observer in self._configured:
                self.hub.subscribe(observer)
        self.source = source
        self.loop = asyncio.get_running_loop()
        self.thread_id = threading.get_ident()
        self._guard = ExitGuard.hold(self.loop, self)
        self._threads = Threads(self.name, self.loop)
        self.hub.open()

    def call_soon(self, fn: Callable[..., object], *args: Any) -> None:
        """Have the loop make a call, if it is still there. From any thread."""
        with contextlib.suppress(RuntimeError):
            self.loop.call_soon_threadsafe(fn, *args, context=Context())

    def fill(self) -> None:
        """See to it that ready jobs start: at the loop's next turn, and so never inside the caller."""
        if not self._filling and not self.paused and len(self.active) < self.slots:
            self._filling = True
            self.loop.call_soon(self._start_ready_jobs, context=self._no_context)

    def _start_ready_jobs(self) -> None:
        active, source, until, more = self.active, self.source, perf_counter() + _TIME_SLICE, False
        try:
            if self.loop.get_task_factory() is not self._guard:  # the program has set one since
                self._guard = ExitGuard.hold(self.loop, self)
            if self.hub.listeners or self.gil.is_always_needed:
                self.gil.watch()
            while not (more or self.paused) and len(active) < self.slots and (job := source.take()) is not None:
                attempt = active[job] = Attempt(self, job, 0)
                self._launch(attempt, None)
                more = perf_counter() > until
        except Exception as fault:
            self.source.crashed(fault)
        self._filling = False
        if more:
            self.gil.end_burst()
            self.fill()

    def _launch(self, attempt: Attempt, delay: float | None) -> None:
        """Give an attempt a task of its own, in a fresh copy of its enqueuer's context."""
        loop, context, coroutine = self.loop, attempt.owner.context.copy(), attempt.run(delay)
        if self._guard.factory is not None:
            task = context.run(self._guard.factory, loop, coroutine)  # a factory need not take `context=`
            task.set_name(self._task_name)
        elif sys.version_info >= (3, 12):
            task = asyncio.Task(coroutine, loop=loop, name=self._task_name, context=context, eager_start=True)
        else:
            task = asyncio.Task(coroutine, loop=loop, name=self._task_name, context=context)
        if not attempt.over:
            attempt.runs_in(task, coroutine)

    def offload(self, call: Call, executor: Executor | None) -> Offload:
        """Start a body on one of the queue's threads, or in an executor."""
        self.gil.watch()
        return self._threads.submit(call, executor)

    def end(self, attempt: Attempt, outcome: Outcome) -> None:
        """Pass an attempt's outcome to the source, and free its slot unless the next attempt is to have that."""
        job = attempt.job
        del self.active[job]
        try:
            if type(outcome) is Failed:
                self._plan_retry(attempt, outcome)
            self.source.end(job, outcome)
        except Exception as fault:
            self.source.crashed(fault)
        if not self._filling:
            self.fill()
        if self._emptied is not None and not self.active and not self._emptied.done():
            self._emptied.set_result(None)

    def _plan_retry(self, failed: Attempt, outcome: Failed) -> None:
        job = failed.job
        try:
            retry = next_retry(self.source.policy(job), job.attempts, outcome.error)
        except rules.USER_ERRORS:
            self.log.exception("the retry policy of job %r cannot be used, so the job is not retried", job.name)
            return
        if retry is None:
            return
        outcome.retry_in = retry.delay
        message = "job %r (%s) failed on attempt %d, and is retried in %.3g s"
        self.log.warning(
            message, job.name, job.id, job.attempts, retry.delay, exc_info=outcome.error, extra=_about(job)
        )
        # A job under a limit needs a permit for each attempt, and waits for that without a slot.
        outcome.keeps_slot = retry.immediate and failed.retries < _MOST_RETRIES_IN_A_SLOT and not job.limits
        if outcome.keeps_slot:
            if self.hub.listeners:
                self.hub.emit(job, JobStatus.RETRYING, outcome.duration, outcome.error)
            attempt = self.active[job] = Attempt(self, job, failed.retries + 1)
            self.loop.call_soon(self._launch, attempt, retry.delay, context=self._no_context)

    def log_failure(self, job: Runnable, error: BaseException) -> None:
        """Log a final failure, which the source does once for each."""
        self.log.error(
            "job %r (%s) failed on attempt %d", job.name, job.id, job.attempts, exc_info=error, extra=_about(job)
        )

    async def wait_for_slots(self, patience: float | None) -> None:
        """Wait up to `patience` seconds for every slot to be free."""
        if self.active:
            if self._emptied is None or self._emptied.done():
                self._emptied = self.loop.create_future()
            await asyncio.wait([self._emptied], timeout=patience)

    async def wind_down(self, patience: float) -> None:
        """Empty the slots of jobs that were called off. After `patience` seconds, threads are abandoned."""
        try:
            await self.wait_for_slots(patience)
        finally:
            while self.active:
                for attempt in self.active.values():
                    attempt.abandon()
                    attempt.interrupt()
                await self.wait_for_slots(patience)
            self.paused = True
            self._guard.release(self.loop, self)
            self._threads.close()

    async def close(self, patience: float | None) -> None:
        """Deliver the last events, for up to `patience` seconds, and close the observers that the queue built."""
        try:
            await self.hub.aclose(patience)
        finally:
            self.gil.close()
            self._close_configured()

    def _close_configured(self) -> None:
        observers, self._configured = self._configured, []
        for observer in observers:
            try:
                if (close := getattr(observer, "close", None)) is not None:
                    close()
            except Exception:
                self.log.exception("the observer %r raised as it closed", observer)


def _about(job: Runnable) -> dict[str, object]:
    return {"run_id": job.root_id, "job_id": job.id, "job_name": job.name, "attempt": job.attempts}
