"""A worker process, as its supervisor sees it."""

import contextlib
import functools
import math
import os
import time
import uuid
from collections.abc import Callable, Mapping

import attrs
import psutil

from tplqueue_adapters._processes import describe_exit, resident_memory
from tplqueue_adapters.supervisor import _table
from tplqueue_adapters.supervisor._blame import Overdue, find_overdue
from tplqueue_adapters.supervisor._family import MARK, kill_family
from tplqueue_adapters.supervisor._messages import Counts, Fault, Order, QueueTerms
from tplqueue_adapters.supervisor._process import work
from tplqueue_adapters.supervisor._settings import Settings
from tplqueue_adapters.supervisor._spawning import spawn
from tplqueue_adapters.supervisor._table import Field, RunningJob
from tplqueue_adapters.supervisor._write_lock import WriteLockWatch

_STUCK_AFTER = 1.0
"""Seconds that a job gets to return once it is due to, whatever the grace, and that a loop may go without a turn."""
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class Child:
    """Starts a process, and reads its state without its help."""

    def __init__(
        self, settings: Settings, environment: Mapping[str, str], mark: str, add_counts: Callable[[Counts], None]
    ) -> None:
        self._table, self._mark = _table.new_file(), mark + uuid.uuid4().hex
        try:
            entry = functools.partial(work, settings, self._table)
            self._popen, self.channel = spawn(entry, {**environment, MARK: self._mark}, [self._table])
        except OSError:
            os.close(self._table)
            raise
        self.pid = self._popen.pid
        self._process = psutil.Process(self.pid)
        self.born = self._watched_since = time.monotonic()
        self.add_counts = add_counts
        self.queues: tuple[QueueTerms, ...] = ()
        """Empty until it has loaded the application."""
        self.is_ready = self.is_stopped = False
        self.fault: Fault | None = None
        self.write_lock: WriteLockWatch | None = None
        self.jobs: list[RunningJob] = []
        self.overdue = Overdue()
        self.killed_for: str | None = None
        self.killed_blindly = False
        """Whether any of its jobs may be the reason why it was killed."""
        self.cancels: dict[str, float] = {}
        """When the supervisor learnt that a job was cancelled, while the process could not."""
        self._head: tuple[float, ...] = (0,) * len(Field)
        self._orders: dict[Order, float] = {}

    def look(self, now: float) -> None:
        """Bring the jobs and the signs of life up to date."""
        self._head, jobs = _table.read(self._table)
        self.is_ready |= self.jobs_started > 0
        self.jobs = [self._with_cancel(job) for job in jobs] if self.cancels else jobs
        with contextlib.suppress(psutil.Error):
            self.is_stopped = self._process.status() in _STOPPED
        if self.is_stopped:
            self._watched_since = now
        frozen = self._silence(Field.LOOP_RAN, now) > _STUCK_AFTER
        blocker = int(self._head[Field.BLOCKER]) if self.gil_held_for(now) < _STUCK_AFTER else 0
        self.overdue = find_overdue(self.jobs, now, self._head[Field.LOOP_SETTLED], frozen=frozen, blocker=blocker)

    def _with_cancel(self, job: RunningJob) -> RunningJob:
        learnt = self.cancels.get(job.id, math.inf)
        return attrs.evolve(job, called_off_at=min(learnt, job.called_off_at)) if learnt > job.started_at else job

    def excuse_silence(self, now: float) -> None:
        """Note that the supervisor has been frozen, and so perhaps has the process."""
        self._watched_since = now
        if self.write_lock is not None:
            self.write_lock.forget()

    def _silence(self, field: Field, now: float) -> float:
        return now - max(self._head[field], self._watched_since)

    def gil_held_for(self, now: float) -> float:
        """Return for how long it has been running while its own threads could not."""
        return self._silence(Field.THREADS_RAN, now) if self.jobs_started else 0

    @property
    def jobs_started(self) -> int:
        return int(self._head[Field.STARTED])

    @property
    def is_leaving(self) -> bool:
        """Whether it takes no more jobs, and so needs a replacement."""
        return bool(self._orders or self.killed_for or self._head[Field.RETIRING] or self._head[Field.SIGNALLED])

    @property
    def stops_by(self) -> float:
        """When the grace of its stop ends, if it is stopping."""
        began = min(self._orders.get(Order.STOP, math.inf), self._head[Field.SIGNALLED] or math.inf)
        grace = max((queue.grace for queue in self.queues), default=0)
        return min(began + grace, self._orders.get(Order.HURRY, math.inf))

    def stuck(self, now: float, *, past_grace: bool = False) -> RunningJob | None:
        """Return a job that has been overdue for a moment, or for its whole grace."""
        for job in self.overdue:
            if now > job.due_at + max(_STUCK_AFTER, self.queues[job.queue].grace if past_grace else 0):
                return job
        return None

    def memory(self) -> int:
        return resident_memory(self._process)

    def order(self, order: Order) -> None:
        """Give an order, once. A process that has not yet loaded the application has nothing to finish."""
        if not self.queues:
            self.kill("it was no longer needed")
        elif order not in self._orders:
            self._orders[order] = time.monotonic()
            self.channel.send(order)

    def kill(self, reason: str, *, blindly: bool = False) -> None:
        """End it and its descendants."""
        if self.killed_for is None and self._popen.returncode is None:
            self.killed_for, self.killed_blindly = reason, blindly
            kill_family(self._mark, self._process)

    def kill_leftovers(self) -> None:
        """End what its jobs have left running, which must not overlap with their next attempts."""
        kill_family(self._mark)

    def exit_status(self) -> int | None:
        """Return its exit status, or the negated number of the signal that ended it, or `None` while it lives."""
        return self._popen.poll()

    def cause_of_death(self) -> str:
        how = f"was killed, because {self.killed_for}" if self.killed_for else describe_exit(self._popen.returncode)
        return f"worker process {self.pid} {how}"

    def close(self) -> None:
        self.channel.socket.close()
        os.close(self._table)
