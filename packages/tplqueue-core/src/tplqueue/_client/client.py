"""The blocking way to enqueue into a cache."""

import asyncio
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Unpack

from tplqueue._client.admin import Admin
from tplqueue._client.info import CursorMove
from tplqueue._client.store import Store
from tplqueue._client.submission import IfExists, aprepare, find_room, insert, move_cursor, prepare
from tplqueue._client.tokens import obey
from tplqueue._dispatch.deadlock import in_job_of
from tplqueue._frontend.token import CancelToken
from tplqueue._graph.identity import QueueIdentity
from tplqueue._graph.options import DEFAULT_LANE, RootOptions
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.cache import Cache
from tplqueue.contracts.values import Duration, label

CAPACITY = 1_000_000
KEEP_KEYS = timedelta(days=30)


class Client(Admin):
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
        kernel = Kernel() if kernel is None else kernel
        super().__init__(Store(cache, queue, kernel, QueueIdentity(), serializer, capacity, keep_keys, create))

    def __repr__(self) -> str:
        return f"<Client {self.queue!r} on {self._store.cache!r}>"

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
        With `if_exists="replace"` a run that has the key and has not started is cancelled for this one.
        With `connection` it joins the caller's transaction instead. A `cursor` moves in the same transaction, or else
        `CursorMoved` is raised and nothing is stored.
        """
        return self.enqueue_many(
            (root,), connection=connection, if_exists=if_exists, cursor=cursor, token=token, **options
        )[0]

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
        if connection is not None and (cursor is not None or token is not None):
            raise ValueError("connection= cannot go with cursor= or token=, which act outside the caller's transaction")
        store = self._store
        with prepare(store, roots, if_exists, token, options, connection is not None) as submission:
            stored = insert(store, submission.runs, not in_job_of(store.identity), connection, cursor)
        ids = submission.conclude(stored, committed=connection is None)
        if token is not None:
            obey(token, ids, store.cache, self)
        return ids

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
        store, bounded = self._store, not in_job_of(self._store.identity)
        with await aprepare(store, roots, if_exists, None, options, connection is not None) as submission:
            runs = submission.runs
            if connection is None or not runs:
                stored = await asyncio.to_thread(insert, store, runs, bounded)
            else:
                if not store.is_open:
                    await asyncio.to_thread(store.opened)
                if bounded and not store.capacity.spend(runs):
                    await asyncio.to_thread(find_room, store, runs)
                stored = await store.cache.insert_async(runs, connection)
        return submission.conclude(stored, committed=connection is None)

    def cursors(self) -> dict[str, str]:
        """Return the queue's cursors by name."""
        with self._store.transaction() as transaction:
            return transaction.marks(self.queue, "cursor")

    def cursor(self, name: str) -> str | None:
        """Return one cursor's value, if it exists."""
        with self._store.transaction() as transaction:
            return transaction.marks(self.queue, "cursor", name := label(name, "a cursor's name")).get(name)

    def move_cursors(self, *moves: CursorMove) -> list[bool]:
        """Move cursors with no enqueue, in one transaction, and return for each whether it held its old value."""
        with self._store.transaction() as transaction:
            in_lock_order = sorted(enumerate(moves), key=lambda placed: placed[1].name)
            moved = {place: move_cursor(transaction, self.queue, move) for place, move in in_lock_order}
        return [moved[place] for place in range(len(moves))]


def client_of(store: Store) -> Client:
    """Return a client that shares a cache queue's store."""
    client = Client.__new__(Client)
    Admin.__init__(client, store)
    return client
