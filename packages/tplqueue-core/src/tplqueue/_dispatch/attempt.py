"""One attempt at one job: its task, its timeout, and how it ends."""

import asyncio
import decimal
import inspect
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextvars import Context, ContextVar
from datetime import UTC, datetime
from time import perf_counter, time
from typing import Any, Protocol

from tplqueue._dispatch.offload import Call, Offload, around
from tplqueue._dispatch.source import Failed, Outcome, Runnable, Snoozed, Source, Stopped, Succeeded
from tplqueue._graph.identity import QueueIdentity
from tplqueue._graph.rules import snooze_in
from tplqueue._observe.events import Progress
from tplqueue._observe.hub import Hub, Logger
from tplqueue.contracts.current import CURRENT, checked_progress
from tplqueue.contracts.executor import IGNORE_EXECUTORS, KillableExecutor
from tplqueue.contracts.middleware import Middleware
from tplqueue.contracts.retry import BACK_OFF
from tplqueue.contracts.status import RUNNING, JobStatus


def _decimal_variable() -> ContextVar[decimal.Context]:
    """Return the context variable in which `decimal` keeps its settings. It does not export it."""
    (context := Context()).run(decimal.getcontext)
    return next(iter(context))


_DECIMAL = _decimal_variable()


class Host(Protocol):
    """What an attempt needs of its dispatcher."""

    name: str
    identity: QueueIdentity
    paused: bool
    timeout: float | None
    source: Source
    hub: Hub
    log: Logger
    loop: asyncio.AbstractEventLoop
    reporting: threading.Lock

    def offload(self, call: Call, executor: Any, /) -> Offload: ...
    def end(self, attempt: "Attempt", outcome: Outcome, /) -> None: ...


class Attempt:
    """What `current_job()` returns inside a job, and the means to stop that job."""

    __slots__ = (
        "_back_off", "_coroutine", "_entered", "_failure", "_offload", "_reported", "_stopped", "_task", "_timer",
        "attempt", "host", "job", "over", "owner", "payload", "result", "retries",
    )  # fmt: skip

    def __init__(self, host: Host, job: Runnable, retries: int) -> None:
        self.host = host
        self.job = job
        self.owner = job.owner
        self.attempt = job.attempts + 1
        self.retries = retries
        """How many attempts before this one have had the same slot."""
        self.over = self._entered = self._stopped = self._reported = False
        self._task: asyncio.Task[None] | None = None
        self._offload: Offload | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._failure: Exception | None = None
        self.payload: Any = None
        self.result: Any = None

    @property
    def id(self) -> str:
        return self.job.id

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def root_id(self) -> str:
        return self.owner.id

    @property
    def queue(self) -> str:
        return self.host.name

    @property
    def headers(self) -> Mapping[str, str]:
        return dict(self.owner.headers)  # a copy, since other jobs share them

    @property
    def enqueued_at(self) -> datetime:
        return datetime.fromtimestamp(self.owner.enqueued_at, UTC)

    @property
    def snoozes(self) -> int:
        return self.job.snoozes

    @property
    def cancelled(self) -> bool:
        return self._stopped or self.owner.cancelled

    @property
    def timed_out(self) -> bool:
        return isinstance(self._failure, TimeoutError)

    def progress(self, done: float, total: float | None = None) -> None:
        progress, host = Progress(*checked_progress(done, total)), self.host
        self._reported = True
        with host.reporting:  # or a report from another thread could follow the job's last event
            if not self.over:
                host.source.progressed(self.job, progress)
                if host.hub.listeners:
                    host.hub.emit(self.job, JobStatus.PROGRESS, progress=progress)

    def runs_in(self, task: asyncio.Task[None], coroutine: Coroutine[Any, Any, None]) -> None:
        """Take the task that was made for `run`. If that is eager, it has begun already."""
        self._task = task
        if not self._entered:
            self._coroutine = coroutine
            task.add_done_callback(self._never_entered)

    def _never_entered(self, _: object) -> None:
        """Free the slot of a task that was cancelled before its first step."""
        self._coroutine.close()
        self.over, self._task = True, None
        self.host.end(self, Stopped())

    async def _wait_out(self, delay: float) -> None:
        try:
            async with asyncio.timeout(None) as self._back_off:
                await BACK_OFF.get(asyncio.sleep)(delay)
        except TimeoutError:
            pass
        finally:
            del self._back_off

    def wake(self) -> None:
        """End the wait of an immediate retry."""
        if hasattr(self, "_back_off") and not self._back_off.expired():
            self._back_off.reschedule(0)

    async def run(self, delay: float | None) -> None:
        """Wait out the delay of an immediate retry, run the body, and hand the outcome to the host."""
        host, job, owner = self.host, self.job, self.owner
        self._entered = True
        if self._task is not None:
            self._task.remove_done_callback(self._never_entered)
        value = error = began = None
        try:
            if delay is not None and not self.cancelled:
                await self._wait_out(delay)
            if job.lacks_data:
                await host.source.fetch(job)
            if not (host.paused or self._stopped or owner.cancelled):
                began = perf_counter()
                job.begin_attempt(time())
                CURRENT.set(self)
                if (settings := _DECIMAL.get(None)) is not None:  # mutable, so a copied context still shares them
                    _DECIMAL.set(settings.copy())
                if host.hub.listeners:
                    host.hub.emit(job, RUNNING)
                fn, args, is_async, options, middleware = host.source.bind(job)
                if job.is_data:
                    self.payload = args[0]
                timeout = options.get("timeout", host.timeout)
                executor = options["executor"] if "executor" in options and not IGNORE_EXECUTORS.get() else None
                is_killable = executor is not None and isinstance(executor, KillableExecutor)
                if timeout is not None and not is_killable:
                    self._start_timer(timeout)
                if not is_async or executor is not None:
                    offload = host.offload(Call(fn, args, is_async, middleware, self), executor)
                    if is_killable:
                        began = await self._await_beginning(offload, timeout) or began
                    value = await self._await_offload(offload)
                else:
                    value = await (self._await_around(middleware, fn, args) if middleware else fn(*args))
        except BaseException as raised:
            if isinstance(raised, GeneratorExit) and host.loop.is_closed():
                raise
            error = raised
        duration = None if began is None else perf_counter() - began
        self.over, self._task, self.payload, self.result = True, None, None, None
        if self._timer is not None:
            self._timer.cancel()
        if self._reported:
            with host.reporting:  # let a report that is under way on another thread come first
                pass
        if self._failure is not None and not isinstance(error, KeyboardInterrupt):
            self._failure.__cause__ = self._failure.__cause__ or error  # it shows where the body was waiting
            error = self._failure
        if owner.cancelled or (error is None and duration is None):
            host.end(self, Stopped(duration))
        elif error is None:
            host.end(self, Succeeded(value, duration or 0.0))
        else:
            snooze = snooze_in(error)
            host.end(self, Failed(error, duration) if snooze is None else Snoozed(snooze.seconds, duration))
        if error is not None and isinstance(error, KeyboardInterrupt):
            raise error

    async def _await_around(self, middleware: Sequence[Middleware], fn: Callable[..., Any], args: Sequence[Any]) -> Any:
        with around(middleware, self):
            self.result = await fn(*args)
            return self.result

    def _start_timer(self, timeout: float) -> None:
        # A cancelled timer lingers in the loop with its context, and ours would keep the job alive.
        self._timer = self.host.loop.call_later(timeout, self._expire, timeout, context=Context())

    async def _await_news(self, offload: Offload) -> None:
        offload.waiter = self.host.loop.create_future()
        try:
            await offload.waiter
        except asyncio.CancelledError:  # the slot is kept until the body has really ended
            self._stopped = True
            offload.withdraw()

    async def _await_beginning(self, offload: Offload, timeout: float | None) -> float | None:
        """Hold the timeout back until a process has begun the call, and return when that was, if ever."""
        self._offload = offload
        self.host.source.retimed(self.job, None)
        while offload.begun_at is None and not offload.done:
            await self._await_news(offload)
        if timeout is not None and not (offload.done or self._stopped):
            self.host.source.retimed(self.job, timeout)
            self._start_timer(timeout)
        return offload.begun_at

    async def _await_offload(self, offload: Offload) -> Any:
        self._offload = offload
        while not offload.done:
            await self._await_news(offload)
        self._offload = None
        value = offload.value
        if offload.error is not None:
            raise offload.error
        if self.cancelled:
            if inspect.iscoroutine(value):
                value.close()
            raise asyncio.CancelledError
        if value is not None and inspect.isawaitable(value):
            with around(offload.call.middleware, self):
                value = self.result = await value
        return value

    def interrupt(self) -> None:
        """Ask the body to stop."""
        self._stopped = True
        if self._entered and self._task is not None:
            self._task.cancel()

    def fail(self, error: Exception) -> None:
        """Stop the body, and have the attempt end with `error` whatever the body does from now on."""
        if self.over:
            self.host.log.error("job %r has ended, but something that it left behind failed", self.name, exc_info=error)
        elif self._failure is None:
            self._failure = error
            self.interrupt()

    def _expire(self, timeout: float) -> None:
        """Stop a body that has run out of time, unless it has just returned its result."""
        if (offload := self._offload) is not None:
            if offload.done and not inspect.isawaitable(offload.value):
                return
            if not (offload.done or offload.is_killable):
                self.host.log.warning(
                    "job %r has timed out after %g s, and keeps its slot until its function returns", self.name, timeout
                )
        self.fail(TimeoutError(f"job {self.name!r} timed out after {timeout:g} s"))

    def abandon(self) -> None:
        """Stop waiting for a body that runs off the loop."""
        if self._offload is not None and not self._offload.done:
            self.host.log.warning("job %r is still running as its queue closes, and is abandoned", self.name)
            self._offload.abandon()
