"""Slots: taking ready jobs from a source and running their attempts."""

import asyncio
import contextlib
import inspect
import logging
import threading
from collections.abc import Callable, Generator
from contextvars import Context
from sys import getrefcount
from time import perf_counter, time
from types import FunctionType, coroutine
from typing import Any, Protocol
from weakref import getweakrefcount

from tplqueue._dispatch.attempt import Attempt
from tplqueue._dispatch.courtesy import Courtesy
from tplqueue._dispatch.runners import MANY_JOBS, MOST_JOBS, TIME_SLICE, Runner, next_turn, resume_in
from tplqueue._dispatch.settings import Settings
from tplqueue._dispatch.threads import Threads
from tplqueue._graph import rules
from tplqueue._graph.identity import new_id
from tplqueue._graph.job import Job
from tplqueue._observe.events import Observer, Progress
from tplqueue._observe.hub import Hub
from tplqueue.contracts.current import CURRENT
from tplqueue.contracts.retry import BACK_OFF, Retry
from tplqueue.contracts.status import JobStatus

_RUNNING = JobStatus.RUNNING
_COROUTINE = inspect.CO_COROUTINE
_DONE = object()
_set_current = CURRENT.set


class Source(Protocol):
    """Where ready jobs come from and their outcomes go: this process's memory, or a cache.

    Each job that is taken comes back through exactly one of the five calls that follow `take`.
    """

    def count_ready(self) -> int:
        """Return how many jobs `take` has to give."""

    def take(self) -> Job[Any] | None:
        """Return the next ready job, if there is one."""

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

    def __init__(self, name: str, slots: float, settings: Settings, paused: bool) -> None:
        self.id = new_id()
        self.name = name
        self.slots = slots
        self.settings = settings
        self.paused = paused
        self.log = logging.getLogger(f"tplqueue.queue.{name}")
        self.hub = Hub(self.id, name, self.log)
        self.active: dict[Job[Any], Attempt] = {}
        self.courtesy = Courtesy(self.active)
        self.reporting = threading.Lock()
        self.thread_id: int | None = None
        self._task_name = f"tplqueue-{name}"
        self.starting = 0
        """Runners that hold no job, and will take one at the loop's next turn."""
        self._last_end = 0.0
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
        self.threads = Threads(self.name, self.loop)
        self.thread_id = threading.get_ident()
        self.hub.open()

    def call_soon(self, fn: Callable[..., object], *args: Any) -> None:
        """Have the loop make a call, if it is still there. From any thread."""
        with contextlib.suppress(RuntimeError):
            self.loop.call_soon_threadsafe(fn, *args, context=Context())

    def set_paused(self, paused: bool) -> None:
        """Stop or allow the starting of jobs. One that counts as started must not get its thread only after a pause."""
        self.paused = paused
        if self.thread_id is not None:
            self.threads.hurry()

    def fill(self) -> None:
        """See to it that ready jobs start. One runner is enough for that: it calls for others when its job suspends."""
        if not self.starting:
            self._start_runners(1)

    def _start_runners(self, most: float) -> None:
        free = self.slots - len(self.active)
        if free > self.starting and not self.paused:
            for _ in range(int(min(most, free, self.source.count_ready())) - self.starting):
                runner = self._run()
                # A task that is cancelled before its first step never enters its coroutine, and would count as
                # starting for ever. So step into the try block here.
                runner.send(None)
                # Not create_task(): an eager task factory would run jobs inside whoever called us.
                Runner(runner, loop=self.loop, context=Context(), name=self._task_name)

    async def _run(self) -> None:
        """Take ready jobs and run each in its own context, for as long as this task may be used again."""
        active, take = self.active, self.source.take
        task: Any = None
        job = None
        ran, until, references = 0, 0.0, 0
        try:
            while True:
                if ran == MOST_JOBS or self._last_end >= until:
                    if ran >= MANY_JOBS:
                        self.source.make_way()
                    self.starting += 1
                    try:
                        await next_turn()
                    finally:
                        self.starting -= 1
                    task = task or asyncio.current_task()
                    references = references or getrefcount(task) + getweakrefcount(task)
                    ran, until = 0, perf_counter() + TIME_SLICE
                if job is not None and (task.touched or getrefcount(task) + getweakrefcount(task) != references):
                    break
                if self.paused or len(active) >= self.slots or (job := take()) is None:
                    break
                ran += 1
                context = job._owner._context.copy()
                steps = self._work(job, task)
                awaited = context.run(next, steps, _DONE)
                if awaited is not _DONE:
                    self._start_runners(self.slots)
                    await resume_in(context, steps, awaited)
                    ran, until = 0, perf_counter() + TIME_SLICE
        except Exception as fault:
            self.source.crashed(fault)
        finally:
            if not self.loop.is_closed():
                self.fill()

    @coroutine  # a generator, which unlike an `async def` can be stepped to its end without an exception
    def _work(self, job: Job[Any], task: asyncio.Task[None]) -> Generator[Any, None, None]:
        """Hold a slot through an attempt and its immediate retries, then report to the source."""
        attempt = self.active[job] = Attempt().begin(self, job, task)
        owner, retry = attempt.owner, None
        while True:
            error = began = None
            try:
                if retry is not None:
                    delay, retry = retry.delay, None
                    yield from BACK_OFF.get(asyncio.sleep)(delay).__await__()
                if not (self.paused or owner._cancelled):
                    began = perf_counter()
                    job._attempt = attempt.attempt
                    job._status = _RUNNING
                    if job._started_at is None:
                        job._started_at = time()
                    _set_current(attempt)
                    if self.hub.subscriptions:
                        self.hub.emit(job, _RUNNING)
                    fn, args = job._fn, job._args
                    bare = type(args) is not list and not job._options and self.settings.adds_nothing
                    if bare and type(fn) is FunctionType and fn.__code__.co_flags & _COROUTINE:
                        # All that `start` would do.
                        value = yield from (fn(*args) if type(args) is tuple else fn(args))
                    else:
                        value = yield from attempt.start().__await__()
            except BaseException as raised:
                if isinstance(raised, GeneratorExit) and self.loop.is_closed():
                    raise
                error = raised
            self._last_end = ended = perf_counter()
            duration = None if began is None else ended - began
            attempt.over = True
            if attempt.has_loose_ends:
                error = attempt.tie_up(error)
            if error is None or owner._cancelled or (retry := self._next_retry(job, error)) is None:
                break
            if not retry.immediate:
                break
            attempt = self._keep_slot(attempt, error, duration)
        del self.active[job], attempt.task
        if owner._cancelled:
            self.source.cancelled(job, duration)
        elif error is None:
            self.source.put_back(job) if duration is None else self.source.succeeded(job, value, duration)
        elif retry is None:
            self.source.failed(job, error, duration)
        else:
            self.source.requeued(job, retry.delay, error, duration)
        if error is not None and isinstance(error, KeyboardInterrupt):
            raise error

    def _next_retry(self, job: Job[Any], error: BaseException) -> Retry | None:
        try:
            return rules.next_retry(self.settings.policy(job), job._attempt, error)
        except Exception:
            self.log.exception("the retry policy of job %r cannot be used, so the job is not retried", job.name)
            return None

    def _keep_slot(self, failed: Attempt, error: BaseException, duration: float | None) -> Attempt:
        job = failed.job
        job._status = JobStatus.RETRYING
        self.source.retrying(job)
        if self.hub.subscriptions:
            self.hub.emit(job, JobStatus.RETRYING, duration, error)
        attempt = self.active[job] = Attempt().begin(self, job, failed.task)
        del failed.task
        return attempt

    def log_failure(self, job: Job[Any], error: BaseException) -> None:
        """Log a final failure, which the caller does once for each."""
        self.log.error("job %r (%s) failed on attempt %d", job.name, job.id, job._attempt, exc_info=error)

    async def wait_for_slots(self, patience: float | None) -> None:
        """Wait up to `patience` seconds for the jobs that hold slots now."""
        if self.active:
            await asyncio.wait([attempt.task for attempt in self.active.values()], timeout=patience)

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
            await asyncio.sleep(0)  # a runner that has yet to start finds nothing to do, and ends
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
