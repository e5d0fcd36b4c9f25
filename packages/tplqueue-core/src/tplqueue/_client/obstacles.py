"""Why a stored job is not running. Every view gets its answer here."""

from collections.abc import Mapping

from tplqueue._client.info import LimitInfo, Obstacle, WorkerInfo
from tplqueue._graph.permits import UNGROUPED
from tplqueue._ledger.limit_state import LimitState
from tplqueue._ledger.pauses import read_pauses
from tplqueue._ledger.transitions import HELD_STAGES
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import JobRow, Stage


class Obstacles:
    """What holds a queue's jobs back, as one transaction sees it."""

    def __init__(self, transaction: Transaction, queue: str, workers: tuple[WorkerInfo, ...]) -> None:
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
            return "delay"
        if self.pauses.stop(row.payload_id):
            return "pause"
        if row.payload_id not in self.handled:
            return "handler"
        return "slot" if self.limit_on(row) is None else "limit"

    def limits(self, ready: Mapping[str, int]) -> tuple[LimitInfo, ...]:
        """Describe the cache's limits, given the queue's counts of ready jobs by payload id."""
        held_back = {(name, payload_id) for (payload_id, _), name in self._blocked.items()}
        return tuple(
            LimitInfo(
                limit=limit,
                running=self._limits.permits.of((name, "")).held,
                waiting=sum(count for payload_id, count in ready.items() if (name, payload_id) in held_back),
            )
            for name, limit in sorted(self._declared.items())
        )
