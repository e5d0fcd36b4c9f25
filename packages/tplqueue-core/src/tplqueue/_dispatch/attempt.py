"""One attempt at one job."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any, Self

from tplqueue._dispatch.offload import Call, Offload, around
from tplqueue._graph.job import Job, Owner
from tplqueue._observe.events import Progress
from tplqueue.contracts.current import CURRENT
from tplqueue.contracts.errors import GraphError
from tplqueue.contracts.middleware import Middleware
from tplqueue.contracts.status import JobStatus

if TYPE_CHECKING:
    from tplqueue._dispatch.dispatcher import Dispatcher


class Attempt:
    """What `current_job()` returns inside a job, and the means to stop that job."""

    __slots__ = (
        "attempt",
        "dispatcher",
        "has_loose_ends",
        "job",
        "offload",
        "over",
        "owner",
        "stopped",
        "task",
        "timed_out",
        "timer",
    )
    timed_out: float | None

    def begin(self, dispatcher: Dispatcher, job: Job[Any], task: asyncio.Task[None]) -> Self:
        """Stand in for `__init__`, which is slower to call."""
        self.task = task
        self.dispatcher = dispatcher
        self.job = job
        self.owner: Owner = job._owner
        self.attempt = job._attempt + 1
        self.offload: Offload | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.stopped = self.over = self.has_loose_ends = False
        return self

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
        return self.dispatcher.name

    @property
    def headers(self) -> Mapping[str, str]:
        return self.owner._headers

    @property
    def cancelled(self) -> bool:
        return self.stopped or self.owner._cancelled

    def progress(self, done: float, total: float | None = None) -> None:
        progress = Progress(_amount(done), None if total is None else _amount(total))
        self.has_loose_ends = True
        with self.dispatcher.reporting:  # or a report from another thread could follow the job's last event
            if not self.over:
                self.dispatcher.source.progressed(self.job, progress)
                if self.dispatcher.hub.subscriptions:
                    self.dispatcher.hub.emit(self.job, JobStatus.PROGRESS, progress=progress)

    def interrupt(self) -> None:
        """Ask the body to stop."""
        self.stopped = True
        self.task.cancel()

    def expire(self, timeout: float) -> None:
        """Stop a body that has run out of time, unless it has just returned its result."""
        if (offload := self.offload) is not None:
            if not offload.done:
                self.dispatcher.log.warning(
                    "job %r has timed out after %g s, and keeps its slot until its function returns", self.name, timeout
                )
            elif not inspect.isawaitable(offload.value):
                return
        self.timed_out = timeout
        self.interrupt()

    def abandon(self) -> None:
        """Stop waiting for a body that runs off the loop."""
        if self.offload is not None and not self.offload.done:
            self.dispatcher.log.warning("job %r is still running as its queue closes, and is abandoned", self.name)
            self.offload.abandon()

    def start(self) -> Awaitable[Any]:
        """Start the timeout and the body, with all that applies to the job. The result is for awaiting at once."""
        job, settings = self.job, self.dispatcher.settings
        fn, is_async, options, middleware = settings.bind(job)
        timeout, executor = settings.timeout, None
        if options:
            timeout, executor = options.get("timeout", timeout), options.get("executor")
        if timeout is not None:
            self.has_loose_ends, self.timed_out = True, None
            # A cancelled timer lingers in the loop with its context, and ours would keep the job alive.
            self.timer = self.dispatcher.loop.call_later(timeout, self.expire, timeout, context=Context())
        args = job._arguments()
        if executor is not None or not is_async:
            self.dispatcher.courtesy.begin()
            call = Call(fn, args, is_async, middleware, self)
            return self._await_offload(self.dispatcher.threads.submit(call, executor, timeout is not None))
        return self._await_around(middleware, fn, args) if middleware else fn(*args)

    def tie_up(self, error: BaseException | None) -> BaseException | None:
        """Deal with the reports and the timer of an attempt that is over, and return the error that it ends with."""
        with self.dispatcher.reporting:  # let a report that is under way on another thread come first
            pass
        if self.timer is None:
            return error
        self.timer.cancel()
        if self.timed_out is None or isinstance(error, KeyboardInterrupt):
            return error
        self.task.uncancel()
        timeout = TimeoutError(f"job {self.name!r} timed out after {self.timed_out:g} s")
        timeout.__cause__ = error  # its traceback shows where the body was waiting
        return timeout

    async def _await_around(self, middleware: Sequence[Middleware], fn: Callable[..., Any], args: Sequence[Any]) -> Any:
        with around(middleware, self):
            return await fn(*args)

    async def _await_offload(self, offload: Offload) -> Any:
        self.offload = offload
        while not offload.done:
            offload.waiter = self.dispatcher.loop.create_future()
            try:
                await offload.waiter
            except asyncio.CancelledError:  # a thread cannot be stopped, only asked
                self.stopped = True
                offload.withdraw()
        self.offload = None
        value = offload.value
        if offload.error is not None:
            raise offload.error
        if self.cancelled:
            if inspect.iscoroutine(value):
                value.close()
            raise asyncio.CancelledError
        if value is not None and inspect.isawaitable(value):
            with around(offload.call.middleware, self):
                return await value
        return value


def _amount(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"progress takes finite numbers, not {value!r}")
    return value if type(value) is int else float(value)


def in_job_of(queue_id: str | None) -> bool:
    """Whether the caller is a running job of that queue."""
    current = CURRENT.get(None)
    return type(current) is Attempt and not current.over and current.dispatcher.id == queue_id


def refuse_to_wait_for_own_queue(queue_id: str | None) -> None:
    """Raise if the caller is a job of that queue, which would hold a slot that the awaited work may need."""
    if in_job_of(queue_id):
        raise GraphError(
            f"job {CURRENT.get().name!r} waits for unfinished work of its own queue, which can deadlock; "
            "order the jobs with after(), or return a Job to be replaced by it"
        )
