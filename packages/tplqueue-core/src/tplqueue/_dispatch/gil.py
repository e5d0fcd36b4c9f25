"""Keeping an event loop that never rests from starving other threads, which would cost timeouts and leases.

Such a loop lets go of the GIL at every turn: too briefly for another thread to take it, but so often that Python never
forces a switch.
"""

import asyncio
from collections.abc import Sized
from contextvars import Context
from time import monotonic, sleep, thread_time

_WHILE_BUSY = 0.003
_WHILE_JOBS_RUN = 0.05
_BUSY = 0.15  # of the time; on a crowded machine, even a loop that never rests gets only a share


def make_way() -> None:
    """Let a thread that waits for the GIL have it."""
    sleep(0.00001)


class GilSharing:
    """Has the running loop make way every few milliseconds, for as long as it is busy."""

    def __init__(self, running_jobs: Sized) -> None:
        self.is_always_needed = False
        """Whether some thread works for the queue even when no job is on one."""
        self._running_jobs = running_jobs
        self._timer: asyncio.TimerHandle | None = None
        self._closely = False
        self._while_idle: float | None = None

    def watch(self) -> None:
        """Watch the loop closely until no job is running."""
        if not self._closely:
            self._closely = True
            self._look_after(_WHILE_BUSY)

    def watch_always(self, every: float) -> None:
        """Watch the loop until `close`, and with no job running notice within `every` seconds that it is busy."""
        self.is_always_needed, self._while_idle = True, every
        self._look_after(every)

    def end_burst(self) -> None:
        """Make way after a stretch of jobs that never waited, so that the next ones are leased while the rest run."""
        if self.is_always_needed:
            make_way()

    def _look_after(self, seconds: float) -> None:
        self.close()
        loop, seconds = asyncio.get_running_loop(), min(seconds, self._while_idle or seconds)
        self._timer = loop.call_later(seconds, self._look, monotonic(), thread_time(), context=Context())

    def _look(self, since: float, worked: float) -> None:
        self._closely = self._closely and bool(self._running_jobs)
        busy = thread_time() - worked > (monotonic() - since) * _BUSY
        if (at_rest := _WHILE_JOBS_RUN if self._closely else self._while_idle) is not None:
            if busy:
                make_way()
            self._look_after(_WHILE_BUSY if busy else at_rest)

    def close(self) -> None:
        """Stop."""
        if self._timer is not None:
            self._timer.cancel()
