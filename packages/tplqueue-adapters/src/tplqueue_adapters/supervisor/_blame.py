"""Which of a process's jobs are stuck, and what each is charged when the process ends."""

import collections
from collections.abc import Iterator, Sequence

import attrs

from tplqueue import Client, WorkerLeases
from tplqueue_adapters.supervisor._table import RunningJob

_MOST_REMEMBERED = 1000


@attrs.frozen
class Overdue:
    """The jobs that should have returned by now, less those that are only held up by another."""

    guilty: Sequence[RunningJob] = ()
    suspects: Sequence[RunningJob] = ()
    """Each may be holding up the process, or be held up by any other job in it. Nothing shows which."""

    def __iter__(self) -> Iterator[RunningJob]:
        return iter([*self.guilty, *self.suspects])


def find_overdue(jobs: Sequence[RunningJob], now: float, settled: float, *, frozen: bool, blocker: int) -> Overdue:
    """Judge the jobs of a process whose loop has dealt with all that was due by `settled`.

    If the loop is `frozen`, `blocker` is the place of the job that blocks it, or 0 if that is not known.
    """
    guilty = [job for job in jobs if job.due_at < settled]
    late = [job for job in jobs if frozen and settled <= job.due_at < now and blocker in (0, job.place)]
    return Overdue([*guilty, *late]) if blocker or len(jobs) == 1 else Overdue(guilty, late)


@attrs.frozen
class Charges:
    """What is held against the jobs of a process that has ended, as `WorkerLeases.release` takes it."""

    lost: set[str] | None
    timed_out: dict[str, str]
    suspects: set[str]

    def release(self, worker_id: str, cause: str, client: Client) -> None:
        WorkerLeases(client, worker_id).release(cause, lost=self.lost, timed_out=self.timed_out, suspects=self.suspects)


class Blame:
    """Decides the charges. A job that may only have been held up is charged nothing, and runs alone next."""

    def __init__(self) -> None:
        self._suspects: collections.deque[str] = collections.deque(maxlen=_MOST_REMEMBERED)
        self._bystanders: collections.deque[str] = collections.deque(maxlen=_MOST_REMEMBERED)

    def charges(self, jobs: Sequence[RunningJob], overdue: Overdue, *, by_accident: bool) -> Charges:
        guilty, late = [job for job in overdue.guilty if job.times_out], [j for j in overdue.suspects if j.times_out]
        if len(late) == 1 and late[0].id in self._suspects:
            # No worker has emptied its slots for it. Waiting for one could have it end its neighbours for ever.
            guilty, late = [*guilty, *late], []
        timed_out = {
            job.id: f"job {job.name!r} timed out after {job.timeout:g} s, and was ended with its process"
            for job in guilty
        }
        others = {job.id for job in jobs} - timed_out.keys()
        for job_id in timed_out.keys() & self._suspects:  # its next attempt starts afresh
            self._suspects.remove(job_id)
        if by_accident:  # with no job running, it may have died of reading a job's inputs, or of storing its result
            return Charges(others if jobs else None, timed_out, set())
        return Charges(set(), timed_out, self._suspect({job.id for job in late}, others) if late else set())

    def _suspect(self, late: set[str], running: set[str]) -> set[str]:
        """A job that is there a second time when others run late may hold the GIL for long, and must get to finish."""
        suspects = late | running.intersection(self._bystanders)
        self._suspects.extend(late.difference(self._suspects))
        self._bystanders.extend(running - suspects)
        return suspects
