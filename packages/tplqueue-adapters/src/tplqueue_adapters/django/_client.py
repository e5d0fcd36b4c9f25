"""A client that joins Django's transactions, and also finds the runs that have not yet reached the store."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, TypeVar, cast

from asgiref.sync import sync_to_async

from tplqueue import Client, Kernel, RunNotFound
from tplqueue.contracts import Duration, NewRun
from tplqueue_adapters.django._cache import ProjectCache
from tplqueue_adapters.django._outbox import stored_as

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_POLL = 0.02


def _finding(method: Callable[..., T]) -> Callable[..., T]:
    @functools.wraps(method)
    def read(self: "ProjectClient", /, run_id: str, *arguments: Any, **options: Any) -> T:
        return self.read(run_id, lambda client, found: method(client, found, *arguments, **options))

    return read


def _visiting(method: F) -> F:
    @functools.wraps(method)
    def visit(self: "ProjectClient", /, *arguments: Any, **options: Any) -> Any:
        with self._cache.visiting():
            return method(self, *arguments, **options)

    return cast(F, visit)


class ProjectClient(Client):
    """Its enqueues need no `connection=`."""

    def __init__(self, cache: ProjectCache, queue: str, fifo: bool, *, kernel: Kernel, **options: Any) -> None:
        super().__init__(cache, queue, kernel=kernel, **options)
        self._cache = cache
        self._kernel = kernel
        self._forced: dict[str, Any] = {"lane": "default"} if fifo else {}
        self._plain = Client(cache, queue, kernel=kernel, **options)

    def enqueue_many(self, roots: Iterable[object], *, connection: object = None, **options: Any) -> list[str]:
        can_join = connection is None and options.get("cursor") is None and options.get("token") is None
        # With no connection a replacement would not go through `insert`, and so could overtake the outbox.
        if can_join and (options.get("if_exists") == "replace" or self._cache.in_transaction()):
            connection = self._cache.connection_for()
        return super().enqueue_many(roots, connection=connection, **options | self._forced)

    async def aenqueue_many(self, roots: Iterable[object], **options: Any) -> list[str]:
        # On the thread that has the caller's connections, and so its transaction if it has one.
        return await sync_to_async(self.enqueue_many)(roots, **options)

    @_visiting
    def read(self, run_id: str, ask: Callable[[Client, str], T]) -> T:
        """Return `ask(client, id)`, for a client that sees the run and the id that it has there."""
        with contextlib.suppress(RunNotFound):
            return ask(self._plain, run_id)
        if (run := self._waiting(run_id)) is None:  # but it may have been forwarded between the two looks
            return ask(self._plain, self._stored_as(run_id))
        with contextlib.closing(self._kernel.cache("memory://")) as scratch:
            scratch.open(create=True)
            scratch.insert([run])
            return ask(Client(scratch, run.rows[0].queue, kernel=self._kernel), run_id)

    info = _finding(Client.info)
    jobs = _finding(Client.jobs)
    data = _finding(Client.data)
    attempts = _finding(Client.attempts)

    @_visiting
    def result(self, run_id: str, timeout: Duration | None = None) -> Any:
        wait = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        deadline = time.monotonic() + (math.inf if wait is None else wait)
        while (found := self._settled(run_id)) is None:
            if (reason := self._cache.why_stuck(run_id)) is not None:
                raise TimeoutError(f"run {run_id} cannot start {reason}")
            if time.monotonic() >= deadline:
                raise TimeoutError(f"run {run_id} has not finished within {timeout!r}")
            time.sleep(_POLL)
        return super().result(found, None if timeout is None else round(max(0.0, deadline - time.monotonic()), 2))

    @_visiting
    def cancel(self, run_id: str) -> bool:
        if (found := self._settled(run_id)) is not None:
            return super().cancel(found)
        self._cache.withdraw(run_id, lambda: self.cancel(run_id))
        return True

    def wake(self, run_id: str, *, connection: object = None) -> bool:
        found = self._settled(run_id)
        waiting = None if found else self._waiting(run_id)
        if connection is None and (waiting is not None or self._cache.in_transaction()):
            connection = self._cache.connection_for()  # or the job could look before the commit, and snooze again
        client = self._plain if waiting is None else Client(self._cache, waiting.rows[0].queue, kernel=self._kernel)
        return client.wake(found or run_id, connection=connection)

    async def awake(self, run_id: str, *, connection: object = None) -> bool:
        return await sync_to_async(self.wake)(run_id, connection=connection)

    def _settled(self, run_id: str) -> str | None:
        """Return a run's id in the store, or `None` if it cannot be there yet."""
        if self._is_stored(run_id):
            return run_id
        if self._waiting(run_id) is not None:
            self._cache.forward()
            if self._waiting(run_id) is not None:
                return None
        return self._stored_as(run_id)

    def _is_stored(self, run_id: str) -> bool:
        try:
            self._plain.attempts(run_id, [])
        except RunNotFound:
            return False
        return True

    def _waiting(self, run_id: str) -> NewRun | None:
        return self._cache.waiting(run_id) if _could_be_an_id(run_id) else None

    def _stored_as(self, run_id: str) -> str:
        return stored_as(self._cache, run_id) if _could_be_an_id(run_id) else run_id


def _could_be_an_id(given: object) -> bool:
    """Ids come from URLs, and a NUL in one would fail the query instead of finding nothing."""
    return isinstance(given, str) and given.isalnum()
