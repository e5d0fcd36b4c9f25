"""The state of a stored run, and why a job is not running. Every view gets its answer here."""

import functools
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import get_args

import attrs

from tplqueue._client.info import LimitInfo, Obstacle, RunState, Wait
from tplqueue._client.presence import workers
from tplqueue._graph.job import moment
from tplqueue._graph.permits import UNGROUPED
from tplqueue._ledger.lease_terms import lease_end
from tplqueue._ledger.limit_state import LimitState
from tplqueue._ledger.notes import notes_of
from tplqueue._ledger.pauses import read_pauses
from tplqueue._ledger.transitions import DEAD_STAGES, HELD_STAGES, Ledger
from tplqueue.contracts.cache import NO_LIMIT, Transaction
from tplqueue.contracts.rows import JobRow, Stage

_UNSUCCESSFUL: dict[Stage, RunState] = {Stage.CANCELLED: "cancelled", **dict.fromkeys(DEAD_STAGES, "failed")}
_SAMPLE = 50
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()  # a delay may be longer than a datetime can tell
_GRAVEST_FIRST = get_args(Obstacle)


def is_running(row: JobRow, now: float) -> bool:
    """Whether a worker holds a job and, for all that the cache can tell, is alive."""
    return row.stage in HELD_STAGES and now <= lease_end(row)


def unfinished_state(root: JobRow, has_running_job: bool) -> RunState:
    return "cancelling" if root.cancelled else "running" if has_running_job else "waiting"


def future(time: float | None) -> datetime | None:
    return moment(time and min(time, _LATEST))


class Obstacles:
    """What holds a queue's jobs back, as one transaction sees it."""

    def __init__(self, transaction: Transaction, queue: str) -> None:
        self._transaction, self._queue = transaction, queue
        self.now, self.workers = transaction.now(), workers(transaction, queue)
        self._heads: dict[str, str | None] = {}
        self.handled = {payload_id for worker in self.workers for payload_id in worker.payload_ids}
        self.pauses = read_pauses(transaction, queue)
        self._limits = LimitState(transaction)
        self._declared = self._limits.declared()
        self._blocked = {
            (payload_id, group): name
            for (name, group), waiting_queue, payload_ids in self._limits.blocked()
            if waiting_queue == queue and name in self._declared
            for payload_id in payload_ids
        }

    def of_run(self, root: JobRow) -> tuple[RunState, Wait | None]:
        """Return a run's state, and what it waits for."""
        if root.finished_at is not None:
            return _UNSUCCESSFUL.get(root.stage, "succeeded"), None
        rows = self._telling_rows(root)
        is_busy = any(is_running(row, self.now) for row in rows)
        if (state := unfinished_state(root, is_busy)) != "waiting":
            return state, None if is_busy or self.workers else Wait(obstacle="worker", payload_id=root.payload_id)
        if root.size > 1 and not root.held and len(rows) == 1:
            # An unfinished run has a job that could go next, so this one has moved on since its root was read.
            latest = self._transaction.get([(root.run_id, 0)], lock=False)
            return "cancelling" if any(each.cancelled for each in latest) else "running", None
        waits = filter(None, (self.of(row, root) for row in rows))
        never = future(_LATEST)
        return "waiting", min(waits, key=lambda wait: (_GRAVEST_FIRST.index(wait.obstacle), wait.until or never))

    def _telling_rows(self, root: JobRow) -> list[JobRow]:
        """Return a run's root and its jobs that could go next, or of a large run enough to stand for those."""
        if root.size == 1:
            return [root]
        transaction, run_id = self._transaction, root.run_id
        stages = [Stage.BLOCKED] if root.held else [*HELD_STAGES, Stage.READY, Stage.DELAYED]
        rows = transaction.of_run(run_id, stages, _SAMPLE)
        if len(rows) == _SAMPLE and not root.held and not any(is_running(row, self.now) for row in rows):
            rows += transaction.of_run(run_id, HELD_STAGES, None)
            ready = (tally.payload_id for tally in transaction.tally(root.queue, run_id) if tally.stage is Stage.READY)
            like = attrs.evolve(root, stage=Stage.READY, pending=0)
            rows += [attrs.evolve(like, payload_id=payload_id or "") for payload_id in ready]
        return [root, *rows]

    def of(self, row: JobRow, root: JobRow) -> Wait | None:
        """Return why a job is not running, unless it is, or has ended."""
        if row.finished_at is not None or is_running(row, self.now):
            return None
        wait = functools.partial(Wait, payload_id=row.payload_id)
        if root.held:
            head = None if root.lane is None or root.has_turn else self._head(root.lane)
            if head not in (None, root.run_id):
                return wait(obstacle="lane", behind=head)
            if (start := root.due_at if root.stage is Stage.DELAYED else Ledger.start_of(root)) and start > self.now:
                return wait(obstacle="delay", until=future(start))
        if row.pending and (self.workers or not root.held):
            return wait(obstacle="dependency")
        if row.stage is Stage.DELAYED and (row.due_at or 0) > self.now:
            why = notes_of(row).get("delayed_by")
            return wait(obstacle=why or "delay", until=future(row.due_at), is_retry=why is None)
        limit = self._blocked.get((row.payload_id, row.group or UNGROUPED)) or self._blocked.get((row.payload_id, ""))
        obstacle = self._of_ready(row) or ("slot" if limit is None else "limit")
        return wait(obstacle=obstacle, limit=limit if obstacle == "limit" else None)

    def _of_ready(self, row: JobRow) -> Obstacle | None:
        if self.pauses.stop(row.payload_id):
            return "pause"
        if not self.workers or row.stage in HELD_STAGES:
            return "worker"
        return None if row.payload_id in self.handled else "handler"

    def _head(self, lane: str) -> str | None:
        if lane not in self._heads:
            self._heads[lane] = next((root.run_id for root in self._transaction.lane_heads(self._queue, [lane])), None)
        return self._heads[lane]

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
        return self._transaction.tally_groups(self._queue, NO_LIMIT)
