"""The blocking way to act on stored runs."""

import asyncio
import contextlib
import math
import operator
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar, Unpack

from tplqueue._client.bulk import BETWEEN_BATCHES, act_on_all
from tplqueue._client.search import RunFilter, Search
from tplqueue._client.store import Store, canonical_id, find_root, not_found
from tplqueue._client.viewer import Viewer
from tplqueue._graph.options import aware
from tplqueue._ledger import dead_letters
from tplqueue._ledger.outcomes import status_of
from tplqueue._ledger.pauses import set_pause
from tplqueue._ledger.transitions import CANCEL_BATCH, DEAD_STAGES, Ledger
from tplqueue._ledger.waiting import wake, wake_request
from tplqueue.contracts.errors import DuplicateKey, RunNotFound
from tplqueue.contracts.rows import JobRow, NewRun, Stage

T = TypeVar("T")

_UNFINISHED = ("unfinished", "waiting", "running", "cancelling")
_TAKEOVER = 2.0  # seconds after which workers finish a cancel that its client has left


class Admin(Viewer):
    """The part of a `Client` that changes what is stored already."""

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
                time.sleep(BETWEEN_BATCHES)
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

    def retry(self, run_id: str) -> None:
        """Run a dead letter's failed and skipped jobs again, with fresh budgets, at the back of its lane."""
        self._act(run_id, _retry)

    def drop(self, run_id: str) -> None:
        """Delete a dead letter, and free its key."""
        self._act(run_id, lambda ledger, root: dead_letters.drop(ledger, [_dead(root)]))

    def retry_all(self, **where: Unpack[RunFilter]) -> int:
        """Retry the dead letters that match, in the order of their enqueues, and return how many.

        A singleton whose key is taken is left as it is.
        """
        return act_on_all(self._store, self._search(where, "retried", "failed"), _retry_each)

    def drop_all(self, *, as_of: datetime | None = None, **where: Unpack[RunFilter]) -> int:
        """Delete the dead letters that match, and return how many. `as_of` spares those that have died since then."""
        latest = math.inf if as_of is None else aware(as_of, "as_of").timestamp()

        def drop_each(ledger: Ledger, roots: list[JobRow]) -> int:
            dead_letters.drop(ledger, seen := [root for root in roots if (root.finished_at or 0) <= latest])
            return len(seen)

        return act_on_all(self._store, self._search(where, "dropped", "failed"), drop_each)

    def cancel_all(self, **where: Unpack[RunFilter]) -> int:
        """Cancel the unfinished runs that match, and return how many."""
        search, large = self._search(where, "cancelled", *_UNFINISHED), set[str]()

        def cancel_each(ledger: Ledger, roots: list[JobRow]) -> int:
            count = sum(_cancel(ledger, root) for root in roots)
            large.update(root.run_id for root in roots if root.size > CANCEL_BATCH)
            return count

        count = act_on_all(self._store, search, cancel_each, backwards=True)  # or a lane's next run could start
        for run_id in large:
            cancel_if_there(self, run_id)
        return count

    def wake_all(self, **where: Unpack[RunFilter]) -> int:
        """Wake the unfinished runs that match, and return how many."""
        search = self._search(where, "woken", *_UNFINISHED)
        return act_on_all(self._store, search, lambda ledger, roots: sum(wake(ledger, root) for root in roots))

    def _search(self, where: RunFilter, verb: str, *states: Any) -> Search:
        search = Search(where | {"state": where.get("state") or states[0]}, self.queue)
        if search.state not in states:
            raise ValueError(f"only {states[0]} runs can be {verb}, and not those that are {search.state}")
        return search

    def pause(self, payload_id: str | None = None) -> bool:
        """Have no worker start the queue's jobs, or those of one payload id. Return False if that was so already."""
        with self._store.transaction() as transaction:
            return set_pause(transaction, self.queue, payload_id, True)

    def resume(self, payload_id: str | None = None) -> bool:
        """End the pause of the queue, or that of one payload id. Return False if there was none."""
        with self._store.transaction() as transaction:
            return set_pause(transaction, self.queue, payload_id, False)


store_of: Callable[[Admin], Store] = operator.attrgetter("_store")


def _cancel(ledger: Ledger, root: JobRow) -> bool:
    return ledger.cancel(root.run_id, _TAKEOVER)


def _retry(ledger: Ledger, root: JobRow) -> None:
    if (holder := dead_letters.retake_key(ledger, _dead(root))) is not None:
        raise DuplicateKey(str(root.key), holder)
    dead_letters.retry(ledger, [root])


def _retry_each(ledger: Ledger, roots: list[JobRow]) -> int:
    if free := [root for root in roots if root.stage in DEAD_STAGES and not dead_letters.retake_key(ledger, root)]:
        dead_letters.retry(ledger, free)
    return len(free)


def _dead(root: JobRow) -> JobRow:
    if root.stage not in DEAD_STAGES:
        state = "unfinished" if root.finished_at is None else status_of(root)
        raise ValueError(f"run {root.run_id} is {state}, and only a dead letter can be retried or dropped")
    return root


def cancel_if_there(admin: Admin, run_id: str) -> None:
    """Cancel a run, unless it has been deleted."""
    with contextlib.suppress(RunNotFound):
        admin.cancel(run_id)
