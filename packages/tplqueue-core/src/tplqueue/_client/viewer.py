"""The blocking way to look at stored runs."""

import contextlib
import math
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Self, Unpack

from tplqueue._client import queries, records
from tplqueue._client.info import (
    CacheStatistics,
    JobAttempts,
    JobData,
    JobInfo,
    LetterGroup,
    RunInfo,
    RunPage,
    RunState,
    RunSummary,
)
from tplqueue._client.obstacles import Obstacles
from tplqueue._client.search import RunFilter, Search, by_any_name, endings_of, from_cursor, to_cursor
from tplqueue._client.store import Store, canonical_id, find_root, not_found
from tplqueue._dispatch.deadlock import refuse_to_wait_if
from tplqueue._graph import rules
from tplqueue._ledger.outcomes import read_outcomes
from tplqueue._ledger.transitions import DEAD_STAGES
from tplqueue.contracts.cache import NO_LIMIT, Transaction
from tplqueue.contracts.errors import RunNotFound
from tplqueue.contracts.rows import JobRow, Stage
from tplqueue.contracts.values import Duration, limit, plain, time_left, whole_number


class Viewer:
    """The part of a `Client` that only reads."""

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
            transaction.get([("", 0)], lock=False)  # or a cache may answer from an earlier reading, which can lag
            return datetime.fromtimestamp(transaction.now(), UTC)

    def info(self, run_id: str) -> RunInfo:
        """Describe a run. Like every call that takes an id, this finds it in any queue of the cache."""
        with self._store.transaction() as transaction:
            root = find_root(transaction, run_id)
            return queries.run_info(transaction, root, Obstacles(transaction, root.queue))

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

    def data(self, run_id: str, numbers: Iterable[int] | None = None) -> list[JobData]:
        """Return the payloads and results of the jobs with these numbers, or of those that `jobs` lists."""
        with self._store.transaction() as transaction:
            return records.job_data(transaction, self._store.kernel, _rows(transaction, run_id, numbers))

    def attempts(self, run_id: str, numbers: Iterable[int] | None = None) -> list[JobAttempts]:
        """Return the attempts of the jobs with these numbers, or of those that `jobs` lists."""
        with self._store.transaction() as transaction:
            return records.job_attempts(transaction, rows) if (rows := _rows(transaction, run_id, numbers)) else []

    def find(
        self, limit: int = 50, *, after: str | None = None, oldest_first: bool = False, **where: Unpack[RunFilter]
    ) -> RunPage:
        """List the runs that match, by the time of their enqueue. `after` takes the `next` of the page before."""
        search, most = Search(where, self.queue), _bound(limit)
        place = None if after is None else from_cursor(after)
        with self._store.transaction() as transaction:
            roots = search.roots(transaction, most + 1, place, oldest=oldest_first)
            runs = tuple(queries.summaries(transaction, roots[:most]))
        return RunPage(runs, to_cursor(roots[most - 1]) if len(roots) > most else None)

    def count(self, **where: Unpack[RunFilter]) -> int:
        """Count the runs that match."""
        with self._store.transaction() as transaction:
            return Search(where, self.queue).count(transaction)

    def search(self, text: str, limit: int = 50) -> list[RunSummary]:
        """List the runs, of any queue, that have this id or its first four digits or more, this key, or this lane."""
        text, digits = plain(text) if isinstance(text, str) else str(text), None
        with contextlib.suppress(RunNotFound):
            digits = canonical_id(text)
        with self._store.transaction() as transaction:
            return queries.summaries(transaction, by_any_name(transaction, text, digits, _bound(limit)))

    def runs(self, state: RunState, limit: int = 50) -> list[RunSummary]:
        """List the queue's runs in one state: those that ended last, or the oldest of the unfinished."""
        if not (stages := [stage for stage in endings_of(state) if stage is not None]):
            return list(self.find(limit, oldest_first=True, state=state).runs)
        with self._store.transaction() as transaction:
            roots = queries.latest_roots(transaction, self.queue, stages, _bound(limit))
            return queries.summaries(transaction, roots)

    def dead_letters(self, limit: int | None = None) -> list[RunInfo]:
        """Describe the queue's failed runs, newest first."""
        with self._store.transaction() as transaction:
            roots = queries.latest_roots(transaction, self.queue, DEAD_STAGES, _bound(limit))
            obstacles = Obstacles(transaction, self.queue)
            return [queries.run_info(transaction, root, obstacles) for root in roots]

    def dead_letter_groups(self, limit: int | None = 100, **where: Unpack[RunFilter]) -> list[LetterGroup]:
        """Count the dead letters that match by queue, payload id and cause, and return the largest groups."""
        search = Search(where | {"state": "failed"}, self.queue)
        with self._store.transaction() as transaction:
            return search.causes(transaction, _bound(limit))

    def statistics(self) -> CacheStatistics:
        """Count what the queue holds, over all its workers."""
        with self._store.transaction() as transaction:
            return queries.statistics(transaction, self.queue)

    def queues(self) -> list[str]:
        """Return the names of all the cache's queues."""
        with self._store.transaction() as transaction:
            return sorted(transaction.queues())


def _rows(transaction: Transaction, run_id: str, numbers: Iterable[int] | None) -> list[JobRow]:
    root = find_root(transaction, run_id)
    if numbers is None:
        return queries.sample(transaction, root, queries.MOST_LISTED)
    wanted = sorted({int(number) for number in numbers if 0 <= whole_number(number, "a job's number") < root.size})
    return sorted(transaction.get([(root.run_id, n) for n in wanted], lock=False), key=lambda row: row.number)


def _bound(value: int | None) -> int:
    return NO_LIMIT if value is None else limit(value, "limit")
