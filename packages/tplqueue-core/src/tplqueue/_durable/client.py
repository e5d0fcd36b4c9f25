"""The blocking way to a cache, for producers and operators."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self, TypeAlias, Unpack

from tplqueue._dispatch.attempt import in_job_of, refuse_to_wait_for_own_queue
from tplqueue._dispatch.lanes import DEFAULT_LANE
from tplqueue._dispatch.token import CancelToken, check_token
from tplqueue._durable import inspection
from tplqueue._durable.cancelling import obey
from tplqueue._durable.capacity import Capacity
from tplqueue._durable.ledger import DEAD_STAGES, Ledger
from tplqueue._durable.orders import Destination, Order, place_order, release_all
from tplqueue._durable.outcomes import Outcome, name_of, read_outcomes, status_of
from tplqueue._durable.records import CacheStatistics, CursorMove, JobInfo, RunInfo, RunState, RunSummary
from tplqueue._graph import rules
from tplqueue._graph.data import as_root
from tplqueue._graph.identity import new_id
from tplqueue._graph.options import RootOptions, checked
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.cache import Cache, Transaction, insert_runs
from tplqueue.contracts.errors import CursorMoved, RunNotFound
from tplqueue.contracts.rows import JobRow, NewRun, Stage
from tplqueue.contracts.values import Duration, label, limit, seconds

IfExists: TypeAlias = Literal["return", "raise"]

CAPACITY = 1_000_000
KEEP_KEYS = timedelta(days=30)
_ALL = 2**62


class Client:
    """Enqueues into one queue of a cache, and looks at and acts on its runs.

    It blocks, is safe to share between threads and across `fork`, and connects on first use. It needs the payload
    classes but no handlers. With `create=False` a missing store is an error rather than made.
    """

    def __init__(
        self,
        cache: str | Cache,
        queue: str = "default",
        *,
        kernel: Kernel | None = None,
        serializer: str = "json",
        capacity: int | None = CAPACITY,
        keep_keys: Duration | None = KEEP_KEYS,
        create: bool = True,
    ) -> None:
        if not isinstance(cache, str | Cache):
            raise TypeError(f"cache must be a URL, as in 'sqlite:///jobs.db', or a Cache, not {type(cache).__name__}")
        lifetime = None if keep_keys is None else seconds(keep_keys, "keep_keys")
        self._destination = Destination(new_id(), label(queue, "a queue's name"), serializer, lifetime)
        self._capacity = Capacity(queue, None if capacity is None else limit(capacity, "capacity"))
        self._kernel = Kernel() if kernel is None else kernel
        self._kernel.serializer(serializer)
        self._owns_cache = isinstance(cache, str)
        self._cache: Cache = self._kernel.cache(cache) if isinstance(cache, str) else cache
        self._create = create
        self._is_open = False
        self._classes: dict[str, type] = {}  # of what has been enqueued here, to decode results by
        self._forced: dict[str, Any] = {}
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

    def __repr__(self) -> str:
        return f"<Client {self.queue!r} on {self._cache!r}>"

    def enqueue(
        self,
        root: object,
        *,
        connection: object = None,
        if_exists: IfExists = "return",
        cursor: CursorMove | None = None,
        token: CancelToken | None = None,
        **options: Unpack[RootOptions],
    ) -> str:
        """Store a graph, or a bare payload, and return its run's id. It is on disk when this returns.

        If its `key` is taken, the first run's id is returned, or with `if_exists="raise"` `DuplicateKey` is raised.
        With `connection` it joins the caller's transaction instead. A `cursor` moves in the same transaction, or else
        `CursorMoved` is raised and nothing is stored.
        """
        return self._enqueue((root,), connection, if_exists, cursor, token, options)[0]

    def enqueue_fifo(self, root: object, **options: Any) -> str:
        """Enqueue into the lane named `"default"`, unless `lane=` names another."""
        options["lane"] = options.get("lane") or DEFAULT_LANE
        return self.enqueue(root, **options)

    def enqueue_many(
        self,
        roots: Iterable[object],
        *,
        connection: object = None,
        if_exists: IfExists = "return",
        cursor: CursorMove | None = None,
        token: CancelToken | None = None,
        **options: Unpack[RootOptions],
    ) -> list[str]:
        """Store all the graphs or none, in one transaction, and return their runs' ids."""
        return self._enqueue(roots, connection, if_exists, cursor, token, options)

    async def aenqueue(
        self, root: object, *, connection: object = None, if_exists: IfExists = "return", **options: Unpack[RootOptions]
    ) -> str:
        """Do `enqueue` without blocking the event loop. `connection` is a psycopg `AsyncConnection`."""
        return (await self.aenqueue_many((root,), connection=connection, if_exists=if_exists, **options))[0]

    async def aenqueue_many(
        self,
        roots: Iterable[object],
        *,
        connection: object = None,
        if_exists: IfExists = "return",
        **options: Unpack[RootOptions],
    ) -> list[str]:
        """Do `enqueue_many` without blocking the event loop."""
        orders = self._orders(roots, if_exists, None, options)
        runs = [order.run for order in orders if order.run is not None]
        try:
            if connection is None or not runs:
                stored = await asyncio.to_thread(self._store, runs, self._is_bounded())
            else:
                if not self._is_open:
                    await asyncio.to_thread(self._opened)
                if self._is_bounded() and not self._capacity.spend(runs):
                    await asyncio.to_thread(self._capacity.recount, self._cache, runs)
                stored = await self._cache.insert_async(runs, connection)
        except BaseException:
            release_all(orders)
            raise
        return self._conclude(orders, stored, committed=connection is None)

    def _enqueue(
        self,
        roots: Iterable[object],
        connection: object,
        if_exists: IfExists,
        cursor: CursorMove | None,
        token: CancelToken | None,
        options: Mapping[str, Any],
    ) -> list[str]:
        if connection is not None and (cursor is not None or token is not None):
            raise ValueError("connection= cannot go with cursor= or token=, which act outside the caller's transaction")
        orders = self._orders(roots, if_exists, token, options)
        try:
            runs = [order.run for order in orders if order.run is not None]
            stored = self._store(runs, self._is_bounded(), connection, cursor)
        except BaseException:
            release_all(orders)
            raise
        ids = self._conclude(orders, stored, committed=connection is None)
        if token is not None:
            obey(token, ids, self._cache, self._cancel_if_there)
        return ids

    def _is_bounded(self) -> bool:
        """Whether the capacity binds the caller. It spares the queue's own jobs, which must end to make room."""
        return not in_job_of(self._destination.id)

    def _orders(
        self, roots: Iterable[object], if_exists: IfExists, token: CancelToken | None, options: Mapping[str, Any]
    ) -> list[Order]:
        check_token(token)
        if if_exists not in ("return", "raise"):
            raise ValueError(f"if_exists must be 'return' or 'raise', not {if_exists!r}")
        overrides = checked(options, root=True) | self._forced if options else self._forced
        orders: list[Order] = []
        seen = set()
        try:
            for root in map(as_root, roots):
                if root in seen:
                    orders.append(Order(root))
                    continue
                seen.add(root)
                orders.append(
                    order := place_order(root, overrides, if_exists == "raise", self._destination, self._kernel)
                )
                if token is not None and token.cancelled:
                    order.call_off()
                for job in order.jobs:
                    cls = type(job.payload)
                    self._classes[cls.payload_id] = cls
        except BaseException:
            release_all(orders)
            raise
        return orders

    def _store(
        self, runs: Sequence[NewRun], bounded: bool, connection: object = None, cursor: CursorMove | None = None
    ) -> list[str]:
        cache = self._opened()
        if bounded and not self._capacity.spend(runs):
            self._capacity.recount(cache, runs)
        if cursor is None:
            return cache.insert(runs, connection) if runs else []
        with cache.transaction() as transaction:
            if not self._move(transaction, cursor):
                raise CursorMoved(f"the cursor {cursor.name!r} no longer holds {cursor.old!r}")
            return insert_runs(transaction, runs) if runs else []

    @staticmethod
    def _conclude(orders: Sequence[Order], stored: Iterable[str], *, committed: bool) -> list[str]:
        answers, answered, ids = iter(stored), {}, []
        for order in orders:
            root = order.root
            if order.run is not None:
                answered[root] = next(answers)
                if answered[root] != root._id:  # its key was taken
                    order.release()
                elif committed:
                    order.confirm()
            ids.append(answered.get(root) or root.id)
        return ids

    def cursors(self) -> dict[str, str]:
        """Return the queue's cursors by name."""
        with self._opened().transaction() as transaction:
            return transaction.marks(self.queue, "cursor")

    def cursor(self, name: str) -> str | None:
        """Return one cursor's value, if it exists."""
        with self._opened().transaction() as transaction:
            return transaction.marks(self.queue, "cursor", label(name, "a cursor's name")).get(name)

    def move_cursors(self, *moves: CursorMove) -> list[bool]:
        """Move cursors with no enqueue, in one transaction, and return for each whether it held its old value."""
        with self._opened().transaction() as transaction:
            in_lock_order = sorted(enumerate(moves), key=lambda placed: placed[1].name)
            moved = {place: self._move(transaction, move) for place, move in in_lock_order}
        return [moved[place] for place in range(len(moves))]

    def _move(self, transaction: Transaction, move: CursorMove) -> bool:
        if not isinstance(move.new, str | None) or "\0" in (move.new or ""):
            raise ValueError(f"a cursor holds a string with no NUL in it, not {move.new!r}")
        return transaction.swap_mark(self.queue, "cursor", label(move.name, "a cursor's name"), move.old, move.new)

    def now(self) -> datetime:
        """Return the cache's time, which is the one clock that all workers go by."""
        with self._opened().transaction() as transaction:
            return datetime.fromtimestamp(transaction.now(), UTC)

    def _root(self, transaction: Transaction, run_id: str) -> JobRow:
        if not isinstance(run_id, str):
            raise TypeError(f"a run's id is a string, not {run_id!r}")
        rows = transaction.get([(run_id, 0)], lock=False) if run_id.isascii() and run_id.isalnum() else []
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
        deadline = time.monotonic() + (math.inf if timeout is None else seconds(timeout, "timeout"))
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
            if outcome.row.queue == self.queue:
                refuse_to_wait_for_own_queue(self._destination.id)
            pause = min(pause * 1.5, 0.1)
            time.sleep(min(pause, left))

    def _decode(self, outcome: Outcome) -> Any:
        return outcome.result(self._kernel, self._classes)

    @contextlib.contextmanager
    def _ledger(self, run_id: str) -> Iterator[tuple[Ledger, JobRow]]:
        with self._opened().transaction() as transaction:
            seen = self._root(transaction, run_id)
            ledger = Ledger(transaction, seen.queue)
            ledger.lock_runs({run_id: seen.lane})
            if (run_id, 0) not in ledger.rows:
                raise self._not_found(run_id)
            yield ledger, ledger.rows[run_id, 0]
            ledger.settle()
            ledger.finish()
        if self._on_commit is not None and ledger.queue == self.queue:
            self._on_commit(ledger)

    def cancel(self, run_id: str) -> bool:
        """Cancel a run, wherever its jobs are. Return False if it has already ended."""
        with self._ledger(run_id) as (ledger, _):
            return ledger.cancel(run_id)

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
        """Delete a dead letter."""
        with self._ledger(run_id) as (ledger, root):
            ledger.transaction.delete([(run_id, number) for number in range(_dead(root).size)])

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
