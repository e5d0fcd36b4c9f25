"""The in-memory queues."""

import asyncio
import logging
import math
import operator
import weakref
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, ClassVar, Self, Unpack

from tplqueue._dispatch.binding import Binder
from tplqueue._dispatch.deadlock import refuse_to_wait_if
from tplqueue._dispatch.dispatcher import WIND_DOWN, Dispatcher
from tplqueue._frontend.backpressure import ProducerLine
from tplqueue._frontend.base_queue import BaseQueue, Phase
from tplqueue._frontend.run import Enqueueable, Run, T
from tplqueue._frontend.statistics import Statistics
from tplqueue._frontend.token import CancelToken, check_token
from tplqueue._graph.data import root_of
from tplqueue._graph.expand import check_inner_root, expand
from tplqueue._graph.follow_up import follow_up_of
from tplqueue._graph.identity import OWNERSHIP, QueueIdentity
from tplqueue._graph.node import Node
from tplqueue._graph.options import DEFAULT_LANE, RootOptions, checked, merged
from tplqueue._memory.scheduler import Scheduler
from tplqueue._observe.hub import Logger
from tplqueue._plugins.kernel import Kernel, limits_of, registry_of
from tplqueue.contracts.errors import GraphError, QueueFull
from tplqueue.contracts.retry import RetrySpec
from tplqueue.contracts.status import NEW, JobStatus
from tplqueue.contracts.values import Duration, label, optional_limit, seconds

_WIND_DOWN_WITHOUT_GRACE = 5.0
_NO_HEADERS: Mapping[str, str] = {}


class ParallelQueue(BaseQueue):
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
        slots = optional_limit(max_parallelism, "max_parallelism") or math.inf
        self._capacity = optional_limit(capacity, "capacity") or math.inf
        self._binder = Binder(kernel, retry, timeout)
        super().__init__(
            Dispatcher(label(name, "a queue's name"), QueueIdentity(id), slots, self._binder, paused, logger)
        )
        self._scheduler = Scheduler(self._dispatcher, self._on_room, DEFAULT_LANE if self._single_lane else None)
        self._producers = ProducerLine()
        self._emptied = asyncio.Event()
        self._closed = asyncio.Event()

    async def __aenter__(self) -> Self:
        if self._phase is not Phase.UNOPENED:
            raise self._not_open()
        if (kernel := self._binder.given_kernel) is not None:
            limits_of(kernel).of_handlers(registry_of(kernel).handlers.values)  # a bad one is an error at start-up
        self._dispatcher.open(self._scheduler)
        self._bridge.attach()
        self._phase = Phase.OPEN
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await (self._close(None, WIND_DOWN) if error is None else self._close(0, _WIND_DOWN_WITHOUT_GRACE))

    async def enqueue(
        self, root: Enqueueable[T], *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> Run[T]:
        """Add a graph and return its run, waiting only while the queue is full.

        A bare function or payload is wrapped in a root. `options` override the root's own.
        """
        if self._bridge.is_elsewhere():
            return await self._bridge.run(self.enqueue(root, token=token, **options))
        node, overrides = root_of(root), checked(options, root=True) if options else {}
        if not self._must_wait(node):
            return self._admit(node, overrides, token)
        if _needs_a_plan(node, overrides, token):  # a graph that will be refused need not wait to hear it
            self._plan(node, merged(node.options, overrides), token)
        place = await self._producers.enter(self._may_pass)
        try:
            self._require(self._phase is not Phase.CLOSED)
            return self._admit(node, overrides, token)
        finally:
            self._producers.leave(place)

    async def enqueue_fifo(
        self, root: Enqueueable[T], *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> Run[T]:
        """Enqueue into the lane named `"default"`, unless `lane=` names another."""
        options["lane"] = options.get("lane") or DEFAULT_LANE
        return await self.enqueue(root, token=token, **options)

    async def enqueue_many(
        self, roots: Iterable[Enqueueable[T]], *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> list[Run[T]]:
        """Enqueue each in order, and return their runs. If one of them would be refused, none is enqueued."""
        self._check_accepting()
        roots, overrides, earlier = list(roots), checked(options, root=True), set[Node]()
        for node in map(root_of, roots):
            if node.status is NEW:
                self._plan(node, merged(node.options, overrides), token, earlier)
                earlier.add(node)
        return [await self.enqueue(root, token=token, **options) for root in roots]

    def enqueue_nowait(
        self, root: Enqueueable[T], *, token: CancelToken | None = None, **options: Unpack[RootOptions]
    ) -> Run[T]:
        """Enqueue, but raise `QueueFull` rather than wait."""
        if self._bridge.is_elsewhere():
            return self._bridge.call(lambda: self.enqueue_nowait(root, token=token, **options))
        if self._must_wait(node := root_of(root)):
            raise QueueFull(f"queue {self.name!r} is at its capacity of {self._capacity} unfinished runs")
        return self._admit(node, checked(options, root=True), token)

    def _must_wait(self, root: Node) -> bool:
        """Raise if the queue takes nothing from the caller, or else return whether it has no room."""
        if self._phase is not Phase.OPEN or self._fault is not None:
            self._check_accepting()
        if len(self._scheduler.runs) < self._capacity and not self._producers.waiting:
            return False
        return root.status is NEW and not self._caller_is_own_job()

    def _may_pass(self) -> bool:
        self._scheduler.room_wanted = len(self._scheduler.runs) >= self._capacity and self._phase is not Phase.CLOSED
        return not self._scheduler.room_wanted

    def _plan(
        self, root: Node, options: Mapping[str, Any], token: CancelToken | None, earlier: Container[Node] = ()
    ) -> list[Node]:
        """Check a graph, changing nothing, and return its new jobs."""
        check_token(token)
        if "on_failure" in options:
            follow_up = follow_up_of(options["on_failure"])
            self._plan(follow_up, follow_up.options, None)
        for option in options.keys() & {"key", "max_delay"}:
            raise ValueError(f"{option}= needs a cache to remember it; use a CacheQueue, on memory:// if need be")
        if "retry" in options:
            self._binder.policy(options["retry"])
        if "limits" in options:
            limits_of(self._binder.kernel).resolve((*options["limits"], *root.options.get("limits", ())), None)
        nodes = expand(root, _refuse_stored)
        for node in nodes:
            if node.is_data or node.options:
                self._binder.check(node)
                if node.is_root and node is not root and node not in earlier:
                    check_inner_root(node, options)
        return nodes

    def _admit(self, root: Node, overrides: dict[str, Any], token: CancelToken | None) -> Run[Any]:
        with OWNERSHIP:
            if root.status is not NEW:
                return _run_of(root)
            options = merged(root.options, overrides) if overrides or root.options else overrides
            nodes: Sequence[Node] = (root,)
            has_kernel = self._binder.given_kernel is not None
            if _needs_a_plan(root, overrides, token):
                nodes = self._plan(root, options, token)
                has_kernel = has_kernel or any(node.is_data for node in nodes)
            headers = registry_of(self._binder.kernel).headers(self.name) if has_kernel else _NO_HEADERS
            if overrides:
                root.override(overrides)
            run = self._scheduler.add(
                nodes, options, {**headers, **options["headers"]} if "headers" in options else headers
            )
        self._scheduler.start(run, token)
        return run

    def _on_control(self, paused: bool) -> None:
        self._dispatcher.fill()

    def statistics(self) -> Statistics:
        """Count what the queue holds now, and the jobs that have ended on it."""
        scheduler, running = self._scheduler, len(self._dispatcher.active)
        ready = 0 if scheduler.fault else len(scheduler.ready)
        return Statistics(
            runs=len(scheduler.runs),
            running=running,
            ready=ready,
            waiting=max(0, scheduler.claimed - sum(scheduler.ended.values()) - running - ready),
            succeeded=scheduler.ended[JobStatus.SUCCEEDED],
            failed=scheduler.ended[JobStatus.FAILED],
            cancelled=scheduler.ended[JobStatus.CANCELLED],
            skipped=scheduler.ended[JobStatus.SKIPPED],
            waiting_producers=len(self._producers.waiting),
            events_dropped=self._dispatcher.hub.dropped,
            paused=self._dispatcher.paused,
        )

    async def join(self) -> None:
        """Wait until no run is unfinished and no producer is waiting."""
        refuse_to_wait_if(self._caller_is_own_job())
        await self._bridge.run(self._join())

    async def _join(self) -> None:
        while self._scheduler.runs or self._producers.waiting:
            self._emptied.clear()
            # With no run, the producers are on their way in, or out.
            await (self._emptied.wait() if self._scheduler.runs else asyncio.sleep(0))

    def _on_room(self) -> None:
        self._scheduler.room_wanted, self._fault = False, self._scheduler.fault
        self._producers.wake_first()
        if not self._scheduler.runs:
            self._emptied.set()

    async def aclose(self, grace: Duration | None = None) -> None:
        """Resume and drain the queue, for up to `grace` if that is given, then cancel what is left.

        Cancelled jobs get one more second, after which a thread that is still running is logged and abandoned.
        """
        self._check_may_close()
        await self._bridge.run(self._close(None if grace is None else seconds(grace, "grace"), WIND_DOWN))

    async def _close(self, grace: float | None, wind_down: float) -> None:
        if self._phase is Phase.LENT:
            raise self._not_open()
        if self._phase is Phase.UNOPENED:
            self._phase = Phase.CLOSED
            self._closed.set()
        drained = False
        try:
            if self._phase is not Phase.CLOSED and grace != 0 and self._fault is None:
                self._phase = Phase.DRAINING
                self._dispatcher.paused = False
                self._dispatcher.fill()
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
            self._producers.wake_first()
            self._scheduler.cancel_all()
            await self._dispatcher.wind_down(wind_down)
            await self.join()
        finally:
            try:
                await self._dispatcher.close(observers_patience)
            finally:
                self._bridge.detach()
                self._closed.set()

    def _lend(self) -> None:
        if self._phase is not Phase.UNOPENED:
            raise ValueError(f"a CacheQueue needs a queue of its own, but {self.name!r} {self._phase.value}")
        self._phase = Phase.LENT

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


# A cache queue takes over the slots, defaults and observers of the queue that it wraps through these.
dispatcher_of: Callable[[ParallelQueue], Dispatcher] = operator.attrgetter("_dispatcher")
lend: Callable[[ParallelQueue], None] = operator.methodcaller("_lend")


def _needs_a_plan(root: Node, overrides: Mapping[str, Any], token: CancelToken | None) -> object:
    """Whether there is anything to check. A lone function with no options has nothing."""
    return root.dependencies or root.options or root.is_data or overrides or token is not None


def _refuse_stored(node: Node) -> None:
    if node.status is JobStatus.STORED:
        raise GraphError(f"job {node.name!r} is stored in a cache, so an in-memory graph cannot share it")


def _run_of(root: Node) -> Run[Any]:
    """Return the run of a root that is already enqueued. The caller holds the ownership lock."""
    _refuse_stored(root)
    if (owner := getattr(root, "owner", None)) is not None and owner.root is root:
        run: Run[Any] = owner
        return run
    run = (root.kept_run and root.kept_run()) or Run(root)
    root.kept_run = weakref.ref(run)
    return run
