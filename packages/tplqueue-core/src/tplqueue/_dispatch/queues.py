"""The in-memory queues."""

import asyncio
import logging
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from threading import get_ident
from types import TracebackType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar, Unpack

from tplqueue._dispatch.attempt import in_job_of, refuse_to_wait_for_own_queue
from tplqueue._dispatch.board import Board
from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._dispatch.lanes import DEFAULT_LANE
from tplqueue._dispatch.phase import Phase
from tplqueue._dispatch.run import MemoryRun, Run
from tplqueue._dispatch.settings import NO_HEADERS, Settings
from tplqueue._dispatch.statistics import Statistics
from tplqueue._dispatch.threadsafe import Home
from tplqueue._dispatch.token import CancelToken, check_token
from tplqueue._dispatch.turnstile import Turnstile
from tplqueue._graph.data import as_root
from tplqueue._graph.expand import check_inner_root, expand
from tplqueue._graph.identity import OWNERSHIP, QueueIdentity
from tplqueue._graph.job import Job, JobRoot
from tplqueue._graph.options import RUN_OPTIONS, RootOptions, checked
from tplqueue._observe.events import Observer
from tplqueue._observe.hub import Logger, Subscription
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.errors import GraphError, QueueClosed, QueueFull
from tplqueue.contracts.payload import Payload
from tplqueue.contracts.retry import RetrySpec
from tplqueue.contracts.status import JobStatus
from tplqueue.contracts.values import Duration, label, optional_limit, seconds

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=Any)  # only a root tells the type of its result
else:
    T = TypeVar("T")

Enqueueable: TypeAlias = "JobRoot[T] | Callable[..., Any] | Payload"

WIND_DOWN = 1.0
"""Seconds that cancelled jobs get to return, once a queue's grace has run out."""
_WIND_DOWN_WITHOUT_GRACE = 5.0
_NEW = JobStatus.NEW
_OPEN = Phase.OPEN


class ParallelQueue:
    """Runs graphs in this process, with at most `max_parallelism` job bodies at once.

    `capacity` bounds its unfinished runs. `retry` and `timeout` apply to the jobs that get none elsewhere. It is live
    inside `async with`: leaving normally drains it, and leaving by an exception cancels what is left.
    """

    _single_lane: ClassVar[bool] = False

    def __init__(
        self,
        name: str,
        max_parallelism: int | None = 8,
        *,
        capacity: int | None = 10_000,
        retry: RetrySpec | None = None,
        timeout: Duration | None = None,
        paused: bool = False,
        kernel: Kernel | None = None,
        id: str | None = None,  # noqa: A002
        logger: Logger | None = None,
    ) -> None:
        if not isinstance(logger, logging.Logger | logging.LoggerAdapter | None):
            raise TypeError(f"logger must be a logging.Logger, as logging.getLogger(name) gives, not {logger!r}")
        self._max_parallelism = optional_limit(max_parallelism, "max_parallelism")
        self._capacity = optional_limit(capacity, "capacity") or math.inf
        name, slots = label(name, "a queue's name"), self._max_parallelism or math.inf
        self._settings = Settings(kernel, retry, timeout)
        self._dispatcher = Dispatcher(name, QueueIdentity(id), slots, self._settings, paused, logger)
        self._board = Board(self._dispatcher, self._on_room)
        self._producers = Turnstile()
        self._joiners: list[asyncio.Future[None]] = []
        self._phase = Phase.UNOPENED
        self._home = Home()
        self._express: int | None = None
        """The loop's thread, while the queue is open and adds no lane or headers to what is enqueued."""
        self._closed = asyncio.Event()

    @property
    def id(self) -> str:
        """The id that it was given, or else a unique one, which jobs and events carry as `queue_id`."""
        return self._dispatcher.id

    @property
    def name(self) -> str:
        """Its name, which is also the last part of its logger's."""
        return self._dispatcher.name

    @property
    def max_parallelism(self) -> int | None:
        """How many slots it has, or `None` for no limit."""
        return self._max_parallelism

    async def __aenter__(self) -> Self:
        if self._phase is not Phase.UNOPENED:
            raise self._not_open()
        self._dispatcher.open(self._board)
        self._home.move_in()
        self._phase = Phase.OPEN
        if self._settings.given_kernel is None and not self._single_lane:
            self._express = get_ident()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await (self._close(None, WIND_DOWN) if error is None else self._close(0, _WIND_DOWN_WITHOUT_GRACE))

    async def enqueue(
        self, root: "Enqueueable[T]", *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> Run[T]:
        """Add a graph and return its run, waiting only while the queue is full.

        A bare function or payload is wrapped in a root. `options` override the root's own.
        """
        if type(root) is JobRoot and token is None and not options and self._express == get_ident():
            board = self._board
            if len(board.runs) < self._capacity and not self._producers.waiting and (run := board.admit_lone(root)):
                return run
        if self._home.is_elsewhere():
            return await self._home.run(self.enqueue(root, token=token, **options))
        graph = root if type(root) is JobRoot else as_root(root)
        overrides = checked(options, root=True) if options else {}
        if self._phase is not _OPEN or self._board.fault is not None:
            self._check_accepting()
        if self._must_wait(graph):
            self._plan(graph, overrides, token)  # a graph that will be refused need not wait to hear it
            async with self._producers.turn(self._may_pass):
                if self._phase is Phase.CLOSED or self._board.fault is not None:
                    raise self._not_open()
                return self._admit(graph, overrides, token)
        return self._admit(graph, overrides, token)

    async def enqueue_fifo(
        self, root: "Enqueueable[T]", *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> Run[T]:
        """Enqueue into the lane named `"default"`, unless `lane=` names another."""
        options["lane"] = options.get("lane") or DEFAULT_LANE
        return await self.enqueue(root, token=token, **options)

    async def enqueue_many(
        self, roots: "Iterable[Enqueueable[T]]", *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> list[Run[T]]:
        """Enqueue each in order, and return their runs. If one of them would be refused, none is enqueued."""
        self._check_accepting()
        graphs = [as_root(root) for root in roots]
        overrides = checked(options, root=True)
        earlier: set[Job[Any]] = set()
        for graph in graphs:
            if graph._status is _NEW:
                self._plan(graph, overrides, token, earlier)
                earlier.add(graph)
        return [await self.enqueue(graph, token=token, **options) for graph in graphs]

    def enqueue_nowait(
        self, root: "Enqueueable[T]", *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> Run[T]:
        """Enqueue, but raise `QueueFull` rather than wait."""
        if self._home.is_elsewhere():
            return self._home.call(lambda: self.enqueue_nowait(root, token=token, **options))
        graph = as_root(root)
        self._check_accepting()
        if self._must_wait(graph):
            raise QueueFull(f"queue {self.name!r} is at its capacity of {self._capacity} unfinished runs")
        return self._admit(graph, checked(options, root=True) if options else {}, token)

    def _must_wait(self, root: JobRoot[Any]) -> bool:
        full = len(self._board.runs) >= self._capacity or bool(self._producers.waiting)
        return full and root._status is _NEW and not in_job_of(self._dispatcher.identity)

    def _may_pass(self) -> bool:
        self._board.room_wanted = len(self._board.runs) >= self._capacity and self._phase is not Phase.CLOSED
        return not self._board.room_wanted

    def _plan(
        self,
        root: JobRoot[Any],
        overrides: dict[str, Any],
        token: CancelToken | None,
        earlier: Iterable[Job[Any]] = (),
    ) -> tuple[Sequence[Job[Any]], dict[str, Any], bool]:
        """Check a graph, changing nothing. Return its new jobs, its options, and whether it has a new data job."""
        options = root._options | overrides if overrides else root._options
        if token is not None:
            check_token(token)
        if options:
            if "key" in options:
                raise ValueError("key= needs a cache to remember it; use a CacheQueue, on memory:// if need be")
            self._settings.resolve(options.get("retry"))
        jobs = expand(root, _refuse_stored)
        has_data = False
        for job in jobs:
            if job._is_data or job._options:
                has_data |= job._is_data
                self._settings.check(job)
                if job._is_root and job is not root and job not in earlier:
                    check_inner_root(job, options)
        return jobs, options, has_data

    def _admit(self, root: JobRoot[T], overrides: dict[str, Any], token: CancelToken | None) -> Run[T]:
        settings = self._settings
        with OWNERSHIP:
            if root._status is not _NEW:
                return _run_of(root)
            jobs, options, has_data = self._plan(root, overrides, token)
            headers = settings.kernel._headers() if has_data or settings.given_kernel is not None else NO_HEADERS
            if overrides and not overrides.keys() <= RUN_OPTIONS:
                root._options = root._options | {name: overrides[name] for name in overrides.keys() - RUN_OPTIONS}
            lane = DEFAULT_LANE if self._single_lane else options.get("lane")
            run = MemoryRun(root, self._board, copy_context(), headers or NO_HEADERS, lane)
            self._board.claim(run, jobs, options.get("priority", 0))
        self._board.admit(run, options.get("delay"), token)
        return run

    def pause(self) -> None:
        """Start no more jobs or attempts. Those that are running go on, and so does `enqueue`."""
        self._home.call(self._control, True)

    def resume(self) -> None:
        """Start jobs again."""
        self._home.call(self._control, False)

    def subscribe(self, observer: Observer) -> Subscription:
        """Send this queue's events to `observer`, once however often it is subscribed."""
        if self._phase is not Phase.LENT:
            self._check_controllable()
        return self._dispatcher.hub.subscribe(observer)

    def _control(self, paused: bool) -> None:
        self._check_controllable()
        self._set_paused(paused)

    def _set_paused(self, paused: bool) -> None:
        self._dispatcher.paused = paused
        if self._phase is not Phase.UNOPENED:
            self._dispatcher.fill()

    def statistics(self) -> Statistics:
        """Count what the queue holds now, and the jobs that have ended on it."""
        board, running = self._board, len(self._dispatcher.active)
        ready = 0 if board.fault else len(board.ready)
        return Statistics(
            runs=len(board.runs),
            running=running,
            ready=ready,
            waiting=max(0, board.claimed - sum(board.ended.values()) - running - ready),
            succeeded=board.ended[JobStatus.SUCCEEDED],
            failed=board.ended[JobStatus.FAILED],
            cancelled=board.ended[JobStatus.CANCELLED],
            skipped=board.ended[JobStatus.SKIPPED],
            waiting_producers=len(self._producers.waiting),
            events_dropped=self._dispatcher.hub.dropped,
            paused=self._dispatcher.paused,
        )

    async def join(self) -> None:
        """Wait until no run is unfinished and no producer is waiting."""
        refuse_to_wait_for_own_queue(self._dispatcher.identity)
        await self._home.run(self._join())

    async def _join(self) -> None:
        while self._board.runs or self._producers.waiting:
            if not self._board.runs:  # the producers are on their way in, or out
                await asyncio.sleep(0)
                continue
            emptied = self._dispatcher.loop.create_future()
            self._joiners.append(emptied)
            try:
                await emptied
            finally:
                self._joiners.remove(emptied)

    def _on_room(self) -> None:
        self._board.room_wanted = False
        self._producers.nudge()
        if not self._board.runs:
            for joiner in self._joiners:
                if not joiner.done():
                    joiner.set_result(None)

    async def aclose(self, grace: Duration | None = None) -> None:
        """Resume and drain the queue, for up to `grace` if that is given, then cancel what is left.

        Cancelled jobs get one more second, after which a thread that is still running is logged and abandoned.
        """
        refuse_to_wait_for_own_queue(self._dispatcher.identity)
        self._dispatcher.hub.refuse_to_wait_for_self()
        await self._home.run(self._close(None if grace is None else seconds(grace, "grace"), WIND_DOWN))

    async def _close(self, grace: float | None, wind_down: float) -> None:
        if self._phase is Phase.LENT:
            raise self._not_open()
        if self._phase is Phase.UNOPENED:
            self._phase = Phase.CLOSED
            self._closed.set()
        self._express = None
        drained = False
        try:
            if self._phase is not Phase.CLOSED and grace != 0 and self._board.fault is None:
                self._phase = Phase.DRAINING
                self._set_paused(False)
                async with asyncio.timeout(grace):
                    await self.join()
                drained = True
        except TimeoutError:
            pass
        except BaseException:
            wind_down = _WIND_DOWN_WITHOUT_GRACE
            raise
        finally:
            await self._stop(wind_down, grace if drained and grace is None else max(grace or 0, wind_down))

    async def _stop(self, wind_down: float, observers_patience: float | None) -> None:
        if self._phase is Phase.CLOSED:  # another caller got here first
            await self._closed.wait()
            return
        self._phase = Phase.CLOSED
        try:
            self._producers.nudge()
            self._board.cancel_all()
            await self._dispatcher.wind_down(wind_down)
            await self.join()
        finally:
            try:
                await self._dispatcher.close_observers(observers_patience)
            finally:
                self._dispatcher.courtesy.close()
                self._home.move_out()
                self._closed.set()

    def _check_accepting(self) -> None:
        accepting = self._phase is _OPEN or (self._phase is Phase.DRAINING and in_job_of(self._dispatcher.identity))
        if not accepting or self._board.fault is not None:
            raise self._not_open()

    def _check_controllable(self) -> None:
        if self._phase not in (Phase.UNOPENED, _OPEN) or self._board.fault is not None:
            raise self._not_open()

    def _not_open(self) -> QueueClosed:
        return self._phase.refusal(self.name, self._board.fault)

    def _lend(self) -> None:
        """Give the slots, defaults and observers over to a cache queue."""
        if self._phase is not Phase.UNOPENED:
            raise ValueError(f"a CacheQueue needs a queue of its own, but {self.name!r} {self._phase.value}")
        self._phase = Phase.LENT
        self._closed.set()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


class FifoQueue(ParallelQueue):
    """A queue with one slot and one lane: runs go one at a time, in order, through all their retries."""

    _single_lane = True

    def __init__(
        self,
        name: str,
        *,
        capacity: int | None = 10_000,
        retry: RetrySpec | None = None,
        timeout: Duration | None = None,
        paused: bool = False,
        kernel: Kernel | None = None,
        id: str | None = None,  # noqa: A002
        logger: Logger | None = None,
    ) -> None:
        super().__init__(
            name, 1, capacity=capacity, retry=retry, timeout=timeout, paused=paused, kernel=kernel, id=id, logger=logger
        )


def _refuse_stored(job: Job[Any]) -> None:
    if job._status is JobStatus.STORED:
        raise GraphError(f"job {job.name!r} is stored in a cache, so an in-memory graph cannot share it")


def _run_of(root: JobRoot[T]) -> Run[T]:
    """Return the run of a root that is already enqueued. The caller holds the ownership lock."""
    _refuse_stored(root)
    owner = root._owner
    if owner is not None and owner._root is root:
        run: Run[T] = owner
        return run
    run = root._kept_run() or Run(root)
    root._run = weakref.ref(run)
    return run
