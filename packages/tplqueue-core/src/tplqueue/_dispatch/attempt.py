"""One attempt at one job."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any

from tplqueue._dispatch.offload import Call, Offload, around
from tplqueue._graph.identity import QueueIdentity
from tplqueue._graph.job import Job, Owner
from tplqueue._observe.events import Progress
from tplqueue.contracts.current import CURRENT, CurrentJob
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
        "entered",
        "failure",
        "has_loose_ends",
        "job",
        "offload",
        "over",
        "owner",
        "retries",
        "stopped",
        "task",
        "timer",
        "work",
    )
    work: Coroutine[Any, Any, None]

    def __init__(self, dispatcher: Dispatcher, job: Job[Any], retries: int) -> None:
        self.dispatcher = dispatcher
        self.job = job
        self.retries = retries
        """How many attempts before this one have had the same slot."""
        self.owner: Owner = job._owner
        self.attempt = job._attempt + 1
        self.task: asyncio.Task[None] | None = None
        self.offload: Offload | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.failure: Exception | None = None
        """What it ends with, whatever its body does from now on."""
        self.entered = self.stopped = self.over = self.has_loose_ends = False

    def enter(self) -> None:
        """Note that its task has taken a first step."""
        self.entered = True
        if self.task is None:  # the task is eager, and its maker has yet to return it
            self.task = asyncio.current_task()
        else:
            self.task.remove_done_callback(self.never_entered)

    def never_entered(self, _: object) -> None:
        """Free the slot of a task that was cancelled before its first step."""
        self.work.close()
        self.dispatcher.finish(self, None, None, None)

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
        if self.entered and self.task is not None:
            self.task.cancel()

    def fail(self, error: Exception) -> None:
        """Stop the body, and have the attempt end with `error`."""
        if self.over:
            self.dispatcher.log.error(
                "job %r has ended, but something that it left behind failed", self.name, exc_info=error
            )
        elif self.failure is None:
            self.failure, self.has_loose_ends = error, True
            self.interrupt()

    def expire(self, timeout: float) -> None:
        """Stop a body that has run out of time, unless it has just returned its result."""
        if (offload := self.offload) is not None:
            if not offload.done:
                self.dispatcher.log.warning(
                    "job %r has timed out after %g s, and keeps its slot until its function returns", self.name, timeout
                )
            elif not inspect.isawaitable(offload.value):
                return
        self.fail(TimeoutError(f"job {self.name!r} timed out after {timeout:g} s"))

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
            self.has_loose_ends = True
            # A cancelled timer lingers in the loop with its context, and ours would keep the job alive.
            self.timer = self.dispatcher.loop.call_later(timeout, self.expire, timeout, context=Context())
        args = job._arguments()
        if executor is not None or not is_async:
            self.dispatcher.courtesy.begin()
            call = Call(fn, args, is_async, middleware, self)
            return self._await_offload(self.dispatcher.threads.submit(call, executor))
        return self._await_around(middleware, fn, args) if middleware else fn(*args)

    def tie_up(self, error: BaseException | None) -> BaseException | None:
        """Deal with the reports and the timer of an attempt that is over, and return the error that it ends with."""
        with self.dispatcher.reporting:  # let a report that is under way on another thread come first
            pass
        if self.timer is not None:
            self.timer.cancel()
        if self.failure is None or isinstance(error, KeyboardInterrupt):
            return error
        self.failure.__cause__ = self.failure.__cause__ or error  # its traceback shows where the body was waiting
        return self.failure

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


def running_job() -> CurrentJob | None:
    """Return the job that the caller is part of, unless its attempt has ended."""
    job = CURRENT.get(None)
    return None if type(job) is Attempt and job.over else job


def in_job_of(queue: QueueIdentity | None) -> bool:
    """Whether the caller is a running job of that queue."""
    job = running_job()
    return type(job) is Attempt and job.dispatcher.identity is queue


def refuse_to_wait_for_own_queue(queue: QueueIdentity | None) -> None:
    """Raise if the caller is a job of that queue, which would hold a slot that the awaited work may need."""
    if in_job_of(queue):
        raise own_queue_refusal()


def own_queue_refusal() -> GraphError:
    """Build the error for a job that is about to wait for its own queue."""
    return GraphError(
        f"job {CURRENT.get().name!r} waits for unfinished work of its own queue, which can deadlock; "
        "order the jobs with after(), or return a Job to be replaced by it"
    )
