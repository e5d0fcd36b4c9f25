"""Delivery of events to observers, on a thread of its own so that no observer holds up a job."""

import asyncio
import contextlib
import inspect
import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from time import sleep, time
from typing import Any, Protocol, Self, TypeAlias

from tplqueue._observe.buffer import WIDTH, EventBuffer
from tplqueue._observe.events import Observer, Progress
from tplqueue.contracts.status import JobStatus

Logger: TypeAlias = logging.Logger | logging.LoggerAdapter[Any]

BUFFER_LIMIT = 1_000_000
_BATCH = 512
_NAP = 0.002  # lets events gather; waking for each would pass the GIL back and forth with the loop


class Subject(Protocol):
    """What an event takes from a job."""

    _id: str | None
    _label: str | None
    _root_id: str | None
    _attempt: int
    _enqueued_at: float | None

    def _make_label(self) -> str:
        """Set the ids and the label, which is the job's name, and return the label."""


class Subscription:
    """An observer's place on a queue. As a context manager it closes on the way out."""

    def __init__(self, hub: "Hub", observer: Observer) -> None:
        on_event: Any = getattr(observer, "on_event", observer)
        if isinstance(observer, type) or not callable(on_event):
            raise TypeError(f"an observer is a function or an object with on_event(event), not {observer!r}")
        self._hub = hub
        self._observer = observer
        self._on_event: Callable[[Any], object] = on_event
        self._on_error: Callable[[Any], object] = getattr(observer, "on_error", None) or (lambda _: None)

    def close(self) -> None:
        """Stop observing. Events that have already happened are still delivered."""
        self._hub.unsubscribe(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class Hub:
    """Buffers one queue's events, from any thread, and pumps them out in order.

    Callers test `subscriptions` before they build an event.
    """

    def __init__(self, queue_id: str, queue: str, log: Logger) -> None:
        self.subscriptions: tuple[Subscription, ...] = ()
        self.dropped = 0
        self.queue = queue
        self._log = log
        # A fault or a change of subscribers travels as an event with no status, so each observer gets exactly the
        # events of its own time.
        self._buffer = EventBuffer(BUFFER_LIMIT, queue_id, queue)
        self._audience: tuple[Subscription, ...] = ()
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
        with self._lock:
            for subscription in self.subscriptions:
                known = subscription._observer
                # A bound method is a new object at each mention, while two equal objects are still two observers.
                if known is observer or (inspect.isroutine(observer) and known == observer):
                    return subscription
            subscription = Subscription(self, observer)
            self._set_subscriptions((*self.subscriptions, subscription))
            self._start_if_needed()
            return subscription

    def unsubscribe(self, subscription: Subscription) -> None:
        """Remove an observer."""
        with self._lock:
            self._set_subscriptions(tuple(other for other in self.subscriptions if other is not subscription))

    def _set_subscriptions(self, subscriptions: tuple[Subscription, ...]) -> None:
        self._announce(subscriptions)
        self.subscriptions = subscriptions

    def _announce(self, news: BaseException | tuple[Subscription, ...]) -> None:
        self._buffer.fields += (None, news, *[None] * (WIDTH - 2))
        self._wake.set()

    def _start_if_needed(self) -> None:
        if self._thread is None and self._loop is not None and self.subscriptions and not self._closing:
            self._thread = threading.Thread(
                target=self._pump, args=(self._loop,), name=f"tplqueue-{self.queue}-observers", daemon=True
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
        buffer = self._buffer
        if len(buffer.fields) >= buffer.mark and not buffer.has_room():
            self._drop(1)
            return
        name = job._label or job._make_label()
        job_id, root_id = job._id, job._root_id
        buffer.fields += (
            status,
            job_id,
            name,
            root_id,
            job_id == root_id,
            job._attempt,
            time(),
            duration,
            error,
            progress,
            job._enqueued_at,
        )
        if self._asleep:
            self._asleep = False
            self._wake.set()

    def publish_fault(self, error: BaseException) -> None:
        """Tell observers, after the events so far, that the queue is dead."""
        self._announce(error)

    def _drop(self, count: int) -> None:
        with self._lock:
            self.dropped += count
            if self.dropped < self._next_drop_logged:
                return
            self._next_drop_logged = self.dropped * 10
        self._log.warning("observers are too slow: events dropped so far: %d", self.dropped)

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        buffer = self._buffer
        while (buffer or not self._closing) and not self._abandoned:
            if buffer:
                self._deliver_batch(loop)
                buffer.tidy()
                if not buffer and not self._closing:
                    sleep(_NAP)
                continue
            self._wake.clear()
            self._asleep = True
            if not buffer and not self._closing:
                self._wake.wait()
            self._asleep = False
        self._forget_observers()
        with contextlib.suppress(RuntimeError):  # the loop is gone, so nobody waits
            loop.call_soon_threadsafe(self._drained.set)

    def _forget_observers(self) -> None:
        self._audience = ()
        self._buffer.clear()

    def _deliver_batch(self, loop: asyncio.AbstractEventLoop) -> None:
        awaitables: deque[tuple[Subscription, Awaitable[object]]] = deque()
        for item in self._buffer.take(_BATCH):
            is_event = item.status is not None
            if not is_event and isinstance(item := item[1], tuple):
                self._audience = item
                continue
            for subscription in self._audience:
                receive = subscription._on_event if is_event else subscription._on_error
                try:
                    answer = receive(item)
                except BaseException:
                    self._log.exception("the observer %r raised", subscription._observer)
                else:
                    if answer is not None and inspect.isawaitable(answer):
                        awaitables.append((subscription, answer))
            if self._abandoned:
                break
        if awaitables and not self._abandoned:
            with contextlib.suppress(BaseException):  # only a loop that is shutting down ends this early
                asyncio.run_coroutine_threadsafe(self._await_in_order(awaitables), loop).result()
        for _, unawaited in awaitables:
            if inspect.iscoroutine(unawaited):
                unawaited.close()

    async def _await_in_order(self, awaitables: deque[tuple[Subscription, Awaitable[object]]]) -> None:
        self._delivery = asyncio.current_task()
        while awaitables and not self._abandoned:
            subscription, awaitable = awaitables.popleft()
            try:
                await awaitable
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException:
                if not self._abandoned:
                    self._log.exception("the observer %r raised", subscription._observer)

    def refuse_to_wait_for_self(self) -> None:
        """Raise if the caller is an async observer, since closing waits for the observers."""
        if self._delivery is not None and self._delivery is asyncio.current_task():
            raise RuntimeError("an observer cannot wait for its own queue to close; start aclose() as a task instead")

    async def aclose(self, patience: float | None) -> None:
        """Deliver what is buffered, for up to `patience` seconds, and stop the pump."""
        with self._lock:
            self._closing = True
            self.subscriptions = ()
        self._wake.set()
        if self._thread is None:
            self._forget_observers()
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
