"""Renewing and releasing processes' leases, on threads, so that a slow store never holds up the supervisor."""

import functools
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from tplqueue import CacheError, CacheUnavailable, Client, WorkerLeases
from tplqueue_adapters.supervisor._blame import Blame
from tplqueue_adapters.supervisor._child import Child
from tplqueue_adapters.supervisor._messages import QueueTerms
from tplqueue_adapters.supervisor._store import PluginStore, Store

_LONGEST_GAP = 1.0  # seconds between renewals, which are also how a cancel is noticed
_RETRY = 0.25
_SHORTEST_TRYING = 60.0

log = logging.getLogger("tplqueue.worker")


class Leases:
    """Acts in the store for processes that cannot."""

    def __init__(self, store: Store | PluginStore) -> None:
        self.store = store
        self._blame = Blame()
        self._renewing: dict[str, threading.Thread] = {}
        self._releasing: list[threading.Thread] = []

    def keep(self, child: Child, now: float) -> None:
        """Renew the leases of a process while a job holds its GIL."""
        self._renewing = {worker: thread for worker, thread in self._renewing.items() if thread.is_alive()}
        for queue in child.queues:
            gap = min(queue.lease / 6, _LONGEST_GAP)
            if child.gil_held_for(now) > gap and queue.worker_id not in self._renewing:
                self._renewing[queue.worker_id] = _start(self._renew, child, queue, gap)

    def _renew(self, child: Child, queue: QueueTerms, gap: float) -> None:
        try:
            cancelled = self.store.ask(queue.name, functools.partial(_renew_all, queue.worker_id))
            child.cancels = dict.fromkeys(cancelled, time.monotonic()) | child.cancels
        except CacheError as error:
            log.warning("cannot renew the leases of process %d, in which a job holds the GIL: %s", child.pid, error)
            gap = _LONGEST_GAP
        time.sleep(gap)

    def free(self, child: Child, *, by_accident: bool) -> None:
        """Release the leases of a process that has ended."""
        self._releasing = [thread for thread in self._releasing if thread.is_alive()]
        charges = self._blame.charges(child.jobs, child.overdue, by_accident=by_accident)
        for queue in child.queues:
            question = functools.partial(charges.release, queue.worker_id, child.cause_of_death())
            self._releasing.append(_start(self._release, child.pid, queue, question))

    def _release(self, pid: int, queue: QueueTerms, question: Callable[[Client], None]) -> None:
        give_up_at = time.monotonic() + max(queue.lease, _SHORTEST_TRYING)
        while True:
            try:
                self.store.ask(queue.name, question)
            except CacheError as error:
                if isinstance(error, CacheUnavailable) and time.monotonic() < give_up_at:
                    time.sleep(_RETRY)
                    continue
                log.warning("the jobs of process %d will be free only when their leases end: %s", pid, error)
            return

    def close(self, patience: float) -> None:
        """Wait a little for the releases that are under way."""
        deadline = time.monotonic() + patience
        for thread in self._releasing:
            thread.join(max(0, deadline - time.monotonic()))
        if any(thread.is_alive() for thread in self._releasing):
            log.warning("the cache does not answer, so the last jobs will be free only when their leases end")
        self.store.close()


def _renew_all(worker_id: str, client: Client) -> set[str]:
    return WorkerLeases(client, worker_id).renew()


def _start(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="tplqueue-leases", daemon=True)
    thread.start()
    return thread
