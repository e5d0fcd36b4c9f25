"""The event queue: each event becomes a run, with a job for each of its handlers."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from datetime import datetime
from types import TracebackType, UnionType
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack, overload

from tplqueue import (
    CancelToken,
    Concurrency,
    FifoQueue,
    Job,
    JobRoot,
    JobStatus,
    Kernel,
    Observer,
    ParallelQueue,
    Rate,
    Run,
    Statistics,
    Subscription,
)
from tplqueue.contracts import Duration, RetrySpec, optional_limit, seconds
from tplqueue_adapters.events._dead_letters import DeadLetter, DeadLetters, Logger
from tplqueue_adapters.events._routes import Route, Router, merged
from tplqueue_adapters.retry import SplitRetry

if TYPE_CHECKING:
    import typing_extensions

    E = typing_extensions.TypeVar("E", default=Any)  # only event_base tells the type of the events
else:
    E = TypeVar("E")
F = TypeVar("F")
J = TypeVar("J", bound=Job[Any])

_DEFAULT_RETRY = SplitRetry(7)
_DEFAULT_LANE = "default"
_OF_THE_RUN = ("group", "lane", "priority", "delay", "at", "expires", "headers", "key", "key_until", "max_delay")
_NO_TIMES = dict.fromkeys(("delay", "at", "expires"))
_NO_OPTIONS: Mapping[str, Any] = {}
_LAST_CALL = 5.0
"""The least seconds that `on_dead_letter` gets after a forced close."""


class HandlerOptions(TypedDict, total=False):
    """What a handler may have in place of its queue's defaults."""

    name: str | None
    retry: RetrySpec | None
    timeout: Duration | None
    executor: Executor | None
    limits: Sequence[Concurrency | Rate | str] | None


class EventOptions(HandlerOptions, total=False):
    """The keyword arguments of `enqueue`. Those that a handler has too override the handler's, but `limits` add."""

    group: str | None
    lane: str | None
    priority: int | None
    delay: Duration | None
    at: datetime | None
    expires: Duration | datetime | None
    headers: Mapping[str, str] | None


class EventQueue(Generic[E]):
    """Hands each event to every handler whose first parameter's type it matches, in this process.

    Each handler is retried on its own, and one that fails or is cancelled leaves a dead letter. `ordered`, which is
    the default with one slot, has events go one at a time through all their retries. It is live inside `async with`.
    """

    def __init__(
        self,
        name: str,
        *,
        event_base: Callable[..., E] | UnionType | None = None,  # not type[E], which mypy keeps abstract classes from
        capacity: int | None = 10_000,
        max_parallelism: int | None = 1,
        timeout: Duration | None = None,
        retry: RetrySpec | None = _DEFAULT_RETRY,
        ordered: bool | None = None,
        on_dead_letter: Callable[[DeadLetter], object] | None = None,
        max_dead_letters: int | None = 10_000,
        paused: bool = False,
        kernel: Kernel | None = None,
        id: str | None = None,  # noqa: A002
        logger: Logger | None = None,
    ) -> None:
        sequential = optional_limit(max_parallelism, "max_parallelism") == 1
        if not isinstance(ordered, bool | None):
            raise TypeError(f"ordered must be True or False, not {ordered!r}")
        one_lane = sequential and ordered is not False
        make = FifoQueue if one_lane else functools.partial(ParallelQueue, max_parallelism=max_parallelism)
        self._queue = make(
            name, capacity=capacity, retry=retry, timeout=timeout, paused=paused, kernel=kernel, id=id, logger=logger
        )
        self._forced = {"lane": _DEFAULT_LANE} if ordered and not sequential else _NO_OPTIONS
        self._router = Router(self.name, event_base, kernel)
        most = optional_limit(max_dead_letters, "max_dead_letters")
        self._dead = DeadLetters(self.name, most, on_dead_letter, logger)

    @property
    def id(self) -> str:
        """The id that it was given, or else a unique one, which observers get as `queue_id`."""
        return self._queue.id

    @property
    def name(self) -> str:
        """Its name, which is also the last part of its logger's."""
        return self._queue.name

    @property
    def max_parallelism(self) -> int | None:
        """How many handlers may run at once, or `None` for no limit."""
        return self._queue.max_parallelism

    @overload
    def handler(self, fn: F, /, **options: Unpack[HandlerOptions]) -> F: ...
    @overload
    def handler(self, /, **options: Unpack[HandlerOptions]) -> Callable[[F], F]: ...
    def handler(self, fn: F | None = None, /, **options: Unpack[HandlerOptions]) -> F | Callable[[F], F]:
        """Give a function the events that match its first parameter's type from now on, and return it unchanged.

        Its other parameters are supplied by type, from what the kernel provides when the queue is entered.

        Given an object, it adds each method that is marked with `tplqueue.handler`. Given a class, it does so for one
        instance, which is made when the queue is entered; the parameters of `__init__` are supplied by type too.
        """

        def decorate(fn: F) -> F:
            self._router.add(fn, options)
            return fn

        return decorate if fn is None else decorate(fn)

    async def __aenter__(self) -> Self:
        self._router.open()
        await self._queue.__aenter__()
        await self._dead.notices.__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        grace: float | None = _LAST_CALL
        try:
            await self._queue.__aexit__(kind, error, traceback)
            grace = None if error is None else grace
        finally:
            await self._dead.aclose(grace)

    async def aclose(self, grace: Duration | None = None) -> None:
        """Resume and drain the queue, for up to `grace` if that is given. What is left becomes dead letters."""
        patience = None if grace is None else max(seconds(grace, "grace"), _LAST_CALL)
        try:
            await self._queue.aclose(grace)
        except BaseException as error:
            if not isinstance(error, Exception):  # interrupted, and so closed; any other error is a refusal to close
                await self._dead.aclose(_LAST_CALL)
            raise
        await self._dead.aclose(patience)

    async def enqueue(self, event: E, *, token: CancelToken | None = None, **options: Unpack[EventOptions]) -> Run[Any]:
        """Add an event and return its run, waiting only while the queue is full. The run ends with its last handler."""
        return await self._queue.enqueue(self._accept(event, options), token=token)

    async def enqueue_fifo(
        self, event: E, *, token: CancelToken | None = None, **options: Unpack[EventOptions]
    ) -> Run[Any]:
        """Enqueue into the lane named `"default"`, unless `lane=` names another."""
        options["lane"] = options.get("lane") or _DEFAULT_LANE
        return await self.enqueue(event, token=token, **options)

    async def enqueue_many(
        self, events: Iterable[E], *, token: CancelToken | None = None, **options: Unpack[EventOptions]
    ) -> list[Run[Any]]:
        """Enqueue each in order, and return their runs. If one of them would be refused, none is enqueued."""
        return await self._queue.enqueue_many([self._accept(event, options) for event in events], token=token)

    def enqueue_nowait(
        self, event: E, *, token: CancelToken | None = None, **options: Unpack[EventOptions]
    ) -> Run[Any]:
        """Enqueue from any thread, but raise `QueueFull` rather than wait."""
        return self._queue.enqueue_nowait(self._accept(event, options), token=token)

    def _accept(self, event: object, options: Mapping[str, Any]) -> JobRoot[Any]:
        routes = self._router.find(type(event))
        self._dead.check_room()
        if options or self._forced:
            options = {name: value for name, value in options.items() if value is not None} | dict(self._forced)
            if "on_failure" in options:
                raise TypeError("an event takes no on_failure=, since each handler fails alone; use on_dead_letter")
        if len(routes) == 1:
            return self._job(JobRoot, routes[0], event, options or _NO_OPTIONS)
        jobs = [self._job(Job, route, event, options) for route in routes]
        of_the_run = {name: options[name] for name in _OF_THE_RUN if name in options}
        return JobRoot(_results, jobs, name=type(event).__name__, **of_the_run)

    def _job(self, kind: type[J], route: Route, event: object, options: Mapping[str, Any]) -> J:
        own = route.options
        if options:
            given = {name: value for name, value in options.items() if kind is JobRoot or name not in _OF_THE_RUN}
            own = merged(own, given)
        if isinstance(event, (Job, list, tuple)):  # as an argument, a job in it would be taken for a dependency
            job = kind(functools.partial(route.call, event), **own)
        else:
            job = kind(route.call, event, **own)
        job.add_done_callback(functools.partial(self._dead.job_ended, route, event, options))
        return job

    def dead_letters(self) -> list[DeadLetter]:
        """Return the dead letters, newest first. They outlast the queue's closing."""
        return self._dead.newest_first()

    async def retry(self, letter_id: str, /) -> Run[Any]:
        """Give a dead letter's event to its one handler again, with a fresh budget, at the back of its lane.

        It waits while the queue is full. If the event cannot be enqueued, the letter stays.
        """
        letter = self._dead.take(letter_id)
        root = self._job(JobRoot, letter._route, letter.event, {**letter._options, **_NO_TIMES})
        try:
            return await self._queue.enqueue(root)
        finally:
            if root.status is JobStatus.NEW:
                self._dead.keep(letter)

    def drop(self, letter_id: str, /) -> None:
        """Forget a dead letter."""
        self._dead.take(letter_id)

    def pause(self) -> None:
        """Start no more handlers. Those that are running go on, and so does `enqueue`."""
        self._queue.pause()

    def resume(self) -> None:
        """Start handlers again."""
        self._queue.resume()

    async def join(self) -> None:
        """Wait until no event is unfinished, and `on_dead_letter` has seen every dead letter."""
        while True:
            await self._queue.join()
            if not self._dead.notices.statistics().runs:
                return
            await self._dead.notices.join()  # it may replay a letter

    def statistics(self) -> Statistics:
        """Count what the queue holds. Its runs are events, and its jobs are calls of handlers."""
        return self._queue.statistics()

    def subscribe(self, observer: Observer) -> Subscription:
        """Tell `observer` of every change in a handler's job."""
        return self._queue.subscribe(observer)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


async def _results(results: list[Any]) -> list[Any]:
    return results
