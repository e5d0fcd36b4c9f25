"""A worker's record of being alive, and the retention that goes with it, in a transaction apart from its jobs."""

import json
import math
import os
import socket

from tplqueue._client.store import Store
from tplqueue._ledger.limit_state import declare
from tplqueue._ledger.retention import prune
from tplqueue._worker.agenda import AT_ONCE
from tplqueue._worker.job_source import JobSource
from tplqueue._worker.options import WorkerOptions
from tplqueue.contracts.cache import ALL_QUEUES, MarkKind, Transaction

_SHORTEST_PRESENCE = 6.0
_PULSES_A_PRUNE = 5
_TRACE = 24 * 3600  # seconds for which a worker that has died can still be told of


class Heartbeat:
    """Keeps the worker's mark from expiring, and deletes what has expired."""

    def __init__(self, store: Store, source: JobSource, slots: float, options: WorkerOptions) -> None:
        self.due = self._announce_at = self._prune_at = AT_ONCE
        self._store = store
        self._source = source
        self._about: dict[str, object] = {}
        self._slots = None if slots == math.inf else int(slots)
        self._options = options
        self._presence = max(options.lease, _SHORTEST_PRESENCE)

    @property
    def has_begun(self) -> bool:
        return self.due != AT_ONCE

    def run(self, now: float, spared: float, *, paused: bool = False) -> None:
        """Do one round, and set `due` to the time for the next. Runs that ended since `spared` are kept."""
        self.due = now + min(self._options.pulse, self._presence / 6)
        intake = self._source.intake
        about: dict[str, object] = {"host": socket.gethostname(), "pid": os.getpid(), "slots": self._slots}
        about |= {"payload_ids": sorted(intake.handlers()), "stuck": self._source.stuck(now), "broken": intake.broken}
        about["paused"] = paused
        announce = now >= self._announce_at or about != self._about
        if not announce and now < self._prune_at:
            return
        with self._store.transaction() as transaction:
            if announce:
                self._mark(transaction, json.dumps(about | {"last_seen": transaction.now()}), takes_jobs=not paused)
            # Last, or two workers whose marks have expired could each sweep the one that the other is about to renew.
            more = prune(transaction, self._store.queue, self._options.keep_finished, spared)
        if announce:
            self._announce_at, self._about = now + self._presence / 3, about
        self._prune_at = now + min(_PULSES_A_PRUNE * self._options.pulse, self._options.keep_finished or math.inf)
        if more:
            self.due = self._prune_at = now

    def sign_off(self) -> None:
        """Take the worker off the record, if it is on it."""
        if self._announce_at != AT_ONCE:
            with self._store.cache.transaction() as transaction:
                self._mark(transaction, None, takes_jobs=False)

    def _mark(self, transaction: Transaction, about: str | None, *, takes_jobs: bool) -> None:
        queue, worker_id = self._store.queue, self._store.identity.id
        until = transaction.now() + self._presence
        lifetimes: dict[MarkKind, float] = {"worker": until, "seen": until + _TRACE}
        for kind, expires_at in lifetimes.items():
            old = transaction.marks(queue, kind, worker_id).get(worker_id)
            transaction.swap_mark(queue, kind, worker_id, old, about, expires_at)
        if limits := {limit for each in self._source.intake.limits.values() for limit in each}:
            declare(transaction, worker_id, self._slots, limits if takes_jobs else (), until)
            transaction.sweep_marks(ALL_QUEUES, 100)
