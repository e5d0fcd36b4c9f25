"""Handles on stored runs, and how they learn of the end."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
import time
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from tplqueue._dispatch.dispatcher import Dispatcher
from tplqueue._dispatch.run import Run
from tplqueue._dispatch.token import CancelToken
from tplqueue._durable.calls import Calls
from tplqueue._durable.client import Client
from tplqueue._durable.cycle import Response
from tplqueue._durable.feed import Feed
from tplqueue._durable.orders import Order
from tplqueue._durable.outcomes import Outcome, read_outcomes, status_at
from tplqueue._durable.reports import News, Report
from tplqueue._graph.data import routed
from tplqueue._graph.identity import QueueIdentity
from tplqueue._graph.job import Job, JobRoot
from tplqueue._graph.rules import USER_ERRORS, Failure
from tplqueue.contracts.errors import CacheUnavailable, RunNotFound
from tplqueue.contracts.rows import JobKey, JobRow, Stage
from tplqueue.contracts.status import JobStatus

T_co = TypeVar("T_co", covariant=True)

_POLL_BATCH = 250
FIRST_POLL, SLOWEST_POLL = 0.002, 0.1


class StoredRun(Run[T_co]):
    """A run in a cache. Its status is what this process has last heard; `info` asks the cache."""

    __slots__ = ("_errors", "_graph", "_obstacle", "_sequence", "_size", "_stored", "_tokens", "_tracker")

    def __init__(self, run_id: str, tracker: Tracker, queue: QueueIdentity) -> None:
        stand_in: Job[Any] = Job(routed)  # so that holding a run does not hold its graph
        stand_in._id, stand_in._queue, stand_in._status = run_id, queue, JobStatus.STORED
        self._root = stand_in
        self._tracker = tracker
        self._graph: Callable[[], Job[Any] | None] | None = None
        """A weak reference to the root that was enqueued, whose jobs get their outcomes if it is still about."""
        self._size = 1
        self._stored = False
        self._sequence = 0
        """A retry gives a run a later place, so an ending with an earlier one than this is old news."""
        self._tokens: tuple[CancelToken, ...] = ()
        self._errors: dict[str, BaseException] | None = None
        self._obstacle: Exception | None = None

    def cancel(self) -> bool:
        if self._root._finished_at is not None:
            return False
        self._tracker.feed.cancel_run(self.id)
        return True

    def _check_wait(self) -> None:
        client = self._tracker._client
        client._check_wait(client.queue)

    def __await__(self) -> Generator[Any, None, T_co]:
        if self._root._finished_at is None:
            self._tracker.attend(self)
        try:
            return (yield from super().__await__())
        except asyncio.InvalidStateError:
            if self._obstacle is None:
                raise
        raise self._obstacle

    def _stay_with(self, root: JobRoot[Any]) -> None:
        root._run = lambda: self

    def _obey(self, token: CancelToken) -> None:
        if self._root._finished_at is None:
            self._tokens += (token,)
            token._add(self.cancel)

    def _end(self, obstacle: Exception | None = None) -> None:
        self._obstacle = obstacle
        self._root._finished_at = self._root._finished_at or time.time()
        for token in self._tokens:
            token._remove(self.cancel)
        self._root._tell_watchers()


class Tracker:
    """Follows the runs that someone here still holds. It hears of local endings, and polls for the others."""

    def __init__(self, client: Client, dispatcher: Dispatcher, feed: Feed, call: Calls, pulse: float) -> None:
        self.feed = feed
        self._client = client
        self._dispatcher = dispatcher
        self._call = call
        self._pulse = pulse
        self._runs: weakref.WeakValueDictionary[str, StoredRun[Any]] = weakref.WeakValueDictionary()
        self._awaited: dict[str, StoredRun[Any]] = {}
        self._interest = asyncio.Event()
        self._endings: set[asyncio.Event] = set()
        self._obstacle: Callable[[], Exception] | None = None

    def follow(self, run_id: str) -> StoredRun[Any]:
        """Return the handle on a stored run."""
        run = self._runs.get(run_id) or StoredRun(run_id, self, self._dispatcher.identity)
        self.confirm(run)
        return run

    def expect(self, order: Order) -> StoredRun[Any]:
        """Return the handle on a run that is about to be stored, so that its end cannot be missed."""
        run = self._runs.get(order.root.id) or StoredRun(order.root.id, self, self._dispatcher.identity)
        run._graph, run._size = weakref.ref(order.root), len(order.jobs)
        self._hold(run)
        return run

    def confirm(self, run: StoredRun[Any]) -> None:
        """Note that an expected run has been stored."""
        run._stored = True
        if run._root._finished_at is None:
            self._hold(run) if self._obstacle is None else run._end(self._obstacle())

    def forget(self, run: StoredRun[Any]) -> None:
        """Note that an expected run has not been stored, unless by another enqueue of the same root."""
        if not run._stored:
            self._runs.pop(run.id, None)

    def _hold(self, run: StoredRun[Any]) -> None:
        if not self._runs:
            self._interest.set()
        self._runs[run.id] = run

    async def find(self, run_id: str) -> StoredRun[Any]:
        """Return the handle on a run as it stands in the cache now."""
        root = await self._call(self._read_root, run_id)
        run = self.follow(root.run_id)
        run._sequence = max(run._sequence, root.sequence)
        await self.poll([root.run_id])
        if run._obstacle is not None:
            raise run._obstacle
        return run

    def _read_root(self, run_id: str) -> JobRow:
        with self._client._opened().transaction() as transaction:
            root = self._client._root(transaction, run_id)
        if root.queue != self._client.queue:
            raise RunNotFound(f"run {run_id!r} belongs to the queue {root.queue!r}, not to {self._client.queue!r}")
        return root

    def attend(self, run: StoredRun[Any]) -> None:
        """Poll eagerly for a run, since it is being awaited. From any thread."""
        self._dispatcher.call_soon(self._attend, run)

    def _attend(self, run: StoredRun[Any]) -> None:
        if run._root._finished_at is None:
            self._awaited[run.id] = run
            self._interest.set()

    @property
    def follows_any(self) -> bool:
        """Whether anyone here holds a run. One that is taken up during a cycle is polled for."""
        return bool(self._runs)

    def followed(self, run_id: str) -> int:
        """Return how many of a run's jobs, counted from its root, should have their outcomes fetched."""
        run = self._runs.get(run_id)
        if run is None:
            return 0
        return run._size if run._graph is not None and run._graph() is not None else 1

    def keep_errors(self, reports: Iterable[Report]) -> None:
        """Keep the exceptions of failed jobs, on the cache thread: before their commit, which a poll may see first."""
        if self._runs:
            for report in reports:
                if report.news is News.FAILED and report.error and (run := self._runs.get(report.row.run_id)):
                    run._errors = run._errors or {}
                    run._errors[report.row.id] = report.error

    def committed(self, response: Response) -> None:
        """Take in a cycle, on the cache thread."""
        if self._runs:
            for grant in response.grants:
                if (run := self._runs.get(grant.row.run_id)) and run._root._status is JobStatus.STORED:
                    run._root._status = JobStatus.RUNNING
        if response.outcomes or (self._endings and any(not row.number for row in response.ledger.ended)):
            self._dispatcher.call_soon(self._resolve, response.outcomes)

    def _resolve(self, outcomes: Sequence[Outcome]) -> None:
        by_key = {(outcome.row.run_id, outcome.row.number): outcome for outcome in outcomes}
        for (run_id, number), outcome in by_key.items():
            if number or (run := self._runs.get(run_id)) is None or outcome.row.sequence < run._sequence:
                continue
            del self._runs[run_id]
            self._awaited.pop(run_id, None)
            if (root := run._graph and run._graph()) is not None:
                self._fill_graph(run, root, by_key)
            self._fill(run, run._root, outcome)
            run._end()
        for ending in self._endings:
            ending.set()

    def _fill_graph(self, run: StoredRun[Any], root: Job[Any], outcomes: dict[JobKey, Outcome]) -> None:
        jobs = [root]
        for job in jobs:
            if job._finished_at is None and (outcome := outcomes.get((run.id, job._rank))) is not None:
                self._fill(run, job, outcome)
                jobs += job.dependencies

    def _fill(self, run: StoredRun[Any], job: Job[Any], outcome: Outcome) -> None:
        row, status = outcome.row, status_at(outcome.row.stage)
        if job is run._root:
            job._options = {"name": row.name or row.payload_id}
        if row.stage is Stage.SUCCEEDED:
            try:
                job._outcome = self._client._decode(outcome)
            except USER_ERRORS as error:
                job._outcome, status = Failure(row.id, job.name, error), JobStatus.FAILED
        elif row.stage is not Stage.CANCELLED:
            failure = outcome.failure()
            original = (run._errors or {}).get(failure.job_id, failure.error)
            job._outcome = Failure(failure.job_id, failure.name, original)
        job._status, job._started_at, job._finished_at = status, row.started_at, row.finished_at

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
                self.feed.crashed(fault)
                return
            if ended >= _POLL_BATCH // 2:
                interval = 0
            else:
                backoff = FIRST_POLL if ended else min(max(interval, FIRST_POLL) * 1.5, SLOWEST_POLL)
                interval = max(backoff, min(10 * (time.monotonic() - began), self._pulse))

    async def poll(self, run_ids: Iterable[str] | None = None) -> int:
        """Ask the cache about some followed runs, or all, and return how many of them have ended."""
        wanted = {
            run_id: size
            for run_id in (list(self._runs) if run_ids is None else run_ids)
            if (run := self._runs.get(run_id)) and run._stored and (size := self.followed(run_id))
        }
        if not wanted:
            return 0
        unfinished, outcomes = await self._call(self._look_up, wanted)
        self._resolve(outcomes)
        found = {outcome.row.run_id for outcome in outcomes}
        for run_id in wanted.keys() - found:
            if run_id not in unfinished and (run := self._runs.pop(run_id, None)) is not None:
                self._awaited.pop(run_id, None)
                run._end(self._client._not_found(run_id))
            elif unfinished.get(run_id) and (run := self._runs.get(run_id)) is not None:
                run._root._status = JobStatus.RUNNING
        return len(found)

    def _look_up(self, wanted: dict[str, int]) -> tuple[dict[str, bool], list[Outcome]]:
        with self._client._opened().transaction() as transaction:
            roots = transaction.get([(run_id, 0) for run_id in wanted], lock=False)
            rows = [root for root in roots if root.finished_at is not None]
            if others := [(root.run_id, number) for root in rows for number in range(1, wanted[root.run_id])]:
                rows += transaction.get(others, lock=False)
            started = {root.run_id: root.started_at is not None for root in roots if root.finished_at is None}
            return started, read_outcomes(transaction, rows)

    def abandon(self, obstacle: Callable[[], Exception]) -> None:
        """Stop following. Whoever awaits an unfinished run, now or later, gets `obstacle()`."""
        self._obstacle = obstacle
        for run in list(self._runs.values()):
            run._end(obstacle())
        self._runs.clear()
        self._awaited.clear()
        for ending in self._endings:
            ending.set()


async def _wait(event: asyncio.Event, longest: float | None) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(longest):
            await event.wait()
    return event.is_set()
