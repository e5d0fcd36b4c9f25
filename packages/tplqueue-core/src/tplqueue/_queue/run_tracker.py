"""How the handles on stored runs learn of their ends."""

import asyncio
import contextlib
import functools
import itertools
import math
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from tplqueue._client.io_threads import IoThreads
from tplqueue._client.store import Store, find_root, not_found
from tplqueue._client.submission import Graph
from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._graph.node import Node
from tplqueue._graph.rules import USER_ERRORS, Failure
from tplqueue._ledger.outcomes import StoredOutcome, name_of, read_outcomes, status_at
from tplqueue._ledger.reports import Report, ReportKind
from tplqueue._ledger.transitions import Ledger
from tplqueue._queue.events import StoredEvents
from tplqueue._queue.stored_run import StoredRun
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.errors import CacheUnavailable, QueueClosed, RunNotFound
from tplqueue.contracts.rows import JobKey, JobRow, Stage
from tplqueue.contracts.status import JobStatus

_POLL_BATCH = 250
FIRST_POLL, SLOWEST_POLL = 0.002, 0.1


class RunTracker:
    """Follows the runs that someone here still holds. It hears of this process's commits, and polls for others'."""

    cancel_run: Callable[[str], None]
    wake_run: Callable[[str], None]

    def __init__(self, store: Store, dispatcher: Dispatcher, events: StoredEvents, io: IoThreads, pulse: float) -> None:
        self.store = store
        self._dispatcher = dispatcher
        self._events = events
        self._io = io
        self._pulse = pulse
        self._runs: weakref.WeakValueDictionary[str, StoredRun[Any]] = weakref.WeakValueDictionary()
        self._awaited: dict[str, StoredRun[Any]] = {}
        self._reads: dict[Future[None], float] = {}
        """The reads of outcomes that are under way, each with when its runs ended."""
        self._interest = asyncio.Event()
        self._endings: set[asyncio.Event] = set()
        self._obstacle: Callable[[], Exception] | None = None

    def follow(self, run_id: str) -> StoredRun[Any]:
        """Return the handle on a stored run."""
        run = self._runs.get(run_id) or StoredRun(run_id, self)
        self.confirm(run)
        return run

    def expect(self, graph: Graph) -> StoredRun[Any]:
        """Return the handle on a run that is about to be stored, so that its end cannot be missed."""
        run = self._runs.get(graph.root.id) or StoredRun(graph.root.id, self)
        run.graph, run.size = weakref.ref(graph.root), len(graph.nodes)
        self._hold(run)
        return run

    def confirm(self, run: StoredRun[Any]) -> None:
        """Note that an expected run has been stored."""
        run.is_stored = True
        if run.root.finished_at is None:
            self._hold(run) if self._obstacle is None else run.end(self._obstacle())

    def forget(self, run: StoredRun[Any]) -> None:
        """Note that an expected run has not been stored, unless by another enqueue of the same root."""
        if not run.is_stored:
            self._runs.pop(run.id, None)

    def _hold(self, run: StoredRun[Any]) -> None:
        if not self._runs:
            self._interest.set()
        self._runs[run.id] = run

    async def find(self, run_id: str) -> StoredRun[Any]:
        """Return the handle on a run as it stands in the cache now."""
        root = await self._io(self._read_root, run_id)
        run = self.follow(root.run_id)
        if root.stage is not Stage.ARRIVED:  # or it may yet get the place of a run that it replaces
            run.sequence = max(run.sequence, root.sequence)
        await self.poll([root.run_id])
        if run.obstacle is not None:
            raise run.obstacle
        return run

    def _read_root(self, run_id: str) -> JobRow:
        with self.store.transaction() as transaction:
            root = find_root(transaction, run_id)
        if root.queue != self.store.queue:
            raise RunNotFound(f"run {run_id!r} belongs to the queue {root.queue!r}, not to {self.store.queue!r}")
        return root

    def attend(self, run: StoredRun[Any]) -> None:
        """Poll eagerly for a run, since it is being awaited. From any thread."""
        self._dispatcher.call_soon(self._attend, run)

    def _attend(self, run: StoredRun[Any]) -> None:
        if run.root.finished_at is None:
            self._awaited[run.id] = run
            self._interest.set()

    def committing(self, reports: Sequence[Report]) -> None:
        """Keep the exceptions of failed jobs: before their commit, which a poll may see first."""
        if self._runs:
            for report in reports:
                if report.error and report.kind is ReportKind.FAILED and (run := self._runs.get(report.row.run_id)):
                    run.errors[report.row.id] = report.error

    def committed(self, ledger: Ledger, accepted: Sequence[Report] = (), leased: Sequence[JobRow] = ()) -> None:
        """Take in a transaction of this process, on whichever thread made it."""
        self._events.committed(ledger, accepted, leased)
        if self._runs:
            for row in leased:
                if (run := self._runs.get(row.run_id)) and run.root.status is JobStatus.STORED:
                    run.root.status = JobStatus.RUNNING
            if roots := [row for row in ledger.ended if not row.number and row.run_id in self._runs]:
                with contextlib.suppress(QueueClosed):
                    self._reads[read := self._io.submit(self._read_ended, roots)] = ledger.now
                    read.add_done_callback(self._reads.pop)
        if self._endings and any(not row.number for row in ledger.ended):
            self._dispatcher.call_soon(self._resolve, ())

    def oldest_unread(self) -> float:
        return min(self._reads.copy().values(), default=math.inf)

    def _read_ended(self, roots: Sequence[JobRow]) -> None:
        """Read the outcomes of runs that have ended here. If that fails, polling finds them."""
        with self.store.transaction() as transaction:
            outcomes = self._outcomes(transaction, roots)
        self._dispatcher.call_soon(self._resolve, outcomes)

    def _outcomes(self, transaction: Transaction, roots: Sequence[JobRow]) -> list[StoredOutcome]:
        """Read ended runs' outcomes, and those of their other jobs where the graph is still held."""
        runs = (run for root in roots if (run := self._runs.get(root.run_id)) and run.graph() is not None)
        others = [(run.id, number) for run in runs for number in range(1, run.size)]
        return read_outcomes(transaction, [*roots, *(transaction.get(others, lock=False) if others else ())])

    def _resolve(self, outcomes: Sequence[StoredOutcome]) -> None:
        by_key = {(outcome.row.run_id, outcome.row.number): outcome for outcome in outcomes}
        for (run_id, number), outcome in by_key.items():
            if number or (run := self._runs.get(run_id)) is None or outcome.row.sequence < run.sequence:
                continue
            del self._runs[run_id]
            self._awaited.pop(run_id, None)
            if (root := run.graph()) is not None:
                self._fill_graph(run, root, by_key)
            self._fill(run, run.root, outcome)
            run.end()
        for ending in self._endings:
            ending.set()

    def _fill_graph(self, run: StoredRun[Any], root: Node, outcomes: dict[JobKey, StoredOutcome]) -> None:
        nodes = [root]
        for node in nodes:
            if node.finished_at is None and (outcome := outcomes.get((run.id, node.rank))) is not None:
                self._fill(run, node, outcome)
                nodes += node.dependencies

    def _fill(self, run: StoredRun[Any], node: Node, outcome: StoredOutcome) -> None:
        row, status = outcome.row, status_at(outcome.row.stage)
        if node is run.root:
            node.options = {"name": name_of(row)}
        if row.stage is Stage.SUCCEEDED:
            try:
                node.outcome = self.store.decode(outcome)
            except USER_ERRORS as error:
                node.outcome, status = Failure(row.id, node.name, error), JobStatus.FAILED
        else:
            failure = outcome.failure()
            original = run.errors.get(failure.job_id, failure.error)
            node.outcome = Failure(failure.job_id, failure.name, original)
        node.status, node.started_at, node.finished_at = status, row.started_at, row.finished_at

    @contextlib.contextmanager
    def listening(self) -> Iterator[Callable[[float], Awaitable[object]]]:
        """Yield a way to wait, for at most some seconds, until a run has ended here since the block began."""
        ending = asyncio.Event()
        self._endings.add(ending)
        try:
            yield functools.partial(_wait, ending)
        finally:
            self._endings.discard(ending)

    async def keep_polling(self) -> None:
        """Look for runs that other processes have ended, for as long as the queue is open."""
        interval, rotation = FIRST_POLL, iter(list[str]())
        while True:
            self._interest.clear()
            if not self._awaited and await _wait(self._interest, self._pulse if self._runs else None):
                interval = FIRST_POLL
                continue
            await asyncio.sleep(interval)
            if not (batch := list(itertools.islice(rotation, _POLL_BATCH))):
                rotation = iter(list(self._runs))
                batch = list(itertools.islice(rotation, _POLL_BATCH))
            began, ended = time.monotonic(), 0
            try:
                ended = await self.poll([*itertools.islice(self._awaited, _POLL_BATCH), *batch])
            except CacheUnavailable:
                pass
            except Exception as fault:  # a queue that only produces has no other way to learn of it
                self._dispatcher.source.crashed(fault)
                return
            if ended >= _POLL_BATCH // 2:
                interval = 0
            else:
                backoff = FIRST_POLL if ended else min(max(interval, FIRST_POLL) * 1.5, SLOWEST_POLL)
                interval = max(backoff, min(10 * (time.monotonic() - began), self._pulse))

    async def poll(self, run_ids: Iterable[str] | None = None) -> int:
        """Ask the cache about some followed runs, or all, and return how many of them have ended."""
        ids = list(self._runs) if run_ids is None else run_ids
        wanted = {run_id for run_id in ids if (run := self._runs.get(run_id)) and run.is_stored}
        if not wanted:
            return 0
        unfinished, outcomes = await self._io(self._look_up, wanted)
        self._resolve(outcomes)
        found = {outcome.row.run_id for outcome in outcomes}
        for run_id in wanted - found:
            if run_id not in unfinished and (run := self._runs.pop(run_id, None)) is not None:
                self._awaited.pop(run_id, None)
                run.end(not_found(run_id))
            elif unfinished.get(run_id) and (run := self._runs.get(run_id)) is not None:
                run.root.status = JobStatus.RUNNING
        return len(found)

    def _look_up(self, wanted: set[str]) -> tuple[dict[str, bool], list[StoredOutcome]]:
        with self.store.transaction() as transaction:
            roots = transaction.get([(run_id, 0) for run_id in wanted], lock=False)
            started = {root.run_id: root.started_at is not None for root in roots if root.finished_at is None}
            return started, self._outcomes(transaction, [root for root in roots if root.finished_at is not None])

    async def finish_reads(self) -> None:
        """Wait until the runs that have ended here are resolved."""
        await asyncio.gather(*map(asyncio.wrap_future, self._reads.copy()), return_exceptions=True)

    def abandon(self, obstacle: Callable[[], Exception]) -> None:
        """Stop following. Whoever awaits an unfinished run, now or later, gets `obstacle()`."""
        self._obstacle = obstacle
        for run in list(self._runs.values()):
            run.end(obstacle())
        self._runs.clear()
        self._awaited.clear()
        for ending in self._endings:
            ending.set()


async def _wait(event: asyncio.Event, longest: float | None) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(longest):
            await event.wait()
    return event.is_set()
