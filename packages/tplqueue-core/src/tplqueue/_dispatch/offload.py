"""A body that runs away from the event loop: on one of the queue's own threads, or in an executor."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import itertools
import math
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from time import perf_counter
from typing import Any

import attrs

from tplqueue._dispatch.pickling import PickledCall, PickledOutcome, pickle_call
from tplqueue.contracts.current import CurrentJob, running_as
from tplqueue.contracts.executor import KillableExecutor, ReportProgress
from tplqueue.contracts.middleware import Middleware

_CASUALTIES: weakref.WeakKeyDictionary[Executor, Iterator[int]] = weakref.WeakKeyDictionary()
"""Counts the calls that each broken process pool has failed. Several queues may share a pool."""


@contextlib.contextmanager
def around(middleware: Sequence[Middleware], job: CurrentJob) -> Iterator[None]:
    """Enter each middleware. One that swallowed the body's exception would pass a failure off as a success."""
    swallowed = None
    with contextlib.ExitStack() as stack:
        for each in middleware:
            stack.enter_context(each.around(job))
        try:
            yield
        except BaseException:
            swallowed = sys.exception()
            raise
    if swallowed is not None:
        raise swallowed


def _run_to_its_end(
    fn: Callable[..., Any], args: Sequence[Any], middleware: Sequence[Middleware], job: CurrentJob
) -> Any:
    """Run a body where the queue's loop cannot take over a coroutine that it returns."""
    with running_as(job), around(middleware, job):
        value = fn(*args)
        job.result = asyncio.run(value) if inspect.iscoroutine(value) else value
        return job.result


@attrs.define(eq=False, repr=False)
class Call:
    """A body with all that it needs, to be called on another thread. Pickled, it turns into a `PickledCall`."""

    fn: Callable[..., Any]
    args: Sequence[Any]
    is_async: bool
    middleware: Sequence[Middleware]
    job: CurrentJob
    context: contextvars.Context = attrs.Factory(contextvars.copy_context)
    executor: Executor | None = None
    pickled: PickledCall | None = None
    called: bool = False
    unclaimed: threading.Lock = attrs.Factory(threading.Lock)
    """Taken for good by whichever comes first: calling it, pickling it, or withdrawing it."""

    @property
    def __name__(self) -> str:
        return self.job.name  # what Dask calls the task

    def __call__(self, _: ReportProgress | None = None, begin: Callable[[], None] | None = None) -> Any:
        if self.pickled is None and not self.unclaimed.acquire(blocking=False):
            return None
        self.called = True
        if begin is not None:
            begin()
        if self.is_async:
            return self.context.run(_run_to_its_end, self.fn, self.args, self.middleware, self.job)
        if self.middleware:
            return self.context.run(self._wrapped)
        return self.context.run(self.fn, *self.args)

    def _wrapped(self) -> Any:
        with around(self.middleware, self.job):
            self.job.result = self.fn(*self.args)
            return self.job.result

    def __reduce__(self) -> tuple[Any, ...]:
        if self.pickled is None:  # Dask pickles a call several times
            if not self.unclaimed.acquire(blocking=False):
                return (functools.partial, (_nothing,))
            self.pickled = pickle_call(self.executor, _run_to_its_end, self.fn, self.args, self.middleware, self.job)
        return (PickledCall, attrs.astuple(self.pickled))


@attrs.define(eq=False, repr=False)
class Offload:
    """A call that is under way. The outcome is kept as a value, because a future refuses some exceptions."""

    call: Call
    done: bool = False
    killed: bool = False
    value: Any = None
    error: BaseException | None = None
    future: Future[Any] | None = None
    waiter: asyncio.Future[None] | None = None
    begun_at: float | None = None
    """When a killable executor began the call, by `perf_counter`."""

    @property
    def is_killable(self) -> bool:
        return isinstance(self.call.executor, KillableExecutor)

    def give_to(self, executor: Executor, on_done: Callable[["Offload"], None]) -> None:
        """Start the call in an executor. `on_done` is called on any thread."""
        self.call.executor = executor
        try:
            if isinstance(executor, KillableExecutor):
                begun = functools.partial(self._begun, asyncio.get_running_loop())
                self.future = executor.submit_attempt(self.call, self.call.job.progress, begun)
            else:
                self.future = executor.submit(self.call)
        except Exception as error:  # it is broken or shut down, which each executor says in its own way
            # A pool that fails to start a thread or a process has queued the call already.
            started = not self.call.unclaimed.acquire(blocking=False)
            raise _broken(error, self.call, started=started) from error

        def take_outcome(future: Future[Any]) -> None:
            try:
                self.value = None if self.killed else _outcome(future, self.call)
            except BaseException as error:
                self.error = error
            on_done(self)

        self.future.add_done_callback(take_outcome)

    def _begun(self, loop: asyncio.AbstractEventLoop) -> None:
        self.begun_at = perf_counter()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self.wake, context=contextvars.Context())

    def withdraw(self) -> None:
        """Take the call back from its executor, or if that has begun on it, kill it where possible. Only on the loop.

        Not by `Future.cancel()`. Dask accepts that while the task runs on, and on Python 3.11 a process pool that
        breaks while it holds a cancelled future never ends its other futures.
        """
        if self.future is None:
            return
        if self.call.unclaimed.acquire(blocking=False):
            self.done = True
        if isinstance(executor := self.call.executor, KillableExecutor):
            self.killed = True
            executor.kill(self.future)

    def abandon(self) -> None:
        """Stop waiting for the call. Only on the loop."""
        self.withdraw()
        self.done = True
        self.wake()

    def wake(self) -> None:
        """Resume the attempt that waits for this. Only on the loop."""
        if self.waiter is not None and not self.waiter.done():
            self.waiter.set_result(None)


def _nothing(*_: object) -> None:
    """Stand in for a call that was withdrawn."""


def _outcome(future: Future[Any], call: Call) -> Any:
    if future.cancelled():
        dropped = f"job {call.job.name!r} was dropped by its executor"
        if call.unclaimed.acquire(blocking=False):
            raise _broken(BrokenExecutor(dropped), call, started=False)
        raise concurrent.futures.CancelledError(dropped)
    # What a pickled body raises is in its outcome. So unless it was called here, an error is the executor's own.
    if not call.called and isinstance(error := future.exception(), BrokenExecutor):
        raise _broken(error, call, started=_may_have_started(call)) from error
    value = future.result()
    return value.open() if type(value) is PickledOutcome else value


def _may_have_started(call: Call) -> bool:
    """Whether a call may have been running when its executor broke. Ask once for each, as its future fails.

    A standard process pool pickles more calls than it has processes. It starts them in order and fails them in order,
    so only the first to fail, one for each process, can have been running.
    """
    if call.pickled is None:
        return False
    if not isinstance(pool := call.executor, concurrent.futures.ProcessPoolExecutor):
        return True
    return next(_CASUALTIES.setdefault(pool, itertools.count())) < getattr(pool, "_max_workers", math.inf)


def _broken(error: Exception, call: Call, *, started: bool) -> BrokenExecutor:
    """Explain an executor's failure. A worker reads `executor` and `started`, to spare the jobs that are blameless."""
    explained = (type(error) if isinstance(error, BrokenExecutor) else BrokenExecutor)(
        f"the executor of job {call.job.name!r} is broken, by this job or another, and fails every attempt "
        f"until it is replaced: {error}"
    )
    vars(explained).update(executor=call.executor, started=started)
    return explained
