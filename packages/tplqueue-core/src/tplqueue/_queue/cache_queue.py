"""The queue whose graphs live in a cache."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Mapping
from datetime import timedelta
from types import TracebackType
from typing import Any, Self, Unpack

import attrs

from tplqueue._client.admin import cancel_if_there
from tplqueue._client.client import CAPACITY, KEEP_KEYS, Client, client_of
from tplqueue._client.info import CacheStatistics, RunInfo
from tplqueue._client.io_threads import IoThreads
from tplqueue._client.store import Store
from tplqueue._client.submission import IfExists, Submission, aprepare
from tplqueue._dispatch.deadlock import refuse_to_wait_if
from tplqueue._frontend.base_queue import BaseQueue, Phase
from tplqueue._frontend.run import Run
from tplqueue._frontend.token import CancelToken
from tplqueue._graph.options import DEFAULT_LANE, RootOptions
from tplqueue._memory.queues import FifoQueue, ParallelQueue, dispatcher_of, lend
from tplqueue._plugins.kernel import Kernel
from tplqueue._queue.enqueue_batcher import EnqueueBatcher
from tplqueue._queue.events import StoredEvents
from tplqueue._queue.run_tracker import FIRST_POLL, SLOWEST_POLL, RunTracker
from tplqueue._worker.lifecycle import Worker
from tplqueue._worker.options import WorkerOptions
from tplqueue.contracts.cache import Cache
from tplqueue.contracts.errors import CacheError, CacheUnavailable, RunNotFound
from tplqueue.contracts.monitor import Monitor
from tplqueue.contracts.values import Duration, seconds

_LAST_EVENTS = 5.0


class CacheQueue(BaseQueue):
    """Stores graphs of data jobs in a cache, and works on them beside any other worker of the same queue name.

    `queue` gives the name, the slots and the defaults, and is not to be entered itself. With `paused=True` this only
    produces, until `resume()`. However it is left, stored runs stay stored: running jobs get `grace`, and the rest
    are handed back. `only` and `skip` are shell patterns of the payload ids that it takes.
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
        only: Iterable[str] | None = None,
        skip: Iterable[str] = (),
        monitor: Monitor | None = None,
    ) -> None:
        if not isinstance(queue, ParallelQueue):
            raise TypeError(f"a CacheQueue wraps a queue, as in ParallelQueue('default', 8), not {queue!r}")
        working = WorkerOptions(
            seconds(lease, "lease", zero=False),
            seconds(pulse, "pulse", zero=False),
            None if keep_finished is None else seconds(keep_finished, "keep_finished"),
            only,
            skip,
            monitor,
        )
        self._lease = working.lease
        self._grace = None if grace is None else seconds(grace, "grace")
        super().__init__(dispatcher := dispatcher_of(queue))
        kernel = dispatcher.binder.kernel if kernel is None else kernel
        store = self._store = Store(
            cache, queue.name, kernel, dispatcher.identity, serializer, capacity, keep_keys, True
        )
        self._client = client_of(store)
        events = StoredEvents(dispatcher.hub)
        self._io = IoThreads(queue.name, self._not_open)
        self._tracker = RunTracker(store, dispatcher, events, self._io, working.pulse)
        self._batcher = EnqueueBatcher(store, self._tracker, events, self._io, self._check_accepting)
        self._worker = Worker(store, self._client, dispatcher, self._io, self._tracker, working, self._crashed)
        lend(queue)
        dispatcher.binder.given_kernel, dispatcher.binder.services[Client] = kernel, self._client
        dispatcher.paused |= paused
        self._tracker.cancel_run, self._tracker.wake_run = self._worker.source.cancel_run, self._worker.source.wake_run
        store.on_commit = self._tracker.committed
        if isinstance(queue, FifoQueue):
            store.forced = {"lane": DEFAULT_LANE}
        self._tracking: asyncio.Task[None] | None = None
        self._closer: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()

    @property
    def client(self) -> Client:
        """A blocking client for the same cache and queue."""
        return self._client

    @property
    def lease(self) -> float:
        """The length of its leases, in seconds."""
        return self._lease

    @property
    def grace(self) -> float | None:
        """The seconds that running jobs get when it closes, or `None` for no limit."""
        return self._grace

    async def __aenter__(self) -> Self:
        if self._phase is not Phase.UNOPENED:
            raise self._not_open()
        self._worker.open()
        self._bridge.attach()
        self._phase = Phase.OPEN
        self._tracking = asyncio.create_task(self._tracker.keep_polling())
        try:
            try:
                await self._io(self._store.opened)
            except CacheUnavailable as error:
                self._dispatcher.log.warning("starting without the cache, which is unavailable: %s", error)
            if not self._dispatcher.paused:
                await self._worker.begin_and_wait()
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
        return (await self._bridge.run(self._enqueue((root,), if_exists, token, options)))[0]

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
        return await self._bridge.run(self._enqueue(roots, if_exists, token, options))

    async def _enqueue(
        self, roots: Iterable[object], if_exists: IfExists, token: CancelToken | None, options: Mapping[str, Any]
    ) -> list[Run[Any]]:
        self._check_accepting()
        graphs = (await aprepare(self._store, roots, if_exists, token, options)).graphs
        self._worker.poller.has_expiring |= "expires" in options or any(
            "expires" in each.root.options for each in graphs
        )
        step = self._store.capacity.most or len(graphs) or 1
        runs: list[Run[Any]] = []
        for start in range(0, len(graphs), step):
            try:
                runs += await self._batcher.submit(Submission(graphs[start : start + step]), token)
            except BaseException:
                for graph in graphs[start:]:
                    graph.release()
                raise
            self._worker.poller.hint()
        return runs

    async def info(self, run_id: str) -> RunInfo:
        """Describe a stored run."""
        return await self._bridge.run(self._info(run_id))

    async def _info(self, run_id: str) -> RunInfo:
        self._check_readable()
        return await self._io(self._client.info, run_id)

    async def get(self, run_id: str) -> Run[Any]:
        """Return a run of this queue that was stored earlier, or by another process."""
        return await self._bridge.run(self._get(run_id))

    async def _get(self, run_id: str) -> Run[Any]:
        self._check_readable()
        return await self._tracker.find(run_id)

    def _on_control(self, paused: bool) -> None:
        self._worker.poller.hint()
        if not paused:
            self._worker.begin()
            self._dispatcher.fill()

    def statistics(self) -> CacheStatistics:
        """Count what the queue holds, over all its workers. It blocks, so from a loop use `asyncio.to_thread`."""
        return attrs.evolve(
            self._client.statistics(),
            waiting_producers=len(self._batcher.producers.waiting),
            events_dropped=self._dispatcher.hub.dropped,
            paused=self._dispatcher.paused,
        )

    async def join(self) -> None:
        """Wait until the named queue has no unfinished run, whoever works on it."""
        refuse_to_wait_if(self._store.caller_is_job_of(self.name))
        await self._bridge.run(self._join())

    async def _join(self) -> None:
        pause = FIRST_POLL
        while True:
            self._check_readable()
            began, holdings = time.monotonic(), self._worker.poller.holdings
            is_recording = bool(holdings.unsent)  # which may lease the next job, so the cache need not be asked yet
            with self._tracker.listening() as until_an_ending:
                with contextlib.suppress(CacheUnavailable):
                    if not (is_recording or holdings.held) and not await self._io(self._has_runs):
                        self._check_readable()
                        await self._tracker.poll()
                        return
                await asyncio.sleep(min(time.monotonic() - began, SLOWEST_POLL))
                await until_an_ending(FIRST_POLL if is_recording else pause)
            pause = min(pause * 1.5, SLOWEST_POLL)

    def _has_runs(self) -> bool:
        with self._store.transaction() as transaction:
            return transaction.count_runs(self.name, 1) > 0

    async def wait_closed(self) -> None:
        """Wait until someone closes the queue. Raise `QueueClosed` if instead a fault has stopped it."""
        await self._bridge.run(self._ended.wait())
        if self._fault is not None:
            raise self._not_open()

    async def aclose(self, grace: Duration | None = None) -> None:
        """Stop leasing, give running jobs `grace` (by default the queue's own), and hand back the rest uncharged.

        A second call can shorten the grace, and so does cancelling this one.
        """
        self._check_may_close()
        await self._bridge.run(self._close(self._grace if grace is None else seconds(grace, "grace")))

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
        self._worker.end_within(grace)
        try:
            await asyncio.shield(self._closer)
        except asyncio.CancelledError:
            self._worker.end_within(0)
            await asyncio.wait([self._closer])
            raise

    async def _shut_down(self) -> None:
        try:
            await self._worker.end()
        finally:
            self._phase = Phase.CLOSED
            await self._batcher.finish()
            if self._tracking is not None:
                self._tracking.cancel()
                await asyncio.wait([self._tracking])
            await self._tracker.finish_reads()
            self._tracker.abandon(self._not_open)
            await self._record_last_cancels()
            await self._dispatcher.close(_LAST_EVENTS if self._worker.hurried else None)
            await self._io.aclose()
            self._client.close()
            self._bridge.detach()
            self._ended.set()

    async def _record_last_cancels(self) -> None:
        """Record the cancels that came after the poller had ended, as from a lifespan on its way out."""
        try:
            for run_id in list(self._worker.source.cancels):
                await self._io(cancel_if_there, self._client, run_id)
            for run_id in list(self._worker.source.wakes):
                with contextlib.suppress(RunNotFound):
                    await self._io(self._client.wake, run_id)
        except CacheError as error:
            self._dispatcher.log.error("closing with cancels unrecorded, whose runs will go on: %s", error)

    def _crashed(self, fault: BaseException) -> None:
        if self._fault is None:
            self._fault = fault
            self._dispatcher.paused = True
            self._dispatcher.log.critical("the queue has stopped on a fault; stored runs are safe", exc_info=fault)
            self._worker.stop_jobs()  # their leases may no longer be renewed
            self._tracker.abandon(self._not_open)
            self._dispatcher.hub.publish_fault(fault)
            self._ended.set()

    def _check_readable(self) -> None:
        self._require(self._phase in (Phase.OPEN, Phase.DRAINING))

    def __repr__(self) -> str:
        return f"<CacheQueue {self.name!r} on {self._store.cache!r}>"
