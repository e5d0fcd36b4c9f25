"""A project's store, as its producers see it: an insert shares the fate of the caller's transaction."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import attrs
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from tplqueue import CacheUnavailable
from tplqueue.contracts import Cache, NewRun, Transaction
from tplqueue_adapters.django._databases import in_transaction, outbox_databases
from tplqueue_adapters.django._outbox import Outbox

log = logging.getLogger("tplqueue.django")


@attrs.frozen
class _Uncommitted:
    """An `on_commit` callback. Django drops it at a rollback, even of a savepoint, so it also tells what is pending."""

    cache: "ProjectCache"
    runs: Sequence[NewRun]
    outbox: Outbox | None

    def __call__(self) -> None:
        if self.outbox is not None:
            try:
                self.outbox.forward(self.cache.store)
            except Exception:  # the caller's commit stands, and so does the job
                log.warning("could not forward the outbox after a commit; a worker will", exc_info=True)


class ProjectCache(Cache):
    """Wraps `store`. `inside` has the aliases of the databases that hold it; any other goes through its outbox."""

    def __init__(self, store: Cache, backend: str, database: str, inside: frozenset[str]) -> None:
        self._store = store
        self._backend = backend
        self._database = database
        self._inside = inside
        self._migrated: set[str] = set()

    @property
    def store(self) -> Cache:
        return self._store

    def open(self, *, create: bool) -> None:
        self.store.open(create=create)

    def close(self) -> None:
        self.store.close()

    def transaction(self) -> AbstractContextManager[Transaction]:
        return self.store.transaction()

    def watch(self, queue: str, wake: Callable[[], None]) -> AbstractContextManager[object]:
        return self.store.watch(queue, wake)

    def __repr__(self) -> str:
        return repr(self._store)

    def insert(self, runs: Sequence[NewRun], connection: object = None) -> list[str]:
        database = self.connection_for(connection)
        if not in_transaction(database):
            if any(run.rows[0].lane is not None or run.rows[0].key is not None for run in runs):
                self.forward()  # or this could overtake a run that was committed before it
            return self.store.insert(runs)
        outbox = None if database.alias in self._inside else Outbox(self._backend, database.alias)
        ids = self.store.insert(runs, database) if outbox is None else outbox.add(runs, self.store)
        if database.in_atomic_block:  # Django announces no other commit, so there the outbox waits for a worker
            database.on_commit(_Uncommitted(self, runs, outbox))
        return ids

    def connection_for(self, given: Any = None) -> BaseDatabaseWrapper:
        """Return the connection that was named, or else one that is in a transaction, the store's own first."""
        if given is not None:
            alias = given if isinstance(given, str) else getattr(given, "alias", None)
            if not isinstance(alias, str) or alias not in connections.settings:
                raise TypeError(f"connection= takes one of Django's connections or its alias, not {given!r}")
            return connections[alias]
        if not in_transaction(own := connections[self._database]) and len(connections.settings) > 1:
            for alias in outbox_databases():
                if in_transaction(connections[alias]):
                    return connections[alias]
        return own

    def in_transaction(self) -> bool:
        """Whether the caller has a transaction for an insert to join."""
        return in_transaction(self.connection_for())

    def outboxes(self) -> Iterator[Outbox]:
        """Yield the outboxes that have their table."""
        for alias in outbox_databases():
            if alias not in self._inside:
                outbox = Outbox(self._backend, alias)
                with self._passing_over(alias):
                    if alias in self._migrated or outbox.has_table():
                        self._migrated.add(alias)
                if alias in self._migrated:
                    yield outbox

    @contextlib.contextmanager
    def _passing_over(self, alias: str) -> Iterator[None]:
        """One database that is down must not hold up the jobs of the others."""
        try:
            yield
        except Exception as error:
            log.warning("cannot reach the outbox in the database %r: %s", alias, error)
            if not in_transaction(connections[alias]):
                connections[alias].close()

    def forward(self) -> None:
        """Forward what has been committed to the outboxes, as far as this thread can tell."""
        for outbox in self.outboxes():
            if not in_transaction(connections[outbox.database]):
                with self._passing_over(outbox.database):
                    outbox.forward(self.store)

    def uncommitted(self, run_id: str) -> NewRun | None:
        """Return a run that this thread has enqueued in a transaction that is still open."""
        for connection in connections.all(initialized_only=True):
            for _, callback, *_ in reversed(connection.run_on_commit):
                if isinstance(callback, _Uncommitted) and callback.cache is self:
                    for run in callback.runs:
                        if run.rows[0].run_id == run_id:
                            return run
        return None

    def waiting(self, run_id: str) -> NewRun | None:
        """Return a run that this thread can see, and that has not reached the store."""
        if (run := self.uncommitted(run_id)) is not None:
            return run
        return next(filter(None, (outbox.find(run_id) for outbox in self.outboxes())), None)

    def why_stuck(self, run_id: str) -> str | None:
        """Say why waiting here for a run that has not reached the store would be in vain, if it would."""
        return None if self.uncommitted(run_id) is None else "before this transaction commits"

    def withdraw(self, run_id: str, cancel: Callable[[], object]) -> None:
        """Cancel a run that is not in the store yet, as soon as it is. Its transaction is the one that is open."""
        if not in_transaction(connection := self.connection_for()):
            raise CacheUnavailable(f"run {run_id} cannot be cancelled until it can be forwarded to {self!r}")
        connection.on_commit(cancel)

    def visiting(self) -> AbstractContextManager[object]:
        """Return what to hold while looking for a run, on whichever thread."""
        return contextlib.nullcontext()
