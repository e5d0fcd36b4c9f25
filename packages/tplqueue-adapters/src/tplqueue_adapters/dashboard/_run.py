"""One run: its graph, its errors by cause, and the attempts and data of one of its jobs. Every call blocks."""

import functools
import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import attrs

from tplqueue import Client, Failure, JobInfo, RunInfo, RunNotFound
from tplqueue.contracts import cause_of
from tplqueue_adapters.caches import without_migrating
from tplqueue_adapters.dashboard._graph import draw, member, notability

_MOST_CAUSES = 20
_JOBS_A_CAUSE = 5
_LONGEST_DATA = 20_000
_LONGEST_PREVIEW = 200


class RunReader:
    """Payloads and results are read here alone, and only with `show_data`."""

    def __init__(self, client: Client, *, show_data: bool) -> None:
        self._client = client
        self._show_data = show_data
        # A payload may be large and never changes. A result comes only with a job's end.
        self._data = functools.lru_cache(2 * _MOST_CAUSES * _JOBS_A_CAUSE)(self._read_data)

    @without_migrating()
    def run(self, run_id: str, number: int | None) -> dict[str, object] | None:
        """Describe a run, if it exists, and its job of that number or else the one that matters most."""
        try:
            run, jobs = self._client.info(run_id), self._client.jobs(run_id, outline=True)
            job, causes = _chosen(run, jobs, number), self._causes(run, jobs)
            histories = self._client.attempts(run.id, [job.number])
            data = self._data(run.id, job.number, job.finished_at)
        except RunNotFound:
            return None
        return attrs.asdict(run, recurse=False, filter=attrs.filters.exclude("errors", "payloads", "progress")) | {
            "boxes": draw(run, jobs),
            "listed": len(jobs),
            "causes": causes,
            "job": member(job) | {"history": next(iter(histories), None), "data": data},
        }

    def _causes(self, run: RunInfo, jobs: Sequence[JobInfo]) -> dict[str, object]:
        """Group the errors, so that many of one kind hide no other. What failed the run comes first."""
        by_id, groups = {job.id: job for job in jobs}, defaultdict(list)
        for failure in run.errors:
            groups[cause_of(str(failure.error)), True].append(failure)
        for job in jobs:
            if job.error and not job.status.finished:
                groups[cause_of(str(job.error.error)), False].append(job.error)
        listed = [
            {
                "cause": cause,
                "final": final,
                "count": len(failures),
                "error": error_of(failures[0]),
                "jobs": [self._failed(each, by_id.get(each.job_id)) for each in failures[:_JOBS_A_CAUSE]],
            }
            for (cause, final), failures in list(groups.items())[:_MOST_CAUSES]
        ]
        return {"listed": listed, "left_out": len(groups) - len(listed)}

    def _failed(self, failure: Failure, job: JobInfo | None) -> dict[str, object]:
        data = job and self._data(job.run_id, job.number, job.finished_at)
        return {"name": failure.name, "number": job and job.number, "preview": data and data["preview"]}

    def _read_data(self, run_id: str, number: int, _: datetime | None) -> dict[str, str | None] | None:
        if not (self._show_data and (found := self._client.data(run_id, [number]))):
            return None
        return {
            "payload": _as_text(found[0].payload, 2, _LONGEST_DATA),
            "preview": _as_text(found[0].payload, None, _LONGEST_PREVIEW),
            "result": _as_text(found[0].result, 2, _LONGEST_DATA) if found[0].has_result else None,
        }


def _chosen(run: RunInfo, jobs: Sequence[JobInfo], number: int | None) -> JobInfo:
    culprit = run.errors[0].job_id if run.state == "failed" and run.errors else None
    return min(jobs, key=lambda job: (job.number != number, job.id != culprit, notability(job)))


def _as_text(value: object, indent: int | None, most: int) -> str:
    """Write data here, since a browser would round its large numbers."""
    try:
        text = json.dumps(value, indent=indent, ensure_ascii=False, default=repr)
    except TypeError:  # keys that JSON does not have
        text = repr(value)
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"


def error_of(failure: Failure) -> dict[str, Any]:
    """Return a failure as the page takes it."""
    return {"name": failure.name, "summary": str(failure.error), "traceback": getattr(failure.error, "traceback", "")}
