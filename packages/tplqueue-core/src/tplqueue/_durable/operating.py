"""The blocking way to look at stored runs and act on them."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Self
from uuid import UUID

from tplqueue._dispatch.attempt import in_job_of, own_queue_refusal, running_job
from tplqueue._durable import inspection
from tplqueue._durable.ledger import DEAD_STAGES, Ledger
from tplqueue._durable.orders import Destination
from tplqueue._durable.outcomes import Outcome, name_of, read_outcomes, status_of
from tplqueue._durable.records import CacheStatistics, JobInfo, RunInfo, RunState, RunSummary
from tplqueue._graph import rules
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.cache import Cache, Transaction
from tplqueue.contracts.current import CurrentJob
from tplqueue.contracts.errors import RunNotFound
from tplqueue.contracts.rows import JobRow, Stage
from tplqueue.contracts.values import Duration, limit, time_left

_ALL = 2**62


class Operator:
    """The half of a `Client` that holds the cache open and works on what is stored already."""

    def __init__(self, cache: str | Cache, destination: Destination, kernel: Kernel, create: bool) -> None:
        if not isinstance(cache, str | Cache):
            raise TypeError(f"cache must be a URL, as in 'sqlite:///jobs.db', or a Cache, not {type(cache).__name__}")
        self._destination = destination
        self._kernel = kernel
        self._owns_cache = isinstance(cache, str)
        self._cache: Cache = kernel.cache(cache) if isinstance(cache, str) else cache
        self._create = create
        self._is_open = False
        self._classes: dict[str, type] = {}  # of what has been enqueued here, to decode results by
        self._on_commit: Callable[[Ledger], None] | None = None

    @property
    def queue(self) -> str:
        """The queue's name."""
        return self._destination.queue

    def _opened(self) -> Cache:
        if not self._is_open:
            self._cache.open(create=self._create)
            self._is_open = True
        return self._cache

    def close(self) -> None:
        """Let go of the connections, unless the cache was given as an object. A later call connects again."""
        if self._owns_cache:
            self._is_open = False
            self._cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def now(self) -> datetime:
        """Return the cache's time, which is the one clock that all workers go by."""
        with self._opened().transaction() as transaction:
            return datetime.fromtimestamp(transaction.now(), UTC)

    def _root(self, transaction: Transaction, run_id: str) -> JobRow:
        if not isinstance(run_id, str | UUID):
            raise TypeError(f"a run's id is a string, not {run_id!r}")
        # As it may be pasted, or come out of a UUID column.
        digits = run_id.hex if isinstance(run_id, UUID) else run_id.strip().strip("'\"`").replace("-", "").lower()
        rows = transaction.get([(digits, 0)], lock=False) if digits.isascii() and digits.isalnum() else []
        if not rows:
            raise self._not_found(run_id)
        return rows[0]

    def _not_found(self, run_id: str) -> RunNotFound:
        return RunNotFound(f"there is no run {run_id!r}; it was never stored here, or has finished and been deleted")

    def info(self, run_id: str) -> RunInfo:
        """Describe a run. Like every call that takes an id, this finds it in any queue of the cache."""
        with self._opened().transaction() as transaction:
            return inspection.run_info(transaction, self._root(transaction, run_id))

    def jobs(self, run_id: str, limit: int | None = inspection.MOST_LISTED, *, outline: bool = False) -> list[JobInfo]:
        """Describe a run's first `limit` jobs, the root first, as many again that run or failed, and a few ready.

        `outline` adds a few jobs from each stage of a larger run, which is enough to draw its shape.
        """
        with self._opened().transaction() as transaction:
            root = self._root(transaction, run_id)
            if not (rows := inspection.sample(transaction, root, _bound(limit))):
                raise self._not_found(run_id)  # deleted just now
            return inspection.job_infos(transaction, root, inspection.outlined(transaction, rows) if outline else rows)

    def result(self, run_id: str, timeout: Duration | None = None) -> Any:
        """Wait for a run and return its result, or raise `JobFailed`, `JobCancelled` or `TimeoutError`."""
        deadline = time.monotonic() + (math.inf if timeout is None else time_left(timeout, "timeout"))
        pause = 0.001
        while True:
            with self._opened().transaction() as transaction:
                (outcome,) = read_outcomes(transaction, [self._root(transaction, run_id)])
            if outcome.row.stage is Stage.SUCCEEDED:
                return self._decode(outcome)
            if outcome.row.stage is Stage.CANCELLED:
                raise rules.cancellation(name_of(outcome.row))
            if outcome.row.finished_at is not None:
                raise rules.job_failed(outcome.failure())
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"run {run_id} has not finished within {timeout!r}")
            self._check_wait(outcome.row.queue)
            pause = min(pause * 1.5, 0.1)
            time.sleep(min(pause, left))

    def _is_job_of(self, job: CurrentJob | None, queue: str) -> bool:
        """Whether a running job is one of that queue in this cache, which its worker may know by another URL."""
        if job is None or job.queue != queue:
            return False
        with self._opened().transaction() as transaction:
            return bool(transaction.get([(job.root_id, 0)], lock=False))

    def _check_wait(self, queue: str) -> None:
        """Raise if the caller is a job of that queue, and so holds a slot that the awaited work may need."""
        if (queue == self.queue and in_job_of(self._destination.owner)) or self._is_job_of(running_job(), queue):
            raise own_queue_refusal()

    def _decode(self, outcome: Outcome) -> Any:
        return outcome.result(self._kernel, self._classes)

    @contextlib.contextmanager
    def _ledger(self, run_id: str) -> Iterator[tuple[Ledger, JobRow]]:
        with self._opened().transaction() as transaction:
            seen = self._root(transaction, run_id)
            ledger = Ledger(transaction, seen.queue)
            ledger.lock_runs({seen.run_id: seen.lane})
            if (seen.run_id, 0) not in ledger.rows:
                raise self._not_found(run_id)
            yield ledger, ledger.rows[seen.run_id, 0]
            ledger.settle()
            ledger.finish()
        if self._on_commit is not None and ledger.queue == self.queue:
            self._on_commit(ledger)

    def cancel(self, run_id: str) -> bool:
        """Cancel a run, wherever its jobs are. Return False if it has already ended."""
        with self._ledger(run_id) as (ledger, root):
            return ledger.cancel(root.run_id)

    def _cancel_if_there(self, run_id: str) -> None:
        with contextlib.suppress(RunNotFound):
            self.cancel(run_id)

    def runs(self, state: RunState, limit: int = 50) -> list[RunSummary]:
        """List the queue's runs in one state: ended ones newest first, and the others oldest first.

        Unfinished runs are found by their jobs, so one that is behind another in its lane is left out.
        """
        with self._opened().transaction() as transaction:
            return inspection.runs(transaction, self.queue, state, _bound(limit) or _ALL)

    def dead_letters(self, limit: int | None = None) -> list[RunInfo]:
        """Describe the queue's failed runs, newest first."""
        with self._opened().transaction() as transaction:
            roots = inspection.latest_roots(transaction, self.queue, DEAD_STAGES, _bound(limit) or _ALL)
            return [inspection.run_info(transaction, root) for root in roots]

    def retry(self, run_id: str) -> None:
        """Run a dead letter's failed and skipped jobs again, with fresh budgets, at the back of its lane."""
        with self._ledger(run_id) as (ledger, root):
            ledger.retry(_dead(root))

    def drop(self, run_id: str) -> None:
        """Delete a dead letter, and free its key."""
        with self._ledger(run_id) as (ledger, root):
            ledger.drop(_dead(root))

    def statistics(self) -> CacheStatistics:
        """Count what the queue holds, over all its workers."""
        with self._opened().transaction() as transaction:
            return inspection.statistics(transaction, self.queue)

    def queues(self) -> list[str]:
        """Return the names of all the cache's queues."""
        with self._opened().transaction() as transaction:
            return sorted(transaction.queues())


def _bound(value: int | None) -> int | None:
    return None if value is None else limit(value, "limit")


def _dead(root: JobRow) -> JobRow:
    if root.stage not in DEAD_STAGES:
        state = "unfinished" if root.finished_at is None else status_of(root)
        raise ValueError(f"run {root.run_id} is {state}, and only a dead letter can be retried or dropped")
    return root
