"""Keeping an event loop that never rests from starving threads, which would cost timeouts and leases."""

import asyncio
import math
from collections.abc import Sized
from contextvars import Context
from time import monotonic, thread_time

from tplqueue._observe.gil import make_way

_WHEN_BUSY = 0.003
_BESIDE_A_JOB = 0.05
_BUSY = 0.15  # of the time; on a crowded machine, even a loop that never rests gets only a share


class Courtesy:
    """Has the running loop make way for other threads every few milliseconds, for as long as it is busy."""

    def __init__(self, running_jobs: Sized) -> None:
        self._running_jobs = running_jobs
        self._timer: asyncio.TimerHandle | None = None
        self._beside_a_job = False
        self._otherwise = math.inf

    def begin(self) -> None:
        """Watch the loop closely until no job is running."""
        if not self._beside_a_job:
            self._beside_a_job = True
            self.close()
            self._look_after(_BESIDE_A_JOB)

    def keep_up(self, every: float) -> None:
        """Watch the loop until `close`, and notice within `every` seconds that it has become busy."""
        self._otherwise = every
        self._look_after(every)

    def _look_after(self, seconds: float) -> None:
        loop, seconds = asyncio.get_running_loop(), min(seconds, self._otherwise)
        self._timer = loop.call_later(seconds, self._look, monotonic(), thread_time(), context=Context())

    def _look(self, since: float, worked: float) -> None:
        if not self._running_jobs:
            self._beside_a_job = False
        at_rest = _BESIDE_A_JOB if self._beside_a_job else self._otherwise
        if at_rest == math.inf:
            return
        if thread_time() - worked > (monotonic() - since) * _BUSY:
            make_way()
            self._look_after(_WHEN_BUSY)
        else:
            self._look_after(at_rest)

    def close(self) -> None:
        """Stop."""
        if self._timer is not None:
            self._timer.cancel()
