"""The blocking way to enqueue into a cache."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, Unpack

from tplqueue._dispatch.attempt import in_job_of, running_job
from tplqueue._dispatch.lanes import DEFAULT_LANE
from tplqueue._dispatch.token import CancelToken, check_token
from tplqueue._durable.cancelling import obey
from tplqueue._durable.capacity import Capacity
from tplqueue._durable.operating import Operator
from tplqueue._durable.orders import Claims, Destination, Order, place_order, run_of_payload
from tplqueue._durable.records import CursorMove
from tplqueue._graph.data import as_root, is_bare_payload
from tplqueue._graph.identity import QueueIdentity
from tplqueue._graph.options import RootOptions, checked
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.cache import Cache, Transaction, insert_runs
from tplqueue.contracts.errors import CursorMoved, QueueFull
from tplqueue.contracts.rows import NewRun
from tplqueue.contracts.values import Duration, label, optional_limit, plain, seconds

IfExists: TypeAlias = Literal["return", "raise"]

CAPACITY = 1_000_000
KEEP_KEYS = timedelta(days=30)


class Client(Operator):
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
        lifetime = None if keep_keys is None else seconds(keep_keys, "keep_keys")
        destination = Destination(QueueIdentity(), label(queue, "a queue's name"), serializer, lifetime)
        self._capacity = Capacity(destination.queue, optional_limit(capacity, "capacity"))
        self._forced: dict[str, Any] = {}
        super().__init__(cache, destination, Kernel() if kernel is None else kernel, create)
        self._kernel.serializer(serializer)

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
        if cursor is None and token is None and is_bare_payload(root):
            run = run_of_payload(
                root, self._overrides(options), _is_exclusive(if_exists), self._destination, self._kernel
            )
            self._classes[run.rows[0].payload_id] = type(root)
            return self._store((run,), self._is_bounded(), connection)[0]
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
        with Claims(orders):
            if connection is None or not runs:
                stored = await asyncio.to_thread(self._store, runs, self._is_bounded())
            else:
                if not self._is_open:
                    await asyncio.to_thread(self._opened)
                if self._is_bounded() and not self._capacity.spend(runs):
                    await asyncio.to_thread(self._find_room, runs)
                stored = await self._cache.insert_async(runs, connection)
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
        with Claims(orders):
            runs = [order.run for order in orders if order.run is not None]
            stored = self._store(runs, self._is_bounded(), connection, cursor)
        ids = self._conclude(orders, stored, committed=connection is None)
        if token is not None:
            obey(token, ids, self._cache, self._cancel_if_there)
        return ids

    def _is_bounded(self) -> bool:
        """Whether the capacity binds the caller. It spares the queue's own jobs, which must end to make room."""
        return not in_job_of(self._destination.owner)

    def _overrides(self, options: Mapping[str, Any]) -> Mapping[str, Any]:
        return checked(options, root=True) | self._forced if options else self._forced

    def _orders(
        self, roots: Iterable[object], if_exists: IfExists, token: CancelToken | None, options: Mapping[str, Any]
    ) -> list[Order]:
        check_token(token)
        exclusive, overrides = _is_exclusive(if_exists), self._overrides(options)
        orders: list[Order] = []
        seen = set()
        with Claims(orders):
            for root in map(as_root, roots):
                if root in seen:
                    orders.append(Order(root))
                    continue
                seen.add(root)
                orders.append(order := place_order(root, overrides, exclusive, self._destination, self._kernel))
                if token is not None and token.cancelled:
                    order.call_off()
                for job in order.jobs:
                    self._classes[job._payload_id()] = type(job.payload)
        return orders

    def _store(
        self, runs: Sequence[NewRun], bounded: bool, connection: object = None, cursor: CursorMove | None = None
    ) -> list[str]:
        cache = self._opened()
        if bounded and not self._capacity.spend(runs):
            self._find_room(runs)
        if cursor is None:
            return cache.insert(runs, connection) if runs else []
        with cache.transaction() as transaction:
            if not self._move(transaction, cursor):
                raise CursorMoved(f"the cursor {cursor.name!r} no longer holds {cursor.old!r}")
            return insert_runs(transaction, runs) if runs else []

    def _find_room(self, runs: Sequence[NewRun]) -> None:
        try:
            self._capacity.recount(self._cache, runs)
        except QueueFull:
            if not self._is_job_of(running_job(), self.queue):
                raise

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
            return transaction.marks(self.queue, "cursor", name := label(name, "a cursor's name")).get(name)

    def move_cursors(self, *moves: CursorMove) -> list[bool]:
        """Move cursors with no enqueue, in one transaction, and return for each whether it held its old value."""
        with self._opened().transaction() as transaction:
            in_lock_order = sorted(enumerate(moves), key=lambda placed: placed[1].name)
            moved = {place: self._move(transaction, move) for place, move in in_lock_order}
        return [moved[place] for place in range(len(moves))]

    def _move(self, transaction: Transaction, move: CursorMove) -> bool:
        if not isinstance(move.new, str | None) or "\0" in (move.new or ""):
            raise ValueError(f"a cursor holds a string with no NUL in it, not {move.new!r}")
        name, (old, new) = label(move.name, "a cursor's name"), (text and plain(text) for text in (move.old, move.new))
        return transaction.swap_mark(self.queue, "cursor", name, old, new)


def _is_exclusive(if_exists: IfExists) -> bool:
    if if_exists not in ("return", "raise"):
        raise ValueError(f"if_exists must be 'return' or 'raise', not {if_exists!r}")
    return if_exists == "raise"
