"""What the pages show, read through one client for each queue. Every call blocks."""

import contextlib
import functools
from datetime import datetime
from typing import Any

import attrs

from tplqueue import Client, Failure, Kernel, RunNotFound, RunSummary
from tplqueue.contracts import Cache
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.dashboard._graph import draw
from tplqueue_adapters.dashboard._history import History
from tplqueue_adapters.schedules import read_schedules

MOST_LISTED = 500
_MOST_ERRORS = 20
_TRACEBACK_IN_LIST = 4_000


class Fleet:
    """Every queue of one cache."""

    def __init__(self, cache: Cache, kernel: Kernel) -> None:
        self._name = repr(cache)
        self._client_of = functools.cache(functools.partial(Client, cache, kernel=kernel, create=False))
        self.client = self._client_of("default")
        """For calls that take a run's id, or that are about no one queue."""
        self._history = History()
        # A dead letter never changes. If it is retried and fails again, it has ended at another time.
        self._cause = functools.lru_cache(2 * MOST_LISTED)(self._read_cause)

    def _clients(self, only: str = "") -> list[Client]:
        return [self._client_of(name) for name in self.client.queues() if only in ("", name)]

    @without_migrating()
    def overview(self) -> dict[str, object]:
        """Return each queue's counts, workers and schedules."""
        queues = [
            attrs.asdict(client.statistics())
            | {"name": client.queue, "schedules": [attrs.asdict(state) for state in read_schedules(client)]}
            for client in self._clients()
        ]
        return {"cache": self._name, "now": self.client.now(), "queues": queues}

    @without_migrating()
    def chart(self) -> dict[str, object]:
        """Return how many runs have ended lately."""
        now = self.client.now().timestamp()
        return self._history.update(self._clients(), now)

    def _runs(self, state: Any, queue: str, limit: int) -> list[RunSummary]:
        runs = [run for client in self._clients(queue) for run in client.runs(state, limit)]
        runs.sort(key=lambda run: -run.finished_at.timestamp() if run.finished_at else run.enqueued_at.timestamp())
        return runs[:limit]

    @without_migrating()
    def runs(self, state: str, queue: str, limit: int) -> list[dict[str, object]]:
        """List the runs in one state, of one queue or of all. A dead letter comes with its first error."""
        listed = []
        for run in self._runs(state, queue, limit):
            with contextlib.suppress(RunNotFound):  # dropped just now
                cause = self._cause(run.id, run.finished_at) if state == "failed" else {}
                listed.append(attrs.asdict(run) | cause)
        return listed

    def _read_cause(self, run_id: str, _: datetime | None) -> dict[str, object]:
        errors = self.client.info(run_id).errors
        if not errors:  # retried just now
            return {}
        error = _error(errors[0])
        if len(error["traceback"]) > _TRACEBACK_IN_LIST:
            error["traceback"] = "…" + error["traceback"][-_TRACEBACK_IN_LIST:]
        return {"error": error}

    @without_migrating()
    def run(self, run_id: str) -> dict[str, object] | None:
        """Describe a run and its graph, if it exists."""
        try:
            run, jobs = self.client.info(run_id), self.client.jobs(run_id, outline=True)
        except RunNotFound:
            return None
        fields = ("id", "queue", "name", "status", "counts", "lane", "priority", "key", "enqueued_at", "finished_at")
        final = {failure.job_id: failure for failure in run.errors}
        errors = [_error(failure) | {"final": True} for failure in list(final.values())[:_MOST_ERRORS]]
        errors += [_error(job.error) for job in jobs if job.error and not job.status.finished]
        return {name: getattr(run, name) for name in fields} | {
            "boxes": draw(run, jobs),
            "listed": len(jobs),
            "errors": errors[:_MOST_ERRORS],
        }


def _error(failure: Failure) -> dict[str, Any]:
    traceback = getattr(failure.error, "traceback", "")
    return {"job_id": failure.job_id, "name": failure.name, "summary": str(failure.error), "traceback": traceback}
