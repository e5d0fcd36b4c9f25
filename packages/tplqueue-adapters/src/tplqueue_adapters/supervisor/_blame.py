"""Which of a process's jobs are stuck, and what each is charged when the process ends. Pure functions."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from tplqueue_adapters.supervisor._table import RunningJob


@attrs.frozen
class Overdue:
    """The jobs that should have returned by now, less those that are only held up by another."""

    guilty: Sequence[RunningJob] = ()
    suspects: Sequence[RunningJob] = ()
    """One of these may be holding up the rest, and nothing shows which."""

    def __iter__(self) -> Iterator[RunningJob]:
        return iter([*self.guilty, *self.suspects])


def due_at(job: RunningJob) -> float:
    """Return when a job was to stop."""
    return min(job.started_at + job.timeout, job.called_off_at)


def find_overdue(jobs: Sequence[RunningJob], now: float, settled: float, *, frozen: bool, blocker: int) -> Overdue:
    """Judge the jobs of a process whose loop has dealt with all that was due by `settled`.

    If the loop is `frozen`, `blocker` is the place of the job that blocks it, or 0 if that is not known.
    """
    guilty = [job for job in jobs if due_at(job) < settled]
    suspects = [job for job in jobs if frozen and settled <= due_at(job) < now and blocker in (0, job.place)]
    return Overdue([*guilty, *suspects]) if len(suspects) == 1 else Overdue(guilty, suspects)


class _EveryJob(frozenset[str]):
    def __contains__(self, _: object) -> bool:
        return True


def charges(jobs: Sequence[RunningJob], overdue: Overdue, *, by_accident: bool) -> dict[str, Any]:
    """Return the keywords for `WorkerLeases.release`.

    A lost lease costs no attempt, and after two a job runs alone, which shows whether it is the cause.
    """
    timed_out = {
        job.id: f"job {job.name!r} timed out after {job.timeout:g} s, and was ended with its process"
        for job in overdue.guilty
        if job.started_at + job.timeout <= job.called_off_at
    }
    if by_accident and not jobs:  # it may have died of reading a job's inputs, or of storing its result
        return {"running": _EveryJob(), "timed_out": {}}
    lost = {job.id for job in (jobs if by_accident else overdue.suspects)}
    return {"running": lost - timed_out.keys(), "timed_out": timed_out}
