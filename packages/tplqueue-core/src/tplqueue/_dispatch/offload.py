"""A body that runs away from the event loop: on one of the queue's own threads, or in an executor."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

import attrs

from tplqueue._dispatch.pickling import PickledCall, PickledOutcome, pickle_call
from tplqueue.contracts.current import CurrentJob, running_as
from tplqueue.contracts.middleware import Middleware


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
        return asyncio.run(value) if inspect.iscoroutine(value) else value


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
    unclaimed: threading.Lock = attrs.Factory(threading.Lock)
    """Taken for good by whichever comes first: calling it, pickling it, or withdrawing it."""

    @property
    def __name__(self) -> str:
        return self.job.name  # what Dask calls the task

    def __call__(self) -> Any:
        if self.pickled is None and not self.unclaimed.acquire(blocking=False):
            return None
        if self.is_async:
            return self.context.run(_run_to_its_end, self.fn, self.args, self.middleware, self.job)
        if self.middleware:
            return self.context.run(self._wrapped)
        return self.context.run(self.fn, *self.args)

    def _wrapped(self) -> Any:
        with around(self.middleware, self.job):
            return self.fn(*self.args)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.pickled is None:  # Dask pickles a call several times
            if not self.unclaimed.acquire(blocking=False):
                return (functools.partial, (int,))  # withdrawn, so the other process gets a call that does nothing
            self.pickled = pickle_call(self.executor, _run_to_its_end, self.fn, self.args, self.middleware, self.job)
        return (PickledCall, attrs.astuple(self.pickled))


@attrs.define(eq=False, repr=False)
class Offload:
    """A call that is under way. The outcome is kept as a value, because a future refuses some exceptions."""

    call: Call
    done: bool = False
    value: Any = None
    error: BaseException | None = None
    future: Future[Any] | None = None
    waiter: asyncio.Future[None] | None = None

    def give_to(self, executor: Executor, on_done: Callable[["Offload"], None]) -> None:
        """Start the call in an executor. `on_done` is called on any thread."""
        self.call.executor = executor
        try:
            self.future = executor.submit(self.call)
        except BrokenExecutor as error:
            raise _explained(error, self.call) from error

        def take_outcome(future: Future[Any]) -> None:
            try:
                self.value = _outcome(future, self.call)
            except BaseException as error:
                self.error = error
            on_done(self)

        self.future.add_done_callback(take_outcome)

    def withdraw(self) -> None:
        """Take the call back from its executor, unless that has begun on it. Only on the loop.

        Not by `Future.cancel()`. Dask accepts that while the task runs on, and on Python 3.11 a process pool that
        breaks while it holds a cancelled future never ends its other futures.
        """
        if self.future is not None and self.call.unclaimed.acquire(blocking=False):
            self.done = True

    def abandon(self) -> None:
        """Stop waiting for the call. Only on the loop."""
        self.withdraw()
        self.done = True
        self.wake()

    def wake(self) -> None:
        """Resume the attempt that waits for this. Only on the loop."""
        if self.waiter is not None and not self.waiter.done():
            self.waiter.set_result(None)


def _outcome(future: Future[Any], call: Call) -> Any:
    if future.cancelled():
        raise concurrent.futures.CancelledError(f"job {call.job.name!r} was dropped by its executor")
    # Once the call is pickled, what its body raises is in its outcome, and an error here is the executor's own.
    if call.pickled is not None and isinstance(error := future.exception(), BrokenExecutor):
        raise _explained(error, call) from error
    value = future.result()
    return value.open() if type(value) is PickledOutcome else value


def _explained(error: BrokenExecutor, call: Call) -> BrokenExecutor:
    return type(error)(
        f"the executor of job {call.job.name!r} is broken, by this job or another, and fails every attempt "
        f"until it is replaced: {error}"
    )
