"""Any queue, for threads and programs without asyncio."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import threading
from collections.abc import Callable, Iterable
from contextvars import Context, copy_context
from types import TracebackType
from typing import Any, Protocol, Self, Unpack, overload

from tplqueue._dispatch.exits import run_loop
from tplqueue._frontend.loop_bridge import result_from
from tplqueue._frontend.run import Enqueueable, Run, T, check_wait
from tplqueue._frontend.statistics import Statistics
from tplqueue._frontend.token import CancelToken
from tplqueue._graph.options import RootOptions
from tplqueue._observe.events import Observer
from tplqueue._observe.hub import Subscription
from tplqueue.contracts.errors import JobCancelled, QueueClosed
from tplqueue.contracts.status import JobStatus
from tplqueue.contracts.values import Duration


class AsyncQueue(Protocol):
    """The least that can be wrapped. Its other calls are looked up by name."""

    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    async def __aenter__(self) -> object: ...
    async def __aexit__(self, kind: Any, error: Any, traceback: Any, /) -> object: ...


class _Cancelled(JobCancelled, concurrent.futures.CancelledError):
    """Caught by code that expects either a run or a future."""


class BlockingRun(concurrent.futures.Future[T]):
    """A run as a `concurrent.futures.Future`. It is done only once the run has ended, even after `cancel()`."""

    def __init__(self, run: Run[T]) -> None:
        super().__init__()
        self._run = run
        self._cancellation = JobCancelled()

    @property
    def id(self) -> str:
        """The run's id."""
        return self._run.id

    @property
    def status(self) -> JobStatus:
        """The run's status."""
        return self._run.status

    def cancel(self) -> bool:
        """Cancel the run, even while it is running. Return False if it has ended in some other way."""
        return self._run.cancel() or self.status is JobStatus.CANCELLED

    def wake(self) -> bool:
        """End the run's delay, snoozes and retry waits now. Return False if it has ended."""
        return self._run.wake()

    def running(self) -> bool:
        """Whether the run has started and not ended."""
        return self.status is JobStatus.RUNNING

    def result(self, timeout: float | None = None) -> T:
        """Wait for the root's result, or raise `JobFailed` or `JobCancelled`."""
        if (error := self.exception(timeout)) is not None:
            raise error
        return super().result()

    def set_cancelled(self, cancellation: JobCancelled) -> None:
        """Mark it done by a cancel, as `set_result` does by a result. Only its queue calls this."""
        self._cancellation = cancellation
        super().cancel()
        self.set_running_or_notify_cancel()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait for the run to end, and return its `JobFailed` if it has one."""
        if not self.status.finished:
            check_wait(self._run)
        try:
            return super().exception(timeout)
        except concurrent.futures.CancelledError:
            why = self._cancellation
            raise _Cancelled(str(why), why.reason, why.successor) from None


async def _follow(future: BlockingRun[T], run: Run[T]) -> None:
    try:
        result = await run
    except JobCancelled as cancellation:
        future.set_cancelled(cancellation)
    except asyncio.CancelledError:
        future.set_exception(QueueClosed("the queue was interrupted before the run ended"))
    except Exception as error:
        future.set_exception(error)
    else:
        future.set_result(result)


class BlockingQueue:
    """Runs a queue on a thread of its own, inside `with`, and makes each of its calls a blocking one.

    Calls that only some queues have, such as a cache queue's `info`, are passed on in the same way.
    """

    _loop: asyncio.AbstractEventLoop
    _host: asyncio.Task[Any]
    _leave: asyncio.Future[BaseException | None]

    def __init__(self, queue: AsyncQueue) -> None:
        self._queue = queue
        self._thread: threading.Thread | None = None
        self._entered = threading.Event()
        self._left = threading.Event()
        self._error: BaseException | None = None
        self._followers: dict[Run[Any], tuple[BlockingRun[Any], asyncio.Task[None]]] = {}

    @property
    def id(self) -> str:
        """The wrapped queue's id."""
        return self._queue.id

    @property
    def name(self) -> str:
        """The wrapped queue's name."""
        return self._queue.name

    def __enter__(self) -> Self:
        if self._thread is not None:
            raise QueueClosed(f"queue {self.name!r} has been entered before")
        self._thread = threading.Thread(
            target=copy_context().run, args=(self._serve,), name=f"tplqueue-{self.name}-loop", daemon=True
        )
        self._thread.start()
        self._entered.wait()
        if self._error is not None:
            self._thread.join()
            raise self._error
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._signal(lambda: None if self._leave.done() else self._leave.set_result(error))
        try:
            self._left.wait()
        except BaseException:  # Ctrl-C while draining
            self._signal(self._host.cancel)
            self._left.wait()
            raise
        finally:
            if self._left.is_set() and self._thread is not None:
                self._thread.join()
        if self._error is not None and self._error is not error:
            raise self._error

    def _signal(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended already
            self._loop.call_soon_threadsafe(callback)

    def _serve(self) -> None:
        try:
            run_loop(self._hold_open())
        except BaseException as error:
            self._error = error
        finally:
            self._entered.set()
            self._left.set()

    async def _hold_open(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._host = asyncio.current_task()  # type: ignore[assignment]
        self._leave = self._loop.create_future()
        await self._queue.__aenter__()
        self._entered.set()
        error: BaseException | None
        try:
            error = await self._leave
        except asyncio.CancelledError as interruption:
            error = interruption
        try:
            await self._queue.__aexit__(None if error is None else type(error), error, None)
        finally:
            if self._followers:
                await asyncio.wait([task for _, task in self._followers.values()], timeout=1)

    def _call(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        method = getattr(self._queue, name)
        if self._thread is None or self._left.is_set():
            if not inspect.iscoroutinefunction(method):
                return method(*args, **keywords)  # the queue knows what it allows while it is not open
            if name in ("join", "aclose"):
                return None
            raise QueueClosed(f"queue {self.name!r} is not open; use it inside `with`")
        if threading.current_thread() is self._thread:
            return self._call_on_own_loop(name, *args, **keywords)
        call = self._invoke(method, args, keywords)
        try:
            answer = asyncio.run_coroutine_threadsafe(call, self._loop)
        except RuntimeError:
            call.close()
            raise QueueClosed(f"queue {self.name!r} is closed") from None
        try:
            return result_from(self._loop, answer)
        finally:
            answer.cancel()  # after Ctrl-C, the call must not go on behind the caller's back

    def _call_on_own_loop(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        """Serve a coroutine job, an async observer or a done callback, none of which may block."""
        if name == "enqueue" and hasattr(self._queue, "enqueue_nowait"):
            name = "enqueue_nowait"
        method = getattr(self._queue, name)
        if inspect.iscoroutinefunction(method):
            raise RuntimeError(f"{name}() would block the queue's own loop; there, await the wrapped queue instead")
        return self._as_future(method(*args, **keywords))

    async def _invoke(self, method: Callable[..., Any], args: Any, keywords: Any) -> Any:
        answer = method(*args, **keywords)
        if inspect.iscoroutine(answer):
            answer = await answer
        return [self._as_future(item) for item in answer] if type(answer) is list else self._as_future(answer)

    def _as_future(self, run: object) -> object:
        if not isinstance(run, Run):
            return run
        if run not in self._followers:
            future = BlockingRun(run)
            task = self._loop.create_task(_follow(future, run), context=Context())
            task.add_done_callback(lambda _: self._followers.pop(run))
            self._followers[run] = (future, task)
        return self._followers[run][0]

    @overload
    def enqueue(
        self, root: Enqueueable[T], *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> BlockingRun[T]: ...
    @overload
    def enqueue(self, root: object, **options: Any) -> BlockingRun[Any]: ...
    def enqueue(self, root: object, **options: Any) -> Any:
        """Add a graph and return its run, blocking only while the queue is full."""
        return self._call("enqueue", root, **options)

    @overload
    def enqueue_fifo(self, root: Enqueueable[T], **options: Any) -> BlockingRun[T]: ...
    @overload
    def enqueue_fifo(self, root: object, **options: Any) -> BlockingRun[Any]: ...
    def enqueue_fifo(self, root: object, **options: Any) -> Any:
        """Enqueue into the queue's default lane."""
        return self._call("enqueue_fifo", root, **options)

    def enqueue_many(self, roots: Iterable[Any], **options: Any) -> list[BlockingRun[Any]]:
        """Enqueue each in order, and return their runs."""
        runs: list[BlockingRun[Any]] = self._call("enqueue_many", list(roots), **options)
        return runs

    @overload
    def enqueue_nowait(self, root: Enqueueable[T], **options: Any) -> BlockingRun[T]: ...
    @overload
    def enqueue_nowait(self, root: object, **options: Any) -> BlockingRun[Any]: ...
    def enqueue_nowait(self, root: object, **options: Any) -> Any:
        """Enqueue, but raise `QueueFull` rather than block."""
        return self._call("enqueue_nowait", root, **options)

    def pause(self) -> None:
        """Start no more jobs."""
        self._call("pause")

    def resume(self) -> None:
        """Start jobs again."""
        self._call("resume")

    def join(self) -> None:
        """Block until no run is unfinished."""
        self._call("join")

    def close(self, grace: Duration | None = None) -> None:
        """Close the queue as its `aclose` does."""
        self._call("aclose", grace=grace)

    def statistics(self) -> Statistics:
        """Return the queue's counts."""
        queue: Any = self._queue  # one with a client reads its database, which must not hold up the loop
        statistics: Statistics = queue.statistics() if hasattr(queue, "client") else self._call("statistics")
        return statistics

    def subscribe(self, observer: Observer) -> Subscription:
        """Send the queue's events to `observer`."""
        subscription: Subscription = self._call("subscribe", observer)
        return subscription

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._queue, name)
        return (lambda *args, **keywords: self._call(name, *args, **keywords)) if inspect.ismethod(member) else member
