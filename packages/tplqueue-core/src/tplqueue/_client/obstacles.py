"""Why a stored job is not running. Every view gets its answer here."""

import functools
from collections.abc import Mapping

from tplqueue._client.info import LimitInfo, Obstacle, WorkerInfo
from tplqueue._graph.permits import UNGROUPED
from tplqueue._ledger.limit_state import LimitState
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.pauses import read_pauses
from tplqueue._ledger.transitions import HELD_STAGES
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import JobRow, Stage

_ALL = 2**62


class Obstacles:
    """What holds a queue's jobs back, as one transaction sees it."""

    def __init__(self, transaction: Transaction, queue: str, workers: tuple[WorkerInfo, ...]) -> None:
        self._transaction, self._queue = transaction, queue
        self.handled = {payload_id for worker in workers for payload_id in worker.payload_ids}
        self.pauses = read_pauses(transaction, queue)
        self._limits = LimitState(transaction)
        self._declared = self._limits.declared()
        self._blocked = {
            (payload_id, group): name
            for (name, group), waiting_queue, payload_ids in self._limits.blocked()
            if waiting_queue == queue and name in self._declared
            for payload_id in payload_ids
        }

    def limit_on(self, row: JobRow) -> str | None:
        """Return the name of the limit that holds back a ready job."""
        return self._blocked.get((row.payload_id, row.group or UNGROUPED)) or self._blocked.get((row.payload_id, ""))

    def of(self, row: JobRow, root: JobRow) -> Obstacle | None:
        if row.finished_at is not None or row.stage in HELD_STAGES:
            return None
        if row.pending:
            return "dependency"
        if root.held:
            return "delay" if root.stage is Stage.DELAYED else "lane"
        if row.stage is Stage.DELAYED:
            return notes_of(row).get("delayed_by") or "delay"
        if self.pauses.stop(row.payload_id):
            return "pause"
        if row.payload_id not in self.handled:
            return "handler"
        return "slot" if self.limit_on(row) is None else "limit"

    def limits(self, ready: Mapping[str, int]) -> tuple[LimitInfo, ...]:
        """Describe the cache's limits, given the queue's counts of ready jobs by payload id."""
        return tuple(
            LimitInfo(limit=limit, running=self._limits.permits.of((name, "")).held, waiting=self._waiting(name, ready))
            for name, limit in sorted(self._declared.items())
        )

    def _waiting(self, name: str, ready: Mapping[str, int]) -> int:
        """Count the jobs that a limit holds back. It is an upper bound if a held group has other ready jobs too."""
        blocked = [key for key, limit in self._blocked.items() if limit == name]
        jobs = sum(ready.get(each, 0) for each in {each for each, _ in blocked} if not self.pauses.stop(each))
        groups = {group for _, group in blocked}
        if not jobs or "" in groups:
            return jobs
        by_group = self._ready_by_group | {UNGROUPED: sum(ready.values()) - sum(self._ready_by_group.values())}
        return min(jobs, sum(by_group.get(group, 0) for group in groups))

    @functools.cached_property
    def _ready_by_group(self) -> dict[str, int]:
        return self._transaction.tally_groups(self._queue, _ALL)
