"""Delivery of events to observers, on a thread of its own so that no observer holds up a job."""

import asyncio
import contextlib
import inspect
import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from time import sleep, time
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

from tplqueue._observe.events import JobEvent, Observer, Progress
from tplqueue.contracts.status import JobStatus

Logger: TypeAlias = logging.Logger | logging.LoggerAdapter[Any]

BUFFER_LIMIT = 1_000_000
_BATCH = 512
_GATHER = 0.002  # seconds; waking for each event would pass the GIL back and forth with the loop


class Subject(Protocol):
    """What an event takes from a job."""

    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def root_id(self) -> str: ...
    @property
    def attempts(self) -> int: ...
    @property
    def enqueued_at(self) -> float | None: ...


class Subscription:
    """An observer's place on a queue. As a context manager it closes on the way out."""

    def __init__(self, unsubscribe: Callable[["Subscription"], None]) -> None:
        self._unsubscribe = unsubscribe

    def close(self) -> None:
        """Stop observing. Events that have already happened are still delivered."""
        self._unsubscribe(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class _Listener(NamedTuple):
    observer: Observer
    on_event: Callable[[Any], object]
    on_error: Callable[[Any], object]
    subscription: Subscription


class Hub:
    """Buffers one queue's events, from any thread, and delivers them in order.

    Callers test `listeners` before they emit an event.
    """

    def __init__(self, queue_id: str, queue: str, log: Logger) -> None:
        self.listeners: tuple[_Listener, ...] = ()
        self.dropped = 0
        self._queue_id = queue_id
        self._queue = queue
        self._log = log
        self._buffer: deque[tuple[tuple[_Listener, ...], JobEvent | BaseException]] = deque()
        """Each event with the listeners of its own time."""
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._asleep = self._closing = self._abandoned = False
        self._next_drop_logged = 1
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._delivery: asyncio.Task[Any] | None = None
        self._drained = asyncio.Event()

    def open(self) -> None:
        """Start delivering. Async observers will run on the current loop."""
        with self._lock:
            self._loop = asyncio.get_running_loop()
            self._start_if_needed()

    def subscribe(self, observer: Observer) -> Subscription:
        """Add an observer, unless it is there already."""
        on_event: Any = getattr(observer, "on_event", observer)
        if isinstance(observer, type) or not callable(on_event):
            raise TypeError(f"an observer is a function or an object with on_event(event), not {observer!r}")
        with self._lock:
            for known in self.listeners:
                # A bound method is a new object at each mention, while two equal objects are still two observers.
                if known.observer is observer or (inspect.isroutine(observer) and known.observer == observer):
                    return known.subscription
            on_error = getattr(observer, "on_error", None) or (lambda _: None)
            self.listeners += (_Listener(observer, on_event, on_error, Subscription(self._unsubscribe)),)
            self._start_if_needed()
            return self.listeners[-1].subscription

    def _unsubscribe(self, subscription: Subscription) -> None:
        with self._lock:
            self.listeners = tuple(each for each in self.listeners if each.subscription is not subscription)

    def _start_if_needed(self) -> None:
        if self._thread is None and self._loop is not None and self.listeners and not self._closing:
            self._thread = threading.Thread(
                target=self._pump, args=(self._loop,), name=f"tplqueue-{self._queue}-observers", daemon=True
            )
            self._thread.start()

    def emit(
        self,
        job: Subject,
        status: JobStatus,
        duration: float | None = None,
        error: BaseException | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Buffer an event about a job, or count it as dropped."""
        if len(self._buffer) >= BUFFER_LIMIT:
            self._drop()
            return
        job_id, root_id = job.id, job.root_id
        event = JobEvent(
            status, job_id, job.name, root_id, job_id == root_id, self._queue_id, self._queue, job.attempts, time(),
            duration, error, progress, job.enqueued_at,
        )  # fmt: skip
        self._buffer.append((self.listeners, event))
        if self._asleep:
            self._asleep = False
            self._wake.set()

    def publish_fault(self, error: BaseException) -> None:
        """Tell observers, after the events so far, that the queue is dead."""
        if self.listeners:
            self._buffer.append((self.listeners, error))
            self._wake.set()

    def _drop(self) -> None:
        with self._lock:
            self.dropped += 1
            if self.dropped < self._next_drop_logged:
                return
            self._next_drop_logged = self.dropped * 10
        self._log.warning("observers are too slow: events dropped so far: %d", self.dropped)

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        buffer = self._buffer
        while (buffer or not self._closing) and not self._abandoned:
            if buffer:
                self._deliver_batch(loop)
                if not buffer and not self._closing:
                    sleep(_GATHER)
                continue
            self._wake.clear()
            self._asleep = True
            if not buffer and not self._closing:
                self._wake.wait()
            self._asleep = False
        buffer.clear()
        with contextlib.suppress(RuntimeError):  # the loop is gone, so nobody waits
            loop.call_soon_threadsafe(self._drained.set)

    def _deliver_batch(self, loop: asyncio.AbstractEventLoop) -> None:
        awaitables: deque[tuple[Observer, Awaitable[object]]] = deque()
        for _ in range(min(len(self._buffer), _BATCH)):
            listeners, item = self._buffer.popleft()
            for observer, on_event, on_error, _subscription in listeners:
                try:
                    answer = on_event(item) if type(item) is JobEvent else on_error(item)
                except BaseException:
                    self._log.exception("the observer %r raised", observer)
                else:
                    if answer is not None and inspect.isawaitable(answer):
                        awaitables.append((observer, answer))
            if self._abandoned:
                break
        if awaitables and not self._abandoned:
            with contextlib.suppress(BaseException):  # only a loop that is shutting down ends this early
                asyncio.run_coroutine_threadsafe(self._await_in_order(awaitables), loop).result()
        for _, unawaited in awaitables:
            if inspect.iscoroutine(unawaited):
                unawaited.close()

    async def _await_in_order(self, awaitables: deque[tuple[Observer, Awaitable[object]]]) -> None:
        self._delivery = asyncio.current_task()
        while awaitables and not self._abandoned:
            observer, awaitable = awaitables.popleft()
            try:
                await awaitable
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException:
                if not self._abandoned:
                    self._log.exception("the observer %r raised", observer)

    def refuse_to_wait_for_self(self) -> None:
        """Raise if the caller is an async observer, since closing waits for the observers."""
        if self._delivery is not None and self._delivery is asyncio.current_task():
            raise RuntimeError("an observer cannot wait for its own queue to close; start aclose() as a task instead")

    async def aclose(self, patience: float | None) -> None:
        """Deliver what is buffered, for up to `patience` seconds, and stop the pump."""
        with self._lock:
            self._closing = True
            self.listeners = ()
        self._wake.set()
        if self._thread is None:
            return
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._drained.wait()
        finally:
            if self._drained.is_set():
                self._thread.join()
            else:
                await self._abandon()

    async def _abandon(self) -> None:
        self._abandoned = True
        self.dropped += (left := len(self._buffer))
        self._log.warning("closed while an observer was still busy; events not delivered: %d", left)
        if self._delivery is not None and self._delivery.cancel():
            await asyncio.wait([self._delivery], timeout=1)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                await self._drained.wait()
