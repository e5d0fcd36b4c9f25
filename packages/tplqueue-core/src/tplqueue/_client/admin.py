"""The blocking way to look at stored runs and act on them."""

import asyncio
import contextlib
import math
import operator
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

from tplqueue._client import queries
from tplqueue._client.info import CacheStatistics, JobInfo, RunInfo, RunState, RunSummary
from tplqueue._client.store import Store, canonical_id, find_root, not_found
from tplqueue._dispatch.deadlock import refuse_to_wait_if
from tplqueue._graph import rules
from tplqueue._ledger.outcomes import read_outcomes, status_of
from tplqueue._ledger.pauses import set_pause
from tplqueue._ledger.transitions import DEAD_STAGES, Ledger
from tplqueue._ledger.waiting import wake, wake_request
from tplqueue.contracts.errors import RunNotFound
from tplqueue.contracts.rows import JobRow, NewRun, Stage
from tplqueue.contracts.values import Duration, limit, time_left

T = TypeVar("T")

_ALL = 2**62
_BETWEEN_BATCHES = 0.02  # for other writers, where there is one lock
_TAKEOVER = 2.0  # seconds after which workers finish a cancel that its client has left


class Admin:
    """The half of a `Client` that works on what is stored already."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def queue(self) -> str:
        """The queue's name."""
        return self._store.queue

    def close(self) -> None:
        """Let go of the connections, unless the cache was given as an object. A later call connects again."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def now(self) -> datetime:
        """Return the cache's time, which is the one clock that all workers go by."""
        with self._store.transaction() as transaction:
            return datetime.fromtimestamp(transaction.now(), UTC)

    def info(self, run_id: str) -> RunInfo:
        """Describe a run. Like every call that takes an id, this finds it in any queue of the cache."""
        with self._store.transaction() as transaction:
            return queries.run_info(transaction, find_root(transaction, run_id))

    def jobs(self, run_id: str, limit: int | None = queries.MOST_LISTED, *, outline: bool = False) -> list[JobInfo]:
        """Describe a run's first `limit` jobs, the root first, as many again that run or failed, and a few ready.

        `outline` adds a few jobs from each stage of a larger run, which is enough to draw its shape.
        """
        with self._store.transaction() as transaction:
            root = find_root(transaction, run_id)
            if not (rows := queries.sample(transaction, root, _bound(limit))):
                raise not_found(run_id)  # deleted just now
            return queries.job_infos(transaction, root, queries.outlined(transaction, rows) if outline else rows)

    def result(self, run_id: str, timeout: Duration | None = None) -> Any:
        """Wait for a run and return its result, or raise `JobFailed`, `JobCancelled` or `TimeoutError`."""
        deadline = time.monotonic() + (math.inf if timeout is None else time_left(timeout, "timeout"))
        pause = 0.001
        while True:
            with self._store.transaction() as transaction:
                (outcome,) = read_outcomes(transaction, [find_root(transaction, run_id)])
            if outcome.row.stage is Stage.SUCCEEDED:
                return self._store.decode(outcome)
            if outcome.row.stage is Stage.CANCELLED:
                raise outcome.failure().error
            if outcome.row.finished_at is not None:
                raise rules.job_failed(outcome.failure())
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"run {run_id} has not finished within {timeout!r}")
            refuse_to_wait_if(self._store.caller_is_job_of(outcome.row.queue))
            pause = min(pause * 1.5, 0.1)
            time.sleep(min(pause, left))

    def _act(self, run_id: str, change: Callable[[Ledger, JobRow], T]) -> tuple[T, JobRow]:
        """Change a locked run, in whichever queue it is, and return the answer with its root."""

        def on_root(ledger: Ledger) -> tuple[T, JobRow]:
            seen = find_root(ledger.transaction, run_id)
            ledger.queue = seen.queue
            ledger.lock([seen])
            if (root := ledger.rows.get((seen.run_id, 0))) is None:
                raise not_found(run_id)
            return change(ledger, root), root

        return self._store.act(on_root)

    def cancel(self, run_id: str) -> bool:
        """Cancel a run, wherever its jobs are. Return False if it has already ended."""
        was_unfinished, root = self._act(run_id, _cancel)
        with contextlib.suppress(RunNotFound):
            while root.stage is Stage.CANCELLING:
                time.sleep(_BETWEEN_BATCHES)
                _, root = self._act(run_id, _cancel)
        return was_unfinished

    def wake(self, run_id: str, *, connection: object = None) -> bool:
        """End a run's delay, snoozes and retry waits now. Return False if it has already ended.

        A job that is running has its next snooze ended at once. With `connection` this joins the caller's transaction,
        and a worker applies it after the commit.
        """
        if connection is None:
            return self._act(run_id, wake)[0]
        if (request := self._wake_request(run_id)) is not None:
            self._store.cache.insert([request], connection)
        return request is not None

    async def awake(self, run_id: str, *, connection: object = None) -> bool:
        """Do `wake` without blocking the event loop. `connection` is an async one."""
        if connection is None:
            return await asyncio.to_thread(self.wake, run_id)
        if (request := await asyncio.to_thread(self._wake_request, run_id)) is not None:
            await self._store.cache.insert_async([request], connection)
        return request is not None

    def _wake_request(self, run_id: str) -> NewRun | None:
        with self._store.transaction() as transaction:  # which does not see a run that the caller has just enqueued
            roots = transaction.get([(run_id := canonical_id(run_id), 0)], lock=False)
        if roots and roots[0].finished_at is not None:
            return None
        return wake_request(roots[0].queue if roots else self.queue, run_id)

    def runs(self, state: RunState, limit: int = 50) -> list[RunSummary]:
        """List the queue's runs in one state: ended ones newest first, and the others oldest first.

        Unfinished runs are found by their jobs, so one that is behind another in its lane is left out.
        """
        with self._store.transaction() as transaction:
            return queries.runs(transaction, self.queue, state, _bound(limit) or _ALL)

    def dead_letters(self, limit: int | None = None) -> list[RunInfo]:
        """Describe the queue's failed runs, newest first."""
        with self._store.transaction() as transaction:
            roots = queries.latest_roots(transaction, self.queue, DEAD_STAGES, _bound(limit) or _ALL)
            return [queries.run_info(transaction, root) for root in roots]

    def retry(self, run_id: str) -> None:
        """Run a dead letter's failed and skipped jobs again, with fresh budgets, at the back of its lane."""
        self._act(run_id, lambda ledger, root: ledger.retry(_dead(root)))

    def drop(self, run_id: str) -> None:
        """Delete a dead letter, and free its key."""
        self._act(run_id, lambda ledger, root: ledger.drop(_dead(root)))

    def pause(self, payload_id: str | None = None) -> bool:
        """Have no worker start the queue's jobs, or those of one payload id. Return False if that was so already."""
        with self._store.transaction() as transaction:
            return set_pause(transaction, self.queue, payload_id, True)

    def resume(self, payload_id: str | None = None) -> bool:
        """End the pause of the queue, or that of one payload id. Return False if there was none."""
        with self._store.transaction() as transaction:
            return set_pause(transaction, self.queue, payload_id, False)

    def statistics(self) -> CacheStatistics:
        """Count what the queue holds, over all its workers."""
        with self._store.transaction() as transaction:
            return queries.statistics(transaction, self.queue)

    def queues(self) -> list[str]:
        """Return the names of all the cache's queues."""
        with self._store.transaction() as transaction:
            return sorted(transaction.queues())


store_of: Callable[[Admin], Store] = operator.attrgetter("_store")


def _cancel(ledger: Ledger, root: JobRow) -> bool:
    return ledger.cancel(root.run_id, _TAKEOVER)


def _bound(value: int | None) -> int | None:
    return None if value is None else limit(value, "limit")


def _dead(root: JobRow) -> JobRow:
    if root.stage not in DEAD_STAGES:
        state = "unfinished" if root.finished_at is None else status_of(root)
        raise ValueError(f"run {root.run_id} is {state}, and only a dead letter can be retried or dropped")
    return root


def cancel_if_there(admin: Admin, run_id: str) -> None:
    """Cancel a run, unless it has been deleted."""
    with contextlib.suppress(RunNotFound):
        admin.cancel(run_id)
