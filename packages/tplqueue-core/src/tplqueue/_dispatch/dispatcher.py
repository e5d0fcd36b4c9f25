"""Slots: taking ready jobs from a source and running their attempts."""

import asyncio
import contextlib
import logging
import sys
import threading
from collections.abc import Awaitable, Callable
from contextvars import Context
from time import perf_counter, time
from typing import Any, Protocol

from tplqueue._dispatch.attempt import Attempt
from tplqueue._dispatch.courtesy import Courtesy
from tplqueue._dispatch.exits import ExitGuard
from tplqueue._dispatch.settings import Settings
from tplqueue._dispatch.threads import Threads
from tplqueue._graph import rules
from tplqueue._graph.identity import QueueIdentity
from tplqueue._graph.job import Job
from tplqueue._observe.events import Observer, Progress
from tplqueue._observe.hub import Hub, Logger
from tplqueue.contracts.current import CURRENT
from tplqueue.contracts.retry import BACK_OFF, Retry
from tplqueue.contracts.status import JobStatus

_RUNNING = JobStatus.RUNNING
_TIME_SLICE = 0.0005  # seconds of starting jobs, after which the loop's other tasks get their turn
_MANY_JOBS = 16
_MOST_RETRIES_IN_A_SLOT = 10  # or jobs that retry at once without end could keep every slot


class Source(Protocol):
    """Where ready jobs come from and their outcomes go: this process's memory, or a cache.

    Each job that is taken comes back through exactly one of the five calls that follow `take`.
    """

    def take(self) -> Job[Any] | None:
        """Return the next ready job, if there is one."""

    def fetch(self, job: Job[Any]) -> Awaitable[None] | None:
        """Return what to await before an attempt, if the job lacks some of its data."""

    def succeeded(self, job: Job[Any], value: Any, duration: float) -> None:
        """The body returned."""

    def failed(self, job: Job[Any], error: BaseException, duration: float | None) -> None:
        """The job has failed for good."""

    def requeued(self, job: Job[Any], delay: float, error: BaseException, duration: float | None) -> None:
        """The job is to be tried again later."""

    def cancelled(self, job: Job[Any], duration: float | None) -> None:
        """The job's owner called it off, and its body, if it began, has returned."""

    def put_back(self, job: Job[Any]) -> None:
        """The queue was paused before the next attempt began."""

    def retrying(self, job: Job[Any]) -> None:
        """An attempt failed, and the job keeps its slot for the next."""

    def progressed(self, job: Job[Any], progress: Progress) -> None:
        """The body reported progress. Called on any thread."""

    def make_way(self) -> None:
        """Many jobs have just run without a break."""

    def crashed(self, error: BaseException, /) -> None:
        """One of the calls above raised, so the source's state cannot be trusted."""


class Dispatcher:
    """Keeps up to `slots` jobs running. A job that waits for a slot has no task."""

    source: Source
    loop: asyncio.AbstractEventLoop
    threads: Threads
    _guard: ExitGuard

    def __init__(
        self, name: str, identity: QueueIdentity, slots: float, settings: Settings, paused: bool, log: Logger | None
    ) -> None:
        self.identity = identity
        self.id = identity.id
        self.name = name
        self.slots = slots
        self.settings = settings
        self.paused = paused
        self.log = log or logging.getLogger(f"tplqueue.queue.{name}")
        self.hub = Hub(self.id, name, self.log)
        self.active: dict[Job[Any], Attempt] = {}
        self.courtesy = Courtesy(self.active)
        self.reporting = threading.Lock()
        self.thread_id: int | None = None
        self._task_name = f"tplqueue-{name}"
        self.starting = False
        """Whether free slots will be filled at the loop's next turn."""
        self._no_context = Context()
        self._emptied: asyncio.Future[None] | None = None
        self._configured: list[Observer] = []

    def open(self, source: Source) -> None:
        """Go live on the current loop, with the observers that the kernel's configuration names."""
        if (kernel := self.settings.given_kernel) is not None:
            try:
                for name, options in kernel._config["observers"].items():
                    self._configured.append(kernel.observer(name, **options))
            except BaseException:
                self._close_configured()  # a queue that fails to open is never closed, and one may hold a port
                raise
            for observer in self._configured:
                self.hub.subscribe(observer)
        self.source = source
        self.loop = asyncio.get_running_loop()
        self._guard = ExitGuard.hold(self.loop, self)
        self.threads = Threads(self.name, self.loop)
        self.thread_id = threading.get_ident()
        self.hub.open()

    def call_soon(self, fn: Callable[..., object], *args: Any) -> None:
        """Have the loop make a call, if it is still there. From any thread."""
        with contextlib.suppress(RuntimeError):
            self.loop.call_soon_threadsafe(fn, *args, context=Context())

    def fill(self) -> None:
        """See to it that ready jobs start: at the loop's next turn, and so never inside the caller."""
        if not self.starting and not self.paused and len(self.active) < self.slots:
            self.starting = True
            self.loop.call_soon(self._start_ready_jobs, context=self._no_context)

    def _start_ready_jobs(self) -> None:
        active, take, until, started = self.active, self.source.take, perf_counter() + _TIME_SLICE, 0
        try:
            if self.loop.get_task_factory() is not self._guard:  # the program has set one since
                self._guard = ExitGuard.hold(self.loop, self)
            while not self.paused and len(active) < self.slots and (job := take()) is not None:
                attempt = active[job] = Attempt(self, job, 0)
                self._launch(attempt, None)
                started += 1
                if perf_counter() > until:
                    self.starting = False
                    self.fill()
                    if started >= _MANY_JOBS:
                        self.source.make_way()
                    return
        except Exception as fault:
            self.source.crashed(fault)
        self.starting = False

    def _launch(self, attempt: Attempt, delay: float | None) -> None:
        """Give an attempt a task of its own, in a fresh copy of its enqueuer's context."""
        loop, context, work = self.loop, attempt.owner._context.copy(), self._work(attempt, delay)
        if self._guard.factory is not None:
            task = context.run(self._guard.factory, loop, work)  # a factory need not take `context=`
            task.set_name(self._task_name)
        elif sys.version_info >= (3, 12):
            task = asyncio.Task(work, loop=loop, name=self._task_name, context=context, eager_start=True)
        else:
            task = asyncio.Task(work, loop=loop, name=self._task_name, context=context)
        if not attempt.over:
            attempt.task = task
            if not attempt.entered:
                attempt.work = work
                task.add_done_callback(attempt.never_entered, context=self._no_context)

    async def _work(self, attempt: Attempt, delay: float | None) -> None:
        job, owner = attempt.job, attempt.owner
        value = error = began = None
        attempt.enter()
        try:
            if delay is not None and not attempt.cancelled:
                await BACK_OFF.get(asyncio.sleep)(delay)
            while not self.paused and (fetching := self.source.fetch(job)) is not None:
                await self._fetch(attempt, fetching)
            if not (self.paused or attempt.stopped or owner._cancelled):
                began = perf_counter()
                job._attempt = attempt.attempt
                job._status = _RUNNING
                if job._started_at is None:
                    job._started_at = time()
                CURRENT.set(attempt)
                if self.hub.subscriptions:
                    self.hub.emit(job, _RUNNING)
                value = await attempt.start()
        except BaseException as raised:
            if isinstance(raised, GeneratorExit) and self.loop.is_closed():
                raise
            error = raised
        self.finish(attempt, value, error, None if began is None else perf_counter() - began)
        if isinstance(error, KeyboardInterrupt):
            raise error

    @staticmethod
    async def _fetch(attempt: Attempt, fetching: Awaitable[None]) -> None:
        try:
            await fetching
        except Exception:
            attempt.job._attempt = attempt.attempt  # data that cannot be read costs an attempt
            raise

    def finish(self, attempt: Attempt, value: Any, error: BaseException | None, duration: float | None) -> None:
        """End an attempt. With no error and no duration, it never began."""
        job, source = attempt.job, self.source
        attempt.over = True
        try:
            if attempt.has_loose_ends:
                error = attempt.tie_up(error)
            attempt.task = None
            retry = None if error is None or attempt.owner._cancelled else self._next_retry(job, error)
            if error is not None and retry and retry.immediate and attempt.retries < _MOST_RETRIES_IN_A_SLOT:
                self._retry_in_slot(attempt, retry.delay, error, duration)
                return
            del self.active[job]
            if attempt.owner._cancelled:
                source.cancelled(job, duration)
            elif error is None:
                source.put_back(job) if duration is None else source.succeeded(job, value, duration)
            elif retry is None:
                source.failed(job, error, duration)
            else:
                source.requeued(job, retry.delay, error, duration)
        except Exception as fault:
            self.active.pop(job, None)
            source.crashed(fault)
        if not self.starting:
            self.fill()
        if self._emptied is not None and not self.active and not self._emptied.done():
            self._emptied.set_result(None)

    def _next_retry(self, job: Job[Any], error: BaseException) -> Retry | None:
        try:
            return rules.next_retry(self.settings.policy(job), job._attempt, error)
        except rules.USER_ERRORS:
            self.log.exception("the retry policy of job %r cannot be used, so the job is not retried", job.name)
            return None

    def _retry_in_slot(self, failed: Attempt, delay: float, error: BaseException, duration: float | None) -> None:
        job = failed.job
        job._status = JobStatus.RETRYING
        self.source.retrying(job)
        if self.hub.subscriptions:
            self.hub.emit(job, JobStatus.RETRYING, duration, error)
        attempt = self.active[job] = Attempt(self, job, failed.retries + 1)
        self.loop.call_soon(self._launch, attempt, delay, context=self._no_context)  # once this task has ended

    def log_failure(self, job: Job[Any], error: BaseException) -> None:
        """Log a final failure, which the caller does once for each."""
        self.log.error("job %r (%s) failed on attempt %d", job.name, job.id, job._attempt, exc_info=error)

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
            self.threads.close()

    async def close_observers(self, patience: float | None) -> None:
        """Deliver the last events, then close the observers that the queue built itself."""
        try:
            await self.hub.aclose(patience)
        finally:
            self._close_configured()

    def _close_configured(self) -> None:
        observers, self._configured = self._configured, []
        for observer in observers:
            try:
                if (close := getattr(observer, "close", None)) is not None:
                    close()
            except Exception:
                self.log.exception("the observer %r raised as it closed", observer)
