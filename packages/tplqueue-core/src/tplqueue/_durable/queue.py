"""The queue whose graphs live in a cache."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from itertools import islice
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack

import attrs

from tplqueue._dispatch.attempt import in_job_of, refuse_to_wait_for_own_queue
from tplqueue._dispatch.lanes import DEFAULT_LANE
from tplqueue._dispatch.phase import Phase
from tplqueue._dispatch.queues import ParallelQueue
from tplqueue._dispatch.run import Run
from tplqueue._dispatch.threadsafe import Home
from tplqueue._dispatch.token import CancelToken
from tplqueue._durable.announcer import Announcer
from tplqueue._durable.calls import Calls
from tplqueue._durable.client import CAPACITY, KEEP_KEYS, Client, IfExists
from tplqueue._durable.feed import Feed
from tplqueue._durable.intake import Intake
from tplqueue._durable.orders import Claims
from tplqueue._durable.outcomes import Outcome, read_inputs
from tplqueue._durable.records import CacheStatistics, RunInfo
from tplqueue._durable.runs import FIRST_POLL, SLOWEST_POLL, Tracker
from tplqueue._durable.shift import Shift
from tplqueue._durable.worker import Timing, Worker
from tplqueue._graph.options import RootOptions
from tplqueue._observe.events import Observer
from tplqueue._observe.hub import Subscription
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.cache import Cache
from tplqueue.contracts.errors import CacheError, CacheUnavailable, QueueClosed
from tplqueue.contracts.rows import JobRow
from tplqueue.contracts.values import Duration, seconds

T = TypeVar("T")

_LONGEST_NEGLECT = 1.0  # seconds for which a loop that turns busy may starve the cache thread
_LAST_EVENTS = 5.0


class CacheQueue:
    """Stores graphs of data jobs in a cache, and works on them beside any other worker of the same queue name.

    `queue` gives the name, the slots and the defaults, and is not to be entered itself. With `paused=True` this only
    produces, until `resume()`. However it is left, stored runs stay stored: running jobs get `grace`, and the rest
    are handed back.
    """

    def __init__(
        self,
        cache: str | Cache,
        queue: ParallelQueue,
        *,
        kernel: Kernel | None = None,
        paused: bool = False,
        serializer: str = "json",
        lease: Duration = 30,
        pulse: Duration = 1,
        grace: Duration | None = 30,
        capacity: int | None = CAPACITY,
        keep_finished: Duration | None = timedelta(days=1),
        keep_keys: Duration | None = KEEP_KEYS,
    ) -> None:
        if not isinstance(queue, ParallelQueue):
            raise TypeError(f"a CacheQueue wraps a queue, as in ParallelQueue('default', 8), not {queue!r}")
        timing = Timing(
            seconds(lease, "lease", zero=False),
            seconds(pulse, "pulse", zero=False),
            None if keep_finished is None else seconds(keep_finished, "keep_finished"),
        )
        self._lease = timing.lease
        self._max_parallelism = queue.max_parallelism
        self._grace = None if grace is None else seconds(grace, "grace")
        dispatcher = self._dispatcher = queue._dispatcher
        kernel = dispatcher.settings.kernel if kernel is None else kernel
        client = self._client = Client(
            cache, queue.name, kernel=kernel, serializer=serializer, capacity=capacity, keep_keys=keep_keys
        )
        queue._lend()
        dispatcher.paused |= paused
        dispatcher.settings.use(kernel)
        dispatcher.settings.services[Client] = client
        self._announcer = Announcer(dispatcher.hub)
        client._destination = attrs.evolve(client._destination, owner=dispatcher.identity)
        client._forced = {"lane": DEFAULT_LANE} if queue._single_lane else {}
        client._on_commit = self._announcer.committed
        self._feed = Feed(dispatcher, timing.lease, self._crashed, lambda row: self._call(self._inputs_of, row))
        self._call = Calls(queue.name, self._not_open)
        self._tracker = Tracker(client, dispatcher, self._feed, self._call, timing.pulse)
        self._intake = Intake(client, self._tracker, self._announcer, self._call, self._check_accepting)
        self._worker = Worker(client, dispatcher, self._feed, self._tracker, self._announcer, timing)
        self._shift = Shift(client, dispatcher, self._feed, self._worker, timing, self._crashed)
        self._home = Home()
        self._poller: asyncio.Task[None] | None = None
        self._closer: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()
        self._phase = Phase.UNOPENED
        self._fault: BaseException | None = None

    @property
    def id(self) -> str:
        """The wrapped queue's id, which is also this worker's."""
        return self._dispatcher.id

    @property
    def name(self) -> str:
        """The wrapped queue's name. Workers with the same cache and name share their work."""
        return self._dispatcher.name

    @property
    def max_parallelism(self) -> int | None:
        """The wrapped queue's slots."""
        return self._max_parallelism

    @property
    def client(self) -> Client:
        """A blocking client for the same cache and queue."""
        return self._client

    async def __aenter__(self) -> Self:
        if self._phase is not Phase.UNOPENED:
            raise self._not_open()
        self._dispatcher.open(self._feed)
        self._home.move_in()
        self._phase = Phase.OPEN
        self._worker.thread.start()
        self._dispatcher.courtesy.keep_up(min(_LONGEST_NEGLECT, self._lease / 30))
        self._poller = asyncio.create_task(self._tracker.keep_polling())
        try:
            try:
                await self._call(self._client._opened)
            except CacheUnavailable as error:
                self._dispatcher.log.warning("starting without the cache, which is unavailable: %s", error)
            if not self._dispatcher.paused:
                await self._shift.begin_and_wait()
        except BaseException:
            await self.aclose(0)
            raise
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.aclose()

    async def enqueue(
        self,
        root: object,
        *,
        if_exists: IfExists = "return",
        token: CancelToken | None = None,
        **options: Unpack[RootOptions],
    ) -> Run[Any]:
        """Store a graph, or a bare payload, and return its run once that is committed. Waits while the queue is full.

        If its `key` is taken, the first run is returned, or with `if_exists="raise"` `DuplicateKey` is raised.
        """
        return (await self._home.run(self._enqueue((root,), if_exists, token, options)))[0]

    async def enqueue_fifo(self, root: object, **options: Any) -> Run[Any]:
        """Enqueue into the lane named `"default"`, unless `lane=` names another."""
        options["lane"] = options.get("lane") or DEFAULT_LANE
        return await self.enqueue(root, **options)

    async def enqueue_many(
        self,
        roots: Iterable[object],
        *,
        if_exists: IfExists = "return",
        token: CancelToken | None = None,
        **options: Unpack[RootOptions],
    ) -> list[Run[Any]]:
        """Store all the graphs or none, and return their runs. More than `capacity` go in several transactions."""
        return await self._home.run(self._enqueue(roots, if_exists, token, options))

    async def _enqueue(
        self, roots: Iterable[object], if_exists: IfExists, token: CancelToken | None, options: Mapping[str, Any]
    ) -> list[Run[Any]]:
        self._check_accepting()
        orders = self._client._orders(roots, if_exists, token, options)
        step = self._client._capacity.most or len(orders) or 1
        runs: list[Run[Any]] = []
        for start in range(0, len(orders), step):
            with Claims(islice(orders, start, None)):
                runs += await self._intake.store(orders[start : start + step], token)
            self._worker.hint()
        return runs

    async def info(self, run_id: str) -> RunInfo:
        """Describe a stored run."""
        return await self._home.run(self._read(self._client.info, run_id))

    async def _read(self, fn: Callable[..., T], *args: Any) -> T:
        self._check_readable()
        return await self._call(fn, *args)

    async def get(self, run_id: str) -> Run[Any]:
        """Return a run of this queue that was stored earlier, or by another process."""
        return await self._home.run(self._get(run_id))

    async def _get(self, run_id: str) -> Run[Any]:
        self._check_readable()
        return await self._tracker.find(run_id)

    def pause(self) -> None:
        """Start no more jobs here, and hand back those that were leased ahead."""
        self._home.call(self._set_paused, True)

    def resume(self) -> None:
        """Work again, or for the first time."""
        self._home.call(self._set_paused, False)

    def _set_paused(self, paused: bool) -> None:
        self._check_controllable()
        self._dispatcher.paused = paused
        if self._phase is Phase.OPEN:
            self._worker.hint()
            if not paused:
                self._shift.begin()
                self._dispatcher.fill()

    def subscribe(self, observer: Observer) -> Subscription:
        """Send the events of this process to `observer`."""
        self._check_controllable()
        return self._dispatcher.hub.subscribe(observer)

    def statistics(self) -> CacheStatistics:
        """Count what the queue holds, over all its workers. This reads the cache, and blocks while it does."""
        return attrs.evolve(
            self._client.statistics(),
            waiting_producers=len(self._intake.producers.waiting),
            events_dropped=self._dispatcher.hub.dropped,
            paused=self._dispatcher.paused,
        )

    async def join(self) -> None:
        """Wait until the named queue has no unfinished run, whoever works on it."""
        self._client._check_wait(self.name)
        await self._home.run(self._join())

    async def _join(self) -> None:
        pause = FIRST_POLL
        while True:
            self._check_readable()
            began = time.monotonic()
            with self._tracker.listening() as until_an_ending:
                with contextlib.suppress(CacheUnavailable):
                    if not self._worker.holds_jobs and not await self._call(self._has_runs):
                        self._check_readable()
                        await self._tracker.poll()
                        return
                await asyncio.sleep(min(time.monotonic() - began, SLOWEST_POLL))
                await until_an_ending(pause)
            pause = min(pause * 1.5, SLOWEST_POLL)

    def _inputs_of(self, row: JobRow) -> list[Outcome]:
        with self._client._opened().transaction() as transaction:
            return read_inputs(transaction, row)

    def _has_runs(self) -> bool:
        with self._client._opened().transaction() as transaction:
            return transaction.count_runs(self.name, 1) > 0

    async def wait_closed(self) -> None:
        """Wait until someone closes the queue. Raise `QueueClosed` if instead a fault has stopped it."""
        await self._home.run(self._ended.wait())
        if self._fault is not None:
            raise self._not_open()

    async def aclose(self, grace: Duration | None = None) -> None:
        """Stop leasing, give running jobs `grace` (by default the queue's own), and hand back the rest uncharged.

        A second call can shorten the grace, and so does cancelling this one.
        """
        refuse_to_wait_for_own_queue(self._dispatcher.identity)
        self._dispatcher.hub.refuse_to_wait_for_self()
        await self._home.run(self._close(self._grace if grace is None else seconds(grace, "grace")))

    async def _close(self, grace: float | None) -> None:
        if self._phase is Phase.UNOPENED:
            self._phase = Phase.CLOSED
            self._client.close()
            self._ended.set()
        if self._phase is Phase.OPEN:
            self._phase = Phase.DRAINING
            self._closer = asyncio.create_task(self._shut_down())
        if self._closer is None:
            return
        self._shift.end_within(grace)
        try:
            await asyncio.shield(self._closer)
        except asyncio.CancelledError:
            self._shift.end_within(0)
            await asyncio.wait([self._closer])
            raise

    async def _shut_down(self) -> None:
        try:
            await self._shift.end()
        finally:
            self._phase = Phase.CLOSED
            self._dispatcher.courtesy.close()
            await self._intake.finish()
            if self._poller is not None:
                self._poller.cancel()
                await asyncio.wait([self._poller])
            self._tracker.abandon(self._not_open)
            await self._record_last_cancels()
            await self._dispatcher.close_observers(_LAST_EVENTS if self._shift.hurried else None)
            await self._call.aclose()
            self._client.close()
            self._home.move_out()
            self._ended.set()

    async def _record_last_cancels(self) -> None:
        """Record the cancels that came after the cache thread had ended, as from a lifespan on its way out."""
        try:
            for run_id in list(self._feed.cancels):
                await self._call(self._client._cancel_if_there, run_id)
        except CacheError as error:
            self._dispatcher.log.error("closing with cancels unrecorded, whose runs will go on: %s", error)

    def _crashed(self, fault: BaseException) -> None:
        if self._fault is None:
            self._fault = fault
            self._dispatcher.paused = True
            self._dispatcher.log.critical("the queue has stopped on a fault; stored runs are safe", exc_info=fault)
            for job in self._dispatcher.active:  # their leases may no longer be renewed
                self._feed.call_off(job._owner)
            self._feed.wake()
            self._tracker.abandon(self._not_open)
            self._dispatcher.hub.publish_fault(fault)
            self._ended.set()

    def _check(self, allowed: bool) -> None:
        if not allowed or self._fault is not None:
            raise self._not_open()

    def _check_accepting(self) -> None:
        self._check(
            self._phase is Phase.OPEN or (self._phase is Phase.DRAINING and in_job_of(self._dispatcher.identity))
        )

    def _check_readable(self) -> None:
        self._check(self._phase in (Phase.OPEN, Phase.DRAINING))

    def _check_controllable(self) -> None:
        self._check(self._phase in (Phase.UNOPENED, Phase.OPEN))

    def _not_open(self) -> QueueClosed:
        return self._phase.refusal(self.name, self._fault)

    def __repr__(self) -> str:
        return f"<CacheQueue {self.name!r} on {self._client._cache!r}>"
