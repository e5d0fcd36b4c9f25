"""What the pages show of whole queues, read through one client for each. Every call blocks."""

import functools
from datetime import datetime
from typing import Any

import attrs

from tplqueue import Client, Kernel, RunInfo, RunNotFound
from tplqueue.contracts import Cache
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.dashboard._filters import Filter
from tplqueue_adapters.dashboard._history import History
from tplqueue_adapters.schedules import ScheduleState, read_schedules

_OVERDUE = 60
_OLDEST_WAITING = 200
_MOST_LANES = 10


class Fleet:
    """Every queue of one cache."""

    def __init__(self, cache: Cache, kernel: Kernel) -> None:
        self._cache = cache
        self.client_of = functools.lru_cache(1_000)(functools.partial(Client, cache, kernel=kernel, create=False))
        self.client = self.client_of("default")
        """For calls that take a run's id or a filter, or that are about no one queue."""
        self._history = History()

    def _clients(self) -> list[Client]:
        return [self.client_of(name) for name in self.client.queues()]

    def where(self, given: Filter) -> dict[str, Any]:
        """Return a filter as a client takes it."""
        where = dict(given)
        return where if "queues" in where else where | {"queues": self.client.queues()}

    @without_migrating()
    def overview(self) -> dict[str, object]:
        """Return each queue's counts, workers, pauses and limits."""
        self._cache.open(create=False)  # or SQLite would go on reading a file that has been deleted or replaced
        queues = [attrs.asdict(client.statistics()) | {"name": client.queue} for client in self._clients()]
        return {"cache": repr(self._cache), "now": self.client.now(), "queues": queues}

    @without_migrating()
    def chart(self) -> dict[str, object]:
        """Return how many runs have ended lately."""
        now = self.client.now().timestamp()
        return self._history.update(self._clients(), now)

    @without_migrating()
    def schedules(self) -> list[dict[str, object]]:
        """List the schedules, each with its last run if that is still stored."""
        now = self.client.now()
        return [_schedule(client, state, now) for client in self._clients() for state in read_schedules(client)]

    @without_migrating()
    def lanes(self) -> list[dict[str, object]]:
        """List the lanes in which runs have waited longest for their turn, each with the run that they wait behind."""
        lanes = []
        for client in self._clients():
            firsts: dict[str, datetime] = {}
            for run in client.find(_OLDEST_WAITING, oldest_first=True, state="waiting").runs:
                if run.wait and run.wait.behind:
                    firsts.setdefault(run.wait.behind, run.enqueued_at)
            for head_id, since in list(firsts.items())[:_MOST_LANES]:
                try:
                    head = client.info(head_id)
                except RunNotFound:
                    continue
                behind = client.count(lane=head.lane, state="unfinished") - (head.finished_at is None)
                lanes.append({"queue": client.queue, "head": _brief(head), "behind": behind, "since": since})
        return lanes


def _schedule(client: Client, state: ScheduleState, now: datetime) -> dict[str, object]:
    late = (now - (state.next_occasion or now)).total_seconds()
    last_run = (run := state.last_run(client)) and _brief(run)
    return attrs.asdict(state) | {"queue": client.queue, "overdue": late > _OVERDUE and late, "last_run": last_run}


def _brief(run: RunInfo) -> dict[str, Any]:
    fields = ("id", "name", "state", "wait", "cause", "cancel_reason", "lane", "enqueued_at", "finished_at")
    return {name: getattr(run, name) for name in fields}
